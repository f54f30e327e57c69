// A zone as spans of time with one offset each. Asking Intl is slow, so each span is worked out once.
import { offsetsOf } from '../time-zone.js';
import { DAY_MS } from '../../options/values.js';
import { memoize } from './memo.js';

/** No zone has changed its clocks twice within this time, so equal offsets at both ends mean no change. */
const BLOCK_MS = 6 * DAY_MS;

export interface ClockChange {
  at: number;
  /** How far the clocks go forward. Negative if they go back. */
  shift: number;
}

/** From `start` up to, but not including, `end`. */
export interface Span {
  start: number;
  end: number;
  offset: number;
  /** Set for as long after a change as the clocks moved: the repeated hour, or the one after a skipped hour. */
  change?: ClockChange;
}

export class Zone {
  readonly offsetAt: (time: number) => number;
  private readonly offsets = new Map<number, number>();
  private readonly changes = new Map<number, ClockChange>();
  private readonly blocks = new Map<number, Span[]>();

  constructor(name: string) {
    this.offsetAt = offsetsOf(name);
  }

  spanAt(time: number): Span {
    const block = Math.floor(time / BLOCK_MS);
    let spans = this.blocks.get(block);
    if (!spans) this.blocks.set(block, (spans = this.spansOf(block)));
    return spans.find(({ end }) => time < end)!;
  }

  private spansOf(block: number): Span[] {
    const [first, last] = [block * BLOCK_MS, (block + 1) * BLOCK_MS];
    const own = this.changeIn(block);
    const changes = [this.changeIn(block - 1), own].filter((change) => change !== undefined);
    const endOf = ({ at, shift }: ClockChange): number => at + Math.abs(shift);
    const cuts = changes.flatMap((change) => [change.at, endOf(change)]);
    const starts = [first, ...cuts.filter((cut) => cut > first && cut < last)];
    return starts.map((start, index) => ({
      start,
      end: starts[index + 1] ?? last,
      offset: this.offsetAtStartOf(own && start >= own.at ? block + 1 : block),
      change: changes.find((change) => start >= change.at && start < endOf(change)),
    }));
  }

  private changeIn(block: number): ClockChange | undefined {
    const offset = this.offsetAtStartOf(block);
    const shift = this.offsetAtStartOf(block + 1) - offset;
    if (shift !== 0 && !this.changes.has(block)) {
      let [before, at] = [block * BLOCK_MS, (block + 1) * BLOCK_MS];
      while (at - before > 1000) {
        const middle = before + Math.floor((at - before) / 2000) * 1000;
        if (this.offsetAt(middle) === offset) before = middle;
        else at = middle;
      }
      this.changes.set(block, { at, shift });
    }
    return this.changes.get(block);
  }

  private offsetAtStartOf(block: number): number {
    let offset = this.offsets.get(block);
    if (offset === undefined) this.offsets.set(block, (offset = this.offsetAt(block * BLOCK_MS)));
    return offset;
  }
}

export const zoneNamed = memoize((name) => new Zone(name));
