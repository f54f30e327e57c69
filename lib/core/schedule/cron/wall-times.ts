// The wall-clock times that an expression names, before any zone comes in. A wall time is the instant, in
// milliseconds, at which a clock in UTC would show it.
import { DAY_MS } from '../../options/values.js';
import { Calendar } from './calendar.js';
import type { Expression } from './expression.js';

export const HOUR_MS = 3_600_000;
export const MINUTE_MS = 60_000;

export class WallTimes {
  readonly isAllDay: boolean;
  private readonly calendar: Calendar;
  private readonly hours: number[];
  private readonly minutes: number[];
  private readonly seconds: number[];
  private readonly perHour: number;
  private readonly perDay: number;
  /** The minutes are a step or a range, and not a list of times. */
  private readonly repeatsWithinHour: boolean;

  constructor(expression: Expression) {
    const { hour, minute, second } = expression.fields;
    this.calendar = new Calendar(expression);
    this.hours = hour.values;
    this.isAllDay = this.hours.length === 24;
    this.minutes = minute.values;
    this.seconds = second.values;
    this.perHour = this.minutes.length * this.seconds.length;
    this.perDay = this.hours.length * this.perHour;
    this.repeatsWithinHour = this.minutes.length > 1 && /[^\d,]/.test(minute.text);
  }

  /** The first from `wall` on, or `Infinity`. */
  from(wall: number): number {
    const today = Math.floor(wall / DAY_MS);
    const passed = this.countInDay(wall - today * DAY_MS);
    const day = this.calendar.nearest(passed < this.perDay ? today : today + 1, 1);
    return day * DAY_MS + this.timeOfDay(day === today ? passed : 0);
  }

  /** The last before `wall`, or `-Infinity`. */
  before(wall: number): number {
    const today = Math.floor(wall / DAY_MS);
    const passed = this.countInDay(wall - today * DAY_MS);
    const day = this.calendar.nearest(passed > 0 ? today : today - 1, -1);
    return day * DAY_MS + this.timeOfDay((day === today ? passed : this.perDay) - 1);
  }

  /** How many there are from `start` up to, but not including, `end`. */
  count(start: number, end: number): number {
    if (end <= start) return 0;
    const [startDay, endDay] = [Math.floor(start / DAY_MS), Math.floor(end / DAY_MS)];
    const passedOn = (day: number, wall: number): number =>
      this.calendar.count(day, day + 1) * this.countInDay(wall - day * DAY_MS);
    return (
      this.calendar.count(startDay, endDay) * this.perDay + passedOn(endDay, end) - passedOn(startDay, start)
    );
  }

  /** Whether the job is repeating at `wall` and goes on after `lengthMs`, rather than set for fixed times. */
  hasRhythmAt(wall: number, lengthMs: number): boolean {
    if (this.isAllDay) return true;
    const hour = new Date(wall).getUTCHours();
    const later = (hour + Math.ceil(lengthMs / HOUR_MS)) % 24;
    return this.repeatsWithinHour && this.hours.includes(hour) && this.hours.includes(later);
  }

  /** How many of a day's times come before `ms` into it. */
  private countInDay(ms: number): number {
    const { hours, minutes, seconds } = this;
    const [hour, minute] = [Math.floor(ms / HOUR_MS), Math.floor((ms % HOUR_MS) / MINUTE_MS)];
    const hoursPassed = countBelow(hours, hour);
    if (hours[hoursPassed] !== hour) return hoursPassed * this.perHour;
    const minutesPassed = countBelow(minutes, minute);
    const secondsPassed =
      minutes[minutesPassed] === minute ? countBelow(seconds, (ms % MINUTE_MS) / 1000) : 0;
    return hoursPassed * this.perHour + minutesPassed * seconds.length + secondsPassed;
  }

  /** A day's time with this index. */
  private timeOfDay(index: number): number {
    const { hours, minutes, seconds, perHour } = this;
    return (
      hours[Math.floor(index / perHour)]! * HOUR_MS +
      minutes[Math.floor((index % perHour) / seconds.length)]! * MINUTE_MS +
      seconds[index % seconds.length]! * 1000
    );
  }
}

export function countBelow(sorted: number[], limit: number): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle]! < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}
