// The operator is always a third instance, which has none of the tasks' code.
import { expect, test } from '@jest/globals';
import { runSql } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import type { Cluster } from './harness/cluster.mjs';
import { describeOnStores, withCluster } from './harness/stores.js';

const YEARLY = { cron: '0 0 0 29 2 *', timeZone: 'UTC' };
/** Shows that the workers are awake and have had their chance, where a test expects a task not to start. */
const pulse = { options: { everyMs: 100 } };
const options = { pollMs: 100, leaseMs: 15_000 };

async function startWorkersAndOperator(cluster: Cluster) {
  const [first, second, operator] = await cluster.startAll([{}, {}, { jobs: {} }]);
  return { workers: [first, second], operator: operator.manager };
}

async function expectNoNewStart({ ledger }: Cluster, operator, key: string) {
  // A tick that had passed before the schedule changed may still start.
  const isAtRest = ({ running, nextRunAt }) => !running && !(nextRunAt <= Date.now());
  await waitFor(async () => isAtRest(await operator.get(key)), `${key} to come to rest`);
  const before = ledger.all({ event: 'start', key });
  await ledger.waitForMore({ event: 'start', key: 'pulse' }, 8);
  expect(ledger.all({ event: 'start', key })).toEqual(before);
}

function waitForStatus(operator, runId: string, status: string) {
  return waitFor(async () => (await operator.getRun(runId))?.status === status, `a run to be ${status}`);
}

