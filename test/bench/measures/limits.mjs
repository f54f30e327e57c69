// Limits and groups: what they cost, how much of a limit is used, and whether one group's backlog delays another.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../support/wait-for.mjs';
import { sized } from '../harness/arguments.mjs';
import { analyze } from '../harness/copies.mjs';
import { fillStore } from '../harness/fill.mjs';
import { interleave, median, range } from '../harness/stats.mjs';
import { createStore, STORES } from '../harness/stores.mjs';
import { startApp, startTogether, stopAll } from '../harness/subject.mjs';
import { ratioRow, valueRow } from '../harness/table.mjs';
import { workOff } from './backlog.mjs';

const NEVER_REACHED = { concurrency: 1_000_000, rate: { max: 1_000_000, perMs: 1000 } };

export async function* limitCost() {
  const count = sized(6000, 600);
  for (const name of STORES) {
    for (const maxPerInstance of [10, 200]) {
      const rateOf = (limits) => async () => {
        const store = await fillStore(name, 'due', { count });
        const worker = await startApp(store, undefined, { hasHandler: true, maxPerInstance, limits });
        const { rate } = await workOff([worker], count);
        await worker.stop();
        await store.drop();
        return rate;
      };
      const rates = await interleave({ warmUps: 0, rounds: sized(3, 1) }, [NEVER_REACHED, {}].map(rateOf));
      yield ratioRow(name, `${maxPerInstance} at a time: run a second`, rates, { atLeast: 0.7 });
    }
  }
}

/** The jobs of three instances, in the order of their claims. */
async function runUnder(name, limits, handlerMs) {
  const count = sized(1400, 600);
  const store = await fillStore(name, 'due', { count });
  const workers = await startTogether(3, store, { hasHandler: true, limits, handlerMs, keepsRuns: true });
  await workOff(workers, count);
  await sleep(2 * handlerMs);
  const runs = (await Promise.all(workers.map((worker) => worker.call('runs')))).flat();
  await stopAll(workers);
  await store.drop();
  return runs.sort((a, b) => a.claimedAt - b.claimedAt);
}

/** The first and the last second are left out, in which instances boot or the backlog ends. */
export async function* limitUse() {
  const most = (runs, isBeside) =>
    Math.max(...runs.map((run) => runs.filter((it) => isBeside(it, run)).length));
  for (const name of STORES) {
    const paced = await runUnder(name, { rate: { max: 200, perMs: 1000 } }, 0);
    const spanMs = paced.at(-1).claimedAt - paced[399].claimedAt;
    yield valueRow(name, 'rate of 200: share used', [(paced.length - 400) / (spanMs / 1000) / 200], {
      atLeast: 0.9,
    });
    const inSecond = most(
      paced,
      (it, { claimedAt }) => claimedAt - 1000 < it.claimedAt && it.claimedAt <= claimedAt,
    );
    yield valueRow(name, 'rate of 200: most claims in a second', [inSecond], { atMost: 200 });

    const runs = await runUnder(name, { concurrency: 20 }, 100);
    const [from, to] = [runs[200].from, runs.at(-200).from];
    const busyMs = runs.reduce(
      (sum, run) => sum + Math.max(0, Math.min(to, run.to) - Math.max(from, run.from)),
      0,
    );
    yield valueRow(name, 'concurrency of 20: share used', [busyMs / (to - from) / 20], { atLeast: 0.9 });
    const atOnce = most(runs, (it, run) => it.from <= run.from && run.from < it.to);
    yield valueRow(name, 'concurrency of 20: most jobs at once', [atOnce], { atMost: 20 });
  }
}

/** Each is a store in which every group is full or has nothing due. A job whose input says `stays` never ends. */
const NEIGHBOURS = {
  none: () => [],
  '100,000 in one full group': () => [{ count: sized(100_000, 1000), groups: 1, stays: true }],
  '10,000 groups': () => [{ count: sized(10_000, 200), groups: Infinity, inMs: 3_600_000 }],
};

async function quietGroupBeside(name, tasks) {
  const store = await createStore(name);
  const producer = await startApp(store);
  for (const each of tasks) await producer.call('addToGroups', each);
  await producer.stop();
  await analyze(store);
  const options = { hasHandler: true, limits: { perGroup: { concurrency: 2 } }, keepsRuns: true };
  return { store, worker: await startApp(store, undefined, options) };
}

export async function* quietGroup() {
  for (const name of STORES) {
    const setUps = [];
    for (const tasks of Object.values(NEIGHBOURS)) setUps.push(await quietGroupBeside(name, tasks()));
    await waitFor(async () => (await setUps[1].worker.call('jobs')).count === 2, 'the full group');
    const timeOn =
      ({ worker }) =>
      async () => {
        const times = [];
        for (const _ of range(20)) times.push(await worker.call('timeQuietTask'));
        return ['delayMs', 'claimMs'].map((field) => median(times.map((time) => time[field])));
      };
    const [alone, ...others] = await interleave({ warmUps: 1, rounds: sized(5, 1) }, setUps.map(timeOn));
    for (const [index, title] of Object.keys(NEIGHBOURS).slice(1).entries()) {
      for (const [at, figure] of ['from the call of schedule', 'from its commit'].entries()) {
        const pair = [others[index], alone].map((rounds) => rounds.map((round) => round[at]));
        yield ratioRow(name, `${title}: ${figure}`, pair, { unit: ' ms', atMost: 2 });
      }
    }
    for (const { worker, store } of setUps) await worker.kill().then(() => store.drop());
  }
}

export async function* manyGroups() {
  const count = sized(10_000, 600);
  for (const name of STORES) {
    const msOf = (groups) => async () => {
      const store = await createStore(name);
      const producer = await startApp(store);
      await producer.call('addToGroups', { count, groups });
      await producer.stop();
      await analyze(store);
      const worker = await startApp(store, undefined, { hasHandler: true });
      const { rate } = await workOff([worker], count);
      await worker.stop();
      await store.drop();
      return 1000 / rate;
    };
    const [many, one, none] = await interleave({ warmUps: 0, rounds: 1 }, [Infinity, 1, 0].map(msOf));
    yield ratioRow(name, 'for each task, in 10,000 groups against one', [many, one], {
      unit: ' ms',
      atMost: 2,
    });
    yield ratioRow(name, 'for each task, in one group against none', [one, none], { unit: ' ms' });
  }
}
