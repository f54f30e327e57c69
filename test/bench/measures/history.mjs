// Reading 1,000 tasks and a page of one's history, beside 1,000 history rows and beside 1,000,000.
import { sized } from '../harness/arguments.mjs';
import { copyTask } from '../harness/copies.mjs';
import { atMost, interleave, median, ratios, show, summarize } from '../harness/stats.mjs';
import { createStore, SQL_STORES, TITLES } from '../harness/stores.mjs';
import { startApp, stopAll } from '../harness/subject.mjs';

const PLAN = { warmUps: sized(5, 1), rounds: sized(21, 3) };
const TASKS = sized(1000, 100);
const RECORDS_PER_TASK = sized(1000, 50);
const READS = {
  list: { method: 'list', args: [], length: TASKS, times: 3 },
  'a history page': { method: 'history', args: ['task-0'], length: 50, times: 30 },
};

/** Gives this many tasks a full history. */
async function prepare(name, count) {
  const store = await createStore(name);
  const first = await startApp(store);
  await first.call('oneByOne', 'task-0', 1);
  await first.stop();
  await copyTask(store, { count, rows: false, histories: RECORDS_PER_TASK });
  return { store, app: await startApp(store, { count: TASKS }) };
}

export async function* history() {
  const pairs = await Promise.all(
    SQL_STORES.map(async (name) => [await prepare(name, 1), await prepare(name, TASKS)]),
  );
  for (const pair of pairs) {
    for (const [title, read] of Object.entries(READS)) {
      const [few, many] = await interleave(
        PLAN,
        pair.map(
          ({ app }) =>
            async () =>
              (await app.call('read', read)).ms,
        ),
      );
      yield {
        store: TITLES[pair[0].store.name],
        call: title,
        [`${show(RECORDS_PER_TASK)} rows`]: summarize(few, ' ms'),
        [`${show(TASKS * RECORDS_PER_TASK)} rows`]: summarize(many, ' ms'),
        ratio: summarize(ratios(many, few)),
        target: atMost(1.25, median(ratios(many, few))),
      };
    }
  }
  await stopAll(pairs.flat().map(({ app }) => app));
  for (const { store } of pairs.flat()) await store.drop();
}
