// A server's own account of the statements that it ran. In SQL, each statement of a request that has several counts.
import { Redis } from 'ioredis';
import { runSql } from '../../support/launchers/index.mjs';

/** The `serverOptions` that a store needs for `countStatements`. */
export const COUNTING_SERVER = { postgres: { args: ['--shared_preload_libraries=pg_stat_statements'] } };

const TOTALS = {
  mysql: {
    database: '/performance_schema',
    sql: `SELECT SUM(count_star) AS calls FROM events_statements_summary_by_digest
      WHERE schema_name = ? AND digest_text LIKE ?`,
  },
  postgres: {
    database: '/postgres',
    setUp: 'CREATE EXTENSION IF NOT EXISTS pg_stat_statements',
    sql: `SELECT SUM(calls) AS calls FROM pg_stat_statements JOIN pg_database ON oid = dbid
      WHERE datname = $1 AND query LIKE $2`,
  },
};

/** A script is one command. */
async function countOnRedis({ url }, pattern) {
  const monitor = await new Redis(url, { lazyConnect: true }).monitor();
  const text = pattern.replaceAll('%', '');
  let calls = 0;
  monitor.on('monitor', (_time, args, source) => {
    if (source !== 'lua' && args.some((arg) => arg.includes(text))) calls++;
  });
  return { read: () => ({ calls }), close: () => monitor.disconnect() };
}

/** `read` gives the number of the statements so far that are LIKE `pattern`. */
export async function countStatements(store, pattern = '%') {
  if (store.name === 'redis') return countOnRedis(store, pattern);
  const { database, setUp, sql } = TOTALS[store.name];
  // From another database, so that it does not count itself.
  const url = Object.assign(new URL(store.url), { pathname: database }).href;
  if (setUp) await runSql(url, setUp);
  return {
    async read() {
      const [{ calls }] = await runSql(url, sql, [store.options.database, pattern]);
      return { calls: Number(calls) };
    },
  };
}
