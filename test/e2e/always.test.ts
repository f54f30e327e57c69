// `keepRunning` and `broadcast` through deploys, kills and freezes.
import { expect, test } from '@jest/globals';
import { range } from '../conformance/harness.js';
import { runSql } from '../support/launchers/index.mjs';
import { waitFor } from '../support/wait.js';
import { describeOnStores, withCluster } from './harness/stores.js';

const APP = { fixture: 'test/e2e/fixtures/always.app.ts', options: { leaseMs: 4000, pollMs: 200 } };
const FEED = { has: 'feed' };
const CACHE = { has: 'cache' };

describeOnStores(['mysql', 'mariadb', 'postgres', 'sqlite', 'ioredis'], (store) => {
  test('a task that keeps running has one holder through a deploy, a pause, a kill and a freeze, and raises no alert', () =>
    withCluster(store, APP, async (cluster, { url }) => {
      const { ledger } = cluster;
      const [{ manager }] = await cluster.startAll([{}, FEED, FEED]);
      const holder = async (count: number) =>
        cluster.instanceOf(await ledger.waitFor({ event: 'start' }, count));
      // As many hand-overs in a row as would give an alert if they were failures.
      for (const round of range(5)) {
        const [leaving] = await Promise.all([holder(round + 1), cluster.start(FEED)]);
        await leaving.terminate();
        expect([await manager.health(), await manager.list({ state: 'failed' })]).toEqual([
          { ok: true, problems: [] },
          [],
        ]);
      }
      await holder(6);
      await (store === 'mysql' ? runSql(url, "UPDATE task_config SET yn = '0'") : manager.pause('feed'));
      await ledger.waitFor({ event: 'end', code: 'PAUSED' });
      await manager.resume('feed');
      const doomed = await holder(7);
      const turns = ledger.all({ key: 'feed' }).map(({ event }) => event);
      expect(turns).toEqual(range(13).map((index) => (index % 2 === 0 ? 'start' : 'end')));
      expect(cluster.complaints()).toEqual([]);

      await Promise.all([doomed.kill(), cluster.start(FEED)]);
      const frozen = await holder(8);
      await frozen.freezeWhenIdle();
      expect(await holder(9)).not.toBe(frozen);
      frozen.wake();
      await ledger.waitFor({ event: 'end', code: 'LOCK_LOST', instance: frozen.name });

      const [third, second, first] = await manager.history('feed');
      expect([first, second, third].map(({ status }) => status)).toEqual(['lost', 'lost', 'running']);
      expect(second.startedAt - first.startedAt).toBeGreaterThanOrEqual(4000);
      expect(third.startedAt - second.startedAt).toBeGreaterThanOrEqual(4000);
      expect([ledger.all({ event: 'failure' }), (await manager.health()).problems]).toEqual([[], []]);
    }));

  test('broadcasts during a deploy and a kill run at most once on each instance, resolve, and leave no problem', () =>
    withCluster(store, APP, async (cluster) => {
      const { ledger } = cluster;
      const [{ manager }, caller, stays, ...old] = await cluster.startAll([{}, {}, CACHE, CACHE, CACHE]);
      const answers = [];
      let isDeploying = true;
      const sending = (async () => {
        while (isDeploying) answers.push(await manager.broadcast('refresh', { id: answers.length }));
      })();
      const fresh = [];
      for (const leaving of old) {
        fresh.push(await cluster.start(CACHE));
        await ledger.waitFor({ event: 'refresh', instance: fresh.at(-1).name });
        await leaving.terminate();
      }
      isDeploying = false;
      await sending;
      for (const [id, records] of answers.entries()) {
        const succeeded = records.filter(({ status }) => status === 'succeeded').map(({ result }) => result);
        expect(
          ledger
            .all({ event: 'refresh', id })
            .map(({ instance }) => instance)
            .sort(),
        ).toEqual(succeeded);
        expect(succeeded).toContain(stays.name);
      }

      // One instance dies in the middle of two broadcasts, and so does the caller of the second.
      const [doomed, spared] = fresh;
      const awaited = manager.broadcast('refresh', { id: -1, hangsOn: doomed.name });
      const orphaned = caller.manager.broadcast('refresh', { id: -2, hangsOn: doomed.name }).catch(() => {});
      for (const id of [-1, -2]) await ledger.waitFor({ event: 'refresh', id }, 3);
      await Promise.all([doomed.kill(), caller.kill(), orphaned]);
      expect((await awaited).map(({ instanceId, status }) => [instanceId, status])).toEqual([
        [stays.name, 'succeeded'],
        [doomed.name, 'lost'],
        [spared.name, 'succeeded'],
      ]);
      await waitFor(
        () => cluster.complaints().filter((line) => line.includes(`on "${doomed.name}"`)).length === 2,
        'both runs to be reaped',
      );
      expect([-1, -2].map((id) => ledger.all({ event: 'refresh', id }).length)).toEqual([3, 3]);
      expect([await manager.health(), await manager.list(), ledger.all({ event: 'failure' })]).toEqual([
        { ok: true, problems: [] },
        [],
        [],
      ]);
    }));
});
