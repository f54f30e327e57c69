import { randomUUID } from 'node:crypto';
import { Cluster, Redis } from 'ioredis';
import { createClient, createCluster } from 'redis';
import { OLD_KEY_NAMES } from '../../lib/migration/redis-scripts.js';
import { KEY_NAMES, redisKeys } from '../../lib/stores/redis/redis-scripts.js';

export const CLIENT_NAMES = ['ioredis', 'node-redis'] as const;
export type ClientName = (typeof CLIENT_NAMES)[number];

export const newPrefix = () => `test-${randomUUID()}:`;

const RECONNECT_MS = 20;

/** A client as an app would have it, offline queue and all, except that it reconnects sooner. */
export async function openClient(name: ClientName, url: string, options: Record<string, any> = {}) {
  if (name === 'ioredis') {
    const patient = { retryStrategy: () => RECONNECT_MS, maxRetriesPerRequest: null, disconnectTimeout: 0 };
    const client = new Redis(url, { ...patient, ...options }).on('error', () => {});
    await client.ping();
    return { client, close: () => client.disconnect() };
  }
  const socket = { reconnectStrategy: RECONNECT_MS, ...options.socket };
  const client = createClient({ url, ...options, socket }).on('error', () => {});
  await client.connect();
  return { client, close: () => client.destroy() };
}

export async function openClusterClient(name: ClientName, urls: string[], options: object = {}) {
  if (name === 'ioredis') {
    const client = new Cluster(urls, options);
    await client.ping();
    return { client, close: () => client.disconnect() };
  }
  const client = createCluster({ rootNodes: urls.map((url) => ({ url })), ...options });
  await client.connect();
  return { client, close: () => client.destroy() };
}

/** For a shared server, which may be someone's own. */
export async function deleteKeys(client: { del(keys: string[]): Promise<unknown> }, prefix: string) {
  await client.del(redisKeys(prefix, [...KEY_NAMES, ...OLD_KEY_NAMES]));
}
