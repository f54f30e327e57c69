import { performance } from 'node:perf_hooks';
import type { CancelTimer, Clock } from '../../core/clock.js';
import { LONGEST_TIMER_MS } from '../../core/options/values.js';

export const systemClock: Clock = {
  now: (): number => Date.now(),
  monotonic: (): number => performance.now(),
  setTimer(delayMs: number, callback: () => void): CancelTimer {
    let timeout: NodeJS.Timeout;
    const arm = (leftMs: number): void => {
      timeout =
        leftMs > LONGEST_TIMER_MS
          ? setTimeout(() => arm(leftMs - LONGEST_TIMER_MS), LONGEST_TIMER_MS)
          : setTimeout(callback, Math.max(0, Math.ceil(leftMs)));
    };
    arm(delayMs);
    return () => clearTimeout(timeout);
  },
};
