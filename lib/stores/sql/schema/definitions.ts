import type { DialectDdl } from '../dialects/dialect.js';
import type { TableRole } from '../tables.js';

export const KEY_WIDTH = 191;
const ID_WIDTH = 64;

export interface TableDefinition {
  primaryKey: string;
  /** What a table of this name must have already, or it is some other program's. */
  columns: Record<string, string>;
  /** Added to a table that lacks them. All are nullable, so that other programs' INSERTs go on working. */
  addedColumns?: Record<string, string>;
  /** The columns of each index, by the end of its name. */
  indexes?: Record<string, string>;
}

/** @param timeType The type of an existing `time` column, which `lock_time` is compared with. */
export function defineTables(ddl: DialectDdl, timeType?: string): Record<TableRole, TableDefinition> {
  const key = `${ddl.exactString(KEY_WIDTH)} NOT NULL`;
  const id = `${ddl.exactString(ID_WIDTH)} NOT NULL`;
  return {
    config: {
      primaryKey: 'name',
      columns: {
        name: key,
        value: `varchar(50) DEFAULT '0'`,
        time: `${ddl.dateTime} NULL`,
        yn: 'int DEFAULT 1',
      },
      addedColumns: {
        cron_override: ddl.longText,
        lock_state: ddl.longText,
        lock_wake_at: 'bigint',
        lock_tidy_at: 'bigint',
        lock_paused: 'smallint',
        lock_cron: ddl.longText,
        lock_time: `${timeType === 'timestamptz' ? timeType : ddl.dateTime} NULL`,
      },
      indexes: { wake: 'lock_wake_at' },
    },
    run: {
      primaryKey: 'id',
      columns: {
        id,
        name: key,
        seq: 'bigint NOT NULL',
        status: 'varchar(32) NOT NULL',
        recorded_at: 'bigint NOT NULL',
        record: `${ddl.longText} NOT NULL`,
      },
      indexes: { name: 'name, seq', age: 'recorded_at' },
    },
    fence: { primaryKey: 'name', columns: { name: key, token: 'bigint NOT NULL' } },
    instance: { primaryKey: 'id', columns: { id, live_until: 'bigint NOT NULL' } },
    format: { primaryKey: 'version', columns: { version: 'int NOT NULL' } },
  };
}
