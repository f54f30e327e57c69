import { TaskLockError } from '../../core/task-lock.error.js';
import { hasSchedule, type TaskFields } from '../../core/options/task-options.js';
import { quote } from '../../core/text.js';
import { offsetZone, resolveTimeZone } from '../../core/schedule/time-zone.js';
import { readInteger } from '../../core/options/values.js';
import type { NestCronOptions, NestTimer } from '../internals/timer-marks.js';

const MAX_OFFSET_MINUTES = 14 * 60;

export function decoratorOf(timer: NestTimer): string {
  return timer.kind === 'cron' ? '@Cron' : '@Interval';
}

/** Adds the schedule of the method's `@Cron` or `@Interval` to the options of its `@ExclusiveCron`. */
export function withNestSchedule(fields: TaskFields, timer: NestTimer | undefined): TaskFields {
  if (!timer) return fields;
  const schedule = timer.kind === 'cron' ? cronFieldsOf(timer) : { everyMs: timer.timeout };
  if (hasSchedule(fields)) {
    throw refusal(
      `There are two schedules: ${quote(schedule.cron ?? schedule.everyMs)} in ${decoratorOf(timer)}, and ` +
        `${quote(fields.cron ?? fields.everyMs)} in @ExclusiveCron. Remove one of them.`,
    );
  }
  const { timeZone = fields.timeZone } = schedule;
  if (fields.timeZone !== undefined && !isSameZone(fields.timeZone, timeZone)) {
    throw refusal(
      `There are two zones: ${quote(timeZone)} in @Cron, and ${quote(fields.timeZone)} in @ExclusiveCron. ` +
        'Remove one of them.',
    );
  }
  return { ...fields, ...schedule, timeZone };
}

export function cronFieldsOf({ cronTime, timeZone, utcOffset }: NestCronOptions): TaskFields {
  if (typeof cronTime === 'object' && cronTime !== null) {
    throw refusal(
      `The time ${quote(cronTime)} is a single date, and a task's schedule repeats. Use a cron expression, or ` +
        'call TaskManager.trigger() when the date comes.',
    );
  }
  if (utcOffset == null) return { cron: cronTime, timeZone: timeZone ?? undefined };
  if (timeZone != null) throw refusal('@Cron has both timeZone and utcOffset. Remove one of them.');
  const minutes = readInteger('utcOffset, in minutes,', utcOffset, -MAX_OFFSET_MINUTES, MAX_OFFSET_MINUTES);
  return { cron: cronTime, timeZone: offsetZone(minutes) };
}

function isSameZone(a: unknown, b: unknown): boolean {
  return a === b || resolveTimeZone(a) === resolveTimeZone(b);
}

function refusal(message: string): TaskLockError {
  return new TaskLockError('INVALID_SCHEDULE', message);
}
