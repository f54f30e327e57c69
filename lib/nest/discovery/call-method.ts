import { adviceOf } from '../../core/retry-errors.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import { quote, toRunError } from '../../core/text.js';
import { throwIfStopped } from '../../engine/run/run-context.js';
import type { Job } from '../../engine/run/run.js';
import type { TaskRun } from '../../engine/run/task-run.js';
import { argumentsOf } from '../cron-task/cron-task.js';
import type { Wiring } from '../decorators/wiring.js';
import { labelOf, type Method } from '../decorators/wrap-method.js';
import type { ScopedProvider } from '../internals/scoped-provider.js';
import { refuseCall, type TaskArguments } from '../settings/task-fields.js';

/** A singleton, or the placeholder of a provider that is `scoped`. */
export interface Target {
  instance: object;
  scoped?: ScopedProvider;
}

/** Calls the method for a run, through all its decorators: on the singleton, or on an object that is built for the run. */
export function callMethod(
  target: Target,
  property: string | symbol,
  run: TaskRun,
  ...args: unknown[]
): unknown {
  if (!target.scoped) return callOn(target.instance, property, args);
  return build(target.scoped, property, run).then((object) => callOn(object, property, args));
}

/** A direct call by someone who has no object. A scoped provider is built only once there is a run to be its `REQUEST`. */
export function directCall(
  { instance, scoped }: Target,
  property: string | symbol,
  task: TaskArguments,
  job: Job,
): (wiring: Wiring) => unknown {
  if (!scoped) return () => callOn(instance, property, []);
  return async (wiring) => {
    const result = await wiring.runExclusive(task, job);
    return result.ran ? result.value : refuseCall(task, result.reason);
  };
}

function callOn(object: object, property: string | symbol, args: unknown[]): unknown {
  return (Reflect.get(object, property) as Method).apply(object, args);
}

async function build(scoped: ScopedProvider, property: string | symbol, run: TaskRun): Promise<object> {
  const label = labelOf(scoped.placeholder, property);
  const object = await scoped.build(run).catch((cause: unknown) => {
    // A NonRetryableError or RetryAfterError decides about the retry only if it is the run's own error.
    if (adviceOf(cause) !== undefined) throw cause;
    const { message } = toRunError(cause);
    throw new Error(`${label} did not run, because its provider could not be built: ${message}`, { cause });
  });
  // A CronTask with another key would ask for another lock, and the run would succeed even if that was refused.
  const [declared, built] = [scoped.placeholder, object].map((each) => argumentsOf(each)?.key);
  if (declared !== undefined && built !== undefined && built !== declared) {
    throw new TaskLockError(
      'INVALID_KEY',
      `${label} did not run, because it gave super() the key ${quote(declared)} at boot and ${quote(built)} now. ` +
        'For keys that are known only at run time, use stored tasks.',
    );
  }
  throwIfStopped();
  return object;
}
