// The work that waits in a row: ticks, a trigger and retries. This says which of them starts next, and from when.
import type { PendingRun, TaskState } from '../../row/task-row.js';
import { followingOf } from '../chains/following.js';
import { type Draft, orNone } from '../draft.js';
import { givesWayTo, isTick, keepPunctual } from '../ticks/catch-up.js';
import { comingTickStart, startOf } from '../ticks/timing.js';
import { waitsToGoOn } from './checkpoints.js';

/** The work that may start once its `notBefore` has come and the key is free, in order of preference. */
export function pendingWork(draft: Draft): PendingRun[] {
  const { state, controls, catchUp } = draft;
  const { trigger, retries = [] } = state;
  const tick = oldestDueTick(draft);
  // Ticks run in order, so the next one waits until the retries of the last are over.
  const ticks = tick && !retries.some(isTick) && !waitsToGoOn(state) ? [tick] : [];
  const others = trigger ? [trigger, ...retries] : retries;
  // Only under 'none' is a tick lost by waiting, so only then does it come first.
  const work = catchUp === 'none' ? [...ticks, ...others] : [...others, ...ticks];
  // Work is passed over only once. After that the longest wait goes first, or a task whose ticks are always due would
  // never get to the rest.
  const rank = (each: PendingRun): number => (wasPassedOver(each, state) ? each.notBefore : Number.MAX_VALUE);
  if (work.length > 1) work.sort((a, b) => rank(a) - rank(b));
  return controls.paused ? work.filter((each) => each === trigger || each.asked) : work;
}

/** The first attempt at the oldest tick that waits, be that of the schedule or a success of the upstream. */
export function oldestDueTick(draft: Draft): PendingRun | undefined {
  const { state } = draft;
  const instant = state.dueTicks?.[0];
  if (instant !== undefined)
    return { origin: 'tick', attempt: 1, scheduledAt: instant, notBefore: startOf(draft, instant) };
  const success = followingOf(state)?.due?.[0];
  if (!success) return undefined;
  const { tick, at, runId, result } = success;
  const notBefore = startOf(draft, at);
  return { origin: 'follow', attempt: 1, scheduledAt: tick, notBefore, causedBy: runId, input: result };
}

/** Takes one of the `pendingWork` out of the row. */
export function takeWork({ state }: Draft, work: PendingRun): void {
  if (work === state.trigger) state.trigger = undefined;
  else if (state.retries?.includes(work))
    state.retries = orNone(state.retries.filter((each) => each !== work));
  else if (work.origin === 'tick') state.dueTicks = orNone(state.dueTicks!.slice(1));
  else state.following = { ...state.following!, due: orNone(state.following!.due!.slice(1)) };
}

export function skipLateTicks(draft: Draft): void {
  const { state } = draft;
  state.dueTicks &&= keepPunctual(draft, state.dueTicks);
  const following = followingOf(state);
  if (following?.due) state.following = { ...following, due: keepPunctual(draft, following.due) };
}

/** Whether a newer tick will have taken the place of this retry by the time that it is due. */
export function isSuperseded(draft: Draft, retry: PendingRun): boolean {
  const { state, catchUp } = draft;
  if (catchUp === 'all') return false;
  const comingTick = (comingTickStart(draft) ?? Infinity) <= retry.notBefore ? state.nextTickAt : undefined;
  return givesWayTo(state, oldestDueTick(draft)?.scheduledAt ?? comingTick ?? -Infinity, retry);
}

/** From when some work could start, if the key is free and there is any. */
export function readySince(draft: Draft): number | undefined {
  const { holder, minHoldUntil = 0, recheckAt = 0 } = draft.state;
  const times = holder ? [] : pendingWork(draft).map((work) => work.notBefore);
  if (times.length === 0) return undefined;
  return Math.max(Math.min(...times), minHoldUntil, recheckAt);
}

/** Whether it was due when the last run started. A tick that waited behind an earlier tick was not passed over. */
function wasPassedOver(work: PendingRun, { lastRun }: TaskState): boolean {
  if (!lastRun || work.notBefore > lastRun.startedAt) return false;
  return !isTick(work) || work.attempt > 1 || lastRun.scheduledAt === undefined;
}
