import { AsyncLocalStorage } from 'node:async_hooks';
import { TaskLockError } from '../../core/task-lock.error.js';
import type { ItemCounts, RunLogLevel } from '../../core/run.types.js';
import type { TaskRun } from './task-run.js';

/** A run as the rest of the library sees it. Users get only its `view`. */
export interface RunScope {
  readonly view: TaskRun;
  /** The job and all its work have settled. */
  readonly ended: boolean;
  /** The counts that are stored with the run. Pools add to this object directly. */
  readonly items: ItemCounts;
  /**
   * Why the run must start nothing new, if so. It is cheap, and right even when a blocked event loop has delayed the
   * timers. Once it has given a reason the run cannot count as a success, so ask only when there is more work to start.
   */
  stopReason(): TaskLockError | undefined;
  /**
   * As `stopReason`, from when `stopping` has aborted. Only a run that has a checkpoint gives one, since any other would
   * lose what it has done.
   */
  earlyStopReason?(): TaskLockError | undefined;
  /** As `onStop`, for `stopping`. */
  onStopping?(listener: () => void): () => void;
  /** Never throws, and does nothing once the run has ended. */
  addLine(level: RunLogLevel, message: unknown): void;
  /** Calls back once if the run is told to stop. Returns a function that removes the listener. */
  onStop(listener: () => void): () => void;
  /** Keeps the run open, and its lock held, until the returned function is called. */
  keepOpen(): () => void;
  /**
   * Fails the run with an error that the job has not seen. The job's own error comes first. Returns a function that
   * takes it back, for when the job looks after all.
   */
  fail(error: unknown): () => void;
}

/**
 * The run and the pool permit of the calling code. They share one `AsyncLocalStorage`, because on Node 20 each further
 * one slows down every promise of the app.
 */
export interface Frame {
  readonly scope: RunScope | undefined;
  /** Its permit from a pool, which only the pools understand. */
  readonly permit: object | undefined;
}

// On the global object, because an app can load both the ESM and the CJS copy of this file.
const SHARED = Symbol.for('nestjs-task-lock:run-context');
const shared = globalThis as { [SHARED]?: AsyncLocalStorage<Frame> };

export const frames: AsyncLocalStorage<Frame> = (shared[SHARED] ??= new AsyncLocalStorage());

/** The run's part of `frames`. */
export const runContext = {
  getStore: (): RunScope | undefined => frames.getStore()?.scope,
  run: <Args extends unknown[], T>(
    scope: RunScope | undefined,
    callback: (...args: Args) => T,
    ...args: Args
  ): T => frames.run({ scope, permit: frames.getStore()?.permit }, callback, ...args),
};

/** For code that has waited inside a run, and is about to start the job. */
export function throwIfStopped(): void {
  const reason = runContext.getStore()?.stopReason();
  if (reason) throw reason;
}

/** The run that the calling code belongs to, or `undefined` outside one. */
export function tryCurrentRun<Input = unknown>(): TaskRun<Input> | undefined {
  return runContext.getStore()?.view as TaskRun<Input> | undefined;
}

/** The run that the calling code belongs to. Throws outside one. */
export function currentRun<Input = unknown>(): TaskRun<Input> {
  const run = tryCurrentRun<Input>();
  if (run) return run;
  throw new TaskLockError(
    'NO_RUN',
    'currentRun() was called outside a run. Call it from an @ExclusiveCron method or inside runExclusive(), ' +
      'or use tryCurrentRun().',
  );
}
