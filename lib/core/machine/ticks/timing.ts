// When a tick comes, under `startAt`, `endAt` and `jitterMs`.
//
// Jitter shifts the whole schedule: a tick keeps its time as its name, and comes a fixed delay later. Only then does it
// meet a pause, a run or `catchUp`, and only from then can it be late. So the delay may be longer than the interval.
//
// `nextTickAt` goes by `startAt`, and not by `endAt`. It stops at the first tick beyond the end, and so still shows how
// far the schedule has passed if the store's clock turns out to have been ahead.
import type { TaskState } from '../../row/task-row.js';
import type { Draft } from '../draft.js';

/** From when the run of a tick, an `at` or a followed success may start. */
export function startOf(draft: Draft, tick: number): number {
  return Math.max(tick + draft.tickDelayMs, draft.state.jitterCutAt ?? 0);
}

/** The schedule's next tick, unless that lies beyond `endAt`. */
export function comingTick({ nextTickAt, declaration }: TaskState): number | undefined {
  return (nextTickAt ?? 0) <= (declaration?.endAt ?? Infinity) ? nextTickAt : undefined;
}

export function comingTickStart(draft: Draft): number | undefined {
  const tick = comingTick(draft.state);
  return tick === undefined ? undefined : startOf(draft, tick);
}

/** The latest tick that can have come by `time`. */
export function lastTickBy({ state, tickDelayMs }: Draft, time: number): number {
  return Math.min(time - tickDelayMs, state.declaration?.endAt ?? Infinity);
}

/** From when the schedule has ended, if no tick is left to come. */
export function endsAt(state: TaskState): number | undefined {
  const endAt = state.declaration?.endAt;
  return endAt === undefined || comingTick(state) !== undefined ? undefined : endAt + 1;
}

export function markEnded({ state, now }: Draft): void {
  if ((endsAt(state) ?? Infinity) <= now) state.ended = true;
  else state.ended &&= undefined;
}

/** The schedule has ended, and no work of it or of a trigger is left. */
export function isFinished(state: TaskState): boolean {
  return state.ended === true && !hasWork(state);
}

/** The task is outside its bounds and has no work, so nothing is expected of it. */
export function isDormant({ state, now }: Draft): boolean {
  return isFinished(state) || (now < (state.declaration?.startAt ?? 0) && !hasWork(state));
}

function hasWork({ holder, trigger, retries, dueTicks }: TaskState): boolean {
  return (holder ?? trigger ?? retries ?? dueTicks) !== undefined;
}
