// A driver's 'error' event that nobody listens to ends the process.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { describe, expect, test } from '@jest/globals';
import { DataSource } from 'typeorm';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { heldBy, later, put, Scene } from './scene.js';

const READY_FOR_QUERY = Buffer.from('Z\0\0\0\x05I');

/** Once armed, it keeps the next greeting back until the session has ended, as a busy event loop would read it. */
async function startTrap(scene: Scene) {
  const endSessions = () =>
    scene.sql(
      `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
       WHERE datname = current_database() AND application_name = 'trapped'`,
    );
  const proxy = createServer((client) => {
    const { hostname, port } = new URL(scene.database.url);
    const upstream = connect(Number(port), hostname);
    let kept: Buffer[] | undefined;
    for (const socket of [client, upstream]) socket.on('error', () => {});
    client.pipe(upstream);
    upstream.on('data', (chunk: Buffer) => {
      if (trap.isArmed && chunk.includes('server_version') && chunk.includes(READY_FOR_QUERY)) {
        [trap.isArmed, trap.hasFired, kept] = [false, true, []];
        void endSessions();
      }
      if (kept) kept.push(chunk);
      else client.write(chunk);
    });
    // The end of the pipe pauses the client, and a paused socket with unread data never closes.
    upstream.on('close', () => client.end(Buffer.concat(kept ?? [])).resume());
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  later(() => proxy.close());
  const source = { port: (proxy.address() as AddressInfo).port, applicationName: 'trapped' };
  const trap = { isArmed: false, hasFired: false, source, endSessions };
  return trap;
}

describeOn(['postgres'], (server) => {
  test("a connection that is ended in the same read as the server's greeting fails one call only", async () => {
    const scene = await Scene.on(server);
    const trap = await startTrap(scene);
    const store = await scene.connect({ source: trap.source });

    trap.isArmed = true;
    await trap.endSessions();
    const poll = () => store.poll({ withinMs: 0 }).catch(() => undefined);
    await waitFor(async () => (await poll()) && trap.hasFired, 'a poll on a further connection');
    expect(await store.poll({ withinMs: 0 })).toMatchObject({ rows: [] });
  });

  test("so does one that run.transaction opens in the app's pool", async () => {
    const scene = await Scene.on(server);
    const trap = await startTrap(scene);
    const app = await scene.app(trap.source);
    const store = await scene.connect({ app });
    await put(store, 'job', heldBy(1, { fenced: true }));
    const fence = { key: 'job', token: 1, leaseMs: 60_000, assertHeld() {} };
    const transact = () => store.transaction(fence, async () => 'committed');
    // Takes the pool's only connection, so that the transaction has to open one.
    await app.createQueryRunner().connect();

    trap.isArmed = true;
    await expect(transact()).rejects.toThrow(/connection/i);
    expect(trap.hasFired).toBe(true);
    expect(await transact()).toBe('committed');
  });

  describe.each(['master', 'slave'] as const)("so does one in the app's pool for the %s", (mode) => {
    test.each(['before the store', 'later', 'again'])(
      'of a DataSource that is initialised %s',
      async (when) => {
        const scene = await Scene.on(server);
        const trap = await startTrap(scene);
        const direct = scene.database.options;
        const [master, slave] = ['master', 'slave'].map((it) => ({
          ...direct,
          ...(it === mode && trap.source),
        }));
        const app = new DataSource({ type: 'postgres', replication: { master, slaves: [slave] } } as any);
        later(() => app.isInitialized && app.destroy());
        if (when !== 'later') await app.initialize();
        await scene.connect({ app });
        if (when === 'again') await app.destroy();
        if (!app.isInitialized) await app.initialize();
        const query = () => app.createQueryRunner(mode).query('SELECT 1 AS one');
        await app.createQueryRunner(mode).connect();

        trap.isArmed = true;
        await expect(query()).rejects.toThrow(/connection/i);
        expect(trap.hasFired).toBe(true);
        expect(await query()).toEqual([{ one: 1 }]);
      },
    );
  });
});
