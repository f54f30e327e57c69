// Private servers that sync every commit to disk, each started when it is first needed.
import Sqlite from 'better-sqlite3';
import {
  createDatabaseAt,
  createSqliteDatabase,
  runRedis,
  runSql,
  startServer,
} from '../../support/launchers/index.mjs';
import { chosenStores } from './arguments.mjs';

export const TITLES = { mysql: 'MySQL', postgres: 'PostgreSQL', redis: 'Redis', sqlite: 'SQLite' };
export const ALL_STORES = chosenStores(Object.keys(TITLES));
/** Those with a server. */
export const STORES = ALL_STORES.filter((name) => name !== 'sqlite');
export const SQL_STORES = STORES.filter((name) => name !== 'redis');
/** For jobs that wait, whose time hardly depends on the store. */
export const ONE_STORE_BY_DEFAULT = chosenStores(Object.keys(TITLES), ['postgres']);

const shared = new Map();

async function sharedServer(name) {
  if (!shared.has(name)) shared.set(name, await startServer(name, { durable: true }));
  return shared.get(name);
}

/**
 * An empty database. Redis gets a new server each time, and so does any store that is given `serverOptions`.
 *
 * @returns `url` and TypeORM's `options`, for a subject, and `drop`
 */
export async function createStore(name, serverOptions) {
  if (name === 'sqlite') return { name, ...createSqliteDatabase() };
  const isOwn = name === 'redis' || serverOptions !== undefined;
  const server = await (isOwn ? startServer(name, { durable: true, ...serverOptions }) : sharedServer(name));
  const database = name === 'redis' ? { url: server.url } : await createDatabaseAt(name, server.url);
  return { name, ...database, drop: isOwn ? () => server.dispose() : database.drop };
}

export const dropAll = (stores) => Promise.all(stores.map((store) => store.drop()));

/** Runs a statement on any of the SQL stores. */
export async function runOn({ name, url, options }, sql) {
  if (name !== 'sqlite') return runSql(url, sql);
  const database = new Sqlite(options.database);
  try {
    const statement = database.prepare(sql);
    return statement.reader ? statement.all() : statement.run();
  } finally {
    database.close();
  }
}

export async function versionOf(name) {
  const { url, drop } = await createStore(name);
  const text =
    name === 'redis'
      ? await runRedis(url, 'INFO', 'server')
      : (await runSql(url, 'SELECT version() AS version'))[0].version;
  await drop();
  return `${TITLES[name]} ${/\d+(\.\d+)+/.exec(text)[0]}`;
}

export const stopServers = () => Promise.all([...shared.values()].map((server) => server.dispose()));
