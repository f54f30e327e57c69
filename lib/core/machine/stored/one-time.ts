// The life of a stored task with `at`. Its tick is claimed once. After a success it is kept as long as a run's record
// and then forgotten. After a failure it is kept until someone retries or unschedules it.
import type { StoredTask, TaskState } from '../../row/task-row.js';
import type { OneTimeOutcome } from '../../task.types.js';
import type { Draft } from '../draft.js';
import { keepFailed } from '../work/failures.js';
import { isAt, isOpen, workIdOf } from '../work/work.js';
import { BEFORE_FIRST_CLAIM, declarationOf } from './stored-task.js';

/** The due ticks of a one-time task: its `at`, until that is claimed. */
export function tickOfAt({ at, claimed, options }: StoredTask): number[] | undefined {
  return at === undefined || claimed || options.enabled === false ? undefined : [at];
}

/** Only a success that was noted counts as one, so work whose end is unknown is kept as failed. */
export function outcomeOf(state: TaskState): OneTimeOutcome | undefined {
  const { workId, outcome } = state.stored ?? {};
  if (workId === undefined || outcome === 'succeeded') return outcome;
  if (isOpen(state, workId)) return undefined;
  return state.failedWork?.find(isAt(workId))?.cancelled ? 'cancelled' : 'failed';
}

/**
 * Stores the outcome, from which the row's index tells that the task has failed, and makes sure that `retry` has the
 * work.
 */
export function settleOutcome({ state, now }: Draft): void {
  if (!state.stored?.claimed) return;
  const { stored, lastRun } = state;
  const outcome = outcomeOf(state);
  if (outcome !== stored.outcome) state.stored = { ...stored, outcome };
  const workId = stored.workId!;
  if (outcome !== 'failed' || state.failedWork?.some(isAt(workId))) return;
  // The row has none of its attempts, as after a repair.
  const last = lastRun && workIdOf(lastRun) === workId ? lastRun : undefined;
  keepFailed(state, {
    origin: 'tick',
    attempt: (last?.attempt ?? 1) + 1,
    scheduledAt: stored.at,
    retryOf: last?.id ?? workId,
    workId,
    failedAt: last?.finishedAt ?? now,
    cancelled: last?.status === 'cancelled' || undefined,
  });
  state.stored = { ...stored, outcome: outcomeOf(state) };
}

/** A one-time task has a declaration only while it has work. Without one, its row expires like a one-off key's. */
export function retireIfFinished(draft: Draft): void {
  settleOutcome(draft);
  const { state } = draft;
  const { stored, holder } = state;
  if (!stored?.claimed) return;
  const hasWork = state.trigger ?? state.retries ?? (holder && holder.origin !== 'call');
  state.declaration = hasWork ? (state.declaration ?? declarationOf(stored, BEFORE_FIRST_CLAIM)) : undefined;
}
