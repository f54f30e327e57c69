// How the runs of tasks that fall due together are shared out.
import { sized } from '../harness/arguments.mjs';
import { atMost, range, show, summarize } from '../harness/stats.mjs';
import { createStore, STORES, TITLES } from '../harness/stores.mjs';
import { startApp, stopAll } from '../harness/subject.mjs';
import { awaitTick } from '../harness/tick.mjs';

const INSTANCES = 4;
/** Far enough apart that two cores finish one tick before the next, also while the instances warm up. */
const TASKS = { count: sized(1000, 100), schedule: { everyMs: 4000 } };
const TICKS = sized(5, 1);

export async function* spread() {
  const { everyMs } = TASKS.schedule;
  for (const name of STORES) {
    const store = await createStore(name);
    const apps = await Promise.all(range(INSTANCES).map(() => startApp(store, TASKS)));
    // Not the very next one, which an instance that is still catching up on its boot could meet with runs open.
    const first = (Math.ceil(Date.now() / everyMs) + 1) * everyMs;
    const [shares, times] = [[], []];
    for (const index of range(TICKS)) {
      const parts = await awaitTick(apps, first + index * everyMs, TASKS.count);
      shares.push(Math.max(...parts.map(({ started }) => started)) / TASKS.count);
      times.push(Math.max(...parts.map(({ lastDelayMs }) => lastDelayMs)));
    }
    await stopAll(apps);
    await store.drop();
    yield {
      store: TITLES[name],
      'all started after': summarize(times, ' ms'),
      "busiest instance's share": summarize(shares),
      'in the worst tick': show(Math.max(...shares)),
      target: atMost(0.5, Math.max(...shares)),
    };
  }
}
