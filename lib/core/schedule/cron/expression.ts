// What an expression means. Two libraries read it: `cron`, which is behind plain `@Cron`, has the last word on every
// field that it can read, and croner reads the rest (`?`, `L`, `W`, `#`). An expression is stored in a portable form,
// which both read alike, so that two spellings of one schedule compare as equal.
import { CronTime } from 'cron';
import { CronPattern } from 'croner';
import { memoize } from './memo.js';

/** `plain` and `croner` are each library's name for the field. */
export const FIELDS = [
  { name: 'second', min: 0, max: 59, plain: 'second', croner: 'second' },
  { name: 'minute', min: 0, max: 59, plain: 'minute', croner: 'minute' },
  { name: 'hour', min: 0, max: 23, plain: 'hour', croner: 'hour' },
  { name: 'day', min: 1, max: 31, plain: 'dayOfMonth', croner: 'day' },
  { name: 'month', min: 1, max: 12, plain: 'month', croner: 'month' },
  { name: 'weekday', min: 0, max: 6, plain: 'dayOfWeek', croner: 'dayOfWeek' },
] as const;
export type Field = (typeof FIELDS)[number];

export const CRONER_OPTIONS = { sloppyRanges: true, mode: '5-or-6-parts' } as const;
const DAY = FIELDS[3];
export const WEEKDAY = FIELDS[5];
const MONTH_LENGTHS = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

export interface Reading {
  /** The field in its portable form. */
  text: string;
  /** In order, and without the days that depend on the month, such as `L`. */
  values: number[];
}

export type Fields<Each> = Record<Field['name'], Each>;

/** The texts of five or six fields, by name. */
export function splitFields(expression: string): Fields<string> {
  const texts = expression.split(' ');
  if (texts.length === 5) texts.unshift('0');
  return Object.fromEntries(FIELDS.map(({ name }, index) => [name, texts[index]])) as Fields<string>;
}

const readers = new Map(FIELDS.map((field) => [field, memoize((text) => compareReadings(field, text))]));

/** `null` if neither library can read it. */
export function readField(field: Field, text: string): Reading | null {
  return readers.get(field)!(text);
}

function compareReadings(field: Field, text: string): Reading | null {
  const alone = FIELDS.map((each) => (each === field ? text : '1')).join(' ');
  const plain = attempt(() => plainValues(new CronTime(alone, null, 0), field));
  const croner = attempt(() => cronerValues(new CronPattern(alone, undefined, CRONER_OPTIONS), field));
  if (plain) return { text: String(plain) === String(croner) ? text : listOf(field, plain), values: plain };
  return croner ? { text, values: croner } : null;
}

/**
 * Not from `toJSON()`, which gives `*` for a field that lacks only its last value. This and `cronerValues` read what
 * the libraries do not document, so `library-check.ts` checks them.
 */
export function plainValues(time: CronTime, field: Field): number[] {
  return Object.keys(Reflect.get(time, field.plain) as object).map(Number);
}

export function cronerValues(pattern: CronPattern, field: Field): number[] {
  // A weekday is a mask of the weeks of the month, which is this for all of them.
  const always = field === WEEKDAY ? 63 : 1;
  return pattern[field.croner].flatMap((mark, index) => (mark === always ? [index + field.min] : []));
}

function coversAll({ min, max }: Field, values: number[]): boolean {
  return values.length > max - min;
}

function listOf(field: Field, values: number[]): string {
  return coversAll(field, values) ? '*' : values.join(',');
}

function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export interface Expression {
  /** As it was given, unless croner would misread that. */
  portable: string;
  fields: Fields<Reading>;
}

/** Takes fields that are one space apart, or a name such as `@daily`. `null` if it is not valid. */
export const readExpression = memoize((text): Expression | null => {
  if (text.startsWith('@')) return readPreset(text);
  const count = text.split(' ').length;
  if (count !== 5 && count !== 6) return null;
  const texts = splitFields(text);
  const fields = {} as Fields<Reading>;
  for (const field of FIELDS) {
    const reading = readField(field, texts[field.name]);
    if (!reading) return null;
    fields[field.name] = reading;
  }
  // With two day fields either may match. To `cron`, one that covers its whole range is `*` and does not count.
  const [whole, other] = coversAll(DAY, fields.day.values) ? [DAY, WEEKDAY] : [WEEKDAY, DAY];
  const { values } = fields[whole.name];
  const isMisread = coversAll(whole, values) && !coversAll(other, fields[other.name].values);
  if (isMisread && texts[whole.name] !== '?' && !isDayImpossible(fields)) {
    fields[whole.name] = { text: '*', values };
  }
  const portable = FIELDS.slice(-count).map(({ name }) => fields[name].text);
  return { portable: portable.join(' '), fields };
});

/**
 * Such as 30 February. `cron` finds no tick then, so with a weekday field of `0-6` croner's reading stands, under
 * which the app still boots.
 */
export function isDayImpossible({ day, month, weekday }: Fields<Reading>): boolean {
  const nearestWeekdays = day.text.match(/\d+(?=w)/gi) ?? [];
  const firstDay = Math.min(...day.values, ...nearestWeekdays.map(Number));
  const isTooLate = (each: number): boolean => firstDay > MONTH_LENGTHS[each - 1]!;
  return coversAll(WEEKDAY, weekday.values) && !/l/i.test(day.text) && month.values.every(isTooLate);
}

function readPreset(name: string): Expression | null {
  if (name.includes(' ')) return null;
  const known = attempt(() => new CronPattern(name, undefined, CRONER_OPTIONS).pattern);
  if (known) return { fields: readExpression(known)!.fields, portable: name };
  const time = attempt(() => new CronTime(name, null, 0));
  return time
    ? readExpression(FIELDS.map((field) => listOf(field, plainValues(time, field))).join(' '))
    : null;
}

/** The expression with the same meaning that any reader of cron gets right. One that is not valid stays as it is. */
export function portableCron(text: string): string {
  return readExpression(text)?.portable ?? text;
}
