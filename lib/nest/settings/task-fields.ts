// A task's options come in layers: `@Cron`, then the code's own, then the module's `tasks`.
import { TaskLockError } from '../../core/task-lock.error.js';
import { hasSchedule, readWaitMs, TASK_FIELDS, type TaskFields } from '../../core/options/task-options.js';
import { quote } from '../../core/text.js';
import { invalidOption, readBoolean, readChoice, readFields, readKey } from '../../core/options/values.js';

/** What a user passed to `@ExclusiveCron`, to `CronTask` or to `register`, before any app has checked it. */
export interface TaskArguments {
  /** Where it stands, for messages: `Class.method`. */
  label: string;
  key: string;
  options: unknown;
}

/** Where a timeout may stand in for the options. */
export function expandTimeout(timeoutMsOrOptions: unknown): unknown {
  if (timeoutMsOrOptions === undefined) return {};
  return typeof timeoutMsOrOptions === 'object' ? timeoutMsOrOptions : { timeoutMs: timeoutMsOrOptions };
}

/** The options of a method that concern only its direct calls. */
export interface CallOptions {
  /** What a direct call does when the key is held or paused: resolve to `undefined`, or reject. Default: `'skip'`. */
  whenHeld?: 'skip' | 'throw';
  /** How long a direct call first waits for a held key. Default: 0. */
  waitMs?: number;
}

export const CALL_FIELDS = ['whenHeld', 'waitMs'] as const;

/** The second argument of `@ExclusiveCron`, or the options of a `CronTask`, without its `CallOptions`. */
export function readDecoratorFields(timeoutMsOrOptions: unknown): TaskFields {
  const options = expandTimeout(timeoutMsOrOptions);
  const {
    whenHeld: _whenHeld,
    waitMs: _waitMs,
    ...fields
  } = readFields('the task options', options, [...TASK_FIELDS, ...CALL_FIELDS]);
  readCallOptions(options);
  return fields;
}

export function readCallOptions(timeoutMsOrOptions: unknown): CallOptions {
  const { whenHeld = 'skip', waitMs } = expandTimeout(timeoutMsOrOptions) as Record<string, unknown>;
  return {
    whenHeld: readChoice('whenHeld', whenHeld, ['skip', 'throw'] as const),
    waitMs: readWaitMs(waitMs),
  };
}

/** Ends a direct call that did not get the key. */
export function refuseCall({ label, key, options }: TaskArguments, reason: 'held' | 'paused'): undefined {
  if (readCallOptions(options).whenHeld === 'skip') return undefined;
  const start = `${label} did not run, because task ${quote(key)}`;
  throw reason === 'held'
    ? new TaskLockError('HELD', `${start} is held by another run. Try again later.`)
    : new TaskLockError('PAUSED', `${start} is paused. Resume it, or trigger one run.`);
}

export function readOverrides(tasks: unknown): Map<string, TaskFields> {
  if (Object.prototype.toString.call(tasks) !== '[object Object]') {
    throw invalidOption('tasks', tasks, 'an object of options by key');
  }
  return new Map(
    Object.entries(tasks as object).map(([key, fields]) => [
      readKey(key),
      readFields(`tasks[${quote(key)}]`, fields, TASK_FIELDS),
    ]),
  );
}

/** An undefined value overrides nothing, except a schedule: that is configuration gone missing, and is refused. */
export function applyOverride(fields: TaskFields, override: TaskFields = {}): TaskFields {
  const merged = { ...fields };
  const keepsRunning = override.keepRunning !== undefined && readBoolean('keepRunning', override.keepRunning);
  if (hasSchedule(override) || override.follows !== undefined || keepsRunning) {
    delete merged.cron;
    delete merged.everyMs;
    delete merged.follows;
    delete merged.keepRunning;
    if ((override.everyMs ?? override.follows) !== undefined || keepsRunning) delete merged.timeZone;
  }
  for (const [name, value] of Object.entries(override)) {
    if (value !== undefined || name === 'cron' || name === 'everyMs')
      merged[name as keyof TaskFields] = value;
  }
  return merged;
}
