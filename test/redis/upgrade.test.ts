// How the upgrade goes about its work on Redis. That the dumps open whole is tested in test/compat/formats.
import { createHash } from 'node:crypto';
import { describe, expect, it } from '@jest/globals';
import type { Redis } from 'ioredis';
import type { UpgradeSettings } from '../../lib/core/store/task-store.js';
import { partsKey } from '../../lib/migration/format-1.js';
import { DryRunDone } from '../../lib/migration/progress.js';
import { CONVERT, CUT_OFF, FINISH } from '../../lib/migration/redis-scripts.js';
import { RedisTaskStore } from '../../lib/stores/redis/index.js';
import { redisKeys } from '../../lib/stores/redis/redis-scripts.js';
import { creating, historyOf, range, storeSettings } from '../conformance/harness.js';
import { bundle } from '../support/bundle.mjs';
import { readAll } from '../support/read-all.js';
import { hasReleasedSource, libraryOf, RELEASES } from '../support/released.mjs';
import { describeOn, redisUrl } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { deleteKeys, newPrefix, openClient } from './clients.js';
import { loadDump, UNAVAILABLE, useCleanUp } from './set-up.js';

const HOUR = 3_600_000;
const KEEP_MS = 1000 * HOUR;
const THEN = Date.UTC(2025, 0);
/** More than two batches. */
const MANY = 450;
const cleanUp = useCleanUp();

/** Called for each script in place of sending it. */
type Hook = (send: () => Promise<unknown>, sha: string, args: string[]) => Promise<unknown>;

async function openPlace(release?: string) {
  const prefix = newPrefix();
  const opened = await openClient('ioredis', redisUrl());
  const client = opened.client as Redis;
  cleanUp(opened.close);
  cleanUp(() => deleteKeys(client, prefix));
  const key = (name: string) => redisKeys(prefix, [name])[0];
  if (release) await loadDump(client, prefix, release);
  else await client.hset(key('meta'), 'format', 1, 'createdAt', 1);
  const logs: string[] = [];

  return {
    client,
    prefix,
    key,
    logs,
    boot(settings: Partial<UpgradeSettings> = {}, hook: Hook = (send) => send()) {
      // Always sends the source, so that the hook sees each script once, whatever the server has cached.
      const hooked = {
        evalsha: () => Promise.reject(new Error('NOSCRIPT')),
        eval: (source: string, count: number, ...args: string[]) =>
          hook(
            () => client.eval(source, count, ...args),
            createHash('sha1').update(source).digest('hex'),
            args,
          ),
      };
      const upgrade = {
        keepMs: KEEP_MS,
        waitMs: 0,
        log: (text: string) => void logs.push(text),
        ...settings,
      };
      return new RedisTaskStore(hooked, { prefix }).connect(storeSettings({ upgrade }));
    },
    putRow: (name: string, state: object, paused = false) =>
      client.hset(key('rows'), name, `v ${JSON.stringify({ controls: { paused }, state })}`),
    putRecord(record: { id: string; key: string; sequence: number; [field: string]: unknown }) {
      const member = [JSON.stringify(record.key), String(record.sequence).padStart(16, '0'), record.id].join(
        '\n',
      );
      return Promise.all([
        client.hset(key('records'), record.id, JSON.stringify({ startedAt: THEN, ...record })),
        client.zadd(key('history'), 0, member),
        client.zadd(key('ages'), THEN, member),
      ]);
    },
    /** Every key with all that it holds. */
    async contents() {
      const contents: Record<string, any> = {};
      for (const name of (await client.keys(`${prefix}*`)).sort()) {
        const isHash = (await client.type(name)) === 'hash';
        contents[name.split(':').at(-1)] = await (isHash
          ? client.hgetall(name)
          : client.zrange(name, '0', '-1', 'WITHSCORES'));
      }
      return contents;
    },
  };
}

type Place = Awaited<ReturnType<typeof openPlace>>;

