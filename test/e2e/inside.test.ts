// What someone on call sees of a run, from an instance that does not have its code.
import { expect, test } from '@jest/globals';
import { waitFor } from '../support/wait.js';
import type { Cluster } from './harness/cluster.mjs';
import type { Instance } from './harness/instance.mjs';
import { ALL_STORES, describeOnStores, isRedis, withCluster } from './harness/stores.js';

const SET_UP = { fixture: 'test/e2e/fixtures/inside.app.ts', options: { pollMs: 100 } };
const SHORT_LEASE = { leaseMs: 3000 };

async function startRun({ ledger }: Cluster, { manager }: Instance, key: string, request?: object) {
  const { id } = await manager.trigger(key, request);
  await ledger.waitFor({ event: 'start', runId: id });
  return id as string;
}

const messagesOf = async ({ manager }: Instance, id: string) =>
  (await manager.getRunLog(id)).lines.map(({ message }) => message);

const waitForStatus = ({ manager }: Instance, id: string, status: string) =>
  waitFor(async () => (await manager.getRun(id)).status === status, `a run to be ${status}`);

/** Closes every instance first, which waits for its calls, so that none can still come. */
async function failuresOf(cluster: Cluster) {
  await Promise.all(cluster.running.map((instance) => instance.close()));
  const failures = cluster.ledger.all({ event: 'failure' });
  return failures.map(({ key, status, attempt }) => `${key}: ${status} at attempt ${attempt}`).sort();
}

