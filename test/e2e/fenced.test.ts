// run.fenced on a bare driver's connection, in a process that is really frozen.
import { expect, test } from '@jest/globals';
import { waitFor } from '../support/wait.js';
import { createCharges, fixture, levelsOf, query } from './harness/fenced-steps.js';
import { describeOnStores, withCluster } from './harness/stores.js';

const SHORT = { leaseMs: 2000 };
const LONG = { leaseMs: 600_000 };
const config = { fixture, options: { pollMs: 100 } };

const takeOver = (instance, billing) =>
  waitFor(async () => (await instance.call('bill', { ...billing, options: LONG })).ran, 'the takeover', {
    intervalMs: 100,
  });

describeOnStores(['mysql', 'mariadb', 'postgres', 'sqlite'], (name) => {
  test.concurrent.each(levelsOf(name))(
    'a frozen holder wakes after a takeover and cannot commit under %s',
    (isolation) =>
      withCluster(name, config, async (cluster, store) => {
        const charges = await createCharges(store);
        const [frozen, other] = await cluster.startAll(2);
        const stale = frozen.call('bill', { ids: [1], isolation, options: SHORT, freezeAt: 'statement' });
        await cluster.ledger.waitFor({ event: 'stop' });
        await takeOver(other, { ids: [1], isolation });
        frozen.wake();
        await stale;
        expect(cluster.ledger.all({ event: 'outcome' })).toMatchObject([
          { instance: other.name, outcome: 'committed' },
          { instance: frozen.name, outcome: 'LOCK_LOST', hasStatementFailed: true },
        ]);
        expect(await charges()).toEqual([`1 ${other.name}`]);
      }),
  );
});

describeOnStores(['sqlite'], (name) => {
  test.concurrent('a holder frozen after its fence delays the takeover until it wakes', () =>
    withCluster(name, config, async (cluster, store) => {
      const charges = await createCharges(store);
      const [frozen, other] = await cluster.startAll(2);
      const stale = frozen.call('bill', { ids: [1], options: SHORT, freezeAt: 'commit' });
      await cluster.ledger.waitFor({ event: 'stop' });
      const [row] = await query(store, 'SELECT lock_data FROM task_config');
      await waitFor(() => Date.now() > JSON.parse(row.lock_data).holder.leaseUntil, 'the lease to end');
      const tried = other.call('bill', { ids: [2], options: LONG }).catch(() => ({ ran: false }));
      expect(await tried).toMatchObject({ ran: false });
      frozen.wake();
      await stale;
      await takeOver(other, { ids: [2] });
      expect(await charges()).toEqual([`1 ${frozen.name}`, `2 ${other.name}`]);
    }),
  );
});

describeOnStores(['mysql', 'mariadb', 'postgres'], (name) => {
  test.concurrent("a shard whose fence has moved cannot commit, and its sibling's items can", () =>
    withCluster(name, config, async (cluster, store) => {
      const { ledger } = cluster;
      const charges = await createCharges(store);
      const holder = await cluster.start();
      const options = { ...LONG, shards: 2, maxPerInstance: 2 };
      await holder.call('register', { ids: [10, 20], options, freezeAt: 'statement', waits: true });
      await holder.manager.trigger('billing');
      for (const shard of [0, 1]) await ledger.waitFor({ event: 'stop', shard });
      await query(store, "UPDATE task_fence SET token = token + 1 WHERE name LIKE 'task-lock:shard:%:1'");
      await holder.call('letGo');
      await ledger.waitFor({ event: 'outcome' }, 4);
      expect(ledger.all({ event: 'outcome', shard: 1 }).map(({ outcome }) => outcome)).toEqual([
        'LOCK_LOST',
        'LOCK_LOST',
      ]);
      expect(await charges()).toEqual([`10 ${holder.name}`, `20 ${holder.name}`]);
    }),
  );
});
