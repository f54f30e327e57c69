import { TaskLockError } from '../task-lock.error.js';
import type { TaskOptions } from '../task.types.js';
import { readBoolean } from './values.js';

type Fields = Partial<Record<keyof TaskOptions, unknown>>;

const SCHEDULES = ['cron', 'everyMs', 'follows'] as const;

/** Why each of these makes no sense for a task that is always running. */
const WITHOUT_EFFECT: Partial<Record<keyof TaskOptions, string>> = {
  shards: 'it runs on one instance',
  timeoutMs: 'it has no timeout',
  minHoldMs: 'it starts again as soon as it ends',
  catchUp: 'it has no ticks',
  startAt: 'it has no ticks',
  endAt: 'it has no ticks',
  jitterMs: 'it has no ticks',
  retries: 'it always starts again',
  whenLost: 'it always starts again',
  maxSuccessAgeMs: 'it need never end',
};

export function readKeepRunning(fields: Fields): true | undefined {
  if (fields.keepRunning === undefined || !readBoolean('keepRunning', fields.keepRunning)) return undefined;
  const schedule = SCHEDULES.find((name) => name in fields);
  if (schedule) {
    throw new TaskLockError(
      'INVALID_SCHEDULE',
      `keepRunning takes the place of a schedule, and this task also has ${schedule}. Remove one of them.`,
    );
  }
  for (const [name, why] of Object.entries(WITHOUT_EFFECT)) {
    if (fields[name as keyof Fields] === undefined) continue;
    throw new TaskLockError(
      'INVALID_OPTION',
      `A task with keepRunning takes no ${name}, since ${why}. Remove one of them.`,
    );
  }
  return true;
}
