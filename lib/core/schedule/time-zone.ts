import { memoize } from './cron/memo.js';
import { TaskLockError } from '../task-lock.error.js';
import { quote } from '../text.js';

/** Plain `@Cron` writes it `UTC+8`. */
const OFFSET = /^(?:UTC)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?$/i;
/** The most that croner can read. */
const MAX_OFFSET_MINUTES = 14 * 60 + 30;
/** Plain `@Cron` takes each of these for the host's zone. */
const HOST = /^(local|system|default)$/i;
/** `CST` is Chicago to Intl, and Shanghai to many who type it. */
const ABBREVIATION = /^(?!UTC$|GMT$|PRC$)[a-z]{3}$/i;
/** A `TZ` such as `CST-8`, which Node follows although it has no name for it. */
const WHOLE_HOURS_TZ = /^[a-z]{3,}[+-]?\d\d?$/i;

/** Building an Intl formatter is slow. `null` for a name that it does not know. */
const formatterFor = memoize((timeZone) => {
  try {
    return new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset', minute: 'numeric' });
  } catch {
    return null;
  }
});
const canonicalName = memoize((name) => formatterFor(name)?.resolvedOptions().timeZone ?? null);

export function meansHostZone(value: unknown): boolean {
  return value === undefined || (typeof value === 'string' && HOST.test(value.trim()));
}

/** The one spelling that is stored: Intl's name for the zone, or an offset as `+05:30`. */
export function resolveTimeZone(value: unknown): string {
  const text = typeof value === 'string' ? value.trim() : '';
  if (HOST.test(text)) return hostTimeZone();
  const minutes = offsetMinutes(text);
  if (minutes !== undefined && Math.abs(minutes) <= MAX_OFFSET_MINUTES) return offsetZone(minutes);
  if (minutes !== undefined || /^(UTC)?[+-][\d:]+$/i.test(text)) {
    throw badZone(value, 'is not an offset from -14:30 to +14:30');
  }
  if (ABBREVIATION.test(text)) throw badZone(value, 'is an abbreviation, which can mean several zones');
  const name = canonicalName(text);
  if (name === null) throw badZone(value, 'is not a known zone');
  return name;
}

/** How to show a zone: as it was typed if that is another name for it, such as `Asia/Kolkata` for `Asia/Calcutta`. */
export function spellingOf(value: unknown, resolved: string): string {
  if (meansHostZone(value)) return resolved === host().name ? host().spelling : resolved;
  const text = String(value).trim();
  return /^[+-]/.test(text) || text.toLowerCase() === resolved.toLowerCase() ? resolved : text;
}

interface HostZone {
  variable?: string;
  name: string;
  spelling: string;
  warning?: string;
}

let hostZone: HostZone | undefined;

function host(): HostZone {
  const variable = process.env.TZ;
  if (!hostZone || hostZone.variable !== variable) hostZone = readHostZone(variable);
  return hostZone;
}

function readHostZone(variable: string | undefined): HostZone {
  // For a `TZ` that is not a zone's name, Intl may give no usable name, and `Date` then keeps one offset all year.
  const reported = new Intl.DateTimeFormat().resolvedOptions().timeZone as string | undefined;
  const minutes = -new Date().getTimezoneOffset();
  const isStorable = Math.abs(minutes) <= MAX_OFFSET_MINUTES;
  const offset = minutes === 0 || !isStorable ? 'UTC' : offsetZone(minutes);
  const name = reported && canonicalName(reported) ? reported : offset;
  const asked = variable?.replace(/^:?(posix\/)?/, '') ?? '';
  const isNamed = canonicalName(asked) === name;
  const warning =
    asked === '' || isNamed || (isStorable && WHOLE_HOURS_TZ.test(asked))
      ? undefined
      : `TZ is ${quote(variable)}, which Node does not know as a zone, so schedules with no timeZone follow ` +
        `${name}. Set timeZone on them, or set TZ to a name such as "Europe/Berlin".`;
  return { variable, name, spelling: isNamed && asked.includes('/') ? asked : name, warning };
}

/** The zone that `Date` follows here, and so plain `@Cron`. */
export function hostTimeZone(): string {
  return host().name;
}

/** Set if that may not be the zone that the host was meant to have. */
export function hostZoneWarning(): string | undefined {
  return host().warning;
}

/** Minutes east of UTC for an offset, and `undefined` for a name. */
export function offsetMinutes(zone: string): number | undefined {
  const [, sign, hours, minutes = 0] = OFFSET.exec(zone) ?? [];
  return sign ? (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) : undefined;
}

export function offsetZone(minutes: number): string {
  const parts = [Math.floor(Math.abs(minutes) / 60), Math.abs(minutes) % 60];
  return (minutes < 0 ? '-' : '+') + parts.map((part) => String(part).padStart(2, '0')).join(':');
}

/** For a resolved zone, how many milliseconds its clocks are ahead of UTC at an instant. */
export function offsetsOf(zone: string): (time: number) => number {
  const fixed = zone === 'UTC' ? 0 : offsetMinutes(zone);
  if (fixed !== undefined) return () => fixed * 60_000;
  const formatter = formatterFor(zone);
  if (!formatter) throw badZone(zone, 'is not a known zone');
  return (time) => {
    // The text has `GMT+05:30`, with seconds in the distant past, or a bare `GMT`.
    const [, sign, hours = 0, minutes = 0, seconds = 0] = /GMT(?:(.)(\d\d):(\d\d)(?::(\d\d))?)?/.exec(
      formatter.format(time),
    )!;
    return (
      (sign === '+' || !sign ? 1000 : -1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds))
    );
  };
}

function badZone(value: unknown, problem: string): TaskLockError {
  return new TaskLockError(
    'INVALID_SCHEDULE',
    `The time zone ${quote(value)} ${problem}. Use a name such as "Asia/Shanghai" or an offset such as "+05:30".`,
  );
}
