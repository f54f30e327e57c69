import { expect, test } from '@jest/globals';
import { describeOn, runSql, startPgBouncer } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { expectEveryTickRan, expectOncePerTick } from './harness/expectations.js';
import { describeOnStores, isRedis, withCluster } from './harness/stores.js';

describeOnStores(['mysql', 'postgres', 'ioredis', 'node-redis'], (name) => {
  test.concurrent.each([
    ['down', (proxy: TcpProxy) => proxy.cut()],
    ['hung', (proxy: TcpProxy) => proxy.blackHole()],
  ])('a store that is %s gives errors and no run, and ticks then resume by themselves', async (_, fail) => {
    const jobs = { mail: { options: { everyMs: 200, leaseMs: 2000, catchUp: 'all' } } };
    await withCluster(
      name,
      { jobs, options: { leaseMs: 7500 } },
      async (cluster, { url, database, redis }) => {
        const { ledger } = cluster;
        const proxy = await TcpProxy.start(url);
        try {
          const app = await cluster.start(
            redis
              ? { redis: { ...redis, url: proxy.reroute(url) } }
              : { database: { ...database, host: '127.0.0.1', port: proxy.port } },
          );
          await ledger.waitFor({ event: 'start', key: 'mail' }, 2);
          const job = { options: { leaseMs: 2000 }, holdRuns: 1, failAttempts: 1 };
          const failing = app.call('runExclusive', 'export', job).catch((error) => error.message);
          await ledger.waitFor({ event: 'start', key: 'export' });

          fail(proxy);
          const startsBefore = ledger.all({ event: 'start', key: 'mail' }).length;
          const outcomes = await Promise.all([
            app.call('runExclusive', 'never').catch((error) => error),
            app.manager.health(),
            ledger
              .waitFor({ event: 'abort', key: 'export' })
              .then(() => app.call('finish', 'export'))
              .then(() => failing),
          ]);
          expect(outcomes).toMatchObject([
            { name: 'TaskLockError', code: 'STORE_UNAVAILABLE' },
            { ok: false, problems: [{ code: 'STORE_UNAVAILABLE' }] },
            'Attempt 1 of export failed',
          ]);
          // The reply to one claim may have got through just before.
          expect(ledger.all({ event: 'start', key: 'mail' }).length).toBeLessThanOrEqual(startsBefore + 1);

          // The SQL store replaces dead connections itself. A Redis client is the app's, and has to see a reset.
          if (isRedis(name)) proxy.dropConnections();
          proxy.restore();
          await ledger.waitForMore({ event: 'start', key: 'mail' }, 15);
          const history = await expectOncePerTick(cluster, 'mail', 200);
          expect(history.filter(({ status }) => status === 'skipped')).toEqual([]);
          expect(ledger.all({ event: 'start', key: 'never' })).toEqual([]);
          expect(app.output).toBe('');
        } finally {
          await proxy.close();
        }
      },
    );
  });
});

describeOn(['pgbouncer'], () => {
  test('behind a transaction pooler each tick runs once, and no setting or lock leaks to the app', async () => {
    const jobs = { mail: { options: { everyMs: 200, catchUp: 'all' }, commits: true } };
    await withCluster('postgres', { jobs }, async (cluster, store) => {
      // With one server connection, whatever the library leaves on it is there for the next query to find.
      const bouncer = await startPgBouncer(store, { poolSize: 1 });
      try {
        const settings = () => runSql(bouncer.url, 'SELECT name, setting FROM pg_settings ORDER BY name');
        const before = await settings();
        await cluster.startAll(
          [0, 120_000].map((clockOffsetMs) => ({ database: bouncer.options, clockOffsetMs })),
        );
        await cluster.ledger.waitForMore({ event: 'commit', outcome: 'committed' }, 8);

        await expectEveryTickRan(cluster, 'mail', 200);
        expect(await settings()).toEqual(before);
        const locks = `SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()`;
        expect(await runSql(bouncer.url, locks)).toEqual([]);
        expect(await runSql(bouncer.url, 'SELECT name FROM pg_prepared_statements')).toEqual([]);
      } finally {
        await bouncer.stop();
      }
    });
  });
});
