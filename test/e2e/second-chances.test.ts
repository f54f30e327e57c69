// One-time tasks with default options, through kills and deploys. Only the module's times are shorter than by default.
import { expect, test } from '@jest/globals';
import { range } from '../conformance/harness.js';
import { waitFor } from '../support/wait.js';
import type { Cluster } from './harness/cluster.mjs';
import { describeOnStores, withCluster } from './harness/stores.js';

const APP = {
  fixture: 'test/e2e/fixtures/reminders.app.ts',
  options: { leaseMs: 5000, pollMs: 200 },
};
const PATIENTLY = { timeoutMs: 200_000, intervalMs: 250 };

/** Books the tasks on an instance that runs none and is never stopped. */
async function book(cluster: Cluster, inputs: Record<string, object>) {
  const { manager } = await cluster.start({ hasHandler: false });
  const at = new Date();
  await Promise.all(
    Object.entries(inputs).map(([key, input]) => manager.schedule(key, { handler: 'remind', at, input })),
  );
  return { manager };
}

async function haveAllEnded(manager) {
  const [{ running, pending }] = await manager.handlers();
  return running + pending === 0 && (await manager.list()).every(({ outcome }) => outcome);
}

describeOnStores(['mysql', 'postgres', 'ioredis'], (store) => {
  test('1,000 tasks all succeed through kills and deploys, and only a run that was cut off is repeated', () =>
    withCluster(store, APP, async (cluster) => {
      const { ledger } = cluster;
      const keys = range(1000).map((id) => `remind:${id}`);
      const { manager } = await book(cluster, Object.fromEntries(keys.map((key) => [key, { workMs: 300 }])));
      const workers = await cluster.startAll(2);
      const isBacklogLeft = () =>
        new Set(ledger.all({ event: 'start' }).map(({ key }) => key)).size < keys.length;
      const killed = new Set<string>();
      // The rounds are counted, since a fifth kill could rightly fail a task that each of them had hit.
      for (const round of range(8)) {
        const leaving = workers.shift();
        const started = () => ledger.all({ event: 'start', instance: leaving.name }).length;
        const before = started();
        await waitFor(() => started() > before || !isBacklogLeft(), `${leaving.name} to start a task`);
        if (round % 2 === 0) killed.add(leaving.name);
        await (killed.has(leaving.name) ? leaving.kill() : leaving.terminate());
        workers.push(await cluster.start());
      }
      await waitFor(() => haveAllEnded(manager), 'every task to end', PATIENTLY);

      expect(new Set(ledger.all({ event: 'end' }).map(({ key }) => key))).toEqual(new Set(keys));
      expect((await manager.list()).filter(({ outcome }) => outcome !== 'succeeded')).toEqual([]);
      const starts = ledger.all({ event: 'start' });
      const lastOfEach = new Map(starts.map((start) => [start.key, start]));
      const repeated = starts.filter((start) => lastOfEach.get(start.key) !== start);
      expect(repeated.length).toBeGreaterThan(0);
      // A deploy lets a short job end, so only a kill cuts one off. It may come between the job's end and its release.
      expect(repeated.filter(({ instance }) => !killed.has(instance))).toEqual([]);
      for (const { runId } of repeated) expect((await manager.getRun(runId)).status).toBe('lost');
      expect([ledger.all({ event: 'failure' }), (await manager.health()).problems]).toEqual([[], []]);
    }));

  test('a job that kills its process stops after five tries, with one alert, and those beside it succeed', () =>
    withCluster(store, APP, async (cluster) => {
      const { ledger } = cluster;
      // They outlast the deadly job, so each dies with it for as long as they start together.
      const neighbours = range(4).map((id) => `neighbour:${id}`);
      const { manager } = await book(cluster, {
        deadly: { workMs: 500, isDeadly: true },
        ...Object.fromEntries(neighbours.map((key) => [key, { workMs: 1500 }])),
      });
      // As a supervisor would, this starts the one worker again whenever it has died.
      let worker = await cluster.start();
      await waitFor(
        async () => {
          if (!worker.isRunning) worker = await cluster.start();
          return haveAllEnded(manager);
        },
        'every task to end',
        PATIENTLY,
      );

      expect(ledger.all({ event: 'start', key: 'deadly' })).toHaveLength(5);
      expect(
        ledger
          .all({ event: 'end' })
          .map(({ key }) => key)
          .sort(),
      ).toEqual(neighbours);
      expect(ledger.all({ event: 'start' }).length).toBeGreaterThan(5 + neighbours.length);
      expect(await manager.list({ state: 'failed' })).toMatchObject([{ key: 'deadly', outcome: 'failed' }]);
      await ledger.waitFor({ event: 'failure' });
      // A shutdown waits for `onFailure`, so no second alert can still be on its way.
      await Promise.all(cluster.running.map((instance) => instance.terminate()));
      expect(ledger.all({ event: 'failure' })).toMatchObject([{ key: 'deadly', status: 'lost' }]);
    }));
});
