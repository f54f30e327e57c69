import { types } from 'node:util';
import { COMMAND_FIELDS } from './command-options.js';
import { MAX_INPUT_KIB, toJson } from './json.js';
import { MAX_SHARDS } from './task-options.js';
import type { CommandOptions } from '../task.types.js';
import { invalidOption, readFields, readInteger } from './values.js';

export const LAST_DATE = Date.UTC(9999, 11, 31);
/** For the refusal of a time. */
export const DATE_RANGE = 'from 1970-01-01T00:00:00Z to 9999-12-31T00:00:00Z';
/** A time without a zone would mean another instant on each host. */
const ISO_INSTANT = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/i;

export const TRIGGER_FIELDS = ['input', 'scheduledAt', 'shards', ...COMMAND_FIELDS] as const;

export interface TriggerRequest extends CommandOptions {
  /** JSON of up to 64 KiB. */
  input?: unknown;
  scheduledAt?: Date;
  /** For a task with `shards`: runs only those with these indexes, toward completing the failed run of `scheduledAt`. */
  shards?: number[];
}

/** Checks what a user passed to `trigger`, and puts it in its stored form. */
export function readTrigger(request: unknown): { input?: string; scheduledAt?: number; shards?: number[] } {
  const { input, scheduledAt, shards } = readFields('the trigger', request, TRIGGER_FIELDS);
  return {
    input: input === undefined ? undefined : toJson('input', input, MAX_INPUT_KIB),
    scheduledAt: scheduledAt === undefined ? undefined : readInstant('scheduledAt', scheduledAt),
    shards: shards === undefined ? undefined : readIndexes(shards),
  };
}

function readIndexes(shards: unknown): number[] {
  if (!Array.isArray(shards) || shards.length === 0 || shards.length > MAX_SHARDS)
    throw invalidOption('shards', shards, `a list of 1 to ${MAX_SHARDS} indexes, such as [3, 7]`);
  const indexes = Array.from(shards, (index) => readInteger('An index in shards', index, 0, MAX_SHARDS - 1));
  return [...new Set(indexes)].sort((a, b) => a - b);
}

export function readInstant(name: string, value: unknown): number {
  const time = types.isDate(value) ? value.getTime() : parseInstant(value);
  if (time >= 0 && time <= LAST_DATE) return time;
  throw invalidOption(
    name,
    value,
    `a time ${DATE_RANGE}: a Date, or text with a day that exists and a zone, such as "2026-03-01T05:00:00Z"`,
  );
}

/** `NaN` for anything but the text of a real time with its zone. */
export function parseInstant(value: unknown): number {
  const [text, day = ''] = ISO_INSTANT.exec(typeof value === 'string' ? value.trim() : '') ?? [];
  // `Date` would take 30 February for a day in March.
  return text && new Date(day).getUTCDate() === Number(day.slice(-2)) ? Date.parse(text) : NaN;
}
