// Transactions of the app's own, which must neither hide a lock nor undo one.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { DataSource, EntitySchema } from 'typeorm';
import transactional from 'typeorm-transactional';
import { creating, historyOf, range, record, write } from '../conformance/harness.js';
import { readAll } from '../support/read-all.js';
import { describeOn } from '../support/servers.js';
import { DATABASES, failure, heldBy, later, put, rowOf, Scene, SERVERS } from './scene.js';

describeOn(SERVERS, (server) => {
  test('a lock taken inside a typeorm-transactional transaction is seen at once, and outlives its rollback', async () => {
    const scene = await Scene.on(server);
    await scene.sql('CREATE TABLE notes (id int)');
    transactional.initializeTransactionalContext({
      storageDriver: transactional.StorageDriver.ASYNC_LOCAL_STORAGE,
    });
    const app = transactional.addTransactionalDataSource(await scene.app());
    later(() => transactional.deleteDataSourceByName('default'));
    const [store, other] = [await scene.connect({ app }), await scene.connect()];

    const rolledBack = transactional.runInTransaction(async () => {
      await app.query('INSERT INTO notes VALUES (1)');
      await put(store, 'job', heldBy(1), { records: [record('job', 1)] });
      expect((await rowOf(other, 'job')).state.holder).toBeDefined();
      throw new Error('roll back');
    });
    await expect(rolledBack).rejects.toThrow('roll back');
    expect(await scene.sql('SELECT * FROM notes')).toEqual([]);
    expect(await historyOf(other, 'job', 5)).toHaveLength(1);
  });
});

describeOn(DATABASES, (server) => {
  test("typeorm-transactional does not lead the repositories of run.transaction's manager past the fence", async () => {
    const scene = await Scene.on(server);
    await scene.sql('CREATE TABLE notes (id int PRIMARY KEY)');
    const Note = new EntitySchema({ name: 'notes', columns: { id: { type: 'int', primary: true } } });
    transactional.initializeTransactionalContext({
      storageDriver: transactional.StorageDriver.ASYNC_LOCAL_STORAGE,
    });
    const app = transactional.addTransactionalDataSource(await scene.app({ entities: [Note] }));
    later(() => transactional.deleteDataSourceByName('default'));
    const store = await scene.connect({ app });
    await put(store, 'job', heldBy(1, { fenced: true }));
    const note = (id: number, isDeclined: boolean) =>
      store
        .transaction({ key: 'job', token: 1, leaseMs: 60_000, assertHeld: () => {} }, async (manager) => {
          await manager.getRepository(Note).insert({ id });
          await manager.withRepository(app.getRepository(Note)).save({ id: id + 1 });
          if (isDeclined) throw new Error('declined');
        })
        .catch((error) => error.message);

    expect(await note(10, true)).toBe('declined');
    // SQLite has no second connection to wait on.
    if (server !== 'sqlite')
      expect(await transactional.runInTransaction(() => note(20, true))).toBe('declined');
    await note(30, false);
    expect(await scene.sql('SELECT id FROM notes ORDER BY id')).toEqual([{ id: 30 }, { id: 31 }]);
  });
});

describe.each([
  ['a file', {}],
  ['a file with a write-ahead log', { enableWAL: true }],
  ['memory', { database: ':memory:' }],
])('SQLite in %s', (_, source) => {
  async function duringAppTransaction(deadlineMs?: number) {
    const scene = await Scene.on('sqlite');

    const app = await scene.app({ ...source, timeout: 11_000 });
    await app.query('CREATE TABLE notes (id int)');
    const store = await scene.connect({ app, deadlineMs });
    const runner = app.createQueryRunner();
    await runner.startTransaction();
    await runner.query('INSERT INTO notes VALUES (1)');
    return { app, store, runner };
  }

  test("ten keys wait for the app's transaction without a stall, and its rollback undoes none", async () => {
    const { app, store, runner } = await duringAppTransaction();
    const claims = Promise.all(range(10).map((index) => put(store, `job-${index}`, heldBy(1))));
    await nextTurn();
    await runner.rollbackTransaction();
    expect(await claims).toEqual(range(10).map(() => 'done'));
    expect((await readAll(store)).rows.filter(({ state }) => state.holder)).toHaveLength(10);
    expect(await app.query('SELECT * FROM notes')).toEqual([]);
    expect(await app.query('PRAGMA busy_timeout')).toEqual([{ timeout: 11_000 }]);
  });

  test('a transaction that stays open makes a change busy, and is not disturbed', async () => {
    const { app, store, runner } = await duringAppTransaction(100);
    expect(await store.change(creating(['job']), () => write())).toEqual(['busy']);
    await runner.commitTransaction();
    expect(await app.query('SELECT * FROM notes')).toEqual([{ id: 1 }]);
  });
});

test("with a write-ahead log, a change lets the app's short transaction finish, and not its long one", async () => {
  const scene = await Scene.on('sqlite');
  const app = await scene.app({ enableWAL: true });
  await app.query('CREATE TABLE notes (id int)');
  const [patient, hurried] = [await scene.connect({ app }), await scene.connect({ app, deadlineMs: 100 })];
  let claim;
  await app.transaction(async (manager) => {
    await manager.query('SELECT * FROM notes');
    claim = put(patient, 'job', heldBy(1));
    await nextTurn();
    await manager.query('INSERT INTO notes VALUES (1)');
  });
  expect(await claim).toBe('done');

  await app.transaction(async (manager) => {
    await manager.query('SELECT * FROM notes');
    expect(await put(hurried, 'job', heldBy(2))).toBe('done');
  });
});

test("a change waits for another connection's write lock without blocking the event loop", async () => {
  const scene = await Scene.on('sqlite');
  // If the driver waited for the lock, it would block the event loop until the change had given up.
  const store = await scene.connect({ source: { timeout: 11_000 } });
  const endTransaction = await scene.openTransaction('DELETE FROM task_lock_instance');
  const claim = put(store, 'job', heldBy(1));
  await nextTurn();
  await endTransaction();
  expect(await claim).toBe('done');
});

test('SQLite in memory must exist before the store, and outlives it', async () => {
  const scene = await Scene.on('sqlite');
  const app = new DataSource({ type: 'better-sqlite3', database: ':memory:' });
  await expect(scene.connect({ app })).rejects.toMatchObject(
    failure('INVALID_OPTION', /initialize\(\) first/),
  );
  await app.initialize();
  later(() => app.destroy());
  await (await scene.connect({ app })).close();
  expect(await app.query('SELECT version FROM task_format')).toEqual([{ version: 2 }]);
});
