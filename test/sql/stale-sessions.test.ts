// A transaction stays open between its fence and its commit. test/e2e/frozen-fence.test.ts does that by SIGSTOP.
import { expect, jest, test } from '@jest/globals';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { mysqlDriver } from '../../lib/stores/sql/database/mysql.driver.js';
import { postgresDriver } from '../../lib/stores/sql/database/postgres.driver.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { openEngine } from '../conformance/open-engine.js';
import { gate } from '../support/gate.js';
import { connectRaw } from '../support/raw-connection.js';
import { describeOn, describeOnPrivate, startPgBouncer, startPrivateServer } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { failure, heldBy, later, put, Scene, SERVERS } from './scene.js';
import { userWithoutDdl } from './user-without-ddl.js';

const LIVE = Date.UTC(3000, 0);
const fenceOf = (key = 'job', token = 1) => ({ key, token, leaseMs: 600_000, assertHeld() {} });
const leasedUntil = (leaseUntil: number) => heldBy(1, { fenced: true, leaseUntil, timeoutAt: LIVE });
const takeOver = (store) =>
  waitFor(async () => (await put(store, 'job', heldBy(2))) === 'done', 'the takeover');

/** The store and the job have one ordinary user. The job's lease is live, and its fence sets a long idle limit. */
async function setUp(server) {
  const scene = await Scene.on(server === 'pgbouncer' ? 'postgres' : server);
  const isPostgres = scene.database.options.type === 'postgres';
  const user = await userWithoutDdl(scene);
  await scene.sql('CREATE TABLE charges (id int PRIMARY KEY)');
  await (await scene.connect()).close();
  let source: object = user;
  if (server === 'pgbouncer') {
    const url = Object.assign(new URL(scene.database.url), user).href;
    const bouncer = await startPgBouncer({ url });
    later(() => bouncer.stop());
    source = { ...user, port: bouncer.port };
  }
  const app = await scene.app(source);
  const store = await scene.connect({ app });
  await put(store, 'job', leasedUntil(LIVE));
  const connect = async (options = {}) => {
    const raw = await connectRaw({ ...scene.database.options, ...source, ...options });
    later(() => raw.close().catch(() => {}));
    const [{ id }] = await raw.query(`SELECT ${isPostgres ? 'pg_backend_pid()' : 'CONNECTION_ID()'} AS id`);
    return { ...raw, id };
  };
  // A run gives the same object to all its transactions.
  const runsFence = fenceOf();
  return {
    scene,
    app,
    store,
    source,
    connect,
    sleep: isPostgres ? 'SELECT pg_sleep(600)' : 'SELECT SLEEP(600)',
    expire: () => put(store, 'job', leasedUntil(0)),
    charges: async () => (await scene.sql('SELECT id FROM charges ORDER BY id')).map(({ id }) => id),
    /** Leaves the transaction open. */
    passFence: async (raw, id: number, fence = runsFence, begin = 'BEGIN') => {
      await raw.query(begin);
      await raw.query(`INSERT INTO charges VALUES (${id})`);
      await store.fenced(fence, (pass) => pass(raw.query));
    },
  };
}

