import { expect } from '@jest/globals';
import { HOUR_MS, OLD, STORES, testUpgrade, TICK_MS, waitForLastRun } from './steps.js';

testUpgrade('work that failed before the upgrade can be retried after it', STORES, async (cluster) => {
  const { ledger } = cluster;
  // The first tick of each is held until it has been made the only one.
  const jobs = {
    sync: { options: { everyMs: TICK_MS, retries: 1, retryDelayMs: 0 }, holdRuns: 1, failAttempts: 2 },
    billing: {
      options: { everyMs: TICK_MS, shards: 4, maxPerInstance: 1 },
      holdRuns: 2,
      failAttempts: 1,
      troubledShards: [1, 3],
    },
  };
  const welcome = { handler: 'mail', at: new Date(), input: { userId: 7 } };
  const old = await cluster.start({ ...OLD, jobs, handlers: { mail: { failAttempts: 1 } } });
  const sync = await ledger.waitFor({ event: 'start', key: 'sync' });
  const { tick } = await ledger.waitFor({ event: 'start', key: 'billing', shard: 1 });
  for (const key of ['sync', 'billing']) {
    await old.manager.reschedule(key, { everyMs: 1000 * HOUR_MS });
    await old.call('finish', key);
  }
  await old.manager.schedule('welcome', welcome);
  const second = await waitForLastRun(old, 'sync', { status: 'failed', attempt: 2 });
  for (const key of ['billing', 'welcome']) await waitForLastRun(old, key, { status: 'failed' });
  await old.terminate();

  const mended = { ...jobs, billing: { options: { everyMs: TICK_MS, shards: 6 } } };
  const app = await cluster.start({ jobs: mended, handlers: { mail: {} } });
  const { manager } = app;
  const startsOf = (key: string) => ledger.all({ event: 'start', key, instance: app.name });

  expect(await manager.retry('sync')).toBe(true);
  expect(await waitForLastRun(app, 'sync', { status: 'succeeded' })).toMatchObject({
    attempt: 3,
    retryOf: second.id,
    scheduledAt: new Date(sync.tick),
  });
  expect(await manager.retry('sync', { runId: sync.runId })).toBe(false);

  expect(await manager.retry('billing')).toBe(true);
  await waitForLastRun(app, 'billing', { status: 'succeeded' });
  expect(
    startsOf('billing')
      .map(({ shard, tick }) => [shard, tick])
      .sort(),
  ).toEqual([
    [1, tick],
    [3, tick],
  ]);
  expect(await manager.retry('billing')).toBe(false);

  expect(await manager.list({ state: 'failed' })).toMatchObject([{ key: 'welcome', outcome: 'failed' }]);
  expect(await manager.schedule('welcome', welcome)).toBe('failed');
  expect(await manager.retryFailed({ handler: 'mail' })).toBe(1);
  await waitForLastRun(app, 'welcome', { status: 'succeeded' });
  expect(await manager.schedule('welcome', welcome)).toBe('finished');
  expect(startsOf('welcome')).toMatchObject([{ attempt: 2, input: welcome.input }]);
  expect(startsOf('sync')).toHaveLength(1);
});

testUpgrade('retry never runs work from before the upgrade without its input', STORES, async (cluster) => {
  const jobs = { export: { failAttempts: 1 } };
  const old = await cluster.start({ ...OLD, jobs });
  await old.manager.triggerAndWait('export', { input: { month: 5 } });
  await old.terminate();

  const app = await cluster.start({ jobs });
  await expect(app.manager.retry('export')).rejects.toMatchObject({ code: 'INPUT_GONE' });
  expect(cluster.ledger.all({ event: 'start' })).toHaveLength(1);
});
