// What the end of one attempt means for its work: the work is done, or is tried again, or has failed for good.
import type { StoredRecord } from '../../row/entries.js';
import type { RetryAdvice } from '../../retry-errors.js';
import type { Holder, PendingRun, TaskState } from '../../row/task-row.js';
import { withdrawTrigger } from '../commands/commands.js';
import { type Draft, orNone } from '../draft.js';
import { nextSuccess } from '../chains/following.js';
import { forgetFailed, keepFailed, noteFailure, withdrawRetries } from './failures.js';
import { type NextAttempt, nextAttempt } from './next-attempt.js';
import { isAt, isMadeGood, noteMadeGood, workAfter, workIdOf } from './work.js';

/**
 * The work has succeeded, so no other attempt at it may start.
 *
 * @param hadOtherAttempts Or may have had: the one that succeeded is not the first, or has outlived its lease.
 */
export function finishWork(draft: Draft, workId: string, hadOtherAttempts: boolean): void {
  const { state } = draft;
  if (state.stored?.workId === workId) state.stored = { ...state.stored, outcome: 'succeeded' };
  if (isAt(workId)(state.trigger)) withdrawTrigger(draft);
  if (!hadOtherAttempts) return;
  state.retries = orNone(state.retries?.filter((retry) => !isAt(workId)(retry)));
  forgetFailed(state, isAt(workId));
  noteMadeGood(state, workId);
}

/** Queues the attempt that the task's options allow after one that did not succeed, or else gives the work up. */
export function retryOrGiveUp(
  draft: Draft,
  holder: Holder,
  record: StoredRecord,
  endedAt: number,
  advice?: RetryAdvice,
): void {
  const next = nextAttempt(draft, holder, record.status, advice);
  // A holder that was silent at its timeout has until the end of its lease to say that it is alive after all.
  const from = next?.losses && record.status === 'lost' ? Math.max(endedAt, holder.lostAt ?? 0) : endedAt;
  if (next && queueRetry(draft, holder, next, from)) return;
  if (advice === 'never') withdrawRetries(draft, (retry) => isAt(workIdOf(holder))(retry) && !retry.asked);
  giveUp(draft, holder, record);
}

export function giveUp(draft: Draft, holder: Holder, record: StoredRecord): void {
  if (holder.origin === 'call') return;
  keepForRetry(draft, holder, record.status === 'cancelled');
  noteFailure(draft, record);
}

export function keepForRetry({ state, now }: Draft, holder: Holder, isCancelled: boolean): void {
  const work = { ...workAfter(holder, now), cancelled: isCancelled || undefined };
  if (work.workId === state.stored?.workId || !isRetired(state, holder)) keepFailed(state, work);
}

/** Says whether it did. */
export function queueRetry(
  draft: Draft,
  holder: Holder,
  { attempt, delayMs, losses, asked }: NextAttempt & Pick<PendingRun, 'asked'>,
  endedAt: number,
): boolean {
  const { state } = draft;
  const retry = { ...workAfter(holder, draft.now), attempt, losses, asked, notBefore: endedAt + delayMs };
  if (retry.origin === 'call' || isRetired(state, holder)) return false;
  if (isSuperseded(draft, retry) || isMadeGood(state, retry.workId)) return false;
  state.retries = [...(state.retries ?? []), retry];
  forgetFailed(state, isAt(retry.workId));
  return true;
}

/** The run belongs to a schedule or a handler that the task no longer has. */
function isRetired({ unscheduled, stored }: TaskState, { runId }: Holder): boolean {
  return unscheduled === true || stored?.retiredRunId === runId;
}

/** Unless every tick is to run, a newer one takes the place of a retry. */
function isSuperseded(
  { state, catchUp }: Draft,
  { origin, scheduledAt, notBefore, asked }: PendingRun,
): boolean {
  if (catchUp === 'all' || asked) return false;
  if (origin === 'follow') return (nextSuccess(state)?.scheduledAt ?? -Infinity) >= scheduledAt!;
  return origin === 'tick' && (state.dueTicks?.[0] ?? state.nextTickAt ?? Infinity) <= notBefore;
}
