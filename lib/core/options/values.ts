// Readers for single values, which take them as people type them: an environment variable is always a string.
import { TaskLockError, type TaskLockErrorCode } from '../task-lock.error.js';
import { quote } from '../text.js';

export const MAX_KEY_LENGTH = 191;
export const DAY_MS = 86_400_000;
/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** Keeps every sum of a time and a duration a valid date. */
export const MAX_DURATION_MS = 3650 * DAY_MS;

export function invalidOption(name: string, value: unknown, rule: string): TaskLockError {
  return new TaskLockError('INVALID_OPTION', `${name} is ${quote(value)}, but must be ${rule}.`);
}

export function readKey(key: unknown): string {
  const problem = keyProblem(key);
  if (problem) throw new TaskLockError('INVALID_KEY', `The key ${quote(key)} ${problem}.`);
  return key as string;
}

/** Whether any key could have this text in it. */
export function fitsInKey(text: string): boolean {
  return text.trim() === '' || keyProblem(text) === undefined;
}

function keyProblem(key: unknown): string | undefined {
  if (typeof key !== 'string') return 'is not a string. Use one such as "daily-mail"';
  if (key.trim() === '') return 'is empty. Use one such as "daily-mail"';
  if (
    key.length > MAX_KEY_LENGTH &&
    Array.from(key.slice(0, 2 * MAX_KEY_LENGTH + 1)).length > MAX_KEY_LENGTH
  ) {
    return `is longer than ${MAX_KEY_LENGTH} characters. Shorten it`;
  }
  if (key.includes('\0') || /\p{Surrogate}/u.test(key)) {
    return 'has a NUL or half a surrogate pair, which databases cannot keep. Remove it';
  }
  return undefined;
}

export function toNumber(value: unknown): number {
  if (typeof value === 'string' && /^\s*\d+(\.\d+)?\s*$/.test(value)) return Number(value);
  return typeof value === 'number' ? value : NaN;
}

export function readInteger(
  name: string,
  value: unknown,
  min: number,
  max = Number.MAX_SAFE_INTEGER,
): number {
  const number = toNumber(value);
  if (Number.isInteger(number) && number >= min && number <= max) return number;
  const isMaxOfInterest = max !== Number.MAX_SAFE_INTEGER || number > max;
  const range = isMaxOfInterest ? `from ${min} to ${max}` : `of at least ${min}`;
  throw invalidOption(name, value, `a whole number ${range}`);
}

export function readDuration(name: string, value: unknown, minMs: number): number {
  const ms = toNumber(value);
  // Rounded, because 1.1 * 1000 is not a whole number.
  if (ms >= minMs && ms <= MAX_DURATION_MS) return Math.round(ms);
  throw invalidOption(
    name,
    value,
    `a number of milliseconds from ${minMs} to ten years (${MAX_DURATION_MS}), such as 60000`,
  );
}

export function readBoolean(name: string, value: unknown): boolean {
  const text = ['string', 'number', 'boolean'].includes(typeof value)
    ? String(value).trim().toLowerCase()
    : '';
  if (text === 'true' || text === '1') return true;
  if (text === 'false' || text === '0') return false;
  throw invalidOption(name, value, 'true or false');
}

export function readChoice<Choice extends string>(
  name: string,
  value: unknown,
  choices: readonly Choice[],
): Choice {
  const choice = choices.find((each) => typeof value === 'string' && value.trim().toLowerCase() === each);
  if (choice) return choice;
  throw invalidOption(name, value, `one of ${choices.map(quote).join(', ')}`);
}

export function readText(name: string, value: unknown, maxLength: number): string {
  if (typeof value === 'string' && value.length <= maxLength) return value;
  throw invalidOption(name, value, `a string of at most ${maxLength} characters`);
}

/** The object's fields, after refusing any that is not `known`: a misspelt option must not be ignored. */
export function readFields<Name extends string>(
  name: string,
  value: unknown,
  known: readonly Name[],
): Partial<Record<Name, unknown>> {
  // Text in this place is often an input or a connection URL, so it is not quoted.
  if (typeof value === 'string')
    throw new TaskLockError('INVALID_OPTION', `${name} is text, but must be an object.`);
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    throw invalidOption(name, value, 'an object');
  }
  const unknown = Object.keys(value).find((field) => !known.includes(field as Name));
  if (unknown === undefined) return value;
  throw new TaskLockError(
    'INVALID_OPTION',
    `Unknown option ${quote(unknown)} in ${name}. The options are ${known.join(', ')}.`,
  );
}

/** Runs `read`, and says in any refusal where the value came from. */
export function inContext<T>(context: string | (() => string), read: () => T, code?: TaskLockErrorCode): T {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof TaskLockError)) throw error;
    const source = typeof context === 'string' ? context : context();
    throw new TaskLockError(code ?? error.code, source ? `${source}: ${error.message}` : error.message, {
      cause: error.cause,
    });
  }
}
