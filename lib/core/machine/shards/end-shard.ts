// The ways in which an attempt at a shard ends: released, abandoned before it started, or reaped.
import type { StoredRecord } from '../../row/entries.js';
import type { RetryAdvice } from '../../retry-errors.js';
import type { Holder, ShardedRun } from '../../row/task-row.js';
import type { Draft } from '../draft.js';
import { passTicks } from '../ticks/pass-ticks.js';
import {
  finishedRecord,
  unstartedRecord,
  type Outcome,
  reapedRecord,
  releasedRecord,
  runningRecord,
  summary,
} from '../records.js';
import type { Ending } from '../leases/release.js';
import { isOutdated, nextAttempt } from '../work/next-attempt.js';
import { newAttempt } from './claim-shard.js';
import { correctWhole, endWhole } from './end-whole.js';
import { shardedOf, sumHeadway } from './sharded-run.js';

/** As `release`. */
export function releaseShard(draft: Draft, granted: Holder, outcome: Outcome): Ending {
  const shard = runningShard(draft, granted);
  const record = releasedRecord(draft.row.key, granted, outcome, shard);
  draft.record(record);
  const ending = shard ?? reconsider(draft, granted, outcome);
  if (ending) endAttempt(draft, ending, record, draft.now, outcome.advice);
  else if (record.status === 'succeeded') noteLateSuccess(draft, granted, record);
  if (ending || record.status === 'succeeded') moveOn(draft, draft.now);
  return { record, willRetry: hasRetry(draft, record.id) };
}

/** As `abandon`. It comes too late once the whole has ended, or the shard's retry has started. */
export function abandonShard(draft: Draft, granted: Holder): void {
  const shard = runningShard(draft, granted) ?? undoReap(draft, granted);
  if (!shard) return;
  const record = unstartedRecord(draft.row.key, shard);
  draft.record(record);
  endAttempt(draft, shard, record, draft.now, 'unstarted');
  moveOn(draft, draft.now);
}

/** Reaps the shards whose lease is over, and gives up on those that wait in a run that is cancelled or out of time. */
export function settleShards(draft: Draft): void {
  const { state, now } = draft;
  const before = shardedOf(state);
  if (!before) return;
  const whole = state.holder!;
  const expired = before.running.filter(({ leaseUntil }) => leaseUntil <= now);
  for (const shard of expired.sort((a, b) => a.leaseUntil - b.leaseUntil))
    reapShard(draft, shard, whole.cancel);
  if (whole.cancel) dropWaiting(draft, 'cancelled', Math.min(now, whole.timeoutAt));
  else if (whole.timeoutAt <= now) dropWaiting(draft, 'timed-out', whole.timeoutAt);
  if (state.sharded !== before) moveOn(draft, state.sharded!.movedAt);
}

function runningShard({ state }: Draft, { claimId }: Holder): Holder | undefined {
  return shardedOf(state)?.running.find((shard) => shard.claimId === claimId);
}

function reapShard(draft: Draft, shard: Holder, cancel: Holder['cancel']): void {
  const record = reapedRecord(draft.row.key, { ...shard, cancel: cancel ?? shard.cancel });
  draft.record(record);
  endAttempt(draft, shard, record, shard.leaseUntil);
  draft.notices.push({
    type: 'reaped',
    claimId: shard.claimId,
    record,
    willRetry: hasRetry(draft, record.id),
  });
}

/** An answer that came too late has usually outlasted the lease, so the attempt is reaped before it is given back. */
function undoReap({ state }: Draft, shard: Holder): Holder | undefined {
  const sharded = shardedOf(state);
  if (!sharded) return undefined;
  const retries = sharded.retries.filter(({ retryOf }) => retryOf !== shard.runId);
  const failed = sharded.failed.filter(({ runId }) => runId !== shard.runId);
  if (retries.length === sharded.retries.length && failed.length === sharded.failed.length) return undefined;
  state.sharded = { ...sharded, retries, failed };
  return shard;
}

/** An attempt that was taken for lost has failed for a cause of its own. Gives it, if its end has to be decided again. */
function reconsider(draft: Draft, shard: Holder, { status, advice }: Outcome): Holder | undefined {
  const retry = shardedOf(draft.state)?.retries.find(({ retryOf }) => retryOf === shard.runId);
  if (!retry || status === 'succeeded' || !isOutdated(retry, shard, status, advice)) return undefined;
  return undoReap(draft, shard);
}

