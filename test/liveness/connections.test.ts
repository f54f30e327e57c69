// Trouble is not answered with more load: working connections stay, and reconnecting backs off.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, jest, test } from '@jest/globals';
import { mysqlDriver } from '../../lib/stores/sql/database/mysql.driver.js';
import { postgresDriver } from '../../lib/stores/sql/database/postgres.driver.js';
import { RedisTaskStore } from '../../lib/stores/redis/index.js';
import { range, storeSettings } from '../conformance/harness.js';
import { CLIENT_NAMES, deleteKeys, newPrefix, openClient } from '../redis/clients.js';
import { later, Scene, SERVERS } from '../sql/scene.js';
import { connectionLimit, fillServer } from '../support/full-server.mjs';
import { describeOn, describeOnPrivate, redisUrl, startPrivateServer } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { waitFor } from '../support/wait.js';
import { engineOn, holdKey, keepCalling, keepTicking, LEASE_MS, sqlStore, storeErrors } from './holder.js';

/** With pauses that double from 50 ms at the least, after a first burst of one try for each place in the pool. */
const mostTriesIn = (ms: number, longestPauseMs: number) => 6 + 6 + ms / (longestPauseMs / 2);

async function behindProxy(scene: Scene, options?: object) {
  const proxy = await scene.proxy();
  return { proxy, engine: await engineOn(sqlStore(scene, { port: proxy.port }), options) };
}

describeOnPrivate(SERVERS, (server) => {
  test('a server at its connection limit costs no working connection, and calls share those', async () => {
    const own = await startPrivateServer(server, { args: connectionLimit(server, 20) });
    later(() => own.dispose());
    const scene = await Scene.on(await own.createDatabase());
    const proxy = await scene.proxy();
    // Eight reads queue for one connection, which takes over a second on a crowded machine.
    const store = await sqlStore(scene, { port: proxy.port }).connect(storeSettings({ deadlineMs: 5000 }));
    const free = await fillServer(own.url);
    later(free);
    const engine = await engineOn({ connect: async () => store } as any);
    const [opened, triesBefore, since] = [proxy.connections, proxy.attempts, performance.now()];
    const [held, moreRuns] = [await holdKey(engine), await keepTicking(engine)];

    const fourReads = () => Promise.all(range(4).map(() => engine.control.list()));
    keepCalling(1, () => fourReads().then(() => sleep(50)));
    await held.expectToOutlastLease();
    await moreRuns(4);
    expect(await fourReads()).toHaveLength(4);
    expect(storeErrors(engine)).toEqual([]);
    expect(proxy.connections).toBeGreaterThanOrEqual(opened);
    expect(proxy.attempts - triesBefore).toBeLessThan(mostTriesIn(performance.now() - since, 10_000));
  });
});

describeOn(SERVERS, (server) => {
  test('on a slow link, ticks resume after a cut, although a handshake takes longer than a call may', async () => {
    const { proxy, engine } = await behindProxy(await Scene.on(server));
    const moreRuns = await keepTicking(engine);
    proxy.slowDown(200, 6);
    await moreRuns(1);
    const [triesBefore, since] = [proxy.attempts, performance.now()];
    proxy.dropConnections();
    await moreRuns(3);
    expect(proxy.attempts - triesBefore).toBeLessThan(mostTriesIn(performance.now() - since, 10_000));
  });

  test('while the server turns everyone away, tries to connect grow rare however many calls come', async () => {
    const { proxy, engine } = await behindProxy(await Scene.on(server));
    const moreRuns = await keepTicking(engine);
    const [triesBefore, since] = [proxy.attempts, performance.now()];
    proxy.cut();
    keepCalling(20, () => engine.control.list().finally(() => sleep(10)));
    await sleep(LEASE_MS);
    await waitFor(() => proxy.attempts > triesBefore + 1, 'further tries to connect');
    expect(proxy.attempts - triesBefore).toBeLessThan(mostTriesIn(performance.now() - since, 1000));
    proxy.restore();
    await moreRuns(2);
  });

  test('slow scans starve no claim and no renewal', async () => {
    const { engine } = await behindProxy(await Scene.on(server));
    const [held, moreRuns] = [await holdKey(engine), await keepTicking(engine)];
    // The server sleeps before each page of a search, for most of the time that the call may take.
    const driver: any = server === 'postgres' ? postgresDriver : mysqlDriver;
    const { send } = driver;
    let slowScans = 0;
    jest.spyOn(driver, 'send').mockImplementation(async (raw, statements: string[]) => {
      if (!statements[0].includes('LOWER(name) LIKE')) return send(raw, statements);
      slowScans++;
      const pause = server === 'postgres' ? 'SELECT pg_sleep(4)' : 'SELECT SLEEP(4)';
      return (await send(raw, [pause, ...statements])).slice(1);
    });
    keepCalling(10, () => engine.control.list({ search: 'mail' }));

    await Promise.all([held.expectToOutlastLease(), moreRuns(8)]);
    expect(slowScans).toBeGreaterThan(1);
    expect(await engine.call('direct', () => 'done')).toEqual({ ran: true, value: 'done' });
    expect(storeErrors(engine)).toEqual([]);
  });
});

describeOn(['redis'], () => {
  test.each(CLIENT_NAMES)('on a slow link, ticks resume over %s after a cut', async (name) => {
    const [proxy, prefix] = [await TcpProxy.start(redisUrl()), newPrefix()];
    later(() => proxy.close());
    const { client, close } = await openClient(name, proxy.reroute(redisUrl()));
    later(close);
    later(() => deleteKeys(client, prefix));
    const moreRuns = await keepTicking(await engineOn(new RedisTaskStore(client, { prefix })));
    proxy.slowDown(200, 6);
    await moreRuns(1);
    proxy.dropConnections();
    await moreRuns(3);
    // The client and the listener for hints each connect once more, and no slow handshake is given up.
    await waitFor(() => proxy.attempts >= 4, 'the listener to connect again');
    expect(proxy.attempts).toBe(4);
  });
});
