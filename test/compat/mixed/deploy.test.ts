// A rolling deploy that changes two schedules, its rollback, and the deploy again, with a kill in each.
import { expect } from '@jest/globals';
import { repeated } from '../../e2e/harness/audit.mjs';
import type { Cluster } from '../../e2e/harness/cluster.mjs';
import { expectOncePerTick } from '../../e2e/harness/expectations.js';
import type { Instance } from '../../e2e/harness/instance.mjs';
import { waitFor } from '../../support/wait.js';
import { testMixed } from './scenario.js';
import { expectSameHistory, killAndTakeOver, SHORT_LEASE_MS } from './steps.js';

const leaseMs = SHORT_LEASE_MS;
/** The same in both versions of the app. */
const STEADY = {
  billing: { options: { everyMs: 250, catchUp: 'all', leaseMs }, workMs: 50 },
  mail: { options: { everyMs: 200, leaseMs }, workMs: 150 },
  // Not with @Cron, which the first release leaves to Nest's own timer as well from Nest 12.8 on.
  cron: { options: { cron: '* * * * * *', catchUp: 'all', leaseMs } },
};

/** `yearly` sets every option that goes into a declaration's digest. */
function appWith(everyMs: number, cron: string) {
  const yearly = { retries: 2, retryDelayMs: 5, maxSuccessAgeMs: 86_400_000, description: 'Año 账单' };
  return {
    ...STEADY,
    report: { options: { everyMs, catchUp: 'all', leaseMs } },
    yearly: { options: { ...yearly, cron, timeZone: 'Asia/Tokyo', catchUp: 'latest' } },
  };
}
const OLD = { released: true, jobs: appWith(300, '0 0 1 29 2 *') };
const NEW = { released: false, jobs: appWith(470, '0 0 2 29 2 *') };

/** Waits until the app's schedules are in force, and then for the ledger to show that they are followed. */
async function expectSchedulesOf({ jobs }: typeof OLD, { ledger }: Cluster, { manager }: Instance) {
  const { everyMs } = jobs.report.options;
  const isInForce = async () =>
    (await manager.get('report')).schedule.everyMs === everyMs &&
    (await manager.get('yearly')).schedule.cron === jobs.yearly.options.cron;
  await waitFor(isInForce, 'the schedules to be in force', { intervalMs: 200 });

  const from = (Math.floor(Date.now() / everyMs) + 2) * everyMs;
  const ticks = () =>
    ledger.all({ event: 'start', key: 'report' }).flatMap(({ tick }) => (tick >= from ? tick : []));
  await waitFor(() => ticks().length >= 3, 'three ticks');
  expect(ticks().filter((tick) => tick % everyMs !== 0)).toEqual([]);
  expect(await isInForce()).toBe(true);
}

/** It has told its operator of the two schedules that differ, and of no other. */
function expectDisputes({ ledger }: Cluster, { name }: Instance) {
  const warnings = ledger.all({ event: 'log', level: 'warn', instance: name }).map(({ message }) => message);
  const keys = warnings.flatMap((text) => text.match(/Task "(\w+)" is declared by a live/)?.[1] ?? []);
  expect(keys.sort()).toEqual(['report', 'yearly']);
}

/** For instances that are alone with their version, since otherwise one version might win every race. */
async function expectTicksRun({ ledger }: Cluster) {
  await Promise.all(Object.keys(STEADY).map((key) => ledger.waitForMore({ event: 'end', key }, 2)));
}

// The module's lease is how long a silent instance counts as live, and so keeps its schedules in force.
const options = { leaseMs: 8000, history: { maxPerTask: 10_000 } };

testMixed('a deploy, a rollback and a second deploy run each tick once', { options }, async ({ cluster }) => {
  async function join(app: typeof OLD, standing: typeof OLD) {
    const instance = await cluster.start(app);
    await expectSchedulesOf(standing, cluster, instance);
    expectDisputes(cluster, instance);
    return instance;
  }
  async function handOver(app: typeof OLD, heir: Instance, [killed, ...stopped]: Instance[]) {
    await killAndTakeOver(cluster, killed, heir);
    for (const instance of stopped) expect(await instance.terminate()).toBe('SIGTERM');
    await expectSchedulesOf(app, cluster, heir);
    await expectTicksRun(cluster);
  }

  const before = await cluster.startAll([OLD, OLD]);
  await expectTicksRun(cluster);
  const deployed = await Promise.all([join(NEW, OLD), join(NEW, OLD)]);
  await handOver(NEW, deployed[0], before);

  // An old instance boots last, and is then all that a rollback leaves.
  const straggler = await join(OLD, NEW);
  await handOver(OLD, straggler, deployed);

  const redeployed = await join(NEW, OLD);
  await handOver(NEW, redeployed, [straggler]);

  const reader = await cluster.start({ released: true, jobs: {} });
  for (const [key, job] of Object.entries<any>(STEADY)) {
    const history = await expectOncePerTick(cluster, key, job.options.everyMs ?? 1000);
    // Only a kill between its claim and its first line can keep such a tick out of the ledger.
    if (job.options.catchUp === 'all') expect(history.map(({ status }) => status)).not.toContain('skipped');
    const starters = cluster.ledger.all({ event: 'start', key }).map(({ instance }) => instance);
    expect(starters).toEqual(expect.arrayContaining([straggler.name, redeployed.name]));
    await expectSameHistory(reader, redeployed, key);
  }
  expect(repeated(cluster.ledger.all({ event: 'start', key: 'report' }).map(({ tick }) => tick))).toEqual([]);
  expect(cluster.running).toEqual([redeployed, reader]);
});
