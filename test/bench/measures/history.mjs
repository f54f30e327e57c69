// Reading 1,000 tasks and a page of one's history, beside 1,000 history rows and beside 1,000,000.
import { runSql } from '../../support/launchers/index.mjs';
import { atMost, interleave, median, range, ratios, summarize } from '../harness/stats.mjs';
import { createStore, SQL_STORES, TITLES } from '../harness/stores.mjs';
import { startApp, stopAll } from '../harness/subject.mjs';

const PLAN = { warmUps: 5, rounds: 21 };
const TASKS = 1000;
const RECORDS_PER_TASK = 1000;
const READS = {
  list: { method: 'list', args: [], length: TASKS, times: 3 },
  'a history page': { method: 'history', args: ['task-0'], length: 50, times: 30 },
};

/** Gives this many tasks a full history: copies of one real record. */
async function fill({ name, url }, app, tasks) {
  await app.call('oneByOne', 'task-0', 1);
  const [{ recorded_at: recordedAt, record }] = await runSql(url, 'SELECT recorded_at, record FROM task_run');
  await runSql(url, 'DELETE FROM task_run');
  await runSql(url, 'CREATE TABLE numbers (n int PRIMARY KEY)');
  await runSql(url, `INSERT INTO numbers VALUES (${range(RECORDS_PER_TASK).join('), (')})`);
  // In the order of the ids, which loads fastest.
  await runSql(
    url,
    `INSERT INTO task_run (id, name, seq, status, recorded_at, record)
    SELECT CONCAT('r', 1000000 + task.n * 1000 + run.n), CONCAT('task-', task.n), run.n, 'succeeded',
      ${recordedAt}, ${name === 'mysql' ? '?' : '$1'}
    FROM numbers task, numbers run WHERE task.n < ${tasks} ORDER BY task.n, run.n`,
    [record],
  );
  await runSql(url, `ANALYZE ${name === 'mysql' ? 'TABLE' : ''} task_run`);
}

async function prepare(name, tasksWithHistory) {
  const store = await createStore(name);
  const app = await startApp(store, { count: TASKS });
  await fill(store, app, tasksWithHistory);
  return { store, app };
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
        '1,000 rows': summarize(few, ' ms'),
        '1,000,000 rows': summarize(many, ' ms'),
        ratio: summarize(ratios(many, few)),
        target: atMost(1.25, median(ratios(many, few))),
      };
    }
  }
  await stopAll(pairs.flat().map(({ app }) => app));
  for (const { store } of pairs.flat()) await store.drop();
}
