import { TaskLockError } from './task-lock.error.js';
import { quote } from './text.js';

const OFFSET = /^([+-])(0?\d|1[0-4])(?::?([0-5]\d))?$/;
/** `CST` is Chicago to Intl, and Shanghai to many who type it. */
const ABBREVIATION = /^(?!UTC$|GMT$|PRC$)[a-z]{3}$/i;

// Building an Intl formatter is slow, and thousands of tasks share a few zones.
const canonicalNames = new Map<string, string>();

/** An IANA name in its usual case, or an offset as `+05:30`. */
export function resolveTimeZone(value: unknown): string {
  const text = typeof value === 'string' ? value.trim() : '';
  const [, sign, hours, minutes = '00'] = OFFSET.exec(text) ?? [];
  if (sign && hours) return `${sign}${hours.padStart(2, '0')}:${minutes}`;
  if (ABBREVIATION.test(text)) throw badZone(value, 'is an abbreviation, which can mean several zones');
  const lowerCase = text.toLowerCase();
  try {
    const canonical =
      canonicalNames.get(lowerCase) ??
      new Intl.DateTimeFormat('en', { timeZone: text }).resolvedOptions().timeZone;
    canonicalNames.set(lowerCase, canonical);
    return canonical;
  } catch (cause) {
    throw badZone(value, 'is not a known zone', cause);
  }
}

let hostZone: { variable?: string; name: string } | undefined;

export function hostTimeZone(): string {
  const variable = process.env.TZ;
  if (!hostZone || hostZone.variable !== variable) {
    // With a `TZ` that it does not know, Node keeps UTC and Intl gives no usable name.
    const name = new Intl.DateTimeFormat().resolvedOptions().timeZone as string | undefined;
    hostZone = { variable, name: name && name !== 'Etc/Unknown' ? name : 'UTC' };
  }
  return hostZone.name;
}

/** Minutes east of UTC for a resolved offset, and `undefined` for a name. */
export function offsetMinutes(zone: string): number | undefined {
  const [, sign, hours, minutes] = OFFSET.exec(zone) ?? [];
  return sign ? (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) : undefined;
}

function badZone(value: unknown, problem: string, cause?: unknown): TaskLockError {
  return new TaskLockError(
    'INVALID_SCHEDULE',
    `The time zone ${quote(value)} ${problem}. Use a name such as "Asia/Shanghai" or an offset such as "+05:30".`,
    { cause },
  );
}
