// One-time tasks that are all due at once. One process adds them, and new ones work them off.
import { runRedis, runSql } from '../../support/launchers/index.mjs';
import { waitFor } from '../../support/wait-for.mjs';
import { backlogRounds, isAlone, sized } from '../harness/arguments.mjs';
import { analyze } from '../harness/copies.mjs';
import { fillStore } from '../harness/fill.mjs';
import { interleave, median } from '../harness/stats.mjs';
import { createStore, STORES } from '../harness/stores.mjs';
import { LAST_RELEASE, startApp, startRival, startTogether, stopAll } from '../harness/subject.mjs';
import { ratioRow, valueRow } from '../harness/table.mjs';
import { delaysUntil, POLL_MS, TICKING } from '../harness/tick.mjs';

const COUNT = sized(20_000, 600);
const PLAN = { warmUps: 0, rounds: backlogRounds };
/** For three instances over one. */
const SHARED = [
  { title: 'empty jobs', count: COUNT, atLeast: 0.9 },
  { title: 'jobs that wait 20 ms', count: COUNT / 4, jobMs: 20, atLeast: 2.5 },
];

/** The rate is from the first job's start to the last one's. */
export async function workOff(workers, count) {
  const sum = (parts, field) => parts.reduce((total, part) => total + part[field], 0);
  const allStarted = async () => {
    const parts = await Promise.all(workers.map((worker) => worker.call('jobs')));
    return sum(parts, 'count') >= count && parts.filter((part) => part.count > 0);
  };
  const parts = await waitFor(allStarted, `${count} jobs`, { intervalMs: 200, timeoutMs: 300_000 });
  if (sum(parts, 'count') > count) throw new Error(`${count} jobs were started ${sum(parts, 'count')} times`);
  const firstAt = Math.min(...parts.map((part) => part.firstAt));
  const lastAt = Math.max(...parts.map((part) => part.lastAt));
  return { rate: (1000 * count) / (lastAt - firstAt), cpuMs: sum(parts, 'cpuMs') / count, lastAt };
}

async function ours(name, atOnce, release) {
  const store = await fillStore(name, 'due', { release, count: COUNT, histories: 1 });
  const options = { release, hasHandler: true, maxPerInstance: atOnce, profileAs: `backlog-${atOnce}` };
  const worker = await startApp(store, TICKING, options);
  const result = await workOff([worker], COUNT);
  const worstDelayMs = Math.max(0, ...(await delaysUntil(worker, result.lastAt)));
  await worker.stop();
  await store.drop();
  return { ...result, worstDelayMs };
}

async function peer(rival, options) {
  const store = await createStore('postgres');
  const producer = await startRival(rival, store);
  await producer.call('fill', COUNT);
  await producer.stop();
  await analyze(store);
  const worker = await startRival(rival, store);
  await worker.call('work', options);
  const result = await workOff([worker], COUNT);
  await worker.stop();
  await store.drop();
  return result;
}

/** `atLeast` is for our rate over that of the fastest of these that has one. */
function rivalsOf(name, concurrency) {
  if (isAlone) return [];
  if (name !== 'postgres')
    return [{ title: LAST_RELEASE, atLeast: 2, run: () => ours(name, concurrency, LAST_RELEASE) }];
  const [plain, batched] = concurrency === 10 ? [2, undefined] : [undefined, 0.5];
  return [
    { title: 'Graphile Worker', atLeast: plain, run: () => peer('graphile', { concurrency }) },
    { title: 'BullMQ', atLeast: plain, run: () => peer('bullmq-postgres', { concurrency }) },
    {
      title: 'batched Graphile Worker',
      atLeast: batched,
      run: () => peer('graphile', { concurrency, isBatched: true }),
    },
  ];
}

