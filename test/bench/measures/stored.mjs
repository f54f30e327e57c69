// What stored tasks that are not due cost an instance and its server. These measures share their stores.
import { setTimeout as sleep } from 'node:timers/promises';
import { sized } from '../harness/arguments.mjs';
import { fillStore } from '../harness/fill.mjs';
import { COUNTING_SERVER } from '../harness/statements.mjs';
import { interleave } from '../harness/stats.mjs';
import { dropAll, STORES } from '../harness/stores.mjs';
import { startApp, stopAll } from '../harness/subject.mjs';
import { ratioRow } from '../harness/table.mjs';
import { watchIdle } from './idle.mjs';
import { timeStoreCall } from './large.mjs';

export const COUNTS = [sized(100_000, 3000), 1000];
const BOOTS = { warmUps: 0, rounds: sized(3, 1) };
const READS = { warmUps: 5, rounds: sized(11, 3) };
/** With a search the server may scan, so only Node's share has a target. */
const PAGES = {
  'a page': { filter: { limit: 100, after: 'task-5' }, length: 100, times: 10, hasTimeTarget: true },
  "a handler's page": { filter: { handler: 'empty', limit: 100 }, length: 100, times: 10 },
  'a search for one key': { filter: { search: 'task-0', limit: 100 }, length: 1, times: 2 },
};

const filled = new Map();

/** A store for each of the counts. */
export async function storesOf(name) {
  const fill = (count) => fillStore(name, 'healthy', { count, server: COUNTING_SERVER[name] });
  if (!filled.has(name)) filled.set(name, await Promise.all(COUNTS.map(fill)));
  return filled.get(name);
}

export const dropStoredTasks = () => dropAll([...filled.values()].flat());

const startWorker = (store) => startApp(store, undefined, { hasHandler: true });

export function compare(name, figure, results, { field, unit, target }) {
  const values = results.map((rounds) => rounds.map((round) => round[field]));
  return ratioRow(name, figure, values, { unit, atMost: target });
}

export async function* storedIdle() {
  const cases = [];
  for (const name of STORES) {
    const [store] = await storesOf(name);
    cases.push({ store, count: COUNTS[0], app: await startWorker(store) });
  }
  yield* watchIdle(cases);
}

export async function* storedBoot() {
  const boot = (store) => async () => {
    const app = await startWorker(store);
    // The heap is weighed after the first poll.
    await sleep(200);
    const figures = await app.call('boot');
    await app.stop();
    return figures;
  };
  for (const name of STORES) {
    const results = await interleave(BOOTS, (await storesOf(name)).map(boot));
    yield compare(name, 'boot time', results, { field: 'ms', unit: ' ms', target: 1.5 });
    yield compare(name, 'heap', results, { field: 'heapMiB', unit: ' MiB', target: 1.5 });
  }
}

export async function* storedPoll() {
  for (const name of STORES)
    yield ratioRow(name, 'one poll', await timeStoreCall(await storesOf(name), 'poll'), {
      unit: ' ms',
      atMost: 1.5,
    });
}

export async function* storedList() {
  for (const name of STORES) {
    const apps = await Promise.all((await storesOf(name)).map((store) => startWorker(store)));
    for (const [title, { filter, hasTimeTarget, ...read }] of Object.entries(PAGES)) {
      const results = await interleave(
        READS,
        apps.map((app) => () => app.call('read', { method: 'list', args: [filter], ...read })),
      );
      yield compare(name, `${title}: time`, results, {
        field: 'ms',
        unit: ' ms',
        target: hasTimeTarget && 2,
      });
      yield compare(name, `${title}: Node's CPU`, results, { field: 'cpuMs', unit: ' ms', target: 2 });
    }
    await stopAll(apps);
  }
}
