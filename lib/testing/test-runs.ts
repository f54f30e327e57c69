// Runs with no app, store or lock, for `withRun` and `withoutLock`.
import { randomUUID } from 'node:crypto';
import { fromJson, MAX_CHECKPOINT_KIB, MAX_INPUT_KIB, toJson } from '../core/options/json.js';
import { isTaskLockError, TaskLockError } from '../core/task-lock.error.js';
import { quote } from '../core/text.js';
import { invalidOption, readFields } from '../core/options/values.js';
import { requireFence } from '../engine/run/fence-calls.js';
import { type Job, Run, valueOf } from '../engine/run/run.js';
import type { TaskRun } from '../engine/run/task-run.js';
import { readTransaction, transact } from './test-transactions.js';

export const RUN_FIELDS: (keyof TaskRun)[] = [
  'key',
  'id',
  'attempt',
  'scheduledAt',
  'input',
  'causedBy',
  'shard',
  'lastSuccessAt',
  'fencingToken',
  'signal',
  'stopping',
  'lastCheckpoint',
  'checkpoint',
  'transaction',
  'fenced',
  'progress',
  'log',
  'setResult',
];

/**
 * Calls `job` inside a run of its own, with no module, store or lock, and waits for the work that it hands to a pool.
 *
 * @param run What the job and `currentRun()` get. Its `input` goes through JSON, as a real one does.
 */
export async function withRun<Input = unknown, T = unknown>(
  run: Partial<TaskRun> & { input?: Input },
  job: (run: TaskRun<Input>) => T | Promise<T>,
): Promise<T> {
  checkOverrides('the run given to withRun', run);
  if (typeof job !== 'function') throw invalidOption('The job given to withRun', job, 'a function');
  return execute({ key: 'test', fencingToken: 1 }, run, job as Job<T>);
}

export function checkOverrides(name: string, overrides: Partial<TaskRun>): void {
  const { input, lastCheckpoint, transaction } = readFields(name, overrides, RUN_FIELDS);
  throughJson(input);
  throughJson(lastCheckpoint, 'lastCheckpoint', MAX_CHECKPOINT_KIB);
  readTransaction(transaction);
}

export async function execute<T>(
  defaults: Pick<TaskRun, 'key' | 'fencingToken'>,
  overrides: Partial<TaskRun>,
  job: Job<T>,
): Promise<T> {
  const run = newRun(defaults, overrides);
  const { signal, stopping } = overrides;
  const stop = (): void => run.stop(asStopReason(signal?.reason, run.view.key));
  if (signal?.aborted) stop();
  // A handler's argument may have a mock in place of a signal.
  signal?.addEventListener?.('abort', stop);
  const beginStopping = (): void => run.beginStopping(asShutdown(stopping?.reason));
  if (stopping?.aborted) beginStopping();
  stopping?.addEventListener?.('abort', beginStopping);
  const result = await run.execute(job);
  stopping?.removeEventListener?.('abort', beginStopping);
  signal?.removeEventListener?.('abort', stop);
  return valueOf<T>(result);
}

function newRun(defaults: Pick<TaskRun, 'key' | 'fencingToken'>, overrides: Partial<TaskRun>): Run {
  const {
    key = defaults.key,
    id = randomUUID(),
    attempt = 1,
    fencingToken = defaults.fencingToken,
    input,
    signal: _signal,
    stopping: _stopping,
    lastCheckpoint,
    checkpoint,
    transaction,
    fenced,
    progress,
    log,
    setResult,
    ...others
  } = overrides;
  const assertHeld = (): void => {
    if (run.ended) throw new TaskLockError('LOCK_LOST', `This run of task ${quote(key)} has ended.`);
    // A run that is cancelled or shutting down still holds its key.
    const reason: unknown = overrides.signal?.reason;
    if (isTaskLockError(reason, 'LOCK_LOST') || isTaskLockError(reason, 'TIMED_OUT')) throw reason;
  };
  const run: Run = new Run(
    {
      ...others,
      key,
      id,
      attempt,
      fencingToken,
      input: throughJson(input),
      lastCheckpoint: throughJson(lastCheckpoint),
    },
    {
      check: () => {},
      async transaction(work) {
        assertHeld();
        return transact(readTransaction(transaction), work, assertHeld);
      },
      async fenced(work) {
        assertHeld();
        return fenced ? fenced(work) : requireFence(key, async () => assertHeld(), work);
      },
      async checkpoint(json, given) {
        assertHeld();
        await (given === undefined
          ? checkpoint?.(fromJson(json))
          : checkpoint?.(fromJson(json), given as never));
        return true;
      },
    },
  );
  const check = run.view.setResult;
  run.view.setResult = (result): void => {
    check(result);
    setResult?.(result);
  };
  Object.assign(run.view, progress && { progress }, log && { log });
  return run;
}

function throughJson(value: unknown, name = 'input', maxKib = MAX_INPUT_KIB): unknown {
  return value === undefined ? undefined : fromJson(toJson(name, value, maxKib));
}

function asShutdown(reason: unknown): TaskLockError {
  if (isTaskLockError(reason)) return reason;
  return new TaskLockError('SHUTTING_DOWN', 'The app is shutting down.', { cause: reason });
}

/** A run's signal always aborts with a `TaskLockError`. */
function asStopReason(reason: unknown, key: string): TaskLockError {
  if (isTaskLockError(reason)) return reason;
  return new TaskLockError('CANCELLED', `Task ${quote(key)} was cancelled.`, { cause: reason });
}
