import { once } from 'node:events';
import { describe, expect, it, jest } from '@jest/globals';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { rowId } from '../../lib/stores/compare-and-set/layout.js';
import { RedisTaskStore } from '../../lib/stores/redis/index.js';
import { openEngine } from '../conformance/open-engine.js';
import { describeOnPrivate, runRedis, startPrivateServer } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { waitFor } from '../support/wait.js';
import { CLIENT_NAMES, type ClientName, openClient } from './clients.js';
import { connect, count, eventually, UNAVAILABLE, useCleanUp } from './set-up.js';

const cleanUp = useCleanUp();

async function startRedis() {
  const server = await startPrivateServer('redis');
  cleanUp(() => server.dispose());
  return server;
}

async function engineOn(name: ClientName) {
  const server = await startRedis();
  const { client, close } = await openClient(name, server.url);
  cleanUp(close);
  const options = { leaseMs: 3000, pollMs: 50 };
  const engine = await eventually(() => openEngine(new RedisTaskStore(client), systemClock, options));
  cleanUp(engine.close);
  return { server, engine };
}

describeOnPrivate(['redis'], () => {
  describe.each(CLIENT_NAMES)('an engine over %s', (name) => {
    it('tells the holder, warns and ticks again after Redis has lost everything', async () => {
      const { server, engine } = await engineOn(name);
      const tick = jest.fn();
      await eventually(() => engine.host('ticking', { everyMs: 100 }, tick));
      let signal: AbortSignal;
      const holding = engine.call('held', (run) => once((signal = run.signal), 'abort'));
      await waitFor(() => signal, 'the run to start');

      await server.restart();
      await holding;
      expect(signal.reason.code).toBe('LOCK_LOST');
      tick.mockClear();
      await waitFor(() => tick.mock.calls.length > 0, 'a tick');
      await waitFor(() => engine.warnings.join().includes('Redis has lost the data'), 'the warning');
    });

    it('starts no job while Redis is out of memory, and holds no key afterwards', async () => {
      const { server, engine } = await engineOn(name);
      const job = jest.fn();
      await runRedis(server.url, 'CONFIG', 'SET', 'maxmemory', '1');
      await expect(engine.call('job', job)).rejects.toMatchObject(UNAVAILABLE);
      expect(job).not.toHaveBeenCalled();

      await runRedis(server.url, 'CONFIG', 'SET', 'maxmemory', '0');
      expect(await eventually(() => engine.call('job', job))).toMatchObject({ ran: true });
    });
  });

  it('follows its address to a new primary if ioredis reconnects on READONLY', async () => {
    const [old, promoted] = await Promise.all([startRedis(), startRedis()]);
    const proxy = await TcpProxy.start(old.url);
    cleanUp(() => proxy.close());
    const reconnectOnError = (error: Error) => error.message.includes('READONLY');
    const { client, close } = await openClient('ioredis', proxy.reroute(old.url), { reconnectOnError });
    cleanUp(close);
    const store = await connect(client, '');

    proxy.pointAt(promoted.url);
    await runRedis(old.url, 'REPLICAOF', '127.0.0.1', promoted.port);
    await eventually(() => count(store));
    expect(await runRedis(promoted.url, 'HKEYS', '{task-lock}:items')).toContain(rowId('job'));
  });
});
