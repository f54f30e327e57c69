import { cronTicks } from './cron/cron-ticks.js';
import type { BoundedSchedule, Bounds, ResolvedSchedule } from '../row/task-row.js';

/** A schedule's ticks, as a fixed set of instants. Where there is no tick, the answer is infinite. */
interface Ticks {
  after(time: number): number;
  before(time: number): number;
  /** From `start` up to, but not including, `end`. */
  count(start: number, end: number): number;
}

export function withBounds(schedule: ResolvedSchedule, { startAt, endAt }: Bounds = {}): BoundedSchedule {
  return startAt === undefined && endAt === undefined ? schedule : { ...schedule, startAt, endAt };
}

function ticksOf(schedule: BoundedSchedule): Ticks {
  if ('cron' in schedule) return cronTicks(schedule);
  const { everyMs, startAt = 0 } = schedule;
  return {
    after: (time) => startAt + (Math.floor((time - startAt) / everyMs) + 1) * everyMs,
    before: (time) => startAt + (Math.ceil((time - startAt) / everyMs) - 1) * everyMs,
    count: (start, end) => Math.ceil((end - startAt) / everyMs) - Math.ceil((start - startAt) / everyMs),
  };
}

/** The first tick after `after`, which may be any instant. It is never before `startAt`, but may be beyond `endAt`. */
export function nextTick(schedule: BoundedSchedule, after: number): number | undefined {
  const tick = ticksOf(schedule).after(Math.max(after, (schedule.startAt ?? -Infinity) - 1));
  return tick === Infinity ? undefined : tick;
}

export interface TickSpan {
  first: number;
  last: number;
  count: number;
}

export interface PassedTicks {
  /** Those before `newest`, if any. */
  older?: TickSpan;
  /** Oldest first. */
  newest: number[];
  next: number | undefined;
}

/**
 * The ticks from `first`, itself a tick, up to and including `until`. At most `keep` are listed. The rest are
 * counted without walking them, so a long gap costs little more than a short one.
 */
export function ticksThrough(
  schedule: BoundedSchedule,
  first: number,
  until: number,
  keep: number,
): PassedTicks {
  if (first > until) return { newest: [], next: first };
  const ticks = ticksOf(schedule);
  const next = nextTick(schedule, until);
  const newest: number[] = [];
  for (let last = Math.floor(until) + 1; last > first; newest.push(last)) {
    last = Math.max(first, ticks.before(last));
    if (newest.length >= keep) {
      return {
        older: { first, last, count: 1 + ticks.count(first + 1, last + 1) },
        newest: newest.reverse(),
        next,
      };
    }
  }
  return { newest: newest.reverse(), next };
}
