import { expect, test } from '@jest/globals';
import { expectOncePerTick } from './harness/expectations.js';
import { describeOnStores, withCluster } from './harness/stores.js';

describeOnStores(['mysql', 'postgres'], (store) => {
  test.concurrent.each(['first', 'last'])(
    'after SIGTERM a job keeps its key and its database for three leases, with our module imported %s',
    async (order) => {
      const leaseMs = 3000;
      const jobs = {
        report: { options: { everyMs: 500, leaseMs }, holdRuns: 1, queries: true, commits: true },
      };
      await withCluster(store, { jobs, options: { shutdownTimeoutMs: 120_000 } }, async (cluster) => {
        const { ledger } = cluster;
        const leaving = await cluster.start({ lockModuleFirst: order === 'first' });
        const run = await ledger.waitFor({ event: 'start' });
        const exited = leaving.terminate();
        const threeLeases = new Promise((resolve) => setTimeout(resolve, 3 * leaseMs));
        const rival = await cluster.start();
        await threeLeases;
        expect(ledger.all({ event: 'start' })).toEqual([run]);

        await leaving.call('finish', 'report');
        expect(await exited).toBe('SIGTERM');
        expect(ledger.all({ event: 'commit', runId: run.runId })).toMatchObject([{ outcome: 'committed' }]);
        expect((await rival.manager.getRun(run.runId)).status).toBe('succeeded');
        expect(leaving.output).toBe('');
      });
    },
  );

  test.concurrent(
    'a run that outlasts the shutdown timeout is aborted, and another instance does its tick',
    async () => {
      const options = { everyMs: 500, catchUp: 'all', retries: 1, retryDelayMs: 600_000 };
      const jobs = { report: { options, holdRuns: 1, obeysSignal: true } };
      await withCluster(store, { jobs, options: { shutdownTimeoutMs: 200 } }, async (cluster) => {
        await cluster.startAll(2);
        const run = await cluster.ledger.waitFor({ event: 'start' });
        expect(await cluster.instanceOf(run).terminate()).toBe('SIGTERM');

        expect(cluster.ledger.all({ event: 'abort' })).toMatchObject([
          { runId: run.runId, code: 'SHUTTING_DOWN' },
        ]);
        const [survivor] = cluster.running;
        const again = await cluster.ledger.waitFor({ event: 'start' }, 2);
        expect(again).toMatchObject({ instance: survivor.name, tick: run.tick, attempt: 1 });
        expect((await survivor.manager.getRun(run.runId)).status).toBe('interrupted');
      });
    },
  );
});

describeOnStores(['mysql', 'postgres', 'sqlite', 'node-redis'], (store) => {
  test('the process exits by itself after 20 apps were closed while idle, claiming and running', async () => {
    await withCluster(store, {}, async (cluster) => {
      const app = await cluster.start();
      const job = (workMs) => ({ busy: { options: { everyMs: 20 }, workMs } });
      for (let round = 0; round < 20; round++) {
        const [jobs, when] = [
          [{}, 0],
          [job(0), 2 * round],
          [job(50), 'running'],
        ][round % 3];
        await app.call('openAndCloseApp', jobs, when);
        expect((await app.manager.get('busy'))?.running).toBeUndefined();
      }
      expect(cluster.ledger.all({ event: 'end' })).toHaveLength(
        cluster.ledger.all({ event: 'start' }).length,
      );
      await expectOncePerTick(cluster, 'busy', 20);
      expect([await app.close(), app.output]).toEqual([0, '']);
    });
  });
});
