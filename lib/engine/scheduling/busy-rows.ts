import type { WakeTimes } from '../../core/row/row-index.js';
import type { Runtime } from '../runtime/runtime.js';
import { stayedLocked } from '../store/request-queue.js';

const FIRST_PAUSE_MS = 20;

interface Streak {
  since: number;
  pausedMs: number;
  /** The row's wake times, as the last poll showed them. */
  times?: WakeTimes;
}

/**
 * Tracks the rows that were locked each time this instance tried to claim them. A row that stays locked, as by a
 * transaction that was left open, is reported. A row that other instances merely keep winning is not.
 */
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
    // No instance locks a row for longer than a deadline, so after two something else has locked it. The pauses between
    // our tries must also add up to a deadline, because the time may have passed while our event loop was blocked.
    if (now - since > 2 * deadlineMs && pausedMs > deadlineMs)
      runtime.reportStoreError(stayedLocked(runtime, key));
    return pauseMs;
  }

  noteFree(key: string): void {
    this.streaks.delete(key);
  }

  /**
   * Forgets that a row was locked if the poll shows that another instance is working on it: the row is no longer due,
   * or its wake times have moved, as they do with each shard.
   */
  notePolled(row: WakeTimes & { key: string }, now: number): void {
    const streak = this.streaks.get(row.key);
    if (!streak) return;
    const { wakeAt, tidyAt } = streak.times ?? row;
    const hasMoved = row.wakeAt !== wakeAt || row.tidyAt !== tidyAt;
    if (hasMoved || (row.wakeAt ?? Infinity) > now) this.streaks.delete(row.key);
    else streak.times = row;
  }
}
