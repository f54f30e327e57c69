// A driver's 'error' event that nobody listens to ends the process.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { expect, test } from '@jest/globals';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { later, Scene } from './scene.js';

const READY_FOR_QUERY = Buffer.from('Z\0\0\0\x05I');

describeOn(['postgres'], (server) => {
  test("a connection that is ended in the same read as the server's greeting fails one call only", async () => {
    const scene = await Scene.on(server);
    const endSessions = () =>
      scene.sql(
        `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND application_name = 'store'`,
      );
    // Keeps the greeting back until the session has ended, as a client with a busy event loop would read it.
    let [isArmed, hasFired] = [false, false];
    const proxy = createServer((client) => {
      const { hostname, port } = new URL(scene.database.url);
      const upstream = connect(Number(port), hostname);
      let kept: Buffer[] | undefined;
      for (const socket of [client, upstream]) socket.on('error', () => {});
      client.pipe(upstream);
      upstream.on('data', (chunk: Buffer) => {
        if (isArmed && chunk.includes('server_version') && chunk.includes(READY_FOR_QUERY)) {
          [isArmed, hasFired, kept] = [false, true, []];
          void endSessions();
        }
        if (kept) kept.push(chunk);
        else client.write(chunk);
      });
      upstream.on('close', () => client.end(Buffer.concat(kept ?? [])));
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    later(() => proxy.close());
    const { port } = proxy.address() as AddressInfo;
    const store = await scene.connect({ source: { port, applicationName: 'store' } });

    isArmed = true;
    await endSessions();
    const poll = () => store.poll(0).catch(() => undefined);
    await waitFor(async () => (await poll()) && hasFired, 'a poll on a further connection');
    expect(await store.poll(0)).toMatchObject({ rows: [] });
  });
});
