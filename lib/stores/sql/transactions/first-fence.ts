import { setTimeout as sleep } from 'node:timers/promises';
import { DeadlineError, withDeadline } from '../../../core/store/deadline.js';
import { OneTaskError } from '../../../core/task-lock.error.js';
import type { Fence } from '../../../core/store/task-store.js';
import { quote } from '../../../core/text.js';
import { leaseOf } from './fence-table.js';

const LOOK_AGAIN_MS = 10;

/**
 * Where a statement leaves no mark of its own, only the lock on the fence's row shows that it guards anything, and all
 * of a run's transactions share that lock. So they go one at a time, until one has been seen to take it.
 */
export class FirstFence {
  private isProven = false;
  private turn?: Promise<unknown>;
  private readonly others = new Set<Promise<unknown>>();

  constructor(private readonly fence: Fence) {}

  /** `step` sends the statement, and rejects unless it then finds the row locked. */
  async prove(isLocked: () => Promise<boolean>, step: () => Promise<void>): Promise<void> {
    while (this.turn) await this.inTime(this.turn);
    if (this.isProven) return step();
    const alone = this.waitUntilFree(isLocked).then(step);
    this.turn = alone
      .then(() => (this.isProven = true))
      .catch(() => {})
      .finally(() => (this.turn = undefined));
    return alone;
  }

  /** For `run.transaction`, whose `step` locks the same row. */
  async keepApart(step: () => Promise<void>): Promise<void> {
    while (this.turn) await this.inTime(this.turn);
    const other = step();
    this.others.add(other);
    await other.finally(() => this.others.delete(other));
  }

  private async waitUntilFree(isLocked: () => Promise<boolean>): Promise<void> {
    await this.inTime(Promise.allSettled(this.others));
    const giveUpAt = performance.now() + leaseOf(this.fence);
    while (await isLocked()) {
      if (performance.now() >= giveUpAt) throw this.stuck();
      await sleep(LOOK_AGAIN_MS);
    }
  }

  /** The one who has the turn may be waiting for a connection that we hold. */
  private async inTime(wait: Promise<unknown>): Promise<void> {
    await withDeadline(wait, leaseOf(this.fence)).catch((error: unknown) => {
      throw error instanceof DeadlineError ? this.stuck() : error;
    });
  }

  private stuck(): OneTaskError {
    return new OneTaskError(
      `The fence of task ${quote(this.fence.key)} could not be checked for a whole lease, because another ` +
        'transaction was at it. Send the statement through the transaction itself, and commit right after it.',
    );
  }
}
