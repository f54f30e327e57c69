// The life cycle of a lease, which is the same for a run and for one shard of a sharded run.
//
// A claim makes the lease, and its holder renews it. It then ends in one of three ways: the holder releases it with the
// job's outcome, the holder abandons it because the job never started, or it runs out and any instance reaps it. The
// holder of a reaped lease may still be alive. Its late report frees nothing, but it corrects the record, and it takes
// back a retry that the true outcome does not call for.
import type { RetryAdvice } from '../../retry-errors.js';
import type { RunProgress, StoredRecord } from '../../row/entries.js';
import type { Holder, TaskState } from '../../row/task-row.js';
import { closeClaim } from '../chains/feed.js';
import type { Draft } from '../draft.js';
import { type Outcome, reapedRecord, releasedRecord, unstartedRecord } from '../records.js';
import { dropWaitingShards, SHARD_LEASE } from '../shards/end-shard.js';
import { reviewShardedRun } from '../shards/end-sharded-run.js';
import { findLease, shardedOf, updateLeases } from '../shards/sharded-run.js';
import { lossesBefore, takeOverCheckpoint } from '../work/checkpoints.js';
import { isCutOff, nextAttempt } from '../work/next-attempt.js';
import { lostAt } from './claim.js';
import { correctRecord, RUN_LEASE } from './end-run.js';
import type { LeaseKind, Retry } from './lease-kind.js';

/** A timeoutMs that is shorter than a round trip would otherwise have the key claimed and abandoned without pause. */
const SHORT_TIMEOUT_PAUSE_MS = 1000;

export interface Ending {
  record: StoredRecord;
  willRetry: boolean;
}

/** Extends the lease, and with `fence` lets its transactions commit. Gives `undefined` if the lease is lost. */
export function renew(
  { state, row, now }: Draft,
  claimId: string,
  leaseMs: number,
  fence: boolean,
  progress?: RunProgress,
): Holder | undefined {
  const lease = findLease(state, claimId);
  if (!lease || lease.leaseUntil <= now || row.foreignSince !== undefined) return undefined;
  const renewed: Holder = {
    ...lease,
    ...progress,
    leaseUntil: Math.min(lease.timeoutAt, Math.max(lease.leaseUntil, now + leaseMs)),
    lostAt: lease.shard ? undefined : lostAt(now + leaseMs, lease.timeoutAt),
    fenced: fence || lease.fenced,
    cancel: lease.cancel && 'told',
  };
  updateLeases(state, (each) => (each === lease ? renewed : each));
  // A shard's transaction checks the fence of its sharded run as well as its own.
  if (fence) state.holder = { ...state.holder!, fenced: true };
  return renewed;
}

/**
 * Reports how the job ended, also if its lease was reaped before that.
 *
 * @param granted The lease as the claim gave it.
 */
export function release(draft: Draft, granted: Holder, outcome: Outcome): Ending {
  const { state, row, now } = draft;
  const kind = leaseKindOf(granted);
  const held = findLease(state, granted.claimId);
  const record = releasedRecord(row.key, granted, outcome, held);
  const { sharded } = state;

  if (held && outcome.mayHaveCheckpoint) takeOverCheckpoint(draft, held);
  if (held) kind.free(draft, held, record, now);
  else correctRecord(draft, record);

  if (record.status === 'succeeded') kind.succeed(draft, granted, record, !held);
  else if (held) retryOrGiveUp(draft, held, record, now, outcome.advice);
  else reconsider(draft, granted, record, outcome.advice);

  closeClaim(draft, granted.claimId);
  if (state.sharded !== sharded) reviewShardedRun(draft, now);
  return { record, willRetry: retryAfter(state, granted) !== undefined };
}

/**
 * Gives back a claim whose job never started, and queues its work again without counting the attempt. An answer that
 * came too late to start the job has usually outlasted the lease, so the claim may have been reaped already.
 *
 * @param delayMs How long the work then waits.
 */
export function abandon(draft: Draft, granted: Holder, delayMs = 0): void {
  const { state, row, now } = draft;
  const kind = leaseKindOf(granted);
  const held = findLease(state, granted.claimId);
  if (!held && !kind.canReplace(state, granted)) return;

  const record = unstartedRecord(row.key, held ?? granted);
  const again = { attempt: granted.attempt, losses: granted.losses, asked: granted.asked, delayMs };
  if (held) {
    kind.free(draft, { ...held, minHoldUntil: undefined }, record, now);
    if (held.cancel || !kind.queueRetry(draft, held, again, now)) kind.giveUp(draft, held, record);
  } else {
    correctRecord(draft, Object.assign(record, { finishedAt: Math.min(granted.leaseUntil, now) }));
    // The claim is given back only once, however often the request is sent.
    if (!granted.shard) state.reapedClaimId = undefined;
    const retry = retryAfter(state, granted);
    if (retry?.asked) return;
    if (retry) kind.removeRetry(state, retry);
    if (granted.leaseUntil >= granted.timeoutAt) again.delayMs = SHORT_TIMEOUT_PAUSE_MS;
    // If the reaping queued no retry, it has given the work up already.
    if (!kind.queueRetry(draft, granted, again, now) && retry) kind.giveUp(draft, granted, record);
  }
  reviewShardedRun(draft, now);
}

