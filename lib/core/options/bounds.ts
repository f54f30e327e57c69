// Checks `startAt` and `endAt`.
import type { BoundedSchedule, Bounds } from '../row/task-row.js';
import { resolveSchedule, SCHEDULE_FIELDS } from '../schedule/schedule.js';
import { withBounds } from '../schedule/ticks.js';
import { TaskLockError } from '../task-lock.error.js';
import { readInstant } from './instant.js';
import { inContext, readFields } from './values.js';

export const BOUND_FIELDS = ['startAt', 'endAt'] as const;

export function readBoundedSchedule(schedule: unknown, defaultZone: string): BoundedSchedule {
  const read = (): BoundedSchedule => {
    const { startAt, endAt, ...ticks } = readFields('the schedule', schedule, [
      ...SCHEDULE_FIELDS,
      ...BOUND_FIELDS,
    ]);
    return withBounds(resolveSchedule(ticks, defaultZone), readBounds({ startAt, endAt }, true));
  };
  return inContext('', read, 'INVALID_SCHEDULE');
}

/** Has only those that were given. */
export function readBounds(fields: Partial<Record<keyof Bounds, unknown>>, hasSchedule: boolean): Bounds {
  const bounds: Bounds = {};
  for (const name of BOUND_FIELDS) {
    if (fields[name] === undefined) continue;
    if (!hasSchedule) {
      throw new TaskLockError(
        'INVALID_SCHEDULE',
        `${name} bounds the ticks of cron or everyMs, and this task has neither. Remove it, or give the task one.`,
      );
    }
    bounds[name] = readInstant(name, fields[name]);
  }
  const { startAt = 0, endAt = Infinity } = bounds;
  if (startAt <= endAt) return bounds;
  const [start, end] = [startAt, endAt].map((time) => new Date(time).toISOString());
  throw new TaskLockError(
    'INVALID_SCHEDULE',
    `endAt is ${end}, which is before the startAt of ${start}, so the task would never run. Correct one of them.`,
  );
}
