import { expect } from '@jest/globals';
import { expectOncePerTick } from '../e2e/harness/expectations.js';
import { RELEASES } from '../support/released.mjs';
import { waitFor } from '../support/wait.js';
import {
  HELD,
  holdKey,
  HOUR_MS,
  logsOf,
  migrate,
  OLD,
  STORES,
  testUpgrade,
  TICK_MS,
  TICKING,
  UPGRADER,
} from './steps.js';

const UNAVAILABLE = { code: 'STORE_UNAVAILABLE' };
const LEASE_MS = 10_000;

testUpgrade(
  '--force cuts an older instance off, and leaves it the keys and shards that it holds',
  STORES,
  async (cluster, store) => {
    const { ledger } = cluster;
    const terms = { leaseMs: LEASE_MS, timeoutMs: HOUR_MS };
    // With one shard at a time, the first has succeeded and the last two have yet to start.
    const options = { ...terms, shards: 4, maxPerInstance: 1, retries: 3, retryDelayMs: 0 };
    const jobs = { billing: { options, holdRuns: 2, troubledShards: [1] } };
    const old = await cluster.start({ ...OLD, jobs });
    await holdKey(cluster, old, 'export', terms);
    await old.manager.trigger('billing');
    await ledger.waitFor({ event: 'start', shard: 1 });
    const held = await old.manager.list();

    const { code, stdout } = await migrate(store, '--force');
    const leasesEndAt = Date.now() + LEASE_MS;
    expect(code).toBe(0);
    expect(stdout).toContain('Cutting off an older release. Live instances: "released-1".');
    expect(stdout.match(/^The key .* until \S+Z/gm).sort()).toEqual(
      held.map(
        ({ key, running }) =>
          `The key "${key}" stays taken until ${new Date(+running.startedAt + HOUR_MS).toISOString()}`,
      ),
    );
    const app = await cluster.start({ jobs });

    await expect(old.call('runExclusive', 'other')).rejects.toMatchObject(UNAVAILABLE);
    await expect(old.manager.pause('billing')).rejects.toMatchObject(UNAVAILABLE);
    await expect(old.manager.schedule('welcome', { handler: 'mail', at: new Date() })).rejects.toMatchObject(
      UNAVAILABLE,
    );
    // Its renewals fail too. The jobs are told so, and go on.
    expect(await ledger.waitFor({ event: 'abort' }, 2)).toMatchObject({ code: 'LOCK_LOST' });
    await waitFor(() => Date.now() > leasesEndAt, 'the leases to be over');

    expect(await app.call('runExclusive', 'export')).toEqual(HELD);
    // A claim makes the store look at the row, which would end a shard whose lease is over.
    expect(await app.call('runExclusive', 'billing')).toEqual(HELD);
    const readShards = async () => (await app.manager.get('billing')).running.shards;
    await waitFor(async () => (await readShards()).succeeded >= 3, 'the other shards to succeed');
    expect(await readShards()).toEqual({ succeeded: 3, running: 1 });
    expect(ledger.all({ event: 'start', key: 'billing' })).toMatchObject(
      [old, old, app, app].map(({ name }) => ({ instance: name, attempt: 1 })),
    );
  },
);

testUpgrade(
  'a run that was cut off ends at its timeout, and its work is not repeated',
  STORES,
  async (cluster) => {
    const { ledger } = cluster;
    const options = { leaseMs: LEASE_MS, timeoutMs: 2 * LEASE_MS };
    const report = { options: { ...options, everyMs: TICK_MS }, holdRuns: 1 };
    // All processes start before the runs do, so that a slow boot cannot use the timeout up.
    const [old, upgrader] = await cluster.startAll([
      { ...OLD, handlers: { mail: { options, holdRuns: 1 } } },
      UPGRADER,
    ]);
    const booting = cluster.start({
      jobs: { report },
      handlers: { mail: {} },
      options: { leaseMs: HOUR_MS },
    });
    await waitFor(() => logsOf(cluster).join().includes('Waiting up to'), 'the boot to wait');
    await old.call('register', 'report', report);
    await old.manager.schedule('welcome', { handler: 'mail', at: new Date() });
    await ledger.waitFor({ event: 'start' }, 2);
    const { running } = await old.manager.get('report');

    expect(await upgrader.call('upgrade', Infinity)).toBe(true);
    const app = await booting;
    await old.call('finish', 'welcome');

    const next = await ledger.waitFor({ event: 'start', key: 'report' }, 2);
    expect(next.instance).toBe(app.name);
    expect(next.trueTime).toBeGreaterThanOrEqual(+running.startedAt + options.timeoutMs);
    await waitFor(async () => (await app.manager.get('welcome')).outcome, 'the one-time task to end');
    expect(ledger.all({ event: 'start', key: 'welcome' })).toHaveLength(1);
    expect(await app.manager.get('welcome')).toMatchObject({
      outcome: 'failed',
      lastRun: { status: 'lost' },
    });
    await Promise.all([old.kill(), upgrader.kill()]);
    await expectOncePerTick(cluster, 'report', TICK_MS);
  },
);

for (const released of Object.keys(RELEASES) as (keyof typeof RELEASES)[]) {
  testUpgrade(
    `a process of ${released} that wakes after the upgrade claims nothing`,
    STORES,
    async (cluster) => {
      const { ledger } = cluster;
      // The earliest release has no handlers, which the usual app imports.
      const config = { fixture: 'test/e2e/fixtures/jobs.app.ts', jobs: TICKING };
      const old = await cluster.start({ ...config, released, options: { leaseMs: 3000 } });
      await ledger.waitFor({ event: 'end' }, 2);
      await old.freezeWhenIdle();
      const app = await cluster.start(config);
      const first = await ledger.waitFor({ event: 'start', instance: app.name });
      await ledger.waitForMore({ event: 'end', instance: app.name }, 2);

      old.wake();
      for (const key of ['report', 'unknown'])
        await expect(old.call('runExclusive', key)).rejects.toMatchObject(UNAVAILABLE);
      await expect(old.manager.trigger('report')).rejects.toMatchObject(UNAVAILABLE);
      await ledger.waitForMore({ event: 'end', instance: app.name }, 8);
      await old.kill();

      expect(ledger.all({ event: 'start', instance: old.name }, first.position)).toEqual([]);
      expect((await app.manager.list()).map(({ key }) => key)).toEqual(['report']);
      await expectOncePerTick(cluster, 'report', TICK_MS);
    },
  );
}
