// What tests do with the app in fenced.app.ts.
import { DataSource } from 'typeorm';
import { runSql } from '../../support/servers.js';
import type { TestStore } from './stores.js';

export const fixture = 'test/e2e/fixtures/fenced.app.ts';

/** SQLite has only one. */
export const levelsOf = (store: string) =>
  store === 'sqlite' ? ['SERIALIZABLE'] : ['READ COMMITTED', 'REPEATABLE READ'];

/** On a connection of the test's own, since the instances may be frozen. */
export async function query({ url, database }: TestStore, sql: string): Promise<any[]> {
  if (database.type !== 'better-sqlite3') return runSql(url, sql);
  const source = await new DataSource(database).initialize();
  return source.query(sql).finally(() => source.destroy());
}

/** Makes the table, and gives a way to read it as `<id> <instance>`. */
export async function createCharges(store: TestStore) {
  await query(store, 'CREATE TABLE charges (id int, instance varchar(40))');
  return async () =>
    (await query(store, 'SELECT id, instance FROM charges ORDER BY id')).map(
      (row) => `${row.id} ${row.instance}`,
    );
}
