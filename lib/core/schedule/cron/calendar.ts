// The days on which an expression fires. A day is a number, counted from 1970-01-01.
import { Cron } from 'croner';
import { DAY_MS } from '../../options/values.js';
import { CRONER_OPTIONS, type Expression } from './expression.js';
import { memoize } from './memo.js';

/** The rarest day that can be named, 29 February on a given weekday, comes at least every 40 years. */
const SEARCHED_MONTHS = 41 * 12;

interface Month {
  first: number;
  length: number;
  /** Those that match, counted from `first`. */
  days: number[];
}

/**
 * For the two day fields, the matching days of a month. They depend only on its length and its first weekday, so
 * croner is asked at most 28 times.
 */
const daysByShape = memoize((dayFields) => {
  const shapes = new Map<string, number[]>();
  return (first: number, length: number): number[] => {
    const shape = `${length} ${first % 7}`;
    let days = shapes.get(shape);
    if (!days) {
      // Not kept, because a pattern takes 80 KB.
      const pattern = new Cron(`* * * ${dayFields}`, { ...CRONER_OPTIONS, utcOffset: 0 });
      days = [...Array(length).keys()].filter((day) => pattern.match(new Date((first + day) * DAY_MS)));
      shapes.set(shape, days);
    }
    return days;
  };
});

export class Calendar {
  private readonly months: number[];
  private readonly daysOf: (first: number, length: number) => number[];
  private latest: Month = { first: 0, length: 0, days: [] };

  constructor({ fields }: Expression) {
    this.months = fields.month.values;
    this.daysOf = daysByShape(`${fields.day.text} * ${fields.weekday.text}`);
  }

  /** The first matching day from `day` on, or with a `direction` of -1 the last up to it. Infinite if there is none. */
  nearest(day: number, direction: 1 | -1): number {
    for (let searched = 0; searched < SEARCHED_MONTHS; searched++) {
      const { first, length, days } = this.monthOf(day);
      const from = day - first;
      const found = direction > 0 ? days.find((each) => each >= from) : days.findLast((each) => each <= from);
      if (found !== undefined) return first + found;
      day = direction > 0 ? first + length : first - 1;
    }
    return direction * Infinity;
  }

  /** How many days match from `start` up to, but not including, `end`. */
  count(start: number, end: number): number {
    let count = 0;
    for (let day = start; day < end;) {
      const { first, length, days } = this.monthOf(day);
      const isWhole = first >= start && first + length <= end;
      count += (isWhole ? days : days.filter((each) => first + each >= start && first + each < end)).length;
      day = first + length;
    }
    return count;
  }

  private monthOf(day: number): Month {
    if (day >= this.latest.first && day < this.latest.first + this.latest.length) return this.latest;
    const date = new Date(day * DAY_MS);
    const month = date.getUTCMonth() + 1;
    const first = day - date.getUTCDate() + 1;
    const length = date.setUTCMonth(month, 1) / DAY_MS - first;
    const days = this.months.includes(month) ? this.daysOf(first, length) : [];
    return (this.latest = { first, length, days });
  }
}
