import { types } from 'node:util';
import { invalidOption } from './values.js';

export const LAST_DATE = Date.UTC(9999, 11, 31);
/** For the refusal of a time. */
export const DATE_RANGE = 'from 1970-01-01T00:00:00Z to 9999-12-31T00:00:00Z';
/** A time without a zone would mean another instant on each host. */
const ISO_INSTANT = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/i;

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
