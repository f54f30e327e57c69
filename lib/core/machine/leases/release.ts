// The ways in which a run ends: released by its holder, abandoned before it started, or reaped.
import type { StoredRecord } from '../../row/entries.js';
import type { RetryAdvice } from '../../retry-errors.js';
import type { Holder, PendingRun } from '../../row/task-row.js';
import { type Draft, orNone } from '../draft.js';
import { closeClaim } from '../chains/feed.js';
import { unstartedRecord, type Outcome, reapedRecord, releasedRecord, summary } from '../records.js';
import { finishWork, giveUp, queueRetry, retryOrGiveUp } from '../work/attempt-ends.js';
import { isOutdated, isRerun } from '../work/next-attempt.js';
import { isMadeGood, workIdOf } from '../work/work.js';

export interface Ending {
  record: StoredRecord;
  willRetry: boolean;
}

/** A timeoutMs that is shorter than a round trip would otherwise claim and give back without pause. */
const SHORT_TIMEOUT_PAUSE_MS = 1000;

/** Frees the key if `granted` still holds it. Otherwise only notes how the run really ended. */
export function release(draft: Draft, granted: Holder, outcome: Outcome): Ending {
  const { state } = draft;
  const holder = state.holder?.claimId === granted.claimId ? state.holder : undefined;
  const record = releasedRecord(draft.row.key, granted, outcome, holder);
  if (holder) free(draft, holder, record);
  else correct(draft, record);
  const workId = workIdOf(granted);
  // Both a run that outlived its lease and its rerun can succeed, and followers must start only for the first.
  const isRepeat = isMadeGood(state, workId);
  if (record.status === 'succeeded') {
    if (granted.origin !== 'call') finishWork(draft, workId, !holder || workId !== granted.runId);
    noteSuccess(draft, record.startedAt);
  } else if (holder) retryOrGiveUp(draft, holder, record, draft.now, outcome.advice);
  else reconsider(draft, granted, record, outcome.advice);
  closeClaim(draft, granted.claimId, isRepeat ? undefined : record);
  return { record, willRetry: retryAfter(draft, granted) !== undefined };
}

/** The holder is alive, and has reached its timeout with a job that goes on. Its silence would read as a death. */
export function reportTimeout(draft: Draft, granted: Holder): void {
  const { state } = draft;
  if (state.holder?.claimId === granted.claimId) {
    state.holder = { ...state.holder, lostAt: undefined };
    return;
  }
  const record = reapedRecord(draft.row.key, { ...granted, lostAt: undefined });
  const { lastRun } = state;
  if (lastRun?.id === granted.runId && lastRun.status === 'lost') correct(draft, record);
  reconsider(draft, granted, record);
  for (const notice of draft.notices) {
    if (notice.type === 'reaped' && notice.claimId === granted.claimId && notice.record.status === 'lost')
      Object.assign(notice, { record, willRetry: retryAfter(draft, granted) !== undefined });
  }
}

/**
 * A shutdown has aborted the run, and its job may ignore that until the process ends. The key stays taken for the rest of
 * the lease, whose end would otherwise count as a loss.
 */
export function reportInterruption({ state }: Draft, { claimId }: Holder): void {
  const mark = (holder: Holder): Holder =>
    holder.claimId === claimId ? { ...holder, interrupted: true } : holder;
  state.holder &&= mark(state.holder);
  state.sharded &&= { ...state.sharded, running: state.sharded.running.map(mark) };
}

/** Gives back a claim whose job never started, and queues its work again without counting the attempt. */
export function abandon(draft: Draft, granted: Holder): void {
  const { state, now } = draft;
  const { holder, lastRun } = state;
  const again = { attempt: granted.attempt, losses: granted.losses, asked: granted.asked, delayMs: 0 };
  if (holder?.claimId === granted.claimId) {
    state.holder = undefined;
    const record = unstartedRecord(draft.row.key, holder);
    conclude(draft, record);
    if (holder.cancel || !queueRetry(draft, holder, again, now)) giveUp(draft, holder, record);
  } else if (!holder && state.reapedClaimId === granted.claimId && lastRun?.id === granted.runId) {
    state.reapedClaimId = undefined;
    correct(draft, { ...unstartedRecord(draft.row.key, granted), finishedAt: lastRun.finishedAt });
    const retry = retryAfter(draft, granted);
    if (retry && !isRerun(retry, granted)) return;
    state.retries = orNone(state.retries?.filter((each) => each !== retry));
    const delayMs = granted.leaseUntil >= granted.timeoutAt ? SHORT_TIMEOUT_PAUSE_MS : 0;
    if (!queueRetry(draft, granted, { ...again, delayMs }, now) && retry)
      giveUp(draft, granted, state.lastRun!);
  }
}

/** Ends the run of a holder whose lease is over. */
export function reap(draft: Draft, holder: Holder): void {
  const record = reapedRecord(draft.row.key, holder);
  const { stored } = draft.state;
  if (holder.handler !== undefined && stored && stored.changedAt < holder.token && !holder.rebooked)
    record.input ??= stored.input;
  free(draft, holder, record);
  // From the lease's end, not from now: a retry that waits for a reap which nobody can write would never be overdue.
  retryOrGiveUp(draft, holder, record, holder.leaseUntil);
  if (!holder.cancel) draft.state.reapedClaimId = holder.claimId;
  const willRetry = retryAfter(draft, holder) !== undefined;
  draft.notices.push({ type: 'reaped', claimId: holder.claimId, record, willRetry });
}

export function free(draft: Draft, holder: Holder, record: StoredRecord): void {
  draft.state.holder = undefined;
  draft.state.minHoldUntil = holder.minHoldUntil;
  conclude(draft, record);
}

/** A run that was taken for lost has failed for a cause of its own, so the attempt that waits for it may not be due. */
function reconsider(draft: Draft, granted: Holder, record: StoredRecord, advice?: RetryAdvice): void {
  const { state } = draft;
  const retry = retryAfter(draft, granted);
  if (!retry || retry.asked || !isOutdated(retry, granted, record.status, advice)) return;
  state.retries = orNone(state.retries!.filter((each) => each !== retry));
  retryOrGiveUp(draft, granted, record, draft.now, advice);
}

export function noteSuccess({ state, now }: Draft, startedAt: number): void {
  // A success in the future dates from a clock that was ahead.
  const { lastSuccessAt = 0 } = state;
  state.lastSuccessAt = Math.max(lastSuccessAt > now ? 0 : lastSuccessAt, startedAt);
  state.failuresInARow = undefined;
}

function retryAfter({ state }: Draft, { runId }: Holder): PendingRun | undefined {
  return state.retries?.find((retry) => retry.retryOf === runId);
}

function conclude(draft: Draft, record: StoredRecord): void {
  draft.record(record);
  draft.noteStatus(record.status);
  draft.state.lastRun = summary(record);
  draft.state.forgetAt = draft.state.reapedClaimId = undefined;
}

export function correct(draft: Draft, record: StoredRecord): void {
  const { state } = draft;
  draft.record(record);
  if (state.lastRun?.id !== record.id) return;
  const index = state.recentStatuses?.indexOf(state.lastRun.status);
  state.recentStatuses = state.recentStatuses?.map((status, at) => (at === index ? record.status : status));
  state.lastRun = summary(record);
}
