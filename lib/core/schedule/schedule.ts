import { EXAMPLE, whyInvalid, whyMistaken } from './cron/diagnose.js';
import { portableCron, readExpression } from './cron/expression.js';
import { TaskLockError } from '../task-lock.error.js';
import type { BoundedSchedule, CronSchedule, ResolvedSchedule } from '../row/task-row.js';
import type { Schedule } from '../task.types.js';
import { quote } from '../text.js';
import { nextTick } from './ticks.js';
import { hostTimeZone, hostZoneWarning, meansHostZone, resolveTimeZone, spellingOf } from './time-zone.js';
import { inContext, readDuration, readFields } from '../options/values.js';

export const SCHEDULE_FIELDS = ['cron', 'timeZone', 'everyMs'] as const;

const MAX_CRON_LENGTH = 250;
const MIN_INTERVAL_MS = 10;
const INTERVAL_TEXT = /^\s*@every\s+(\d+)\s*ms\s*$/i;
/** Expressions have no year field, so one that fires after any date fires for ever. */
const ANY_DATE = Date.UTC(2024, 0, 1);

/** Refuses, with `INVALID_SCHEDULE` and the cause, anything but a schedule that fires as its author meant. */
export function resolveSchedule(schedule: unknown, defaultZone: string): ResolvedSchedule {
  return inContext('', () => readSchedule(schedule, defaultZone), 'INVALID_SCHEDULE');
}

/** For a schedule in the code, which goes by the host's zone unless it names one. */
export function resolveDeclaredSchedule(fields: { timeZone?: unknown }): {
  schedule: ResolvedSchedule;
  warnings: string[];
} {
  const schedule = resolveSchedule(fields, hostTimeZone());
  const warning = 'cron' in schedule && meansHostZone(fields.timeZone) && hostZoneWarning();
  return { schedule, warnings: warning ? [warning] : [] };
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
  const zone = timeZone === undefined ? defaultZone : resolveTimeZone(timeZone);
  const { text, portable } = readCron(cron);
  return spelled({ cron: portable, timeZone: zone }, { cron: text, timeZone: spellingOf(timeZone, zone) });
}

function readCron(value: unknown): { text: string; portable: string } {
  const bad = (problem: string): TaskLockError => refusal(aboutCron(value, `${problem}. ${EXAMPLE}`));
  if (typeof value !== 'string') throw bad('is not a string');
  if (value.length > MAX_CRON_LENGTH) throw bad(`is longer than ${MAX_CRON_LENGTH} characters`);
  // NFKC turns the full-width digits and signs of an East Asian keyboard into ASCII.
  const text = value.normalize('NFKC').trim().replace(/\s+/g, ' ');
  if (text === '') throw bad('is empty');
  const { portable } = readExpression(text) ?? {};
  if (portable === undefined) throw refusal(aboutCron(value, whyInvalid(text)));
  if (portable.length > MAX_CRON_LENGTH)
    throw bad(`is longer than ${MAX_CRON_LENGTH} characters when written out`);
  if (nextTick({ cron: portable, timeZone: 'UTC' }, ANY_DATE) === undefined) {
    throw bad('never fires, because its months have no such day');
  }
  const mistake = whyMistaken(text);
  if (mistake) throw refusal(aboutCron(text, mistake));
  return { text, portable };
}

function aboutCron(cron: unknown, problem: string): string {
  return `The cron expression ${quote(cron)} ${problem}`;
}

function refusal(message: string): TaskLockError {
  return new TaskLockError('INVALID_SCHEDULE', message);
}

/** Adds how a schedule was typed, if that is not how it is stored. */
export function spelled({ cron, timeZone }: CronSchedule, typed: CronSchedule): ResolvedSchedule {
  if (typed.cron === cron && typed.timeZone === timeZone) return { cron, timeZone };
  return { cron, timeZone, typed: { cron: typed.cron, timeZone: typed.timeZone } };
}

/** As users see it, and may pass it back. */
export function asTyped(schedule: ResolvedSchedule): Schedule {
  return 'cron' in schedule ? (schedule.typed ?? schedule) : schedule;
}

/** Moves a cron schedule into the zone of `other`, if that has one. */
export function inZoneOf(schedule: ResolvedSchedule, other: ResolvedSchedule | undefined): ResolvedSchedule {
  if (!('cron' in schedule) || !other || !('cron' in other)) return schedule;
  const typed = { cron: (schedule.typed ?? schedule).cron, timeZone: (other.typed ?? other).timeZone };
  return spelled({ cron: schedule.cron, timeZone: other.timeZone }, typed);
}

/** A schedule as it stands in the `cron_override` column. */
export function toOverrideText(schedule: ResolvedSchedule): string {
  return 'everyMs' in schedule ? `@every ${schedule.everyMs}ms` : schedule.cron;
}

/** An expression comes back in UTC. */
export function fromOverrideText(text: string): ResolvedSchedule {
  const [, everyMs] = INTERVAL_TEXT.exec(text) ?? [];
  return resolveSchedule(everyMs ? { everyMs } : { cron: text, timeZone: 'UTC' }, 'UTC');
}

export function zoneOf(schedule: ResolvedSchedule | undefined): string | undefined {
  return schedule && 'cron' in schedule ? schedule.timeZone : undefined;
}

/** For messages, and for telling whether two schedules are the same, however each was spelled. */
export function describeSchedule(schedule: BoundedSchedule | undefined): string {
  if (!schedule) return 'no schedule';
  const ticks =
    'everyMs' in schedule
      ? `every ${schedule.everyMs} ms`
      : `"${portableCron(schedule.cron)}" in ${schedule.timeZone}`;
  return ticks + describeBound('from', schedule.startAt) + describeBound('until', schedule.endAt);
}

function describeBound(word: string, time: number | undefined): string {
  return time === undefined ? '' : ` ${word} ${new Date(time).toISOString()}`;
}

export function upcomingTicks(schedule: BoundedSchedule, after: number, count: number): number[] {
  const ticks: number[] = [];
  for (let tick = nextTick(schedule, after); tick !== undefined && ticks.length < count;) {
    if (tick > (schedule.endAt ?? Infinity)) break;
    ticks.push(tick);
    tick = nextTick(schedule, tick);
  }
  return ticks;
}
