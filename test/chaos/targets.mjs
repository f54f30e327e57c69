// The stores that a chaos run can be aimed at. Each server is private to the run, and syncs every commit to disk.
import { DataSource } from 'typeorm';
import { connectionLimit } from '../support/full-server.mjs';
import { createDatabaseAt, createSqliteDatabase, startServer } from '../support/launchers/index.mjs';

export const TARGETS = ['mysql', 'mariadb', 'postgres', 'sqlite', 'redis'];

/** Room for five instances, each with the store's pool of 6 and the app's of 10. */
const MAX_CONNECTIONS = 100;

async function query(options, sql) {
  const dataSource = await new DataSource(options).initialize();
  try {
    return await dataSource.query(sql);
  } finally {
    await dataSource.destroy();
  }
}

function redisTarget(server) {
  return {
    server,
    configFor: (slot, port = server.port) => ({
      redis: { client: slot % 2 ? 'ioredis' : 'node-redis', url: `redis://127.0.0.1:${port}` },
    }),
    readWrites: async () => [],
    dispose: () => server.dispose(),
  };
}

async function sqlTarget(server, { options, drop }) {
  await query(
    options,
    'CREATE TABLE fenced_writes (task varchar(40), token bigint, PRIMARY KEY (task, token))',
  );
  return {
    server,
    configFor: (_, port) => ({ database: port ? { ...options, port } : options }),
    readWrites: () => query(options, 'SELECT task, token FROM fenced_writes'),
    dispose: () => (server ? server.dispose() : drop()),
  };
}

/** `configFor(slot, port)` leads an instance to the store, through a proxy's port if given. SQLite has no `server`. */
export async function startTarget(name) {
  if (name === 'sqlite') return sqlTarget(undefined, createSqliteDatabase());
  const server = await startServer(name, { durable: true, args: connectionLimit(name, MAX_CONNECTIONS) });
  return name === 'redis' ? redisTarget(server) : sqlTarget(server, await createDatabaseAt(name, server.url));
}
