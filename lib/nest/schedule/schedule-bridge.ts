import type { CancelTimer, Clock } from '../../core/clock.js';
import { isTaskLockError, TaskLockError } from '../../core/task-lock.error.js';
import type { ResolvedSchedule } from '../../core/task-row.js';
import { quote, toRunError } from '../../core/text.js';
import { inContext, readDuration } from '../../core/values.js';
import type { Control } from '../../engine/control.js';
import { type NestTimer, type Provided, replaceNestTimers, type StandIn } from '../nest-internals.js';
import type { TaskLog } from '../observe/task-log.js';
import type { TaskSource } from '../tasks/discover.js';
import type { PlannedTask } from '../tasks/plan-tasks.js';
import type { TaskRegistry } from '../tasks/task-registry.service.js';
import { decoratorOf } from './nest-schedule.js';
import { steerCronJob } from './steer-cron-job.js';

type Task = PlannedTask & TaskSource;

export interface BridgeParts {
  registry: TaskRegistry;
  control: Control;
  clock: Clock;
  log: TaskLog;
}

/** The engine times our `@Cron` and `@Interval` methods. This keeps Nest's own controls working on them. */
export class ScheduleBridge {
  private readonly delays = new Map<Task, CancelTimer>();
  /** What has to wait until the tasks are declared. Absent once they are. */
  private deferred?: (() => unknown)[] = [];

  constructor(private readonly parts: BridgeParts) {}

  connect(provided: Provided[], tasks: Task[], sources: TaskSource[]): void {
    const timed = tasks.flatMap((task) => (task.timer ? [{ task, timer: task.timer }] : []));
    if (timed.length === 0) return;
    const ours = new Map<object, Set<unknown>>();
    for (const { instance, property, timer } of sources) {
      if (timer) ours.set(instance, (ours.get(instance) ?? new Set()).add(property));
    }
    const standIns = timed.map(({ task, timer }) =>
      inContext(task.label, () => this.standInFor(task, timer)),
    );
    if (replaceNestTimers(provided, (object, name) => ours.get(object)?.has(name) ?? false, standIns)) return;
    const { task, timer } = timed[0]!;
    throw new TaskLockError(
      'INVALID_SCHEDULE',
      `${task.label}: ${decoratorOf(timer)} does nothing without ScheduleModule. Import ScheduleModule.forRoot(), ` +
        'or move the schedule into the options of @ExclusiveCron.',
    );
  }

  async start(): Promise<void> {
    const steps = this.deferred ?? [];
    this.deferred = undefined;
    for (const step of steps) await step();
  }

  stop(): void {
    for (const cancel of this.delays.values()) cancel();
    this.delays.clear();
  }

  private standInFor(task: Task, timer: NestTimer): StandIn {
    const { registry, clock } = this.parts;
    const { disabled = false, initialDelay = 0 } = timer.kind === 'cron' ? timer : {};
    const delayMs = readDuration('initialDelay', initialDelay, 0);
    const { job } = task;
    const controls = {
      schedule: task.declaration.schedule!,
      lastStartedAt: undefined as Date | undefined,
      now: (): number => clock.now(),
      isOn: (): boolean => registry.isOn(task),
      switchTo: (on: boolean): void => this.switchTask(task, on),
      reschedule: (schedule: ResolvedSchedule): void => {
        controls.schedule = schedule;
        this.onceStarted(() => this.reschedule(task, schedule));
      },
    };
    task.job = (run) => {
      controls.lastStartedAt = new Date(clock.now());
      return job(run);
    };
    let mounted = false;
    const mount = (): void => {
      if (mounted || disabled) return;
      mounted = true;
      if (delayMs === 0) this.switchTask(task, true);
      else this.switchOnAfter(task, delayMs);
    };
    this.switchTask(task, false);
    return {
      kind: timer.kind,
      name: timer.name || task.key,
      call: () => (Reflect.get(task.instance, task.property) as () => unknown).call(task.instance),
      onCronJob: (cronJob) => {
        steerCronJob(cronJob, controls);
        mount();
      },
      onInterval: mount,
      onIntervalCleared: () => this.switchTask(task, false),
    };
  }

  private switchOnAfter(task: Task, delayMs: number): void {
    // The timer waits for the boot to succeed. A switch before then withdraws the entry.
    this.delays.set(task, () => {});
    this.onceStarted(() => {
      if (!this.delays.has(task)) return;
      this.delays.set(
        task,
        this.parts.clock.setTimer(delayMs, () => this.switchTask(task, true)),
      );
    });
  }

  private switchTask(task: Task, on: boolean): void {
    this.delays.get(task)?.();
    this.delays.delete(task);
    this.parts.registry.switchTask(task, on).catch((error: unknown) => {
      // The switch has taken effect here, and the engine has reported the store.
      if (!isTaskLockError(error, 'STORE_UNAVAILABLE')) this.report(task, on ? 'start()' : 'stop()', error);
    });
  }

  private async reschedule(task: Task, schedule: ResolvedSchedule): Promise<void> {
    await this.parts.control
      .reschedule(task.key, schedule)
      .catch((error: unknown) => this.report(task, 'setTime()', error));
  }

  private onceStarted(step: () => unknown): void {
    if (this.deferred) this.deferred.push(step);
    else step();
  }

  /** Nest's controls return nothing, so there is no caller to tell. */
  private report(task: Task, action: string, error: unknown): void {
    this.parts.log.error(`${action} failed for task ${quote(task.key)}: ${toRunError(error).message}`);
  }
}