/** The dump, with enough beside it that rows, records and logs each take several batches. */
async function openLargePlace() {
  const place = await openPlace('4bf15ea');
  const attempt = (at: number) => ({
    id: `run-${at}`,
    key: 'chain',
    sequence: at,
    attempt: at + 1,
    status: 'failed',
  });
  await Promise.all(
    range(MANY).flatMap((at) => [
      place.putRow(`bulk-${at}`, { sequence: at, lastRun: { ...attempt(0), startedAt: THEN } }),
      place.putRecord({ ...attempt(at), retryOf: at > 0 ? `run-${at - 1}` : undefined }),
      place.putRecord({ id: `log-${at}`, key: partsKey('chain'), sequence: at, status: 'log', lines: '[]' }),
    ]),
  );
  return place;
}

/** All that an upgrade has left, without versions and without the times that count from its own. */
async function outcomeOf(place: Place) {
  const { items, index, ...others } = await place.contents();
  const isRecent = (time: number) => [0, KEEP_MS].some((ms) => Math.abs(time - ms - Date.now()) < HOUR);
  const lines = [
    ...Object.entries<string>(items).map(([id, item]) => id + item.replace(/^\S+/, '')),
    ...index,
  ];
  return {
    keys: Object.keys(others),
    meta: others.meta,
    lines: lines
      .map((line) => line.replace(/\d{13,}/g, (digits) => (isRecent(+digits) ? 'recent' : digits)))
      .sort()
      .join('\n'),
  };
}

async function undisturbed() {
  const place = await openLargePlace();
  await place.boot();
  return outcomeOf(place);
}

const holder = (leaseUntil: number, timeoutAt: number) => ({
  origin: 'call',
  attempt: 1,
  claimId: 'claim',
  runId: 'run',
  token: 1,
  instanceId: 'old',
  startedAt: THEN,
  leaseUntil,
  timeoutAt,
});

