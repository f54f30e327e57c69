import { performance } from 'node:perf_hooks';
import type { CancelTimer, Clock } from '../core/clock.js';

/** Node fires a longer timeout at once. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: (): number => Date.now(),
  monotonic: (): number => performance.now(),
  setTimer(delayMs: number, callback: () => void): CancelTimer {
    let timeout: NodeJS.Timeout;
    const arm = (leftMs: number): void => {
      timeout =
        leftMs > LONGEST_TIMEOUT_MS
          ? setTimeout(() => arm(leftMs - LONGEST_TIMEOUT_MS), LONGEST_TIMEOUT_MS)
          : setTimeout(callback, Math.max(0, Math.ceil(leftMs)));
    };
    arm(delayMs);
    return () => clearTimeout(timeout);
  },
};
