// What an app sets for its own queries must not change the store's.
import { expect, jest, test } from '@jest/globals';
import mysql2 from 'mysql2';
import pg from 'pg';
import { DataSource } from 'typeorm';
import { mysqlDriver } from '../../lib/stores/sql/database/mysql.driver.js';
import { failure, later, Scene } from '../sql/scene.js';
import { instance } from '../conformance/harness.js';
import { describeOn } from '../support/servers.js';
import { boot, bootFailure } from './app.js';

const KEY = `任务 😀 it's ? :a`;

/** The DataSource stays closed, since some of these options break TypeORM's own queries. */
async function expectToWork(scene: Scene, source: object) {
  const dataSource = new DataSource({ ...scene.database.options, ...source } as any);
  const { locks, manager } = await boot({ dataSource });
  const before = Date.now();
  await locks.runExclusive(KEY, async (run) => run.setResult({ key: KEY }));
  await manager.pause(KEY);
  expect(await manager.get(KEY)).toMatchObject({ key: KEY, paused: true });
  const [record] = await manager.history(KEY);
  expect(record).toMatchObject({ status: 'succeeded', result: { key: KEY } });
  expect(Math.abs(record.startedAt.getTime() - before)).toBeLessThan(60_000);
}

describeOn(['mysql', 'mariadb'], (server) => {
  test.each([
    { flags: ['-MULTI_STATEMENTS', '-MULTI_RESULTS'] },
    { extra: { flags: '-found_rows, -multi_statements' } },
    { multipleStatements: false, supportBigNumbers: false, bigNumberStrings: false, dateStrings: true },
    { extra: { nestTables: true, typeCast: false, decimalNumbers: true, charsetNumber: 8, compress: true } },
    { poolSize: 1, extra: { connectionLimit: 1, maxIdle: 0, idleTimeout: 1, waitForConnections: false } },
  ])('the store works under %j', async (source) => expectToWork(await Scene.on(server), source));

  test('and under options in the parameters of extra.uri', async () => {
    const scene = await Scene.on(server);
    const uri = `${scene.database.url}?rowsAsArray=true&nestTables=true&typeCast=false&flags=-MULTI_STATEMENTS`;
    await expectToWork(scene, { extra: { uri } });
  });

  test('without FOUND_ROWS, a heartbeat that changes nothing still finds its row', async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect({ source: { flags: ['-FOUND_ROWS'] } });
    // Stops the session's clock, as when two heartbeats come in one millisecond.
    const send = mysqlDriver.send.bind(mysqlDriver);
    jest
      .spyOn(mysqlDriver, 'send')
      .mockImplementation(async (raw, statements) =>
        (await send(raw, ['SET timestamp = 1e9', ...statements])).slice(1),
      );
    expect([await store.heartbeat(instance('a'), 1000), await store.heartbeat(instance('a'), 1000)]).toEqual([
      false,
      true,
    ]);
  });

  test("a driver that wraps mysql2 is used, and the package mysql's is refused by name", async () => {
    const scene = await Scene.on(server);
    const createPool = jest.fn((options: any) => mysql2.createPool(options));
    await expectToWork(scene, { driver: { createPool } });
    expect(createPool).toHaveBeenCalled();
    const driver = { createPool, createConnection() {}, createPoolCluster() {}, createQuery() {} };
    const error = await bootFailure({
      dataSource: new DataSource({ ...scene.database.options, driver } as any),
    });
    expect(error).toMatchObject(failure('UNSUPPORTED', /npm install mysql2.*driver option/));
  });
});

describeOn(['postgres'], (server) => {
  test.each([
    { extra: { binary: true, client_encoding: 'LATIN1', pipeline: true } },
    { extra: { options: '-c client_encoding=LATIN1 -c extra_float_digits=-15 -c datestyle=German' } },
    { poolSize: 1, extra: { max: 1, maxUses: 1, idleTimeoutMillis: 1, allowExitOnIdle: true } },
  ])('the store works under %j', async (source) => expectToWork(await Scene.on(server), source));

  test('and under type parsers that are set for the whole process', async () => {
    const scene = await Scene.on(server);
    const { INT4, INT8, FLOAT8, TEXT, VARCHAR } = pg.types.builtins;
    for (const oid of [INT4, INT8, FLOAT8, TEXT, VARCHAR]) {
      const parser = pg.types.getTypeParser(oid);
      later(() => pg.types.setTypeParser(oid, parser));
      pg.types.setTypeParser(oid, (text) => ({ text }));
    }
    await expectToWork(scene, {});
  });
});

test('the store works on SQLite when integers come as BigInt', async () => {
  await expectToWork(await Scene.on('sqlite'), {
    prepareDatabase: (database) => database.defaultSafeIntegers(),
  });
});
