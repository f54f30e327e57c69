import { AsyncLocalStorage } from 'node:async_hooks';
import type { QueryRunner } from 'typeorm';
import { TaskLockError } from '../../../core/task-lock.error.js';
import type { Fence } from '../../../core/task-store.js';
import { quote } from '../../../core/text.js';
import { findEnding } from './find-ending.js';

const passing = new AsyncLocalStorage<WorkGate>();

/**
 * Lets the work's statements through to the runner only while they are certain to be inside the transaction. One
 * that followed the COMMIT or ROLLBACK, as from the sibling of a call that failed, would commit with no fence.
 */
export class WorkGate {
  /** The work tried to end the transaction. Even if it caught the refusal, it must not be committed. */
  misuse?: TaskLockError;
  private isClosed = false;
  private hasFailed = false;
  private readonly underWay = new Set<Promise<unknown>>();

  constructor(
    runner: QueryRunner,
    private readonly fence: Fence,
  ) {
    const query = runner.query.bind(runner) as (...args: unknown[]) => Promise<never>;
    const startTransaction = runner.startTransaction.bind(runner);
    runner.query = async (sql: string, ...rest: unknown[]): Promise<never> => {
      this.admit(sql);
      const sent = query(sql, ...rest);
      this.underWay.add(sent);
      try {
        return await sent;
      } catch (error) {
        this.hasFailed = true;
        throw error;
      } finally {
        this.underWay.delete(sent);
      }
    };
    const stream = runner.stream.bind(runner);
    runner.stream = async (sql, ...rest): ReturnType<typeof stream> => {
      this.admit(sql);
      return stream(sql, ...rest);
    };
    // It marks the runner as in a transaction before it sends anything.
    runner.startTransaction = async (isolationLevel): Promise<void> => {
      this.admit('SAVEPOINT');
      await startTransaction(isolationLevel);
    };
  }

  /** Of the statements that have ended. */
  get allSucceeded(): boolean {
    return !this.hasFailed;
  }

  /**
   * Call it before the COMMIT or ROLLBACK. A statement that was let through may still be waiting for one of the app's
   * subscribers, and would be overtaken.
   */
  async settled(): Promise<void> {
    while (this.underWay.size > 0) await Promise.allSettled(this.underWay);
  }

  close(): void {
    this.isClosed = true;
  }

  /** For our own statements, and those of the app's subscribers that they set off. */
  pass<T>(step: () => Promise<T>): Promise<T> {
    return passing.run(this, step);
  }

  private admit(sql: string): void {
    if (passing.getStore() === this) return;
    const transaction = `a run.transaction of task ${quote(this.fence.key)}`;
    if (this.isClosed) {
      throw new TaskLockError(
        'UNSUPPORTED',
        `The manager of ${transaction} was used after its work has ended. Await every call inside the work.`,
      );
    }
    // Or a stale holder that is never idle would keep the next one waiting for its locks.
    this.fence.assertHeld();
    // TypeORM sends a ROLLBACK itself when a nested transaction fails to start, and would then commit the next one.
    const ending = findEnding(sql);
    if (!ending) return;
    this.misuse = new TaskLockError(
      'UNSUPPORTED',
      `The work of ${transaction} sent ${quote(ending)}, which would bypass the fence. Return to commit, and throw ` +
        'to roll back.',
    );
    throw this.misuse;
  }
}
