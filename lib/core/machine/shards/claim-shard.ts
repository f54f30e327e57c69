import type { LockTerms } from '../../options/task-options.js';
import type { Headway } from '../../row/entries.js';
import type { Holder, PendingRun, ShardedRun, ShardRetry } from '../../row/task-row.js';
import {
  claimPending,
  extended,
  type Grant,
  grantOf,
  isAdmitted,
  isHeld,
  isHeldByForeigner,
  type MayStart,
  start,
  takePendingWork,
} from '../leases/claim.js';
import { type Draft, recordId } from '../draft.js';
import { runningRecord } from '../records.js';
import { adoptRetention } from '../retention.js';
import { shardedOf } from './sharded-run.js';

/** A holder gives up early, so it could not start a shard in the last part of a lease before the timeout. */
const LAST_SHARE = 1 / 10;

/**
 * Takes a waiting shard, and first starts the whole if its work is due. Only for code that goes by `run.shard`: any
 * other would do all the work in each shard.
 */
export function claimShard(
  draft: Draft,
  claimId: string,
  terms: LockTerms,
  mayStart?: MayStart,
): Grant | undefined {
  const { state } = draft;
  const repeated = shardedOf(state)?.running.find((shard) => shard.claimId === claimId);
  if (repeated) return toGrant(draft, repeated);
  if (!isHeld(draft)) {
    const count = state.declaration?.shards;
    // The declaration of an earlier deploy still stands.
    if (count === undefined) return claimPending(draft, claimId, terms, mayStart);
    const work = takePendingWork(draft, terms, () => true);
    if (work) startWhole(draft, terms, work, work.chosen?.count ?? count);
  }
  const sharded = shardedOf(state);
  return sharded ? startShard(draft, sharded, claimId, terms, mayStart) : grantOf(draft, claimId);
}

/** As `renew`. A shard hears of a cancel from the whole. */
export function renewShard(
  draft: Draft,
  claimId: string,
  leaseMs: number,
  fence: boolean,
  headway?: Headway,
): Holder | undefined {
  const { state } = draft;
  const sharded = shardedOf(state);
  const shard = sharded?.running.find((each) => each.claimId === claimId);
  const renewed = shard && extended(draft, shard, leaseMs, fence, headway);
  if (!sharded || !renewed) return undefined;
  const whole = state.holder!;
  if (fence) state.holder = { ...whole, fenced: true };
  state.sharded = { ...sharded, running: sharded.running.map((each) => (each === shard ? renewed : each)) };
  return { ...renewed, cancel: whole.cancel ?? renewed.cancel };
}

/** An attempt that starts now. Without `retry` it is the shard's first. */
export function newAttempt(
  draft: Draft,
  index: number,
  claimId: string,
  leaseMs: number,
  retry?: ShardRetry,
): Holder {
  const { state, now } = draft;
  const whole = state.holder!;
  const token = draft.nextToken();
  return {
    origin: whole.origin,
    attempt: retry?.attempt ?? whole.attempt,
    scheduledAt: whole.scheduledAt,
    triggerId: whole.triggerId,
    causedBy: whole.causedBy,
    retryOf: retry?.retryOf,
    losses: retry?.losses,
    claimId,
    runId: recordId(token, claimId),
    token,
    instanceId: draft.actor.instanceId,
    startedAt: now,
    leaseUntil: Math.min(now + leaseMs, whole.timeoutAt),
    timeoutAt: whole.timeoutAt,
    shard: { index, count: state.sharded!.count, runId: whole.runId, token: whole.token },
  };
}

function startWhole(draft: Draft, terms: LockTerms, work: PendingRun, count: number): void {
  const { state, now } = draft;
  const { holder } = start(
    draft,
    draft.actor.newId(),
    { ...terms, leaseMs: terms.timeoutMs },
    work,
    work.runId,
  );
  state.holder = { ...holder, lostAt: undefined };
  const fresh = work.chosen?.indexes ?? Array.from({ length: count }, (_, index) => index);
  state.sharded = {
    runId: holder.runId,
    claimId: holder.claimId,
    count,
    fresh,
    retries: [],
    running: [],
    succeeded: [],
    failed: [],
    toDo:
      work.chosen &&
      (work.shardsToDo ?? {
        count,
        indexes: fresh,
        startedAt: now,
        isPartial: fresh.length < count || undefined,
      }),
    movedAt: now,
  };
  draft.notices.push({
    type: 'whole-started',
    record: runningRecord(draft.row.key, state.holder, state.sharded),
  });
}

function startShard(
  draft: Draft,
  sharded: ShardedRun,
  claimId: string,
  terms: LockTerms,
  mayStart?: MayStart,
): Grant | undefined {
  const { state, row, now } = draft;
  const whole = state.holder!;
  const retry = sharded.retries.find((each) => each.notBefore <= now && isAdmitted(draft, each, mayStart));
  const index = retry?.index ?? sharded.fresh[0];
  const isTooLate = whole.timeoutAt - now <= Math.min(terms.leaseMs, terms.timeoutMs) * LAST_SHARE;
  if (index === undefined || isTooLate || whole.cancel || isHeldByForeigner(draft, terms)) return undefined;
  adoptRetention(draft);
  const shard = newAttempt(draft, index, claimId, terms.leaseMs, retry);
  state.sharded = {
    ...sharded,
    fresh: retry ? sharded.fresh : sharded.fresh.slice(1),
    retries: sharded.retries.filter((each) => each !== retry),
    running: [...sharded.running, shard],
  };
  draft.record(runningRecord(row.key, shard));
  draft.record(runningRecord(row.key, whole, state.sharded));
  return toGrant(draft, shard);
}

/** The input stays with the whole, or the row would hold it once for each shard. */
function toGrant({ state }: Draft, holder: Holder): Grant {
  return { holder, lastSuccessAt: state.lastSuccessAt, input: state.holder!.input };
}
