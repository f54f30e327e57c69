// `dataSource` as connection options, in apps that have no DataSource.
import { randomBytes } from 'node:crypto';
import { relative } from 'node:path';
import { expect, jest, test } from '@jest/globals';
import pg from 'pg';
import { EntitySchema } from 'typeorm';
import { LAST_RESORT_CONNECT_MS } from '../../lib/stores/sql/database/driver.js';
import { DATABASES, failure, later, Scene, SERVERS } from '../sql/scene.js';
import { freePort } from '../support/launchers/index.mjs';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { boot, bootFailure, typeOf } from './app.js';

describeOn(DATABASES, (server) => {
  test('the options keep the locks, run.transaction has their entities, and none of their DDL runs', async () => {
    const scene = await Scene.on(server);
    await scene.sql('CREATE TABLE invoice (id int PRIMARY KEY, note int)');
    await scene.sql('INSERT INTO invoice VALUES (1, 7)');
    const Invoice = new EntitySchema({ name: 'invoice', columns: { id: { type: 'int', primary: true } } });
    const dataSource = {
      ...scene.database.options,
      entities: [Invoice],
      synchronize: true,
      dropSchema: true,
    };
    const { inTransaction } = await boot({ dataSource });
    await inTransaction((manager) => manager.insert(Invoice, { id: 2 }));
    expect(await scene.sql('SELECT id, note FROM invoice ORDER BY id')).toEqual([
      { id: 1, note: 7 },
      { id: 2, note: null },
    ]);
    expect(await scene.sql('SELECT name FROM task_config')).toEqual([{ name: 'job' }]);
  });
});

