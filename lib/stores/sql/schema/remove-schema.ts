import type { Dialect } from '../dialects/dialect.js';
import type { Script } from '../script.js';
import { TABLE_ROLES, type Tables } from '../tables.js';
import { defineTables } from './definitions.js';
import { checkSchema, describeSchema } from './inspect-schema.js';

/** Keeps `task_config` as the Java scheduler knows it, because other programs may have rows in it. */
export function* removeSchema(dialect: Dialect, tables: Tables): Script<void> {
  const found = yield* describeSchema(dialect, tables);
  // This refuses to drop another program's table that only has the name of one of ours.
  checkSchema(dialect, tables, found);
  const { columns } = found.tables.config!;
  const { addedColumns = {}, indexes = {} } = defineTables(dialect.ddl).config;
  const { config } = tables;
  const present = found.tables.config!.indexes;
  const names = Object.keys(indexes).map((ending) => `${config.name}_${ending}`);
  yield names
    .filter((name) => present.includes(name.toLowerCase()))
    .map((name) => dialect.ddl.dropIndex(config, name));
  // Last first, because a generated column stands on those before it.
  yield Object.keys(addedColumns)
    .filter((name) => columns.some((column) => column.name === name))
    .toReversed()
    .map((name) => `ALTER TABLE ${config.sql} DROP COLUMN ${name}`);
  yield TABLE_ROLES.filter((role) => role !== 'config').map(
    (role) => `DROP TABLE IF EXISTS ${tables[role].sql}`,
  );
}
