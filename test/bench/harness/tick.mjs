import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../support/wait-for.mjs';

export const POLL_MS = 1000;
/** One declared task. It catches up, so that a late tick is counted and not skipped. */
export const TICKING = { count: 1, prefix: 'ticking', schedule: { everyMs: 250, catchUp: 'all' } };

/** The delays of the app's ticks up to this time, once it has caught up with them. */
export async function delaysUntil(app, time) {
  const caughtUp = async () => {
    const ticks = Object.entries(await app.call('ticks'));
    return ticks.some(([tick]) => tick > time) && ticks;
  };
  const ticks = await waitFor(caughtUp, 'the declared task to catch up');
  return ticks.filter(([tick]) => tick <= time).map(([, { lastDelayMs }]) => lastDelayMs);
}

/** Waits until the apps have started `count` jobs for the tick, and gives each app's part. */
export async function awaitTick(apps, tick, count) {
  await sleep(tick - Date.now());
  const allStarted = async () => {
    const all = await Promise.all(apps.map((app) => app.call('ticks')));
    const parts = all.map((ticks) => ticks[tick] ?? { started: 0, lastDelayMs: 0 });
    const started = parts.reduce((sum, part) => sum + part.started, 0);
    if (started > count) throw new Error(`${count} tasks were started ${started} times`);
    return started === count && parts;
  };
  return waitFor(allStarted, `${count} tasks to start`, { intervalMs: 200 });
}
