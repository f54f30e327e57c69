// Each `ScheduleModule` has an explorer, which finds the timed methods in its init hook, and an orchestrator, which mounts
// their timers in its bootstrap hook. Neither is documented, so each step that we take through them is checked.
import { Injectable } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { dependencyChanged } from '../../core/dependency-change.js';
import { LONGEST_TIMER_MS } from '../../core/options/values.js';
import { listProvided, type NestModule } from './container.js';
import { checkCronJob, type CronJob } from './cron-job.js';
import { checkClearing, watchClearing } from './interval-clearing.js';
import { decorated, type SchedulePackage } from './schedule-package.js';
import { checkTimerMarks, type NestTimer } from './timer-marks.js';

/** Takes a method's place in Nest's scheduler, with a timer that never fires. */
export interface StandIn {
  kind: NestTimer['kind'];
  name: string;
  /** For `fireOnTick`. */
  call(): unknown;
  /** Each is called as Nest mounts the timer, which it does not under `cronJobs: false` or `intervals: false`. */
  onCronJob(job: CronJob): void;
  onInterval(): void;
  onIntervalCleared(): void;
}

interface Explorer {
  lookupSchedulers(instance: object, property: string): void;
  /** Says that a request-scoped provider's timer has no effect, which is untrue of ours. */
  warnForNonStaticProviders?(wrapper: unknown, instance: object, property: string): void;
  /** Absent in version 4.0, which has no options. */
  moduleOptions?: object;
}

interface Registry {
  addCronJob(name: string, job: CronJob): void;
  addInterval(name: string, handle: NodeJS.Timeout): void;
}

/** One `ScheduleModule`. */
interface Scheduler {
  explorer: Explorer;
  registry: Registry;
}

const PROBE_NAME = 'nestjs-task-lock:probe';
/** The option of `ScheduleModule` that switches off each kind of timer. */
const SWITCHES = { cron: 'cronJobs', interval: 'intervals' };
const DOUBLED = 'so its own timer would run locked jobs on every instance';

/**
 * A provider of ours that gets a `@Cron` and an `@Interval`, and is hidden from Nest in the same way as the app's locked
 * methods. If Nest mounts a timer for it all the same, it does so for those methods too.
 */
@Injectable()
export class TimerProbe {
  cron(): void {}
  interval(): void {}
}

/** The app's `ScheduleModule`s, of which it may have none or several. */
export class Schedulers {
  /** The explorers that have not yet asked us about the probe. */
  private readonly unasked = new Set<Explorer>();
  /** For each scheduler, the stand-ins that have not reached its registry, by `idOf`. */
  private readonly unmounted = new Map<Scheduler, Map<string, StandIn>>();
  private probeWasMounted = false;
  private someCronJob?: CronJob;

  constructor(
    private readonly modules: ModulesContainer,
    private readonly loaded: SchedulePackage | null,
  ) {}

  /** Call it before any method's marks are read. */
  checkDecorators(): void {
    if (this.hasScheduleModule()) checkTimerMarks(this.schedulePackage);
  }

  /**
   * Makes each `ScheduleModule` skip the hidden methods, and mount the stand-ins. Call it before their init hooks. False if
   * there are stand-ins, and the app has no `ScheduleModule` to mount them.
   */
  replaceTimers(isHidden: (instance: object, property: string) => boolean, standIns: StandIn[]): boolean {
    const schedulers = [...this.modules.values()].flatMap((module) => schedulerIn(module) ?? []);
    if (standIns.length > 0 && schedulers.length === 0) {
      if (this.hasScheduleModule()) throw exploresAnotherWay();
      return false;
    }
    if (standIns.some(({ kind }) => kind === 'interval')) checkClearing();
    const probe = standIns.length > 0 ? this.armProbe() : undefined;
    for (const scheduler of schedulers) {
      const { explorer } = scheduler;
      const lookUp = explorer.lookupSchedulers.bind(explorer);
      explorer.lookupSchedulers = (instance, property) => {
        if (instance !== probe) return isHidden(instance, property) ? undefined : lookUp(instance, property);
        if (!Object.hasOwn(probe, property) || !this.unasked.delete(explorer)) return;
        // The stand-ins are handed over only now that the explorer is seen to ask us. One that does not ask takes the
        // real methods, and its error about two jobs of one name would hide that cause.
        for (const standIn of standIns) lookUp({ method: this.timedMethod(standIn) }, 'method');
      };
      const warn = explorer.warnForNonStaticProviders?.bind(explorer);
      explorer.warnForNonStaticProviders = (wrapper, instance, property) =>
        isHidden(instance, property) ? undefined : warn?.(wrapper, instance, property);
      if (!probe) continue;
      this.unasked.add(explorer);
      this.watchRegistry(scheduler, standIns);
    }
    return true;
  }

