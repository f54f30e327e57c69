import { TaskLockError } from '../../../core/task-lock.error.js';
import { FORMAT_VERSION } from '../../../core/row/task-row.js';
import type { Dialect } from '../dialects/dialect.js';
import { ask, optionalNumber, type Script, type SqlRow } from '../script.js';
import { type Table, TABLE_ROLES, type Tables } from '../tables.js';
import { defineTables, type TableDefinition } from './definitions.js';

export interface Column {
  name: string;
  type: string;
  /** In characters. */
  width?: number;
  charset?: string;
  engine?: string;
  inKey: boolean;
  required: boolean;
}

/** Something that the schema lacks, and the statements that add it. */
export interface Gap {
  what: string;
  statements: string[];
}

export interface SchemaReport {
  gaps: Gap[];
  /** Of `task_config`. */
  columns: Column[];
}

const OTHER_PROGRAM = 'If the table belongs to another program, set `tablePrefix` to get tables of your own.';

/** Reads only. Throws `BAD_SCHEMA` for what adding tables, columns and indexes cannot put right. */
export function* inspectSchema(dialect: Dialect, tables: Tables): Script<SchemaReport> {
  const { ddl } = dialect;
  const replies = yield TABLE_ROLES.flatMap((role) => [
    ddl.describeColumns(tables[role]),
    ddl.listIndexes(tables[role]),
  ]);
  const found = TABLE_ROLES.map((role, position) => ({
    role,
    columns: replies[position * 2]!.rows.map(toColumn),
    indexes: replies[position * 2 + 1]!.rows.map((row) => String(row.name).toLowerCase()),
  }));
  const columnsOf = (role: string): Column[] => found.find((table) => table.role === role)!.columns;

  // First, because a newer format may have changed any of the rest.
  const hasVersion = columnsOf('format').some(({ name }) => name === 'version');
  const version = hasVersion ? yield* readVersion(tables.format) : undefined;

  const definitions = defineTables(ddl, columnsOf('config').find(({ name }) => name === 'time')?.type);
  const gaps = found.flatMap(({ role, columns, indexes }) => {
    if (columns.length > 0) checkTable(tables[role], definitions[role], columns);
    return [
      ...tableGaps(dialect, tables[role], definitions[role], columns),
      ...indexGaps(dialect, tables[role], definitions[role], indexes),
    ];
  });
  if (dialect.hasRowLocks) checkLegacyTypes(tables.config, columnsOf('config'));
  if (version === undefined) gaps.push(versionGap(tables.format));
  return { gaps, columns: columnsOf('config') };
}

/** What `inspectSchema` would find in an empty database. */
export function allGaps(dialect: Dialect, tables: Tables): Gap[] {
  const definitions = defineTables(dialect.ddl);
  const gaps = TABLE_ROLES.flatMap((role) => [
    ...tableGaps(dialect, tables[role], definitions[role], []),
    ...indexGaps(dialect, tables[role], definitions[role], []),
  ]);
  return [...gaps, versionGap(tables.format)];
}

function toColumn(row: SqlRow): Column {
  return {
    name: String(row.name),
    type: String(row.type),
    width: optionalNumber(row.width),
    charset: (row.charset as string | null) ?? undefined,
    engine: (row.engine as string | null) ?? undefined,
    inKey: Number(row.in_key) === 1,
    required: Number(row.required) === 1,
  };
}

function* readVersion(table: Table): Script<number | undefined> {
  const { rows } = yield* ask(`SELECT MAX(version) AS version FROM ${table.sql}`);
  const version = optionalNumber(rows[0]!.version);
  if (version !== undefined && version > FORMAT_VERSION) {
    throw badTable(
      table,
      `says that the tasks are kept in format ${version}, and this release of nestjs-task-lock knows formats up ` +
        `to ${FORMAT_VERSION}. Upgrade the package.`,
    );
  }
  return version;
}

function checkTable(table: Table, definition: TableDefinition, columns: Column[]): void {
  const absent = Object.keys(definition.columns).filter((name) => !columns.some((it) => it.name === name));
  if (absent.length > 0) throw badTable(table, `has no column ${absent.join(', ')}. ${OTHER_PROGRAM}`);

  // Ours are added in one step, so without lock_state any of them holds someone else's data.
  const taken = columns.find(({ name }) => Object.hasOwn(definition.addedColumns ?? {}, name));
  if (taken && !columns.some(({ name }) => name === 'lock_state')) {
    throw badTable(
      table,
      `already has a column ${taken.name}, which tasks would overwrite. Rename it. ${OTHER_PROGRAM}`,
    );
  }

  const primaryKey = columns.flatMap(({ name, inKey }) => (inKey ? [name] : [])).join(', ');
  if (primaryKey !== definition.primaryKey) {
    throw badTable(
      table,
      `has ${primaryKey ? `the primary key (${primaryKey})` : 'no primary key'}, so two instances could each ` +
        `lock a row of their own for one task. Make (${definition.primaryKey}) its primary key. ${OTHER_PROGRAM}`,
    );
  }

  const { engine } = columns[0]!;
  if (engine !== undefined && engine !== 'InnoDB') {
    throw badTable(
      table,
      `uses the engine ${engine}, and locks need InnoDB's row locks and transactions. Run: ALTER TABLE ` +
        `${table.sql} ENGINE=InnoDB`,
    );
  }
}

/** A `char` key loses or gains trailing spaces, and a `time` of another type cannot hold the Java scheduler's. */
function checkLegacyTypes(table: Table, columns: Column[]): void {
  const allowed: Record<string, string[]> = {
    name: ['varchar', 'text', 'citext'],
    time: ['datetime', 'timestamp', 'timestamptz'],
  };
  for (const { name, type } of columns) {
    if (!Object.hasOwn(allowed, name) || allowed[name]!.includes(type)) continue;
    const wanted = name === 'name' ? 'varchar' : 'a date with a time';
    throw badTable(table, `has a column ${name} of type ${type}. Change it to ${wanted}. ${OTHER_PROGRAM}`);
  }
}

function tableGaps({ ddl }: Dialect, table: Table, definition: TableDefinition, columns: Column[]): Gap[] {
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
  const steps = ddl.altersColumnsTogether ? [additions.join(', ')] : additions;
  return [
    {
      what: `the columns ${absent.map(([name]) => name).join(', ')} of ${table.name}`,
      statements: steps.map((step) => `ALTER TABLE ${table.sql} ${step}`),
    },
  ];
}

function indexGaps(dialect: Dialect, table: Table, definition: TableDefinition, indexes: string[]): Gap[] {
  return Object.entries(definition.indexes ?? {}).flatMap(([ending, columns]) => {
    const name = `${table.name}_${ending}`;
    if (indexes.includes(name.toLowerCase())) return [];
    const create = `CREATE INDEX ${dialect.identifier(name)} ON ${table.sql} (${columns})`;
    return [{ what: `the index ${name}`, statements: [create] }];
  });
}

function versionGap(table: Table): Gap {
  const insert = `INSERT INTO ${table.sql} (version) VALUES (${FORMAT_VERSION})`;
  return { what: `the version in ${table.name}`, statements: [insert] };
}

function badTable(table: Table, problem: string): TaskLockError {
  return new TaskLockError('BAD_SCHEMA', `The table ${table.name} ${problem}`);
}
