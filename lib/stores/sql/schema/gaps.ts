import { FORMAT_VERSION } from '../../../core/row/task-row.js';
import type { Dialect } from '../dialects/dialect.js';
import { type Table, TABLE_ROLES, type Tables } from '../tables.js';
import { defineTables, type TableDefinition } from './definitions.js';
import { type FoundSchema, type FoundTable, NO_TABLE } from './inspect-schema.js';

/** Something that the schema lacks, and the statements that add it. */
export interface Gap {
  what: string;
  statements: string[];
}

export function findGaps(
  dialect: Dialect,
  tables: Tables,
  found: FoundSchema,
  roles = TABLE_ROLES.slice(),
): Gap[] {
  const time = found.tables.config?.columns.find(({ name }) => name === 'time');
  const definitions = defineTables(dialect.ddl, time?.type);
  const gaps = roles.flatMap((role) => {
    const table = found.tables[role] ?? NO_TABLE;
    return [
      ...tableGaps(dialect, tables[role], definitions[role], table),
      ...indexGaps(dialect, tables[role], definitions[role], table),
    ];
  });
  if (!roles.includes('format') || found.versions.includes(FORMAT_VERSION)) return gaps;
  const stamp = `INSERT INTO ${tables.format.sql} (version, stamped_at) VALUES (${FORMAT_VERSION}, ${dialect.now})`;
  return [...gaps, { what: `the version in ${tables.format.name}`, statements: [stamp] }];
}

function tableGaps(
  { ddl }: Dialect,
  table: Table,
  definition: TableDefinition,
  { columns }: FoundTable,
): Gap[] {
  if (columns.length === 0) {
    const all = Object.entries({ ...definition.columns, ...definition.addedColumns });
    const body = [...all.map(([name, type]) => `${name} ${type}`), `PRIMARY KEY (${definition.primaryKey})`];
    const create = `CREATE TABLE ${table.sql} (\n  ${body.join(',\n  ')}\n) ${ddl.tableOptions}`.trimEnd();
    return [{ what: `the table ${table.name}`, statements: [create] }];
  }
  const absent = Object.entries(definition.addedColumns ?? {}).filter(
    ([name]) => !columns.some((column) => column.name === name),
  );
  if (absent.length === 0) return [];
  const additions = absent.map(([name, type]) => `ADD COLUMN ${name} ${type}`);
  const steps = ddl.altersColumnsTogether ? [additions.join(',\n  ')] : additions;
  return [
    {
      what: `the columns ${absent.map(([name]) => name).join(', ')} of ${table.name}`,
      statements: steps.map((step) => `ALTER TABLE ${table.sql} ${step}`),
    },
  ];
}

function indexGaps(
  dialect: Dialect,
  table: Table,
  definition: TableDefinition,
  { indexes }: FoundTable,
): Gap[] {
  return Object.entries(definition.indexes ?? {}).flatMap(([ending, { columns, where }]) => {
    const name = `${table.name}_${ending}`;
    if (indexes.includes(name.toLowerCase())) return [];
    const part = where && dialect.ddl.hasPartialIndexes ? ` WHERE ${where}` : '';
    const create = `CREATE INDEX ${dialect.identifier(name)} ON ${table.sql} (${columns})${part}`;
    return [{ what: `the index ${name}`, statements: [create] }];
  });
}
