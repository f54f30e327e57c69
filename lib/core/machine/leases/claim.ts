import type { LockTerms } from '../../options/task-options.js';
import type { Headway } from '../../row/entries.js';
import type { Holder, PendingRun, Work } from '../../row/task-row.js';
import { type Draft, recordId } from '../draft.js';
import { openClaim } from '../chains/feed.js';
import { skipDueTicks } from '../ticks/pass-ticks.js';
import { pendingWork, takeWork } from '../pending-work.js';
import { runningRecord } from '../records.js';
import { adoptRetention } from '../retention.js';

const FOREIGN_RECHECK_MS = 1000;

export interface Grant {
  holder: Holder;
  lastSuccessAt?: number;
  /** For a stored task, whose row decides them. */
  terms?: LockTerms;
  input?: string;
}

/** Whether the claimant can start a rerun now, which follows so many lost attempts and has waited so long. */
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
    if (draft.catchUp === 'none') skipDueTicks(draft, Infinity, 'overlap');
    draft.state.recheckAt = draft.now + FOREIGN_RECHECK_MS;
    return undefined;
  }
  takeWork(draft, work);
  return work;
}

/** Extends the lease, and with `fence` lets the run's transactions commit. `undefined`: the key is lost. */
export function renew(
  draft: Draft,
  claimId: string,
  leaseMs: number,
  fence: boolean,
  headway?: Headway,
): Holder | undefined {
  const { holder } = draft.state;
  const renewed = holder?.claimId === claimId ? extended(draft, holder, leaseMs, fence, headway) : undefined;
  return renewed && (draft.state.holder = renewed);
}

export function extended(
  draft: Draft,
  holder: Holder,
  leaseMs: number,
  fence: boolean,
  headway?: Headway,
): Holder | undefined {
  if (holder.leaseUntil <= draft.now || draft.row.foreignSince !== undefined) return undefined;
  return {
    ...holder,
    ...headway,
    leaseUntil: Math.min(holder.timeoutAt, Math.max(holder.leaseUntil, draft.now + leaseMs)),
    lostAt: holder.shard ? undefined : lostAt(draft.now + leaseMs, holder.timeoutAt),
    fenced: fence || holder.fenced,
    cancel: holder.cancel && 'told',
  };
}

function lostAt(leaseEnd: number, timeoutAt: number): number | undefined {
  return leaseEnd >= timeoutAt ? leaseEnd : undefined;
}

/** By one of our runs, or by the `minHoldMs` of one that has ended. */
export function isHeld({ state, now }: Draft): boolean {
  return state.holder !== undefined || (state.minHoldUntil ?? 0) > now;
}

export function isHeldByForeigner({ row, now }: Draft, terms: LockTerms): boolean {
  return row.foreignSince !== undefined && now < row.foreignSince + terms.timeoutMs;
}

export function grantOf({ state }: Draft, claimId: string): Grant | undefined {
  const { holder, lastSuccessAt } = state;
  return holder?.claimId === claimId ? { holder, lastSuccessAt } : undefined;
}

export function start(
  draft: Draft,
  claimId: string,
  terms: LockTerms,
  work: Work,
  runId?: string,
  handler?: string,
): Grant {
  const { state, now } = draft;
  adoptRetention(draft);
  const token = draft.nextSequence();
  const holder: Holder = {
    origin: work.origin,
    attempt: work.attempt,
    scheduledAt: work.scheduledAt,
    input: work.input,
    triggerId: work.triggerId ?? runId,
    retryOf: work.retryOf,
    workId: work.workId,
    failedAt: work.failedAt,
    causedBy: work.causedBy,
    losses: work.losses,
    asked: work.asked,
    rebooked: work.rebooked,
    shardsToDo: work.shardsToDo,
    handler,
    claimId,
    runId: runId ?? recordId(token, claimId),
    token,
    instanceId: draft.actor.instanceId,
    startedAt: now,
    leaseUntil: now + Math.min(terms.leaseMs, terms.timeoutMs),
    timeoutAt: now + terms.timeoutMs,
    lostAt: lostAt(now + terms.leaseMs, now + terms.timeoutMs),
    minHoldUntil: terms.minHoldMs > 0 ? now + terms.minHoldMs : undefined,
  };
  state.holder = holder;
  state.gap = state.minHoldUntil = state.recheckAt = undefined;
  state.unscheduled = state.sharded = undefined;
  openClaim(draft, claimId);
  draft.record(runningRecord(draft.row.key, holder));
  return { holder, lastSuccessAt: state.lastSuccessAt };
}
