// Private servers for tests, benchmarks and chaos runs. Nothing here needs jest, and no server outlives the
// process that started it.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { waitFor } from '../wait-for.mjs';
import { runRedis, runSql } from './clients.mjs';
import { requireProgram } from './programs.mjs';
import { pgBouncerRecipe, RECIPES } from './recipes.mjs';
import { freePort, ServerProcess } from './server-process.mjs';

export { runRedis, runSql } from './clients.mjs';
export { findProgram, HOW_TO_GET } from './programs.mjs';
export { freePort } from './server-process.mjs';

const CLUSTER_SLOT_RANGES = [
  [0, 5460],
  [5461, 10922],
  [10923, 16383],
];

async function launch(name, recipe, options) {
  const program = requireProgram(name);
  const server = new ServerProcess(recipe, { ...options, name, program, port: await freePort() });
  try {
    await server.setUp();
    await server.start();
    return server;
  } catch (error) {
    await server.dispose();
    throw error;
  }
}

/**
 * @param {'mysql' | 'mariadb' | 'postgres' | 'redis'} name
 * @param {{ durable?: boolean, args?: string[] }} [options] `durable` syncs every commit to disk. Without it
 *   the SQL servers still keep their commits over `kill()`, but Redis keeps nothing.
 */
export function startServer(name, options) {
  return launch(name, RECIPES[name], options);
}

export function startPgBouncerFor(databaseUrl, { poolSize = 5 } = {}) {
  return launch('pgbouncer', pgBouncerRecipe(databaseUrl, poolSize));
}

/** Three primaries with no replicas. */
export async function startRedisCluster({ durable = false, args = [] } = {}) {
  const nodes = [];
  for (const slots of CLUSTER_SLOT_RANGES) {
    const busPort = await freePort();
    const clusterArgs = ['--cluster-enabled', 'yes', '--cluster-port', String(busPort), ...args];
    const node = await launch('redis-cluster', RECIPES.redis, { durable, args: clusterArgs });
    await runRedis(node.url, 'CLUSTER', 'ADDSLOTSRANGE', ...slots);
    for (const earlier of nodes)
      await runRedis(earlier.url, 'CLUSTER', 'MEET', '127.0.0.1', node.port, busPort);
    nodes.push(node);
  }
  for (const { url } of nodes) {
    const isReady = async () => (await runRedis(url, 'CLUSTER', 'INFO')).includes('cluster_state:ok');
    await waitFor(isReady, 'the Redis Cluster to form');
  }
  return {
    nodes,
    urls: nodes.map((node) => node.url),
    dispose: () => Promise.all(nodes.map((node) => node.dispose())),
  };
}

/** A new, empty database on a SQL server, with TypeORM options for it. */
export async function createDatabaseAt(type, serverUrl) {
  const database = `task_lock_${randomBytes(6).toString('hex')}`;
  await runSql(serverUrl, `CREATE DATABASE ${database}`);
  const url = Object.assign(new URL(serverUrl), { pathname: `/${database}` }).href;
  const force = type === 'postgres' ? ' WITH (FORCE)' : '';
  return {
    url,
    options: connectionOptions(type, url),
    drop: () => runSql(serverUrl, `DROP DATABASE IF EXISTS ${database}${force}`),
  };
}

/** Separate fields and no `url`, so that `{ ...options, port: proxy.port }` works. */
export function connectionOptions(type, url) {
  const { hostname, port, username, password, pathname } = new URL(url);
  return {
    type,
    host: hostname,
    port: Number(port || (type === 'postgres' ? 5432 : 3306)),
    username: decodeURIComponent(username),
    password: decodeURIComponent(password),
    database: pathname.slice(1),
  };
}

export function createSqliteDatabase() {
  const folder = mkdtempSync(join(tmpdir(), 'task-lock-sqlite-'));
  const database = join(folder, 'test.sqlite');
  return {
    url: `sqlite:${database}`,
    options: { type: 'better-sqlite3', database },
    drop: async () => rmSync(folder, { recursive: true, force: true }),
  };
}
