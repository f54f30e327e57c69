import { expect, test } from '@jest/globals';
import { describeOn, describeOnPrivate, runSql, startPrivateServer } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { Cluster } from './harness/cluster.mjs';
import { withCluster } from './harness/stores.js';

const DAY = 24 * 60 * 60_000;
const INDIA_OFFSET_MS = 330 * 60_000;
const jobs = { daily: { options: { cron: '0 0 5 * * *', catchUp: 'latest' } } };

async function expectNoEarlyTakeover(cluster: Cluster, holder, rival) {
  const key = `held by ${holder.name}`;
  const call = holder.call('runExclusive', key, { options: { leaseMs: 120_000 }, holdRuns: 1 });
  await cluster.ledger.waitFor({ event: 'start', key });
  expect(await rival.call('runExclusive', key)).toEqual({ ran: false, reason: 'held' });
  await holder.call('finish', key);
  await call;
  expect(await rival.call('runExclusive', key)).toMatchObject({ ran: true });
}

/** Moves the daily job to a moment from now, and tries again if a slow machine let that moment pass. */
function moveToAMomentFromNow(manager) {
  let leadSeconds = 1;
  return waitFor(async () => {
    const tick = (Math.ceil(Date.now() / 1000) + leadSeconds++) * 1000;
    const local = new Date(tick + INDIA_OFFSET_MS);
    const cron = `${local.getUTCSeconds()} ${local.getUTCMinutes()} ${local.getUTCHours()} * * *`;
    await manager.reschedule('daily', { cron, timeZone: 'Asia/Kolkata' });
    return Date.now() < tick && tick;
  }, 'a schedule that is still ahead');
}

async function expectZonesNotToMatter(cluster: Cluster, eastDatabase, westDatabase) {
  const east = await cluster.start({ timeZone: 'Asia/Shanghai', database: eastDatabase });
  const west = await cluster.start({ timeZone: 'America/Los_Angeles', database: westDatabase });
  await expectNoEarlyTakeover(cluster, east, west);
  await expectNoEarlyTakeover(cluster, west, east);

  // The code names no zone, so each host means its own. The cluster still has one schedule.
  const { schedule, nextRunAt } = await west.manager.get('daily');
  expect([schedule.timeZone, nextRunAt.getUTCHours()]).toEqual(['Asia/Shanghai', 21]);

  const tick = await moveToAMomentFromNow(west.manager);
  await cluster.ledger.waitFor({ event: 'end', key: 'daily', tick });
  for (const { manager } of [east, west]) expect(+(await manager.get('daily')).nextRunAt).toBe(tick + DAY);
  await Promise.all([east.close(), west.close()]);
  expect(cluster.ledger.all({ event: 'start', key: 'daily', tick })).toHaveLength(1);
}

const NAME =
  'hosts in Shanghai and Los Angeles, with the database in India, take nothing early and run a daily job once';

describeOnPrivate(['mysql'], (name) => {
  test(NAME, async () => {
    const server = await startPrivateServer(name, { args: ['--default-time-zone=+05:30'] });
    const cluster = new Cluster({ jobs });
    try {
      const { options } = await server.createDatabase();
      await expectZonesNotToMatter(cluster, { ...options, timezone: 'Z' }, { ...options, dateStrings: true });
    } finally {
      await cluster.dispose();
      await server.dispose();
    }
  });
});

describeOn(['postgres'], (name) => {
  test(NAME, async () => {
    await withCluster(name, { jobs }, async (cluster, { url, database }) => {
      await runSql(url, `ALTER DATABASE ${database.database} SET timezone = 'Asia/Kolkata'`);
      await expectZonesNotToMatter(cluster, database, database);
    });
  });
});
