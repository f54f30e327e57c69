import { Inject, Injectable } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { TaskLockError } from '../../core/task-lock.error.js';
import { type CallTerms, readTerms } from '../../core/options/task-options.js';
import type { ExclusiveResult } from '../../core/task.types.js';
import { inContext, readKey } from '../../core/options/values.js';
import { Engine } from '../../engine/engine.js';
import { type Job, Run, valueOf } from '../../engine/run/run.js';
import type { WorkerPool } from '../../pool/worker-pool.js';
import { announceApp, type OpenApp, openAppOf, wire } from '../decorators/wiring.js';
import { holdsSingleton, scopedProvidersOf, type Wrapper } from '../internals/container.js';
import type { ScopedProvider } from '../internals/scoped-provider.js';
import { Pools } from '../pools/pools.js';
import type { ModuleSettings } from '../settings/module-settings.js';
import {
  applyOverride,
  readCallOptions,
  readDecoratorFields,
  type TaskArguments,
} from '../settings/task-fields.js';
import { TASK_LOCK_SETTINGS } from '../settings/tokens.js';

/** Serves the calls of this app's decorated methods. */
@Injectable()
export class AppWiring implements OpenApp {
  /** Call it when the app closes. */
  readonly retire: () => void = announceApp(this);
  private readonly terms = new WeakMap<TaskArguments, CallTerms>();
  private readonly watched = new Set<Wrapper>();

  constructor(
    @Inject(Engine) private readonly engine: Engine,
    @Inject(TASK_LOCK_SETTINGS) private readonly settings: ModuleSettings,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(Pools) private readonly pools: Pools,
  ) {}

  owns(object: object): boolean {
    if (holdsSingleton(this.modules.values(), object)) return true;
    // Before `init()`, and in a lazily loaded module, we do not see a scoped provider's objects made, and go by their class.
    return scopedProvidersOf(this.modules.values(), object).some((wrapper) => !this.watched.has(wrapper));
  }

  /** For the objects that Nest makes of it, be that for a run, for a request or for a provider that injects it. */
  attachEach(provider: ScopedProvider): void {
    this.watched.add(provider.wrapper);
    provider.watch((object) => this.attach(object));
  }

  attach(object: object): void {
    if ((openAppOf(object) ?? this) !== this) {
      throw new TaskLockError(
        'UNSUPPORTED',
        `One ${object.constructor.name} object is a provider of two apps that are both open, so its methods ` +
          'cannot tell whose locks to take. Give each app its own, with useClass or useFactory.',
      );
    }
    wire(object, this);
  }

  runExclusive<T>(task: TaskArguments, job: Job<T>): Promise<ExclusiveResult<T>> {
    return this.engine.runExclusive(task.key, job, this.terms.get(task) ?? this.resolveTerms(task));
  }

  async runWithoutLock<T>(task: TaskArguments, job: Job<T>): Promise<T> {
    const enclosing = Run.around().find((run) => !run.owner && run.view.key === task.key);
    if (enclosing) return enclosing.join(job);
    const { timeoutMs } = this.terms.get(task) ?? this.resolveTerms(task);
    return valueOf<T>(await this.engine.unlocked.run(task.key, timeoutMs, job));
  }

  pool(name: string): WorkerPool {
    return this.pools.worker(name);
  }

  private resolveTerms(task: TaskArguments): CallTerms {
    const terms = inContext(task.label, () => {
      const override = this.settings.overrides.get(readKey(task.key));
      const fields = applyOverride(readDecoratorFields(task.options), override);
      return {
        ...readTerms(fields, this.settings.engine.leaseMs),
        waitMs: readCallOptions(task.options).waitMs,
      };
    });
    this.terms.set(task, terms);
    return terms;
  }
}