function endAttempt(
  draft: Draft,
  shard: Holder,
  record: StoredRecord,
  endedAt: number,
  advice?: RetryAdvice | 'unstarted',
): void {
  const { state } = draft;
  const retry =
    advice === 'unstarted'
      ? { attempt: shard.attempt, losses: shard.losses, delayMs: 0 }
      : nextAttempt(draft, shard, record.status, advice);
  const { index } = shard.shard!;
  const sharded = (state.sharded = { ...state.sharded! });
  sharded.running = sharded.running.filter(({ claimId }) => claimId !== shard.claimId);
  sharded.movedAt = Math.max(sharded.movedAt, endedAt);
  if (sharded.succeeded.includes(index)) return;
  const notBefore = endedAt + (retry?.delayMs ?? 0);
  // A holder times out a little before the store would, and that is the timeout of the whole.
  const isInTime = notBefore < shard.timeoutAt && record.status !== 'timed-out';
  if (retry && isInTime && shardedOf(state) && !state.holder!.cancel && !shard.cancel) {
    sharded.retries = [
      ...sharded.retries,
      {
        index,
        attempt: retry.attempt,
        notBefore,
        retryOf: shard.runId,
        losses: retry.losses,
        failedAt: draft.now,
      },
    ];
    return;
  }
  // An attempt that was reaped may yet report a success, with all its headway.
  if (shard.leaseUntil > endedAt) Object.assign(sharded, sumHeadway([sharded, record]));
  if (record.status === 'succeeded') sharded.succeeded = [...sharded.succeeded, index];
  else {
    const error = sharded.failed.length === 0 ? summary(record).error : undefined;
    const runId = record.status === 'lost' ? shard.runId : undefined;
    sharded.failed = [...sharded.failed, { index, status: record.status, error, runId }];
  }
}

/** The shard's work is done, although its attempt had lost its lease. Sending this twice changes nothing. */
function noteLateSuccess(draft: Draft, granted: Holder, record: StoredRecord): void {
  const { state } = draft;
  const { sharded } = state;
  const { index, runId } = granted.shard!;
  if (sharded?.runId !== runId || sharded.succeeded.includes(index)) return;
  state.sharded = {
    ...sharded,
    retries: sharded.retries.filter((retry) => retry.index !== index),
    failed: sharded.failed.filter((failure) => failure.index !== index),
    succeeded: [...sharded.succeeded, index],
    ...sumHeadway([sharded, record]),
  };
  if (!shardedOf(state)) correctWhole(draft, state.sharded);
}

/** Each gets a record, so that every shard has one. */
function dropWaiting(draft: Draft, status: 'cancelled' | 'timed-out', endedAt: number): void {
  const { state, row, actor } = draft;
  const { fresh, retries } = state.sharded!;
  const waiting = [
    ...retries.map((retry) => ({ index: retry.index, retry })),
    ...fresh.map((index) => ({ index, retry: undefined })),
  ];
  if (waiting.length === 0) return;
  const why = status === 'cancelled' ? 'was cancelled' : 'reached its timeoutMs';
  const error = { name: 'TaskLockError', message: `The run ${why} while this shard was waiting.` };
  state.sharded = { ...state.sharded!, fresh: [], retries: [] };
  for (const { index, retry } of waiting) {
    const shard = {
      ...newAttempt(draft, index, actor.newId(), 0, retry),
      startedAt: endedAt,
      timeoutAt: endedAt,
    };
    const record = finishedRecord(row.key, shard, { status, error, elapsedMs: 0 });
    draft.record(record);
    endAttempt(draft, shard, record, endedAt);
  }
}

/** Ends the whole if no shard is left, and otherwise brings its record up to date. */
function moveOn(draft: Draft, endedAt: number): void {
  const { state, row } = draft;
  const sharded = shardedOf(state);
  if (!sharded) return;
  if (sharded.fresh.length + sharded.retries.length + sharded.running.length > 0)
    return draft.record(runningRecord(row.key, state.holder!, sharded));
  passTicks(draft, endedAt - 1, true);
  endWhole(draft, sharded, endedAt);
}

function hasRetry({ state }: Draft, runId: string): boolean {
  return shardedOf(state)?.retries.some(({ retryOf }) => retryOf === runId) ?? false;
}
