// How the time of a sharded run depends on its instances. The jobs wait, since the machine may have few cores.
import { setTimeout as sleep } from 'node:timers/promises';
import { bundle } from '../../support/bundle.mjs';
import { waitFor } from '../../support/wait-for.mjs';
import { sized } from '../harness/arguments.mjs';
import { atMost, interleave, median, range, ratios, show } from '../harness/stats.mjs';
import { createStore, ONE_STORE_BY_DEFAULT, STORES, TITLES } from '../harness/stores.mjs';
import { startApp, stopAll } from '../harness/subject.mjs';
import { ratioRow } from '../harness/table.mjs';

const SHARDS = sized(24, 9);
const SHARD_MS = 1000;
/** Shorter than the defaults, which would hide any other loss of time. */
const RETRY = { retries: 1, leaseMs: 3000, retryDelayMs: 1000 };
const EMPTY = { counts: [25, 250], warmUps: sized(1, 0), rounds: sized(3, 1) };
const WIDE = { shards: sized(256, 12), roundTripMs: 20 };

const seconds = (ms) => `${show(ms / 1000)} s`;

/** Gives the apps, one for each of `jobTimes`, a task whose only tick is about to come. */
async function declare(apps, key, jobTimes, options) {
  const tick = new Date(Math.ceil(Date.now() / 1000 + 1) * 1000);
  const cron = `${tick.getUTCSeconds()} ${tick.getUTCMinutes()} ${tick.getUTCHours()} * * *`;
  const task = { cron, timeZone: 'UTC', shards: SHARDS, ...options };
  await Promise.all(jobTimes.map((jobMs, index) => apps[index].call('declareWait', key, task, jobMs)));
  return tick.getTime();
}

/** The task's last run, once it has ended, and its time from the tick or else from its start. */
async function awaitRun(app, key, id) {
  const ended = async () => {
    const [run] = await app.call('manage', 'history', key, { limit: 1 });
    return run?.finishedAt && run.id === (id ?? run.id) && run;
  };
  const run = await waitFor(ended, `the run of ${key}`, { intervalMs: 250, timeoutMs: 300_000 });
  if (run.status !== 'succeeded') throw new Error(`The run of ${key} ended as ${run.status}`);
  return { id: run.id, ms: Date.parse(run.finishedAt) - Date.parse(run.scheduledAt ?? run.startedAt) };
}

async function timeTick(apps, key, jobTimes) {
  await declare(apps, key, jobTimes);
  return (await awaitRun(apps[0], key)).ms;
}

/** Of all the times at which an instance could end a shard, the earliest that leaves none undone. */
function bestSplitMs(jobTimes) {
  const ends = jobTimes.flatMap((jobMs) => range(SHARDS).map((done) => (done + 1) * jobMs));
  return ends.sort((a, b) => a - b)[SHARDS - 1];
}

async function* speedUp(apps, evenMs) {
  const aloneMs = await timeTick(apps, 'alone', [SHARD_MS]);
  yield [`${SHARDS} shards on 3 instances, against 1`, evenMs, aloneMs, 0.4];
  const uneven = [SHARD_MS, SHARD_MS, 3 * SHARD_MS];
  yield [
    'one 3 times slower, against the best split',
    await timeTick(apps, 'uneven', uneven),
    bestSplitMs(uneven),
    1.3,
  ];
}

async function* emptyShards([app]) {
  const timeRun = (count) => async () => {
    const { id } = await app.call('manage', 'trigger', `empty-${count}`);
    return (await awaitRun(app, `empty-${count}`, id)).ms;
  };
  for (const shards of EMPTY.counts) await app.call('declareWait', `empty-${shards}`, { shards }, 0);
  const [few, many] = await interleave(EMPTY, EMPTY.counts.map(timeRun));
  yield ['250 empty shards, against 25', median(many), median(few), 15, median(ratios(many, few))];
}

/** Kills the last of the apps, in the middle of a shard. */
async function* oneKilled(apps, evenMs) {
  const tick = await declare(apps, 'killed', [SHARD_MS, SHARD_MS, SHARD_MS], RETRY);
  await sleep(tick + (Math.floor(SHARDS / 6) + 0.6) * SHARD_MS - Date.now());
  await apps.pop().kill();
  const { id, ms } = await awaitRun(apps[0], 'killed');
  const attempts = await apps[0].call('manage', 'getShards', id);
  const [lost, again] = [({ status }) => status !== 'succeeded', ({ attempt }) => attempt > 1].map(
    (isWanted) => attempts.filter(isWanted).map(({ shard }) => shard.index),
  );
  if (attempts.length !== SHARDS + 1 || lost.length !== 1 || lost[0] !== again[0])
    throw new Error(`After one kill, shards [${lost.join()}] were lost and [${again.join()}] ran again`);
  const allowedMs = evenMs + RETRY.leaseMs + RETRY.retryDelayMs + SHARD_MS;
  yield ['one killed and only its shard repeated, against the time allowed', ms, allowedMs, 1];
}

export async function* shards() {
  for (const name of ONE_STORE_BY_DEFAULT) {
    const store = await createStore(name);
    const apps = await Promise.all(range(3).map(() => startApp(store, undefined, { isQuiet: true })));
    const evenMs = await timeTick(apps, 'even', [SHARD_MS, SHARD_MS, SHARD_MS]);
    for (const part of [speedUp, emptyShards, oneKilled]) {
      for await (const [figure, ms, otherMs, target, ratio = ms / otherMs] of part(apps, evenMs)) {
        const times = `${seconds(ms)} against ${seconds(otherMs)}`;
        yield { store: TITLES[name], figure, times, ratio: show(ratio), target: atMost(target, ratio) };
      }
    }
    await stopAll(apps);
    await store.drop();
  }
}

/** Three instances that are far from their store, and that each have room for all shards. */
export async function* wideShards() {
  const { TcpProxy } = await import(await bundle('test/support/tcp-proxy.ts'));
  const { shards, roundTripMs } = WIDE;
  for (const name of STORES) {
    const store = await createStore(name);
    const proxy = await TcpProxy.start(store.url);
    const far = { name, url: proxy.reroute(store.url), options: { ...store.options, port: proxy.port } };
    const apps = await Promise.all(
      range(3).map(() => startApp(far, undefined, { profileAs: 'wide-shards' })),
    );
    proxy.slowDown(roundTripMs);
    await declare(apps, 'wide', [SHARD_MS, SHARD_MS, SHARD_MS], { shards, maxPerInstance: shards });
    const { ms } = await awaitRun(apps[0], 'wide');
    await stopAll(apps);
    await proxy.close();
    await store.drop();
    yield ratioRow(name, "the run's time, against one shard's", [[ms], [SHARD_MS]], {
      unit: ' ms',
      atMost: 4,
    });
  }
}
