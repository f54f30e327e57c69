// What an instance with nothing due asks of its store, as the server counts it.
import { setTimeout as sleep } from 'node:timers/promises';
import { sized } from '../harness/arguments.mjs';
import { countStatements, COUNTING_SERVER } from '../harness/statements.mjs';
import { atMost, show } from '../harness/stats.mjs';
import { createStore, STORES, TITLES } from '../harness/stores.mjs';
import { startApp, stopAll } from '../harness/subject.mjs';

const TASK_COUNTS = [10, sized(10_000, 500)];
/** A whole number of each of the instance's periods: 1, 8 and 10 seconds. */
const WINDOW_SECONDS = sized(40, 8);

async function sample({ app, counter }) {
  const { user, system } = await app.call('cpuUsage');
  return { statements: (await counter.read()).calls, at: performance.now(), cpuMs: (user + system) / 1000 };
}

export async function* idle() {
  const cases = [];
  for (const count of TASK_COUNTS) {
    for (const name of STORES) {
      const store = await createStore(name, COUNTING_SERVER[name]);
      cases.push({ store, count, app: await startApp(store, { count }) });
    }
  }
  yield* watchIdle(cases);
  for (const { store } of cases) await store.drop();
}

/** Watches the apps side by side, and then stops them. */
export async function* watchIdle(cases) {
  for (const each of cases) each.counter = await countStatements(each.store);
  // Past the chores that an instance does once, as it starts.
  await sleep(1000);
  const before = await Promise.all(cases.map(sample));
  await sleep(WINDOW_SECONDS * 1000);
  const after = await Promise.all(cases.map(sample));

  for (const [index, { store, count }] of cases.entries()) {
    const grown = (field) => after[index][field] - before[index][field];
    if (!(grown('statements') > 0)) throw new Error(`${store.name} counted no statement at all`);
    const rate = grown('statements') / (grown('at') / 1000);
    yield {
      store: TITLES[store.name],
      tasks: show(count),
      'statements a second': show(rate),
      "Node's CPU a second": `${show(grown('cpuMs') / (grown('at') / 1000))} ms`,
      target: atMost(1.5, rate),
    };
  }
  await stopAll(cases.map(({ app }) => app));
  for (const { counter } of cases) counter.close?.();
}
