// A gap's record has only its first tick, its last and their number. These work out the ones between.
import type { RunRecord } from '../../core/run.types.js';
import { resolveSchedule } from '../../core/schedule/schedule.js';
import type { ResolvedSchedule } from '../../core/row/task-row.js';
import type { Schedule } from '../../core/task.types.js';
import { nextTick, ticksThrough } from '../../core/schedule/ticks.js';
import type { GapTick, GapTicks } from './view.types.js';

const PAGE_SIZE = 20;

function spanOf({ scheduledAt, until = scheduledAt }: RunRecord): [first: number, last: number] {
  return [scheduledAt?.getTime() ?? NaN, until?.getTime() ?? NaN];
}

/** For each of the gap's ticks that was triggered later: its success, or else its latest run. */
export function madeUpTicks(gap: RunRecord, newestFirst: RunRecord[]): Map<number, RunRecord> {
  const [first, last] = spanOf(gap);
  const runs = new Map<number, RunRecord>();
  for (const run of newestFirst) {
    const tick = run.scheduledAt?.getTime() ?? NaN;
    // A record with no origin can have a tick of the gap only because someone triggered it.
    const isMakeUp = run.status !== 'skipped' && (run.origin ?? 'trigger') === 'trigger';
    if (isMakeUp && tick >= first && tick <= last && (!runs.has(tick) || run.status === 'succeeded'))
      runs.set(tick, run);
  }
  return runs;
}

/** A page from `from` on, by the first of the schedules that gives just this gap. */
export function scheduledTicks(gap: RunRecord, schedules: Schedule[], from = 0): GapTicks | undefined {
  const [first, last] = spanOf(gap);
  // An interval may have counted from a `startAt`, so the gap's own first tick says where its ticks fall.
  const fromFirst = schedules.flatMap(resolve).map((each) => ({ ...each, startAt: first }));
  const schedule = fromFirst.find((each) => {
    const { older } = ticksThrough(each, first, last, 0);
    return nextTick(each, first - 1) === first && older?.last === last && older.count === gap.count;
  });
  if (!schedule) return undefined;
  const ticks = [nextTick(schedule, Math.min(Math.max(from, first), last) - 1)!];
  while (ticks.length <= PAGE_SIZE && ticks.at(-1)! < last) ticks.push(nextTick(schedule, ticks.at(-1)!)!);
  return {
    list: ticks.slice(0, PAGE_SIZE).map((tick) => ({ at: new Date(tick) })),
    earlier: ticksThrough(schedule, first, ticks[0]! - 1, PAGE_SIZE).newest[0],
    later: ticks[PAGE_SIZE],
    isPartial: false,
  };
}

/** A schedule that was stored earlier may be one that is refused today. */
function resolve({ cron, timeZone, everyMs }: Schedule): ResolvedSchedule[] {
  try {
    return [resolveSchedule(cron === undefined ? { everyMs } : { cron, timeZone }, 'UTC')];
  } catch {
    return [];
  }
}

/** The same from ticks that are known one by one. The gap's first and last are always among them. */
export function listedTicks(gap: RunRecord, known: GapTick[], from = 0): GapTicks {
  const [first, last] = spanOf(gap);
  const ends = [first, last].map((tick) => ({ at: new Date(tick) }));
  const byTime = new Map<number, GapTick>([...ends, ...known].map((tick) => [tick.at.getTime(), tick]));
  const times = [...byTime.keys()].filter((tick) => tick >= first && tick <= last).sort((a, b) => a - b);
  const start = times.findIndex((tick) => tick >= Math.min(from, last));
  return {
    list: times.slice(start, start + PAGE_SIZE).map((tick) => byTime.get(tick)!),
    earlier: start > 0 ? times[Math.max(0, start - PAGE_SIZE)] : undefined,
    later: times[start + PAGE_SIZE],
    isPartial: times.length < (gap.count ?? 1),
  };
}
