// Work is one tick, trigger, followed success or one-time task, through all its attempts. It goes by the run id of its
// first attempt. A row can have several attempts at one piece of work: a holder, a retry, and a trigger that has
// joined.
import type { StoredRecord } from '../../row/entries.js';
import type { Holder, TaskState, Work } from '../../row/task-row.js';

const MAX_MADE_GOOD = 8;

export function workIdOf(attempt: (Work & { runId?: string }) | StoredRecord): string {
  return attempt.workId ?? ('id' in attempt ? attempt.id : attempt.runId) ?? '';
}

/** Tells the attempts at one piece of work from all others. */
export function isAt(workId: string): (attempt: Work | undefined) => boolean {
  return (attempt) => attempt !== undefined && workIdOf(attempt) === workId;
}

/** Whether an attempt at the work is running or waiting. */
export function isOpen({ holder, trigger, restart, retries = [] }: TaskState, workId: string): boolean {
  return [holder, trigger, restart, ...retries].some(isAt(workId));
}

/** What the attempt after `holder` inherits from it. */
export function workAfter(holder: Holder, failedAt: number): Work & { workId: string; failedAt: number } {
  const { scheduledAt, input, triggerId, causedBy, rebooked, shardsToDo, attempt, runId } = holder;
  return {
    origin: holder.origin,
    attempt: attempt + 1,
    scheduledAt,
    input,
    triggerId,
    causedBy,
    rebooked,
    shardsToDo,
    retryOf: runId,
    workId: workIdOf(holder),
    failedAt,
  };
}

/** Whether the work is known to have succeeded. The row remembers that only for work that may have other attempts. */
export function isMadeGood({ madeGood, stored }: TaskState, workId: string): boolean {
  return madeGood?.includes(workId) || (stored?.workId === workId && stored.outcome === 'succeeded');
}

export function noteMadeGood(state: TaskState, workId: string): void {
  // The work of the last claim is never forgotten, because that claim can still queue a retry when it ends or is
  // abandoned.
  const lastClaim = state.holder ?? state.lastRun;
  const ids = [...(state.madeGood ?? []).filter((id) => id !== workId), workId];
  state.madeGood = ids.filter(
    (id, index) => index >= ids.length - MAX_MADE_GOOD || (lastClaim && id === workIdOf(lastClaim)),
  );
}
