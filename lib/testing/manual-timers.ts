import type { CancelTimer } from '../core/clock.js';

/** Longer than a default lease, which is how long instances may need to agree on a task's declaration. */
const ATTENTIVE_MS = 120_000;

interface Timer {
  setAt: number;
  dueAt: number;
  routine: boolean;
  callback(): void;
}

/**
 * The timers of a manual clock. A week has 600,000 polls that find nothing, so routine timers rest: once one has
 * had a round since the last thing that happened, it fires only when the clock next stops for another reason.
 */
export class ManualTimers {
  /** For how long in all some routine timer has been overdue. */
  restedMs = 0;
  /** In the order in which they were set. */
  private readonly timers = new Set<Timer>();
  private attentiveUntil = -Infinity;
  private lastEventAt = -Infinity;
  private storeWakesAt = Infinity;

  add(timer: Timer): CancelTimer {
    this.timers.add(timer);
    return () => void this.timers.delete(timer);
  }

  /** The test may have done anything since the clock last moved, so no timer rests for a while. */
  beAttentive(now: number): void {
    this.lastEventAt = now;
    this.attentiveUntil = now + ATTENTIVE_MS;
  }

  /** A poll would find something at that time. */
  stopAt(time: number): void {
    this.storeWakesAt = Math.min(this.storeWakesAt, time);
  }

  /** How far the clock can move from `now` towards `target` without passing anything that matters. */
  step(now: number, target: number): number {
    let stop = Math.min(target, this.storeWakesAt);
    let firstDueAt = Infinity;
    for (const { setAt, dueAt, routine } of this.timers) {
      const rests = routine && setAt > this.lastEventAt && dueAt > this.attentiveUntil;
      if (!rests) stop = Math.min(stop, dueAt);
      firstDueAt = Math.min(firstDueAt, dueAt);
    }
    this.restedMs += Math.max(0, stop - Math.max(now, firstDueAt));
    return Math.max(now, stop);
  }

  /** Fires all routine timers that are due, or else the first other one. Says whether there was any. */
  fireDue(now: number): boolean {
    if (this.storeWakesAt <= now) this.storeWakesAt = Infinity;
    const due = [...this.timers].filter(({ dueAt }) => dueAt <= now);
    const routines = due.filter(({ routine }) => routine);
    if (routines.length === 0 && due.length > 0) this.lastEventAt = now;
    for (const timer of routines.length > 0 ? routines : due.slice(0, 1)) {
      if (this.timers.delete(timer)) timer.callback();
    }
    return due.length > 0;
  }
}
