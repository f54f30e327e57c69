import type { LockTerms } from '../../options/task-options.js';
import type { Holder, PendingRun, ShardRetry } from '../../row/task-row.js';
import { type Draft, isHeld } from '../draft.js';
import {
  claimPending,
  type Grant,
  grantOf,
  isAdmitted,
  isHeldByForeigner,
  type MayStart,
  newLease,
  start,
  takePendingWork,
} from '../leases/claim.js';
import { runningRecord } from '../records.js';
import { adoptRetention } from '../retention.js';
import { shardedOf } from './sharded-run.js';

/**
 * A holder gives its lease up a little early, so it could not start a shard in this share of a lease before the
 * timeout.
 */
const LAST_SHARE = 1 / 10;

/**
 * Takes a waiting shard, and first starts the sharded run if its work is due. Only an instance whose code has `shards`
 * may call this, since any other job would do all the work in each shard.
 */
export function claimShard(
  draft: Draft,
  claimId: string,
  terms: LockTerms,
  mayStart?: MayStart,
): Grant | undefined {
  const { state } = draft;
  if (!isHeld(draft)) {
    const count = state.declaration?.shards;
    // The declaration of an earlier deploy still stands, and it has no shards.
    if (count === undefined) return claimPending(draft, claimId, terms, mayStart);
    const work = takePendingWork(draft, terms, () => true);
    if (work) startShardedRun(draft, terms, work, work.chosen?.count ?? count);
  }
  return grantOf(draft, claimId) ?? startShard(draft, claimId, terms, mayStart);
}

/** For an attempt that starts now. Without `retry` it is the shard's first. */
export function newShardLease(
  draft: Draft,
  index: number,
  claimId: string,
  leaseMs: number,
  retry?: ShardRetry,
): Holder {
  const { origin, attempt, scheduledAt, triggerId, causedBy, runId, token, timeoutAt } = draft.state.holder!;
  // The input stays with the sharded run, or the row would hold it once for each shard.
  const work = {
    origin,
    attempt: retry?.attempt ?? attempt,
    scheduledAt,
    triggerId,
    causedBy,
    retryOf: retry?.retryOf,
    losses: retry?.losses,
  };
  const lease = newLease(draft, work, claimId, draft.nextToken(), leaseMs, timeoutAt);
  lease.shard = { index, count: draft.state.sharded!.count, runId, token };
  return lease;
}

function startShardedRun(draft: Draft, terms: LockTerms, work: PendingRun, count: number): void {
  const { state, row, now, actor } = draft;
  // No instance holds the sharded run itself, so its lease needs no renewal and cannot be lost.
  const { holder } = start(draft, actor.newId(), { ...terms, leaseMs: terms.timeoutMs }, work, work.runId);
  state.holder = { ...holder, lostAt: undefined };

  const fresh = work.chosen?.indexes ?? Array.from({ length: count }, (_, index) => index);
  const isPartial = fresh.length < count || undefined;
  state.sharded = {
    runId: holder.runId,
    claimId: holder.claimId,
    count,
    fresh,
    retries: [],
    running: [],
    succeeded: [],
    failed: [],
    toDo: work.chosen && (work.shardsToDo ?? { count, indexes: fresh, startedAt: now, isPartial }),
    movedAt: now,
  };
  draft.notices.push({
    type: 'sharded-run-started',
    record: runningRecord(row.key, state.holder, state.sharded),
  });
}

function startShard(draft: Draft, claimId: string, terms: LockTerms, mayStart?: MayStart): Grant | undefined {
  const { state, row, now } = draft;
  const sharded = shardedOf(state);
  if (!sharded) return undefined;
  const run = state.holder!;
  const retry = sharded.retries.find((each) => each.notBefore <= now && isAdmitted(draft, each, mayStart));
  const index = retry?.index ?? sharded.fresh[0];
  const isTooLate = run.timeoutAt - now <= Math.min(terms.leaseMs, terms.timeoutMs) * LAST_SHARE;
  if (index === undefined || isTooLate || run.cancel || isHeldByForeigner(draft, terms)) return undefined;

  adoptRetention(draft);
  const lease = newShardLease(draft, index, claimId, terms.leaseMs, retry);
  state.sharded = {
    ...sharded,
    fresh: retry ? sharded.fresh : sharded.fresh.slice(1),
    retries: sharded.retries.filter((each) => each !== retry),
    running: [...sharded.running, lease],
  };
  draft.record(runningRecord(row.key, lease));
  draft.record(runningRecord(row.key, run, state.sharded));
  return grantOf(draft, claimId);
}
