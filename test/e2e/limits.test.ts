import { expect, test } from '@jest/globals';
import { range } from '../conformance/harness.js';
import { waitFor } from '../support/wait.js';
import { describeOnStores, withCluster } from './harness/stores.js';

const LEASE_MS = 2000;
const RATE = { max: 12, perMs: 400 };
const report = {
  options: { concurrency: 5, rate: RATE, perGroup: { concurrency: 2 }, maxPerInstance: 3, leaseMs: LEASE_MS },
  workMs: 100,
};

describeOnStores(['mysql', 'mariadb', 'postgres', 'sqlite', 'ioredis'], (store) => {
  test('limits hold through a kill and a freeze, the slots come back, and a quiet group is not kept waiting', () =>
    withCluster(
      store,
      {
        fixture: 'test/e2e/fixtures/handlers.app.ts',
        handlers: { report },
        options: { pollMs: 100, leaseMs: LEASE_MS },
      },
      async (cluster) => {
        const { ledger } = cluster;
        const [{ manager }] = await cluster.startAll([{ handlers: {} }, {}, { clockOffsetMs: -420_000 }, {}]);
        const add = (key: string, group?: string) =>
          manager.schedule(key, { handler: 'report', at: new Date(), group, input: { group } });
        const groups = ['a', 'a', 'b', undefined];
        await Promise.all(range(240).map((id) => add(`task:${id}`, groups[id % 4])));

        // From these entries on, the runs of a victim no longer count: they are dead, or have lost their leases.
        const killed = cluster.instanceOf(await ledger.waitForMore({ event: 'start' }, 15));
        await killed.kill();
        ledger.append({ event: 'gone', instance: killed.name });
        // A process that is frozen in a write to a SQLite file would stop all the others.
        const frozen = cluster.instanceOf(await ledger.waitForMore({ event: 'start' }, 15));
        await (store === 'sqlite' ? frozen.kill() : frozen.freeze());
        ledger.append({ event: 'gone', instance: frozen.name });
        await ledger.waitForMore({ event: 'start' }, 10);
        await add('quiet', 'quiet');
        const addedAt = ledger.length;
        const { position: quietAt } = await ledger.waitFor({ event: 'start', key: 'quiet' });
        const holdsNothing = async () =>
          (await manager.list({ state: 'running' })).every(
            ({ running }) => running?.instanceId !== frozen.name,
          );
        await waitFor(holdsNothing, 'the leases of the frozen instance to end');
        if (store !== 'sqlite') frozen.wake();
        await cluster.start();
        const isDone = async () => (await manager.list()).every(({ outcome }) => outcome === 'succeeded');
        await waitFor(isDone, 'every task to succeed', { intervalMs: 200 });

        const running = new Map<string, { instance: string; group?: string }>();
        const most = { all: 0, a: 0, b: 0 };
        for (const { event, runId, instance, input } of ledger.all()) {
          if (event === 'start') running.set(runId, { instance, group: input.group });
          if (event === 'end' || event === 'abort') running.delete(runId);
          if (event === 'gone')
            for (const [id, run] of running) if (run.instance === instance) running.delete(id);
          most.all = Math.max(most.all, running.size);
          for (const group of ['a', 'b'])
            most[group] = Math.max(
              most[group],
              [...running.values()].filter((run) => run.group === group).length,
            );
        }
        expect(most).toEqual({ all: 5, a: 2, b: 2 });

        // A token is the store's time of the claim, in microseconds.
        const claims = ledger
          .all({ event: 'start' })
          .map(({ token }) => Math.floor(token / 1000))
          .sort((a, b) => a - b);
        expect(claims.filter((at, index) => at - claims[index - RATE.max] < RATE.perMs)).toEqual([]);
        // A dead holder's run counts until its lease is over, which only the store's records show.
        const records = (
          await Promise.all((await manager.list()).map(({ key }) => manager.history(key)))
        ).flat();
        const lost = records.filter(({ status }) => status === 'lost');
        const beside = ({ startedAt }) =>
          lost.filter((it) => it.startedAt <= startedAt && startedAt < it.finishedAt).length;
        const live = records.filter(({ status, outlivedLease }) => status === 'succeeded' && !outlivedLease);
        const atOnce = (run) =>
          live.filter((it) => it.startedAt <= run.startedAt && +run.startedAt < +it.startedAt + 90).length +
          beside(run);
        expect(lost.length).toBeGreaterThan(0);
        expect(Math.max(...live.map(atOnce))).toBeLessThanOrEqual(5);
        expect(
          ledger.all({ event: 'start' }, addedAt).filter(({ position }) => position < quietAt).length,
        ).toBeLessThan(15);
      },
    ));
});
