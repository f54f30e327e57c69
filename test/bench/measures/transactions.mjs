// Transactions that insert a row and book a task.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../support/wait-for.mjs';
import { sized } from '../harness/arguments.mjs';
import { interleave, range } from '../harness/stats.mjs';
import { createStore, runOn, SQL_STORES } from '../harness/stores.mjs';
import { startApp, startRival, stopAll } from '../harness/subject.mjs';
import { ratioRow, valueRow } from '../harness/table.mjs';
import { POLL_MS } from '../harness/tick.mjs';

const COUNT = sized(1500, 100);
/** The size of TypeORM's pool. */
const AT_ONCE = 10;
const PLAN = { warmUps: 1, rounds: sized(5, 1) };
const COMMITS = sized(15, 3);

async function storeWithUsers(name) {
  const store = await createStore(name);
  await runOn(store, 'CREATE TABLE users (id int PRIMARY KEY)');
  return store;
}

/** A round ends only once its tasks are all stored or run, so that none of that falls on the other contender. */
async function contender(name, way, hasWorker) {
  const store = await storeWithUsers(name);
  const web = await startApp(store);
  let worker;
  if (way === 'graphile') worker = await startRival('graphile', store);
  else if (hasWorker) worker = await startApp(store, undefined, { hasHandler: true });
  if (way === 'graphile' && hasWorker) await worker.call('work', { concurrency: 10 });
  let total = 0;
  const isDone = async () =>
    hasWorker
      ? (await worker.call('jobs')).count === total
      : (await runOn(store, 'SELECT id FROM task_lock_inbox LIMIT 1')).length === 0;
  return {
    async round() {
      const { ms } = await web.call('signUps', way, COUNT, AT_ONCE);
      total += COUNT;
      await waitFor(isDone, `the tasks of ${total} transactions`);
      return 1000 / ms;
    },
    stop: () => stopAll(worker ? [web, worker] : [web]).then(() => store.drop()),
  };
}

export async function* transactions() {
  for (const name of SQL_STORES) {
    const cases =
      name === 'postgres'
        ? [
            {
              title: "against Graphile Worker's add_job, with a worker each",
              way: 'graphile',
              hasWorker: true,
              atLeast: 1,
            },
            { title: 'the same with no worker', way: 'graphile', hasWorker: false, atLeast: 1 },
          ]
        : [{ title: 'against booking nothing, with no worker', way: 'none', hasWorker: false }];
    for (const { title, way, hasWorker, atLeast } of cases) {
      const sides = [await contender(name, 'ours', hasWorker), await contender(name, way, hasWorker)];
      const rates = await interleave(
        PLAN,
        sides.map((side) => () => side.round()),
      );
      for (const { stop } of sides) await stop();
      yield ratioRow(name, `transactions a second, ${title}`, rates, { atLeast });
    }
  }
}

export async function* commitToStart() {
  for (const name of SQL_STORES) {
    const store = await storeWithUsers(name);
    const [web, worker] = [await startApp(store), await startApp(store, undefined, { hasHandler: true })];
    const delays = [];
    for (const index of range(COMMITS)) {
      // Spreads the commits over a poll's period.
      await sleep((index * 0.618 * POLL_MS) % POLL_MS);
      const committedAt = await web.call('signUp');
      const started = async () => {
        const { count, lastAt } = await worker.call('jobs');
        return count > index && lastAt;
      };
      delays.push((await waitFor(started, 'the task to start', { intervalMs: 50 })) - committedAt);
    }
    await stopAll([web, worker]);
    await store.drop();
    yield valueRow(name, 'delay', delays, { unit: ' ms', atMost: POLL_MS });
    yield valueRow(name, 'the longest', [Math.max(...delays)], { unit: ' ms' });
  }
}