describeOn(SERVERS, (server) => {
  const type = typeOf(server);

  async function proxied(query = '') {
    const scene = await Scene.on(server);
    const proxy = await scene.proxy();
    return { scene, proxy, dataSource: { type, url: `${proxy.reroute(scene.database.url)}${query}` } };
  }

  test('the pool of run.transaction opens at its first use, keeps to connection_limit, and closes with the app', async () => {
    const { proxy, dataSource } = await proxied(
      '?connection_limit=1&pool_timeout=9&connect_timeout=5&pgbouncer=true',
    );
    const { app, locks, inTransaction } = await boot({ dataSource, connections: 2 });
    await locks.runExclusive('job', async () => {});
    expect(proxy.connections).toBe(2);
    await Promise.all(
      ['a', 'b', 'c'].map((key) => inTransaction((manager) => manager.query('SELECT 1'), key)),
    );
    expect(proxy.connections).toBe(3);
    await app.close();
    await waitFor(() => proxy.connections === 0);
  });

  test('a pool that could not open is tried again by the next transaction', async () => {
    const { scene, proxy, dataSource } = await proxied();
    const { locks } = await boot({ dataSource });
    let outcome;
    await locks.runExclusive('job', async (run) => {
      proxy.pointAt({ port: await freePort() });
      await expect(run.transaction(async () => 1)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
      proxy.pointAt(scene.database.url);
      outcome = await run.transaction(async () => 2);
    });
    expect(outcome).toBe(2);
  });

  test('a boot that fails leaves no connection', async () => {
    const { proxy, dataSource } = await proxied();
    const entities = [new EntitySchema({ name: 'a', columns: { id: { type: 'int', primary: true } } })];
    const error = await bootFailure({ dataSource: { ...dataSource, entities }, schema: 'verify' });
    expect(error.code).toBe('BAD_SCHEMA');
    await waitFor(() => proxy.connections === 0);
  });

  test('an option beside the URL fills in the host that the URL leaves out', async () => {
    const { url, options } = (await Scene.on(server)).database;
    const { host } = options as any;
    const dataSource = { type, url: url.replace(`@${host}:`, '@:'), host };
    const { inTransaction } = await boot({ dataSource });
    expect(await inTransaction(async (manager) => manager.connection.options.host)).toBe(host);
  });

  test("a URL's user, password and database are percent-decoded", async () => {
    const scene = await Scene.on(server);
    const name = `u${randomBytes(4).toString('hex')}`;
    const [user, password] = [`${name}@é`, 's3cr/?#@:%41 +et99'];
    const { host, port, database } = scene.database.options as any;
    if (server === 'postgres') {
      await scene.sql(`CREATE ROLE "${user}" SUPERUSER LOGIN PASSWORD '${password}'`);
    } else {
      await scene.sql(`CREATE USER '${user}'@'${host}' IDENTIFIED BY '${password}'`);
      await scene.sql(`GRANT ALL ON ${database}.* TO '${user}'@'${host}'`);
    }
    later(async () => {
      if (server === 'postgres') await scene.sql(`DROP OWNED BY "${user}"`);
      await scene.sql(server === 'postgres' ? `DROP ROLE "${user}"` : `DROP USER '${user}'@'${host}'`);
    });
    const query = server === 'mysql' ? '?allowPublicKeyRetrieval=true' : '';
    const urlWith = (secret: string) =>
      ` ${type}://${encodeURIComponent(user)}:${encodeURIComponent(secret)}@${host}:${port}/${database.replace('_', '%5F')}${query}\n`;
    const { inTransaction } = await boot({ dataSource: { type, url: urlWith(password) } });
    const [{ who }] = await inTransaction((manager) => manager.query('SELECT CURRENT_USER AS who'));
    expect(who).toContain(user);
    // The shared PostgreSQL asks for no password. tls.test.ts has one that does.
    if (server === 'postgres') return;
    const error = await bootFailure({ dataSource: { type, url: urlWith(`${password}!`) } });
    expect(error).toMatchObject(failure('STORE_UNAVAILABLE', /Access denied/));
  });
});

describeOn(['postgres'], (server) => {
  test('?schema= holds the tables, and is where run.transaction looks for the app’s', async () => {
    const scene = await Scene.on(server);
    await scene.sql('CREATE SCHEMA "My Shop"; CREATE TABLE "My Shop".invoice AS SELECT 5 AS id');
    const url = `${scene.database.url}?schema=My%20Shop&application_name=shop&options=-c%20work_mem%3D5MB`;
    const { inTransaction } = await boot({ dataSource: { type: 'postgres', url } });
    const sql = `SELECT id, current_setting('application_name') AS app, current_setting('work_mem') AS memory FROM invoice`;
    expect(await inTransaction((manager) => manager.query(sql))).toEqual([
      { id: 5, app: 'shop', memory: '5MB' },
    ]);
    expect(await scene.sql(`SELECT schemaname FROM pg_tables WHERE tablename = 'task_config'`)).toEqual([
      { schemaname: 'My Shop' },
    ]);
  });

  test.each([
    [{ connectTimeoutMS: 70_000 }, 70_000],
    [{ extra: { connectionTimeoutMillis: 70_000 } }, 70_000],
    [{}, LAST_RESORT_CONNECT_MS],
  ])('under %j, run.transaction waits %d ms for a free connection', async (given, waitMs) => {
    const { url } = (await Scene.on(server)).database;
    const { inTransaction } = await boot({ dataSource: { type: 'postgres', url, ...given } });
    const pool = await inTransaction(async (manager) => manager.connection.driver.master);
    expect(pool.options.connectionTimeoutMillis).toBe(waitMs);
  });

  // No pooler is there, so the server greets with its real process id, as Supavisor can by chance.
  test.each([
    ['pgbouncer=true', false],
    ['supa=base-pooler.x', false],
    ['workaround=supabase-pooler.vercel', false],
    ['pgbouncer=false', true],
    ['', true],
  ])('under ?%s the store changes its sessions: %s', async (query, expected) => {
    const { url } = (await Scene.on(server)).database;
    const send = jest.spyOn(pg.Client.prototype, 'query');
    const { inTransaction } = await boot({ dataSource: { type: 'postgres', url: `${url}?${query}` } });
    await inTransaction((manager) => manager.query('SELECT 1'));
    const sent = send.mock.calls.map(([sql]: any[]) => sql.text ?? sql);
    const lasting = sent.filter((sql) => /^(SET (?!LOCAL|TRANSACTION)|PREPARE)/m.test(sql));
    expect(lasting.length > 0).toBe(expected);
  });

  test('a ?schema= that does not exist is named', async () => {
    const { url } = (await Scene.on(server)).database;
    const error = await bootFailure({ dataSource: { type: 'postgres', url: `${url}?schema=shop` } });
    expect(error.message).toMatch(/schema "shop" does not exist/);
  });
});

test("SQLite takes Prisma's file: URL, and a database in memory", async () => {
  const scene = await Scene.on('sqlite');
  const url = `file:./${relative('.', String(scene.database.options.database))}?connection_limit=1`;
  for (const address of [{ url }, { database: url }, { database: ':memory:' }]) {
    const { inTransaction } = await boot({ dataSource: { type: 'better-sqlite3', ...address } });
    expect(await inTransaction((manager) => manager.query('SELECT name FROM task_config'))).toEqual([
      { name: 'job' },
    ]);
  }
  expect(await scene.sql('SELECT id FROM task_run')).toHaveLength(2);
});
