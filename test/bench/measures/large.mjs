// What a million stored tasks cost, whether they are due, healthy or finished. All times include the server's.
import { runRedis } from '../../support/launchers/index.mjs';
import { waitFor } from '../../support/wait-for.mjs';
import { sized } from '../harness/arguments.mjs';
import { fillStore, largeCount } from '../harness/fill.mjs';
import { interleave, range, show } from '../harness/stats.mjs';
import { createStore, dropAll, runOn, STORES } from '../harness/stores.mjs';
import { startApp, startConnection, stopAll } from '../harness/subject.mjs';
import { ratioRow } from '../harness/table.mjs';

const FEW = sized(10_000, 500);
const DRAINS = { warmUps: 0, rounds: sized(3, 1) };
const READS = { warmUps: sized(5, 1), rounds: sized(21, 3) };
const CALLS_PER_ROUND = 20;
const PAGE = 100;
/** Longer than the default `keepDays`. */
const EXPIRED_MS = 15 * 86_400_000;
const PATIENCE = { intervalMs: 100, timeoutMs: 120_000 };

/** The times of one call of the stores' connections, for each store. */
export async function timeStoreCall(stores, call) {
  const connections = await Promise.all(stores.map(startConnection));
  for (const connection of connections) await connection.call('connect');
  return timeAndStop(connections, ['time', call, CALLS_PER_ROUND]);
}

async function timeAndStop(subjects, call) {
  const results = await interleave(
    READS,
    subjects.map((subject) => async () => (await subject.call(...call)).ms),
  );
  await stopAll(subjects);
  return results;
}

/** A new instance works until it has started `FEW` jobs, or for two minutes. */
async function runSome(store) {
  const worker = await startApp(store, undefined, { hasHandler: true, isQuiet: true, watchErrors: true });
  const giveUpAt = Date.now() + PATIENCE.timeoutMs;
  const isOver = async () => (await worker.call('jobs')).count >= FEW || Date.now() > giveUpAt;
  await waitFor(isOver, `${FEW} jobs`, { ...PATIENCE, timeoutMs: Infinity });
  const { count, firstAt, lastAt } = await worker.call('jobs');
  const errors = await worker.call('storeErrors');
  await worker.stop();
  return { rate: count < FEW ? 0 : (1000 * count) / (lastAt - firstAt), errors };
}

async function runFew(name) {
  const store = await fillStore(name, 'due', { count: FEW });
  return runSome(store).finally(() => store.drop());
}

export async function* due() {
  for (const name of STORES) {
    const count = largeCount(name);
    const [large, empty] = [await fillStore(name, 'due', { count }), await createStore(name)];
    const polls = await timeStoreCall([large, empty], 'poll');
    yield ratioRow(name, `a poll beside ${show(count)} of another handler, against none`, polls, {
      unit: ' ms',
      atMost: 2,
    });

    const drains = await interleave(DRAINS, [() => runSome(large), () => runFew(name)]);
    const rates = drains.map((rounds) => rounds.map(({ rate }) => rate));
    const [error] = drains.flat().flatMap(({ errors }) => errors);
    const row = ratioRow(name, `run a second, of ${show(count)} against ${show(FEW)}`, rates, {
      atLeast: 0.7,
    });
    yield { ...row, target: error ? `MISSED: ${error}` : `${row.target}, with no store error` };
    await dropAll([large, empty]);
  }
}

/** The paused tasks are spread over all keys, so that a scan in their order could not stop early. */
async function fillHealthy(name, count) {
  const store = await fillStore(name, 'healthy', { count });
  const app = await startApp(store);
  for (const index of range(PAGE)) await app.call('manage', 'pause', `task-${(index * count) / PAGE}`);
  await app.stop();
  return store;
}

export async function* healthy() {
  const page = { method: 'list', args: [{ state: 'paused', limit: PAGE }], length: PAGE, times: 5 };
  for (const name of STORES) {
    const stores = [await fillHealthy(name, largeCount(name)), await fillHealthy(name, FEW)];
    const timeApps = async (...call) =>
      timeAndStop(
        await Promise.all(stores.map((store) => startApp(store, undefined, { hasHandler: true }))),
        call,
      );
    const row = (figure, times) =>
      ratioRow(name, `${figure} beside ${show(largeCount(name))}, against ${show(FEW)}`, times, {
        unit: ' ms',
        atMost: 2,
      });
    yield row('health()', await timeApps('timeHealth', 5));
    yield row('a page by state', await timeApps('read', page));
    // Only in SQL can a row be edited by hand, so on Redis the search sends nothing.
    if (name !== 'redis') yield row('the search for edits', await timeStoreCall(stores, 'findEdited'));
    await dropAll(stores);
  }
}

async function hasTasksOrHistory(store) {
  if (store.name === 'redis') {
    // A few items are no task's, such as the instance's own.
    return (await runRedis(store.url, 'HLEN', '{task-lock}:items')) > 2;
  }
  const tables = ['task_config', 'task_run', 'task_lock_change'];
  const [{ found }] = await runOn(
    store,
    `SELECT ${tables.map((table) => `EXISTS (SELECT 1 FROM ${table})`).join(' OR ')} AS found`,
  );
  return Boolean(Number(found));
}

/** From the end of an instance's boot until the tasks, their runs and their changes are all gone. */
async function deleteFinished(name) {
  const count = 2 * FEW;
  const store = await fillStore(name, 'finished', { count, histories: 1, agoMs: EXPIRED_MS });
  const app = await startApp(store, undefined, { hasHandler: true });
  const startedAt = performance.now();
  await waitFor(async () => !(await hasTasksOrHistory(store)), 'the tasks to be deleted', PATIENCE);
  const rate = (1000 * count) / (performance.now() - startedAt);
  await app.stop();
  await store.drop();
  return rate;
}

export async function* deletion() {
  for (const name of STORES) {
    const rates = await interleave(DRAINS, [
      () => deleteFinished(name),
      async () => (await runFew(name)).rate,
    ]);
    yield ratioRow(name, 'deleted a second, against run', rates, { atLeast: 2 });
  }
}
