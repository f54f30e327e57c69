import type { DataSource } from 'typeorm';
import { DeadlineError, withDeadline } from '../../../core/store/deadline.js';
import { checkServer } from '../dependencies/check-server.js';
import { refuseLookalike } from '../dialects/lookalikes.js';
import { BEGIN, COMMIT, type Reply, ROLLBACK, type Script } from '../script.js';
import { Backoff } from './backoff.js';
import { ConnectionPool, NoConnectionError } from './connection-pool.js';
import { type Connection, Connector, type ConnectorSettings } from './connector.js';
import { type CallOptions, type Database, driverError, type Refusal, unavailable } from './database.js';
import type { Driver, Guards } from './driver.js';
import { FULL_POOLER_ADVICE } from './pooler.js';

/** While the server stays read-only, its address is tried again after pauses that grow from the one to the other. */
const FIRST_SEARCH_PAUSE_MS = 2000;
const LONGEST_SEARCH_PAUSE_MS = 10_000;

/** A small pool on the primary, which the app's load, replicas and ambient transactions cannot touch. */
export class ServerDatabase implements Database {
  private readonly running = new Set<Promise<unknown>>();
  private readonly primarySearch = new Backoff(FIRST_SEARCH_PAUSE_MS);
  private closing?: Promise<void>;

  private constructor(
    readonly dataSource: DataSource,
    private readonly driver: Driver,
    private readonly pool: ConnectionPool,
    private readonly settings: ConnectorSettings,
  ) {}

  static async open(app: DataSource, driver: Driver, settings: ConnectorSettings): Promise<ServerDatabase> {
    let pool: ConnectionPool | undefined;
    try {
      const connector = await Connector.start(app, driver, settings);
      pool = new ConnectionPool(connector, settings);
      await withDeadline(refuseLookalike(app.options.type, connector.dataSource), settings.connectMs);
      await withDeadline(checkServer(connector.dataSource, driver), settings.connectMs);
      driver.liftConnectTimeout(connector.dataSource);
      await pool.fill();
      return new ServerDatabase(connector.dataSource, driver, pool, settings);
    } catch (error) {
      await pool?.close();
      throw explain(error, settings);
    }
  }

  async run<T>(
    start: () => Script<T>,
    deadlineMs = this.settings.deadlineMs,
    options: CallOptions = {},
  ): Promise<T> {
    if (this.closing) throw unavailable(new Error('the store is closed'));
    const outcome = this.converse(start(), deadlineMs, options);
    this.running.add(outcome);
    try {
      return await outcome;
    } catch (cause) {
      throw explain(cause, this.settings);
    } finally {
      this.running.delete(outcome);
    }
  }

  refusal(error: unknown): Refusal | undefined {
    return this.driver.refusal(driverError(error));
  }

  close(): Promise<void> {
    return (this.closing ??= Promise.allSettled(this.running).then(() => this.pool.close()));
  }

  private async converse<T>(script: Script<T>, deadlineMs: number, options: CallOptions): Promise<T> {
    const { priority = deadlineMs > this.settings.deadlineMs ? 'background' : 'normal' } = options;
    const connection = await this.pool.acquire(priority, deadlineMs);
    options.onConnection?.(connection.raw);
    const { session } = connection;
    const guards = session.guards(options);
    // The server's own refusal names the cause and spares the connection, so it gets the time to come.
    const tripMs = priority === 'renewal' ? deadlineMs : Math.max(deadlineMs, 1.5 * session.lockWaitMs);
    let trip: Promise<Reply[]> | undefined;
    try {
      let step = script.next([]);
      while (!step.done) {
        trip = this.send(connection, guards, step.value);
        step = script.next(await withDeadline(trip, tripMs));
      }
      this.pool.release(connection);
      return step.value;
    } catch (error) {
      await this.recover(connection, guards, error, trip);
      throw error;
    }
  }

  /** A connection is kept if it can still roll back, even late: a full or struggling server may give us no other. */
  private async recover(
    connection: Connection,
    guards: Guards,
    error: unknown,
    lastTrip?: Promise<unknown>,
  ): Promise<void> {
    const { driver, pool, settings } = this;
    if (driver.refusal(error ?? {}) === 'read-only') this.lookForPrimary(error);
    const reset = (): Promise<unknown> =>
      driver.send(connection.raw, [...driver.reset, ...(guards.afterEnd ?? [])]);
    const wasReset = Promise.resolve(lastTrip).then(reset, reset);
    if (!(error instanceof DeadlineError)) {
      try {
        await withDeadline(wasReset, settings.deadlineMs);
        return pool.release(connection);
      } catch {
        // It has ended, or is silent too.
      }
    }
    pool.doubt(connection, withDeadline(wasReset, settings.connectMs));
  }

  /** After a failover, only a new connection reaches the new primary. */
  private lookForPrimary(error: unknown): void {
    const { primarySearch } = this;
    if (primarySearch.leftMs(LONGEST_SEARCH_PAUSE_MS) > 0) return;
    if (primarySearch.isOlderThan(2 * LONGEST_SEARCH_PAUSE_MS)) primarySearch.reset();
    primarySearch.fail(error);
    this.pool.replaceAll();
  }

  private async send({ raw }: Connection, guards: Guards, statements: string[]): Promise<Reply[]> {
    const sent = statements[0] === BEGIN ? [] : [...(guards.beforeTrip ?? [])];
    const positions = statements.map((statement) => {
      const position = sent.push(statement) - 1;
      if (statement === BEGIN) sent.push(...(guards.afterBegin ?? []));
      if (statement === COMMIT || statement === ROLLBACK) sent.push(...(guards.afterEnd ?? []));
      return position;
    });
    const replies = await this.driver.send(raw, sent);
    return positions.map((position) => replies[position]!);
  }
}

function explain(cause: unknown, { pooler }: ConnectorSettings): Error {
  const hasWaited = cause instanceof DeadlineError || cause instanceof NoConnectionError;
  return unavailable(cause, hasWaited && pooler.isPooled ? FULL_POOLER_ADVICE : undefined);
}
