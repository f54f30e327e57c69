// Checks what users pass to `@TaskHandler` and to `schedule`.
import { types } from 'node:util';
import { MAX_INPUT_KIB, toJson } from './json.js';
import { type HandlerLimits, LIMIT_FIELDS, readGroup, readHandlerLimits } from './limit-options.js';
import { resolveSchedule } from '../schedule/schedule.js';
import { TaskLockError } from '../task-lock.error.js';
import { readMaxPerInstance, resolveTaskOptions, TASK_FIELDS } from './task-options.js';
import type { InheritedOptions, StoredDefinition } from '../row/task-row.js';
import { BOUND_FIELDS, readBounds } from './bounds.js';
import { readInstant } from './instant.js';
import { invalidOption, readFields } from './values.js';

/** What is left of an id in the table of instances, beside the instance's own part. */
export const MAX_HANDLER_LENGTH = 50;
/** The name has to stand in JSON as it is. */
const HANDLER_NAME = /^(?!\s)[^"\\\p{Cc}\p{Surrogate}]+(?<!\s)$/u;

const INHERITED_FIELDS = [
  'timeoutMs',
  'leaseMs',
  'retries',
  'retryDelayMs',
  'maxRetryDelayMs',
  'whenLost',
  'catchUp',
] as const;
export const WHEN_FIELDS = ['at', 'cron', 'timeZone', 'everyMs', ...BOUND_FIELDS] as const;
const TIME_FIELDS = ['at', ...BOUND_FIELDS] as const;
const DECLARED_ONLY = ['follows', 'keepRunning', 'shards', 'maxPerInstance'];
export const STORED_FIELDS = [
  'handler',
  'at',
  'input',
  'group',
  ...TASK_FIELDS.filter((it) => !DECLARED_ONLY.includes(it)),
] as const;

export interface HandlerSettings {
  name: string;
  /** For the tasks that leave them out. */
  defaults: InheritedOptions;
  maxPerInstance: number;
  /** Absent if it has none. */
  limits?: HandlerLimits;
  enabled: boolean;
}

export function readHandlerName(name: unknown): string {
  if (typeof name === 'string' && name.length <= MAX_HANDLER_LENGTH && HANDLER_NAME.test(name)) return name;
  throw invalidOption(
    "The handler's name",
    name,
    `text such as "report", of 1 to ${MAX_HANDLER_LENGTH} characters, with no double quote, backslash or control ` +
      'character, and no space at either end',
  );
}

export function resolveHandler(name: unknown, options: unknown, defaultLeaseMs: number): HandlerSettings {
  const known = [...INHERITED_FIELDS, 'enabled', 'maxPerInstance', ...LIMIT_FIELDS] as const;
  const {
    maxPerInstance = 10,
    catchUp = 'latest',
    concurrency,
    rate,
    perGroup,
    ...fields
  } = readFields("the handler's options", options, known);
  const { terms, declaration, enabled } = resolveTaskOptions({ ...fields, catchUp }, defaultLeaseMs);
  return {
    name: readHandlerName(name),
    defaults: {
      timeoutMs: terms.timeoutMs,
      leaseMs: terms.leaseMs,
      catchUp: declaration.catchUp,
      retries: declaration.retries,
      retryDelayMs: declaration.retryDelayMs,
      maxRetryDelayMs: declaration.maxRetryDelayMs,
      whenLost: declaration.whenLost,
    },
    maxPerInstance: readMaxPerInstance(maxPerInstance),
    limits: readHandlerLimits({ concurrency, rate, perGroup }),
    enabled,
  };
}

/** What a user passed to `schedule`, with the input as JSON. Only the names and the input have been checked. */
export type StoredFields = Record<string, unknown> & { input?: string };

/** A copy that no later change to the user's objects can reach. */
export function copyStoredFields(definition: unknown): StoredFields {
  const given = (definition ?? {}) as Record<string, unknown>;
  const refused = ['follows', 'keepRunning', 'shards'].find((name) => given[name] !== undefined);
  if (refused) {
    throw new TaskLockError(
      'INVALID_OPTION',
      `A stored task cannot have ${refused}. Remove it, or declare the task in code.`,
    );
  }
  const fields = readFields('the stored task', definition, STORED_FIELDS);
  const { handler, input } = fields;
  const copy: StoredFields = { handler, input: undefined };
  // A getter of a class is not among the object's own fields.
  for (const name of WHEN_FIELDS) if (name in fields) copy[name] = fields[name];
  Object.assign(copy, fields);
  copy.input = input === undefined ? undefined : toJson('input', input, MAX_INPUT_KIB);
  for (const name of TIME_FIELDS) {
    const time = copy[name];
    if (types.isDate(time)) copy[name] = new Date(time.getTime());
  }
  return copy;
}

export function readStoredDefinition(fields: StoredFields, defaultLeaseMs: number): StoredDefinition {
  const { handler, input, at: _at, cron: _cron, timeZone: _zone, everyMs: _every, ...rest } = fields;
  const { startAt, endAt, ...options } = rest;
  return {
    handler: readHandlerName(handler),
    ...readWhen(fields),
    input,
    options: Object.assign(
      readOptions(options, defaultLeaseMs),
      readBounds({ startAt, endAt }, (fields.cron ?? fields.everyMs) !== undefined),
    ),
  };
}

function readWhen(fields: Record<string, unknown>): Pick<StoredDefinition, 'schedule' | 'at'> {
  const { at, cron, timeZone, everyMs, catchUp } = fields;
  const kinds = ['cron', 'everyMs', 'at'];
  const given = kinds.filter((name) => fields[name] !== undefined);
  if (given.length > 1)
    throw badSchedule(`A task has one schedule, and this has ${given.join(' and ')}. Keep one.`);
  const unset = kinds.find((name) => name in fields);
  if (given.length === 0 && unset) {
    throw badSchedule(
      `${unset} is undefined, so the task would never run. Leave it out for a task that is only triggered.`,
    );
  }
  if (at === undefined) {
    if (given.length === 0 && timeZone === undefined) return {};
    // Not the host's zone: instances in several zones would keep replacing each other's task.
    return {
      schedule: resolveSchedule(given.length > 0 ? { cron, timeZone, everyMs } : { timeZone }, 'UTC'),
    };
  }
  if (timeZone !== undefined)
    throw badSchedule('timeZone has no effect on at. Put the offset into its text, or pass a Date.');
  if (catchUp !== undefined) {
    throw new TaskLockError(
      'INVALID_OPTION',
      'catchUp has no effect on at, which runs once however late. Remove it.',
    );
  }
  return { at: readInstant('at', at) };
}

/** Keeps only those that were given. */
function readOptions(
  { group, ...fields }: Record<string, unknown>,
  defaultLeaseMs: number,
): StoredDefinition['options'] {
  const { terms, declaration, enabled } = resolveTaskOptions(fields, defaultLeaseMs);
  const all = Object.entries({ ...terms, ...declaration });
  const given = Object.fromEntries(all.filter(([name]) => fields[name] !== undefined));
  if (group !== undefined) given.group = readGroup(group);
  return enabled ? given : { ...given, enabled };
}

function badSchedule(message: string): TaskLockError {
  return new TaskLockError('INVALID_SCHEDULE', message);
}
