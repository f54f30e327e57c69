import { setImmediate } from 'node:timers/promises';
import { alertChecks } from './checks/alerts.js';
import { checkpointChecks } from './checks/checkpoints.js';
import { broadcastKeyChecks, judgeBroadcasts } from './checks/broadcasts.js';
import { historyOf } from './checks/evidence.js';
import { retentionChecks } from './checks/retention.js';
import { controlChecks } from './checks/control.js';
import { followChecks } from './checks/follows.js';
import { healthChecks } from './checks/health.js';
import { holderChecks } from './checks/holders.js';
import { inboxChecks } from './checks/inbox.js';
import { limitChecks } from './checks/limits.js';
import { keepRunningChecks } from './checks/keep-running.js';
import { secondChanceChecks } from './checks/second-chances.js';
import { shardChecks } from './checks/shards.js';
import { storedChecks } from './checks/stored.js';
import { tickChecks } from './checks/ticks.js';
import { timingChecks } from './checks/timing.js';
import { waitingChecks } from './checks/waiting.js';
import { count } from './figures.js';
import { isBroadcastKey } from './world/broadcasts.js';
import { Scenario } from './world/scenario.js';
import { World } from './world/world.js';

export { firstSeedOf, themeOf } from './world/themes.js';

const CHECKS = {
  ...holderChecks,
  ...tickChecks,
  ...timingChecks,
  ...controlChecks,
  ...healthChecks,
  ...storedChecks,
  ...inboxChecks,
  ...followChecks,
  ...waitingChecks,
  ...shardChecks,
  ...secondChanceChecks,
  ...checkpointChecks,
  ...alertChecks,
  ...retentionChecks,
  ...limitChecks,
};

/** Plays one seed and judges it. One at a time: unhandled rejections are heard for the whole process. */
export async function simulate(seed: number, trace?: (line: string) => void) {
  const world = new World(seed, trace);
  const { ledger } = world;
  const onException = (error: any) => ledger.violate('no-exception', String(error?.stack ?? error));
  process.on('unhandledRejection', onException);
  new Scenario(world).begin();
  await world.timeline.play().catch(onException);
  // Node reports unhandled rejections only when its event loop turns.
  await setImmediate();
  process.off('unhandledRejection', onException);

  for (const { name, diedAt } of ledger.lives) {
    if (diedAt === Infinity) ledger.violate('clean-exit', `${name} never finished closing`);
  }
  for (const message of judgeBroadcasts(ledger)) ledger.violate('broadcast-is-answered', message);
  const figures = { events: world.timeline.events, skippedTicks: 0, ...count(ledger) };
  for (const [key, seen] of ledger.keys) {
    const records = historyOf(seen);
    const row = world.database.row(key);
    for (const record of records) figures.skippedTicks += record.count ?? 0;
    const judge = (checks: typeof CHECKS, subject: string, of: typeof seen) => {
      for (const [name, check] of Object.entries(checks)) {
        for (const message of check({ key, ledger, seen: of, records, row }))
          ledger.violate(name, `${subject}: ${message}`);
      }
    };
    const taskChecks = ledger.plan.theme === 'keepRunning' ? keepRunningChecks : CHECKS;
    judge(isBroadcastKey(key) ? broadcastKeyChecks : taskChecks, key, seen);
    seen.shards.forEach((shard, index) => judge(holderChecks, `${key}, shard ${index}`, shard));
  }
  return { violations: ledger.violations, figures };
}