describeOn(['redis'], () => {
  it.each(Object.keys(RELEASES))(
    'moves every row and record of %s, and leaves no old key',
    async (release) => {
      const place = await openPlace(release);
      await place.client.hset(place.key('tidy'), 'no such row', 1);
      await place.client.zadd(place.key('names'), ...range(5000).flatMap((at) => [0, `no such row ${at}`]));
      const { rows, records, meta } = await place.contents();
      const store = await place.boot();

      expect((await readAll(store)).rows.map(({ key }) => key).sort()).toEqual(Object.keys(rows).sort());
      for (const id of Object.keys(records))
        expect(await store.findEntry(['run', 'shard', 'log', 'change'], id)).toMatchObject({ id });
      const after = await place.contents();
      expect(Object.keys(after)).toEqual(['index', 'indexed', 'items', 'meta']);
      expect(after.meta).toEqual({ format: '2', createdAt: meta.createdAt });
      expect(place.logs.at(-1)).toContain(
        `${Object.keys(rows).length} rows of tasks and ${Object.keys(records).length} records`,
      );

      place.logs.length = 0;
      await place.boot();
      expect([await place.contents(), place.logs]).toEqual([after, []]);
    },
  );

  it('works in batches of a bounded size, and links attempts and logs across them', async () => {
    const place = await openLargePlace();
    const sizes: number[] = [];
    const store = await place.boot({}, (send, sha, args) => {
      if (sha === CONVERT.sha) sizes.push(JSON.parse(args.at(-1)).writes.length);
      return send();
    });
    expect(Math.max(...sizes)).toBeLessThan(MANY);
    const workIds = (await historyOf(store, 'chain')).map(({ workId }) => workId);
    expect(workIds).toEqual([...range(MANY - 1).fill('run-0' as never), undefined]);
    expect(await store.readEntries({ kind: 'log', key: 'chain', limit: 1000 })).toHaveLength(MANY);
  });

  it('goes on after a kill at any step, and ends as it would have', async () => {
    const outcome = await undisturbed();
    const place = await openLargePlace();
    let kills = 0;
    // Each boot dies just after its first script that changes anything, before it hears the answer.
    const dying: Hook = async (send, sha) => {
      const reply = await send();
      const hasWritten = sha === CONVERT.sha || sha === FINISH.sha || (sha === CUT_OFF.sha && kills === 0);
      if (hasWritten) throw new Error(`Kill ${++kills}`);
      return reply;
    };
    while (!(await place.boot({}, dying).catch((error) => expect(error.message).toContain('Kill'))));
    expect(kills).toBeGreaterThan(8);
    expect(await outcomeOf(place)).toEqual(outcome);
  });

  it('lets several instances boot together, and converts each thing once', async () => {
    const outcome = await undisturbed();
    const place = await openLargePlace();
    const { rows } = await place.contents();
    await Promise.all(range(4).map(() => place.boot()));
    expect(await outcomeOf(place)).toEqual(outcome);
    const counts = place.logs.map((text) => Number(/This process converted (\d+) rows/.exec(text)?.[1] ?? 0));
    expect(counts.reduce((a, b) => a + b)).toBe(Object.keys(rows).length);
  });

  it('drops a batch that another process has overtaken', async () => {
    const place = await openPlace();
    await place.putRow('job', { sequence: 1 });
    const dying: Hook = (send, sha) => (sha === FINISH.sha ? Promise.reject(new Error('Killed')) : send());
    await place.boot({}, async (send, sha) => {
      if (sha === CONVERT.sha) await expect(place.boot({}, dying)).rejects.toThrow('Killed');
      return send();
    });
    expect(place.logs.at(-1)).toContain('converted 0 rows');
  });

  it('writes nothing from a process that froze during it, once another has finished', async () => {
    const place = await openPlace();
    await place.putRow('job', { sequence: 1 });
    const store = await place.boot({}, async (send, sha) => {
      if (sha === CONVERT.sha) await (await place.boot()).change(creating(['job']), () => 'delete');
      return send();
    });
    expect((await store.read('job')).rows).toEqual([]);
  });

  it('finds tasks in format 1 whose meta is lost, before it and during it', async () => {
    const place = await openPlace();
    await place.putRow('job', { sequence: 1 }, true);
    await place.client.del(place.key('meta'));
    const losing: Hook = async (send, sha) => {
      if (sha === CONVERT.sha) await place.client.del(place.key('meta'));
      return send();
    };
    await expect(place.boot({}, losing)).rejects.toThrow('Redis lost data');
    expect((await (await place.boot()).read('job')).rows).toMatchObject([{ controls: { paused: true } }]);
  });

  it('keeps a damaged row damaged and paused, and is not stopped by anything that it cannot read', async () => {
    const place = await openPlace();
    const texts = { cut: 'v {"controls":{"paused":true},"state":{"seq', bare: '{}', none: '' };
    await place.client.hset(place.key('rows'), texts);
    const stored = { handler: 'report', options: {}, changedAt: 0, input: { not: 'text' } };
    await place.putRow('input', { stored });
    await place.putRecord({ id: 'sound', key: 'cut', sequence: 1, status: 'succeeded' });
    await place.putRecord({ id: 'cut', key: 'cut', sequence: 2, status: 'succeeded' });
    await place.putRecord({ id: 'log', key: partsKey('gone'), sequence: 1, status: 'log', lines: '[]' });
    await place.client.hset(place.key('records'), 'cut', '{"id":"cut"');
    const store = await place.boot();

    expect((await store.read([...Object.keys(texts), 'input'])).rows).toMatchObject([
      { key: 'cut', controls: { paused: true }, damage: { intact: 'nothing' } },
      { key: 'bare', damage: { intact: 'nothing' } },
      { key: 'input', state: { stored } },
    ]);
    expect((await store.findSuspects(10)).sort()).toEqual(['bare', 'cut', 'input']);
    expect(await historyOf(store, 'cut')).toMatchObject([{ id: 'sound' }]);
  });

  describe('beside an older instance', () => {
    const timeoutAt = Date.now() + 2 * HOUR;
    const beat = (place: Place) => place.client.zadd(place.key('instances'), Date.now() + HOUR, 'old-boot');
    const hold = (place: Place) =>
      place.putRow('held', { sequence: 1, holder: holder(Date.now() + HOUR, timeoutAt) });

    it.each([
      ['old-boot', beat],
      ['held', hold],
    ])('fails, names %s and changes nothing', async (name, show) => {
      const place = await openLargePlace();
      await show(place);
      const before = await place.contents();
      const message = expect.stringMatching(`"${name}".*Nothing has been changed.*--force`);
      await expect(place.boot()).rejects.toMatchObject({ code: 'BAD_SCHEMA', message });
      expect(await place.contents()).toEqual(before);
    });

    it('waits for one that is stopping', async () => {
      const place = await openPlace();
      await beat(place);
      const booting = place.boot({ waitMs: 60_000 });
      await waitFor(() => place.logs.join().includes('Waiting'), 'the upgrade to wait');
      expect(await place.client.hget(place.key('meta'), 'format')).toBe('1');
      await place.client.zrem(place.key('instances'), 'old-boot');
      await booting;
    });

    it('stops waiting once another process has cut it off', async () => {
      const place = await openPlace();
      await Promise.all([beat(place), hold(place)]);
      const booting = place.boot({ waitMs: 60_000 });
      await waitFor(() => place.logs.join().includes('Waiting'), 'the upgrade to wait');
      const dying: Hook = (send, sha) => (sha === CONVERT.sha ? Promise.reject(new Error('Killed')) : send());
      await expect(place.boot({ force: true }, dying)).rejects.toThrow('Killed');
      expect((await (await booting).read('held')).rows).toHaveLength(1);
    });

    it('cuts it off under force, and keeps its key taken until the timeout', async () => {
      const place = await openPlace();
      await Promise.all([
        beat(place),
        hold(place),
        place.putRow('dead', { holder: holder(THEN + 1, timeoutAt) }),
      ]);
      const { rows } = await (await place.boot({ force: true })).read(['held', 'dead']);
      expect(rows.map(({ state }) => state.holder.leaseUntil)).toEqual([timeoutAt, THEN + 1]);
      expect(place.logs).toContainEqual(expect.stringContaining('"held" stays taken until'));
    });

    it('also keeps a key that was claimed after the last look', async () => {
      const place = await openPlace();
      const store = await place.boot({}, async (send, sha) => {
        if (sha === CUT_OFF.sha) await hold(place);
        return send();
      });
      expect((await store.read('held')).rows[0].state.holder.leaseUntil).toBe(timeoutAt);
    });

    it('only says what it would do in a dry run', async () => {
      const place = await openPlace();
      await Promise.all([
        hold(place),
        place.putRecord({ id: 'run', key: 'held', sequence: 1, status: 'running' }),
      ]);
      const before = await place.contents();
      await expect(place.boot({ dryRun: true, force: true })).rejects.toBeInstanceOf(DryRunDone);
      expect(place.logs.join()).toMatch(/would cut off.*"held".*would convert 1 rows of tasks and 1 records/);
      expect(await place.contents()).toEqual(before);

      await deleteKeys(place.client, place.prefix);
      await expect(place.boot({ dryRun: true })).rejects.toBeInstanceOf(DryRunDone);
      expect([place.logs.at(-1), await place.contents()]).toEqual(['There are no tasks in format 1.', {}]);
    });
  });

  (hasReleasedSource() ? it : it.skip).each(Object.entries(RELEASES))(
    'lets the store of %s neither claim nor boot, at any step from the cut-off on',
    async (release, commit) => {
      const released = await import(
        await bundle('test/redis/released-store.fixture.ts', { plugins: [libraryOf(commit)] })
      );
      const place = await openPlace(release);
      const bootOld = () =>
        new released.RedisTaskStore(place.client, { prefix: place.prefix }).connect(storeSettings());
      const old = await bootOld();
      const claim = () =>
        old.change(creating(['job']), ({ controls }) => ({ controls, state: {}, records: [] }));
      expect(await claim()).toEqual(['done']);

      let refusals = 0;
      await place.boot({}, async (send, sha) => {
        const reply = await send();
        if (refusals > 0 || sha === CUT_OFF.sha) {
          await expect(claim()).rejects.toMatchObject(UNAVAILABLE);
          await expect(old.heartbeat('old', HOUR)).rejects.toMatchObject(UNAVAILABLE);
          await expect(bootOld()).rejects.toMatchObject({ code: 'BAD_SCHEMA' });
          refusals++;
        }
        return reply;
      });
      expect(refusals).toBeGreaterThan(5);
    },
  );
});
