import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { LAST_DELETION } from '../../lib/stores/compare-and-set/layout.js';
import { redisKeys } from '../../lib/stores/redis/redis-scripts.js';
import { creating, entry, historyOf, instance, range, record, write } from '../conformance/harness.js';
import { describeOnPrivate, type PrivateServer, runRedis, startPrivateServer } from '../support/servers.js';
import { CLIENT_NAMES, newPrefix, openClient } from './clients.js';
import { connect, count, countOf, eventually, UNAVAILABLE, useCleanUp } from './set-up.js';

const cleanUp = useCleanUp();

describeOnPrivate(['redis'], () => {
  let server: PrivateServer;
  const admin = (...command: (string | number)[]) => runRedis(server.url, ...command) as Promise<any>;

  beforeAll(async () => void (server = await startPrivateServer('redis')));
  afterAll(() => server.dispose());

  async function configure(setting: string, value: string) {
    const [, before] = await admin('CONFIG', 'GET', setting);
    await admin('CONFIG', 'SET', setting, value);
    const restore = () => admin('CONFIG', 'SET', setting, before);
    cleanUp(restore);
    return restore;
  }

  describe.each(CLIENT_NAMES)('%s', (name) => {
    async function open({ url = server.url, prefix = newPrefix(), deadlineMs = undefined } = {}) {
      // The ready check of ioredis complains on the console when it may not run INFO.
      const { client, close } = await openClient(name, url, { enableReadyCheck: false });
      cleanUp(close);
      return eventually(() => connect(client, prefix, deadlineMs));
    }

    async function userWith(...rules: string[]) {
      await admin('ACL', 'SETUSER', 'app', 'reset', 'on', '>secret', ...rules);
      return server.url.replace('//', '//app:secret@');
    }

    it('goes on after SCRIPT FLUSH', async () => {
      const store = await open();
      await count(store);
      await admin('SCRIPT', 'FLUSH');
      expect(await count(store)).toEqual(['done']);
      expect(await countOf(store)).toBe(2);
    });

    it('keeps everything over a crash with appendonly on', async () => {
      const durable = await startPrivateServer('redis', { durable: true });
      cleanUp(() => durable.dispose());
      const store = await open({ url: durable.url });
      await count(store);
      await store.heartbeat(instance('me'), 600_000);
      await durable.kill();
      await durable.start();

      expect(await eventually(() => store.heartbeat(instance('me'), 600_000))).toBe(true);
      expect(await countOf(store)).toBe(1);
      expect((await store.poll({ withinMs: 0 })).rows).toEqual([{ key: 'job', wakeAt: 1, tidyAt: 2 }]);
      expect(await historyOf(store, 'job', 10)).toHaveLength(1);
      expect(store.warnings).toEqual([]);
    });

    it('works on after a restart that lost everything, and each instance says so once', async () => {
      const prefix = newPrefix();
      const stores = [await open({ prefix }), await open({ prefix })];
      await count(stores[0]);
      await stores[0].heartbeat(instance('0'), 600_000);
      await server.kill();
      await server.start();

      expect(await eventually(() => countOf(stores[0]))).toBe(0);
      expect(await count(stores[0])).toEqual(['done']);
      expect(await admin('HGET', `${prefix}{task-lock}:meta`, 'format')).toBe('2');
      for (const [index, store] of stores.entries()) {
        expect(await eventually(() => store.heartbeat(instance(String(index)), 600_000))).toBe(false);
        await store.heartbeat(instance(String(index)), 600_000);
        expect(store.warnings).toEqual([expect.stringContaining('Redis has lost the data')]);
      }
    });

    it('gives up on a frozen server, and works again when it wakes', async () => {
      const store = await open({ deadlineMs: 250 });
      process.kill(server.pid, 'SIGSTOP');
      try {
        await expect(count(store)).rejects.toMatchObject(UNAVAILABLE);
      } finally {
        process.kill(server.pid, 'SIGCONT');
      }
      expect(await eventually(() => countOf(store))).toBe(0);
    });

    it('fails on a replica, even for a change that would write nothing', async () => {
      const primary = await startPrivateServer('redis');
      cleanUp(() => primary.dispose());
      const store = await open();
      await count(store);
      // It never gets to copy the primary, so it keeps its own rows, as a replica that is cut off does.
      await runRedis(primary.url, 'CONFIG', 'SET', 'requirepass', 'secret');
      await admin('REPLICAOF', '127.0.0.1', primary.port);
      cleanUp(() => admin('REPLICAOF', 'NO', 'ONE'));

      const refusal = { ...UNAVAILABLE, message: expect.stringMatching(/READONLY.*the primary/) };
      await expect(count(store)).rejects.toMatchObject(refusal);
      await expect(store.change(creating(['job']), () => undefined)).rejects.toMatchObject(refusal);
      await admin('REPLICAOF', 'NO', 'ONE');
      await count(store);
      expect(await countOf(store)).toBe(2);
    });

    it('writes nothing when Redis is out of memory, but can still delete history', async () => {
      const store = await open();
      await count(store);
      const restore = await configure('maxmemory', '1');

      const error = await count(store).catch((thrown) => thrown);
      expect(error).toMatchObject({ ...UNAVAILABLE, message: expect.stringMatching(/OOM.*raise maxmemory/) });
      expect(error.cause.message).toContain('OOM');
      expect([await countOf(store), await store.deleteEntries({ kind: 'run', key: 'job' }, 10)]).toEqual([
        1, 1,
      ]);
      await restore();
      expect(await count(store)).toEqual(['done']);
    });

    it.each(['allkeys-lru', 'allkeys-random'])(
      'does not boot where %s can evict its keys',
      async (policy) => {
        await configure('maxmemory-policy', policy);
        await configure('maxmemory', '1gb');
        const { client, close } = await openClient(name, server.url);
        cleanUp(close);
        await expect(connect(client, newPrefix())).rejects.toMatchObject({
          code: 'UNSUPPORTED',
          message: expect.stringMatching(`"${policy}".*noeviction`),
        });
      },
    );

    it.each([
      ['allkeys-lru', '0', [expect.stringMatching(/"allkeys-lru".*noeviction/)]],
      ['volatile-lru', '1gb', []],
      ['noeviction', '1gb', []],
    ])(
      'boots under %s with a maxmemory of %s, which evicts none of them',
      async (policy, limit, warnings) => {
        await configure('maxmemory-policy', policy);
        await configure('maxmemory', limit);
        expect((await open()).warnings).toEqual(warnings);
      },
    );

    it('boots with a warning if it may not ask for the eviction policy', async () => {
      const store = await open({ url: await userWith('~*', '+@all', '-info') });
      expect(store.warnings).toEqual([expect.stringContaining('INFO was refused')]);
    });

    it('leaves nothing behind of deleted rows, forgotten records and crashed instances', async () => {
      const prefix = newPrefix();
      const store = await open({ prefix });
      const keys = range(50).map((index) => `job-${index}`);
      const state = { stored: { handler: 'report', options: {}, changedAt: 0, input: '1' } };
      await store.change(creating(keys), ({ key }) =>
        write({
          state,
          records: [record(key, 1)],
          entries: [entry('log', key, 1, { expiresAt: 1 })],
          wakeAt: 1,
        }),
      );
      await store.heartbeat(instance('crashed'), 0);
      await store.checkWritable(true);
      const stored = await admin('KEYS', `${prefix}*`);
      expect(await Promise.all(stored.map((key) => admin('TTL', key)))).toEqual(range(4).map(() => -1));

      await store.change(creating(keys), () => 'delete');
      for (const key of keys) await store.deleteEntries({ kind: 'run', key }, 10);
      await store.pruneEntries(100);
      await store.leave();
      await store.change(creating(['only-looked-at']), () => undefined);
      expect((await admin('KEYS', `${prefix}*`)).sort()).toEqual(redisKeys(prefix, ['items', 'meta']));
      expect(await admin('HKEYS', `${prefix}{task-lock}:items`)).toEqual([LAST_DELETION]);
    });

    it('refuses to go on once an older release has stamped a Redis that lost its data', async () => {
      const prefix = newPrefix();
      const store = await open({ prefix });
      await admin('HSET', `${prefix}{task-lock}:meta`, 'format', 1);
      const refusal = { ...UNAVAILABLE, message: expect.stringMatching(/format "1".*Stop its instances/) };
      await expect(store.heartbeat(instance(), 1000)).rejects.toMatchObject(refusal);
      await expect(count(store)).rejects.toMatchObject(refusal);
      await expect(store.putEntries([entry('log', 'job', 1)])).rejects.toMatchObject(refusal);
      expect(await admin('KEYS', `${prefix}*`)).toHaveLength(1);
    });

    it('stamps its format again at a heartbeat, which keeps an older release out', async () => {
      const prefix = newPrefix();
      const store = await open({ prefix });
      await admin('DEL', `${prefix}{task-lock}:meta`);
      await store.heartbeat(instance(), 1000);
      expect(await admin('HGET', `${prefix}{task-lock}:meta`, 'format')).toBe('2');
    });

    it('refuses a format that it does not know, at boot and afterwards, and leaves it alone', async () => {
      const prefix = newPrefix();
      const store = await open({ prefix });
      await admin('HSET', `${prefix}{task-lock}:meta`, 'format', 3);
      const { client, close } = await openClient(name, server.url);
      cleanUp(close);

      const message = expect.stringMatching(/format "3".*Upgrade nestjs-task-lock/);
      await expect(connect(client, prefix)).rejects.toMatchObject({ code: 'BAD_SCHEMA', message });
      await expect(count(store)).rejects.toMatchObject({ ...UNAVAILABLE, message });
      expect(await admin('KEYS', `${prefix}*`)).toHaveLength(1);
      expect(await admin('HGET', `${prefix}{task-lock}:meta`, 'format')).toBe('3');
    });

    it('sends two commands for a batch that writes or a heartbeat, and one for a poll', async () => {
      const store = await open();
      const commandsFor = async (step: () => Promise<unknown>) => {
        await step();
        await admin('CONFIG', 'RESETSTAT');
        await step();
        const calls = (await admin('INFO', 'commandstats')).matchAll(/cmdstat_eval(?:sha)?:calls=(\d+)/g);
        return [...calls].reduce((sum, [, times]) => sum + Number(times), 0);
      };
      const batch = creating(range(200).map(String));
      expect(await commandsFor(() => store.change(batch, () => write()))).toBe(2);
      expect(await commandsFor(() => store.change(batch, () => undefined))).toBe(1);
      expect(
        await commandsFor(() => store.poll({ withinMs: 0, queues: ['a'], upstreams: ['b'], failures: true })),
      ).toBe(1);
      expect(await commandsFor(() => store.heartbeat(instance('me'), 1000))).toBe(2);
      expect(await commandsFor(() => store.findEdited())).toBe(0);
    });
  });
});
