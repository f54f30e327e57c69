import { expect, test } from '@jest/globals';
import { waitFor } from '../support/wait.js';
import { expectOncePerTick } from './harness/expectations.js';
import { ALL_STORES, describeOnStores, isRedis, withCluster } from './harness/stores.js';

const LEASE_MS = 2000;
const LONG_LEASE_MS = 120_000;
const HELD = { ran: false, reason: 'held' };
const WRONG_CLOCKS = [{ clockOffsetMs: 180_000 }, { clockOffsetMs: -180_000 }];

/** The store's time, as the start of a run that does nothing. */
async function storeTime(instance) {
  await instance.call('runExclusive', 'clock');
  return +(await instance.manager.get('clock')).lastRun.startedAt;
}

describeOnStores(ALL_STORES, (store) => {
  test.concurrent('a killed holder is replaced within one lease', async () => {
    const jobs = { report: { options: { everyMs: 250, leaseMs: LEASE_MS }, holdRuns: 1 } };
    await withCluster(store, { jobs }, async (cluster) => {
      const { ledger } = cluster;
      await cluster.startAll(WRONG_CLOCKS);
      const killed = await ledger.waitFor({ event: 'start', key: 'report' });
      const holder = cluster.instanceOf(killed);
      const direct = holder.call('runExclusive', 'export', { options: { leaseMs: LEASE_MS }, holdRuns: 1 });
      await ledger.waitFor({ event: 'start', key: 'export' });
      await Promise.all([holder.kill(), expect(direct).rejects.toThrow('SIGKILL')]);

      // One try, made when the store's clock says that a lease has passed: a slow machine only makes it later.
      const [survivor] = cluster.running;
      const deadline = (await storeTime(survivor)) + LEASE_MS;
      await waitFor(async () => (await storeTime(survivor)) > deadline, 'a lease to pass', {
        intervalMs: 100,
      });
      expect(await survivor.call('runExclusive', 'export')).toMatchObject({ ran: true });

      const successor = await ledger.waitFor({ event: 'start', key: 'report', instance: survivor.name });
      expect(successor.token).toBeGreaterThan(killed.token);
      const history = await expectOncePerTick(cluster, 'report', 250);
      const [lost, next] = [killed, successor].map(({ runId }) => history.find(({ id }) => id === runId));
      expect(lost.status).toBe('lost');
      expect(+lost.finishedAt).toBeLessThanOrEqual(deadline);
      expect(next.startedAt - lost.startedAt).toBeGreaterThanOrEqual(LEASE_MS);
    });
  });

  test.concurrent('a frozen holder is told, commits nothing, and frees nothing when it ends', async () => {
    await withCluster(store, {}, async (cluster) => {
      const { ledger } = cluster;
      const [frozen, other] = await cluster.startAll(WRONG_CLOCKS);
      const job = (leaseMs) => ({ options: { leaseMs }, holdRuns: 2, commits: true });
      const staleCall = frozen.call('runExclusive', 'report', job(LEASE_MS)).catch(() => {});
      const stale = await ledger.waitFor({ event: 'start' });
      if (store === 'sqlite') await frozen.freezeWhenIdle();
      else frozen.freeze();

      await waitFor(async () => !(await other.manager.get('report')).running, 'the lease to be reaped');
      const currentCall = other.call('runExclusive', 'report', job(LONG_LEASE_MS));
      const current = await ledger.waitFor({ event: 'start', instance: other.name });
      expect(current.token).toBeGreaterThan(stale.token);

      frozen.wake();
      expect(await ledger.waitFor({ event: 'abort' })).toMatchObject({
        runId: stale.runId,
        code: 'LOCK_LOST',
      });
      await frozen.call('finish', 'report');
      await staleCall;
      expect(await frozen.call('runExclusive', 'report')).toEqual(HELD);
      expect((await frozen.manager.get('report')).running.id).toBe(current.runId);

      await other.call('finish', 'report');
      expect(await currentCall).toMatchObject({ ran: true });
      expect((await other.manager.getRun(current.runId)).status).toBe('succeeded');
      const [staleCommit, currentCommit] = ledger.all({ event: 'commit' }).map(({ outcome }) => outcome);
      expect(staleCommit).toMatch(isRedis(store) ? /UNSUPPORTED|LOCK_LOST/ : /LOCK_LOST/);
      expect(currentCommit).toBe(isRedis(store) ? 'UNSUPPORTED' : 'committed');
    });
  });

  test.concurrent('SIGTERM lets the run finish, starts no other, and frees the key at once', async () => {
    const jobs = {
      report: { options: { everyMs: 200 }, holdRuns: 1, queries: true },
      pulse: { options: { everyMs: 100, catchUp: 'all' } },
    };
    const options = { leaseMs: LONG_LEASE_MS, shutdownTimeoutMs: LONG_LEASE_MS };
    await withCluster(store, { jobs, options }, async (cluster) => {
      const { ledger } = cluster;
      const leaving = await cluster.start();
      const run = await ledger.waitFor({ event: 'start', key: 'report' });
      const exited = leaving.terminate();
      const signal = await ledger.waitFor({ event: 'SIGTERM' });

      const staying = await cluster.start();
      await ledger.waitFor({ event: 'start', key: 'pulse', instance: staying.name }, 5);
      expect(await staying.call('runExclusive', 'report')).toEqual(HELD);
      await leaving.call('finish', 'report');
      expect(await exited).toBe('SIGTERM');

      expect((await staying.manager.getRun(run.runId)).status).toBe('succeeded');
      await ledger.waitFor({ event: 'start', key: 'report', instance: staying.name });
      expect(ledger.all({ event: 'abort' })).toEqual([]);
      // A claim that was on its way when the signal came is still run.
      const starts = ledger.all({ event: 'start', instance: leaving.name });
      expect(starts.filter(({ position }) => position > signal.position).length).toBeLessThanOrEqual(1);
      await expectOncePerTick(cluster, 'report', 200);
      await expectOncePerTick(cluster, 'pulse', 100);
    });
  });
});
