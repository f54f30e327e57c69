import type { Clock } from '../../core/clock.js';
import {
  type Backend,
  type Bound,
  boundAt,
  type Commit,
  type Found,
  type Item,
  type Range,
  type Scan,
  type Write,
} from '../compare-and-set/backend.js';

const NOT_ASCII = /[\u0080-\uffff]/;

/** One character for each byte of the text in UTF-8, so that `<` compares as a server does. */
const toBytes = (text: string): string =>
  NOT_ASCII.test(text) ? Buffer.from(text).toString('latin1') : text;
const toText = (bytes: string): string =>
  NOT_ASCII.test(bytes) ? Buffer.from(bytes, 'latin1').toString() : bytes;

/** The plainest backend. It answers at once, and sets no timer. */
export class MemoryBackend implements Backend {
  readonly hasInbox = true;
  private readonly items = new Map<string, Item & { index: string[] }>();
  /** Sorted, and as bytes. */
  private readonly index: string[] = [];

  constructor(private readonly clock: Pick<Clock, 'now'>) {}

  read(ids: string[]): Found<Item | undefined> {
    return { now: this.now(), results: ids.map((id) => this.items.get(id)) };
  }

  commit(commits: Commit[]): boolean[] {
    return commits.map(({ version, expected, writes }) => {
      if (expected.some((item) => this.items.get(item.id)?.version !== item.version)) return false;
      for (const write of writes) this.write(write, version);
      return true;
    });
  }

  scan(scans: Scan[]): Found<string[]> {
    const now = this.now();
    const results = scans.map(({ from, before, limit = Infinity, offset = 0, backwards }) => {
      const [start, end] = [this.placeOf(from, now), this.placeOf(before, now)];
      const size = Math.min(limit, end - start - offset);
      if (size <= 0) return [];
      const first = backwards ? end - offset - size : start + offset;
      const found = this.index.slice(first, first + size).map(toText);
      return backwards ? found.reverse() : found;
    });
    return { now, results };
  }

  count(ranges: Range[]): number[] {
    const now = this.now();
    return ranges.map(({ from, before }) => Math.max(0, this.placeOf(before, now) - this.placeOf(from, now)));
  }

  close(): void {
    // The data outlives the app, as a server's would.
  }

  private now(): number {
    return Math.floor(this.clock.now());
  }

  private write({ id, value, index = [], ifLower }: Write, version: string): void {
    const item = this.items.get(id);
    if (ifLower && item && Number(item.value) <= Number(value))
      return void this.items.set(id, { ...item, version });
    const before = item?.index ?? [];
    const after = value === undefined ? [] : index.map(toBytes);
    for (const entry of before) if (!after.includes(entry)) this.index.splice(this.search(entry), 1);
    for (const entry of after) if (!before.includes(entry)) this.index.splice(this.search(entry), 0, entry);
    if (value === undefined) this.items.delete(id);
    else this.items.set(id, { version, value, index: after });
  }

  private placeOf(bound: Bound, now: number): number {
    return this.search(toBytes(boundAt(bound, now)));
  }

  /** How many entries sort before these bytes. */
  private search(bytes: string): number {
    let [low, high] = [0, this.index.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.index[middle]! < bytes) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
