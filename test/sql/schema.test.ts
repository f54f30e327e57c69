import { expect, test } from '@jest/globals';
import { DataSource, EntitySchema } from 'typeorm';
import { detectDialect } from '../../lib/stores/sql/dialects/detect-dialect.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { TaskLockMigration } from '../../lib/migration/typeorm-migrations.js';
import { range } from '../conformance/harness.js';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { javaTable } from './java-scheduler.js';
import { DATABASES, failure, heldBy, put, rowOf, Scene, SERVERS } from './scene.js';
import { userWithoutDdl } from './user-without-ddl.js';

const missing = (table: RegExp) => ({ message: expect.stringMatching(table) });

class BillingTasks1800000000000 extends TaskLockMigration {
  constructor() {
    super({ tablePrefix: 'Billing_' });
  }
}

describeOn(DATABASES, (server) => {
  test.each(['an empty database', "Java's table"])('eight instances boot together on %s', async (start) => {
    const scene = await Scene.on(server);
    if (start !== 'an empty database') await scene.sql(javaTable(server));
    const stores = await Promise.all(range(8).map(() => scene.connect({ legacyTimeZone: 'UTC' })));
    await put(stores[0], 'job', heldBy(1));
    expect((await rowOf(stores[7], 'job')).state.sequence).toBe(1);
    expect(await scene.sql('SELECT version FROM task_format')).toEqual([{ version: 2 }]);
  });

  test('a boot finishes what an interrupted one began', async () => {
    const scene = await Scene.on(server);
    await put(await scene.connect(), 'job', heldBy(1));
    await scene.sql('DROP TABLE task_fence');
    await scene.sql('DELETE FROM task_format');
    await scene.sql(`DROP INDEX task_run_ttl ${server.startsWith('m') ? 'ON task_run' : ''}`);
    const lacking = /lacks the index task_run_ttl; the table task_fence; the version/;
    await expect(scene.connect({ schema: 'verify' })).rejects.toMatchObject(failure('BAD_SCHEMA', lacking));
    await scene.connect();
    expect((await rowOf(await scene.connect({ schema: 'verify' }), 'job')).state.sequence).toBe(1);
  });

  test("'verify' makes no table, and accepts those of the migration", async () => {
    const scene = await Scene.on(server);
    await expect(scene.connect({ schema: 'verify' })).rejects.toMatchObject(
      failure('BAD_SCHEMA', /lacks the table task_config.*TaskLockMigration/),
    );
    await expect(scene.sql('SELECT * FROM task_config')).rejects.toMatchObject(missing(/task_config/));

    const app = await scene.app({ migrations: [TaskLockMigration, BillingTasks1800000000000] });
    expect(await app.runMigrations()).toHaveLength(2);
    const plain = await scene.connect({ schema: 'verify' });
    const billing = await scene.connect({ schema: 'verify', tablePrefix: 'Billing_' });
    expect(await put(billing, 'job', heldBy(1))).toBe('done');
    expect(await rowOf(plain, 'job')).toBeUndefined();
  });

  test("undoing the migration leaves Java's table as it was", async () => {
    const scene = await Scene.on(server);
    await scene.sql(javaTable(server));
    await scene.sql(`INSERT INTO task_config (name, value) VALUES ('mail.host', 'smtp')`);
    const app = await scene.app({ migrations: [TaskLockMigration] });
    await app.runMigrations();
    await scene.connect({ legacyTimeZone: 'UTC', schema: 'verify' });
    await app.undoLastMigration();
    expect(await app.query('SELECT * FROM task_config')).toEqual([
      { name: 'mail.host', value: 'smtp', time: null, yn: 1 },
    ]);
    await expect(app.query('SELECT * FROM task_run')).rejects.toMatchObject(missing(/task_run/));
  });

  test.each([
    ['no primary key', javaTable(server).replace('PRIMARY KEY', ''), /no primary key.*Make \(name\)/],
    [
      'a wider primary key',
      javaTable(server, { more: ', PRIMARY KEY (name, yn)' }).replace('NOT NULL PRIMARY KEY', 'NOT NULL'),
      /has the primary key \((name, yn|yn, name)\)/,
    ],
    [
      "another program's task_run",
      'CREATE TABLE task_run (id int PRIMARY KEY)',
      /task_run has no column name.*tablePrefix/,
    ],
  ])('the boot fails, and adds nothing, with %s', async (_, table, message) => {
    const scene = await Scene.on(server);
    await scene.sql(table);
    await expect(scene.connect()).rejects.toMatchObject(failure('BAD_SCHEMA', message));
    await expect(scene.sql('SELECT * FROM task_fence')).rejects.toMatchObject(missing(/task_fence/));
  });

  test('the boot fails on a newer format', async () => {
    const scene = await Scene.on(server);
    await scene.connect();
    await scene.sql('INSERT INTO task_format (version) VALUES (3)');
    await expect(scene.connect()).rejects.toMatchObject(
      failure('BAD_SCHEMA', /format 3.*Upgrade the package/),
    );
  });
});

