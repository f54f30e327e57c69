import type { RetryAdvice } from '../../retry-errors.js';
import type { StoredRecord } from '../../row/entries.js';
import type { Holder, PendingRun, TaskState } from '../../row/task-row.js';
import type { Draft } from '../draft.js';
import type { NextAttempt } from '../work/next-attempt.js';

/** An attempt that waits in the row because the one before it did not succeed. */
export type Retry = Pick<PendingRun, 'retryOf' | 'losses' | 'asked'>;

/** Where the end of a lease is noted in the row. This is all that differs between the kinds of lease. */
export interface LeaseKind {
  /** Takes the lease out of the row, and stores its record. */
  free(draft: Draft, lease: Holder, record: StoredRecord, endedAt: number): void;
  /** Notes that the work is done, so that no other attempt at it starts. A second call changes nothing. */
  succeed(draft: Draft, lease: Holder, record: StoredRecord, isLate: boolean): void;
  /** Says whether it did. The row may have no use for another attempt. */
  queueRetry(draft: Draft, lease: Holder, next: NextAttempt, endedAt: number): boolean;
  /** Notes that no attempt follows this one. */
  giveUp(draft: Draft, lease: Holder, record: StoredRecord, advice?: RetryAdvice): void;
  retries(state: TaskState): Retry[] | undefined;
  removeRetry(state: TaskState, retry: Retry): void;
  /** Whether the lease was reaped, and nothing has happened since that rules out another attempt in its place. */
  canReplace(state: TaskState, lease: Holder): boolean;
}
