// A user with exactly the rights that the manual lists, which are read from its page.
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import type { Redis } from 'ioredis';
import * as scripts from '../../lib/stores/redis/redis-scripts.js';
import { creating, entry, historyOf, instance } from '../conformance/harness.js';
import { startRedisCluster } from '../support/launchers/index.mjs';
import { readAll } from '../support/read-all.js';
import { describeOnPrivate, runRedis, startPrivateServer } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { CLIENT_NAMES, type ClientName, openClient, openClusterClient } from './clients.js';
import { connect, count, countOf, loadDump, useCleanUp } from './set-up.js';

const cleanUp = useCleanUp();

const [SETUSER, FOR_CLUSTER] = readFileSync('docs/stores.md', 'utf8')
  .match(/^ *ACL SETUSER .*$/gm)
  .map((line) => line.trim().split(' '));
const LOGIN = { username: SETUSER[2], password: SETUSER.find((rule) => rule.startsWith('>')).slice(1) };
const PREFIX = 'billing:';

describeOnPrivate(['redis', 'redis-cluster'], (kind) => {
  let server: { urls: string[]; dispose(): Promise<unknown> };
  const onEachNode = (...command: string[]) =>
    Promise.all(server.urls.map((url) => runRedis(url, ...command)));

  beforeAll(async () => {
    const single = kind === 'redis' && (await startPrivateServer('redis'));
    server = single ? { urls: [single.url], dispose: () => single.dispose() } : await startRedisCluster();
    await onEachNode(...SETUSER);
    if (!single) await onEachNode(...FOR_CLUSTER);
  });
  afterAll(() => server.dispose());

  async function open(name: ClientName) {
    // Without a strategy, ioredis would try for ever to read the slots.
    const forCluster =
      name === 'ioredis' ? { redisOptions: LOGIN, clusterRetryStrategy: null } : { defaults: LOGIN };
    const { client, close } = await (kind === 'redis'
      ? openClient(name, server.urls[0], LOGIN)
      : openClusterClient(name, server.urls, forCluster));
    cleanUp(close);
    return connect(client, PREFIX);
  }

  it.each(CLIENT_NAMES)('the upgrade works over %s', async (name) => {
    await onEachNode('FLUSHALL');
    const admin = await (kind === 'redis'
      ? openClient('ioredis', server.urls[0])
      : openClusterClient('ioredis', server.urls));
    cleanUp(admin.close);
    await loadDump(admin.client as Redis, PREFIX, '4bf15ea');
    expect(await historyOf(await open(name), 'daily')).not.toEqual([]);
    expect((await onEachNode('ACL', 'LOG')).flat()).toEqual([]);
  });

  it.each(CLIENT_NAMES)('each call of the store works over %s', async (name) => {
    await onEachNode('FLUSHALL');
    await onEachNode('SCRIPT', 'FLUSH');
    const store = await open(name);
    expect([await count(store), await countOf(store)]).toEqual([['done'], 1]);
    await store.heartbeat(instance('me'), 600_000);
    const reads = [readAll(store), store.poll({ withinMs: 0 }), store.liveInstances()];
    expect((await Promise.all(reads)).map(({ rows }) => rows.length)).toEqual([1, 1, 1]);
    await Promise.all([store.countStored(['mail']), store.checkWritable(true)]);
    await store.putEntries([entry('log', 'job', 2, { expiresAt: 1 })]);
    expect(await historyOf(store, 'job')).toHaveLength(1);
    expect([await store.deleteEntries({ kind: 'run', key: 'job' }, 1), await store.pruneEntries(1)]).toEqual([
      1,
      true,
    ]);
    expect(await store.change(creating(['job']), () => 'delete')).toEqual(['done']);
    const heard = [];
    store.listenForHints((senderId) => heard.push(senderId));
    cleanUp(() => store.close());
    await waitFor(() => heard.length > 0, 'the store to listen');
    await store.sendHint('me');
    await waitFor(() => heard.includes('me'), 'the hint');
    await store.leave('me');
    expect(store.warnings).toEqual([]);

    // A script that the store gains must be run here too, and the server has kept each one that was.
    const all = Object.entries<any>(scripts).filter(([, { sha }]) => sha);
    const kept = (await onEachNode('SCRIPT', 'EXISTS', ...all.map(([, { sha }]) => sha))) as number[][];
    expect(all.filter((_, index) => !kept.some((node) => node[index])).map(([name]) => name)).toEqual([]);
    // A client may pass over a refusal in silence, but the server notes each.
    expect((await onEachNode('ACL', 'LOG')).flat()).toEqual([]);
  });
});
