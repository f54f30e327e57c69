import type { TaskStore } from '../core/store/task-store.js';
import { TaskLockError } from '../core/task-lock.error.js';
import type { RedisClient } from '../stores/redis/redis-client.js';
import { RedisTaskStore } from '../stores/redis/redis.store.js';
import { ConnectionOptionsStore } from '../stores/sql/options/options.store.js';

export interface StoreAddress {
  url?: string;
  prefix?: string;
}

/** TypeORM's type for each scheme. */
const SQL_TYPES = new Map([
  ['mysql', 'mysql'],
  ['mariadb', 'mariadb'],
  ['postgres', 'postgres'],
  ['postgresql', 'postgres'],
  ['file', 'better-sqlite3'],
]);

/** Gives `use` the store that the URL's scheme picks. No message shows the URL, which may have a password. */
export async function withStore(
  { url = '', prefix }: StoreAddress,
  use: (store: TaskStore) => Promise<void>,
): Promise<void> {
  const scheme = /^\s*(\w+):/.exec(url)?.[1]?.toLowerCase() ?? '';
  const type = SQL_TYPES.get(scheme);
  // Only a claim writes the Java scheduler's `time` column, so any zone will do.
  if (type)
    return use(new ConnectionOptionsStore({ type, url }, { tablePrefix: prefix, legacyTimeZone: 'UTC' }));
  if (scheme !== 'redis' && scheme !== 'rediss') {
    const problem = url.trim()
      ? 'The URL has an unknown scheme.'
      : 'There is no --url, and DATABASE_URL is not set.';
    throw new TaskLockError(
      'INVALID_OPTION',
      `${problem} Give one that starts with mysql://, mariadb://, postgres://, redis://, rediss:// or file:.`,
    );
  }
  const { client, close } = await connectRedis(url.trim());
  try {
    await use(new RedisTaskStore(client, { prefix }));
  } finally {
    await close();
  }
}

/** With whichever of the two clients the app has installed. Neither tries again, since someone is waiting. */
async function connectRedis(url: string): Promise<{ client: RedisClient; close: () => unknown }> {
  const ioredis = await import('ioredis').catch(() => undefined);
  if (ioredis) {
    const client = new ioredis.Redis(url, { lazyConnect: true, retryStrategy: () => null });
    // The rejection of `connect` says only that the connection is closed.
    await new Promise(
      (resolve, reject) => void client.on('error', reject).connect().then(resolve, reject),
    ).catch((error: unknown) => {
      client.disconnect();
      throw error;
    });
    return { client, close: () => client.disconnect() };
  }
  const redis = await import('redis').catch((cause: unknown) => {
    throw new TaskLockError(
      'UNSUPPORTED',
      'A Redis URL needs the package ioredis or redis. Run: npm install ioredis',
      { cause },
    );
  });
  const client = redis.createClient({ url, socket: { reconnectStrategy: false } }).on('error', () => {});
  await client.connect();
  return { client, close: () => client.quit() };
}
