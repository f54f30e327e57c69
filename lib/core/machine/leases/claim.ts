// How a free key is given to a run. What becomes of the lease from then on is in `lease.ts`.
import type { LockTerms } from '../../options/task-options.js';
import type { Holder, PendingRun, Work } from '../../row/task-row.js';
import { openClaim } from '../chains/feed.js';
import { type Draft, isHeld, recordId } from '../draft.js';
import { runningRecord } from '../records.js';
import { adoptRetention } from '../retention.js';
import { findLease } from '../shards/sharded-run.js';
import { admitTicks } from '../ticks/catch-up.js';
import { checkpointId, checkpointOf } from '../work/checkpoints.js';
import { pendingWork, takeWork } from '../work/pending-work.js';

/** The Java scheduler tells nobody when it lets go of a key, so work that waits for it looks again this often. */
const JAVA_RECHECK_MS = 1000;

/** What a claim gets. */
export interface Grant {
  holder: Holder;
  lastSuccessAt?: number;
  /** For a stored task, whose row decides them. */
  terms?: LockTerms;
  /** JSON text. A stored task's and a shard's are not in their `holder`. */
  input?: string;
  /** The entry in which the work, or the shard, has a checkpoint. */
  checkpointId?: string;
}

/** Asks the claimant whether it can start the rerun of work that was lost `losses` times in a row. */
export type MayStart = (losses: number, waitedMs: number) => boolean;

/** Takes the key, or a shard, for work that is due. */
export type ClaimStep = (
  draft: Draft,
  claimId: string,
  terms: LockTerms,
  mayStart?: MayStart,
) => Grant | undefined;

/** Takes the key for a direct call. */
export function claimCall(draft: Draft, claimId: string, terms: LockTerms): Grant | 'held' | 'paused' {
  const repeated = grantOf(draft, claimId);
  if (repeated) return repeated;
  if (draft.controls.paused) return 'paused';
  if (isHeld(draft) || isHeldByForeigner(draft, terms)) return 'held';
  return start(draft, claimId, terms, { origin: 'call', attempt: 1 });
}

/** Takes the key for a tick, trigger or retry, if one can start now. A stored task's goes only to its `handler`. */
export function claimPending(
  draft: Draft,
  claimId: string,
  terms: LockTerms,
  mayStart?: MayStart,
  handler?: string,
): Grant | undefined {
  const repeated = grantOf(draft, claimId);
  if (repeated || isHeld(draft) || draft.state.stored?.handler !== handler) return repeated;
  const work = takePendingWork(draft, terms, (each) => !each.chosen && isAdmitted(draft, each, mayStart));
  return work && start(draft, claimId, terms, work, work.runId, handler);
}

export function isAdmitted(
  { now }: Draft,
  { losses, failedAt = 0 }: Pick<Work, 'losses' | 'failedAt'>,
  mayStart?: MayStart,
): boolean {
  return !losses || !mayStart || mayStart(losses, now - failedAt);
}

/** For a key that is free: takes the first work that is due and that the claimant can do. */
export function takePendingWork(
  draft: Draft,
  terms: LockTerms,
  canDo: (work: PendingRun) => boolean,
): PendingRun | undefined {
  const work = pendingWork(draft).find((each) => each.notBefore <= draft.now && canDo(each));
  if (!work) return undefined;
  if (isHeldByForeigner(draft, terms)) {
    if (draft.catchUp === 'none')
      draft.state.dueTicks = admitTicks(draft, draft.state.dueTicks, [], 'overlap');
    draft.state.recheckAt = draft.now + JAVA_RECHECK_MS;
    return undefined;
  }
  takeWork(draft, work);
  return work;
}

/** The Java scheduler's mark has no lease, so it counts for as long as one of our own runs could last. */
export function isHeldByForeigner({ row, now }: Draft, terms: LockTerms): boolean {
  return row.foreignSince !== undefined && now < row.foreignSince + terms.timeoutMs;
}

/** What the claim has been granted, if it has a lease. A claim whose answer was lost is sent again, and finds it so. */
export function grantOf({ state, row }: Draft, claimId: string): Grant | undefined {
  const holder = findLease(state, claimId);
  if (!holder) return undefined;
  const note = checkpointOf(state, holder);
  return {
    holder,
    lastSuccessAt: state.lastSuccessAt,
    input: state.holder!.input,
    checkpointId: note && checkpointId(row.key, note),
  };
}

/** Gives the free key to a run of `work`. */
export function start(
  draft: Draft,
  claimId: string,
  terms: LockTerms,
  work: Work,
  runId?: string,
  handler?: string,
): Grant {
  const { state, row, now } = draft;
  adoptRetention(draft, work.origin === 'call' && (state.declaration ?? state.stored) !== undefined);
  const timeoutAt = now + terms.timeoutMs;
  const holder = newLease(draft, work, claimId, draft.nextSequence(), terms.leaseMs, timeoutAt);
  // A trigger has promised its caller the id of its run.
  holder.runId = runId ?? holder.runId;
  holder.triggerId ??= runId;
  holder.handler = handler;
  holder.lostAt = lostAt(now + terms.leaseMs, timeoutAt);
  holder.minHoldUntil = terms.minHoldMs > 0 ? now + terms.minHoldMs : undefined;

  state.holder = holder;
  state.gap = state.minHoldUntil = state.recheckAt = undefined;
  state.unscheduled = state.sharded = undefined;
  openClaim(draft, claimId);
  draft.record(runningRecord(row.key, holder));
  return grantOf(draft, claimId)!;
}

export function newLease(
  { now, actor }: Draft,
  work: Work,
  claimId: string,
  token: number,
  leaseMs: number,
  timeoutAt: number,
): Holder {
  return {
    origin: work.origin,
    attempt: work.attempt,
    scheduledAt: work.scheduledAt,
    input: work.input,
    triggerId: work.triggerId,
    retryOf: work.retryOf,
    workId: work.workId,
    failedAt: work.failedAt,
    causedBy: work.causedBy,
    losses: work.losses,
    asked: work.asked,
    rebooked: work.rebooked,
    shardsToDo: work.shardsToDo,
    claimId,
    runId: recordId(token, claimId),
    token,
    instanceId: actor.instanceId,
    startedAt: now,
    leaseUntil: Math.min(now + leaseMs, timeoutAt),
    timeoutAt,
  };
}

/** See `Holder.lostAt`. */
export function lostAt(leaseEnd: number, timeoutAt: number): number | undefined {
  return leaseEnd >= timeoutAt ? leaseEnd : undefined;
}
