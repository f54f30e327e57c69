// An expression's wall times, as instants in a zone. This is where the rules for clock changes are.
import { TaskLockError } from '../../task-lock.error.js';
import { quote } from '../../text.js';
import { DAY_MS } from '../../options/values.js';
import { readExpression } from './expression.js';
import { memoize } from './memo.js';
import { countBelow, MINUTE_MS, WallTimes } from './wall-times.js';
import { type ClockChange, type Span, type Zone, zoneNamed } from './zone.js';

/** A wall time and the instant of its tick are never this far apart. */
const MARGIN_MS = 2 * DAY_MS;
/** Further back, a count leaves out the clock changes, because finding them takes time. */
const EXACTLY_COUNTED_MS = 180 * DAY_MS;
const NONE: number[] = [];

const ticksByZone = memoize((cron) => {
  const expression = readExpression(cron);
  if (!expression)
    throw new TaskLockError('INVALID_SCHEDULE', `The cron expression ${quote(cron)} is not valid.`);
  const times = new WallTimes(expression);
  return memoize((timeZone) => new CronTicks(times, zoneNamed(timeZone)));
});

export function cronTicks({ cron, timeZone }: { cron: string; timeZone: string }): CronTicks {
  return ticksByZone(cron)(timeZone);
}

export class CronTicks {
  private latestMadeUp?: { change: ClockChange; ticks: number[] };
  /** No tick lies between these two. The many tasks that share an expression all ask about the same time. */
  private latestFound = { after: 0, tick: 0 };

  constructor(
    private readonly times: WallTimes,
    private readonly zone: Zone,
  ) {}

  /** The first tick after `time`, or `Infinity`. */
  after(time: number): number {
    const { after, tick } = this.latestFound;
    if (!(time >= after && time < tick)) this.latestFound = { after: time, tick: this.findAfter(time) };
    return this.latestFound.tick;
  }

  private findAfter(time: number): number {
    for (let from = Math.floor(time) + 1; from < Infinity;) {
      const span = this.zone.spanAt(from);
      const madeUp = this.madeUpIn(span);
      const onTime = this.isSilent(span) ? Infinity : this.times.from(from + span.offset) - span.offset;
      const tick = Math.min(onTime, madeUp[countBelow(madeUp, from)] ?? Infinity);
      if (tick < span.end) return tick;
      from = Math.max(span.end, this.times.from(span.end - MARGIN_MS) - MARGIN_MS);
    }
    return Infinity;
  }

  /** The last tick before `time`, or `-Infinity`. */
  before(time: number): number {
    for (let end = Math.ceil(time); end > -Infinity;) {
      const span = this.zone.spanAt(end - 1);
      const madeUp = this.madeUpIn(span);
      const onTime = this.isSilent(span) ? -Infinity : this.times.before(end + span.offset) - span.offset;
      const tick = Math.max(onTime, madeUp[countBelow(madeUp, end) - 1] ?? -Infinity);
      if (tick >= span.start) return tick;
      end = Math.min(span.start, this.times.before(span.start + MARGIN_MS) + MARGIN_MS);
    }
    return -Infinity;
  }

  /** How many ticks there are from `start` up to, but not including, `end`. */
  count(start: number, end: number): number {
    let from = Math.max(start, end - EXACTLY_COUNTED_MS);
    const { offset } = this.zone.spanAt(from);
    // A job that runs all day goes by the time that has passed, and any other by the clock.
    const startOffset = this.times.isAllDay ? offset : this.zone.spanAt(start).offset;
    let count = this.times.count(start + startOffset, from + offset);
    while (from < end) {
      const span = this.zone.spanAt(from);
      const to = Math.min(end, span.end);
      const madeUp = this.madeUpIn(span);
      if (!this.isSilent(span)) count += this.times.count(from + span.offset, to + span.offset);
      count += countBelow(madeUp, to) - countBelow(madeUp, from);
      from = to;
    }
    return count;
  }

  /** When an hour repeats, a job at fixed times has run in its first pass. */
  private isSilent({ change, offset }: Span): boolean {
    return (
      change !== undefined && change.shift < 0 && !this.times.hasRhythmAt(change.at + offset, -change.shift)
    );
  }

  private madeUpIn({ change, offset }: Span): number[] {
    if (!change || change.shift < 0) return NONE;
    if (this.latestMadeUp?.change !== change)
      this.latestMadeUp = { change, ticks: this.makeUp(change, offset) };
    return this.latestMadeUp.ticks;
  }

  /**
   * The ticks that stand for the times which the clocks skipped. Each comes when it would have without the change,
   * unless the job has a tick then anyway. The first comes where plain `@Cron` puts it, which is in the first
   * minute after the change, except in zones that have the new offset in January.
   */
  private makeUp({ at, shift }: ClockChange, offset: number): number[] {
    const { times } = this;
    const gapEnd = at + offset;
    const first = times.from(gapEnd - shift);
    if (first >= gapEnd) return NONE;
    const isFree = (tick: number): boolean => times.from(tick + offset) !== tick + offset;
    const unmoved = (wall: number): number => wall + shift - offset;
    // A job with a rhythm needs none, unless the clocks moved by part of its beat.
    if (times.hasRhythmAt(gapEnd - shift, shift)) return [unmoved(first)].filter(isFree);

    const isSouthern = this.zone.offsetAt(Date.UTC(new Date(at).getUTCFullYear(), 0) - offset) === offset;
    const atOnce = at + (first % MINUTE_MS);
    const places = isSouthern ? [unmoved(first), atOnce] : [atOnce, unmoved(first)];
    const ticks = places.filter(isFree).slice(0, 1);
    for (let wall = times.from(first + 1); wall < gapEnd; wall = times.from(wall + 1)) {
      if (isFree(unmoved(wall))) ticks.push(unmoved(wall));
    }
    return ticks;
  }
}
