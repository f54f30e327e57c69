// The longest block of an instance's event loop, from the end of its boot through a `health()` and its own chores.
import { setTimeout as sleep } from 'node:timers/promises';
import { sized } from '../harness/arguments.mjs';
import { copyTask } from '../harness/copies.mjs';
import { atMost, show } from '../harness/stats.mjs';
import { ALL_STORES, createStore, TITLES } from '../harness/stores.mjs';
import { startApp } from '../harness/subject.mjs';

const DAY_MS = 86_400_000;
/** Longer than the period of the search for edits. */
const WATCH_MS = sized(10_000, 500);
const KEYS = sized(300_000, 3000);
const EVERY_MINUTE = { cron: '* * * * *' };

/** `hosted`: the instance has the tasks. `isHealthy`: what `health()` must say, where that does not depend on timing. */
const CASES = {
  [`${show(KEYS)} one-off keys`]: { count: KEYS, isHealthy: true },
  [`${show(KEYS)} one-off keys, all expired`]: { count: KEYS, agoMs: 365 * DAY_MS, isHealthy: true },
  "400 tasks a day behind, another app's": {
    count: 400,
    agoMs: DAY_MS,
    schedule: EVERY_MINUTE,
    isHealthy: false,
  },
  '400 tasks a day behind, its own': { count: 400, agoMs: DAY_MS, schedule: EVERY_MINUTE, hosted: true },
};

async function watch(name, { count, agoMs, schedule, hosted, isHealthy }) {
  const store = await createStore(name);
  const first = await startApp(store, schedule && { count: 1, schedule });
  if (!schedule) await first.call('oneByOne', 'task-0', 1);
  await first.stop();
  await copyTask(store, { count, agoMs });

  const app = await startApp(store, hosted && { count, schedule }, { watchBlocks: true });
  const { ok, problems } = await app.call('health');
  // A call that gave up, or saw something else than was set up, has not done the work that is to be measured.
  const isWrong = ok !== (isHealthy ?? ok) || problems[0]?.code === 'STORE_UNAVAILABLE';
  await sleep(WATCH_MS);
  const longest = await app.call('longestBlock');
  await app.stop();
  await store.drop();
  return { ...longest, wrongHealth: isWrong && (problems[0]?.message ?? 'ok') };
}

export async function* blocks() {
  for (const name of ALL_STORES) {
    for (const [title, setUp] of Object.entries(CASES)) {
      const { ms, cpuMs, wrongHealth } = await watch(name, setUp);
      yield {
        store: TITLES[name],
        beside: title,
        'longest block': `${show(ms)} ms`,
        "Node's CPU in it": `${show(cpuMs)} ms`,
        target: wrongHealth ? `MISSED: health() said: ${wrongHealth}` : atMost(100, ms),
      };
    }
  }
}
