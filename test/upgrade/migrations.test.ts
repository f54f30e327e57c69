import { randomUUID } from 'node:crypto';
import { expect } from '@jest/globals';
import { TaskLockFormat2Migration, TaskLockMigration } from 'nestjs-task-lock';
import { DataSource } from 'typeorm';
import { upgradeSqlFiles } from '../../lib/migration/sql/plain-sql.js';
import type { Cluster } from '../e2e/harness/cluster.mjs';
import { query } from '../e2e/harness/fenced-steps.js';
import type { StoreName, TestStore } from '../e2e/harness/stores.js';
import { waitFor } from '../support/wait.js';
import { HELD, holdKey, HOUR_MS, layoutOf, logsOf, OLD_HOST, SQL_STORES, testUpgrade } from './steps.js';

const VERIFY = { options: { schema: 'verify' } };
const ROW_RIGHTS = 'SELECT, INSERT, UPDATE, DELETE';

async function runMigrations({ database }: TestStore, ...migrations: Function[]) {
  const source = await new DataSource({ ...database, migrations, logger: 'debug' }).initialize();
  await source.runMigrations().finally(() => source.destroy());
}

/** Gives `use` the TypeORM options of a new user with only these rights. SQLite has no users. */
async function asUser(store: TestStore, rights: string, use: (database: object) => Promise<void>) {
  const { type } = store.database;
  if (type === 'better-sqlite3') return use(store.database);
  // Without TLS, mysql2 refuses to send MySQL a password.
  const [username, password] = [`u${randomUUID().slice(0, 8)}`, type === 'mysql' ? '' : randomUUID()];
  // A fresh MariaDB has an anonymous user for localhost, which would win over '%'.
  const accounts = [`${username}@'%'`, `${username}@localhost`];
  const [create, drop] =
    type === 'postgres'
      ? [
          [
            `CREATE USER ${username} PASSWORD '${password}'`,
            'REVOKE CREATE ON SCHEMA public FROM PUBLIC',
            `GRANT ${rights} ON ALL TABLES IN SCHEMA public TO ${username}`,
          ],
          `DROP OWNED BY ${username}; DROP USER ${username}`,
        ]
      : [
          [
            ...accounts.map((it) => `CREATE USER ${it} IDENTIFIED BY '${password}'`),
            `GRANT ${rights} ON * TO ${accounts.join()}`,
          ],
          `DROP USER ${accounts.join()}`,
        ];
  for (const statement of create) await query(store, statement);
  await use({ ...store.database, username, password }).finally(() => query(store, drop));
}

async function startWithHistory(cluster: Cluster) {
  const old = await cluster.start(OLD_HOST);
  await old.call('runExclusive', 'export', { logs: true });
  return old;
}

/** No row has been converted so far, and a boot with no right to run DDL does that. */
async function expectBootToConvert(cluster: Cluster, store: TestStore, more = async (_app: any) => {}) {
  expect((await layoutOf(store)).versions).toEqual(['1', '2']);
  expect(await query(store, 'SELECT name FROM task_config WHERE lock_kind IS NOT NULL')).toEqual([]);
  expect(await query(store, 'SELECT id FROM task_run WHERE expires_at > 0')).toEqual([]);
  await asUser(store, ROW_RIGHTS, async (database) => {
    const app = await cluster.start({ ...VERIFY, database });
    const [run] = await app.manager.history('export');
    expect((await app.manager.getRunLog(run.id)).lines).toMatchObject([{ message: `line of ${run.id}` }]);
    expect(await app.call('runExclusive', 'export')).toMatchObject({ ran: true });
    await more(app);
    await app.kill();
  });
  expect((await layoutOf(store)).versions).toEqual(['2']);
}

testUpgrade(
  "under 'verify' a boot names the migration class, which waits its turn and does only the DDL",
  SQL_STORES,
  async (cluster, store) => {
    const old = await startWithHistory(cluster);
    await runMigrations(store, TaskLockMigration);
    const before = await layoutOf(store);
    expect(before.versions).toEqual(['1']);

    await expect(cluster.start(VERIFY)).rejects.toThrow(
      /are in format 1\..* TaskLockFormat2Migration.*npx nestjs-task-lock migrate/,
    );
    const both = [TaskLockMigration, TaskLockFormat2Migration];
    await expect(runMigrations(store, ...both)).rejects.toThrow(
      'Live instances: "released-1". Nothing has been changed.',
    );
    expect(await layoutOf(store)).toEqual(before);

    await old.terminate();
    await runMigrations(store, ...both);
    await expectBootToConvert(cluster, store);
  },
);

testUpgrade(
  'the second migration class leaves new tables as they are',
  SQL_STORES,
  async (cluster, store) => {
    await runMigrations(store, TaskLockMigration);
    const before = await layoutOf(store);
    await runMigrations(store, TaskLockMigration, TaskLockFormat2Migration);
    expect(await layoutOf(store)).toEqual(before);
    await cluster.start(VERIFY);
    expect(logsOf(cluster).join()).not.toContain('format');
  },
);

const FILES: Partial<Record<StoreName, string>> = { postgres: 'postgresql' };

testUpgrade(
  'the SQL file does only the DDL, and cuts a live older instance off as --force does',
  SQL_STORES,
  async (cluster, store, name) => {
    const old = await startWithHistory(cluster);
    await holdKey(cluster, old, 'stubborn', { leaseMs: 5000, timeoutMs: HOUR_MS });

    const { text } = upgradeSqlFiles().find(
      ({ path }) => path === `dist/sql/${FILES[name] ?? name}-format-2.sql`,
    );
    for (const statement of text.split(';\n').filter(Boolean)) await query(store, statement);
    await expect(old.call('runExclusive', 'export')).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    // The boot comes when the lease is long over, and still has to see that it was live at the cut-off.
    const [row] = await query(store, `SELECT lock_data FROM task_config WHERE name = 'stubborn'`);
    await waitFor(() => Date.now() > JSON.parse(row.lock_data).holder.leaseUntil, 'the lease to end');

    await expectBootToConvert(cluster, store, async (app) => {
      expect(await app.call('runExclusive', 'stubborn')).toEqual(HELD);
      expect(logsOf(cluster, app)).toContainEqual(
        expect.stringContaining('The key "stubborn" stays taken until'),
      );
    });
  },
);

testUpgrade(
  'a user who may not run all of the DDL is told so, and the older release can go on',
  ['mysql', 'mariadb', 'postgres'],
  async (cluster, store, name) => {
    await (await startWithHistory(cluster)).terminate();
    const before = await layoutOf(store);

    // These were enough for an older release to set its tables up.
    await asUser(
      store,
      name === 'postgres' ? 'ALL' : `${ROW_RIGHTS}, CREATE, ALTER, INDEX`,
      async (database) => {
        await expect(cluster.start({ database })).rejects.toThrow(
          /The database user may not .* TaskLockFormat2Migration/,
        );
      },
    );
    expect(await layoutOf(store)).toEqual(before);
  },
);
