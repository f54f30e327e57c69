import type { DataSource } from 'typeorm';
import { TaskLockError } from '../../core/task-lock.error.js';
import type { StoreConnection, StoreSettings, TaskStore } from '../../core/store/task-store.js';
import { quote } from '../../core/text.js';
import { resolveTimeZone } from '../../core/schedule/time-zone.js';
import { readInteger } from '../../core/options/values.js';
import { upgradeSql } from '../../migration/sql/upgrade.js';
import { ALWAYS_OPEN } from './database/connection-pool.js';
import type { Database } from './database/database.js';
import type { Driver } from './database/driver.js';
import { mysqlDriver } from './database/mysql.driver.js';
import { namesPooler, PoolerSigns } from './database/pooler.js';
import { postgresDriver } from './database/postgres.driver.js';
import { withPreparedStatements } from './database/prepared-statements.js';
import { ServerDatabase } from './database/server.database.js';
import { SqliteDatabase } from './database/sqlite.database.js';
import { checkLockingSelects } from './dependencies/check-locks.js';
import { checkSqlite } from './dependencies/check-sqlite.js';
import { checkDriverType, detectDialect, type DriverType } from './dialects/detect-dialect.js';
import { PostgresHints } from './postgres-hints.js';
import { Layout } from './rows/layout.js';
import { checkEntities } from './schema/check-entities.js';
import { KEY_WIDTH } from './schema/definitions.js';
import type { Column } from './schema/inspect-schema.js';
import { prepareSchema } from './schema/prepare-schema.js';
import { type AppTablePaths, sqlConnection } from './sql.connection.js';
import { findTablePath } from './table-path.js';
import { checkTablePrefix, nameTables } from './tables.js';
import { ServerTransactions } from './transactions/server.transactions.js';
import { SqliteTransactions } from './transactions/sqlite.transactions.js';

/** A booting process is busy, and a handshake takes many round trips. */
const MIN_BOOT_DEADLINE_MS = 5000;
const DEFAULT_CONNECTIONS = 6;

export interface SqlStoreOptions {
  tablePrefix?: string;
  schema?: 'auto' | 'verify';
  legacyTimeZone?: string;
  connections?: number;
  /** @internal PostgreSQL is known to be behind a pooler, whatever its greeting suggests. */
  behindPooler?: boolean;
}

export const serverDriver = (type: string): Driver =>
  type === 'postgres' ? withPreparedStatements(postgresDriver) : mysqlDriver;

/** Keeps tasks in the database of the app's DataSource: MySQL, MariaDB, PostgreSQL or SQLite. */
export class SqlTaskStore implements TaskStore {
  readonly storeKind: string = 'sql';
  private readonly type: DriverType;
  private readonly tablePrefix: string;
  private readonly schema: 'auto' | 'verify';
  private readonly legacyTimeZone?: string;
  private readonly connections: number;
  private readonly behindPooler: boolean;

  constructor(
    private readonly app: DataSource,
    options: SqlStoreOptions = {},
  ) {
    const { tablePrefix, schema = 'auto', legacyTimeZone, connections = DEFAULT_CONNECTIONS } = options;
    if (schema !== 'auto' && schema !== 'verify') {
      throw new TaskLockError('INVALID_OPTION', `schema is ${quote(schema)}. It must be 'auto' or 'verify'.`);
    }
    this.type = checkDriverType(app.options.type);
    this.tablePrefix = checkTablePrefix(tablePrefix);
    this.schema = schema;
    this.behindPooler =
      this.type === 'postgres' && (options.behindPooler === true || namesPooler(app.options));
    this.connections = readInteger('connections', connections, ALWAYS_OPEN);
    this.legacyTimeZone = legacyTimeZone === undefined ? undefined : checkLegacyTimeZone(legacyTimeZone);
  }

  /** @internal */
  async connect(settings: StoreSettings): Promise<StoreConnection> {
    const { deadlineMs } = settings;
    const bootMs = Math.max(deadlineMs, MIN_BOOT_DEADLINE_MS);
    const warn = (message: string): void => settings.warn(message);
    if (this.type === 'better-sqlite3') {
      await checkSqlite(this.app);
      const database = await SqliteDatabase.open(this.app, deadlineMs);
      const { layout, paths } = await this.prepareOrClose(database, bootMs, settings);
      const transactions = new SqliteTransactions(this.app, { layout, database });
      return sqlConnection(database, layout, paths, transactions);
    }
    const driver = serverDriver(this.type);
    const pooler = new PoolerSigns(this.behindPooler);
    const database = await ServerDatabase.open(this.app, driver, {
      size: this.connections,
      deadlineMs,
      connectMs: bootMs,
      pooler,
    });
    const { layout, paths } = await this.prepareOrClose(database, bootMs, settings);
    driver.shieldAppPool?.(this.app);
    const transactions = new ServerTransactions(this.app, {
      layout,
      database,
      driver,
      pooler,
      deadlineMs,
      warn,
    });
    const hints = this.type === 'postgres' ? new PostgresHints(database, layout, pooler) : undefined;
    return sqlConnection(database, layout, paths, transactions, hints);
  }

  private async prepareOrClose(
    database: Database,
    bootMs: number,
    settings: StoreSettings,
  ): Promise<{ layout: Layout; paths: AppTablePaths }> {
    const { legacyTimeZone } = this;
    try {
      const dialect = await database.run(() => detectDialect(this.type), bootMs);
      const tables = nameTables(dialect.identifier, this.app.options, this.tablePrefix);
      checkEntities(this.app, tables, (message) => settings.warn(message));
      const layOut = (columns: Column[]): Layout => {
        if (legacyTimeZone === undefined && needsZone(columns)) throw zoneIsMissing(tables.config.name);
        const layout = new Layout(dialect, tables, {
          dataSource: database.dataSource,
          columns,
          legacyTimeZone,
        });
        checkLockingSelects(layout, this.type);
        return layout;
      };
      await upgradeSql({ database, dialect, tables, mode: this.schema, layOut }, settings.upgrade);
      const layout = layOut(await prepareSchema(database, dialect, tables, this.schema));
      // Asked now, because a caller of `inTransaction` or `run.checkpoint` may hold the last connection that a pooler has.
      const inbox = await findTablePath(layout, database, tables.inbox, bootMs);
      const checkpoint = await findTablePath(layout, database, tables.checkpoint, bootMs);
      return { layout, paths: { inbox, checkpoint } };
    } catch (error) {
      await database.close();
      throw error;
    }
  }
}

function checkLegacyTimeZone(value: unknown): string {
  try {
    return resolveTimeZone(value);
  } catch (cause) {
    throw new TaskLockError('INVALID_OPTION', `legacyTimeZone: ${(cause as Error).message}`, { cause });
  }
}

function zoneIsMissing(table: string): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `The table ${table} was made by another program, and its time column has no zone. With the wrong one, this app ` +
      "and the Java scheduler take each other's live locks for expired. Set legacyTimeZone to the zone of the Java " +
      "hosts, such as 'Asia/Shanghai', or to 'UTC' if no other program uses the table any more.",
  );
}

/** A `timestamptz` holds an instant, whoever wrote it. */
function needsZone(columns: Column[]): boolean {
  return isAdopted(columns) && columns.find(({ name }) => name === 'time')!.type !== 'timestamptz';
}

/** Goes by the width of the key, which SQLite shows only in its type. */
function isAdopted(columns: Column[]): boolean {
  const { width, type } = columns.find(({ name }) => name === 'name')!;
  return width !== KEY_WIDTH && type !== `varchar(${KEY_WIDTH})`;
}
