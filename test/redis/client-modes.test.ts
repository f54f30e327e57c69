// Clients that are set up in a way that changes how their commands are called, or when they can be.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from '@jest/globals';
import { Redis } from 'ioredis';
import { createClient, createSentinel, RESP_TYPES } from 'redis';
import { RedisTaskStore } from '../../lib/stores/redis/index.js';
import { requireProgram } from '../support/launchers/programs.mjs';
import { RECIPES } from '../support/launchers/recipes.mjs';
import { freePort, ServerProcess } from '../support/launchers/server-process.mjs';
import { describeOn, describeOnPrivate, redisUrl, startPrivateServer } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { deleteKeys, newPrefix, openClient } from './clients.js';
import { connect, count, countOf, UNAVAILABLE, useCleanUp } from './set-up.js';

const cleanUp = useCleanUp();

async function expectToWork(client: any, owner = client) {
  const prefix = newPrefix();
  cleanUp(() => deleteKeys(owner, prefix));
  const store = await connect(client, prefix);
  expect([await count(store), await countOf(store)]).toEqual([['done'], 1]);
  if (!client.duplicate) return;
  const heard = [];
  store.listenForHints((senderId) => heard.push(senderId));
  cleanUp(() => store.close());
  await waitFor(() => heard.length > 0, 'the store to listen');
  await store.sendHint('me');
  await waitFor(() => heard.includes('me'), 'the hint');
}

async function opened(...args: Parameters<typeof openClient>): Promise<any> {
  const { client, close } = await openClient(...args);
  cleanUp(close);
  return client;
}

function lazyIoredis(options: object) {
  const client = new Redis(redisUrl(), { lazyConnect: true, disconnectTimeout: 0, ...options });
  cleanUp(() => client.disconnect());
  return client;
}

const failure = (text: string) => ({ ...UNAVAILABLE, message: expect.stringContaining(text) });

it('refuses the result of legacy(), and says what to pass', () => {
  expect(() => new RedisTaskStore(createClient().legacy() as never)).toThrow(
    /client\.legacy\(\).*Pass the client itself/,
  );
});

describeOn(['redis'], () => {
  it('works over the shape that node-redis 4 has in legacyMode: callbacks, and promises under v4', async () => {
    const client = await opened('node-redis', redisUrl());
    const v4 = { eval: client.eval.bind(client), evalSha: client.evalSha.bind(client) };
    await expectToWork(Object.assign(client.legacy(), { options: { legacyMode: true }, v4 }), client);
  });

  it('works over node-redis with numbers as text and text as buffers', async () => {
    const client = await opened('node-redis', redisUrl(), { RESP: 3 });
    const mapping = { [RESP_TYPES.NUMBER]: String, [RESP_TYPES.BLOB_STRING]: Buffer };
    await expectToWork(client.withTypeMapping(mapping), client);
  });

  it('works over ioredis with lazyConnect', () => expectToWork(lazyIoredis({})));

  it('says to wait for an ioredis client that has no offline queue, and then works', async () => {
    const client = lazyIoredis({ enableOfflineQueue: false });
    const ready = new Promise((resolve) => client.once('ready', resolve));
    await expect(connect(client, newPrefix())).rejects.toMatchObject(failure('wait until it is ready'));
    await ready;
    await expectToWork(client);
  });

  it('says to wait for a node-redis client that has no offline queue', async () => {
    const client = createClient({ url: redisUrl(), disableOfflineQueue: true });
    const ready = client.connect();
    cleanUp(async () => (await ready).destroy());
    await expect(connect(client, newPrefix())).rejects.toMatchObject(failure('wait until it is ready'));
  });

  it.each([
    ['ioredis', { protocol: 2 }],
    ['node-redis', { RESP: 2 }],
  ] as const)('says that a subscribed %s client will not do', async (name, options) => {
    const client = await opened(name, redisUrl(), options);
    await client.subscribe('news', () => {});
    await expect(connect(client, newPrefix())).rejects.toMatchObject(failure('subscribes to nothing'));
  });
});

describeOnPrivate(['redis'], () => {
  it("works over each client's way through Sentinel", async () => {
    const primary = await startPrivateServer('redis');
    cleanUp(() => primary.dispose());
    const args = ({ folder, port }) => {
      const file = join(folder, 'sentinel.conf');
      writeFileSync(
        file,
        `bind 127.0.0.1\nport ${port}\nsentinel monitor main 127.0.0.1 ${primary.port} 1\n`,
      );
      return [file, '--sentinel'];
    };
    const settings = { name: 'sentinel', program: requireProgram('redis'), port: await freePort() };
    const sentinel = new ServerProcess({ ...RECIPES.redis, args }, settings);
    cleanUp(() => sentinel.dispose());
    await sentinel.start();
    const nodes = [{ host: '127.0.0.1', port: sentinel.port }];

    const ioredis = new Redis({ name: 'main', sentinels: nodes, disconnectTimeout: 0 });
    cleanUp(() => ioredis.disconnect());
    await expectToWork(ioredis);
    const nodeRedis = await createSentinel({ name: 'main', sentinelRootNodes: nodes }).connect();
    cleanUp(() => nodeRedis.destroy());
    await expectToWork(nodeRedis);
  });
});
