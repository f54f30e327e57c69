import { TaskLockError } from '../../../core/task-lock.error.js';
import type { Database } from '../database/database.js';
import type { Dialect } from '../dialects/dialect.js';
import type { Script } from '../script.js';
import type { Tables } from '../tables.js';
import { findGaps, type Gap } from './gaps.js';
import { checkSchema, type Column, describeSchema } from './inspect-schema.js';
import { plainSqlPath } from './plain-sql.js';
import { SchemaLock } from './schema-lock.js';

/** Leaves the schema complete, and gives the columns of `task_config`. A complete one needs no DDL and no lock. */
export async function prepareSchema(
  database: Database,
  dialect: Dialect,
  tables: Tables,
  mode: 'auto' | 'verify',
): Promise<Column[]> {
  const howToMigrate =
    'Run TaskLockMigration, with the same tablePrefix, among your TypeORM migrations. Without those, take the ' +
    `statements from node_modules/nestjs-task-lock/${plainSqlPath(dialect)}.`;
  const lock = new SchemaLock(database, dialect, tables, howToMigrate);
  const { gaps, columns } = await lock.without(() => inspectSchema(dialect, tables));
  if (gaps.length === 0) return columns;
  if (mode === 'verify') {
    throw new TaskLockError(
      'BAD_SCHEMA',
      `schema is 'verify', and the database lacks ${gaps.map(({ what }) => what).join('; ')}. ` +
        `${howToMigrate} Or set schema to 'auto'.`,
    );
  }
  await lock.under(() => completeSchema(dialect, tables));
  return (await lock.without(() => inspectSchema(dialect, tables))).columns;
}

/** Each step stands alone, so a boot that dies half-way is finished by the next. */
export function* completeSchema(dialect: Dialect, tables: Tables): Script<void> {
  const { gaps } = yield* inspectSchema(dialect, tables);
  for (const { statements } of gaps) yield statements;
}

/** `columns` are those of `task_config`. */
export function* inspectSchema(dialect: Dialect, tables: Tables): Script<{ gaps: Gap[]; columns: Column[] }> {
  const found = yield* describeSchema(dialect, tables);
  checkSchema(dialect, tables, found);
  return { gaps: findGaps(dialect, tables, found), columns: found.tables.config!.columns };
}
