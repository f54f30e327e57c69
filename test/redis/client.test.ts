import { describe, expect, it } from '@jest/globals';
import { build } from 'esbuild';
import { createClient, createClientPool, RESP_TYPES } from 'redis';
import { RedisTaskStore } from '../../lib/stores/redis/index.js';
import { creating, historyOf, instance, range, write } from '../conformance/harness.js';
import { readAll } from '../support/read-all.js';
import { describeOn, redisClusterUrls, redisUrl, runRedis } from '../support/servers.js';
import { CLIENT_NAMES, deleteKeys, newPrefix, openClient, openClusterClient } from './clients.js';
import { connect, count, countOf, UNAVAILABLE, useCleanUp } from './set-up.js';

const cleanUp = useCleanUp();

async function storeOn(opening: Promise<{ client: any; close: () => unknown }>, prefix = newPrefix()) {
  const { client, close } = await opening;
  cleanUp(close);
  cleanUp(() => deleteKeys(client, prefix));
  return connect(client, prefix);
}

async function expectToWork(store: Awaited<ReturnType<typeof connect>>) {
  const key = '{任务}:1';
  const [statuses, wasLive] = await Promise.all([
    count(store, key),
    store.heartbeat(instance('me'), 600_000),
  ]);
  expect([statuses, wasLive]).toEqual([['done'], false]);
  expect(await countOf(store, key)).toBe(1);
  expect(await store.poll({ withinMs: 0 })).toMatchObject({ rows: [{ key, wakeAt: 1, tidyAt: 2 }] });
  expect(await historyOf(store, key, 10)).toMatchObject([{ key }]);
  expect(await store.deleteEntries({ kind: 'run', key }, 10)).toBe(1);
  expect(store.warnings).toEqual([]);
}

describe('RedisTaskStore', () => {
  const client = createClient();
  const refusal = (text: string) =>
    expect.objectContaining({ code: 'INVALID_OPTION', message: expect.stringContaining(text) });

  it.each([
    [undefined, 'given undefined'],
    [null, 'given null'],
    ['redis://:secret@127.0.0.1', 'given a string'],
    [{ password: 'secret' }, 'given an object that cannot run scripts'],
    [Promise.resolve(client), 'given a promise'],
  ])('refuses %p for a client, and shows no password', (value, text) => {
    expect(() => new RedisTaskStore(value as never)).toThrow(refusal(text));
    expect(() => new RedisTaskStore(value as never)).not.toThrow(/secret/);
  });

  it.each([
    ['billing:', 'options must be an object'],
    [{ keyPrefix: 'billing:' }, 'no option "keyPrefix"'],
    [{ prefix: 7 }, 'not 7'],
    [{ prefix: 'a{}:' }, 'empty braces'],
  ])('refuses the options %p', (options, text) => {
    expect(() => new RedisTaskStore(client, options as never)).toThrow(refusal(text));
  });

  it('says that a node-redis client has to be connected first', async () => {
    await expect(connect(client, '')).rejects.toMatchObject({
      ...UNAVAILABLE,
      message: expect.stringContaining('Connect the client before the app starts'),
    });
  });

  it('loads no peer: neither client, no driver and no TypeORM', async () => {
    const { metafile } = await build({
      entryPoints: ['lib/stores/redis/index.ts'],
      bundle: true,
      packages: 'external',
      platform: 'node',
      metafile: true,
      write: false,
    });
    const imports = Object.values(metafile.outputs).flatMap((output) => output.imports);
    expect(imports.filter(({ path }) => !/^(node:.*|cron|croner)$/.test(path))).toEqual([]);
  });
});

describeOn(['redis'], () => {
  describe.each(CLIENT_NAMES)('%s', (name) => {
    it("keeps every key under the client's own keyPrefix", async () => {
      const [keyPrefix, prefix] = [newPrefix(), newPrefix()];
      const store = await storeOn(openClient(name, redisUrl(), { keyPrefix }), prefix);
      await expectToWork(store);
      await count(store);
      const keys = (await runRedis(redisUrl(), 'KEYS', `*${prefix}*`)) as string[];
      expect(keys.map((key) => key.replace(/\w+$/, ''))).toEqual(
        range(4).map(() => `${keyPrefix}${prefix}{task-lock}:`),
      );
    });

    it('keeps apps with different prefixes apart', async () => {
      const one = await storeOn(openClient(name, redisUrl()));
      const other = await storeOn(openClient(name, redisUrl()));
      await count(one);
      expect([await countOf(one), await countOf(other)]).toEqual([1, 0]);
    });

    it('offers no transaction, and on closing finishes its calls and leaves the client open', async () => {
      const opening = openClient(name, redisUrl());
      const store = await storeOn(opening);
      let statuses: unknown;
      void count(store).then((result) => (statuses = result));
      await store.close();
      await new Promise(setImmediate);
      expect(statuses).toEqual(['done']);
      expect(await ((await opening).client as { ping(): Promise<string> }).ping()).toBe('PONG');
      expect('transaction' in store).toBe(false);
    });
  });

  it.each([
    ['ioredis', { protocol: 2 }],
    ['ioredis', { protocol: 3, replyMapping: 'resp3' }],
    ['ioredis', { stringNumbers: true, enableAutoPipelining: true }],
    ['node-redis', { RESP: 2 }],
    ['node-redis', { RESP: 3, clientSideCache: {} }],
    ['node-redis', { commandOptions: { typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } } }],
  ] as const)('works over %s with %j', async (name, options) => {
    await expectToWork(await storeOn(openClient(name, redisUrl(), options)));
  });

  it('works over a node-redis pool', async () => {
    const pool = createClientPool({ url: redisUrl() });
    await pool.connect();
    await expectToWork(await storeOn(Promise.resolve({ client: pool, close: () => pool.close() })));
  });

  it('lists more rows than it reads at a time', async () => {
    const store = await storeOn(openClient('ioredis', redisUrl()));
    for (const batch of range(6)) {
      await store.change(creating(range(200, batch * 200).map(String)), () => write());
    }
    const keys = (await readAll(store)).rows.map(({ key }) => Number(key));
    expect(keys.sort((a, b) => a - b)).toEqual(range(1200));
  });
});

describeOn(['redis-cluster'], () => {
  it.each([
    ['ioredis', { keyPrefix: 'app:' }, ''],
    ['ioredis', { keyPrefix: '{app}:' }, ''],
    ['ioredis', { enableAutoPipelining: true, scaleReads: 'all' }, ''],
    ['ioredis', {}, '{billing}'],
    ['ioredis', {}, '}{'],
    ['node-redis', { keyPrefix: 'app:' }, ''],
    ['node-redis', { keyPrefix: '{app}:', useReplicas: true }, ''],
    ['node-redis', {}, '{billing}'],
  ] as const)('works over %s with %j and the prefix "%s…"', async (name, options, start) => {
    await expectToWork(
      await storeOn(openClusterClient(name, redisClusterUrls(), options), start + newPrefix()),
    );
  });
});
