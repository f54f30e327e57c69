import { TaskLockError } from '../../../core/task-lock.error.js';
import { FORMAT_VERSION } from '../../../core/row/task-row.js';
import type { Dialect } from '../dialects/dialect.js';
import { ask, optionalNumber, type Script, type SqlRow } from '../script.js';
import { type Table, TABLE_ROLES, type TableRole, type Tables } from '../tables.js';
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

/** A table as the database has it. One that is missing has no columns. */
export interface FoundTable {
  columns: Column[];
  /** In lower case. */
  indexes: string[];
}

export interface FoundSchema {
  tables: Partial<Record<TableRole, FoundTable>>;
  /** The rows of `task_format`. */
  versions: number[];
}

export const NO_TABLE: FoundTable = { columns: [], indexes: [] };

const OTHER_PROGRAM = 'If the table belongs to another program, set `tablePrefix` to get tables of your own.';

/** Reads only. Throws `BAD_SCHEMA` for a newer format, which may have changed anything. */
export function* describeSchema({ ddl }: Dialect, tables: Tables): Script<FoundSchema> {
  const replies = yield TABLE_ROLES.flatMap((role) => [
    ddl.describeColumns(tables[role]),
    ddl.listIndexes(tables[role]),
  ]);
  const found: FoundSchema['tables'] = {};
  for (const [position, role] of TABLE_ROLES.entries()) {
    found[role] = {
      columns: replies[position * 2]!.rows.map(toColumn),
      indexes: replies[position * 2 + 1]!.rows.map((row) => String(row.name).toLowerCase()),
    };
  }
  const hasVersions = found.format!.columns.some(({ name }) => name === 'version');
  return { tables: found, versions: hasVersions ? yield* readVersions(tables.format) : [] };
}

/** Throws `BAD_SCHEMA` for what adding tables, columns and indexes cannot put right. */
export function checkSchema(dialect: Dialect, tables: Tables, found: FoundSchema): void {
  const definitions = defineTables(dialect.ddl);
  for (const role of TABLE_ROLES) {
    const { columns } = found.tables[role] ?? NO_TABLE;
    if (columns.length > 0) checkTable(tables[role], definitions[role], columns);
  }
  const { columns } = found.tables.config ?? NO_TABLE;
  // Ours are added in one step, so without lock_data any of them holds someone else's data.
  const taken = columns.find(({ name }) => Object.hasOwn(definitions.config.addedColumns!, name));
  if (taken && !columns.some(({ name }) => name === 'lock_data')) {
    const problem = `already has a column ${taken.name}, which tasks would overwrite. Rename it. ${OTHER_PROGRAM}`;
    throw badTable(tables.config, problem);
  }
  if (dialect.hasRowLocks) checkLegacyTypes(tables.config, columns);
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

function* readVersions(table: Table): Script<number[]> {
  const { rows } = yield* ask(`SELECT version FROM ${table.sql}`);
  const versions = rows.map((row) => Number(row.version));
  const version = Math.max(...versions);
  if (version > FORMAT_VERSION) {
    throw badTable(
      table,
      `says that the tasks are kept in format ${version}, and this release of nestjs-task-lock knows formats up ` +
        `to ${FORMAT_VERSION}. Upgrade the package.`,
    );
  }
  return versions;
}

function checkTable(table: Table, definition: TableDefinition, columns: Column[]): void {
  const absent = Object.keys(definition.columns).filter((name) => !columns.some((it) => it.name === name));
  if (absent.length > 0) throw badTable(table, `has no column ${absent.join(', ')}. ${OTHER_PROGRAM}`);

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

function badTable(table: Table, problem: string): TaskLockError {
  return new TaskLockError('BAD_SCHEMA', `The table ${table.name} ${problem}`);
}
