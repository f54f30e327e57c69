import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { DataSource } from 'typeorm';
import { WorkerPool } from '../../lib/pool/worker-pool.js';
import { createDatabase, describeOn, type TestDatabase } from '../support/servers.js';
import { CANCELLED, range, settle, startRun } from './in-run.js';

const ROWS = 5000;

describeOn(['mysql', 'postgres'], (server) => {
  const pool = new WorkerPool();
  let database: TestDatabase;
  let dataSource: DataSource;
  const stream = (column = 'id') =>
    dataSource.createQueryBuilder().select(column).from('item', 'item').orderBy('id').stream();

  beforeAll(async () => {
    database = await createDatabase(server);
    // With one connection, a stream that keeps it makes the next query hang.
    dataSource = await new DataSource({ ...database.options, poolSize: 1 } as any).initialize();
    await dataSource.query('CREATE TABLE item (id integer PRIMARY KEY)');
    await dataSource.query(
      `INSERT INTO item VALUES ${range(ROWS)
        .map((id) => `(${id})`)
        .join()}`,
    );
  });

  afterAll(async () => {
    await dataSource.destroy();
    await database.drop();
  });

  const expectConnectionBack = async () =>
    expect(await dataSource.query('SELECT id FROM item WHERE id = 7')).toEqual([{ id: 7 }]);

  test('every row of a stream is tried once', async () => {
    const seen = [];
    await pool.forEach<any>(await stream(), async ({ id }) => seen.push(id));
    expect(seen).toEqual(range(ROWS));
    await expectConnectionBack();
  });

  test('an abort in the middle gives the connection back', async () => {
    const { result, cancel } = startRun(async () =>
      pool.forEach<any>(await stream(), ({ id }) => (id === 50 ? cancel() : settle())),
    );
    expect(await result).toMatchObject({ failure: { error: CANCELLED }, items: { succeeded: 51 } });
    await expectConnectionBack();
  });

  test('so does an abort before the first row', async () => {
    const signal = AbortSignal.abort('early');
    await expect(pool.forEach(await stream(), () => {}, { signal })).rejects.toBe('early');
    await expectConnectionBack();
  });

  test("a query that fails rejects with the server's error", async () => {
    await expect(pool.forEach(await stream('missing'), () => {})).rejects.toMatchObject({
      message: expect.stringContaining('missing'),
    });
    await expectConnectionBack();
  });
});
