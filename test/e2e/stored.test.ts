import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { range } from '../conformance/harness.js';
import { waitFor } from '../support/wait.js';
import { repeated } from './harness/audit.mjs';
import type { Cluster } from './harness/cluster.mjs';
import { expectOncePerTick } from './harness/expectations.js';
import { ALL_STORES, describeOnStores, withCluster } from './harness/stores.js';

const withHandler = (report: object) => ({
  fixture: 'test/e2e/fixtures/handlers.app.ts',
  handlers: { report },
  options: { pollMs: 100 },
});
const NO_WORKER = { handlers: {}, options: { enabled: false } };

/** Due tasks are claimed earliest first, so whatever was due before this one has had its turn. */
async function runLaterTask({ running, ledger }: Cluster, at = new Date()) {
  await running[0].manager.schedule('later', { handler: 'report', at });
  await ledger.waitFor({ event: 'end', key: 'later' });
}

describeOnStores(ALL_STORES, (store) => {
  test('tasks made by an instance that then dies run once per tick elsewhere, through a kill', () =>
    withCluster(
      store,
      withHandler({ options: { catchUp: 'all', leaseMs: 3000 }, workMs: 50 }),
      async (cluster) => {
        const { ledger } = cluster;
        const keys = range(4).map((tenant) => `report:${tenant}`);
        const waitForRuns = () =>
          Promise.all(keys.map((key) => ledger.waitForMore({ event: 'end', key }, 3)));
        const maker = await cluster.start(NO_WORKER);
        for (const key of keys)
          await maker.manager.schedule(key, { handler: 'report', everyMs: 400, input: { key } });
        const madeAt = Date.now();
        await maker.kill();

        await cluster.startAll([{}, { clockOffsetMs: -420_000 }]);
        await waitForRuns();
        await cluster.instanceOf(await ledger.waitForMore({ event: 'start' })).kill();
        await waitForRuns();
        for (const key of keys) {
          const history = await expectOncePerTick(cluster, key, 400);
          expect(history.map(({ status }) => status)).not.toContain('skipped');
          expect(+history[0].scheduledAt).toBeLessThanOrEqual(madeAt + 400);
        }
        expect(ledger.all({ event: 'start' }).filter(({ key, input }) => input.key !== key)).toEqual([]);
      },
    ));

  test('a reminder runs once, through a restart of all before it and after it', () =>
    withCluster(store, withHandler({}), async (cluster) => {
      const first = await cluster.start();
      const reminder = { handler: 'report', at: new Date(Date.now() + 4000), input: { userId: 7 } };
      expect(await first.manager.schedule('remind', reminder)).toBe('created');
      await first.kill();

      const second = await cluster.startAll([{}, { clockOffsetMs: 240_000 }]);
      const { startedAt } = await waitFor(
        async () => (await second[0].manager.get('remind')).lastRun,
        'the reminder',
      );
      expect(+startedAt).toBeGreaterThanOrEqual(+reminder.at);
      await Promise.all(second.map((instance) => instance.kill()));

      const third = await cluster.start();
      expect(await third.manager.schedule('remind', reminder)).toBe('finished');
      await runLaterTask(cluster);
      expect(cluster.ledger.all({ event: 'start', key: 'remind' })).toMatchObject([
        { tick: +reminder.at, input: reminder.input },
      ]);
    }));

  test('once unschedule has resolved, nothing starts that had not been claimed', () => {
    const report = { options: { retries: 1000, retryDelayMs: 0 }, failAttempts: 1000 };
    return withCluster(store, withHandler(report), async (cluster) => {
      const { ledger } = cluster;
      const [{ manager }] = await cluster.startAll([NO_WORKER, {}, {}]);
      const keys = range(30).map((id) => `remind:${id}`);
      const claimed = new Set<string>();
      async function unschedule(key: string) {
        expect(await manager.unschedule(key)).toBe(true);
        for (const { id } of await manager.history(key, { limit: 1000 })) claimed.add(id);
      }
      const at = new Date(Date.now() + 1500);
      await Promise.all(keys.map((key) => manager.schedule(key, { handler: 'report', at })));
      // Before the instant, around it, and among the retries.
      await Promise.all([
        ...keys.slice(0, 5).map(unschedule),
        ...keys
          .slice(5, 25)
          .map((key, index) => sleep(+at - Date.now() + 5 * (index - 10)).then(() => unschedule(key))),
        ...keys
          .slice(25)
          .map((key) => ledger.waitFor({ event: 'start', key }, 2).then(() => unschedule(key))),
      ]);

      await manager.schedule('later', { handler: 'report', at: new Date(Date.now() + 500), retries: 0 });
      await ledger.waitFor({ event: 'start', key: 'later' });
      const starts = ledger.all({ event: 'start' }).filter(({ key }) => key !== 'later');
      expect(starts.filter(({ runId }) => !claimed.has(runId))).toEqual([]);
      await waitFor(async () => (await manager.list()).length === 1, 'the last runs to end');
    });
  });

  test('schedule, racing with claims, retries and itself, leaves one task', () => {
    const report = { options: { retries: 1, retryDelayMs: 0 }, failAttempts: 1, workMs: 5 };
    return withCluster(store, withHandler(report), async (cluster) => {
      const managers = (await cluster.startAll(3)).map(({ manager }) => manager);
      const past = Date.now() - 60_000;
      const schedule = (manager, version: number) =>
        manager.schedule('remind', {
          handler: 'report',
          at: new Date(past + version),
          input: past + version,
        });
      const results = await Promise.all(managers.map((manager) => schedule(manager, 0)));
      expect(results.filter((result) => result !== 'unchanged' && result !== 'finished')).toEqual([
        'created',
      ]);

      await Promise.all(
        managers.map(async (manager, index) => {
          for (const round of range(20)) {
            expect(await schedule(manager, 1 + 3 * round + index)).toBe('replaced');
            await sleep((round * 7) % 40);
          }
        }),
      );
      const { input: last } = await managers[0].get('remind');
      await cluster.ledger.waitFor({ event: 'end', input: last });
      expect(await managers[0].list()).toMatchObject([{ key: 'remind', at: new Date(last) }]);
      await runLaterTask(cluster);

      const starts = cluster.ledger.all({ event: 'start', key: 'remind' });
      expect(starts.filter(({ tick, input }) => tick !== input)).toEqual([]);
      expect(repeated(starts.map(({ tick, attempt }) => `${tick} ${attempt}`))).toEqual([]);
      // No retry outlives the definition that it belongs to.
      expect(starts.filter(({ tick, attempt }, at) => attempt > 1 && starts[at - 1].tick !== tick)).toEqual(
        [],
      );
      expect(starts.slice(-2)).toMatchObject([1, 2].map((attempt) => ({ input: last, attempt })));
    });
  });
});
