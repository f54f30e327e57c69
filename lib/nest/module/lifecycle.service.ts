import { Inject, Injectable } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import type { Clock } from '../../core/clock.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import { Engine } from '../../engine/engine.js';
import { discover, hasTasks } from '../discovery/discover.js';
import { findHandlers } from '../discovery/find-handlers.js';
import { groupByKey, onePerKey } from '../discovery/one-per-key.js';
import { listProvided } from '../internals/container.js';
import { checkContainer } from '../internals/container-check.js';
import { Phases } from '../internals/phases.js';
import { SCHEDULE_PACKAGE, type SchedulePackage } from '../internals/schedule-package.js';
import { Schedulers } from '../internals/schedulers.js';
import { checkScopes } from '../internals/scope-check.js';
import { Reporter } from '../observe/reporter.service.js';
import { Pools } from '../pools/pools.js';
import { ScheduleBridge } from '../schedule/schedule-bridge.js';
import type { ModuleSettings } from '../settings/module-settings.js';
import { TASK_LOCK_CLOCK, TASK_LOCK_SETTINGS } from '../settings/tokens.js';
import type { TaskMethod } from '../tasks/task-method.js';
import { TaskRegistry } from '../tasks/task-registry.service.js';
import { AppWiring } from './app-wiring.service.js';

/** The steps of boot and shutdown. Nothing in the boot depends on the order in which Nest visits the modules. */
@Injectable()
export class Lifecycle {
  private readonly bridge: ScheduleBridge;
  private readonly schedulers: Schedulers;
  private readonly phases: Phases;
  private unlocked: TaskMethod[] = [];
  private preparing?: Promise<void>;
  private verifying?: Promise<void>;
  private starting?: Promise<void>;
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
    @Inject(SCHEDULE_PACKAGE) schedulePackage: SchedulePackage | null,
  ) {
    this.schedulers = new Schedulers(modules, schedulePackage);
    this.bridge = new ScheduleBridge(
      this.schedulers,
      {
        registry,
        control: engine.control,
        clock,
        log: reporter.log,
      },
      wiring,
    );
    this.phases = new Phases(modules, {
      beforeInit: () => this.prepare(),
      beforeBootstrap: () => this.verify(),
      afterBootstrap: () => this.start(),
      beforeShutdown: (problem) => {
        if (problem) reporter.log.error(problem.message);
        return this.drain();
      },
    });
    reporter.watchTasks({
      isTask: (key) => this.hasTask(key),
      readTasks: () => registry.readStored(),
    });
  }

  /** Finds and checks the app's tasks. It awaits nothing before its last line, since other init hooks run beside it. */
  prepare(): Promise<void> {
    return (this.preparing ??= this.orClose(async () => {
      const provided = listProvided(this.modules.values());
      checkContainer(provided);
      this.refuseSecondImport();
      this.phases.watchForEnd();
      if (provided.some(hasTasks)) this.schedulers.checkDecorators();
      const { objects, locked, unlocked } = discover(provided, this.settings);
      const groups = groupByKey(locked, objects);
      const chosen = onePerKey(groups);
      this.unlocked = groupByKey(unlocked, objects).flat();
      for (const { task, warnings } of [...groups.flat(), ...this.unlocked]) {
        this.reporter.log.warnOfSchedule(task.label, [...(task.warnings ?? []), ...warnings]);
      }
      for (const handler of findHandlers(objects, this.settings)) {
        if (handler.enabled && this.settings.enabled) this.engine.addHandler(handler);
      }
      for (const object of objects) {
        const scoped = objects.scoped.get(object);
        if (scoped) this.wiring.attachEach(scoped);
        else this.wiring.attach(object);
      }
      this.bridge.connect(chosen, locked);
      const checking = objects.scoped.size > 0 ? checkScopes(provided) : undefined;
      await Promise.all([checking, ...chosen.map(({ task }) => this.registry.put(task))]);
    }));
  }

  /** Nest mounts its timers in the bootstrap phase, so a refusal as that begins is in time. */
  verify(): Promise<void> {
    return (this.verifying ??= this.orClose(async () => {
      this.phases.check();
      this.bridge.verify();
    }));
  }

  /** Declares the tasks, and starts their ticks. */
  private start(): Promise<void> {
    return (this.starting ??= this.orClose(async () => {
      this.schedulers.checkMounted();
      this.warnOfUnusedOverrides();
      await Promise.all([this.registry.start(), this.engine.announceHandlers()]);
      await this.bridge.start();
      this.reporter.start();
      this.engine.start();
      for (const { task, timer } of this.unlocked) {
        // One with `@Cron` or `@Interval` is left to Nest's own timer.
        if (!timer && task.enabled && this.settings.enabled) this.engine.unlocked.repeat(task);
      }
    }));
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
        // The registry then refuses a second boot of the same providers, which would seem to work and run nothing.
        this.preparing = undefined;
        this.wiring.retire();
        this.reporter.close();
      }));
  }

  /** Nest calls no shutdown hook after a boot that failed. */
  private async orClose(step: () => Promise<void>): Promise<void> {
    try {
      await step();
    } catch (error) {
      // This one first, since a container that cannot be read may be the very error.
      const closeOthers = async (): Promise<unknown> =>
        Promise.allSettled(this.allInApp().map((lifecycle) => lifecycle.close()));
      await Promise.allSettled([this.close(), closeOthers()]);
      throw error;
    }
  }

  private hasTask(key: string): boolean {
    return this.registry.get(key) !== undefined || this.unlocked.some(({ task }) => task.key === key);
  }

  private allInApp(): Lifecycle[] {
    return listProvided(this.modules.values()).flatMap(({ instance }) =>
      instance instanceof Lifecycle ? [instance] : [],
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
