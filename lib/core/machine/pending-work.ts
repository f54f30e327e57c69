import type { PendingRun } from '../task-row.js';
import { type Draft, orNone } from './draft.js';

/** The work that may start once its `notBefore` has come and the key is free, in order of preference. */
export function pendingWork({ state, controls, catchUp }: Draft): PendingRun[] {
  const retries = state.retries ?? [];
  const tick = state.dueTicks?.[0];
  const waitsForRetry = retries.some((retry) => retry.origin === 'tick');
  const ticks: PendingRun[] =
    tick === undefined || waitsForRetry
      ? []
      : [{ origin: 'tick', attempt: 1, scheduledAt: tick, notBefore: tick }];
  const others = state.trigger ? [state.trigger, ...retries] : retries;
  // Only under 'none' is a tick lost by waiting.
  const work = catchUp === 'none' ? [...ticks, ...others] : [...others, ...ticks];
  return controls.paused ? work.filter((each) => each.origin === 'trigger') : work;
}

export function takeWork({ state }: Draft, work: PendingRun): void {
  if (work === state.trigger) state.trigger = undefined;
  else if (state.retries?.includes(work))
    state.retries = orNone(state.retries.filter((each) => each !== work));
  else state.dueTicks = orNone(state.dueTicks?.slice(1));
}

/** From when some work could start, if the key is free and there is any. */
export function readySince(draft: Draft): number | undefined {
  const { holder, lastRun, minHoldUntil = 0, recheckAt = 0 } = draft.state;
  const times = holder ? [] : pendingWork(draft).map((work) => work.notBefore);
  if (times.length === 0) return undefined;
  return Math.max(Math.min(...times), lastRun?.finishedAt ?? 0, minHoldUntil, recheckAt);
}
