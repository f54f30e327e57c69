import { isTaskLockError, TaskLockError } from '../../core/task-lock.error.js';
import type { PassFence } from '../../core/store/task-store.js';
import { quote } from '../../core/text.js';
import { invalidOption } from '../../core/options/values.js';

/**
 * Runs the work of one `run.fenced`, and succeeds only if that has passed the fence. We cannot stop the caller's
 * commit, but a job must never take one for guarded that was not.
 */
export async function requireFence<T>(
  key: string,
  pass: PassFence,
  work: (fence: PassFence) => PromiseLike<T>,
): Promise<T> {
  const calls = new FenceCalls(key, pass);
  let result: T;
  try {
    result = await work((send) => calls.add(send));
  } catch (error) {
    // A library may wrap the fence's error, or replace it with that of its rollback.
    throw calls.refusal ?? error;
  } finally {
    calls.close();
  }
  calls.assertPassed();
  return result;
}

class FenceCalls {
  /** Set if the key is lost, or `fence` was misused. A later call of `fence` that passes does not clear it. */
  refusal?: TaskLockError;
  /** The latest other failure, such as a deadlock. It is cleared when the caller tries again and passes. */
  private failure?: { error: unknown };
  private started = 0;
  private settled = 0;
  private isClosed = false;

  constructor(
    private readonly key: string,
    private readonly pass: PassFence,
  ) {}

  add(send: (sql: string) => unknown): Promise<void> {
    const call = this.call(send);
    // If nobody awaits it, `run.fenced` rejects. That must not also end the process.
    call.catch(() => {});
    return call;
  }

  close(): void {
    this.isClosed = true;
  }

  assertPassed(): void {
    if (this.refusal) throw this.refusal;
    if (this.failure) throw this.failure.error;
    if (this.started === 0) throw this.misuse('never called fence');
    if (this.settled < this.started) throw this.misuse('ended before its fence did');
  }

  private async call(send: (sql: string) => unknown): Promise<void> {
    const retried = this.failure;
    this.started++;
    try {
      this.assertOpen();
      if (typeof send !== 'function') {
        throw invalidOption('The argument of fence', send, 'a function, such as (sql) => tx.query(sql)');
      }
      await this.pass((sql) => {
        // The call may have waited, and the connection may be in someone else's transaction by now.
        this.assertOpen();
        return send(sql);
      });
      if (this.failure === retried) this.failure = undefined;
    } catch (error) {
      if (isTaskLockError(error) && error.code !== 'STORE_UNAVAILABLE') this.refusal ??= error;
      else this.failure = { error };
      throw error;
    } finally {
      this.settled++;
    }
  }

  private assertOpen(): void {
    if (this.isClosed) throw this.misuse('had ended when its fence was to be sent');
  }

  private misuse(problem: string): TaskLockError {
    return new TaskLockError(
      'UNSUPPORTED',
      `The work of a run.fenced of task ${quote(this.key)} ${problem}, so what it committed was not guarded. ` +
        'Return the promise of the transaction, and make its last step await fence((sql) => …).',
    );
  }
}
