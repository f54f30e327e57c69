import { expect, jest, test } from '@jest/globals';
import { Connector } from '../../lib/stores/sql/database/connector.js';
import { creating, historyOf, instance, range, record, write } from '../conformance/harness.js';
import { readAll } from '../support/read-all.js';
import {
  describeOn,
  describeOnPrivate,
  runSql,
  startPgBouncer,
  startPrivateServer,
} from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { heldBy, later, put, rowOf, Scene, SERVERS } from './scene.js';

const UNAVAILABLE = { code: 'STORE_UNAVAILABLE' };

/** For stores with a short deadline, which a busy machine can miss. */
const putSoon = (store, key, state?) =>
  waitFor(async () => (await put(store, key, state).catch(() => undefined)) === 'done', `a write of ${key}`);

/** Cuts `store` off between its `FOR UPDATE` and its `COMMIT`, with the sockets left open. */
async function cutOffHolding(store, proxy, key) {
  await putSoon(store, key, { sequence: 1 });
  let isCutOff = false;
  const decide = () => {
    proxy.blackHole();
    isCutOff = true;
    return write({ state: heldBy(2) });
  };
  const outcome = store.change(creating([key]), decide).catch((error) => error);
  await waitFor(() => isCutOff, 'the row to be locked', { intervalMs: 1 });
  return { outcome };
}

describeOn(SERVERS, (server) => {
  test('a client cut off with a row locked holds up no other key, and loses the row in bounded time', async () => {
    const scene = await Scene.on(server);
    const [proxy, other] = [await scene.proxy(), await scene.connect()];
    const store = await scene.connect({ source: { port: proxy.port }, deadlineMs: 2000 });
    const { outcome } = await cutOffHolding(store, proxy, 'job');

    expect(await other.change(creating(['job', 'next']), () => undefined)).toEqual(['busy', 'done']);
    expect(await outcome).toMatchObject(UNAVAILABLE);
    expect((await rowOf(other, 'job')).state).toEqual({ sequence: 1 });
    await putSoon(other, 'job');
  });

  test('a server that is down fails the boot and each call, and calls resume by themselves', async () => {
    const scene = await Scene.on(server);
    const proxy = await scene.proxy();
    const store = await scene.connect({ source: { port: proxy.port } });
    proxy.cut();
    await expect(scene.connect({ source: { port: proxy.port } })).rejects.toMatchObject(UNAVAILABLE);
    for (const outcome of await Promise.allSettled(range(20).map(() => put(store, 'job')))) {
      expect(outcome).toMatchObject({ reason: UNAVAILABLE });
    }
    proxy.restore();
    expect(await put(store, 'job')).toBe('done');
  });

  test('closing leaves no socket, even if the server is silent', async () => {
    const scene = await Scene.on(server);
    const proxy = await scene.proxy();
    const sockets = () => process.getActiveResourcesInfo().filter((kind) => kind === 'TCPSocketWrap').length;
    const store = await scene.connect({ source: { port: proxy.port }, deadlineMs: 500 });
    const [before, own] = [sockets(), proxy.connections];
    proxy.blackHole();
    await store.close();
    // Both the store's end of each connection and the proxy's.
    await waitFor(() => sockets() <= before - 2 * own, 'the sockets to close');
    await expect(store.poll({ withinMs: 0 })).rejects.toMatchObject(UNAVAILABLE);
  });

  test('a locked table leaves no session of ours waiting on the server', async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect({ deadlineMs: 1000 });
    const isPostgres = server === 'postgres';
    await scene.openTransaction(isPostgres ? 'LOCK TABLE task_config' : 'LOCK TABLES task_config WRITE');
    await expect(store.poll({ withinMs: 0 })).rejects.toMatchObject(UNAVAILABLE);
    const waiting = isPostgres
      ? `SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`
      : `SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE '%metadata lock'`;
    await waitFor(async () => (await scene.sql(waiting)).length === 0, 'the session to give up');
  });

  test("no statement reaches a replica, the cache or the app's pool", async () => {
    const scene = await Scene.on(server);
    const replica = await scene.proxy();
    const { type: _, ...master } = scene.database.options;
    const app = await scene.app({
      host: undefined,
      port: undefined,
      database: undefined,
      poolSize: 1,
      replication: { master, slaves: [{ ...master, port: replica.port }] },
      cache: { alwaysEnabled: true, duration: 600_000 },
    });
    let replicaRequests = 0;
    replica.onRequest = () => replicaRequests++;
    const onlyConnection = app.createQueryRunner('master');
    await onlyConnection.connect();
    later(() => onlyConnection.release());

    const store = await scene.connect({ app });
    for (const token of [1, 2]) {
      await put(store, 'job', heldBy(token), { records: [record('job', token)] });
      expect((await rowOf(store, 'job')).state.sequence).toBe(token);
      expect(await historyOf(store, 'job', 5)).toHaveLength(token);
    }
    expect(replicaRequests).toBe(0);
  });

  test('a DataSource given by url works', async () => {
    const scene = await Scene.on(server);
    const blank = {
      host: undefined,
      port: undefined,
      username: undefined,
      password: undefined,
      database: undefined,
    };
    await put(await scene.connect({ source: { ...blank, url: scene.database.url } }), 'job');
    expect(await scene.sql('SELECT name FROM task_config')).toEqual([{ name: 'job' }]);
  });
});

