import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import { inContext } from '../../core/options/values.js';
import type { Wiring } from '../decorators/wiring.js';
import { labelOf } from '../decorators/wrap-method.js';
import { isLocked } from '../discovery/discover.js';
import { idOf, type Schedulers, type StandIn } from '../internals/schedulers.js';
import { type NestTimer, readNestTimer } from '../internals/timer-marks.js';
import type { TaskMethod } from '../tasks/task-method.js';
import { decoratorOf } from './nest-schedule.js';
import { steerCronJob } from './steer-cron-job.js';
import { type BridgeParts, TimerControls } from './timer-controls.js';

/** The engine times our `@Cron` and `@Interval` methods. This keeps Nest's own controls working on them. */
export class ScheduleBridge {
  private readonly controls: TimerControls[] = [];
  /** The properties of the timed methods that the boot found, by their object. */
  private readonly ours = new Map<object, Set<unknown>>();
  /** The label of the method that has each name in Nest's registry. */
  private readonly labels = new Map<string, string>();
  private clash?: TaskLockError;

  constructor(
    private readonly schedulers: Schedulers,
    private readonly parts: BridgeParts,
    private readonly wiring: Wiring,
  ) {}

  /** @param all With the twins of a provider that is listed twice, which Nest must not time either. */
  connect(chosen: TaskMethod[], all: TaskMethod[]): void {
    for (const { instance, property, timer } of all) {
      if (timer) this.ours.set(instance, (this.ours.get(instance) ?? new Set()).add(property));
    }
    const timed = chosen.filter(({ timer }) => timer);
    const standIns = timed.map((method) => this.standInFor(method, method.timer!));
    if (this.schedulers.replaceTimers((instance, property) => this.isHidden(instance, property), standIns))
      return;
    const { task, timer } = timed[0]!;
    throw new TaskLockError(
      'INVALID_SCHEDULE',
      `${task.label}: ${decoratorOf(timer!)} does nothing without ScheduleModule. Import ScheduleModule.forRoot(), ` +
        "or move the schedule into the task's own options.",
    );
  }

  /** Call it after the init phase. */
  verify(): void {
    if (this.clash) throw this.clash;
    this.schedulers.checkPassedOver();
  }

  async start(): Promise<void> {
    await Promise.all(this.controls.map((each) => each.start()));
  }

  stop(): void {
    for (const each of this.controls) each.dropDelay();
  }

  /** Nest asks this of every method in the app. It must not throw, or the boot would fail with the store left open. */
  private isHidden(instance: object, property: string): boolean {
    if (this.ours.get(instance)?.has(property)) return true;
    // A provider may be a string or a number, which `Reflect.get` refuses.
    const timer = readNestTimer([(instance as Record<string, unknown>)[property]]);
    if (!timer) return false;
    const label = labelOf(instance, property);
    if (!isLocked(instance, property)) return !!timer.name && this.noteClash(timer, label);
    // It was loaded after the tasks were found. Nest's timer would call it on every instance.
    this.parts.log.warn(
      `${label}: ${decoratorOf(timer)} has no effect, because the module is loaded lazily. Import that module.`,
    );
    return true;
  }

  /** Before version 12, @nestjs/schedule keeps one of two jobs with one name, and drops the other in silence. */
  private noteClash(timer: NestTimer, label: string): boolean {
    const rival = this.labels.get(idOf(timer));
    if (rival === undefined) return false;
    this.clash ??= new TaskLockError(
      'INVALID_SCHEDULE',
      `${rival} and ${label} both have the name ${quote(timer.name)} in SchedulerRegistry, where a locked method ` +
        `goes by its key unless it has a name. Give one of them another name in ${decoratorOf(timer)}.`,
    );
    return true;
  }

  private standInFor({ task, call }: TaskMethod, timer: NestTimer): StandIn {
    const named = { ...timer, name: timer.name || task.key };
    this.noteClash(named, task.label);
    if (this.clash) throw this.clash;
    this.labels.set(idOf(named), task.label);
    const controls = inContext(task.label, () => new TimerControls(task, timer, this.parts));
    this.controls.push(controls);
    return {
      kind: timer.kind,
      name: named.name,
      call: () => call(this.wiring),
      onCronJob: (job) => {
        steerCronJob(job, controls);
        controls.mount();
      },
      onInterval: () => controls.mount(),
      onIntervalCleared: () => controls.switchTo(false),
    };
  }
}
