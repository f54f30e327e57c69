import { setTimeout as sleep } from 'node:timers/promises';
import { TaskLockError } from '../../../core/task-lock.error.js';
import { type Database, driverError } from '../database/database.js';
import type { Dialect } from '../dialects/dialect.js';
import { BEGIN, COMMIT, type Script } from '../script.js';
import type { Tables } from '../tables.js';

/** How long to keep trying while transactions are in the way. The server waits as long for a silent client. */
const PATIENCE_MS = 30_000;
/** The limit for one statement under the lock, which may build an index on a large table. */
const SLOW_STATEMENT_MS = 3_600_000;
const RETRY_PAUSE_MS = 100;

/** MySQL's and PostgreSQL's codes for a user who may not run the DDL. */
const DENIED = new Set(['ER_TABLEACCESS_DENIED_ERROR', 'ER_DBACCESS_DENIED_ERROR', '42501']);

/** Lets one booting instance at a time change the tables. A script that meets a locked table is started again. */
export class SchemaLock {
  /** @param howToMigrate Whole sentences, for a user who may not run DDL. */
  constructor(
    private readonly database: Database,
    private readonly dialect: Dialect,
    private readonly tables: Tables,
    private readonly howToMigrate: string,
  ) {}

  without<T>(start: () => Script<T>): Promise<T> {
    return this.patiently(() => this.database.run(start, PATIENCE_MS));
  }

  /** In a transaction. It waits for as long as another instance is at work, which the server ends if that one freezes. */
  async under<T>(start: () => Script<T>): Promise<T> {
    const { dialect, tables } = this;
    function* locked(): Script<{ result: T } | undefined> {
      const [, lock] = yield [BEGIN, dialect.ddl.tryLock(tables.config)];
      if (Number(lock!.rows[0]!.locked) !== 1) {
        yield [COMMIT];
        return undefined;
      }
      const result = yield* start();
      yield [COMMIT, ...dialect.ddl.unlock(tables.config)];
      return { result };
    }
    const options = { lockMs: PATIENCE_MS, isSlow: true };
    for (;;) {
      const done = await this.patiently(() => this.database.run(locked, SLOW_STATEMENT_MS, options));
      if (done) return done.result;
      await sleep(RETRY_PAUSE_MS);
    }
  }

  private async patiently<T>(attempt: () => Promise<T>): Promise<T> {
    const giveUpAt = performance.now() + PATIENCE_MS;
    for (;;) {
      try {
        return await attempt();
      } catch (cause) {
        const refusal = this.database.refusal(cause);
        if (refusal !== 'locked' && refusal !== 'deadlock') throw this.explainDenial(cause);
        if (performance.now() > giveUpAt) {
          throw new TaskLockError(
            'STORE_UNAVAILABLE',
            `The tables for tasks could not be set up within ${PATIENCE_MS / 1000} s, because another session keeps ` +
              `${this.tables.config.name} locked. End its transaction and start again.`,
            { cause },
          );
        }
      }
      await sleep(RETRY_PAUSE_MS);
    }
  }

  private explainDenial(error: unknown): unknown {
    const cause = driverError(error);
    if (!DENIED.has(cause.code ?? '')) return error;
    return new TaskLockError(
      'BAD_SCHEMA',
      `The database user may not set up or read the tables for tasks: ${cause.message}. ${this.howToMigrate} Do ` +
        'that as a user who may, and grant this one SELECT, INSERT, UPDATE and DELETE on the tables.',
      { cause },
    );
  }
}
