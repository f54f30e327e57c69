import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { expectEveryTickRan, expectOncePerTick } from './harness/expectations.js';
import { ALL_STORES, describeOnStores, withCluster } from './harness/stores.js';

const MINUTE = 60_000;

describeOnStores(ALL_STORES, (store) => {
  test('no tick is doubled or missed with clocks minutes apart', async () => {
    const jobs = {
      interval: { options: { everyMs: 100, catchUp: 'all' } },
      cron: { nestCron: '* * * * * *', options: { catchUp: 'all' } },
      defaults: { options: { everyMs: 200 } },
    };
    await withCluster(store, { jobs }, async (cluster) => {
      const { ledger } = cluster;
      const offsets = [0, 7 * MINUTE + 300, -5 * MINUTE - 900];
      const [right, fast, slow] = await cluster.startAll(offsets.map((clockOffsetMs) => ({ clockOffsetMs })));
      await ledger.waitForMore({ event: 'start', key: 'cron' }, 2);

      // One instance may win every race, so each wrong clock also gets a turn without that rival.
      await right.close();
      await ledger.waitForMore({ event: 'start', key: 'interval' }, 5);
      const [winner, other] =
        ledger.all({ event: 'start' }).at(-1).instance === fast.name ? [fast, slow] : [slow, fast];
      await winner.close();
      await ledger.waitForMore({ event: 'start', key: 'interval', instance: other.name }, 5);

      await expectEveryTickRan(cluster, 'interval', 100);
      await expectEveryTickRan(cluster, 'cron', 1000);
      await expectOncePerTick(cluster, 'defaults', 200);
      const starts = ledger.all({ event: 'start' });
      expect(starts.filter(({ tick, trueTime }) => tick - trueTime > MINUTE)).toEqual([]);
      const { hostTime, tick } = starts.at(-1);
      expect(Math.abs(hostTime - tick)).toBeGreaterThan(2 * MINUTE);
    });
  });
});

describeOnStores(['mysql', 'postgres'], (store) => {
  test.concurrent(
    'jobs with default options run once per tick, however they are started and wired',
    async () => {
      const jobs = {
        short: { nestCron: '*/2 * * * * *', workMs: 5 },
        interval: { nestIntervalMs: 3000 },
      };
      await withCluster(store, { jobs, wiredTwice: true }, async (cluster) => {
        // Nest counts an interval from the boot, so these would each have a phase of their own.
        const boots = [0, 300, 900].map((clockOffsetMs, index) =>
          sleep(index * 1000).then(() => cluster.start({ clockOffsetMs })),
        );
        await Promise.all(boots);
        await cluster.ledger.waitForMore({ event: 'start', key: 'interval' }, 2);
        await expectOncePerTick(cluster, 'short', 2000);
        await expectOncePerTick(cluster, 'interval', 3000);
      });
    },
  );

  test.concurrent('a timeout of one tick or of an hour costs no tick', async () => {
    const job = (timeoutMs) => ({ nestCron: '* * * * * *', options: { timeoutMs, catchUp: 'all' } });
    await withCluster(store, { jobs: { second: job(1000), hour: job(60 * MINUTE) } }, async (cluster) => {
      await cluster.startAll(2);
      await cluster.ledger.waitFor({ event: 'start', key: 'second' }, 4);
      await cluster.ledger.waitFor({ event: 'start', key: 'hour' }, 4);
      await expectEveryTickRan(cluster, 'hour', 1000);
      // On a slow machine a claim can use up its second before the job starts. It is then recorded as such.
      const history = await expectOncePerTick(cluster, 'second', 1000);
      expect(history.filter(({ status }) => status === 'skipped')).toEqual([]);
    });
  });

  test.concurrent(
    'ticks go on after a blocked event loop, a job that throws and a listener that throws',
    async () => {
      const jobs = { failing: { options: { everyMs: 500 }, failAttempts: 1 } };
      await withCluster(store, { jobs }, async (cluster) => {
        const app = await cluster.start();
        await app.call('addThrowingListener');
        await cluster.ledger.waitFor({ event: 'start' });
        await app.call('blockEventLoop', 3000);
        await cluster.ledger.waitForMore({ event: 'start' }, 3);

        const history = await expectOncePerTick(cluster, 'failing', 500);
        expect(history.map(({ status }) => status)).toEqual(expect.arrayContaining(['failed', 'skipped']));
        expect(cluster.ledger.all({ event: 'listener' }).length).toBeGreaterThan(3);
        expect([await app.close(), app.output]).toEqual([0, '']);
      });
    },
  );
});

describeOnStores(['postgres', 'sqlite'], (store) => {
  test('eight instances boot together on an empty database', async () => {
    await withCluster(
      store,
      { jobs: { mail: { options: { everyMs: 200, catchUp: 'all' } } } },
      async (cluster) => {
        await cluster.startAll(8);
        await cluster.ledger.waitForMore({ event: 'start' }, 3);
        await expectEveryTickRan(cluster, 'mail', 200);
        expect(cluster.running).toHaveLength(8);
      },
    );
  });
});
