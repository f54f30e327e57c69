import { TaskLockError } from '../core/task-lock.error.js';
import type { TaskSettings } from '../core/task-options.js';
import type { UnlockedRunner } from '../engine/unlocked-runner.js';
import type { ModuleSettings } from './module-settings.js';
import type { TaskSource } from './tasks/discover.js';
import { settingsFor } from './tasks/plan-tasks.js';
import { applyOverride, hasSchedule } from './tasks/task-fields.js';

const NEED_A_LOCK = [
  'leaseMs',
  'minHoldMs',
  'catchUp',
  'retries',
  'retryDelayMs',
  'maxSuccessAgeMs',
] as const;

/** Times the `CronTask`s with `exclusive: false`. Those with `@Cron` or `@Interval` are left to Nest's own timer. */
export class UnlockedTicks {
  private readonly tasks: (TaskSource & TaskSettings)[] = [];

  constructor(
    private readonly runner: UnlockedRunner,
    private readonly settings: ModuleSettings,
  ) {}

  has(key: string): boolean {
    return this.tasks.some((task) => task.key === key);
  }

  /** A class that is provided twice is one task. */
  add(source: TaskSource): void {
    const { key, label, fields, timer } = source;
    if (this.tasks.some((task) => task.key === key && task.label === label)) return;
    const override = this.settings.overrides.get(key) ?? {};
    const merged = applyOverride(fields, override);
    const unused = NEED_A_LOCK.find((name) => merged[name] !== undefined);
    if (unused) throw refusal(label, `${unused} has no effect beside exclusive: false. Remove one of them.`);
    if (timer && (hasSchedule(override) || merged.enabled !== undefined)) {
      throw refusal(
        label,
        "With exclusive: false, Nest's timer follows neither enabled nor a schedule in tasks. Move the schedule " +
          'into the options given to super().',
      );
    }
    this.tasks.push({ ...source, ...settingsFor(source, this.settings) });
  }

  /** The engine's drain ends the ticks. */
  start(): void {
    for (const { key, job, timer, enabled, declaration, terms } of this.tasks) {
      if (timer || !declaration.schedule || !enabled || !this.settings.enabled) continue;
      this.runner.repeat(key, declaration.schedule, terms.timeoutMs, job);
    }
  }
}

function refusal(label: string, message: string): TaskLockError {
  return new TaskLockError('INVALID_OPTION', `${label}: ${message}`);
}
