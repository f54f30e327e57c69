// Taking and releasing free keys around an empty job, against the floor, redlock and the last release.
import { sized } from '../harness/arguments.mjs';
import { interleave, range } from '../harness/stats.mjs';
import { createStore, dropAll, SQL_STORES, STORES } from '../harness/stores.mjs';
import { LAST_RELEASE, startApp, startRival, stopAll } from '../harness/subject.mjs';
import { ratioRow } from '../harness/table.mjs';

// The warm-up fills the key's history, and each round is long enough to include one trim of it.
const ONE_BY_ONE = { warmUps: sized(15, 1), rounds: sized(25, 3), count: sized(100, 20) };
const AT_ONCE = { warmUps: sized(3, 1), rounds: sized(11, 1), count: sized(1000, 200) };
const TARGETS = { mysql: 1.8, postgres: 2.5, redis: 3 };

/** The floor on SQL, and redlock on Redis. */
async function startBareLock(store, keys) {
  if (store.name === 'redis') return startRival('redlock', store);
  const floor = await startRival('floor', store);
  await floor.call('createRows', keys);
  return floor;
}

/** Gives each subject's times, and its process's CPU times. */
async function race(subjects, plan, call) {
  const results = await interleave(
    plan,
    subjects.map((subject) => () => subject.call(...call)),
  );
  await stopAll(subjects);
  const pick = (field) => results.map((rounds) => rounds.map((round) => round[field]));
  return { times: pick('ms'), cpu: pick('cpuMs') };
}

async function* oneByOne(name, serverOptions, note = '') {
  const stores = [await createStore(name, serverOptions), await createStore(name, serverOptions)];
  const subjects = [
    await startApp(stores[0], undefined, { profileAs: 'lock' }),
    await startBareLock(stores[0], ['key']),
    await startApp(stores[1], undefined, { release: LAST_RELEASE }),
  ];
  const { times, cpu } = await race(subjects, ONE_BY_ONE, ['oneByOne', 'key', ONE_BY_ONE.count]);
  await dropAll(stores);
  const rival = name === 'redis' ? 'redlock' : 'the floor';
  const row = (figure, values, atMost) => ratioRow(name, figure + note, values, { unit: ' ms', atMost });
  yield row(`time, against ${LAST_RELEASE}`, [times[0], times[2]], 1.1);
  yield row(`time, against ${rival}`, times, TARGETS[name]);
  yield row(`Node's CPU, against ${rival}`, cpu);
}

export async function* takeAndRelease() {
  for (const name of STORES) yield* oneByOne(name);
  // With no wait for the disk on either side, our extra work shows in full.
  if (STORES.includes('redis')) yield* oneByOne('redis', { durable: false }, ', no persistence');
}

export async function* manyKeys() {
  const keys = range(AT_ONCE.count).map((index) => `key-${index}`);
  for (const name of SQL_STORES) {
    const store = await createStore(name);
    const subjects = [
      await startApp(store, undefined, { profileAs: 'keys' }),
      await startBareLock(store, keys),
    ];
    const { times, cpu } = await race(subjects, AT_ONCE, ['atOnce', keys]);
    await store.drop();
    const rates = times.map((rounds) => rounds.map((ms) => 1000 / ms));
    yield ratioRow(name, 'keys a second, against the floor', rates, { atLeast: 3 });
    yield ratioRow(name, "Node's CPU for each", cpu, { unit: ' ms' });
  }
}
