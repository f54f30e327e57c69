import { GROUP_SUFFIX_LENGTH } from '../../../core/limits/queues.js';
import { MAX_HANDLER_LENGTH } from '../../../core/options/stored-options.js';
import { ENTRY_KINDS, type EntryKind } from '../../../core/row/entries.js';
import type { DialectDdl } from '../dialects/dialect.js';
import type { TableRole } from '../tables.js';

export const KEY_WIDTH = 191;
const ID_WIDTH = 64;
const QUEUE_WIDTH = MAX_HANDLER_LENGTH + GROUP_SUFFIX_LENGTH;

export interface IndexDefinition {
  columns: string;
  /** Only these rows are ever looked for, so a server with partial indexes leaves out the others. */
  where?: string;
}

export interface TableDefinition {
  primaryKey: string;
  /** What a table of this name must have already, or it is some other program's. */
  columns: Record<string, string>;
  /** Added to a table that lacks them. None needs a value, so that other programs' INSERTs go on working. */
  addedColumns?: Record<string, string>;
  /** By the end of each one's name. */
  indexes?: Record<string, IndexDefinition>;
}

export type ConfigIndex = 'queue' | 'owner' | 'status' | 'problem' | 'passed' | 'edited';

/** A condition: someone has changed a column of our row since the state machine last wrote it. */
export function isEdited({ isPaused, valueText, length }: DialectDdl): string {
  const differences = [
    `CASE WHEN ${isPaused} THEN 1 ELSE 0 END <> COALESCE(lock_paused, 0)`,
    'cron_override <> lock_cron',
    '(cron_override IS NULL) <> (lock_cron IS NULL)',
    `${length}(lock_data) <> lock_size`,
    `${valueText} IS NULL`,
    `${valueText} NOT IN ('0', '1')`,
  ];
  return `(lock_data IS NOT NULL AND (${differences.join(' OR ')}))`;
}

/** @param timeType The type of an existing `time` column, which `lock_time` is compared with. */
export function defineTables(ddl: DialectDdl, timeType?: string): Record<TableRole, TableDefinition> {
  const key = `${ddl.exactString(KEY_WIDTH)} NOT NULL`;
  const id = `${ddl.exactString(ID_WIDTH)} NOT NULL`;
  const text = `${ddl.longText} NOT NULL`;
  const entries: TableDefinition = {
    primaryKey: 'id',
    columns: {
      id,
      name: key,
      seq: 'bigint NOT NULL',
      status: 'varchar(32) NOT NULL',
      recorded_at: 'bigint NOT NULL',
      record: text,
    },
    addedColumns: { expires_at: 'bigint NOT NULL DEFAULT 0' },
    indexes: { name: { columns: 'name, seq' }, ttl: { columns: 'expires_at' } },
  };
  return {
    config: defineConfig(ddl, key, timeType),
    ...(Object.fromEntries(ENTRY_KINDS.map((kind) => [kind, entries])) as Record<EntryKind, TableDefinition>),
    fence: { primaryKey: 'name', columns: { name: key, token: 'bigint NOT NULL' } },
    limit: {
      primaryKey: 'queue',
      columns: {
        queue: `${ddl.exactString(QUEUE_WIDTH)} NOT NULL`,
        handler: `${ddl.exactString(MAX_HANDLER_LENGTH)} NOT NULL`,
        turn_at: 'bigint',
        turn: 'bigint NOT NULL',
        stamp: 'bigint NOT NULL',
        used: ddl.longText,
        expires_at: 'bigint NOT NULL',
      },
      indexes: { line: { columns: 'handler, turn_at, turn' } },
    },
    instance: {
      primaryKey: 'id',
      columns: {
        id,
        name: text,
        started_at: 'bigint NOT NULL',
        live_until: 'bigint NOT NULL',
        handlers: text,
        has_on_failure: 'smallint NOT NULL',
        limits: ddl.longText,
      },
    },
    format: {
      primaryKey: 'version',
      columns: { version: 'int NOT NULL' },
      addedColumns: { stamped_at: 'bigint' },
    },
  };
}

function defineConfig(ddl: DialectDdl, key: string, timeType?: string): TableDefinition {
  const ifSet = (column: string, columns = column): IndexDefinition => ({
    columns,
    where: `${column} IS NOT NULL`,
  });
  const indexes: Record<ConfigIndex, IndexDefinition> = {
    queue: { columns: 'lock_queue, lock_wake_at' },
    owner: { columns: 'lock_kind, lock_owner, name' },
    status: ifSet('lock_status', 'lock_status, name'),
    problem: ifSet('lock_problem_at'),
    passed: ifSet('lock_passed_at'),
    edited: ddl.hasPartialIndexes ? { columns: 'name', where: isEdited(ddl) } : { columns: 'lock_edited' },
  };
  return {
    primaryKey: 'name',
    columns: {
      name: key,
      value: `varchar(50) DEFAULT '0'`,
      time: `${ddl.dateTime} NULL`,
      yn: 'int DEFAULT 1',
    },
    addedColumns: {
      cron_override: ddl.longText,
      // The row's state, and its inputs: see `encodeState`.
      lock_data: ddl.longText,
      lock_input: ddl.longText,
      lock_work_inputs: ddl.longText,
      // The row's `RowIndex`.
      lock_kind: ddl.exactString(16),
      lock_owner: ddl.exactString(Math.max(ID_WIDTH, MAX_HANDLER_LENGTH)),
      lock_status: 'smallint',
      lock_queue: ddl.exactString(QUEUE_WIDTH),
      lock_slot: ddl.exactString(QUEUE_WIDTH),
      lock_wake_at: 'bigint',
      lock_tidy_at: 'bigint',
      lock_problem_at: 'bigint',
      lock_passed_at: 'bigint',
      lock_feed_at: 'bigint',
      // What we last wrote to `yn`, `cron_override` and `time`, and the length of `lock_data`. These show others' edits.
      lock_paused: 'smallint',
      lock_cron: ddl.longText,
      lock_time: `${timeType === 'timestamptz' ? timeType : ddl.dateTime} NULL`,
      lock_size: 'int',
      ...(!ddl.hasPartialIndexes && { lock_edited: `smallint AS (${isEdited(ddl)}) STORED` }),
    },
    indexes,
  };
}