export async function* backlog(atOnce) {
  for (const name of STORES) {
    const rivals = rivalsOf(name, atOnce);
    const results = await interleave(PLAN, [() => ours(name, atOnce), ...rivals.map(({ run }) => run)]);
    const pick = (field) => results.map((rounds) => rounds.map((round) => round[field]));
    const [[rates, ...theirRates], [cpu, ...theirCpu]] = [pick('rate'), pick('cpuMs')];
    const toBeat = Math.max(...theirRates.filter((_, index) => rivals[index].atLeast).map(median));
    for (const [index, { title, atLeast }] of rivals.entries()) {
      const target = median(theirRates[index]) === toBeat ? { atLeast } : {};
      yield ratioRow(name, `run a second, against ${title}`, [rates, theirRates[index]], target);
      yield ratioRow(name, "Node's CPU for each", [cpu, theirCpu[index]], { unit: ' ms' });
    }
    if (isAlone) {
      yield valueRow(name, 'run a second', rates);
      yield valueRow(name, "Node's CPU for each", cpu, { unit: ' ms' });
    }
    const worst = Math.max(...pick('worstDelayMs')[0]);
    yield valueRow(name, "a declared task's worst delay", [worst], { unit: ' ms', atMost: 2 * POLL_MS });
  }
}

export async function* instances() {
  for (const name of STORES) {
    for (const { title, count, jobMs, atLeast } of SHARED) {
      const rateOf = (size) => async () => {
        const store = await fillStore(name, 'due', { count, histories: 1 });
        const options = { hasHandler: true, handlerMs: jobMs, profileAs: `instances-${size}` };
        const workers = await startTogether(size, store, options);
        const { rate } = await workOff(workers, count);
        await stopAll(workers);
        await store.drop();
        return rate;
      };
      const rates = await interleave(PLAN, [3, 1].map(rateOf));
      yield ratioRow(name, `${title}: run a second`, rates, { atLeast });
    }
  }
}

export async function* adding() {
  const rateOf = (name, start) => async () => {
    const store = await createStore(name);
    const producer = await start(store);
    const { ms } = await producer.call('addJobs', COUNT / 2);
    await producer.stop();
    await store.drop();
    return 1000 / ms;
  };
  for (const name of STORES) {
    const hasPeer = name === 'postgres' && !isAlone;
    const starts = [(store) => startApp(store, undefined, { profileAs: 'adding' })];
    if (hasPeer) starts.push((store) => startRival('graphile', store));
    const rates = await interleave(
      PLAN,
      starts.map((start) => rateOf(name, start)),
    );
    yield hasPeer
      ? ratioRow(name, 'added a second, against Graphile Worker', rates, { atLeast: 1 })
      : valueRow(name, 'added a second', rates[0]);
  }
}

/** What the tables and their indexes take on disk, with the room that dead rows have left, or the keys in memory. */
async function storedBytes({ name, url }) {
  if (name === 'redis') {
    const keys = await runRedis(url, 'KEYS', '*');
    const sizes = await Promise.all(keys.map((key) => runRedis(url, 'MEMORY', 'USAGE', key, 'SAMPLES', 0)));
    return sizes.reduce((total, bytes) => total + bytes, 0);
  }
  if (name === 'postgres')
    return Number(
      (await runSql(url, 'SELECT SUM(pg_total_relation_size(relid)) FROM pg_stat_user_tables'))[0].sum,
    );
  const ofTables = 'FROM information_schema.tables WHERE table_schema = DATABASE()';
  // MySQL answers from its statistics, which only this brings up to date.
  const tables = await runSql(url, `SELECT table_name AS name ${ofTables}`);
  await runSql(url, `ANALYZE TABLE ${tables.map((table) => table.name).join()}`);
  return Number((await runSql(url, `SELECT SUM(data_length + index_length) AS bytes ${ofTables}`))[0].bytes);
}

/** With real calls, since copies are packed more tightly. */
export async function* bytes() {
  for (const name of STORES) {
    const store = await createStore(name);
    const producer = await startApp(store);
    const before = await storedBytes(store);
    await producer.call('addJobs', COUNT);
    const worker = await startApp(store, undefined, { hasHandler: true });
    await workOff([worker], COUNT);
    await stopAll([producer, worker]);
    const each = ((await storedBytes(store)) - before) / COUNT;
    await store.drop();
    yield valueRow(name, 'bytes for each', [each], { atMost: 1600 });
  }
}
