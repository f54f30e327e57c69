import { TaskLockError } from '../../core/task-lock.error.js';
import { inContext } from '../../core/values.js';
import { type NestTimer, type Provided, replaceNestTimers, type StandIn } from '../nest-internals.js';
import type { TaskSource } from '../tasks/discover.js';
import type { PlannedTask } from '../tasks/plan-tasks.js';
import type { Method } from '../wrap-method.js';
import { decoratorOf } from './nest-schedule.js';
import { steerCronJob } from './steer-cron-job.js';
import { type BridgeParts, TimedTask } from './timed-task.js';

type Task = PlannedTask & TaskSource;

/** The engine times our `@Cron` and `@Interval` methods. This keeps Nest's own controls working on them. */
export class ScheduleBridge {
  private readonly timedTasks: TimedTask[] = [];

  constructor(private readonly parts: BridgeParts) {}

  /** @param sources With the twins of a provider that is listed twice, which Nest must not time either. */
  connect(provided: Provided[], tasks: Task[], sources: TaskSource[]): void {
    const timed = tasks.flatMap((task) => (task.timer ? [{ task, timer: task.timer }] : []));
    if (timed.length === 0) return;
    const ours = new Map<object, Set<unknown>>();
    for (const { instance, property, timer } of sources) {
      if (timer) ours.set(instance, (ours.get(instance) ?? new Set()).add(property));
    }
    const standIns = timed.map(({ task, timer }) => this.standInFor(task, timer));
    if (replaceNestTimers(provided, (object, name) => ours.get(object)?.has(name) ?? false, standIns)) return;
    const { task, timer } = timed[0]!;
    throw new TaskLockError(
      'INVALID_SCHEDULE',
      `${task.label}: ${decoratorOf(timer)} does nothing without ScheduleModule. Import ScheduleModule.forRoot(), ` +
        "or move the schedule into the task's own options.",
    );
  }

  async start(): Promise<void> {
    await Promise.all(this.timedTasks.map((task) => task.start()));
  }

  stop(): void {
    for (const task of this.timedTasks) task.dropDelay();
  }

  private standInFor(task: Task, timer: NestTimer): StandIn {
    const { label, key, instance, property } = task;
    const timed = inContext(label, () => new TimedTask(task, timer, this.parts));
    this.timedTasks.push(timed);
    return {
      kind: timer.kind,
      name: timer.name || key,
      call: () => (Reflect.get(instance, property) as Method).call(instance),
      onCronJob: (job) => {
        steerCronJob(job, timed);
        timed.mount();
      },
      onInterval: () => timed.mount(),
      onIntervalCleared: () => timed.switchTo(false),
    };
  }
}
