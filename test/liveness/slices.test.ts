// A lease is kept while no block of the event loop is over a tenth of it.
import { expect } from '@jest/globals';
import { ALL_STORES, type StoreName, testOnStoresAtOnce, withCluster } from '../e2e/harness/stores.js';
import { TcpProxy } from '../support/tcp-proxy.js';

const fixture = 'test/liveness/slices.app.ts';
const LEASE_MS = 4000;

/** By default the app's own pool on PostgreSQL closes its idle connection, which would count as dropped. */
const keepIdle = (store: StoreName) => (store === 'postgres' ? { idleTimeoutMillis: 0 } : undefined);

/** Its link is slow enough that no reply comes in the same turn as its request, as on any real network. */
async function withSlicer(store: StoreName, defaults: object, body: (cluster, slicer) => Promise<void>) {
  await withCluster(store, { fixture, ...defaults }, async (cluster, { url, database, redis }) => {
    const proxy = store === 'sqlite' ? undefined : await TcpProxy.start(url);
    try {
      const route = redis
        ? { redis: { ...redis, url: proxy.reroute(url) } }
        : { database: { ...database, port: proxy?.port, extra: keepIdle(store) } };
      const slicer = await cluster.start(route);
      proxy?.slowDown(6);
      const endedAtBoot = proxy?.ended;
      await body(cluster, slicer);
      expect(cluster.ledger.all({ event: 'abort' })).toEqual([]);
      expect(proxy?.ended).toBe(endedAtBoot);
    } finally {
      await proxy?.close();
    }
  });
}

testOnStoresAtOnce(
  'a job in slices keeps its lease, that of a task whose ticks pass, and that of a run which starts meanwhile',
  ALL_STORES,
  async (store) => {
    const jobs = { ticking: { options: { everyMs: 300 }, holdRuns: 1 } };
    const options = { leaseMs: LEASE_MS, pollMs: 200 };
    await withSlicer(store, { jobs, options }, async (cluster, slicer) => {
      await cluster.ledger.waitFor({ event: 'start', key: 'ticking' });
      // Both record the ticks that the held run makes them skip, and so compete with its renewals for the row.
      await cluster.start();
      const sliced = slicer.call('workInSlices', LEASE_MS / 10, 28);
      await cluster.ledger.waitFor({ event: 'start', key: 'sliced' });
      const late = slicer.call('runExclusive', 'late', { holdRuns: 1 });

      expect(await sliced).toEqual({ ran: true, value: 'kept' });
      expect(cluster.ledger.all({ event: 'start', key: 'ticking' })).toHaveLength(1);
      await slicer.call('finish', 'late');
      expect(await late).toMatchObject({ ran: true });
      // The contested row can be busy at several claims in a row, which is reported.
      expect(cluster.complaints().filter((text) => !/skipped|"ticking" stayed locked/.test(text))).toEqual(
        [],
      );
    });
  },
);

testOnStoresAtOnce(
  "a task's long lease excuses blocks that are longer than the store's deadline",
  ['mysql', 'mariadb', 'postgres', 'node-redis'],
  async (store) => {
    // The module's lease makes the deadline one second. Polls are frequent, so that one always meets the claim.
    await withSlicer(store, { options: { leaseMs: 3000, pollMs: 10 } }, async (_, slicer) => {
      const sliced = await slicer.call('workInSlices', 1500, 11, { leaseMs: 15_000 });
      expect(sliced).toEqual({ ran: true, value: 'kept' });
    });
  },
);

testOnStoresAtOnce(
  'nor does it let the blocked instance lock the row of a short lease that another instance holds',
  ['mysql', 'postgres'],
  async (store) => {
    const jobs = { ticking: { options: { everyMs: 300 }, holdRuns: 1 } };
    const defaults = { fixture, jobs, options: { leaseMs: 3000, pollMs: 200 } };
    await withCluster(store, defaults, async (cluster, { url, database }) => {
      await cluster.start();
      await cluster.ledger.waitFor({ event: 'start', key: 'ticking' });
      const proxy = await TcpProxy.start(url);
      try {
        // It asks for each tick of the held key, and so locks its row.
        const slicer = await cluster.start({
          database: { ...database, port: proxy.port, extra: keepIdle(store) },
        });
        proxy.slowDown(6);
        const slicing = slicer.call('workInSlices', 3000, 6, { leaseMs: 30_000 });
        // Changes that were under way when the first slice began lose their connections. No later one may.
        await cluster.ledger.waitFor({ event: 'slice' }, 2);
        const endedAtFirst = proxy.ended;
        const sliced = await slicing;
        expect(cluster.ledger.all({ event: 'abort' })).toEqual([]);
        expect(sliced).toEqual({ ran: true, value: 'kept' });
        expect(proxy.ended).toBe(endedAtFirst);
      } finally {
        await proxy.close();
      }
    });
  },
);
