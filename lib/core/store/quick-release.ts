// A holder knows the row that it last wrote. So a store may decide a release without reading the row first, and send
// it as one conditional write. If that lands, it is as if the row had been locked from the estimated time on.
import { fenceTokens } from '../row/fences.js';
import { StoreClock } from './store-clock.js';
import type { TaskRow } from '../row/task-row.js';
import type { Decide, RowWrite } from './task-store.js';

/** How far the estimated time may be behind the store's clock when the write lands. */
export const QUICK_RELEASE_LAG_MS = 100;
/** Others' runs, and runs that end as part of a batch, are not forgotten one by one. */
const ROWS_REMEMBERED = 1000;

/** The write may land only on exactly this `row`, while that is not locked, and from `now` to before `until`. */
export interface QuickRelease {
  row: TaskRow;
  write: RowWrite;
  /** The estimate of the store's time that it was decided on. */
  now: number;
  until: number;
}

interface HeldRow {
  row: TaskRow;
  clock: StoreClock;
}

/** The rows that one connection left with a holder. Each is only ever a guess, which the server checks in full. */
export class HeldRows {
  /** Oldest first. */
  private readonly held = new Map<string, HeldRow>();

  constructor(private readonly monotonic: () => number) {}

  /** Gives a `decide` that also remembers what it wrote. */
  remembering(decide: Decide): Decide {
    return (row, now) => {
      const { held } = this;
      const { key } = row;
      const clock = new StoreClock(this.monotonic);
      clock.observe(now);
      const write = decide(row, now);
      if (write) held.delete(key);
      if (write && write !== 'delete' && write.state.holder) {
        const { controls, state } = write;
        held.set(key, { row: { key, controls, applied: controls, state }, clock });
        if (held.size > ROWS_REMEMBERED) held.delete(held.keys().next().value!);
      }
      return write;
    };
  }

  /** `undefined` if the release needs the row lock. A row is good for one try. */
  decideRelease(key: string, decide: Decide): QuickRelease | undefined {
    const held = this.held.get(key);
    if (!held) return undefined;
    this.held.delete(key);
    const { row } = held;
    const now = Math.floor(held.clock.now());
    const write = decide(row, now);
    if (!write || write === 'delete' || !onlyEndsRun(row, write)) return undefined;
    // From the lease's end or the next tick on, the decision would be another.
    const until = Math.min(
      now + QUICK_RELEASE_LAG_MS,
      row.state.holder!.leaseUntil,
      row.state.nextTickAt ?? Infinity,
      write.state.nextTickAt ?? Infinity,
    );
    return now < until ? { row, write, now, until } : undefined;
  }
}

function onlyEndsRun({ key, state }: TaskRow, write: RowWrite): boolean {
  // A shard's lease ends before the holder's, by which the write is timed.
  if (state.sharded) return false;
  // A group's place is a row of its own.
  if (write.calls) return false;
  // The fence is a row of its own, which a commit may have locked.
  if (write.state.holder || fenceTokens(key, state).size > 0) return false;
  return write.entries.every(({ kind, id }) => kind === 'run' && id === state.holder!.runId);
}
