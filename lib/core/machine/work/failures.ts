// Work has failed for good once no attempt at it is left. The row then keeps it for `retry`, and the same commit
// stores the call of `onFailure`, so that it is made whichever instance dies.
import { ALL_TASKS, type StoredRecord } from '../../row/entries.js';
import type { FailedWork, PendingRun, TaskState } from '../../row/task-row.js';
import { type Draft, type Notice, orNone, recordId, shareOf } from '../draft.js';
import { isAt, isMadeGood, workIdOf } from './work.js';

/** For an attempt that gets no retry. Its work has failed for good, unless another attempt at it is left. */
export function noteFailure(draft: Draft, record: StoredRecord, isSummary?: boolean): void {
  const { state } = draft;
  if (!isFailure(record) || !isGivenUp(state, workIdOf(record))) return;
  const count = (state.failuresInARow = (state.failuresInARow ?? 0) + 1);
  // The hook gets the record as the history has it, which is without its input unless inputs are kept.
  const kept = draft.records.get(record.id) ?? record;
  draft.notices.push({ type: 'failed', record: kept, failuresInARow: count, isSummary });
}

/** Keeps the work for `retry`. The row has room for only the latest, and for a one-time task's own. */
export function keepFailed(state: TaskState, work: FailedWork): void {
  if (isMadeGood(state, work.workId)) return;
  const others = state.failedWork?.filter(({ workId }) => workId !== work.workId) ?? [];
  const all = [...others, work].sort((a, b) => a.failedAt - b.failedAt);
  state.failedWork = all.filter((each) => each === all.at(-1) || each.workId === state.stored?.workId);
}

export function forgetFailed(state: TaskState, isForgotten: (work: FailedWork) => boolean): void {
  if (state.failedWork?.some(isForgotten))
    state.failedWork = orNone(state.failedWork.filter((work) => !isForgotten(work)));
}

/** An input must not stay for longer than its run's record. A one-time task's own work stays as long as the task. */
export function forgetOldFailures({ state, now, keepMs }: Draft): void {
  forgetFailed(state, ({ workId, failedAt }) => workId !== state.stored?.workId && failedAt + keepMs <= now);
}

/** Takes retries out of the row, and gives them. Their work is kept as failed, and `onFailure` is not called. */
export function withdrawRetries(draft: Draft, isWithdrawn: (retry: PendingRun) => boolean): PendingRun[] {
  const { state, now } = draft;
  const withdrawn = state.retries?.filter(isWithdrawn) ?? [];
  if (withdrawn.length > 0) state.retries = orNone(state.retries!.filter((retry) => !isWithdrawn(retry)));
  for (const retry of withdrawn) {
    const { notBefore: _notBefore, chosen: _chosen, asked: _asked, losses: _losses, ...work } = retry;
    keepFailed(state, { ...work, workId: workIdOf(retry), failedAt: retry.failedAt ?? now });
  }
  return withdrawn;
}

/** For retries whose place a newer tick or schedule takes. The attempt before each turns out to have been the last. */
export function dropRetries(draft: Draft, isDropped: (retry: PendingRun) => boolean): void {
  const lastOfEach = new Map(withdrawRetries(draft, isDropped).map((retry) => [workIdOf(retry), retry]));
  for (const retry of lastOfEach.values()) {
    // Whoever asked for a retry knows of the failure, and `onFailure` may have been called for it already.
    if (!retry.asked) noteFailure(draft, attemptBefore(draft, retry), true);
  }
}

/** Stores a call of `onFailure` for each failure of this transition. Call it once all steps have been applied. */
export function storeFailures(draft: Draft, handler: string | undefined): void {
  const { now, actor, keepMs } = draft;
  if (!draft.notices.some(({ type }) => type === 'failed')) return;
  confirmFailures(draft);
  for (const notice of draft.notices) {
    if (notice.type !== 'failed') continue;
    const { record, isSummary, failuresInARow } = notice;
    const id = recordId(draft.nextToken(), actor.newId());
    // The sequence is the time in microseconds. Failures are read in pages by it, so those of one millisecond are
    // spread out.
    const sequence = now * 1000 + Math.floor(shareOf(id) * 1000);
    const value = { record, isSummary, info: { handler, failuresInARow } };
    const times = { sequence, recordedAt: now, expiresAt: now + keepMs };
    draft.entries.push({ kind: 'failure', id, key: ALL_TASKS, status: 'failure', ...times, value });
  }
}

/** A run that was reaped may have reported in the same transition how it really ended, or that it never started. */
function confirmFailures(draft: Draft): void {
  const { state, records } = draft;
  draft.notices = draft.notices.flatMap((notice): Notice[] => {
    // A task that keeps running always has another attempt, and this is its only notice however long it fails.
    if (notice.type !== 'failed' || notice.record.origin === 'keep-running') return [notice];
    const record = records.get(notice.record.id) ?? notice.record;
    return isFailure(record) && isGivenUp(state, workIdOf(record)) ? [{ ...notice, record }] : [];
  });
}

/**
 * A waiting trigger for the same work does not count, since it may be withdrawn and nobody would then hear of the
 * failure.
 */
function isGivenUp(state: TaskState, workId: string): boolean {
  return !isMadeGood(state, workId) && ![state.holder, ...(state.retries ?? [])].some(isAt(workId));
}

function isFailure({ origin, status, cancelRequested }: StoredRecord): boolean {
  return origin !== 'call' && status !== 'succeeded' && status !== 'cancelled' && !cancelRequested;
}

/** The record of the attempt that the retry follows, or a stand-in with what the row still knows of it. */
function attemptBefore({ state, row, now, actor }: Draft, retry: PendingRun): StoredRecord {
  const { retryOf: id = '', origin, scheduledAt, attempt } = retry;
  if (state.lastRun?.id === id) return state.lastRun;
  const { instanceId } = actor;
  return {
    id,
    key: row.key,
    sequence: 0,
    status: 'failed',
    origin,
    scheduledAt,
    startedAt: scheduledAt ?? now,
    attempt: Math.max(1, attempt - 1),
    instanceId,
    workId: workIdOf(retry),
  };
}
