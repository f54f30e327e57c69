import type { Clock } from '../../core/clock.js';

/** The one seam for `lib/testing`. Its manual clock carries a probe under this symbol, and no other clock does. */
export const TEST_PROBE: unique symbol = Symbol.for('nestjs-task-lock:test-probe');

export interface TestProbe {
  /** Called as a job starts, so that the clock can wait for its real I/O. `ended` never rejects. */
  onRun(run: object, ended: Promise<unknown>): void;
  /**
   * For how long in total the manual clock has held heartbeats back, which it does to cross long spans quickly. That
   * time must not count as a missed heartbeat.
   */
  restedMs(): number;
}

export function probeOf(clock: Clock): TestProbe | undefined {
  return (clock as { [TEST_PROBE]?: TestProbe })[TEST_PROBE];
}
