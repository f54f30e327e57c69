import type { Dialect } from '../dialects/dialect.js';
import type { Script } from '../script.js';
import { TABLE_ROLES, type Tables } from '../tables.js';
import { defineTables } from './definitions.js';
import { inspectSchema } from './inspect-schema.js';

/** Keeps `task_config` as the Java scheduler knows it, because other programs may have rows in it. */
export function* removeSchema(dialect: Dialect, tables: Tables): Script<void> {
  // This also refuses to drop another program's table that only has the name of one of ours.
  const { columns } = yield* inspectSchema(dialect, tables);
  const { addedColumns = {}, indexes = {} } = defineTables(dialect.ddl).config;
  const { config } = tables;
  if (!dialect.ddl.altersColumnsTogether) {
    // Nor does such a database drop an index with its column.
    yield Object.keys(indexes).map(
      (end) => `DROP INDEX IF EXISTS ${dialect.identifier(`${config.name}_${end}`)}`,
    );
  }
  yield columns
    .filter(({ name }) => Object.hasOwn(addedColumns, name))
    .map(({ name }) => `ALTER TABLE ${config.sql} DROP COLUMN ${name}`);
  yield TABLE_ROLES.filter((role) => role !== 'config').map(
    (role) => `DROP TABLE IF EXISTS ${tables[role].sql}`,
  );
}
