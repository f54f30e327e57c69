// Behind a pooler the server's session is shared, so the store must leave nothing in it.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { expect, test } from '@jest/globals';
import { PoolerSigns } from '../../lib/stores/sql/database/pooler.js';
import { describeOn, startPgBouncer } from '../support/servers.js';
import { later, put, Scene, tripsOf } from './scene.js';

/** Goes by whether a new store sends its settings with each transaction. */
async function takesForPooled(scene: Scene, options = {}) {
  const store = await scene.connect(options);
  const trips = await tripsOf('postgres', () => put(store, 'job'));
  return trips.flat().some((statement) => statement.startsWith('SET LOCAL lock_timeout'));
}

/** Passes everything on to `port`, but puts `pid` into each greeting. Gives its own port. */
async function greetingWith(pid: number, port: number) {
  const backendKeyData = Buffer.from('K\0\0\0\x0c');
  const sockets: Socket[] = [];
  const listener = createServer((client) => {
    const server = connect({ host: '127.0.0.1', port });
    for (const socket of [client, server]) sockets.push(socket.on('error', () => {}));
    server.on('data', (chunk: Buffer) => {
      const at = chunk.indexOf(backendKeyData);
      if (at >= 0) chunk.writeInt32BE(pid, at + backendKeyData.length);
    });
    client.pipe(server).pipe(client);
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  later(() => {
    for (const socket of sockets) socket.destroy();
    return once(listener.close(), 'close');
  });
  return (listener.address() as AddressInfo).port;
}

describeOn(['postgres'], () => {
  // These reach the server itself, so each greeting has the real process id, and each session is new.
  const NO_ADDRESS = { host: undefined, username: undefined, database: undefined };
  test.each([
    ['the option', () => ({ behindPooler: true })],
    ['url', (url) => ({ source: { url } })],
    ['replication', (url) => ({ source: { ...NO_ADDRESS, replication: { master: { url }, slaves: [] } } })],
    ['extra.connectionString', (url) => ({ source: { extra: { connectionString: url } } })],
  ])('a store that is told of a pooler by %s believes it', async (_, options) => {
    const scene = await Scene.on('postgres');
    const url = `${scene.database.url}?application_name=a&pgbouncer=true`;
    expect(await takesForPooled(scene, options(url))).toBe(true);
  });

  test('one that is not keeps its settings in the session', async () => {
    const scene = await Scene.on('postgres');
    const source = { url: `${scene.database.url}?pgbouncer=false` };
    expect(await takesForPooled(scene, { source })).toBe(false);
  });
});

describeOn(['pgbouncer'], () => {
  test('a pooler that greets with the real process id is known by its older session', async () => {
    const scene = await Scene.on('postgres');
    const bouncer = await startPgBouncer(scene.database, { poolSize: 1 });
    later(() => bouncer.stop());
    const app = await scene.app({ port: bouncer.port });
    const [{ pid }] = await app.query('SELECT pg_backend_pid() AS pid');
    const port = await greetingWith(pid, bouncer.port);
    const runner = (await scene.app({ port })).createQueryRunner();
    expect((await runner.connect()).processID).toBe(pid);
    await runner.release();

    expect(await takesForPooled(scene, { source: { port } })).toBe(true);
    expect(await app.query('SHOW lock_timeout')).toEqual([{ lock_timeout: '0' }]);
  });
});

test.each([
  ['another process id', 8],
  ['none, as under pg-native', undefined],
])('after one greeting with %s, a later one with the real id proves nothing', async (_, greetingPid) => {
  const signs = new PoolerSigns(false);
  const read = async () => [{ pid: 7, ms: 0 }];
  await signs.examine(7, read);
  expect(signs.isPooled).toBe(false);
  await signs.examine(greetingPid, read);
  await signs.examine(7, read);
  expect(signs.isPooled).toBe(true);
});
