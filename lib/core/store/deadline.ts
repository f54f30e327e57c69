// Time in which our own event loop was blocked is not the store's fault. So a wait is counted in short steps, each
// with a timer of its own, and a block costs one step however long it lasts.
import type { CancelTimer } from '../clock.js';

/** So a deadline never passes before the event loop has turned this often. */
export const STEPS_PER_DEADLINE = 20;

type SetTimer = (delayMs: number, callback: () => void) => CancelTimer;

/** Calls `onStep` after each step, until it returns false. */
export function countSteps(setTimer: SetTimer, stepMs: number, onStep: () => boolean): CancelTimer {
  const step = (): void => {
    if (onStep()) cancel = setTimer(stepMs, step);
  };
  let cancel = setTimer(stepMs, step);
  return () => cancel();
}

const setRealTimer: SetTimer = (delayMs, callback) => {
  const timer = setTimeout(callback, Math.ceil(delayMs));
  return () => clearTimeout(timer);
};

export class DeadlineError extends Error {
  constructor(ms: number) {
    super(`no answer within ${Math.round(ms)} ms`);
  }
}

/** Clients wait for ever on a silent server. `work` goes on after a `DeadlineError`: stop it. */
export function withDeadline<T>(work: Promise<T>, ms: number): Promise<T> {
  return new Promise((resolve, reject) => {
    let stepsLeft = STEPS_PER_DEADLINE;
    const cancel = countSteps(setRealTimer, ms / STEPS_PER_DEADLINE, () => {
      if (--stepsLeft === 0) reject(new DeadlineError(ms));
      return stepsLeft > 0;
    });
    work.then(
      (value) => {
        cancel();
        resolve(value);
      },
      (error: unknown) => {
        cancel();
        reject(error);
      },
    );
  });
}
