import { TaskLockError } from '../../core/task-lock.error.js';
import { inContext } from '../../core/values.js';
import type { Method } from '../decorators/wrap-method.js';
import type { Schedulers, StandIn } from '../internals/schedulers.js';
import type { NestTimer } from '../internals/timer-marks.js';
import type { TaskMethod } from '../tasks/task-method.js';
import { decoratorOf } from './nest-schedule.js';
import { steerCronJob } from './steer-cron-job.js';
import { type BridgeParts, TimerControls } from './timer-controls.js';

/** The engine times our `@Cron` and `@Interval` methods. This keeps Nest's own controls working on them. */
export class ScheduleBridge {
  private readonly controls: TimerControls[] = [];

  constructor(
    private readonly schedulers: Schedulers,
    private readonly parts: BridgeParts,
  ) {}

  /** @param all With the twins of a provider that is listed twice, which Nest must not time either. */
  connect(chosen: TaskMethod[], all: TaskMethod[]): void {
    const timed = chosen.filter(({ timer }) => timer);
    if (timed.length === 0) return;
    const ours = new Map<object, Set<unknown>>();
    for (const { instance, property, timer } of all) {
      if (timer) ours.set(instance, (ours.get(instance) ?? new Set()).add(property));
    }
    const standIns = timed.map((method) => this.standInFor(method, method.timer!));
    if (this.schedulers.replaceTimers((object, name) => ours.get(object)?.has(name) ?? false, standIns))
      return;
    const { task, timer } = timed[0]!;
    throw new TaskLockError(
      'INVALID_SCHEDULE',
      `${task.label}: ${decoratorOf(timer!)} does nothing without ScheduleModule. Import ScheduleModule.forRoot(), ` +
        "or move the schedule into the task's own options.",
    );
  }

  async start(): Promise<void> {
    await Promise.all(this.controls.map((each) => each.start()));
  }

  stop(): void {
    for (const each of this.controls) each.dropDelay();
  }

  private standInFor({ task, instance, property }: TaskMethod, timer: NestTimer): StandIn {
    const controls = inContext(task.label, () => new TimerControls(task, timer, this.parts));
    this.controls.push(controls);
    return {
      kind: timer.kind,
      name: timer.name || task.key,
      call: () => (Reflect.get(instance, property) as Method).call(instance),
      onCronJob: (job) => {
        steerCronJob(job, controls);
        controls.mount();
      },
      onInterval: () => controls.mount(),
      onIntervalCleared: () => controls.switchTo(false),
    };
  }
}
