// The errors by which a job says when to try its work again.
import { TaskLockError } from './task-lock.error.js';
import { readDuration } from './options/values.js';

/** Not to try again, or after how many milliseconds. */
export type RetryAdvice = 'never' | number;

/** From the global registry, because an app can load both the ESM and the CJS copy of these classes. */
const ADVICE = Symbol.for('nestjs-task-lock.retry-advice');

/** Throw it from a job whose work cannot succeed. The work fails for good now, whatever is left of `retries`. */
export class NonRetryableError extends Error {
  override readonly name: string = 'NonRetryableError';

  constructor(message?: string, options?: { cause?: unknown }) {
    super(message, options);
    Object.defineProperty(this, ADVICE, { value: 'never' });
  }
}

/** Throw it from a job that knows when to try again. The attempt uses one of `retries`, and its retry comes after `ms`. */
export class RetryAfterError extends Error {
  override readonly name: string = 'RetryAfterError';
  readonly delayMs: number;

  constructor(ms: number, options?: { cause?: unknown }) {
    const delayMs = readDelay(ms, options);
    super(`The job asked to be tried again after ${delayMs} ms.`, options);
    this.delayMs = delayMs;
    Object.defineProperty(this, ADVICE, { value: delayMs });
  }
}

/** Never throws, whatever the job threw. */
export function adviceOf(thrown: unknown): RetryAdvice | undefined {
  try {
    return (thrown as Record<symbol, RetryAdvice | undefined> | undefined)?.[ADVICE];
  } catch {
    return undefined;
  }
}

/** A refusal becomes the job's error, so it keeps the cause that the job had found. */
function readDelay(ms: number, options?: { cause?: unknown }): number {
  try {
    // A delay that was worked out from a time which has just passed means now.
    return readDuration('The delay of RetryAfterError', ms < 0 ? 0 : ms, 0);
  } catch (refusal) {
    throw new TaskLockError('INVALID_OPTION', (refusal as Error).message, options);
  }
}
