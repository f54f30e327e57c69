import { Cron } from 'croner';
import type { ResolvedSchedule } from './task-row.js';
import { offsetMinutes } from './time-zone.js';

type CronSchedule = Extract<ResolvedSchedule, { cron: string }>;

/** Walking a cron schedule is slow, so a longer gap has its count extrapolated from this many ticks. */
const COUNTED_TICKS = 1000;
const CACHED_SCHEDULES = 20_000;

/** Tasks that share a schedule ask it the same question at the same moment, so the last answer is kept. */
const compiled = new Map<string, { cron: Cron; after?: number; next?: number }>();

function compile({ cron, timeZone }: CronSchedule): { cron: Cron; after?: number; next?: number } {
  const id = `${timeZone} ${cron}`;
  let entry = compiled.get(id);
  if (!entry) {
    const utcOffset = offsetMinutes(timeZone);
    const zone = utcOffset === undefined ? { timezone: timeZone } : { utcOffset };
    entry = { cron: new Cron(cron, { sloppyRanges: true, mode: '5-or-6-parts', ...zone }) };
    if (compiled.size >= CACHED_SCHEDULES) compiled.clear();
    compiled.set(id, entry);
  }
  return entry;
}

/** The first tick after `after`. Pass the previous tick if there is one, or a repeated hour repeats it. */
export function nextTick(schedule: ResolvedSchedule, after: number): number | undefined {
  if ('everyMs' in schedule) return (Math.floor(after / schedule.everyMs) + 1) * schedule.everyMs;
  const entry = compile(schedule);
  if (entry.after !== after) {
    entry.next = entry.cron.nextRun(new Date(after))?.getTime();
    entry.after = after;
  }
  return entry.next;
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

/** The ticks from `first`, itself a tick, up to and including `until`. At most `keep` are listed. */
export function ticksThrough(
  schedule: ResolvedSchedule,
  first: number,
  until: number,
  keep: number,
): PassedTicks {
  let { ticks, next } = walk(schedule, first, until, 'everyMs' in schedule ? 2 : COUNTED_TICKS);
  let unlisted = 0;
  if (next !== undefined && next <= until) {
    const resumeAt = Math.max(next, tickBefore(schedule, until, keep + 1));
    unlisted = resumeAt > next ? Math.round((ticks.length * (resumeAt - next)) / (next - first)) : 0;
    const rest = walk(schedule, resumeAt, until, Infinity);
    ticks = [...ticks, ...rest.ticks];
    next = rest.next;
  }
  const newest = ticks.splice(Math.max(0, ticks.length - keep));
  const last = ticks.at(-1);
  return {
    older: last === undefined ? undefined : { first, last, count: ticks.length + unlisted },
    newest,
    next,
  };
}

function walk(
  schedule: ResolvedSchedule,
  first: number,
  until: number,
  limit: number,
): { ticks: number[]; next: number | undefined } {
  const ticks: number[] = [];
  let next: number | undefined = first;
  while (next !== undefined && next <= until && ticks.length < limit) {
    ticks.push(next);
    next = nextTick(schedule, next);
  }
  return { ticks, next };
}

/** A tick from which at least `count` ticks lead up to `time`. */
function tickBefore(schedule: ResolvedSchedule, time: number, count: number): number {
  if ('everyMs' in schedule) return (Math.floor(time / schedule.everyMs) - count) * schedule.everyMs;
  return compile(schedule).cron.previousRuns(count, new Date(time)).at(-1)?.getTime() ?? 0;
}