describeOnStores(ALL_STORES, (store) => {
  test('progress and lines show while a run goes on and outlive its holder, whose loss gives one onFailure', () =>
    withCluster(store, SET_UP, async (cluster) => {
      const [holder, onCall] = await cluster.startAll([{ options: SHORT_LEASE }, {}, {}]);
      await holder.call('register', 'export', SHORT_LEASE);
      const id = await startRun(cluster, onCall, 'export');
      await holder.call('progress', id, 7, 9);
      await holder.call('log', id, ['page 6', 'page 7']);
      await waitFor(async () => (await onCall.manager.get('export')).running.progress, 'progress');
      await waitFor(async () => (await messagesOf(onCall, id)).length === 2, 'the lines');
      const progress = { done: 7, total: 9 };
      expect(await onCall.manager.getRun(id)).toMatchObject({ status: 'running', progress });

      await holder.kill();
      await waitForStatus(onCall, id, 'lost');
      expect(await onCall.manager.history('export')).toMatchObject([{ id, progress }]);
      expect(await messagesOf(onCall, id)).toEqual(['page 6', 'page 7']);
      // The others do not have the task, so they leave the call to the holder until its heartbeat has lapsed.
      await cluster.ledger.waitFor({ event: 'failure' });
      expect(await failuresOf(cluster)).toEqual(['export: lost at attempt 1']);
    }));

  test('a failure and a timeout give one onFailure each, also during a shutdown, and a retried attempt none', () =>
    withCluster(store, SET_UP, async (cluster) => {
      const { ledger } = cluster;
      const [worker, onCall] = await cluster.startAll([{ options: { shutdownTimeoutMs: 6000 } }, {}]);
      for (const [key, lastError] of [['fails', 'Out of paper'], ['recovers']]) {
        await worker.call('register', key, { retries: 1, retryDelayMs: 0 });
        await worker.call('end', await startRun(cluster, onCall, key), 'Out of paper');
        const { runId } = await ledger.waitFor({ event: 'start', key, attempt: 2 });
        await worker.call('end', runId, lastError);
      }
      // A holder has a twentieth of its timeout to report that it is alive, or another instance takes it for lost.
      await worker.call('register', 'slow', { timeoutMs: 10_000 }, true);
      await waitForStatus(onCall, await startRun(cluster, onCall, 'slow'), 'timed-out');

      await worker.call('register', 'late-failure');
      await worker.call('register', 'late-timeout', { timeoutMs: 4000 }, true);
      await worker.call('register', 'outlasts', {}, true);
      const failing = await startRun(cluster, onCall, 'late-failure');
      await startRun(cluster, onCall, 'outlasts');
      await startRun(cluster, onCall, 'late-timeout');
      const exited = worker.terminate();
      await ledger.waitFor({ event: 'SIGTERM' });
      await worker.call('end', failing, 'Out of paper');
      expect(await exited).toBe('SIGTERM');
      expect(await failuresOf(cluster)).toEqual([
        'fails: failed at attempt 2',
        'late-failure: failed at attempt 1',
        'late-timeout: timed-out at attempt 1',
        'outlasts: interrupted at attempt 1',
        'slow: timed-out at attempt 1',
      ]);
    }));

  test("a run that is lost during its holder's shutdown gives one onFailure before the process ends", () =>
    withCluster(store, SET_UP, async (cluster) => {
      const app = await cluster.start({ options: { shutdownTimeoutMs: 120_000 } });
      await app.call('register', 'export', SHORT_LEASE, true);
      await startRun(cluster, app, 'export');
      const exited = app.terminate();
      await cluster.ledger.waitFor({ event: 'SIGTERM' });
      await app.call('blockEventLoop', SHORT_LEASE.leaseMs);
      expect(await exited).toBe('SIGTERM');
      expect(await failuresOf(cluster)).toEqual(['export: lost at attempt 1']);
    }));

  test("a stale holder's late lines and progress stay out of its successor's run", () =>
    withCluster(store, SET_UP, async (cluster) => {
      const [stale, heir, onCall] = await cluster.startAll(3);
      const options = { ...SHORT_LEASE, retries: 1, retryDelayMs: 0 };
      await stale.call('register', 'export', options);
      const first = await startRun(cluster, onCall, 'export');
      await heir.call('register', 'export', options);
      await stale.freezeWhenIdle();
      const { runId: second } = await cluster.ledger.waitFor({ event: 'start', attempt: 2 });
      await heir.call('log', second, ['heir']);

      stale.wake();
      await stale.call('progress', first, 99);
      await stale.call('log', first, ['late']);
      await waitFor(async () => (await messagesOf(onCall, first)).length > 0, 'the late line');
      await stale.call('end', first, 'Too late', ['later']);
      await waitForStatus(onCall, first, 'failed');
      await heir.call('end', second);
      await waitForStatus(onCall, second, 'succeeded');

      expect([await messagesOf(onCall, first), await messagesOf(onCall, second)]).toEqual([
        ['late', 'later'],
        ['heir'],
      ]);
      const history = await onCall.manager.history('export');
      expect(history.map(({ progress, outlivedLease }) => [progress, outlivedLease])).toEqual([
        [undefined, undefined],
        [{ done: 99 }, true],
      ]);
      expect(await failuresOf(cluster)).toEqual([]);
    }));

  test('the server takes the largest log, input and reason, whatever their characters', () =>
    withCluster(store, SET_UP, async (cluster) => {
      const app = await cluster.start({ options: { history: { inputs: true } } });
      await app.call('register', 'export');
      const odd = `'"\\\n$1?:x%🧾é`;
      const request = { input: '"'.repeat(32_000), by: odd, reason: odd.repeat(99).slice(0, 1000) };
      const id = await startRun(cluster, app, 'export', request);
      const bulk = Array(400).fill('"\\'.repeat(1000));
      await app.call('end', id, undefined, [odd, 'a\0b', 'half \ud83d', ...bulk, 'last']);
      await waitForStatus(app, id, 'succeeded');

      const { lines, dropped } = await app.manager.getRunLog(id);
      const messages = lines.map(({ message }) => message);
      expect([...messages.slice(0, 4), messages.at(-1)]).toEqual([odd, 'a�b', 'half �', bulk[0], 'last']);
      expect([lines.length + dropped, dropped > 0]).toEqual([404, true]);
      expect((await app.manager.getRun(id)).input).toBe(request.input);
      expect(await app.manager.changes('export')).toMatchObject([{ by: odd, reason: request.reason }]);
      expect(cluster.complaints()).toEqual([]);
    }));

  if (isRedis(store)) return;

  test('an edit in SQL leaves one change, and names nobody for the pause', () =>
    withCluster(store, SET_UP, async (cluster) => {
      const [{ manager }, worker] = await cluster.startAll(2);
      await worker.call('register', 'export', { cron: '0 5 29 2 *' });
      await worker.call(
        'query',
        `UPDATE task_config SET yn = '0', cron_override = '0 6 29 2 *' WHERE name = 'export'`,
      );
      await waitFor(async () => (await manager.changes('export')).length > 0, 'the edit to be noticed');
      expect(await manager.get('export')).not.toHaveProperty('pausedBy');
      await worker.manager.resume('export', { by: 'ann' });
      expect(await manager.changes('export')).toMatchObject([
        { action: 'resume', by: 'ann' },
        { action: 'reschedule', details: { editedInSql: true, cronOverride: '0 6 29 2 *' } },
        { action: 'pause', details: { editedInSql: true } },
      ]);
    }));

  test('remove leaves nothing of a task but its change', () =>
    withCluster(store, SET_UP, async (cluster) => {
      const app = await cluster.start();
      await app.call('register', 'bill', { shards: 2, maxPerInstance: 2 });
      const { id } = await app.manager.trigger('bill');
      for (const count of [1, 2]) {
        const { runId } = await cluster.ledger.waitFor({ event: 'start' }, count);
        await app.call('commit', runId);
        await app.call('end', runId, undefined, ['billed']);
      }
      await waitForStatus(app, id, 'succeeded');
      await app.manager.remove('bill');
      // On MySQL each transaction leaves a row with its session, which is swept a moment later.
      const sessions = `SELECT name FROM task_fence WHERE name LIKE 'task-lock:session:%'`;
      await waitFor(async () => (await app.call('query', sessions)).length === 0, 'the sweep');
      for (const table of ['task_config', 'task_fence', 'task_run', 'task_lock_shard', 'task_lock_log'])
        expect(await app.call('query', `SELECT name FROM ${table}`)).toEqual([]);
      expect(await app.call('query', 'SELECT id FROM task_lock_change')).toHaveLength(2);
    }));
});
