import { Inject, Injectable } from '@nestjs/common';
import { type CallTerms, resolveLockOptions } from '../../core/options/task-options.js';
import type { ExclusiveResult, LockOptions } from '../../core/task.types.js';
import { quote } from '../../core/text.js';
import { inContext, invalidOption, readKey } from '../../core/options/values.js';
import { Engine } from '../../engine/engine.js';
import type { TaskRun } from '../../engine/run/task-run.js';
import { expandTimeout } from '../settings/task-fields.js';

/** Locks without a decorator, for keys that are known only at run time. */
@Injectable()
export class TaskLockService {
  /** @internal */
  constructor(@Inject(Engine) private readonly engine: Engine) {}

  /** Runs `work` under the key's lock, or says why not. It waits for the key only with `waitMs`. Errors reach the caller. */
  async runExclusive<T>(
    key: string,
    work: (run: TaskRun) => T | Promise<T>,
    options?: LockOptions,
  ): Promise<ExclusiveResult<T>> {
    const terms = this.termsFor(key, options);
    if (typeof work !== 'function') throw invalidOption(`The work of task ${quote(key)}`, work, 'a function');
    return this.engine.runExclusive(key, work, terms);
  }

  /** Takes the lock until `endTask` or the timeout. Resolves to `undefined` if the key is held or paused. */
  async startTask(key: string, timeoutMsOrOptions?: number | LockOptions): Promise<TaskRun | undefined> {
    return this.engine.startTask(key, this.termsFor(key, timeoutMsOrOptions));
  }

  /** Releases the lock of a run from `startTask`, and records it as failed if there is an `error`. */
  endTask(run: TaskRun, error?: unknown): Promise<void> {
    return this.engine.endTask(run, error);
  }

  private termsFor(key: string, options: unknown): CallTerms {
    const { leaseMs } = this.engine.settings;
    return inContext(`Task ${quote(readKey(key))}`, () =>
      resolveLockOptions(expandTimeout(options), leaseMs),
    );
  }
}
