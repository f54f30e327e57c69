import type { DataSource, DataSourceOptions } from 'typeorm';
import { withDeadline } from '../../../core/store/deadline.js';
import { createDataSource, initializeWithin } from '../database/data-sources.js';
import { unavailable } from '../database/database.js';
import type { Driver } from '../database/driver.js';

/** Twice this bounds the opening, so that the driver's own error comes first. */
const CONNECT_MS = 10_000;

/** Stands in for the app's DataSource where the app has none. Most apps never call `run.transaction`, and never open it. */
export class TransactionPool {
  private opening?: Promise<void>;
  private closing?: Promise<void>;

  private constructor(
    readonly dataSource: DataSource,
    private readonly driver: Driver | undefined,
    private readonly hasOurTimeout: boolean,
  ) {}

  /** @param driver None for SQLite. */
  static async create(options: DataSourceOptions, driver?: Driver): Promise<TransactionPool> {
    // pg would wait for a silent server for ever.
    const needsTimeout =
      options.type === 'postgres' && !options.connectTimeoutMS && !options.extra?.connectionTimeoutMillis;
    const dataSource = await createDataSource(
      needsTimeout ? { ...options, connectTimeoutMS: CONNECT_MS } : options,
    );
    return new TransactionPool(dataSource, driver, needsTimeout);
  }

  /** After a failure, the next call tries again. */
  open(): Promise<void> {
    if (this.closing) return Promise.reject(unavailable(new Error('the store is closed')));
    return (this.opening ??= initializeWithin(this.dataSource, 2 * CONNECT_MS).then(
      () => {
        // In pg that timeout also ends the wait for a free connection, which may rightly be long.
        if (this.hasOurTimeout) this.driver!.liftConnectTimeout(this.dataSource);
      },
      (error: unknown) => {
        this.opening = undefined;
        throw unavailable(error);
      },
    ));
  }

  close(deadlineMs: number): Promise<void> {
    return (this.closing ??= this.destroy(deadlineMs));
  }

  /** A silent server, or the statement of a run that was given up, must not keep the process alive. */
  private async destroy(deadlineMs: number): Promise<void> {
    await this.opening?.catch(() => {});
    if (!this.dataSource.isInitialized) return;
    const sockets = this.driver?.sockets(this.dataSource) ?? [];
    await withDeadline(this.dataSource.destroy(), deadlineMs).catch(() => {});
    for (const [raw] of sockets) this.driver!.destroy(raw);
  }
}
