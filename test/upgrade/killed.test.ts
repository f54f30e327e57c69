import { expect } from '@jest/globals';
import { expectOncePerTick } from '../e2e/harness/expectations.js';
import { query } from '../e2e/harness/fenced-steps.js';
import type { TestStore } from '../e2e/harness/stores.js';
import { runRedis } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { waitFor } from '../support/wait.js';
import {
  addressOf,
  fillStore,
  HELD,
  holdKey,
  HOUR_MS,
  layoutOf,
  listStored,
  OLD,
  readFilled,
  redisKey,
  runCommand,
  STORES,
  testUpgrade,
  UPGRADER,
} from './steps.js';

const LONG = { leaseMs: 60_000, timeoutMs: HOUR_MS };

/** Together with the layout, this differs after each step that the upgrade has committed. */
async function progressOf(store: TestStore, names: string[]) {
  if (store.redis) return runRedis(store.url, 'HGET', redisKey(store, 'meta'), 'step');
  if (!names.includes('task_run.expires_at')) return undefined;
  return query(
    store,
    'SELECT (SELECT COUNT(*) FROM task_run WHERE expires_at = 0) AS records, ' +
      '(SELECT COUNT(*) FROM task_config WHERE lock_kind IS NULL) AS tasks',
  );
}

testUpgrade(
  'an upgrade that is killed at each step resumes, and an older release that boots or claims at each does no harm',
  STORES,
  async (cluster, store) => {
    const { ledger } = cluster;
    // A tick that is cut off keeps the key until its timeout.
    const jobs = { report: { options: { everyMs: 1000, timeoutMs: 5000 } } };
    const [old, upgrader] = await cluster.startAll([{ ...OLD, jobs }, UPGRADER]);
    await fillStore(old);
    const before = await readFilled(old);
    expect(Object.values(before).map(({ length }) => length)).toEqual([520, 521, 4, 3]);

    const seen = new Set<string>();
    const held: string[] = [];
    let isCutOff = false;
    for (let [writes, isDone] = [1, false]; !isDone; isDone = await upgrader.call('upgrade', writes)) {
      const layout = await layoutOf(store);
      const stage = JSON.stringify([layout, await progressOf(store, layout.names)]);
      // What was written may have been rolled back, so the next one has to get further.
      writes = seen.has(stage) ? writes + 1 : 1;
      if (seen.has(stage)) continue;
      seen.add(stage);

      if (layout.versions.join() === '1') await old.call('bootAgain');
      else {
        await expect(old.call('bootAgain')).rejects.toMatchObject({
          code: 'BAD_SCHEMA',
          message: expect.stringContaining('format'),
        });
        expect(await layoutOf(store)).toEqual(layout);
      }
      isCutOff = store.redis ? layout.versions[0] !== '1' : !layout.names.includes('task_config.lock_state');
      const claim = holdKey(cluster, old, `key-${seen.size}`, LONG);
      if (isCutOff) await expect(claim).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
      else held.push((await claim).key);
    }
    expect(isCutOff).toBe(true);
    // Each batch of records and of rows is a step of its own.
    expect(seen.size).toBeGreaterThanOrEqual(6);

    const app = await cluster.start({ jobs });
    expect(await readFilled(app)).toEqual(before);
    expect((await app.manager.get('mail:519')).input).toEqual({ number: 519, to: 'Zoë' });
    for (const key of held) expect(await app.call('runExclusive', key)).toEqual(HELD);
    await ledger.waitFor({ event: 'end', key: 'report', instance: app.name }, 2);
    await Promise.all([old.kill(), upgrader.kill()]);
    await expectOncePerTick(cluster, 'report', 1000);
  },
);

testUpgrade(
  'instances that boot together finish the work of a command that got a SIGKILL',
  STORES,
  async (cluster, store) => {
    const old = await cluster.start(OLD);
    await fillStore(old);
    const before = await listStored(old);
    await old.terminate();

    const killed = await runCommand(['migrate', ...addressOf(store)], { killAt: 'Converting' });
    expect(killed.stdout).toContain('Converting the stored tasks');
    const [app] = await cluster.startAll(3);
    expect(await listStored(app)).toEqual(before);
    expect((await layoutOf(store)).versions).toEqual(['2']);
  },
);

testUpgrade(
  'an upgrade whose host vanishes between two steps keeps no other waiting for good',
  ['mysql', 'mariadb', 'postgres'],
  async (cluster, store) => {
    const old = await cluster.start(OLD);
    await old.call('runExclusive', 'export');
    await old.terminate();
    const proxy = await TcpProxy.start(store.url);
    try {
      let hasVanished = false;
      proxy.onRequest = (chunk) => {
        if (!chunk.includes('RENAME COLUMN')) return;
        proxy.blackHole();
        hasVanished = true;
      };
      const vanishing = cluster.start({ database: { ...store.database, port: proxy.port } });
      await waitFor(() => hasVanished, 'the upgrade to rename the column');
      await Promise.all([cluster.instances.at(-1).kill(), expect(vanishing).rejects.toThrow('SIGKILL')]);

      const app = await cluster.start();
      expect(await app.manager.history('export')).toMatchObject([{ status: 'succeeded' }]);
    } finally {
      await proxy.close();
    }
  },
);
