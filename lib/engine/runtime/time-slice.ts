import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Clock } from '../../core/clock.js';

const SLICE_MS = 15;

/** Cuts long work into slices, between which renewals and the app's own requests get the event loop. */
export class TimeSlice {
  private endsAt: number;

  constructor(private readonly clock: Clock) {
    this.endsAt = clock.monotonic() + SLICE_MS;
  }

  get isOver(): boolean {
    return this.clock.monotonic() >= this.endsAt;
  }

  /**
   * Lets the event loop turn. Awaiting the store does not do that, because SQLite and the memory store answer at once.
   */
  async next(): Promise<void> {
    await nextTurn();
    this.endsAt = this.clock.monotonic() + SLICE_MS;
  }
}
