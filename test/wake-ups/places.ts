// Real stores for the tests of wake-ups, and engines on them that poll once an hour unless a hint tells them to.
import { DataSource } from 'typeorm';
import type { StoreConnection, TaskStore } from '../../lib/core/store/task-store.js';
import type { Job } from '../../lib/engine/run/run.js';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { RedisTaskStore } from '../../lib/stores/redis/index.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { storeSettings } from '../conformance/harness.js';
import { openEngine } from '../conformance/open-engine.js';
import { type ClientName, deleteKeys, newPrefix, openClient, openClusterClient } from '../redis/clients.js';
import { later } from '../sql/scene.js';
import { createDatabase, redisClusterUrls, redisUrl } from '../support/servers.js';
import { waitFor } from '../support/wait.js';

export const HOUR = 3_600_000;

export const sqlStore = (source: object, options?: object) =>
  new SqlTaskStore(new DataSource(source as never), options);

export async function newDatabase() {
  const database = await createDatabase('postgres');
  later(() => database.drop());
  return database;
}

/** With several URLs it is a cluster's. */
export async function redisClient(name: ClientName, url: string | string[], options?: object): Promise<any> {
  const { client, close } = await (typeof url === 'string'
    ? openClient(name, url, options)
    : openClusterClient(name, url, options));
  later(close);
  return client;
}

/** An empty place for tasks. Each `connect` of the store is one more instance there. */
export async function newStore(
  server: string,
  name: ClientName = 'ioredis',
  options?: object,
): Promise<TaskStore> {
  if (server === 'postgres') return sqlStore((await newDatabase()).options);
  const client = await redisClient(name, server === 'redis' ? redisUrl() : redisClusterUrls(), options);
  const prefix = newPrefix();
  later(() => deleteKeys(client, prefix));
  return new RedisTaskStore(client, { prefix });
}

export async function connect(store: TaskStore) {
  const connection = await store.connect(storeSettings());
  later(() => connection.close());
  return connection;
}

/** A connection that has begun to listen. `heard` has each sender, and `undefined` for each beginning. */
export async function listener(store: TaskStore) {
  const connection = await connect(store);
  const heard: (string | undefined)[] = [];
  connection.listenForHints((senderId) => heard.push(senderId));
  await waitFor(() => heard.length > 0, 'the store to listen');
  return { heard, close: () => connection.close() };
}

interface InstanceOptions {
  handlers?: Record<string, Job>;
  pollMs?: number;
  /** Default: true. The instance is then returned only after the poll with which its listening begins. */
  listens?: boolean;
  losesHints?: boolean;
}

export async function instance(store: TaskStore, options: InstanceOptions = {}) {
  const { handlers, pollMs = HOUR, listens = true, losesHints } = options;
  const counts = { hintsSent: 0, beginnings: 0, pollsSinceBeginning: 0 };
  const watch = (connection: StoreConnection) => {
    const poll = connection.poll.bind(connection);
    const send = connection.sendHint.bind(connection);
    const listen = connection.listenForHints.bind(connection);
    connection.poll = async (request) => {
      const isAfterBeginning = counts.beginnings > 0;
      return poll(request).finally(() => isAfterBeginning && counts.pollsSinceBeginning++);
    };
    connection.sendHint = (senderId) => {
      counts.hintsSent++;
      return losesHints ? Promise.reject(new Error('Lost')) : send(senderId);
    };
    connection.listenForHints = (onHint) =>
      listen((senderId?: string) => {
        if (senderId === undefined) counts.beginnings++;
        onHint(senderId);
      });
    return connection;
  };
  const watched: TaskStore = {
    storeKind: store.storeKind,
    connect: (settings) => store.connect(settings).then(watch),
  };
  const engine = await openEngine(watched, systemClock, { pollMs }, handlers);
  later(() => engine.close());
  if (listens) await waitFor(() => counts.pollsSinceBeginning > 0, 'the instance to listen');
  return { ...engine, counts };
}