describeOn(SERVERS, (server) => {
  test("adoption waits out an open transaction without holding up Java's queries", async () => {
    const scene = await Scene.on(server);
    await scene.sql(javaTable(server));
    const endTransaction = await scene.openTransaction('SELECT * FROM task_config');
    const booting = scene.connect({ deadlineMs: 1000, legacyTimeZone: 'UTC' });
    const waiting =
      server === 'postgres'
        ? `SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`
        : `SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE '%metadata lock'`;
    await waitFor(async () => (await scene.sql(waiting)).length > 0, 'the ALTER to queue');
    // This queues behind the ALTER, and gets through only if that gives way.
    await scene.sql('SELECT * FROM task_config');
    await endTransaction();
    await expect(booting).resolves.toBeDefined();
  });

  test('a user without DDL rights is sent to the migration, and needs none after it', async () => {
    const scene = await Scene.on(server);
    const source = await userWithoutDdl(scene);
    await expect(scene.connect({ source })).rejects.toMatchObject(
      failure('BAD_SCHEMA', /may not.*TaskLockMigration/),
    );
    await (await scene.app({ migrations: [TaskLockMigration] })).runMigrations();
    expect(await put(await scene.connect({ source }), 'job', heldBy(1, { fenced: true }))).toBe('done');
  });

  test("the boot fails on another program's column that has the name of one of ours", async () => {
    const scene = await Scene.on(server);
    await scene.sql(javaTable(server, { more: ', lock_time varchar(20)' }));
    await expect(scene.connect()).rejects.toMatchObject(
      failure('BAD_SCHEMA', /column lock_time.*tablePrefix/),
    );
  });

  test('the boot fails on a time column that holds no time', async () => {
    const scene = await Scene.on(server);
    await scene.sql(javaTable(server).replace(/time \w+ NULL/, 'time bigint'));
    await expect(scene.connect()).rejects.toMatchObject(failure('BAD_SCHEMA', /column time of type/));
  });
});

describeOn(['mysql', 'mariadb'], (server) => {
  test('the boot fails on MyISAM', async () => {
    const scene = await Scene.on(server);
    await scene.sql(`${javaTable(server)} ENGINE=MyISAM`);
    await expect(scene.connect()).rejects.toMatchObject(failure('BAD_SCHEMA', /MyISAM.*ENGINE=InnoDB/));
  });

  test("either server works under the other's type", async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect({ source: { type: server === 'mysql' ? 'mariadb' : 'mysql' } });
    expect(await put(store, 'job', heldBy(1))).toBe('done');
  });
});

describeOn(['postgres'], (server) => {
  test("the tables go into the DataSource's schema", async () => {
    const scene = await Scene.on(server);
    await scene.sql('CREATE SCHEMA "My App"');
    await put(await scene.connect({ source: { schema: 'My App' } }), 'job', heldBy(1, { fenced: true }));
    expect(await scene.sql('SELECT name FROM "My App".task_config')).toEqual([{ name: 'job' }]);
    await expect(scene.sql('SELECT * FROM public.task_config')).rejects.toThrow(/does not exist/);
  });
});

test('an entity that would drop our columns is refused with synchronize, and warned of without', async () => {
  const scene = await Scene.on('sqlite');
  await scene.connect();
  const entities = (synchronize?: boolean) => [
    new EntitySchema<any>({
      name: 'Config',
      tableName: 'task_config',
      synchronize,
      columns: { name: { type: String, primary: true } },
    }),
  ];
  await scene.connect({ app: await scene.app({ entities: entities(false), synchronize: true }) });
  expect(scene.warnings).toEqual([]);
  await scene.connect({ app: await scene.app({ entities: entities() }) });
  expect(scene.warnings).toEqual([expect.stringMatching(/entity Config.*generated migration/)]);
  await expect(
    scene.connect({ app: await scene.app({ entities: entities(), synchronize: true }) }),
  ).rejects.toMatchObject(failure('BAD_SCHEMA', /entity Config.*synchronize: false/));
});

test.each(
  [
    ['mysql', '5.7.44-log', /MySQL 5.7.44-log.*8.0.17 or newer/],
    ['mysql', '8.0.9', /8.0.17 or newer/],
    ['mysql', '10.5.27-MariaDB-ubu2004', /MariaDB 10.6 or newer/],
    ['postgres', '9.6.24', /PostgreSQL 13 or newer/],
    ['postgres', '12.22 (Debian 12.22-1)', /PostgreSQL 13 or newer/],
    ['postgres', '15.1', /encoding LATIN1/, 'LATIN1'],
  ].map(([type, version, message, encoding]) => ({ type, version, message, encoding })) as any[],
)('$type $version is refused with the remedy', ({ type, version, message, encoding }) => {
  expect(() => detect(type, { version, encoding })).toThrow(message);
});

test.each([
  ['mysql', '8.0.17', 'MySQL'],
  ['mysql', '9.6.0-commercial', 'MySQL'],
  ['mysql', '10.11.6-MariaDB-0+deb12u1', 'MariaDB'],
  ['postgres', '13.0', 'PostgreSQL'],
  ['postgres', '18beta1', 'PostgreSQL'],
])('%s %s is accepted', (type, version, product) => {
  expect(detect(type, { version })).toMatchObject({ product });
});

function detect(type, answer) {
  const script = detectDialect(type);
  script.next([]);
  return script.next([{ rows: [answer], affected: 0 }]).value;
}

test.each([
  [{ tablePrefix: 'my-app.' }, /tablePrefix is "my-app\."/],
  [{ tablePrefix: 'x'.repeat(41) }, /at most 40/],
  [{ tablePrefix: 7 }, /tablePrefix is 7/],
  [{ schema: 'public' }, /schema is "public".*'auto' or 'verify'/],
  [{ legacyTimeZone: 'Mars/Olympus' }, /legacyTimeZone.*Mars\/Olympus/],
])('the option %j is refused', (options: object, message) => {
  const app = new DataSource({ type: 'better-sqlite3', database: ':memory:' });
  expect(() => new SqlTaskStore(app, options)).toThrow(message);
});

test('another driver is refused, with those that work', () => {
  const app = { options: { type: 'mssql' } } as DataSource;
  expect(() => new SqlTaskStore(app)).toThrow(/"mssql".*mysql, mariadb, postgres, better-sqlite3/);
});
