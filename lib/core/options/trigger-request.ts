import { COMMAND_FIELDS } from './command-options.js';
import { readInstant } from './instant.js';
import { MAX_INPUT_KIB, toJson } from './json.js';
import { MAX_SHARDS } from './task-options.js';
import type { CommandOptions } from '../task.types.js';
import { invalidOption, readFields, readInteger } from './values.js';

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
