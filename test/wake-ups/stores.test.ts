// The stores' side of hints. The environment fails this file if a subscriber or its timer outlives `close`.
import { afterEach, describe, expect, jest, test } from '@jest/globals';
import { createClientPool } from 'redis';
import { RedisTaskStore } from '../../lib/stores/redis/index.js';
import { CLIENT_NAMES, deleteKeys, newPrefix } from '../redis/clients.js';
import { later } from '../sql/scene.js';
import { startRedisCluster } from '../support/launchers/index.mjs';
import {
  describeOn,
  describeOnPrivate,
  redisUrl,
  runRedis,
  runSql,
  startPrivateServer,
} from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { waitFor } from '../support/wait.js';
import { connect, instance, listener, newDatabase, newStore, redisClient, sqlStore } from './places.js';

afterEach(() => void jest.restoreAllMocks());

async function proxyTo(url: string) {
  const proxy = await TcpProxy.start(url);
  later(() => proxy.close());
  return proxy;
}

/** Sends until one arrives, because those that are sent while nobody listens are lost. */
const getsThrough = (sender: { sendHint?(id: string): Promise<void> }, heard: unknown[], id: string) =>
  waitFor(async () => (await sender.sendHint(id).catch(() => {}), heard.includes(id)), `the hint ${id}`);

describeOn(['postgres'], () => {
  test('each schema and each tablePrefix has a channel of its own, however the schema is named', async () => {
    const { options, url } = await newDatabase();
    await runSql(url, 'CREATE SCHEMA "it\'s"');
    const { heard } = await listener(sqlStore(options));
    await (await connect(sqlStore(options, { tablePrefix: 'billing_' }))).sendHint('other prefix');
    await (await connect(sqlStore({ ...options, schema: "it's" }))).sendHint('other schema');
    await getsThrough(await connect(sqlStore({ ...options, schema: 'public' })), heard, 'same');
    expect(new Set(heard)).toEqual(new Set([undefined, 'same']));
  });

  test('listening takes no further connection, goes on after an outage, and ends at close', async () => {
    const { options, url } = await newDatabase();
    const proxy = await proxyTo(url);
    const { heard, close } = await listener(sqlStore({ ...options, port: proxy.port }));
    const sender = await connect(sqlStore(options));
    expect(proxy.connections).toBe(2);

    proxy.cut();
    const { attempts } = proxy;
    await waitFor(() => proxy.attempts > attempts + 2, 'failed tries to connect');
    proxy.restore();
    await waitFor(() => heard.length === 2, 'the store to listen again');
    await sender.sendHint('after');
    await waitFor(() => heard.includes('after'), 'the hint');
    expect(heard).toEqual([undefined, undefined, 'after']);

    await close();
    await waitFor(() => proxy.connections === 0, 'the connections to close');
  });
});

