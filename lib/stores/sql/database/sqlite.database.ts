import { setImmediate as nextTurn } from 'node:timers/promises';
import type { DataSource } from 'typeorm';
import { TaskLockError } from '../../../core/task-lock.error.js';
import { BEGIN, type Reply, type Script, type SqlRow } from '../script.js';
import { cloneDataSource } from './data-sources.js';
import { type CallOptions, type Database, driverError, type Refusal, unavailable } from './database.js';

/** The part of better-sqlite3's connection that is used here. */
export interface SqliteHandle {
  readonly inTransaction: boolean;
  prepare(sql: string): { reader: boolean; all(): SqlRow[]; run(): { changes: number } };
  pragma(text: string, options?: { simple: true }): unknown;
}

const MAX_RETRY_PAUSE_MS = 8;
/** How long calls may follow one another before timers and the app's requests get the event loop. */
const SLICE_MS = 15;

/**
 * A second connection to the app's file, so that the app's rollback undoes no lock. A database in memory has only
 * the app's connection, which is then used between the app's transactions.
 */
export class SqliteDatabase implements Database {
  /** For each call that found the database locked, what ends its pause. */
  private readonly paused = new Set<() => void>();
  private slice?: { endsAt: number; nextTurn: Promise<void> };
  private closed = false;

  private constructor(
    private readonly app: DataSource,
    readonly dataSource: DataSource,
    private readonly handle: SqliteHandle,
    private readonly deadlineMs: number,
  ) {}

  static async open(app: DataSource, deadlineMs: number): Promise<SqliteDatabase> {
    const isShared = app.options.database === ':memory:' || app.options.database === '';
    if (isShared && !app.isInitialized) {
      throw new TaskLockError(
        'INVALID_OPTION',
        'The DataSource is a SQLite database in memory that does not exist yet. Call its initialize() first.',
      );
    }
    try {
      // The journal mode belongs to the file, and setting it again can find the file locked.
      const dataSource = isShared ? app : await cloneDataSource(app, { enableWAL: false });
      if (!isShared) await dataSource.initialize();
      const handle = (await dataSource.createQueryRunner().connect()) as SqliteHandle;
      return new SqliteDatabase(app, dataSource, handle, deadlineMs);
    } catch (error) {
      throw unavailable(error);
    }
  }

  async run<T>(
    start: () => Script<T>,
    deadlineMs: number = this.deadlineMs,
    { priority }: CallOptions = {},
  ): Promise<T> {
    // With a write-ahead log, a write of ours between a transaction's read and its write makes that fail. So the
    // app's transactions go first, but no lease waits long for one.
    const goAheadAt = performance.now() + this.deadlineMs / 10;
    const appRunner = this.app.createQueryRunner();
    while (appRunner.isTransactionActive && !this.closed && performance.now() < goAheadAt) await this.pause();
    // The driver is synchronous, so a loop of awaited calls would never let a renewal's timer fire.
    while (priority !== 'renewal' && this.slice && performance.now() >= this.slice.endsAt)
      await this.slice.nextTurn;
    this.slice ??= {
      endsAt: performance.now() + SLICE_MS,
      nextTurn: nextTurn().then(() => (this.slice = undefined)),
    };
    return this.runOn(this.handle, start, deadlineMs / 2);
  }

  /** Tries the script until `handle` is outside any transaction and the file is free, for up to `waitMs`. */
  async runOn<T>(handle: SqliteHandle, start: () => Script<T>, waitMs: number): Promise<T> {
    const giveUpAt = performance.now() + waitMs;
    for (;;) {
      try {
        if (this.closed) throw new Error('the store is closed');
        return runWithoutWaiting(handle, start());
      } catch (cause) {
        const error = unavailable(cause);
        if (!this.refusal(error) || performance.now() >= giveUpAt) throw error;
      }
      await this.pause();
    }
  }

  /** Lets the calls that found the database locked try again now. */
  wakePaused(): void {
    for (const wake of this.paused) wake();
  }

  refusal(error: unknown): Refusal | undefined {
    return String(driverError(error).code).startsWith('SQLITE_BUSY') ? 'locked' : undefined;
  }

  async close(): Promise<void> {
    if (this.closed) return;
    this.closed = true;
    this.wakePaused();
    if (this.dataSource !== this.app) await this.dataSource.destroy();
  }

  private pause(): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        clearTimeout(timer);
        this.paused.delete(wake);
        resolve();
      };
      // Random, so that two processes do not keep meeting.
      const timer = setTimeout(wake, 1 + Math.random() * MAX_RETRY_PAUSE_MS);
      this.paused.add(wake);
    });
  }
}

/** Makes `runOn` try its script again. */
export function busy(reason: string): Error {
  return Object.assign(new Error(reason), { code: 'SQLITE_BUSY' });
}

/** The driver waits for a lock by blocking the event loop, which would stall the very transaction that holds it. */
function runWithoutWaiting<T>(handle: SqliteHandle, script: Script<T>): T {
  if (handle.inTransaction) throw busy("the app has a transaction open on SQLite's one connection");
  const busyTimeoutMs = Number(handle.pragma('busy_timeout', { simple: true }));
  handle.pragma('busy_timeout = 0');
  try {
    let step = script.next([]);
    while (!step.done) step = script.next(step.value.map((statement) => execute(handle, statement)));
    return step.value;
  } finally {
    if (handle.inTransaction) execute(handle, 'ROLLBACK');
    handle.pragma(`busy_timeout = ${busyTimeoutMs}`);
  }
}

function execute(handle: SqliteHandle, sql: string): Reply {
  const statement = handle.prepare(sql === BEGIN ? 'BEGIN IMMEDIATE' : sql);
  return statement.reader
    ? { rows: statement.all(), affected: 0 }
    : { rows: [], affected: statement.run().changes };
}
