import type { PendingRun, TaskState, Work } from '../row/task-row.js';
import { nextSuccess, takeNextSuccess } from './chains/following.js';
import { Draft, orNone } from './draft.js';

/** The work that may start once its `notBefore` has come and the key is free, in order of preference. */
export function pendingWork({ state, controls, catchUp }: Draft): PendingRun[] {
  const retries = state.retries ?? [];
  const tick = state.dueTicks?.[0];
  const next: PendingRun | undefined =
    tick === undefined
      ? nextSuccess(state)
      : { origin: 'tick', attempt: 1, scheduledAt: tick, notBefore: tick };
  const ticks = next && !retries.some(isTick) ? [next] : [];
  const { trigger } = state;
  const others = trigger ? [trigger, ...retries] : retries;
  // Only under 'none' is a tick lost by waiting.
  const work = catchUp === 'none' ? [...ticks, ...others] : [...others, ...ticks];
  // Work gives way once. After that the longest wait goes first, or a task that is always due would starve the rest.
  const rank = (each: PendingRun): number => (hasGivenWay(each, state) ? each.notBefore : Number.MAX_VALUE);
  if (work.length > 1) work.sort((a, b) => rank(a) - rank(b));
  return controls.paused ? work.filter((each) => each === trigger || each.asked) : work;
}

/** Whether it was waiting when other work started. A backlog of ticks does not give way to itself. */
function hasGivenWay(work: PendingRun, { lastRun }: TaskState): boolean {
  if (!lastRun || work.notBefore > lastRun.startedAt) return false;
  return !isTick(work) || work.attempt > 1 || lastRun.scheduledAt === undefined;
}

/** Of a schedule, or of an upstream. */
function isTick({ origin }: Work): boolean {
  return origin === 'tick' || origin === 'follow';
}

export function takeWork({ state }: Draft, work: PendingRun): void {
  if (work === state.trigger) state.trigger = undefined;
  else if (state.retries?.includes(work))
    state.retries = orNone(state.retries.filter((each) => each !== work));
  else if (work.origin === 'follow') takeNextSuccess(state);
  else state.dueTicks = orNone(state.dueTicks?.slice(1));
}

/** From when some work could start, if the key is free and there is any. */
export function readySince(draft: Draft): number | undefined {
  const { holder, minHoldUntil = 0, recheckAt = 0 } = draft.state;
  const times = holder ? [] : pendingWork(draft).map((work) => work.notBefore);
  if (times.length === 0) return undefined;
  return Math.max(Math.min(...times), minHoldUntil, recheckAt);
}
