import type { Database } from './database/database.js';
import type { Layout } from './rows/layout.js';
import { ask } from './script.js';
import type { Table } from './tables.js';

/** The table's name with its schema or database, so that it means the same in any session of the app's. */
export async function findTablePath(
  { dialect }: Layout,
  database: Database,
  table: Table,
  deadlineMs?: number,
): Promise<string> {
  const { schemaOf, identifier } = dialect.fence;
  const schema = schemaOf
    ? String((await database.run(() => ask(schemaOf(table)), deadlineMs)).rows[0]!.name)
    : 'main';
  return `${identifier(schema)}.${identifier(table.name)}`;
}
