import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../support/wait-for.mjs';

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