  /** Call it after the init phase, when Nest has mounted no timer yet. */
  checkPassedOver(): void {
    if (this.unasked.size > 0) throw exploresAnotherWay();
  }

  /** Call it after the bootstrap phase. */
  checkMounted(): void {
    if (this.probeWasMounted) throw exploresAnotherWay();
    const isMissing = [...this.unmounted].some(([{ explorer }, standIns]) =>
      [...standIns.values()].some(({ kind }) => !isSwitchedOff(explorer, kind)),
    );
    if (isMissing) {
      throw dependencyChanged(
        '@nestjs/schedule',
        'it mounts its timers in another way, so tasks with @Cron or @Interval would never start',
      );
    }
    if (this.someCronJob) checkCronJob(this.someCronJob);
  }

  private get schedulePackage(): SchedulePackage {
    if (this.loaded) return this.loaded;
    throw dependencyChanged('@nestjs/schedule', `it did not load from within nestjs-task-lock, ${DOUBLED}`);
  }

  private hasScheduleModule(): boolean {
    return [...this.modules.values()].some(
      (module) => module.metatype === this.loaded?.ScheduleModule || schedulerIn(module),
    );
  }

  private armProbe(): TimerProbe {
    const probe = listProvided(this.modules.values()).find(({ instance }) => instance instanceof TimerProbe);
    const method = (kind: StandIn['kind']): unknown =>
      this.timedMethod({ kind, name: PROBE_NAME, call() {} });
    return Object.assign(probe!.instance as TimerProbe, {
      cron: method('cron'),
      interval: method('interval'),
    });
  }

  private timedMethod(standIn: Pick<StandIn, 'kind' | 'name' | 'call'>): () => unknown {
    const { Cron, Interval } = this.schedulePackage;
    const { kind, name } = standIn;
    return kind === 'cron'
      ? decorated(Cron('0 0 1 1 *', { name, disabled: true }), () => standIn.call())
      : decorated(Interval(name, LONGEST_TIMER_MS));
  }

  private watchRegistry(scheduler: Scheduler, standIns: StandIn[]): void {
    const { registry } = scheduler;
    const unmounted = new Map(standIns.map((standIn) => [idOf(standIn), standIn]));
    this.unmounted.set(scheduler, unmounted);
    // Each is taken out when it is mounted, since the app may later give its name to a job of its own.
    const take = (kind: StandIn['kind'], name: string): StandIn | undefined => {
      const standIn = unmounted.get(idOf({ kind, name }));
      unmounted.delete(idOf({ kind, name }));
      this.probeWasMounted ||= name === PROBE_NAME;
      return standIn;
    };
    const addCronJob = registry.addCronJob.bind(registry);
    registry.addCronJob = (name, job) => {
      addCronJob(name, job);
      const standIn = take('cron', name);
      if (!standIn) return;
      this.someCronJob = job;
      standIn.onCronJob(job);
    };
    const addInterval = registry.addInterval.bind(registry);
    registry.addInterval = (name, handle) => {
      addInterval(name, handle);
      const standIn = take('interval', name);
      if (!standIn) return;
      watchClearing(handle.unref(), () => standIn.onIntervalCleared());
      standIn.onInterval();
    };
  }
}

/** Nest keeps the names of each kind of timer apart. */
export function idOf({ kind, name }: Pick<NestTimer, 'kind' | 'name'>): string {
  return `${kind}:${name}`;
}

/** Goes by their methods, since the app's copy of the package need not be the one that we loaded. */
function schedulerIn(module: NestModule): Scheduler | undefined {
  const provided = listProvided([module]);
  const explorer = provided.find(({ prototype }) => Object.hasOwn(prototype, 'lookupSchedulers'))?.instance;
  const registry =
    explorer && provided.find(({ instance }) => instance && 'addCronJob' in instance)?.instance;
  return registry && ({ explorer, registry } as Scheduler);
}

function isSwitchedOff({ moduleOptions = {} }: Explorer, kind: StandIn['kind']): boolean {
  return SWITCHES[kind] in moduleOptions && !Reflect.get(moduleOptions, SWITCHES[kind]);
}

function exploresAnotherWay(): Error {
  return dependencyChanged('@nestjs/schedule', `it finds timed methods in another way, ${DOUBLED}`);
}
