import { expect, test } from '@jest/globals';
import { runSql } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { describeOnStores, withCluster } from './harness/stores.js';

const fixture = 'test/e2e/fixtures/invoices.app.ts';
const LEASE_MS = 2000;
const INVOICES = Array.from({ length: 1000 }, (_, index) => index + 1);
const CREATE_CHARGES = 'CREATE TABLE charge (invoice_id integer NOT NULL)';
const LIST_CHARGES = 'SELECT invoice_id FROM charge ORDER BY invoice_id';
const idsOf = (charges) => charges.map((row) => row.invoice_id);

const traps = {
  100: { at: 'before' },
  250: { at: 'before', signal: 'SIGSTOP' },
  400: { at: 'inside', signal: 'SIGSTOP' },
  600: { at: 'inside', signal: 'SIGKILL' },
  800: { at: 'after', signal: 'SIGKILL' },
};

describeOnStores(['mysql', 'postgres'], (store) => {
  test.concurrent(
    '1,000 invoices are each charged once, while holders are frozen, woken and killed',
    async () => {
      const options = { leaseMs: LEASE_MS, pollMs: 200, pool: { concurrency: 8 } };
      await withCluster(store, { fixture, options, traps }, async (cluster, { url }) => {
        const { ledger } = cluster;
        await runSql(url, CREATE_CHARGES);
        await runSql(url, 'CREATE TABLE invoice (id integer PRIMARY KEY, paid integer NOT NULL DEFAULT 0)');
        await runSql(url, `INSERT INTO invoice (id) VALUES ${INVOICES.map((id) => `(${id})`).join()}`);

        /** Lets the trapped holder go on once its successor has charged the invoice. */
        async function outcomeOfStale(id: number, letGo: (instance) => unknown) {
          const trapped = await ledger.waitFor({ event: 'trap', id });
          await ledger.waitFor({ event: 'tried', id, outcome: 'committed' });
          await letGo(cluster.instanceOf(trapped));
          return (await ledger.waitFor({ event: 'tried', id, runId: trapped.runId })).outcome;
        }

        // The first holder loses its key long before it next asks, so that only the database can stop it. A frozen
        // one could also tell from its own clock.
        const unaware = await cluster.start({
          traps: { 100: traps[100] },
          options: { enabled: false, leaseMs: 600_000, pollMs: 600_000, pool: { concurrency: 1 } },
        });
        await unaware.call('bill');
        await ledger.waitFor({ event: 'trap', id: 100 });
        await runSql(url, "DELETE FROM task_config WHERE name = 'billing'");
        await cluster.startAll(3);
        const stale = [await outcomeOfStale(100, (instance) => instance.call('resume'))];
        await unaware.kill();
        for (const id of [250, 400]) stale.push(await outcomeOfStale(id, (instance) => instance.wake()));

        await waitFor(
          async () => (await runSql(url, 'SELECT id FROM invoice WHERE paid = 0')).length === 0,
          'every invoice to be paid',
          { intervalMs: 250, timeoutMs: 240_000 },
        );
        expect(cluster.running).toHaveLength(1);
        await cluster.running[0].close();
        expect(idsOf(await runSql(url, LIST_CHARGES))).toEqual(INVOICES);
        expect(stale).toEqual(['LOCK_LOST', 'LOCK_LOST', 'LOCK_LOST']);
      });
    },
  );
});

describeOnStores(['mysql', 'mariadb', 'postgres', 'sqlite'], (store) => {
  test.concurrent('run.transaction commits only while its run holds the key', async () => {
    await withCluster(store, { fixture }, async (cluster) => {
      const app = await cluster.start();
      await app.call('query', CREATE_CHARGES);
      await app.call('startTask', 'first');
      expect(await app.call('charge', 'first', 1)).toBe('charged 1');
      await expect(app.call('charge', 'first', 2, true)).rejects.toThrow('The card was declined');

      await app.call('query', "DELETE FROM task_config WHERE name = 'manual'");
      await app.call('startTask', 'second');
      expect(await app.call('isAborted', 'first')).toBe(false);
      await expect(app.call('charge', 'first', 3)).rejects.toMatchObject({ code: 'LOCK_LOST' });
      expect(await app.call('isAborted', 'first')).toBe(true);

      await app.call('charge', 'second', 4);
      await app.call('endTask', 'second');
      await expect(app.call('charge', 'second', 5)).rejects.toMatchObject({ code: 'LOCK_LOST' });
      expect(idsOf(await app.call('query', LIST_CHARGES))).toEqual([1, 4]);
    });
  });

  test.concurrent('ten items that commit without pause starve no renewal', async () => {
    const options = { leaseMs: 3000, pool: { concurrency: 10 } };
    await withCluster(store, { fixture, options }, async (cluster) => {
      const app = await cluster.start();
      await app.call('query', CREATE_CHARGES);
      expect(await app.call('commitFor', 2 * options.leaseMs)).toEqual({
        ran: true,
        value: { aborted: false },
      });
      expect(await app.manager.history('busy')).toMatchObject([
        { status: 'succeeded', items: { succeeded: 10 } },
      ]);
    });
  });
});
