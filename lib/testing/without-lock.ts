import { isObject } from '../core/row/damage.js';
import { invalidOption } from '../core/options/values.js';
import { type Job, Run } from '../engine/run/run.js';
import type { TaskRun } from '../engine/run/task-run.js';
import { handlerMethodsOf } from '../nest/decorators/task-handler.decorator.js';
import { wire } from '../nest/decorators/wiring.js';
import type { Method } from '../nest/decorators/wrap-method.js';
import { WorkerPool } from '../pool/worker-pool.js';
import { checkOverrides, execute, RUN_FIELDS } from './test-runs.js';

type Start = <T>(key: string, job: Job<T>, overrides?: Partial<TaskRun>) => Promise<T>;

/**
 * Lets a unit test call the jobs and handlers of `provider` with no module, store or lock. Returns the same object.
 *
 * @param runOverrides What `currentRun()` gives inside them. Aborting a `signal` stops the run as a cancel would.
 */
export function withoutLock<T extends object>(provider: T, runOverrides: Partial<TaskRun> = {}): T {
  if (typeof provider !== 'object' || provider === null) {
    throw invalidOption(
      'The provider given to withoutLock',
      provider,
      'an instance, such as new MyService()',
    );
  }
  checkOverrides('the run given to withoutLock', runOverrides);
  let runs = 0;
  const start: Start = (key, job, overrides) =>
    execute({ key, fencingToken: ++runs }, { ...runOverrides, ...overrides }, job);
  const runWithoutLock = async <Value>(task: { key: string }, job: Job<Value>): Promise<Value> => {
    const enclosing = Run.around().find((run) => run.view.key === task.key);
    return enclosing ? enclosing.join(job) : start(task.key, job);
  };
  const pool = new WorkerPool();
  wire(provider, {
    runWithoutLock,
    runExclusive: async (task, job) => ({ ran: true, value: await runWithoutLock(task, job) }),
    // With no module there are no names to check, and no sizes.
    pool: () => pool,
  });
  for (const { name, property } of handlerMethodsOf(Object.getPrototypeOf(provider) as object | null))
    wrapHandler(provider, property, name, start);
  return provider;
}

/** `@TaskHandler` leaves its method as it is, since in an app the engine starts the run. Here the test's call has to. */
function wrapHandler(provider: object, property: string | symbol, name: string, start: Start): void {
  const own = Object.getOwnPropertyDescriptor(provider, property)?.value as Method | undefined;
  const wrapper = (...args: unknown[]): unknown => {
    // Looked up at each call, so that a spy which is put on the class later is called too.
    const method = own ?? (Reflect.get(Object.getPrototypeOf(provider) as object, property) as Method);
    // From inside a run it is an ordinary call, as in an app.
    if (Run.around().length > 0) return method.apply(provider, args);
    const [given = {}, ...rest] = args;
    if (!isPartOfRun(given)) return start(name, () => method.apply(provider, args));
    return start(name, (run) => method.call(provider, run, ...rest), given);
  };
  Object.defineProperty(provider, property, { value: wrapper, configurable: true, writable: true });
}

function isPartOfRun(value: unknown): value is Partial<TaskRun> {
  return isObject(value) && Object.keys(value).every((field) => RUN_FIELDS.includes(field as keyof TaskRun));
}
