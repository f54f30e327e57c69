import { AsyncLocalStorage } from 'node:async_hooks';
import type { QueryRunner } from 'typeorm';
import { TaskLockError } from '../../../core/task-lock.error.js';
import type { Fence } from '../../../core/store/task-store.js';
import { quote } from '../../../core/text.js';
import { findEnding, isImplicit } from './find-ending.js';

const passing = new AsyncLocalStorage<WorkGate>();

/**
 * Lets the work's statements through to the runner only while they are certain to be inside the transaction. One
 * that followed the COMMIT or ROLLBACK, as from the sibling of a call that failed, would commit with no fence.
 */
export class WorkGate {
  /** The work tried to end the transaction. Even if it caught the refusal, it must not be committed. */
  misuse?: TaskLockError;
  /** How many transactions have been begun through the gate and not ended. */
  depth = 0;
  /** False once a statement has failed, or a stream was opened, whose failure we would not see. */
  private allSucceeded = true;
  private isClosed = false;
  private readonly underWay = new Set<Promise<unknown>>();
  /** What must pass right before the COMMIT. It is set from the call of `commit` until that statement is let through. */
  private lastCheck?: () => Promise<void>;

  constructor(
    private readonly runner: QueryRunner,
    private readonly fence: Pick<Fence, 'key' | 'assertHeld'>,
    private readonly isMysql = false,
  ) {
    const query = runner.query.bind(runner) as (...args: unknown[]) => Promise<never>;
    const stream = runner.stream.bind(runner);
    runner.query = async (sql: string, ...rest: unknown[]): Promise<never> => {
      this.admit(sql);
      const ending = this.lastCheck && findEnding(sql, this.isMysql);
      if (ending) await this.admitCommit(ending);
      return this.track(query(sql, ...rest), { onFailure: () => (this.allSucceeded = false) });
    };
    runner.stream = async (sql, ...rest): ReturnType<typeof stream> => {
      this.admit(sql);
      this.allSucceeded = false;
      return stream(sql, ...rest);
    };
    this.watchTransactions(runner);
  }

  /**
   * Call it before the COMMIT or ROLLBACK. A statement that was let through may still be waiting for one of the app's
   * subscribers, and would be overtaken.
   */
  async settled(): Promise<void> {
    while (this.underWay.size > 0) await Promise.allSettled(this.underWay);
  }

  /** Waits as `settled` does, and then calls `check` if a statement may have failed since the last such call. */
  async afterFailure(check: () => Promise<void>): Promise<void> {
    await this.settled();
    if (this.allSucceeded) return;
    this.allSucceeded = true;
    await check();
  }

  /**
   * TypeORM calls the app's subscribers before it sends the COMMIT. If a statement of theirs has made the server give up
   * the transaction, the COMMIT still succeeds, with nothing written. So `check` gets its turn between the two.
   */
  async commit(check: () => Promise<void>): Promise<void> {
    this.lastCheck = check;
    await this.pass(() => this.runner.commitTransaction());
    // A COMMIT would have cleared `lastCheck`. TypeORM sends none while a nested transaction is open, and only releases
    // that one's savepoint.
    if (this.lastCheck === check) throw nestedLeftOpen();
  }

  close(): void {
    this.isClosed = true;
  }

  /** For our own statements, and those of the app's subscribers that they set off. */
  pass<T>(step: () => Promise<T>): Promise<T> {
    return passing.run(this, step);
  }

  private watchTransactions(runner: QueryRunner): void {
    const start = runner.startTransaction.bind(runner);
    runner.startTransaction = async (isolationLevel): Promise<void> => {
      // TypeORM marks the runner as in a transaction before it sends anything.
      this.admit('SAVEPOINT');
      const { isTransactionActive } = runner;
      await this.track(start(isolationLevel), {
        onSuccess: () => this.depth++,
        // If a subscriber refuses a nested transaction, TypeORM forgets the outer one, and would not roll it back.
        onFailure: () => isTransactionActive && Object.assign(runner, { isTransactionActive }),
      });
    };
    for (const name of ['commitTransaction', 'rollbackTransaction'] as const) {
      const end = runner[name].bind(runner);
      // During `commit` these calls are not tracked. The COMMIT waits for all that is tracked, so it would wait for ever
      // for the very call that is sending it.
      runner[name] = () => (this.lastCheck ? end() : this.track(end(), { onSuccess: () => this.depth-- }));
    }
  }

  private async track<T>(
    call: Promise<T>,
    hooks: { onSuccess?(): unknown; onFailure?(): unknown },
  ): Promise<T> {
    const noted = call.then(
      () => hooks.onSuccess?.(),
      () => hooks.onFailure?.(),
    );
    this.underWay.add(noted);
    await noted;
    this.underWay.delete(noted);
    return call;
  }

  private admit(sql: string): void {
    if (passing.getStore() === this) return;
    if (this.isClosed) {
      throw new TaskLockError(
        'UNSUPPORTED',
        `The manager of a run.transaction of task ${quote(this.fence.key)} was used after its work has ended. Await ` +
          'every call inside the work.',
      );
    }
    // Or a stale holder that is never idle would keep the next one waiting for its locks.
    this.fence.assertHeld();
    // TypeORM sends a ROLLBACK itself when a nested transaction fails to start, and would then commit the next one.
    const ending = findEnding(sql, this.isMysql);
    if (ending) this.refuse(ending);
  }

  private async admitCommit(ending: string): Promise<void> {
    // After a subscriber's ROLLBACK, our COMMIT would succeed with nothing written.
    if (!/^COMMIT/i.test(ending)) this.refuse(ending);
    if (this.misuse) throw this.misuse;
    await this.afterFailure(this.lastCheck!);
    this.lastCheck = undefined;
  }

  private refuse(ending: string): never {
    const problem = isImplicit(ending)
      ? 'before which the server commits with no fence, so it was refused. Send it outside run.transaction. To empty a ' +
        'table inside it, use DELETE.'
      : 'which would bypass the fence. Return to commit, and throw to roll back.';
    this.misuse = new TaskLockError(
      'UNSUPPORTED',
      `The work of a run.transaction of task ${quote(this.fence.key)} sent ${quote(ending)}, ${problem}`,
    );
    throw this.misuse;
  }
}

export function nestedLeftOpen(): Error {
  return new Error('The work of run.transaction left a nested transaction open, so nothing was committed.');
}

export function endedEarly(key: string, example: string, cause?: unknown): Error {
  return new Error(
    `The database ended a run.transaction of task ${quote(key)} before its work did, as after ${example}, so ` +
      'the rest was rolled back too. Let such an error leave the work, and try the whole transaction again.',
    { cause },
  );
}
