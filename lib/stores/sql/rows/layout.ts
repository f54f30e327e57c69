import type { DataSource } from 'typeorm';
import type { DueRows } from '../../../core/store/task-store.js';
import type { Assignments, Dialect } from '../dialects/dialect.js';
import type { ConfigIndex } from '../schema/definitions.js';
import type { Column } from '../schema/inspect-schema.js';
import { integer } from '../script.js';
import type { Table, Tables } from '../tables.js';
import { KeyRules } from './key-rules.js';
import { type LegacyTime, legacyTime } from './legacy-time.js';

const IS_PAUSED = `CASE WHEN yn = '0' THEN 1 ELSE 0 END`;

export const INPUT_COLUMNS = 'lock_input, lock_work_inputs';

/** One database's tables as the boot found them, and the SQL text that follows from that. */
export class Layout {
  readonly keyRules: KeyRules;
  readonly time: LegacyTime;
  /** What `readRow` takes, with or without `INPUT_COLUMNS`. */
  readonly rowColumns: string;
  readonly selectNow: string;
  /** The inbox for a FROM, to be searched by key. */
  readonly inboxByKey: string;
  /** These lock the rows that are free, and leave out the others. */
  readonly lockRows: (keys: string[]) => string;
  /** Does not look at the inbox, so that no lock on that table can cost a lease. */
  readonly lockForRenewal: (keys: string[]) => string;
  readonly lockFences: (keys: string[]) => string;
  readonly lockCheckpoints: (ids: string[]) => string;
  readonly lockHandlers: (names: string[]) => string;
  readonly lockDue: (due: Pick<DueRows, 'queue' | 'limit' | 'except'>) => string;

  constructor(
    readonly dialect: Dialect,
    readonly tables: Tables,
    source: { dataSource: DataSource; columns: Column[]; legacyTimeZone?: string },
  ) {
    const timeType = source.columns.find(({ name }) => name === 'time')!.type;
    this.keyRules = new KeyRules(tables.config, source.columns);
    this.time = legacyTime(dialect, timeType, source.legacyTimeZone);
    this.rowColumns =
      `name, value, ${IS_PAUSED} AS paused, cron_override, lock_data, lock_size, lock_paused, lock_cron, ` +
      `CASE WHEN time = lock_time THEN 1 ELSE 0 END AS own_time, ${this.time.selection} AS marked_at`;
    this.inboxByKey = `${tables.inbox.sql} i ${dialect.useIndex(`${tables.inbox.name}_name`)}`;
    // The lock of the statement around it does not reach into a subquery.
    const inInbox = `(SELECT 1 FROM ${this.inboxByKey} WHERE i.name = ${dialect.asExact('t.name')} LIMIT 1) AS in_inbox`;
    const ownColumns = `${this.rowColumns}, ${INPUT_COLUMNS}`;
    const wholeRow = `${ownColumns}, ${inInbox}`;
    this.lockForRenewal = this.lockingSelect(source.dataSource, tables.config, ownColumns);
    this.selectNow = `SELECT ${dialect.runningNow ?? dialect.now} AS now`;
    this.lockRows = this.lockingSelect(source.dataSource, tables.config, wholeRow);
    const [select, lock] = this.lockingText(
      source.dataSource,
      tables.config,
      wholeRow,
      `${tables.config.name}_queue`,
    );
    this.lockDue = ({ queue, limit, except }) =>
      `${select}lock_queue = ${dialect.parameter(dialect.literal(queue))} AND lock_wake_at <= ${dialect.now} ` +
      `AND lock_data IS NOT NULL${except.length > 0 ? ` AND name NOT IN (${this.list(except)})` : ''} ` +
      `ORDER BY lock_wake_at LIMIT ${integer(limit)}${lock}`;
    this.lockFences = this.lockingSelect(source.dataSource, tables.fence, 'name');
    this.lockCheckpoints = this.lockingSelect(source.dataSource, tables.checkpoint, 'id, record', 'id');
    this.lockHandlers = this.lockingSelect(source.dataSource, tables.limit, 'queue, used', 'queue');
  }

  /** `texts` as the inside of an `IN (…)`. */
  list(texts: string[]): string {
    return texts.map(this.dialect.literal).join(', ');
  }

  /** `task_config` for a FROM, to be read through this index. */
  by(index: ConfigIndex): string {
    const { config } = this.tables;
    return `${config.sql} ${this.dialect.useIndex(`${config.name}_${index}`)}`;
  }

  /** The store's time, this far ahead. */
  inMs(ms: number): string {
    return `${this.dialect.now} + ${integer(ms)}`;
  }

  /** Marks each value with the dialect's `parameter`, unless it is its column's own name. */
  asParameters<Columns extends Assignments>(columns: Columns): Columns {
    const parameters: Assignments = {};
    for (const [column, value] of Object.entries(columns))
      parameters[column] = value === column ? value : this.dialect.parameter(value);
    return parameters as Columns;
  }

  optionalText(text: string | undefined): string {
    return text === undefined ? 'NULL' : this.dialect.literal(text);
  }

  private lockingSelect(
    dataSource: DataSource,
    table: Table,
    columns: string,
    key = 'name',
  ): (keys: string[]) => string {
    const [before, after] = this.lockingText(dataSource, table, columns, 'PRIMARY');
    const { parameter } = this.dialect;
    return (keys) =>
      `${before}${key} IN (${keys.length === 1 ? parameter(this.list(keys)) : this.list(keys)})${after}`;
  }

  /** A SELECT that locks the free rows that it finds. Gives what stands before its condition, and what after. */
  private lockingText(dataSource: DataSource, table: Table, columns: string, index: string): string[] {
    const query = dataSource.createQueryBuilder().select(columns).from(table.path, 't').where(':condition');
    if (this.dialect.hasRowLocks) query.setLock('pessimistic_write').setOnLocked('skip_locked');
    // TypeORM gives the hint on MySQL only, and in a form too weak to keep MariaDB from locking unrelated rows.
    return query.useIndex(index).getQuery().replace(' USE INDEX ', ' FORCE INDEX ').split(':condition');
  }
}
