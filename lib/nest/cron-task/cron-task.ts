import { TASK_FIELDS, type TaskFields } from '../../core/options/task-options.js';
import type { TaskOptions } from '../../core/task.types.js';
import { inContext, invalidOption, readBoolean, readFields, readKey } from '../../core/options/values.js';
import { isTaskLockError, TaskLockError } from '../../core/task-lock.error.js';
import { toRunError } from '../../core/text.js';
import { runContext } from '../../engine/run/run-context.js';
import type { TaskRun } from '../../engine/run/task-run.js';
import { own } from '../../pool/owned-promise.js';
import { WorkerPool } from '../../pool/worker-pool.js';
import { wiringOf } from '../decorators/wiring.js';
import { labelOf } from '../decorators/wrap-method.js';
import { DEFAULT_POOL } from '../settings/pool-settings.js';
import { CALL_FIELDS, type CallOptions, refuseCall, type TaskArguments } from '../settings/task-fields.js';

export type CronTaskOptions = TaskOptions &
  CallOptions & {
    /** A name in the module's `pools`, or `false` for one item at a time. Default: the default pool. */
    pool?: string | false;
    /** `false`: every instance runs every tick, with no lock and no history. Default: true. */
    exclusive?: boolean;
  };

/** What a `CronTask` was given. The values of its `options` are checked at boot. */
export interface CronTaskArguments extends TaskArguments {
  options: TaskFields & Partial<Record<keyof CallOptions, unknown>>;
  pool: string | false;
  exclusive: boolean;
}

/** A symbol, so that a subclass is free to have a `key`, a `pool` or `options` of its own. */
const ARGUMENTS = Symbol.for('nestjs-task-lock:cron-task');
/** On a class's prototype while the boot only wants to hear what its constructor gives to `super()`. */
const LISTENER = Symbol.for('nestjs-task-lock:cron-task-listener');

/** A job over many items: it takes the lock, finds the items, processes each, waits for all, and releases. */
export abstract class CronTask<T> {
  /** @param key Names the task and its lock, in up to 191 characters. */
  constructor(key: string, options: CronTaskOptions = {}) {
    const label = labelOf(this, 'run');
    const given = inContext(this.constructor.name, () => readArguments(label, key, options));
    (this as { [LISTENER]?: (given: CronTaskArguments) => never })[LISTENER]?.(given);
    Object.defineProperty(this, ARGUMENTS, { value: given });
  }

  /** The items of this run. They are taken one by one, as the pool has room. */
  protected abstract findTaskList(
    run: TaskRun,
  ): Iterable<T> | AsyncIterable<T> | Promise<Iterable<T> | AsyncIterable<T>>;

  /** An item that fails stops no other, and fails the run once all have been tried. */
  protected abstract doOneTask(item: T, run: TaskRun): unknown;

  /** A direct call, which by default does nothing if the key is held or paused. Ticks come through here too. */
  run(): Promise<void> {
    const perform = async (): Promise<void> => {
      const wiring = wiringOf(this, this ? labelOf(this, 'run') : 'CronTask.run');
      const task = argumentsOf(this);
      const job = async (run: TaskRun): Promise<void> => {
        const pool = task.pool === false ? new WorkerPool({ concurrency: 1 }) : wiring.pool(task.pool);
        await pool.forEach(await this.findTaskList(run), (item) => this.doOneTask(item, run));
      };
      if (!task.exclusive) return wiring.runWithoutLock(task, job);
      const result = await wiring.runExclusive(task, job);
      if (!result.ran) refuseCall(task, result.reason);
    };
    // For a `@Cron` method that calls this without awaiting it.
    const scope = runContext.getStore();
    return scope && !scope.ended ? own(scope, perform()) : perform();
  }
}

// Marks the class itself, for a provider that has no instance at boot.
Object.defineProperty(CronTask.prototype, ARGUMENTS, { value: undefined });

export function isCronTask(prototype: object): boolean {
  return ARGUMENTS in prototype;
}

export function argumentsOf(task: object): CronTaskArguments {
  return Reflect.get(task, ARGUMENTS) as CronTaskArguments;
}

/** Gives the placeholder of a scoped provider the arguments that `construct` passes to `super()`, and stops it there. */
export function lendArguments(placeholder: object, construct: () => unknown): void {
  const prototype = Object.getPrototypeOf(placeholder) as object;
  const listener = (given: CronTaskArguments): never => {
    Object.defineProperty(placeholder, ARGUMENTS, { value: given, configurable: true });
    throw new Error('The boot builds a scoped CronTask only as far as its super().');
  };
  let cause: unknown = new Error('Its factory awaits something first, or makes another class.');
  Object.defineProperty(prototype, LISTENER, { value: listener, configurable: true });
  try {
    // An async factory rejects with the listener's error.
    Promise.resolve(construct()).catch(() => {});
  } catch (error) {
    cause = error;
  } finally {
    Reflect.deleteProperty(prototype, LISTENER);
  }
  if (argumentsOf(placeholder)) return;
  if (isTaskLockError(cause)) throw cause;
  throw new TaskLockError(
    'UNSUPPORTED',
    `${labelOf(placeholder, 'run')}: The key and the options of a request-scoped or transient CronTask are read at ` +
      `boot, so it must reach super() at once, and with singletons alone. ${toRunError(cause).message}`,
    { cause },
  );
}

function readArguments(label: string, key: unknown, options: unknown): CronTaskArguments {
  const known = [...TASK_FIELDS, ...CALL_FIELDS, 'pool', 'exclusive'] as const;
  const { pool = DEFAULT_POOL, exclusive = true, ...fields } = readFields('the task options', options, known);
  if (pool !== false && typeof pool !== 'string') {
    throw invalidOption('pool', pool, "a pool's name, or false for one item at a time");
  }
  return { label, key: readKey(key), options: fields, pool, exclusive: readBoolean('exclusive', exclusive) };
}
