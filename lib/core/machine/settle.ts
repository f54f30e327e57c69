// What time alone does to a row, and when it will next do something.
import type { WakeTimes } from '../row/row-index.js';
import { owedSince } from './chains/following.js';
import { noticeEdits } from './commands/changes.js';
import { withdrawTrigger } from './commands/commands.js';
import { type Draft, isHeld } from './draft.js';
import { reapExpired } from './leases/lease.js';
import { leasesOf, shardReadyAt, stalledSince } from './shards/sharded-run.js';
import { settleOutcome } from './stored/one-time.js';
import { LATE_MS, passTicks } from './ticks/catch-up.js';
import { dropFalseWaits } from './ticks/clock-jump.js';
import { changeSchedule, readOverride } from './ticks/declare.js';
import { comingTickStart, endsAt, isFinished, markEnded, startOf } from './ticks/timing.js';
import { offeredSince } from './work/broadcast.js';
import { dropRetries, forgetOldFailures } from './work/failures.js';
import { settleRestart } from './work/keep-running.js';
import { oldestDueTick, readySince, skipLateTicks } from './work/pending-work.js';

/** Brings the row up to now. Every transition starts with this, so no step meets an expired lease or an old tick. */
export function settle(draft: Draft): void {
  const { state, row, now } = draft;
  noticeEdits(draft);
  settleOutcome(draft);
  dropFalseWaits(draft);
  // Once the task has no shards, work that is for only some of them could never start.
  if (state.declaration?.shards === undefined) {
    if (state.trigger?.chosen) withdrawTrigger(draft);
    if (state.retries) dropRetries(draft, ({ chosen }) => chosen !== undefined);
  }
  forgetOldFailures(draft);
  reapExpired(draft);
  settleRestart(draft);
  if (state.minHoldUntil !== undefined) passTicks(draft, Math.min(now, state.minHoldUntil - 1), true);
  passTicks(draft, now, isHeld(draft));
  skipLateTicks(draft);

  if (row.applied.paused && !row.controls.paused) state.recheckAt = now;
  if (row.applied.cronOverride !== row.controls.cronOverride)
    changeSchedule(draft, () => readOverride(draft));
  markEnded(draft);
}

export function markOverdue(draft: Draft): void {
  const overdue = (waitingSince(draft) ?? Infinity) + LATE_MS <= draft.now;
  const mayWaitForLimit =
    draft.state.stored && !draft.isFreeOfLimits && (readySince(draft) ?? Infinity) <= draft.now;
  if (overdue && mayWaitForLimit) return;
  if (overdue && !draft.state.overdue) draft.notices.push({ type: 'overdue' });
  draft.state.overdue = overdue || undefined;
}

/**
 * Deletes the row of a one-off key, or of a stored task that is finished, once it has been idle for long enough. A
 * one-time task that has failed stays.
 */
export function forgetIfIdle(draft: Draft): void {
  const { state, controls, now } = draft;
  // `repairedAt` must outlast the repair's own transition, because a store recognises a repair by it.
  const isDeclaredAgain = state.declaration && state.repairedAt === draft.row.state.repairedAt;
  if (isDeclaredAgain || now - (state.repairedAt ?? now) >= LATE_MS) state.repairedAt = undefined;
  const isSpent = state.declaration ? state.stored && isFinished(state) : !controls.cronOverride;
  const isOneOff = isSpent && !state.adopted && !controls.paused;
  const isKept = state.stored?.outcome === 'failed';
  if (!isOneOff || isKept || state.holder || state.feed || state.repairedAt !== undefined) {
    state.forgetAt = undefined;
  } else if (
    state.forgetAt === undefined ||
    (state.forgetAt <= now && draft.row.foreignSince !== undefined)
  ) {
    state.forgetAt = Math.max(now + draft.keepMs, state.minHoldUntil ?? 0);
  } else if (state.forgetAt <= now) {
    draft.deleted = true;
  }
}

/** When the row next needs a look. Like all of the row's index, this must not depend on `now`. */
export function wakeTimes(draft: Draft): WakeTimes {
  const { ended, overdue, forgetAt, repairedAt } = draft.state;
  const nextTickAt = comingTickStart(draft);
  // If no instance has the task, any other records a minute after this that it is missed or overdue.
  const lateSince = earliest(
    nextTickAt,
    repairedAt,
    draft.catchUp === 'none' ? oldestDueTick(draft)?.notBefore : undefined,
    overdue ? undefined : waitingSince(draft),
  );
  const tidyAt = earliest(
    ...leasesOf(draft.state).map(({ leaseUntil }) => leaseUntil),
    forgetAt,
    ended ? undefined : endsAt(draft.state),
    lateSince === undefined ? undefined : lateSince + LATE_MS,
  );
  // A holder hears of a cancel when it renews, and it renews at once when its row is due.
  const cancelAt = leasesOf(draft.state).find(({ cancel }) => cancel === 'asked')?.startedAt;
  const workAt = earliest(nextTickAt, readySince(draft), shardReadyAt(draft.state), owedSince(draft.state));
  return { tidyAt, wakeAt: earliest(tidyAt, workAt, cancelAt, repairedAt, offeredSince(draft.state)) };
}

/** Since when something should have started, if nothing has. */
function waitingSince(draft: Draft): number | undefined {
  const { gap, holder, lastRun, ended } = draft.state;
  const missed = gap?.reason === 'missed' && !holder && !draft.controls.paused && !ended;
  const since = earliest(
    missed ? startOf(draft, gap.scheduledAt!) : undefined,
    readySince(draft),
    stalledSince(draft.state),
  );
  // The time that a tick spent waiting behind a run does not count towards being overdue.
  return since === undefined ? undefined : Math.max(since, lastRun?.finishedAt ?? 0);
}

export function earliest(...times: (number | undefined)[]): number | undefined {
  let time = Infinity;
  for (const each of times) time = Math.min(time, each ?? Infinity);
  return time === Infinity ? undefined : time;
}
