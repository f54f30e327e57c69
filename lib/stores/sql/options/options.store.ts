import type { DataSourceOptions, EntityManager } from 'typeorm';
import type { StoreConnection, StoreSettings, TaskStore } from '../../../core/store/task-store.js';
import { inContext } from '../../../core/options/values.js';
import { postgresDialect } from '../dialects/postgres.dialect.js';
import { serverDriver, type SqlStoreOptions, SqlTaskStore } from '../sql.store.js';
import { checkKeyRetrieval, DriverTls } from './driver-tls.js';
import { type ConnectionPlan, readConnectionOptions } from './read-options.js';
import { refusesTls, withTlsRemedy } from './tls-errors.js';
import { TransactionPool } from './transaction-pool.js';

/** The SQL store for an app that has no DataSource, and gives connection options. */
export class ConnectionOptionsStore implements TaskStore {
  readonly storeKind: string = 'sql';
  private readonly plan: ConnectionPlan;

  constructor(
    connectionOptions: object,
    private readonly storeOptions: SqlStoreOptions = {},
  ) {
    this.plan = readConnectionOptions(connectionOptions);
  }

  /** @internal */
  async connect(settings: StoreSettings): Promise<StoreConnection> {
    const { options, tls } = this.plan;
    if (options.type === 'better-sqlite3') return this.connectWith(options, settings);
    if (tls?.isOptional) return this.connectPreferringTls(settings);
    const driverTls = await DriverTls.prepare(options);
    const connection = await this.connectWith(driverTls.options, settings).catch((error: unknown) => {
      throw driverTls.explain(tls ? withTlsRemedy(error) : error);
    });
    const dropped = driverTls.findDroppedCheck();
    if (!dropped) return connection;
    await connection.close();
    throw dropped;
  }

  private async connectPreferringTls(settings: StoreSettings): Promise<StoreConnection> {
    const { options } = this.plan;
    try {
      return await this.connectWith(options, settings);
    } catch (error) {
      if (!refusesTls(error)) throw withTlsRemedy(error);
      return this.connectWith({ ...options, ssl: false } as DataSourceOptions, settings);
    }
  }

  private async connectWith(options: DataSourceOptions, settings: StoreSettings): Promise<StoreConnection> {
    const isSqlite = options.type === 'better-sqlite3';
    const pool = await TransactionPool.create(options, isSqlite ? undefined : serverDriver(options.type));
    await checkKeyRetrieval(options);
    const storeOptions = { ...this.storeOptions, behindPooler: this.plan.behindPooler };
    const store = inContext('TaskLockModule', () => new SqlTaskStore(pool.dataSource, storeOptions));
    try {
      // SQLite in memory exists only in this connection. A mistake in an entity should fail the boot, not a job.
      if (isSqlite || Object.keys(options.entities ?? {}).length > 0) await pool.open();
      return this.withPool(await store.connect(settings), pool, settings.deadlineMs);
    } catch (error) {
      await pool.close(settings.deadlineMs);
      throw error;
    }
  }

  private withPool(connection: StoreConnection, pool: TransactionPool, deadlineMs: number): StoreConnection {
    const { searchPath } = this.plan;
    return {
      ...connection,
      async transaction(fence, work) {
        await pool.open();
        return connection.transaction!(fence, async (manager) => {
          // For each transaction, because PgBouncer keeps no setting of a session.
          if (searchPath)
            await (manager as EntityManager).query(
              `SET LOCAL search_path = ${postgresDialect.identifier(searchPath)}`,
            );
          return work(manager);
        });
      },
      close: () => connection.close().finally(() => pool.close(deadlineMs)),
    };
  }
}
