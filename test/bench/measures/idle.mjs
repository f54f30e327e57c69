// What an instance with nothing due asks of its store, as the server counts it.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { runSql } from '../../support/launchers/index.mjs';
import { atMost, show } from '../harness/stats.mjs';
import { createStore, STORES, TITLES } from '../harness/stores.mjs';
import { startApp, stopAll } from '../harness/subject.mjs';

const TASK_COUNTS = [10, 10_000];
/** A whole number of each of the instance's periods: 1, 8 and 10 seconds. */
const WINDOW_SECONDS = 40;

/** Reads a total from outside the database, so that it does not count itself. */
function sqlTotal(store, otherDatabase, sql) {
  const url = Object.assign(new URL(store.url), { pathname: otherDatabase }).href;
  return { url, read: async () => Number((await runSql(url, sql, [store.options.database]))[0].total) };
}

// Both SQL servers count each statement of a request that has several.
const COUNTERS = {
  mysql: (store) =>
    sqlTotal(
      store,
      '/performance_schema',
      'SELECT SUM(count_star) AS total FROM events_statements_summary_by_digest WHERE schema_name = ?',
    ),

  async postgres(store) {
    const counter = sqlTotal(
      store,
      '/postgres',
      'SELECT SUM(calls) AS total FROM pg_stat_statements JOIN pg_database ON oid = dbid WHERE datname = $1',
    );
    await runSql(counter.url, 'CREATE EXTENSION pg_stat_statements');
    return counter;
  },

  /** A script is one command. */
  async redis({ url }) {
    const monitor = await new Redis(url, { lazyConnect: true }).monitor();
    let total = 0;
    monitor.on('monitor', (_time, _args, source) => {
      if (source !== 'lua') total++;
    });
    return { read: () => total, close: () => monitor.disconnect() };
  },
};

const SERVER_OPTIONS = { postgres: { args: ['--shared_preload_libraries=pg_stat_statements'] } };

async function sample({ app, counter }) {
  const { user, system } = await app.call('cpuUsage');
  return { statements: await counter.read(), at: performance.now(), cpuMs: (user + system) / 1000 };
}

export async function* idle() {
  const cases = [];
  for (const count of TASK_COUNTS) {
    for (const name of STORES) {
      const store = await createStore(name, SERVER_OPTIONS[name]);
      const app = await startApp(store, { count });
      cases.push({ store, count, app, counter: await COUNTERS[name](store) });
    }
  }
  // Past the chores that an instance does once, as it starts.
  await sleep(1000);
  const before = await Promise.all(cases.map(sample));
  await sleep(WINDOW_SECONDS * 1000);
  const after = await Promise.all(cases.map(sample));

  for (const [index, { store, count }] of cases.entries()) {
    const grown = (field) => after[index][field] - before[index][field];
    if (!(grown('statements') > 0)) throw new Error(`${store.name} counted no statement at all`);
    const rate = grown('statements') / (grown('at') / 1000);
    yield {
      store: TITLES[store.name],
      tasks: show(count),
      'statements a second': show(rate),
      "Node's CPU a second": `${show(grown('cpuMs') / (grown('at') / 1000))} ms`,
      target: atMost(1.5, rate),
    };
  }
  await stopAll(cases.map(({ app }) => app));
  for (const { store, counter } of cases) {
    counter.close?.();
    await store.drop();
  }
}
