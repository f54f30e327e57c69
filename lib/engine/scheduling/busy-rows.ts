import type { WakeTimes } from '../../core/row/row-index.js';
import type { Runtime } from '../runtime/runtime.js';
import { stayedLocked } from '../store/request-queue.js';

const FIRST_PAUSE_MS = 20;

interface Streak {
  since: number;
  pausedMs: number;
  /** As the last poll showed them. */
  times?: WakeTimes;
}

/** Rows that were locked at each of our claims. Tells one that is stuck from one that others keep winning. */
export class BusyRows {
  private readonly streaks = new Map<string, Streak>();

  constructor(private readonly runtime: Runtime) {}

  /** Returns how long to pause before the next claim. */
  noteBusy(key: string): number {
    const { runtime } = this;
    const { pollMs, deadlineMs } = runtime.settings;
    const now = runtime.clock.monotonic();
    const { since = now, pausedMs = 0, times } = this.streaks.get(key) ?? {};
    const pauseMs = Math.min(FIRST_PAUSE_MS + pausedMs, pollMs);
    this.streaks.set(key, { since, pausedMs: pausedMs + pauseMs, times });
    // No instance keeps a row for longer than a deadline. Time alone is no proof, since our event loop may be blocked.
    if (now - since > 2 * deadlineMs && pausedMs > deadlineMs)
      runtime.reportStoreError(stayedLocked(runtime, key));
    return pauseMs;
  }

  noteFree(key: string): void {
    this.streaks.delete(key);
  }

  /** Another instance is at work on a row that is no longer due, or whose times move, as they do with each shard. */
  notePolled(row: WakeTimes & { key: string }, now: number): void {
    const streak = this.streaks.get(row.key);
    if (!streak) return;
    const { wakeAt, tidyAt } = streak.times ?? row;
    const hasMoved = row.wakeAt !== wakeAt || row.tidyAt !== tidyAt;
    if (hasMoved || (row.wakeAt ?? Infinity) > now) this.streaks.delete(row.key);
    else streak.times = row;
  }
}