describe.each(CLIENT_NAMES)('%s', (name) => {
  describeOn(['redis', 'redis-cluster'], (server) => {
    test.each([{}, { keyPrefix: 'app:' }])(
      'a hint is heard only under its own prefix, with %j',
      async (options) => {
        const store = await newStore(server, name, options);
        const { heard } = await listener(store);
        await (await connect(await newStore(server, name, options))).sendHint('other');
        await getsThrough(await connect(store), heard, 'same');
        expect(new Set(heard)).toEqual(new Set([undefined, 'same']));
      },
    );

    test('a close at any moment of the subscribing leaves nothing open', async () => {
      const store = await newStore(server, name);
      const onHint = jest.fn();
      for (let turns = 0; onHint.mock.calls.length === 0; turns = Math.ceil(turns * 1.3) + 1) {
        const connection = await connect(store);
        connection.listenForHints(onHint);
        for (let turn = 0; turn < turns; turn++) await new Promise(setImmediate);
        await connection.close();
      }
      expect(onHint.mock.calls).toEqual([[]]);
    });
  });

  describeOn(['redis'], () => {
    test("listening goes on in silence after an outage, and close ends only the store's own connection", async () => {
      const logged = [jest.spyOn(console, 'error'), jest.spyOn(console, 'warn')];
      const proxy = await proxyTo(redisUrl());
      const prefix = newPrefix();
      const client = await redisClient(name, proxy.reroute(redisUrl()));
      later(() => deleteKeys(client, prefix));
      const store = new RedisTaskStore(client, { prefix });
      const { heard, close } = await listener(store);
      expect(proxy.connections).toBe(2);

      proxy.cut();
      const { attempts } = proxy;
      await waitFor(() => proxy.attempts > attempts + 10, 'failed tries to connect');
      proxy.restore();
      await waitFor(() => heard.length === 2, 'the store to listen again');
      await (await connect(store)).sendHint('after');
      await waitFor(() => heard.includes('after'), 'the hint');

      await close();
      await waitFor(() => proxy.connections === 1, 'the subscriber to close');
      expect(await client.ping()).toBe('PONG');
      expect(logged.flatMap(({ mock }) => mock.calls)).toEqual([]);
    });
  });

  describeOnPrivate(['redis-cluster'], () => {
    test('listening goes on after a cluster has dropped the subscriber', async () => {
      const cluster = await startRedisCluster();
      later(() => cluster.dispose());
      const store = new RedisTaskStore(await redisClient(name, cluster.urls));
      const { heard } = await listener(store);
      const killed = await Promise.all(
        cluster.urls.map((url) => runRedis(url, 'CLIENT', 'KILL', 'TYPE', 'pubsub')),
      );
      expect(killed).toContain(1);
      await getsThrough(await connect(store), heard, 'after');
    });
  });

  describeOnPrivate(['redis'], () => {
    test.each([
      ['never had', false],
      ['loses', true],
    ])('a user that %s the right to pub/sub still runs tasks', async (_, hasItAtFirst) => {
      const server = await startPrivateServer('redis');
      later(() => server.dispose());
      const setUser = (...rules: string[]) => runRedis(server.url, 'ACL', 'SETUSER', 'app', ...rules);
      await setUser('on', '>secret', '~*', '+@all', ...(hasItAtFirst ? ['&*'] : ['-@pubsub']));
      const client = await redisClient(name, server.url, { username: 'app', password: 'secret' });
      const duplicate = jest.spyOn(client, 'duplicate');
      const job = jest.fn();
      const store = new RedisTaskStore(client);
      const worker = await instance(store, { handlers: { mail: job }, pollMs: 100, listens: hasItAtFirst });
      await setUser('resetchannels');
      await waitFor(async () => (await runRedis(server.url, 'ACL', 'LOG')).length > 0, 'the refusal');

      for (const count of [1, 2]) {
        await worker.stored.schedule(`mail-${count}`, { handler: 'mail', at: new Date(Date.now() + 150) });
        await waitFor(() => job.mock.calls.length === count, 'the run');
      }
      expect(duplicate).toHaveBeenCalledTimes(hasItAtFirst ? 2 : 1);
      expect([...worker.events.filter(({ type }) => type === 'store-error'), ...worker.warnings]).toEqual([]);
    });
  });
});

describeOn(['redis'], () => {
  test('a pool of node-redis cannot listen, but sends hints', async () => {
    const pool = await createClientPool({ url: redisUrl() }).connect();
    later(() => pool.destroy());
    const prefix = newPrefix();
    later(() => deleteKeys(pool, prefix));
    const sender = await connect(new RedisTaskStore(pool, { prefix }));
    const onHint = jest.fn();
    sender.listenForHints(onHint);
    const { heard } = await listener(
      new RedisTaskStore(await redisClient('ioredis', redisUrl()), { prefix }),
    );
    await getsThrough(sender, heard, 'pool');
    expect(onHint).not.toHaveBeenCalled();
  });
});