describeOn([...SERVERS, 'pgbouncer'], (server) => {
  test('transactions that were left open are ended once their lease is over, and not before', async () => {
    const { scene, store, connect, passFence, expire, charges } = await setUp(server);
    const [live, ...stale] = [await connect(), await connect(), await connect()];
    await passFence(live, 1);
    expect(await put(store, 'job', heldBy(2))).toBe('busy');
    expect(await store.freeFences(['job'])).toEqual(new Map());
    await live.query('COMMIT');

    for (const [index, raw] of stale.entries()) await passFence(raw, 2 + index);
    await expire();
    await takeOver(store);
    for (const raw of stale) await expect(raw.query('COMMIT')).rejects.toBeDefined();
    expect(await charges()).toEqual([1]);
    await waitFor(() => scene.warnings.length > 0, 'the warning');
    expect(scene.warnings).toEqual([expect.stringMatching(/"job" lost its lease.*sessions \d+, \d+/)]);
  });

  test('so is one that is busy with a statement', async () => {
    const { store, connect, passFence, expire, charges, sleep } = await setUp(server);
    const raw = await connect();
    await passFence(raw, 1);
    const busy = raw.query(sleep).catch(() => {});
    await expire();
    await takeOver(store);
    await busy;
    expect(await charges()).toEqual([]);
  });

  test('and a run.transaction that a subscriber keeps busy after its fence', async () => {
    const { app, store, expire, charges, sleep } = await setUp(server);
    const passed = gate();
    app.subscribers.push({
      beforeTransactionCommit: ({ queryRunner }) => (passed.open(), queryRunner.query(sleep)),
    });
    const work = (manager) => manager.query('INSERT INTO charges VALUES (1)');
    const outcome = store.transaction(fenceOf(), work).catch((error) => error);
    await passed.opened;
    await expire();
    await takeOver(store);
    expect(await outcome).toHaveProperty('message');
    expect(await charges()).toEqual([]);
  });

  test("a connection that has gone on to other work is spared, and so is another task's", async () => {
    const { store, connect, passFence, expire, charges } = await setUp(server);
    const [reused, stale, neighbour] = [await connect(), await connect(), await connect()];
    // This key sorts after the signed rows, so a lock on the gap before its fence would hold up the other two.
    await put(store, 'weekly', leasedUntil(LIVE));
    await passFence(neighbour, 1, fenceOf('weekly'));
    await passFence(reused, 2);
    await passFence(stale, 3);
    await reused.query('COMMIT');
    await reused.query('BEGIN');
    await reused.query('INSERT INTO charges VALUES (4)');
    await expire();
    await takeOver(store);
    for (const raw of [reused, neighbour]) await raw.query('COMMIT');
    expect(await charges()).toEqual([1, 2, 4]);
  });

  test.each(['COMMIT', 'ROLLBACK'])(
    'a %s just before the store would end the session spares it',
    async (ending) => {
      const { store, connect, passFence, expire, charges } = await setUp(server);
      const raw = await connect();
      await passFence(raw, 1);
      await expire();
      const driver: any = server.startsWith('p') ? postgresDriver : mysqlDriver;
      const send = driver.send.bind(driver);
      jest.spyOn(driver, 'send').mockImplementation(async (connection, statements: any) => {
        if (/KILL|pg_terminate_backend/.test(statements.join())) {
          for (const sql of [ending, 'BEGIN', 'INSERT INTO charges VALUES (2)']) await raw.query(sql);
        }
        return send(connection, statements);
      });
      await store.freeFences(['job']);
      await raw.query('COMMIT');
      expect(await charges()).toEqual(ending === 'COMMIT' ? [1, 2] : [2]);
    },
  );
});

describeOn(SERVERS, (server) => {
  test('the transaction of a holder that is cut off is ended', async () => {
    const { scene, store, connect, passFence, expire, charges } = await setUp(server);
    const proxy = await scene.proxy();
    await passFence(await connect({ port: proxy.port }), 1);
    proxy.blackHole();
    await expire();
    await takeOver(store);
    proxy.cut();
    expect(await charges()).toEqual([]);
  });

  test("a stale shard's transaction is ended, and its sibling's commits", async () => {
    const { scene, source, connect, charges } = await setUp(server);
    const engine = await openEngine(new SqlTaskStore(await scene.app(source)), systemClock, { pollMs: 100 });
    later(() => engine.close());
    const connections = [await connect(), await connect()];
    const retried = gate();
    later(retried.open);
    const job = async (run) => {
      const { index } = run.shard;
      if (run.attempt > 1) return retried.open();
      const raw = connections[index];
      await raw.query('BEGIN');
      await raw.query(`INSERT INTO charges VALUES (${index})`);
      await run.fenced((fence) => fence(raw.query));
      if (index === 0) throw new Error('It leaves its transaction open.');
      // PostgreSQL ends a transaction that is silent for a lease.
      let isRetried = false;
      void retried.opened.then(() => (isRetried = true));
      await waitFor(async () => (await raw.query('SELECT 1'), isRetried), "the other shard's retry");
      await raw.query('COMMIT');
    };
    await engine.host(
      'sharded',
      { shards: 2, maxPerInstance: 2, leaseMs: 2000, retries: 1, retryDelayMs: 1 },
      job,
    );
    await engine.control.trigger('sharded');
    await waitFor(async () => (await charges()).length > 0, "the sibling's commit");
    expect(await charges()).toEqual([1]);
  });

  test("health() and commands name another user's session, and the key is free once that is ended", async () => {
    const { scene, source, connect, passFence } = await setUp(server);
    const engine = await openEngine(new SqlTaskStore(await scene.app(source)), systemClock, {
      leaseMs: 3000,
    });
    later(() => engine.close());
    const raw = await connect(await userWithRights(scene, 'SELECT, INSERT, UPDATE'));
    const runs = jest.fn();
    await engine.host('job', {}, runs);
    await passFence(raw, 1);
    await engine.control.trigger('job');
    // The lease ended minutes ago, and the trigger has waited since.
    const state = JSON.parse((await scene.sql('SELECT lock_data FROM task_config'))[0].lock_data);
    state.holder.leaseUntil = state.trigger.notBefore = Date.now() - 300_000;
    await scene.sql(
      `UPDATE task_config SET lock_data = '${JSON.stringify(state)}', lock_wake_at = 0, lock_tidy_at = 0`,
    );

    const command = server === 'postgres' ? `SELECT pg_terminate_backend(${raw.id})` : `KILL ${raw.id}`;
    const named = new RegExp(
      `"job".*fence.*could not end.*${command.replace(/[()]/g, '\\$&')}\\. .*same database user`,
    );
    expect(await engine.control.health()).toEqual({
      ok: false,
      problems: [{ ...failure('OVERDUE', named), key: 'job' }],
    });
    expect((await engine.control.get('job')).problems).toMatchObject([
      failure('OVERDUE', /keeping its fence/),
    ]);
    await expect(engine.control.setPaused('job', true)).rejects.toMatchObject(
      failure('STORE_UNAVAILABLE', named),
    );

    await scene.sql(command);
    await waitFor(() => runs.mock.calls.length > 0, 'the run');
    expect(await engine.control.health()).toEqual({ ok: true, problems: [] });
  });

  test("a lock that is no run's is named, and its session is left alone", async () => {
    const { store, connect, expire } = await setUp(server);
    const raw = await connect();
    await expire();
    await raw.query('BEGIN');
    await raw.query("SELECT * FROM task_fence WHERE name = 'job' FOR UPDATE");
    expect((await store.freeFences(['job'])).get('job')).toEqual({
      isEnding: false,
      message: expect.stringMatching(/fence in task_fence is locked.*cannot tell whose/),
    });
    await raw.query('COMMIT');
    expect(await store.freeFences(['job'])).toEqual(new Map());
  });
});

