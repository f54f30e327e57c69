import { AsyncResource } from 'node:async_hooks';
import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import { runContext, throwIfStopped } from '../../engine/run/run-context.js';
import type { Job } from '../../engine/run/run.js';
import type { TaskRun } from '../../engine/run/task-run.js';
import type { TaskLockOptions } from '../settings/task-lock.options.js';

type Around = NonNullable<TaskLockOptions['around']>;

/** Puts the module's `around` option, if there is one, around a job that the library starts. */
export function withAround(job: Job, around: Around | undefined): Job {
  if (!around) return job;
  // Without an async resource of its own, a context that `around` sets with `enterWith` would stay on the engine's, and
  // reach the runs that start from there later.
  return (run) =>
    new AsyncResource('TaskLockAround').runInAsyncScope(callAround, undefined, around, job, run);
}

/** Succeeds only if `around` has called `next` once, and neither it nor the job has thrown. */
async function callAround(around: Around, job: Job, run: TaskRun): Promise<unknown> {
  const scope = runContext.getStore();
  let running: Promise<unknown> | undefined;
  let misuse: TaskLockError | undefined;
  const start = async (): Promise<unknown> => {
    throwIfStopped();
    return job(run);
  };
  const next = (): Promise<unknown> => {
    if (running) misuse ??= calledTwice(run);
    // The run is entered again, since `around` may call from a queue, in the async context of another run.
    const outcome = misuse ? Promise.reject(misuse) : (running = runContext.run(scope, start));
    // The failure is recorded with the run, so an `around` that ignores this promise must not end the process.
    outcome.catch(() => {});
    return outcome;
  };

  let thrown: { error: unknown } | undefined;
  try {
    await around(run, next);
  } catch (error) {
    if (!misuse || error !== misuse) thrown = { error };
  }
  if (!running) misuse = neverCalled(run);
  // The lock is held until the job has ended, whether or not `around` has waited for it.
  await Promise.allSettled([running]);
  if (thrown) throw thrown.error;
  const value = await running;
  if (misuse) throw misuse;
  return value;
}

function neverCalled({ key }: TaskRun): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `Task ${quote(key)} did not run, because the around option of TaskLockModule ended without calling next(). ` +
      'Return or await the promise that leads to that call.',
  );
}

function calledTwice({ key }: TaskRun): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `The around option of TaskLockModule called next() twice in one run of task ${quote(key)}, and only the first ` +
      'call ran the job. To try a job again, give it retries.',
  );
}
