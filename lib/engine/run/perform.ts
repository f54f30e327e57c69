import type { Outcome } from '../../core/machine/records.js';
import { adviceOf } from '../../core/retry-errors.js';
import type { RunError } from '../../core/run.types.js';
import { errorsBehind, toRunError } from '../../core/text.js';
import type { Runtime } from '../runtime/runtime.js';
import { probeOf } from '../runtime/test-probe.js';
import { RunPools } from './run-pools.js';
import type { Job, Run, RunResult } from './run.js';

/** Executes the job inside the app's hooks, and puts its result in the form that is stored. Never rejects. */
export async function perform(
  runtime: Runtime,
  run: Run,
  job: Job,
): Promise<{ result: RunResult; outcome: Outcome }> {
  const { clock, hooks } = runtime;
  const startedAt = clock.monotonic();
  run.pools = new RunPools(runtime, run.view.key, startedAt);
  run.notes.warn = hooks.warn.bind(hooks);
  let execution: Promise<RunResult> | undefined;
  const proceed = (): Promise<RunResult> => (execution ??= run.execute(job));
  // A tracer that fails must neither stop the job nor end the run early.
  const traced = async (): Promise<RunResult> => {
    try {
      await hooks.around?.(run.view, proceed);
    } catch (error) {
      hooks.warn(`Tracing a run failed: ${JSON.stringify(toRunError(error).message)}`);
    }
    return proceed();
  };
  const ended = hooks.around ? traced() : proceed();
  probeOf(clock)?.onRun(run.view, ended);

  const result = await ended;
  const { status, items } = result;
  const error = errorOf(result);
  // Only a failed run's error decides about a retry. After an abort the job's error is just a result of the abort, and
  // must not prevent a rerun.
  const advice = status === 'failed' ? adviceOf(result.failure?.error) : undefined;
  const elapsedMs = Math.floor(clock.monotonic() - startedAt);
  return {
    result,
    outcome: {
      status,
      items,
      progress: run.notes.progress,
      error,
      advice,
      result: run.notes.result,
      elapsedMs,
    },
  };
}

/** Most APIs answer an abort with an error of their own, which does not say why the run was stopped. */
export function errorOf({ failure, stoppedBy }: RunResult): RunError | undefined {
  const thrown = failure && toRunError(failure.error);
  if (!stoppedBy) return thrown;
  const reason = { name: stoppedBy.name, message: stoppedBy.message, code: stoppedBy.code };
  const isAbort = ({ name, message, code }: RunError): boolean =>
    message === reason.message ||
    /abort|cancel/i.test(name) ||
    code === 'ABORT_ERR' ||
    code === 'ERR_CANCELED';
  const comesOfAbort = (error: RunError): boolean =>
    isAbort(error) || /\baborted\b/i.test(error.message) || errorsBehind(error).some(comesOfAbort);
  if (!thrown || isAbort(thrown)) return reason;
  return comesOfAbort(thrown) ? { ...reason, cause: thrown } : thrown;
}
