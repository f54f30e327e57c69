import { resolveDeclaredSchedule, SCHEDULE_FIELDS } from '../schedule/schedule.js';
import { TaskLockError } from '../task-lock.error.js';
import type { Declaration } from '../row/task-row.js';
import type { LockOptions, TaskOptions } from '../task.types.js';
import { cut } from '../text.js';
import { BOUND_FIELDS, readBounds } from './bounds.js';
import { readKeepRunning } from './keep-running-options.js';
import {
  inContext,
  readBoolean,
  readChoice,
  readDuration,
  readFields,
  readInteger,
  readKey,
  readText,
} from './values.js';

/** A lease below this is a value in seconds, or too short for a round trip. */
export const MIN_LEASE_MS = 100;

export const MAX_SHARDS = 256;

const DEFAULT_TIMEOUT_MS = 50 * 60_000;
const MAX_DESCRIPTION_LENGTH = 1000;

const WHEN_LOST = ['rerun', 'fail'] as const;
const LOCK_FIELDS = ['timeoutMs', 'leaseMs', 'minHoldMs'] as const;
export const TASK_FIELDS = [
  ...LOCK_FIELDS,
  ...SCHEDULE_FIELDS,
  ...BOUND_FIELDS,
  'jitterMs',
  'follows',
  'keepRunning',
  'shards',
  'maxPerInstance',
  'catchUp',
  'retries',
  'retryDelayMs',
  'maxRetryDelayMs',
  'whenLost',
  'maxSuccessAgeMs',
  'enabled',
  'description',
] as const;

/** `TaskOptions` whose names have been checked, but not their values. */
export type TaskFields = Partial<Record<keyof TaskOptions, unknown>>;

export type LockTerms = Required<Omit<LockOptions, 'waitMs'>>;

/** Those of a direct call. */
export type CallTerms = LockTerms & Pick<LockOptions, 'waitMs'>;

export interface TaskSettings {
  /** What each claim by this instance asks for. */
  terms: LockTerms;
  /** What is stored in the row, and so holds for all instances. */
  declaration: Declaration;
  enabled: boolean;
  /** For code that goes by `run.shard`: how many shards this instance takes at once. */
  maxShards?: number;
  /** What is doubtful about the schedule. */
  warnings?: string[];
}

/** Checks a user's `LockOptions`, and fills in the defaults. */
export function resolveLockOptions(options: unknown, defaultLeaseMs: number): CallTerms {
  const { waitMs, ...fields } = readFields('the lock options', options, [...LOCK_FIELDS, 'waitMs']);
  return Object.assign(readTerms(fields, defaultLeaseMs), { waitMs: readWaitMs(waitMs) });
}

export function readWaitMs(waitMs: unknown): number | undefined {
  return waitMs === undefined ? undefined : readDuration('waitMs', waitMs, 0);
}

/** The part of a task's options that a direct call needs. */
export function readTerms(fields: TaskFields, defaultLeaseMs: number): LockTerms {
  const { timeoutMs = DEFAULT_TIMEOUT_MS, leaseMs = defaultLeaseMs, minHoldMs = 0 } = fields;
  return {
    timeoutMs: readDuration('timeoutMs', timeoutMs, 1),
    leaseMs: readDuration('leaseMs', leaseMs, MIN_LEASE_MS),
    minHoldMs: readDuration('minHoldMs', minHoldMs, 0),
  };
}

/** Checks a user's `TaskOptions`, and fills in the defaults. */
export function resolveTaskOptions(options: unknown, defaultLeaseMs: number): TaskSettings {
  const fields: TaskFields = readFields('the task options', options, TASK_FIELDS);
  const keepRunning = readKeepRunning(fields);
  const follows = readFollows(fields);
  const {
    catchUp: givenCatchUp = follows === undefined ? 'none' : 'all',
    retries = 0,
    retryDelayMs = keepRunning ? 1000 : 10_000,
    enabled = true,
  } = fields;
  const { maxRetryDelayMs, whenLost, maxSuccessAgeMs, description, shards } = fields;
  const schedule = Object.fromEntries(
    SCHEDULE_FIELDS.filter((it) => it in fields).map((it) => [it, fields[it]]),
  );
  const declared =
    hasSchedule(fields) || fields.timeZone !== undefined ? resolveDeclaredSchedule(schedule) : undefined;
  const { startAt, endAt } = readBounds(fields, declared !== undefined);
  const catchUp = readChoice('catchUp', givenCatchUp, ['none', 'latest', 'all']);
  return {
    warnings: declared?.warnings,
    terms: readTerms(fields, defaultLeaseMs),
    enabled: readBoolean('enabled', enabled),
    maxShards: readMaxShards(fields),
    declaration: {
      schedule: declared?.schedule,
      startAt,
      endAt,
      jitterMs: readJitter(fields.jitterMs, follows !== undefined && catchUp !== 'all'),
      catchUp,
      retries: readInteger('retries', retries, 0),
      retryDelayMs: readDuration('retryDelayMs', retryDelayMs, 0),
      maxRetryDelayMs:
        maxRetryDelayMs === undefined ? undefined : readDuration('maxRetryDelayMs', maxRetryDelayMs, 0),
      whenLost: whenLost === undefined ? undefined : readChoice('whenLost', whenLost, WHEN_LOST),
      maxSuccessAgeMs:
        maxSuccessAgeMs === undefined ? undefined : readDuration('maxSuccessAgeMs', maxSuccessAgeMs, 1),
      description:
        description === undefined
          ? undefined
          : cut(readText('description', description, MAX_DESCRIPTION_LENGTH), MAX_DESCRIPTION_LENGTH),
      follows,
      keepRunning,
      shards: shards === undefined ? undefined : readInteger('shards', shards, 1, MAX_SHARDS),
    },
  };
}

export function readMaxPerInstance(value: unknown): number {
  return value === Infinity ? Infinity : readInteger('maxPerInstance', value, 1);
}

function readJitter(value: unknown, followsOnlyLatest: boolean): number | undefined {
  const jitterMs = value === undefined ? undefined : readDuration('jitterMs', value, 0);
  if (!jitterMs || !followsOnlyLatest) return jitterMs;
  throw new TaskLockError(
    'INVALID_OPTION',
    "With follows, jitterMs needs catchUp: 'all', or each success would take the place of one that still waits for " +
      'its delay. Remove catchUp or jitterMs.',
  );
}

function readMaxShards({ shards, maxPerInstance }: TaskFields): number | undefined {
  if (shards !== undefined) return readMaxPerInstance(maxPerInstance === undefined ? 1 : maxPerInstance);
  if (maxPerInstance === undefined) return undefined;
  throw new TaskLockError(
    'INVALID_OPTION',
    'maxPerInstance has no effect without shards, since a task has one run at a time. Remove it, or set shards.',
  );
}

/** As with `cron`, a `follows` that is there but undefined is configuration gone missing. */
function readFollows(fields: TaskFields): string | undefined {
  const schedule = SCHEDULE_FIELDS.find((name) => fields[name] !== undefined);
  if (!('follows' in fields) || (fields.follows === undefined && schedule)) return undefined;
  if (schedule) {
    throw new TaskLockError(
      'INVALID_SCHEDULE',
      'follows takes the place of a schedule, and this task has both. Remove one of them.',
    );
  }
  return inContext('follows', () => readKey(fields.follows));
}

export function hasSchedule(fields: TaskFields): boolean {
  return 'cron' in fields || 'everyMs' in fields;
}