async function userWithRights(scene: Scene, rights: string) {
  const user = await userWithoutDdl(scene);
  if (scene.database.options.type === 'postgres') {
    await scene.sql(`GRANT ${rights} ON task_fence, charges TO ${user.username}`);
    return user;
  }
  const accounts = `${user.username}@'%', ${user.username}@localhost`;
  await scene.sql(`REVOKE ALL ON * FROM ${accounts}`);
  await scene.sql(`GRANT INSERT ON charges TO ${accounts}`);
  await scene.sql(`GRANT ${rights} ON task_fence TO ${accounts}`);
  return user;
}

describeOn(['mysql', 'mariadb'], (server) => {
  test('committed transactions leave no row and no named lock, and an open one holds up no sweep', async () => {
    const { scene, store, connect, passFence } = await setUp(server);
    const [open, raw] = [await connect(), await connect()];
    const names = async () => (await scene.sql('SELECT name FROM task_fence')).map(({ name }) => name);
    await passFence(open, 1);
    await passFence(raw, 2);
    await raw.query('COMMIT');
    await waitFor(async () => (await names()).length === 1, 'the sweep');
    await open.query('COMMIT');
    await store.fenced(fenceOf(), (pass) => raw.transaction(() => pass(raw.query)));
    await store.close();
    expect(await names()).toEqual(['job']);
    expect(await raw.query('SELECT RELEASE_ALL_LOCKS() AS locks')).toEqual([{ locks: 0 }]);
  });

  test('a transaction that may not sign is still fenced, and the missing right is named', async () => {
    const { scene, store, connect, passFence, expire, charges } = await setUp(server);
    const readOnly = await connect();
    await readOnly.query('START TRANSACTION READ ONLY');
    await store.fenced(fenceOf(), (pass) => pass(readOnly.query));
    await readOnly.query('COMMIT');

    const user = await userWithRights(scene, 'SELECT');
    const raw = await connect(user);
    await passFence(raw, 1);
    await expire();
    expect((await store.freeFences(['job'])).get('job').message).toMatch(/may INSERT into task_fence/);
    await raw.query('COMMIT');
    expect(await charges()).toEqual([1]);
  });
});

describeOnPrivate(['mysql', 'mariadb'], (name) => {
  test('a transaction that outlives a restart does not cost the session that now has its id', async () => {
    const server = await startPrivateServer(name);
    later(() => server.dispose());
    const database = await server.createDatabase();
    const { store, connect, passFence, expire } = await setUp({ ...database, drop: async () => {} });
    // Its id has to be above those that the pools take after the restart.
    let raw = await connect();
    while (raw.id < 50) raw = await connect();
    // A prepared transaction stays for good, where a large one stays for as long as its rollback takes.
    await passFence(raw, 1, fenceOf(), "XA START 'a'");
    for (const sql of ["XA END 'a'", "XA PREPARE 'a'"]) await raw.query(sql);
    await expire();
    await raw.close();
    await server.restart();

    let heir = await connect();
    while (heir.id < raw.id) heir = await connect();
    expect(heir.id).toBe(raw.id);
    await heir.query('BEGIN');
    // The server has not kept the shared lock on the fence.
    await heir.query("SELECT * FROM task_fence WHERE name = 'job' LOCK IN SHARE MODE");
    await waitFor(async () => (await store.freeFences(['job']).catch(() => undefined))?.has('job'), 'a try');
    await heir.query('COMMIT');
  });
});
