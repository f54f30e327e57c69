import { Inject, Injectable } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import type { Clock } from '../core/clock.js';
import { TaskLockError } from '../core/task-lock.error.js';
import { quote } from '../core/text.js';
import { Engine } from '../engine/engine.js';
import { checkPoolsOf } from './cron-task-source.js';
import { UnlockedTicks } from './cron-task-ticks.js';
import type { ModuleSettings } from './module-settings.js';
import { listProvided } from './nest-internals.js';
import { Reporter } from './observe/reporter.service.js';
import { Pools } from './pools/pools.js';
import { ScheduleBridge } from './schedule/schedule-bridge.js';
import { AppWiring } from './tasks/app-wiring.service.js';
import { discover } from './tasks/discover.js';
import { planTasks } from './tasks/plan-tasks.js';
import { TaskRegistry } from './tasks/task-registry.service.js';
import { TASK_LOCK_CLOCK, TASK_LOCK_SETTINGS } from './tokens.js';

/** The steps of boot and shutdown. `hooks.module.ts` says when each comes. */
@Injectable()
export class Lifecycle {
  private readonly bridge: ScheduleBridge;
  private readonly unlockedTicks: UnlockedTicks;
  private closing?: Promise<void>;

  constructor(
    @Inject(Engine) private readonly engine: Engine,
    @Inject(TASK_LOCK_SETTINGS) private readonly settings: ModuleSettings,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
    @Inject(TaskRegistry) private readonly registry: TaskRegistry,
    @Inject(AppWiring) private readonly wiring: AppWiring,
    @Inject(Reporter) private readonly reporter: Reporter,
    @Inject(Pools) private readonly pools: Pools,
    @Inject(TASK_LOCK_CLOCK) clock: Clock,
  ) {
    this.unlockedTicks = new UnlockedTicks(engine.unlocked, settings);
    this.bridge = new ScheduleBridge({ registry, control: engine.control, clock, log: reporter.log });
    reporter.watchTasks({
      isTask: (key) => this.hasTask(key),
      readTasks: () => registry.readStored(),
    });
  }

  /** Finds and checks the app's tasks. Direct calls work from here on. */
  prepare(): Promise<void> {
    return this.orClose(async () => {
      this.refuseSecondImport();
      const provided = listProvided(this.modules);
      const { objects, sources, unlocked } = discover(provided);
      checkPoolsOf(objects, this.settings.pools);
      for (const source of unlocked) this.unlockedTicks.add(source);
      const tasks = planTasks(sources, this.settings);
      for (const object of objects) this.wiring.attach(object);
      this.bridge.connect(provided, tasks, sources);
      await Promise.all(tasks.map((task) => this.registry.put(task)));
    });
  }

  /** Declares the tasks, and starts their ticks. */
  start(): Promise<void> {
    return this.orClose(async () => {
      this.warnOfUnusedOverrides();
      await this.registry.start();
      await this.bridge.start();
      this.reporter.start();
      this.engine.start();
      this.unlockedTicks.start();
    });
  }

  async drain(): Promise<void> {
    this.registry.stop();
    this.bridge.stop();
    await Promise.all([this.engine.drain(), this.pools.drain(this.settings.engine.shutdownTimeoutMs)]);
  }

  close(): Promise<void> {
    return (this.closing ??= this.drain()
      .then(() => this.engine.close())
      .finally(() => this.pools.close())
      .finally(() => {
        this.wiring.retire();
        this.reporter.close();
      }));
  }

  /** Nest calls no shutdown hook after a boot that failed. */
  private async orClose(step: () => Promise<void>): Promise<void> {
    try {
      await step();
    } catch (error) {
      await Promise.allSettled(this.allInApp().map((lifecycle) => lifecycle.close()));
      throw error;
    }
  }

  private hasTask(key: string): boolean {
    return this.registry.get(key) !== undefined || this.unlockedTicks.has(key);
  }

  private allInApp(): Lifecycle[] {
    return listProvided(this.modules).flatMap(({ prototype, instance }) =>
      prototype === Lifecycle.prototype ? [instance as Lifecycle] : [],
    );
  }

  private refuseSecondImport(): void {
    if (this.allInApp().length === 1) return;
    throw new TaskLockError(
      'INVALID_OPTION',
      'TaskLockModule: forRoot() or forRootAsync() is imported more than once. The module is global, so keep ' +
        'the import in the root module and remove the others.',
    );
  }

  /** Not an error: the task may be registered later, and several apps may share one configuration. */
  private warnOfUnusedOverrides(): void {
    for (const key of this.settings.overrides.keys()) {
      if (this.hasTask(key)) continue;
      this.reporter.log.warn(
        `The tasks option has the key ${quote(key)}, which no task of this app has. Check its spelling, unless ` +
          'the task is registered later.',
      );
    }
  }
}
