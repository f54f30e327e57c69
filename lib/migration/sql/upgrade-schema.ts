// The DDL of the upgrade. Each statement is sent only while it is needed, so an upgrade that was killed goes on.
import type { Dialect } from '../../stores/sql/dialects/dialect.js';
import { findGaps } from '../../stores/sql/schema/gaps.js';
import {
  checkSchema,
  type Column,
  type FoundSchema,
  type FoundTable,
} from '../../stores/sql/schema/inspect-schema.js';
import type { Script } from '../../stores/sql/script.js';
import { TABLE_ROLES, type Table, type Tables } from '../../stores/sql/tables.js';
import type { Signs } from '../older-instances.js';

/**
 * An older process checks the version only at boot, and takes a state that it cannot make sense of for a new task. So
 * what stops it is that this column gets another name.
 */
const OLD_COLUMN = 'lock_state';

export interface OldSchema extends FoundSchema {
  hasInstanceTable: boolean;
}

/** Older processes can still claim. */
export function isOpenToOlder({ tables }: FoundSchema): boolean {
  return tables.config?.columns.some(({ name }) => name === OLD_COLUMN) === true;
}

/** The row of version 1 in `task_format` stays until the last row has been converted. */
export function needsUpgrade(found: FoundSchema): boolean {
  return isOpenToOlder(found) || found.versions.includes(1);
}

export function* describeOldSchema({ ddl }: Dialect, tables: Tables, found: FoundSchema): Script<OldSchema> {
  const [columns] = yield [ddl.describeColumns(instanceTable(tables))];
  return { ...found, hasInstanceTable: columns!.rows.length > 0 };
}

/** Throws for tables that the upgrade could not complete. Call it before anything is changed. */
export function checkOldSchema(dialect: Dialect, tables: Tables, found: FoundSchema): void {
  checkSchema(dialect, tables, renamed(found));
}

export function upgradeStatements(dialect: Dialect, tables: Tables, found: OldSchema): string[] {
  const { config, run, format } = tables;
  const add = (...roles: (keyof Tables)[]): string[] =>
    findGaps(dialect, tables, renamed(found), roles).flatMap(({ statements }) => statements);
  const dropIndex = (table: Table, { indexes }: FoundTable, ending: string): string[] => {
    const name = `${table.name}_${ending}`;
    return indexes.includes(name.toLowerCase()) ? [dialect.ddl.dropIndex(table, name)] : [];
  };
  return [
    // An older release never needed the right to drop a table, so a user who lacks it must fail before any change.
    ...(found.hasInstanceTable ? [`DROP TABLE ${instanceTable(tables).sql}`] : []),
    // The new version keeps an older release from booting. Its time is that of the cut-off.
    ...add('format'),
    // An older boot that was killed may not have stored its version.
    ...(found.versions.includes(1) ? [] : [`INSERT INTO ${format.sql} (version) VALUES (1)`]),
    ...(isOpenToOlder(found) ? [`ALTER TABLE ${config.sql} RENAME COLUMN ${OLD_COLUMN} TO lock_data`] : []),
    ...dropIndex(config, found.tables.config!, 'wake'),
    ...dropIndex(run, found.tables.run!, 'age'),
    ...add(...TABLE_ROLES.filter((role) => role !== 'format')),
  ];
}

export function* readSigns(dialect: Dialect, tables: Tables, found: OldSchema): Script<Signs> {
  const live = `SELECT id FROM ${instanceTable(tables).sql} WHERE live_until > ${dialect.now}`;
  const [clock, rows, instances] = yield [
    `SELECT ${dialect.now} AS now`,
    `SELECT name, ${OLD_COLUMN} AS json FROM ${tables.config.sql} WHERE ${OLD_COLUMN} LIKE '%"leaseUntil":%'`,
    ...(found.hasInstanceTable ? [live] : []),
  ];
  return {
    now: Number(clock!.rows[0]!.now),
    liveIds: instances?.rows.map(({ id }) => String(id)) ?? [],
    rows: rows!.rows.map(({ name, json }) => ({ key: String(name), json: String(json) })),
  };
}

/** The tables as format 1 made them, for the plain SQL files. */
export function usualOldSchema({ config, run }: Tables): OldSchema {
  const table = (columns: string, ...indexes: string[]): FoundTable => ({
    columns: columns.split(' ').map((name): Column => ({ name, type: '', inKey: false, required: false })),
    indexes,
  });
  const ours = `cron_override ${OLD_COLUMN} lock_wake_at lock_tidy_at lock_paused lock_cron lock_time`;
  return {
    tables: {
      config: table(`name value time yn ${ours}`, `${config.name}_wake`),
      run: table('id name seq status recorded_at record', `${run.name}_name`, `${run.name}_age`),
      fence: table('name token'),
      format: table('version'),
    },
    versions: [1],
    hasInstanceTable: true,
  };
}

function renamed(found: FoundSchema): FoundSchema {
  const config = found.tables.config!;
  const columns = config.columns.map((it) => (it.name === OLD_COLUMN ? { ...it, name: 'lock_data' } : it));
  return { ...found, tables: { ...found.tables, config: { ...config, columns } } };
}

function instanceTable({ instance }: Tables): Table {
  const rename = (name: string): string => name.replace(/task_lock_instance(?=\W?$)/, 'task_instance');
  return { name: rename(instance.name), path: rename(instance.path), sql: rename(instance.sql) };
}
