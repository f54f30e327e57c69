import { expect, test } from '@jest/globals';
import { waitFor } from '../support/wait.js';
import { repeated } from './harness/audit.mjs';
import { expectEveryTickRan, expectOncePerTick } from './harness/expectations.js';
import { describeOnStores, withCluster } from './harness/stores.js';

describeOnStores(['mysql', 'postgres'], (store) => {
  test.concurrent('a killed run is retried for the same tick, before newer ticks', async () => {
    const options = { everyMs: 500, catchUp: 'all', retries: 3, retryDelayMs: 100, leaseMs: 2000 };
    await withCluster(store, { jobs: { bill: { options, holdRuns: 1 } } }, async (cluster) => {
      await cluster.startAll(2);
      const killed = await cluster.ledger.waitFor({ event: 'start' });
      await cluster.instanceOf(killed).kill();

      const retry = await cluster.ledger.waitFor({ event: 'start' }, 2);
      expect(retry).toMatchObject({ tick: killed.tick, instance: cluster.running[0].name });
      expect(retry.attempt).toBeGreaterThan(killed.attempt);
      await cluster.ledger.waitFor({ event: 'end', tick: killed.tick + 4 * 500 });
      const history = await expectOncePerTick(cluster, 'bill', 500);
      expect(history.find(({ id }) => id === killed.runId).status).toBe('lost');
    });
  });

  test.concurrent(
    'ticks that passed while every instance was down are one gap, or are caught up',
    async () => {
      const everyMs = 500;
      const jobs = Object.fromEntries(
        ['none', 'latest', 'all'].map((catchUp) => [catchUp, { options: { everyMs, catchUp } }]),
      );
      await withCluster(store, { jobs }, async (cluster) => {
        const { ledger } = cluster;
        const first = await cluster.start();
        for (const key in jobs) await ledger.waitFor({ event: 'end', key });
        await first.terminate();
        const firstMissed = Math.ceil(Date.now() / everyMs) * everyMs;
        const lastMissed = firstMissed + 2 * everyMs;
        await waitFor(() => Date.now() > lastMissed + everyMs, 'three ticks to pass');

        await cluster.startAll(2);
        await ledger.waitFor({ event: 'end', key: 'all', tick: lastMissed + everyMs });
        await expectEveryTickRan(cluster, 'all', everyMs);
        for (const key of ['none', 'latest']) {
          await ledger.waitForMore({ event: 'end', key });
          const history = await expectOncePerTick(cluster, key, everyMs);
          const downtime = history.filter(
            (record) =>
              record.scheduledAt <= lastMissed && (record.until ?? record.scheduledAt) >= firstMissed,
          );
          expect(downtime).toMatchObject([{ status: 'skipped', reason: 'missed' }]);
        }
      });
    },
  );

  test.concurrent(
    'the history tells what the ledger saw: who ran each attempt, and how it ended',
    async () => {
      const options = { everyMs: 300, catchUp: 'all', retries: 2, retryDelayMs: 20 };
      await withCluster(store, { jobs: { flaky: { options, failAttempts: 1 } } }, async (cluster) => {
        const { ledger } = cluster;
        await cluster.startAll([{ jobs: {} }, {}, {}]);
        await ledger.waitFor({ event: 'end' }, 6);

        const runs = (await expectEveryTickRan(cluster, 'flaky', 300)).filter(
          ({ status }) => status !== 'skipped',
        );
        const seen = ledger.all({ event: 'start' }).map(({ runId, attempt }) => {
          const hasEnded = ledger.all({ event: 'end', runId }).length > 0;
          return [
            runId,
            hasEnded ? 'succeeded' : 'failed',
            hasEnded ? undefined : `Attempt ${attempt} of flaky failed`,
          ];
        });
        expect(runs.map(({ id, status, error }) => [id, status, error?.message])).toEqual(seen);
      });
    },
  );

  test.concurrent(
    'a rolling deploy changes the schedule once the old code is gone, and a late old pod cannot undo it',
    async () => {
      // No tick of one schedule is a tick of the other.
      const version = (cron, keptMs) => ({
        jobs: { mail: { options: { cron, timeZone: 'UTC' } }, kept: { options: { everyMs: keptMs } } },
      });
      const [oldCode, newCode] = [version('0/2 * * * * *', 60_000), version('1/2 * * * * *', 70_000)];
      await withCluster(store, { options: { pollMs: 100, leaseMs: 15_000 } }, async (cluster) => {
        const { ledger } = cluster;
        const nextSecond = async () =>
          ((await ledger.waitForMore({ event: 'start', key: 'mail' })).tick / 1000) % 2;
        const oldPod = await cluster.start(oldCode);
        await oldPod.manager.reschedule('kept', { everyMs: 200 });

        const { manager, name } = await cluster.start(newCode);
        expect(await nextSecond()).toBe(0);
        expect(cluster.complaints()).toContainEqual(expect.stringMatching(`^${name}: .*"mail"`));

        await oldPod.terminate();
        const isDeployed = async () =>
          (await manager.get('mail')).schedule.cron.startsWith('1/2') &&
          (await manager.get('kept')).declaredSchedule.everyMs === 70_000;
        await waitFor(isDeployed, 'the new schedules');

        await cluster.start(oldCode);
        await waitFor(async () => (await nextSecond()) === 1, 'a tick of the new schedule');
        expect(await isDeployed()).toBe(true);
        expect((await manager.get('kept')).schedule).toEqual({ everyMs: 200 });
        expect(repeated(ledger.all({ event: 'start' }).map(({ key, tick }) => `${key} ${tick}`))).toEqual([]);
      });
    },
  );
});