/**
 * Ends each lease that has run out. A sharded run ends with its last shard, and so before its own lease is looked at.
 */
export function reapExpired(draft: Draft): void {
  const { state, now } = draft;
  const shards = shardedOf(state)?.running.filter(({ leaseUntil }) => leaseUntil <= now) ?? [];
  for (const shard of shards.sort((a, b) => a.leaseUntil - b.leaseUntil)) reap(draft, shard);
  dropWaitingShards(draft);
  if (state.holder && state.holder.leaseUntil <= now) reap(draft, state.holder);
}

/** The holder is alive, and has reached its timeout with a job that goes on. Its silence would read as a death. */
export function reportTimeout(draft: Draft, granted: Holder): void {
  const { state, row } = draft;
  if (state.holder?.claimId === granted.claimId) {
    state.holder = { ...state.holder, lostAt: undefined };
    return;
  }
  const record = reapedRecord(row.key, { ...granted, lostAt: undefined });
  if (state.lastRun?.id === granted.runId && state.lastRun.status === 'lost') correctRecord(draft, record);
  reconsider(draft, granted, record);
  // If this same transition has reaped the lease, the app has not yet heard that it was lost, and need not.
  for (const notice of draft.notices) {
    if (notice.type === 'reaped' && notice.claimId === granted.claimId && notice.record.status === 'lost')
      Object.assign(notice, { record, willRetry: retryAfter(state, granted) !== undefined });
  }
}

/**
 * A shutdown has aborted the job, which may ignore that until the process ends. The lease therefore runs its course,
 * and this keeps its end from counting as a loss.
 */
export function reportInterruption({ state }: Draft, { claimId }: Holder): void {
  updateLeases(state, (lease) => (lease.claimId === claimId ? { ...lease, interrupted: true } : lease));
}

function reap(draft: Draft, lease: Holder): void {
  const { state, row } = draft;
  const record = reapedRecord(row.key, lease);
  // A stored task's input is not copied into the lease. It is the run's if the task has not changed since the claim.
  if (lease.handler !== undefined && state.stored && state.stored.changedAt < lease.token && !lease.rebooked)
    record.input ??= state.stored.input;

  takeOverCheckpoint(draft, lease);
  // All of this counts from the lease's end. Counted from now, a retry would never become overdue while the reaping
  // cannot be written.
  leaseKindOf(lease).free(draft, lease, record, lease.leaseUntil);
  retryOrGiveUp(draft, lease, record, lease.leaseUntil);
  const willRetry = retryAfter(state, lease) !== undefined;
  draft.notices.push({ type: 'reaped', claimId: lease.claimId, record, willRetry });
  reviewShardedRun(draft, lease.leaseUntil);
}

/** Queues the attempt that the task's options allow after one that did not succeed, or else gives the work up. */
function retryOrGiveUp(
  draft: Draft,
  lease: Holder,
  record: StoredRecord,
  endedAt: number,
  advice?: RetryAdvice,
): void {
  const kind = leaseKindOf(lease);
  const next = nextAttempt(draft, lease, record.status, advice);
  // A holder that was silent at its timeout has until `lostAt` to say that it is alive, before its work is rerun.
  const from = next?.losses && record.status === 'lost' ? Math.max(endedAt, lease.lostAt ?? 0) : endedAt;
  if (!next || !kind.queueRetry(draft, lease, next, from)) kind.giveUp(draft, lease, record, advice);
}

/** A holder that was taken for lost has reported a failure of its own, for which the retry that waits may be wrong. */
function reconsider(draft: Draft, granted: Holder, record: StoredRecord, advice?: RetryAdvice): void {
  const retry = retryAfter(draft.state, granted);
  if (!retry || retry.asked || isCutOff(record.status)) return;
  const isRerun = (retry.losses ?? 0) > (lossesBefore(draft.state, granted) ?? 0);
  if (!isRerun && advice !== 'never') return;
  leaseKindOf(granted).removeRetry(draft.state, retry);
  retryOrGiveUp(draft, granted, record, draft.now, advice);
}

function retryAfter(state: TaskState, lease: Holder): Retry | undefined {
  return leaseKindOf(lease)
    .retries(state)
    ?.find(({ retryOf }) => retryOf === lease.runId);
}

function leaseKindOf({ shard }: Holder): LeaseKind {
  return shard ? SHARD_LEASE : RUN_LEASE;
}
