import { TaskLockError } from './task-lock.error.js';
import type { ResolvedSchedule } from './task-row.js';
import { quote } from './text.js';
import { nextTick } from './ticks.js';
import { resolveTimeZone } from './time-zone.js';
import { inContext, readDuration, readFields } from './values.js';

export const SCHEDULE_FIELDS = ['cron', 'timeZone', 'everyMs'] as const;

const MAX_CRON_LENGTH = 250;
const MIN_INTERVAL_MS = 10;
const INTERVAL_TEXT = /^\s*@every\s+(\d+)\s*ms\s*$/i;
/** Expressions have no year field, so one that fires after any date fires for ever. */
const ANY_DATE = Date.UTC(2024, 0, 1);

/** Refuses, with `INVALID_SCHEDULE` and the cause, anything but a schedule that fires. */
export function resolveSchedule(schedule: unknown, defaultZone: string): ResolvedSchedule {
  return inContext('', () => readSchedule(schedule, defaultZone), 'INVALID_SCHEDULE');
}

function readSchedule(schedule: unknown, defaultZone: string): ResolvedSchedule {
  const fields = readFields('the schedule', schedule, SCHEDULE_FIELDS);
  const { cron, timeZone, everyMs } = fields;
  if (everyMs !== undefined) {
    if (cron !== undefined) throw refusal('A schedule has either cron or everyMs. Remove one of them.');
    if (timeZone !== undefined) throw refusal('timeZone has no effect on everyMs. Remove it, or use cron.');
    return { everyMs: readDuration('everyMs', everyMs, MIN_INTERVAL_MS) };
  }
  if (cron === undefined) {
    const name = (['cron', 'everyMs'] as const).find((field) => field in fields);
    throw refusal(
      name
        ? `${name} is undefined, so the task would never run. If it comes from configuration, check that it is set.`
        : 'A schedule needs cron, such as "0 5 * * *", or everyMs.',
    );
  }
  return readCron(cron, timeZone === undefined ? defaultZone : resolveTimeZone(timeZone));
}

function readCron(value: unknown, timeZone: string): ResolvedSchedule {
  const bad = (problem: string, cause?: unknown): TaskLockError =>
    refusal(
      `The cron expression ${quote(value)} ${problem}. Use five or six fields, such as "0 5 * * *" for 05:00 daily.`,
      cause,
    );
  if (typeof value !== 'string') throw bad('is not a string');
  if (value.length > MAX_CRON_LENGTH) throw bad(`is longer than ${MAX_CRON_LENGTH} characters`);
  // NFKC turns the full-width digits and signs of an East Asian keyboard into ASCII.
  const cron = value.normalize('NFKC').trim().replace(/\s+/g, ' ');
  if (cron === '') throw bad('is empty');
  // Croner would read anything with a colon as a single date.
  const [stray] = /[^a-z\d*?,/#@+ -]/iu.exec(cron) ?? [];
  if (stray) throw bad(`has the character ${quote(stray)}`);
  let tick: number | undefined;
  try {
    tick = nextTick({ cron, timeZone }, ANY_DATE);
  } catch (cause) {
    const reason = (cause as Error).message.replace(/^CronPattern: |\.$/g, '');
    throw bad(`is not valid: ${reason}`, cause);
  }
  if (tick === undefined) throw bad('never fires');
  return { cron, timeZone };
}

function refusal(message: string, cause?: unknown): TaskLockError {
  return new TaskLockError('INVALID_SCHEDULE', message, { cause });
}

/** A schedule as it stands in the `cron_override` column. */
export function toOverrideText(schedule: ResolvedSchedule): string {
  return 'everyMs' in schedule ? `@every ${schedule.everyMs}ms` : schedule.cron;
}

export function fromOverrideText(text: string, timeZone: string): ResolvedSchedule {
  const [, everyMs] = INTERVAL_TEXT.exec(text) ?? [];
  return resolveSchedule(everyMs ? { everyMs } : { cron: text }, timeZone);
}

export function zoneOf(schedule: ResolvedSchedule | undefined): string | undefined {
  return schedule && 'cron' in schedule ? schedule.timeZone : undefined;
}

/** For messages, and for telling whether two schedules are the same. */
export function describeSchedule(schedule: ResolvedSchedule | undefined): string {
  if (!schedule) return 'no schedule';
  return 'everyMs' in schedule
    ? `every ${schedule.everyMs} ms`
    : `"${schedule.cron}" in ${schedule.timeZone}`;
}

export function upcomingTicks(schedule: ResolvedSchedule, after: number, count: number): number[] {
  const ticks: number[] = [];
  for (let tick = nextTick(schedule, after); tick !== undefined && ticks.length < count;) {
    ticks.push(tick);
    tick = nextTick(schedule, tick);
  }
  return ticks;
}
