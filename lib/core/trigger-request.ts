import { types } from 'node:util';
import { TaskLockError } from './task-lock.error.js';
import { toRunError } from './text.js';
import { invalidOption, readFields } from './values.js';

const MAX_INPUT_BYTES = 64 * 1024;
const LAST_DATE = Date.UTC(9999, 11, 31);
/** A time without a zone would mean another instant on each host. */
const ISO_INSTANT = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/i;

/** Checks what a user passed to `trigger`, and puts it in its stored form. */
export function readTrigger(request: unknown): { input?: string; scheduledAt?: number } {
  const { input, scheduledAt } = readFields('the trigger', request, ['input', 'scheduledAt']);
  return {
    input: input === undefined ? undefined : readInput(input),
    scheduledAt: scheduledAt === undefined ? undefined : readInstant(scheduledAt),
  };
}

function readInput(input: unknown): string {
  let json: string | undefined;
  try {
    json = JSON.stringify(input);
  } catch (cause) {
    const reason = toRunError(cause).message.split('\n')[0];
    throw new TaskLockError('INVALID_OPTION', `input cannot be stored as JSON: ${reason}.`, { cause });
  }
  if (json === undefined) throw invalidOption('input', input, 'a JSON value');
  const bytes = Buffer.byteLength(json);
  if (bytes <= MAX_INPUT_BYTES) return json;
  throw new TaskLockError(
    'INPUT_TOO_LARGE',
    `input is ${bytes} bytes as JSON, and the limit is 64 KiB. Store the data elsewhere, and pass its id.`,
  );
}

function readInstant(value: unknown): number {
  const isInstant = types.isDate(value) || (typeof value === 'string' && ISO_INSTANT.test(value.trim()));
  const time = isInstant
    ? new Date(typeof value === 'string' ? value.trim() : (value as Date)).getTime()
    : NaN;
  if (time >= 0 && time <= LAST_DATE) return time;
  throw invalidOption('scheduledAt', value, 'a Date from 1970 on, or text such as "2026-03-01T05:00:00Z"');
}
