import type { CancelTimer, Clock } from '../../core/clock.js';
import { asTyped, upcomingTicks } from '../../core/schedule/schedule.js';
import { withBounds } from '../../core/schedule/ticks.js';
import { isTaskLockError } from '../../core/task-lock.error.js';
import type { ResolvedSchedule } from '../../core/row/task-row.js';
import { quote, toRunError } from '../../core/text.js';
import { readDuration } from '../../core/options/values.js';
import type { Control } from '../../engine/control/control.js';
import type { DeclaredTask } from '../../engine/run/declared-task.js';
import type { NestTimer } from '../internals/timer-marks.js';
import type { TaskLog } from '../observe/task-log.js';
import type { TaskRegistry } from '../tasks/task-registry.service.js';

export interface BridgeParts {
  registry: TaskRegistry;
  control: Control;
  clock: Clock;
  log: TaskLog;
}

/** Nest's own controls, for a task with `@Cron` or `@Interval`. They return at once, and the store follows. */
export class TimerControls {
  /** The code's, or the last that `reschedule` was given. */
  schedule: ResolvedSchedule;
  lastStartedAt?: Date;
  private readonly disabled: boolean;
  private readonly delayMs: number;
  private mounted = false;
  private started = false;
  private delayed = false;
  private cancelDelay?: CancelTimer;
  private switching: Promise<void> = Promise.resolve();
  private sending: Promise<void> = Promise.resolve();
  private unsent?: ResolvedSchedule;

  /** The task is off until Nest mounts its timer. */
  constructor(
    private readonly task: DeclaredTask,
    timer: NestTimer,
    private readonly parts: BridgeParts,
  ) {
    const { disabled = false, initialDelay = 0 } = timer.kind === 'cron' ? timer : {};
    this.disabled = disabled;
    this.delayMs = readDuration('initialDelay', initialDelay, 0);
    this.schedule = task.declaration.schedule!;
    const { job } = task;
    task.job = (run) => {
      this.lastStartedAt = new Date(this.now());
      return job(run);
    };
    this.switchTo(false);
  }

  private now(): number {
    return this.parts.clock.now();
  }

  nextTicks(count: number): number[] {
    return upcomingTicks(withBounds(this.schedule, this.task.declaration), this.now(), count);
  }

  isOn(): boolean {
    return this.parts.registry.isOn(this.task);
  }

  /** Each `ScheduleModule` of the app mounts it, and the first counts. */
  mount(): void {
    if (this.mounted || this.disabled) return;
    this.mounted = true;
    if (this.delayMs > 0) this.delayed = true;
    else this.switchTo(true);
  }

  /** Call it once the boot has declared the tasks. */
  start(): Promise<void> {
    this.started = true;
    if (this.delayed) this.cancelDelay = this.parts.clock.setTimer(this.delayMs, () => this.switchTo(true));
    return this.sendSoon();
  }

  dropDelay(): void {
    this.delayed = false;
    this.cancelDelay?.();
  }

  switchTo(on: boolean): void {
    this.dropDelay();
    const switched = this.parts.registry.switchTask(this.task, on).catch((error: unknown) => {
      // The switch has taken effect here, and the engine has reported the store.
      if (!isTaskLockError(error, 'STORE_UNAVAILABLE')) this.report(on ? 'start()' : 'stop()', error);
    });
    this.switching = this.switching.then(() => switched);
    if (on) void this.sendSoon();
  }

  reschedule(schedule: ResolvedSchedule): void {
    this.schedule = this.unsent = schedule;
    void this.sendSoon();
  }

  private sendSoon(): Promise<void> {
    return (this.sending = this.sending.then(() => this.switching).then(() => this.send()));
  }

  private async send(): Promise<void> {
    const schedule = this.unsent;
    if (!schedule || !this.started) return;
    this.unsent = undefined;
    try {
      await this.parts.control.reschedule(this.task.key, asTyped(schedule));
    } catch (error) {
      // A job that was never on has no row yet, so its schedule waits for its start.
      if (isTaskLockError(error, 'UNKNOWN_TASK')) this.unsent ??= schedule;
      else this.report('setTime()', error);
    }
  }

  /** There is no caller to tell. */
  private report(action: string, error: unknown): void {
    this.parts.log.error(`${action} failed for task ${quote(this.task.key)}: ${toRunError(error).message}`);
  }
}
