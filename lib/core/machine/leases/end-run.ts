// What the end of a run's lease means for its key and its work. The work is done, is tried again, or has failed for
// good.
import type { StoredRecord } from '../../row/entries.js';
import type { Holder, TaskState } from '../../row/task-row.js';
import { publishSuccess } from '../chains/feed.js';
import { withdrawTrigger } from '../commands/commands.js';
import { type Draft, orNone } from '../draft.js';
import { summary } from '../records.js';
import { passTicks } from '../ticks/catch-up.js';
import { finishCheckpoints } from '../work/checkpoints.js';
import { forgetFailed, keepFailed, noteFailure, withdrawRetries } from '../work/failures.js';
import { isSuperseded } from '../work/pending-work.js';
import { isAt, isMadeGood, noteMadeGood, workAfter, workIdOf } from '../work/work.js';
import type { LeaseKind } from './lease-kind.js';

export const RUN_LEASE: LeaseKind = {
  free(draft, lease, record, endedAt) {
    freeKey(draft, lease, record, endedAt);
    if (lease.leaseUntil <= endedAt && !lease.cancel) draft.state.reapedClaimId = lease.claimId;
  },

  succeed(draft, lease, record, isLate) {
    const workId = workIdOf(lease);
    // A run that outlived its lease and its rerun can both succeed, and followers must start only for the first.
    if (!isMadeGood(draft.state, workId)) publishSuccess(draft, lease.claimId, record);
    if (lease.origin !== 'call') finishWork(draft, workId, isLate || workId !== lease.runId);
    noteSuccess(draft, record.startedAt);
  },

  queueRetry(draft, lease, { attempt, delayMs, losses, asked }, endedAt) {
    const { state, now } = draft;
    const retry = { ...workAfter(lease, now), attempt, losses, asked, notBefore: endedAt + delayMs };
    if (retry.origin === 'call' || isRetired(state, lease)) return false;
    if (isSuperseded(draft, retry) || isMadeGood(state, retry.workId)) return false;
    state.retries = [...(state.retries ?? []), retry];
    forgetFailed(state, isAt(retry.workId));
    return true;
  },

  giveUp(draft, lease, record, advice) {
    if (lease.origin === 'call') return;
    if (advice === 'never') withdrawRetries(draft, (retry) => isAt(workIdOf(lease))(retry) && !retry.asked);
    keepForRetry(draft, lease, record);
    noteFailure(draft, record);
  },

  retries: (state) => state.retries,

  removeRetry(state, retry) {
    state.retries = orNone(state.retries?.filter((each) => each !== retry));
  },

  canReplace: ({ holder, reapedClaimId, lastRun }, { claimId, runId }) =>
    !holder && reapedClaimId === claimId && lastRun?.id === runId,
};

export function freeKey(draft: Draft, lease: Holder, record: StoredRecord, endedAt: number): void {
  const { state } = draft;
  // These ticks came while the key was held, however late the end of the run is written.
  passTicks(draft, endedAt - 1, true);
  state.holder = state.forgetAt = state.reapedClaimId = undefined;
  state.minHoldUntil = lease.minHoldUntil;
  state.lastRun = summary(record);
  draft.record(record);
  draft.noteStatus(record.status);
}

/** Replaces the record of an attempt that has ended, in the history and wherever the row repeats it. */
export function correctRecord(draft: Draft, record: StoredRecord): void {
  const { state } = draft;
  draft.record(record);
  if (state.lastRun?.id !== record.id) return;
  const index = state.recentStatuses?.indexOf(state.lastRun.status);
  state.recentStatuses = state.recentStatuses?.map((status, at) => (at === index ? record.status : status));
  state.lastRun = summary(record);
}

/**
 * The work has succeeded, so no other attempt at it may start.
 *
 * @param mayHaveOtherAttempts The attempt that succeeded is not the first, or has outlived its lease.
 */
export function finishWork(draft: Draft, workId: string, mayHaveOtherAttempts: boolean): void {
  const { state } = draft;
  if (state.stored?.workId === workId) state.stored = { ...state.stored, outcome: 'succeeded' };
  if (isAt(workId)(state.trigger)) withdrawTrigger(draft);
  finishCheckpoints(state, workId);
  if (!mayHaveOtherAttempts) return;
  state.retries = orNone(state.retries?.filter((retry) => !isAt(workId)(retry)));
  forgetFailed(state, isAt(workId));
  noteMadeGood(state, workId);
}

export function noteSuccess({ state, now }: Draft, startedAt: number): void {
  // A success in the future dates from a clock that was ahead, and must not hide this one.
  const { lastSuccessAt = 0 } = state;
  state.lastSuccessAt = Math.max(lastSuccessAt > now ? 0 : lastSuccessAt, startedAt);
  state.failuresInARow = undefined;
}

/** Keeps the run's work in the row, so that an operator's `retry` can run it again. */
export function keepForRetry({ state, now }: Draft, lease: Holder, { status }: StoredRecord): void {
  const work = { ...workAfter(lease, now), cancelled: status === 'cancelled' || undefined };
  if (work.workId === state.stored?.workId || !isRetired(state, lease)) keepFailed(state, work);
}

/** Whether the run belongs to a schedule or a handler that the task no longer has. */
function isRetired({ unscheduled, stored }: TaskState, { runId }: Holder): boolean {
  return unscheduled === true || stored?.retiredRunId === runId;
}
