// Other tests believe what these helpers tell them: that a server crashed, or that a reply was lost.
import { execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { fileURLToPath } from 'node:url';
import { afterEach, beforeEach, describe, expect, jest, test } from '@jest/globals';
import { DataSource } from 'typeorm';
import { bundle } from './bundle.mjs';
import {
  createDatabase,
  describeOn,
  describeOnPrivate,
  redisClusterUrls,
  runRedis,
  runSql,
  startPgBouncer,
  startPrivateServer,
} from './servers.js';
import { TcpProxy } from './tcp-proxy.js';
import { PROGRAM_TIMEOUT_MS } from './timeouts.mjs';
import { waitFor } from './wait.js';

describeOn(['mysql', 'mariadb', 'postgres', 'sqlite'], (name) => {
  test('each database is new and empty', async () => {
    for (const database of [await createDatabase(name), await createDatabase(name)]) {
      const source = await new DataSource(database.options).initialize();
      await source.query('CREATE TABLE notes (id int)');
      expect(await source.query('SELECT id FROM notes')).toEqual([]);
      await source.destroy();
      await database.drop();
    }
  });
});

describeOn(['redis-cluster'], () => {
  test('three nodes share the slots', async () => {
    expect(await runRedis(redisClusterUrls()[0], 'CLUSTER', 'INFO')).toContain('cluster_size:3');
  });
});

describeOn(['pgbouncer'], () => {
  test('its clients share one server connection', async () => {
    const database = await createDatabase('postgres');
    const bouncer = await startPgBouncer(database, { poolSize: 1 });
    const backend = () => runSql(bouncer.url, 'SELECT pg_backend_pid()');
    expect(await backend()).toEqual(await backend());
    await bouncer.stop();
    await database.drop();
  });
});

describeOnPrivate(['postgres'], (name) => {
  test('a killed server comes back on the same port with its data', async () => {
    const server = await startPrivateServer(name, { durable: true });
    await runSql(server.url, 'CREATE TABLE notes AS SELECT 7 AS id');
    await server.kill();
    await expect(runSql(server.url, 'SELECT 1')).rejects.toMatchObject({ code: 'ECONNREFUSED' });
    await server.start();
    expect(await runSql(server.url, 'SELECT id FROM notes')).toEqual([{ id: 7 }]);
    await server.dispose();
  });
});

describeOnPrivate(['redis'], () => {
  test.each(['SIGINT', 'SIGKILL'] as const)(
    'no server or folder outlives an owner ended by %s',
    async (signal) => {
      const script = `
      import { startServer } from './test/support/launchers/index.mjs';
      console.log(JSON.stringify(await startServer('redis')));
      setInterval(() => {}, 1000);`;
      const owner = spawn(process.execPath, ['--input-type=module', '-e', script]);
      const { url, folder } = JSON.parse(String(await once(owner.stdout, 'data')));
      expect(await runRedis(url, 'PING')).toBe('PONG');
      owner.kill(signal);
      await waitFor(() => !existsSync(folder), 'the folder to go');
      await expect(runRedis(url, 'PING')).rejects.toThrow('Connection is closed');
    },
  );
});

test('a bundle runs in plain Node', async () => {
  const script = `console.log((await import('${await bundle('lib/core/row/task-row.ts')}')).newRow('mail').key)`;
  const output = execFileSync(process.execPath, ['--input-type=module', '-e', script], {
    encoding: 'utf8',
    timeout: PROGRAM_TIMEOUT_MS,
  });
  expect(output).toBe('mail\n');
});

describe('the proxy', () => {
  let echo, proxy;
  const open = async () => {
    const socket = Object.assign(connect(proxy.port, '127.0.0.1'), { received: '' });
    socket.on('data', (chunk) => (socket.received += String(chunk))).on('error', () => {});
    socket.write('a');
    await waitFor(() => socket.received === 'a', 'the echo');
    return socket;
  };

  beforeEach(async () => {
    echo = createServer((socket) => socket.on('error', () => {}).pipe(socket));
    await once(echo.listen(0, '127.0.0.1'), 'listening');
    proxy = await TcpProxy.start(echo.address());
  });

  afterEach(async () => {
    await proxy.close();
    echo.close();
  });

  test('a cut closes the connection', async () => {
    const socket = await open();
    proxy.cut();
    await once(socket, 'close');
    expect(proxy.connections).toBe(0);
  });

  test('a black hole loses the reply and leaves the connection open', async () => {
    const socket = await open();
    proxy.onRequest = () => proxy.blackHole();
    socket.write('b');
    await waitFor(() => proxy.mode === 'black-hole', 'the request');
    proxy.onRequest = undefined;
    proxy.restore();
    await open();
    expect([socket.received, socket.destroyed]).toEqual(['a', false]);
  });

  test('a delayed reply comes late', async () => {
    const socket = await open();
    proxy.delayReplies(200);
    const sentAt = performance.now();
    socket.write('b');
    await waitFor(() => socket.received === 'ab', 'the reply');
    expect(performance.now() - sentAt).toBeGreaterThan(190);
  });
});

test('a file is made once in a run of the suite, whichever test file asks for it', async () => {
  const [id, path] = [randomUUID(), fileURLToPath(import.meta.url)];
  const make = jest.fn(async () => path);
  for (let testFile = 0; testFile < 2; testFile++) {
    await jest.isolateModulesAsync(async () => {
      const { oncePerRun } = await import('./once-per-run.mjs');
      expect(await oncePerRun(id, make)).toBe(path);
    });
  }
  expect(make).toHaveBeenCalledTimes(1);
});
