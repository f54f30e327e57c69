// Gives a jest test a cluster on an empty store, and cleans up after it.
import { randomUUID } from 'node:crypto';
import { describe, test } from '@jest/globals';
import { createDatabase, isAvailable, redisUrl, type SqlServerName } from '../../support/servers.js';
import { Cluster } from './cluster.mjs';

export type StoreName = SqlServerName | 'ioredis' | 'node-redis';

export const ALL_STORES: StoreName[] = ['mysql', 'mariadb', 'postgres', 'sqlite', 'ioredis', 'node-redis'];

export const isRedis = (name: StoreName) => name === 'ioredis' || name === 'node-redis';

const hasServer = (name: StoreName) => isAvailable(isRedis(name) ? 'redis' : name);

export function describeOnStores(names: StoreName[], body: (name: StoreName) => void) {
  for (const name of names) (hasServer(name) ? describe : describe.skip)(name, () => body(name));
}

/** One test on all these stores at the same time, for a test that mostly waits. */
export function testOnStoresAtOnce(
  title: string,
  names: StoreName[],
  body: (name: StoreName) => Promise<void>,
) {
  describe(title, () => {
    for (const name of names) (hasServer(name) ? test.concurrent : test.skip)(name, () => body(name));
  });
}

/** `url` is for `runSql` or a proxy; one of the others is in the config of every instance. */
export interface TestStore {
  url: string;
  database?: any;
  redis?: any;
}

/** Runs `body`, and then kills the instances and drops the database. A failure shows what they logged. */
export async function withCluster(
  name: StoreName,
  defaults: Record<string, any>,
  body: (cluster: Cluster, store: TestStore) => Promise<void>,
) {
  const database = isRedis(name) ? undefined : await createDatabase(name);
  const store: TestStore = database
    ? { url: database.url, database: database.options }
    : { url: redisUrl(), redis: { client: name, url: redisUrl(), prefix: `e2e-${randomUUID()}` } };
  const cluster = new Cluster({ database: store.database, redis: store.redis, ...defaults });
  try {
    await body(cluster, store);
  } catch (error) {
    console.warn(['The instances said:', ...cluster.complaints().slice(-30)].join('\n'));
    throw error;
  } finally {
    await cluster.dispose();
    await database?.drop();
  }
}
