// What progress and logs cost the store, as the server counts it, and that a job without them pays nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import { runRedis, runSql } from '../../support/launchers/index.mjs';
import { waitFor } from '../../support/wait-for.mjs';
import { sized } from '../harness/arguments.mjs';
import { countStatements, COUNTING_SERVER } from '../harness/statements.mjs';
import { atMost, median, range, show } from '../harness/stats.mjs';
import { createStore, STORES, TITLES } from '../harness/stores.mjs';
import { startApp } from '../harness/subject.mjs';

/** So that only the heartbeat is counted beside the runs. */
const RARE_POLL_MS = 600_000;
/** What a take and release needs without progress and logs. On Redis, each of its two scripts may be sent twice. */
const PLAIN_STATEMENTS = { mysql: 16, postgres: 12, redis: 4 };
const LINES = sized(1_000_000, 300_000);
const LOG_LIMIT_KIB = 256;
/** A lease is renewed every sixth of it. */
const REPORTING = { runs: 200, leaseMs: 6000, renewalMs: 1000 };

/** How many statements LIKE `pattern` the server ran during `work`, and in how many seconds. */
async function during(store, work, pattern) {
  const counter = await countStatements(store, pattern);
  const [before, startedAt] = [await counter.read(), performance.now()];
  const result = await work();
  // A monitor hears of a command later than its sender does.
  await sleep(20);
  const calls = (await counter.read()).calls - before.calls;
  counter.close?.();
  return { calls, seconds: (performance.now() - startedAt) / 1000, result };
}

/** Medians, so that a heartbeat does not count. */
async function* plainJob(store, app) {
  const medianCalls = async (rounds, work) => {
    const counts = [];
    while (counts.length < rounds) counts.push((await during(store, work)).calls);
    return median(counts);
  };
  await app.call('oneByOne', 'plain', 20);
  const calls = await medianCalls(7, () => app.call('oneByOne', 'plain', 1));
  yield ['a plain job: statements to take and release', calls, PLAIN_STATEMENTS[store.name]];
  await app.call('hold', 1);
  yield ['a plain job: statements a second between renewals', await medianCalls(3, () => sleep(1000)), 0];
  await app.call('release');
}

/** The texts of all rows or all logs, straight from the server. */
async function readAll({ name, url }, kind) {
  if (name === 'redis') {
    const items = await runRedis(url, 'HGETALL', '{task-lock}:items');
    return items.filter((_, at) => at % 2 && items[at - 1].startsWith(`${kind}\0`));
  }
  const sql = {
    row: 'SELECT lock_data AS text FROM task_config',
    log: 'SELECT record AS text FROM task_lock_log',
  };
  return (await runSql(url, sql[kind])).map(({ text }) => text);
}

async function storedLogKiB(store) {
  const linesOf = (text) => JSON.parse(/"lines":(".*")/.exec(text)[1]);
  return (
    (await readAll(store, 'log')).reduce((sum, text) => sum + Buffer.byteLength(linesOf(text)), 0) / 1024
  );
}

async function* loggingJob(store, app) {
  await app.call('hold', 1);
  // Redis gets a script twice at its first use, which would count as two writes.
  await app.call('logLines', 1);
  await waitFor(() => storedLogKiB(store), 'the first line to be stored');
  const log = async () => [await app.call('logLines', LINES / 10), await app.call('logLines', LINES * 0.9)];
  const { calls, seconds, result } = await during(
    store,
    log,
    store.name === 'redis' ? '%lines%' : 'INSERT%task_lock_log%',
  );
  await app.call('release');
  if (calls === 0) throw new Error('The server counted no write of the log');
  yield [`${show(LINES)} lines: live heap, over that at a tenth`, result[1] / result[0], 1.2];
  yield [`${show(LINES)} lines: KiB stored`, await storedLogKiB(store), LOG_LIMIT_KIB];
  yield [`${show(LINES)} lines: writes a second`, calls / seconds, 1];
}

async function* reportingJobs(store, app) {
  const { runs, leaseMs, renewalMs } = REPORTING;
  await app.call('hold', runs, leaseMs);
  await app.call('reportProgress');
  const { calls, seconds } = await during(store, () => sleep(3000));
  let longestMs = 0;
  for (const _ of range(25)) {
    const askedAt = Date.now();
    const reported = (await readAll(store, 'row')).filter((row) => row.includes('"progress":'));
    const leaseEnds = reported.flatMap((row) => /"leaseUntil":(\d+)/.exec(row)?.[1] ?? []);
    if (leaseEnds.length !== runs) throw new Error(`${leaseEnds.length} of ${runs} runs show their progress`);
    longestMs = Math.max(longestMs, askedAt - (Math.min(...leaseEnds) - leaseMs));
    await sleep(130);
  }
  if ((await app.call('release')) > 0) throw new Error('A run has lost its lease');
  yield [`${runs} runs with progress: statements a second`, calls / seconds, runs / 10];
  yield [`${runs} runs with progress: oldest renewal seen, in ms`, longestMs, 1.25 * renewalMs];
}

export async function* inside() {
  for (const name of STORES) {
    const store = await createStore(name, COUNTING_SERVER[name]);
    const app = await startApp(store, undefined, { pollMs: RARE_POLL_MS });
    for (const part of [plainJob, loggingJob, reportingJobs]) {
      for await (const [figure, value, target] of part(store, app))
        yield { store: TITLES[name], figure, value: show(value), target: atMost(target, value) };
    }
    await app.stop();
    await store.drop();
  }
}