describeOnStores(['mysql', 'postgres'], (store) => {
  test.concurrent(
    'pause, trigger, resume, reschedule, reset, cancel and register act on other instances',
    async () => {
      const jobs = {
        pulse,
        mail: { options: { everyMs: 100 } },
        yearly: { options: YEARLY },
        stuck: { options: { retries: 3, retryDelayMs: 10 }, holdRuns: 1, obeysSignal: true },
      };
      await withCluster(store, { jobs, options }, async (cluster) => {
        const { ledger } = cluster;
        const { workers, operator } = await startWorkersAndOperator(cluster);
        await ledger.waitFor({ event: 'start', key: 'mail' });

        await operator.pause('mail');
        await expectNoNewStart(cluster, operator, 'mail');
        const { id } = await operator.trigger('mail', { input: { to: 'José' } });
        expect((await ledger.waitFor({ event: 'end', runId: id })).input).toEqual({ to: 'José' });
        await operator.resume('mail');
        await ledger.waitForMore({ event: 'start', key: 'mail' }, 2);
        expect(await operator.history('mail')).toContainEqual(expect.objectContaining({ reason: 'paused' }));

        await operator.reschedule('yearly', { everyMs: 100 });
        await ledger.waitFor({ event: 'start', key: 'yearly' }, 2);
        await operator.resetSchedule('yearly');
        await expectNoNewStart(cluster, operator, 'yearly');
        expect(await operator.get('yearly')).toMatchObject({ schedule: YEARLY, overridden: false });

        await operator.trigger('stuck');
        const { runId } = await ledger.waitFor({ event: 'start', key: 'stuck' });
        await operator.cancel('stuck');
        expect((await ledger.waitFor({ event: 'abort', runId })).code).toBe('CANCELLED');
        await waitForStatus(operator, runId, 'cancelled');
        await expectNoNewStart(cluster, operator, 'stuck');
        expect(ledger.all({ event: 'start', key: 'stuck' })).toHaveLength(1);

        await workers[1].call('register', 'added');
        await operator.trigger('added');
        expect((await ledger.waitFor({ event: 'end', key: 'added' })).instance).toBe(workers[1].name);
        expect(ledger.all({ event: 'start', instance: cluster.instances[2].name })).toEqual([]);
      });
    },
  );

  test.concurrent(
    'a pause, an override, a trigger, a retry and a cancellation survive the loss of every instance',
    async () => {
      const jobs = {
        pulse: { options: { everyMs: 100, leaseMs: 2000 } },
        paused: { options: { everyMs: 100 } },
        overridden: { options: { ...YEARLY, leaseMs: 2000 } },
        triggered: {},
        retried: { options: { retries: 1, retryDelayMs: 2000, leaseMs: 2000 }, holdRuns: 1 },
        cancelled: { options: { retries: 1, retryDelayMs: 10, leaseMs: 4000 }, holdRuns: 1 },
      };
      await withCluster(store, { jobs, options }, async (cluster) => {
        const { ledger } = cluster;
        const before = await startWorkersAndOperator(cluster);
        await before.operator.pause('paused');
        await waitFor(
          async () => !(await before.operator.get('paused')).running,
          'the paused task to be free',
        );
        await before.operator.trigger('retried', { input: 7 });
        await ledger.waitFor({ event: 'start', key: 'retried' });
        await before.operator.trigger('cancelled');
        await ledger.waitFor({ event: 'start', key: 'cancelled' });
        await before.operator.cancel('cancelled');
        await Promise.all(before.workers.map((worker) => worker.kill()));
        await before.operator.reschedule('overridden', { everyMs: 100 });
        const { id } = await before.operator.trigger('triggered');
        await cluster.running[0].kill();
        const pausedStarts = ledger.all({ event: 'start', key: 'paused' });

        const { operator } = await startWorkersAndOperator(cluster);
        await waitForStatus(operator, id, 'succeeded');
        await ledger.waitFor({ event: 'start', key: 'overridden' }, 2);
        expect(await operator.get('overridden')).toMatchObject({
          schedule: { everyMs: 100 },
          declaredSchedule: YEARLY,
        });
        expect(await ledger.waitFor({ event: 'end', key: 'retried' })).toMatchObject({
          attempt: 2,
          input: 7,
        });
        await expectNoNewStart(cluster, operator, 'cancelled');
        expect(ledger.all({ event: 'start', key: 'cancelled' })).toHaveLength(1);
        expect(ledger.all({ event: 'start', key: 'triggered' })).toHaveLength(1);
        expect(ledger.all({ event: 'start', key: 'paused' })).toEqual(pausedStarts);
      });
    },
  );

  test.concurrent('edits of yn and cron_override in SQL take effect, and survive a restart', async () => {
    const jobs = {
      pulse,
      mail: { options: { everyMs: 100 }, holdRuns: 1 },
      yearly: { options: YEARLY },
      mistyped: { options: { everyMs: 100 } },
    };
    await withCluster(store, { jobs, options }, async (cluster, { url }) => {
      const { ledger } = cluster;
      const edit = (key, change) => runSql(url, `UPDATE task_config SET ${change} WHERE name = '${key}'`);
      const before = await startWorkersAndOperator(cluster);
      const run = await ledger.waitFor({ event: 'start', key: 'mail' });

      await edit('mail', 'yn = 0');
      await edit('yearly', `cron_override = '* * * * * *'`);
      await edit('mistyped', `cron_override = 'every day'`);
      await ledger.waitFor({ event: 'start', key: 'yearly' });
      await ledger.waitForMore({ event: 'start', key: 'mistyped' }, 3);
      expect((await before.operator.health()).problems).toMatchObject([
        { code: 'BAD_OVERRIDE', key: 'mistyped' },
      ]);
      await cluster.instanceOf(run).call('finish', 'mail');
      await Promise.all(cluster.running.map((instance) => instance.terminate()));

      const { operator } = await startWorkersAndOperator(cluster);
      await ledger.waitForMore({ event: 'start', key: 'yearly' });
      await expectNoNewStart(cluster, operator, 'mail');
      expect(ledger.all({ event: 'start', key: 'mail' })).toEqual([run]);
      expect(await operator.get('mail')).toMatchObject({ paused: true, lastRun: { status: 'succeeded' } });

      await edit('yearly', 'cron_override = NULL');
      await edit('mail', 'yn = 1');
      await ledger.waitForMore({ event: 'start', key: 'mail' });
      // `get` shows an edit at once, but the old schedule ticks until an instance has acted on it.
      const actedOn = `SELECT name FROM task_config WHERE name = 'yearly' AND lock_cron IS NULL`;
      await waitFor(async () => (await runSql(url, actedOn)).length > 0, 'the edit to be acted on');
      await expectNoNewStart(cluster, operator, 'yearly');
    });
  });

  test.concurrent('an edit in SQL counts at once in lists and versions', () =>
    withCluster(store, { options }, async (cluster, { url }) => {
      const { manager } = await cluster.start();
      for (const key of ['a', 'b']) await manager.schedule(key, { handler: 'report', ...YEARLY });
      const ifVersion = (await manager.get('b')).version;
      await runSql(url, `UPDATE task_config SET yn = 0 WHERE name = 'a'`);
      await runSql(url, `UPDATE task_config SET cron_override = '0 0 2 1 *' WHERE name = 'b'`);

      expect(await manager.list({ state: 'paused' })).toMatchObject([{ key: 'a' }]);
      expect(await manager.handlers()).toMatchObject([{ tasks: 2, paused: 1 }]);
      const edited = (await manager.get('b')).version;
      await expect(manager.reschedule('b', YEARLY, { ifVersion })).rejects.toMatchObject({
        code: 'VERSION_CONFLICT',
      });
      await manager.resetSchedule('b', { ifVersion: edited });
    }),
  );
});