// MariaDB takes MySQL's path here, and the test has to wait.
describeOn(['mysql', 'postgres'], (server) => {
  test('one timeout gets rid of every dead connection, and a call that gave up decides nothing later', async () => {
    const scene = await Scene.on(server);
    const proxy = await scene.proxy();
    const opened = jest.spyOn(Connector.prototype, 'open');
    const store = await scene.connect({ source: { port: proxy.port }, deadlineMs: 2000 });
    await waitFor(async () => {
      await Promise.allSettled(range(12).map(() => store.poll({ withinMs: 0 })));
      await Promise.allSettled(opened.mock.results.map(({ value }) => value));
      return proxy.connections === 6;
    }, 'a full pool');
    proxy.blackHole();
    proxy.restore();
    await expect(store.poll({ withinMs: 0 })).rejects.toMatchObject(UNAVAILABLE);
    expect(await put(store, 'job')).toBe('done');
    await waitFor(() => proxy.connections <= 2, 'the dead connections to close');

    const decide = jest.fn(() => undefined);
    proxy.delayReplies(2100);
    await expect(store.change(creating(['job']), decide)).rejects.toMatchObject(UNAVAILABLE);
    proxy.restore();
    await putSoon(store, 'job');
    expect(decide).not.toHaveBeenCalled();
  });
});

describeOnPrivate(['mysql', 'postgres'], (server) => {
  test('a primary that turns read-only is left for the one that its address now leads to', async () => {
    const next = await Scene.on(server);
    await next.connect();
    const old = await startPrivateServer(server);
    later(() => old.dispose());
    // The new primary's database and account, on the old one too.
    const { database, username, password } = next.database.options as any;
    const isPostgres = server === 'postgres';
    if (username !== new URL(old.url).username || password) {
      const create = isPostgres
        ? `USER ${username} SUPERUSER`
        : `USER ${username} IDENTIFIED BY '${password}'`;
      await runSql(old.url, `CREATE ${create}`).catch(() => {});
      if (!isPostgres) await runSql(old.url, `GRANT ALL ON *.* TO ${username}`);
    }
    await runSql(old.url, `CREATE DATABASE ${database}`);
    const address = await next.proxy();
    address.pointAt(old.url);
    const store = await next.connect({ source: { port: address.port } });
    await Promise.all(range(6).map((index) => put(store, `job-${index}`)));

    await runSql(
      old.url,
      isPostgres ? 'ALTER SYSTEM SET default_transaction_read_only = on' : 'SET GLOBAL super_read_only = 1',
    );
    if (isPostgres) await runSql(old.url, 'SELECT pg_reload_conf()');
    address.pointAt(next.database.url);
    const error = await waitFor(
      () =>
        put(store, 'job-0').then(
          () => undefined,
          (reason) => reason,
        ),
      'a refusal',
    );
    expect(error).toMatchObject({ ...UNAVAILABLE, message: expect.stringMatching(/read-only/) });

    expect(await put(store, 'after')).toBe('done');
    expect(await next.sql('SELECT name FROM task_config')).toEqual([{ name: 'after' }]);
    const sessions = isPostgres
      ? `SELECT 1 FROM pg_stat_activity WHERE datname = '${database}'`
      : `SELECT 1 FROM information_schema.processlist WHERE db = '${database}'`;
    await waitFor(async () => (await runSql(old.url, sessions)).length === 0, 'the old connections to close');
  });
});

describeOn(['pgbouncer'], () => {
  const SETTINGS = `SELECT name, setting FROM pg_settings WHERE name ~ 'timeout|isolation' ORDER BY name`;

  async function behindPgBouncer(poolSize: number) {
    const scene = await Scene.on('postgres');
    const bouncer = await startPgBouncer(scene.database, { poolSize });
    later(() => bouncer.stop());
    return { scene, source: { port: bouncer.port } };
  }

  test('racers that share one server session get one winner a key, and leave no setting in it', async () => {
    const { scene, source } = await behindPgBouncer(1);
    const app = await scene.app(source);
    const before = await app.query(SETTINGS);
    const stores = await Promise.all(range(4).map(() => scene.connect({ app })));
    const keys = range(20).map((index) => `job-${index}`);
    const won = [];
    const claim = ({ key, state }) =>
      state.holder ? undefined : (won.push(key), write({ state: heldBy(1, { fenced: true }) }));
    await Promise.all(stores.map((store) => store.change(creating(keys), claim)));
    expect(won.sort((a, b) => keys.indexOf(a) - keys.indexOf(b))).toEqual(keys);

    await stores[0].heartbeat(instance('boot'), 1000);
    expect((await readAll(stores[0])).rows).toHaveLength(20);
    await stores[0].transaction({ key: 'job-0', token: 1, leaseMs: 60_000, assertHeld() {} }, (manager) =>
      manager.query('SELECT 1'),
    );
    expect(await app.query(SETTINGS)).toEqual(before);
  });

  test('a client cut off behind the pooler still loses its row', async () => {
    const { scene, source } = await behindPgBouncer(3);
    const proxy = await scene.proxy();
    proxy.pointAt(source);
    const store = await scene.connect({ source: { port: proxy.port }, deadlineMs: 1000 });
    const { outcome } = await cutOffHolding(store, proxy, 'job');
    expect(await outcome).toMatchObject(UNAVAILABLE);
    await putSoon(await scene.connect({ source }), 'job');
  });
});
