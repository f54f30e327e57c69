// One instance with 1,000 tasks against one with 10,000, each in a new process on an empty database.
import { sized } from '../harness/arguments.mjs';
import { atMost, interleave, median, ratios, show, summarize } from '../harness/stats.mjs';
import { createStore, STORES, TITLES } from '../harness/stores.mjs';
import { startApp } from '../harness/subject.mjs';
import { awaitTick } from '../harness/tick.mjs';

const PLAN = { warmUps: 0, rounds: sized(3, 1) };
const COUNTS = sized([1000, 10_000], [50, 500]);
const CASES = [
  ['mysql', 'decorated'],
  ['postgres', 'registered'],
].filter(([name]) => STORES.includes(name));
const FIGURES = { 'boot time': ' ms', memory: ' MiB', 'starting them all': ' ms' };

/** Gives every task one tick in the near future. If that took too long, it tries a later one. */
async function makeAllDue(app, leadMs) {
  const tick = new Date(Math.ceil((Date.now() + leadMs) / 1000) * 1000);
  const cron = `${tick.getUTCSeconds()} ${tick.getUTCMinutes()} ${tick.getUTCHours()} * * *`;
  await app.call('reschedule', { cron, timeZone: 'UTC' });
  return Date.now() < tick.getTime() ? tick.getTime() : makeAllDue(app, 2 * leadMs);
}

async function bootAndTick(name, kind, count) {
  const store = await createStore(name);
  const app = await startApp(store, { count, kind });
  const boot = await app.call('boot');
  const [{ lastDelayMs }] = await awaitTick([app], await makeAllDue(app, boot.ms), count);
  await app.stop();
  await store.drop();
  return { 'boot time': boot.ms, memory: boot.heapMiB, 'starting them all': lastDelayMs };
}

export async function* growth() {
  for (const [name, kind] of CASES) {
    const results = await interleave(
      PLAN,
      COUNTS.map((count) => () => bootAndTick(name, kind, count)),
    );
    for (const [figure, unit] of Object.entries(FIGURES)) {
      const [few, many] = results.map((rounds) => rounds.map((round) => round[figure]));
      yield {
        tasks: `${kind}, ${TITLES[name]}`,
        figure,
        [show(COUNTS[0])]: summarize(few, unit),
        [show(COUNTS[1])]: summarize(many, unit),
        ratio: summarize(ratios(many, few)),
        target: atMost(12, median(ratios(many, few))),
      };
    }
  }
}
