// From node:timers and not the globals, which a test's fake timers replace.
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { types } from 'node:util';
import type { CancelTimer, Clock, TimerKind } from '../core/clock.js';
import { TaskLockError } from '../core/task-lock.error.js';
import { DATE_RANGE, LAST_DATE } from '../core/options/instant.js';
import { invalidOption, readDuration, readFields } from '../core/options/values.js';
import { TEST_PROBE, type TestProbe } from '../engine/runtime/test-probe.js';
import { ManualTimers } from './manual-timers.js';
import { RunWatch } from './run-watch.js';

export interface ManualClockOptions {
  /**
   * How much real time a job gets for its I/O before the clock moves on without it, and before a closing app
   * stops waiting for it. Default: 1000.
   */
  patienceMs?: number;
}

/** Time that moves only when a test says so. It governs this library alone: `Date` and `setTimeout` stay real. */
export class ManualClock implements Clock {
  /** @internal */
  readonly timers = new ManualTimers();
  /** @internal */
  readonly [TEST_PROBE]: TestProbe = {
    onRun: (run, ended) => this.runs.watch(run, ended),
    restedMs: () => this.timers.restedMs,
  };
  private readonly runs: RunWatch;
  private readonly patienceMs: number;
  private time: number;
  private advancing = false;

  /** @param start A date, epoch milliseconds or ISO text. Default: the real time. */
  constructor(start: Date | number | string = Date.now(), options: ManualClockOptions = {}) {
    const { patienceMs = 1000 } = readFields('the options of ManualClock', options, ['patienceMs']);
    this.time = readStart(start);
    this.patienceMs = readDuration('patienceMs', patienceMs, 0);
    this.runs = new RunWatch(this.patienceMs);
  }

  /** Epoch milliseconds. */
  now(): number {
    return this.time;
  }

  /** Moves time on, and starts what falls due on the way, in order. It waits for each job before it goes further. */
  async advance(ms: number): Promise<void> {
    const target = this.time + readDuration('The time to advance by', ms, 0);
    if (this.advancing) {
      throw new TaskLockError(
        'UNSUPPORTED',
        'advance() was called while the clock was advancing. Await each call, and inside a job use clock.sleep().',
      );
    }
    this.advancing = true;
    const wake = this.runs.excuseCaller();
    try {
      await this.settle();
      this.timers.beAttentive(this.time);
      do {
        this.time = this.timers.step(this.time, target);
        while (this.timers.fireDue(this.time)) await this.settle();
      } while (this.time < target);
    } finally {
      wake();
      this.advancing = false;
    }
  }

  /** Resolves once the clock has been advanced by `ms`. A job that awaits it takes that long. */
  async sleep(ms: number): Promise<void> {
    const delayMs = readDuration('The time to sleep', ms, 0);
    const wake = this.runs.excuseCaller();
    await new Promise<void>((resolve) => this.setTimer(delayMs, resolve));
    wake();
  }

  /** For the library's own use, as is `setTimer`. */
  monotonic(): number {
    return this.time;
  }

  setTimer(delayMs: number, callback: () => void, kind?: TimerKind): CancelTimer {
    if (kind === 'shutdown') return this.setShutdownTimer(delayMs, callback);
    const dueAt = this.time + Math.max(0, Math.ceil(delayMs));
    return this.timers.add({ setAt: this.time, dueAt, routine: kind === 'routine', callback });
  }

  /** Fires by itself too, without moving the time, or `app.close()` would wait for a stuck job for ever. */
  private setShutdownTimer(delayMs: number, callback: () => void): CancelTimer {
    const cancel = (): void => {
      clearTimeout(realTimer);
      cancelManual();
    };
    const fire = (): void => {
      cancel();
      callback();
    };
    const cancelManual = this.setTimer(delayMs, fire);
    const realTimer = setTimeout(() => (this.advancing ? realTimer.refresh() : fire()), this.patienceMs);
    return cancel;
  }

  /** An immediate runs only when every promise chain has gone as far as it can. */
  private async settle(): Promise<void> {
    for (;;) {
      await new Promise((resolve) => setImmediate(resolve));
      if (!this.runs.isBusy) return;
      await this.runs.wait();
    }
  }
}

function readStart(start: unknown): number {
  const isTime = types.isDate(start) || typeof start === 'number' || typeof start === 'string';
  const time = isTime ? new Date(start).getTime() : NaN;
  if (time >= 0 && time <= LAST_DATE) return time;
  throw invalidOption(
    'The start of a ManualClock',
    start,
    `a time ${DATE_RANGE}, such as '2030-01-01T00:00:00Z'`,
  );
}
