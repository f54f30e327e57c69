import { resolveSchedule, SCHEDULE_FIELDS } from './schedule.js';
import type { Declaration } from './task-row.js';
import { cut } from './text.js';
import { hostTimeZone } from './time-zone.js';
import { readBoolean, readChoice, readDuration, readFields, readInteger, readText } from './values.js';

/** A lease below this is a value in seconds, or too short for a round trip. */
export const MIN_LEASE_MS = 100;

const DEFAULT_TIMEOUT_MS = 50 * 60_000;
const MAX_DESCRIPTION_LENGTH = 1000;

const LOCK_FIELDS = ['timeoutMs', 'leaseMs', 'minHoldMs'] as const;
export const TASK_FIELDS = [
  ...LOCK_FIELDS,
  ...SCHEDULE_FIELDS,
  'catchUp',
  'retries',
  'retryDelayMs',
  'maxSuccessAgeMs',
  'enabled',
  'description',
] as const;

export interface LockTerms {
  timeoutMs: number;
  leaseMs: number;
  minHoldMs: number;
}

export interface TaskSettings {
  terms: LockTerms;
  declaration: Declaration;
  enabled: boolean;
}

/** Checks a user's `LockOptions`, and fills in the defaults. */
export function resolveLockOptions(options: unknown, defaultLeaseMs: number): LockTerms {
  const {
    timeoutMs = DEFAULT_TIMEOUT_MS,
    leaseMs = defaultLeaseMs,
    minHoldMs = 0,
  } = readFields('the lock options', options, LOCK_FIELDS);
  return {
    timeoutMs: readDuration('timeoutMs', timeoutMs, 1),
    leaseMs: readDuration('leaseMs', leaseMs, MIN_LEASE_MS),
    minHoldMs: readDuration('minHoldMs', minHoldMs, 0),
  };
}

/** Checks a user's `TaskOptions`, and fills in the defaults. */
export function resolveTaskOptions(options: unknown, defaultLeaseMs: number): TaskSettings {
  const {
    timeoutMs,
    leaseMs,
    minHoldMs,
    catchUp = 'none',
    retries = 0,
    retryDelayMs = 10_000,
    maxSuccessAgeMs,
    enabled = true,
    description,
    ...schedule
  } = readFields('the task options', options, TASK_FIELDS);
  const hasSchedule = 'cron' in schedule || 'everyMs' in schedule || schedule.timeZone !== undefined;
  return {
    terms: resolveLockOptions({ timeoutMs, leaseMs, minHoldMs }, defaultLeaseMs),
    enabled: readBoolean('enabled', enabled),
    declaration: {
      schedule: hasSchedule ? resolveSchedule(schedule, hostTimeZone()) : undefined,
      catchUp: readChoice('catchUp', catchUp, ['none', 'latest', 'all']),
      retries: readInteger('retries', retries, 0),
      retryDelayMs: readDuration('retryDelayMs', retryDelayMs, 0),
      maxSuccessAgeMs:
        maxSuccessAgeMs === undefined ? undefined : readDuration('maxSuccessAgeMs', maxSuccessAgeMs, 1),
      description:
        description === undefined
          ? undefined
          : cut(readText('description', description, MAX_DESCRIPTION_LENGTH), MAX_DESCRIPTION_LENGTH),
    },
  };
}
