import { TaskLockError } from '../../core/task-lock.error.js';
import { resolveTaskOptions, type TaskSettings } from '../../core/task-options.js';
import { quote } from '../../core/text.js';
import { inContext } from '../../core/values.js';
import type { Job } from '../../engine/run.js';
import type { ModuleSettings } from '../module-settings.js';
import type { TaskSource } from './discover.js';
import { applyOverride, type TaskFields } from './task-fields.js';

/** What this instance runs when a key's tick or trigger comes. */
export interface PlannedTask extends TaskSettings {
  label: string;
  key: string;
  job: Job;
}

/** Checks a task's options, with the module's `tasks` laid over them. */
export function settingsFor(
  { label, key, fields }: { label: string; key: string; fields: TaskFields },
  { overrides, engine }: ModuleSettings,
): TaskSettings {
  const override = overrides.get(key);
  const context = override ? `${label}, with tasks[${quote(key)}] of TaskLockModule` : label;
  return inContext(context, () => resolveTaskOptions(applyOverride(fields, override), engine.leaseMs));
}

/** One task for each key. Methods may share a key, so as to exclude each other, if at most one has a schedule. */
export function planTasks(sources: TaskSource[], settings: ModuleSettings): (PlannedTask & TaskSource)[] {
  const byKey = new Map<string, (PlannedTask & TaskSource)[]>();
  for (const source of sources) {
    const rivals = byKey.get(source.key) ?? [];
    if (rivals.some((rival) => isSameCode(rival, source))) continue;
    byKey.set(source.key, [...rivals, { ...source, ...settingsFor(source, settings) }]);
  }
  return [...byKey.values()].map((rivals) => {
    const [scheduled, second] = rivals.filter(({ declaration }) => declaration.schedule);
    if (scheduled && second) throw twoSchedules(scheduled, second);
    return scheduled ?? (rivals.length === 1 ? rivals[0]! : { ...rivals[0]!, job: refuseToGuess(rivals) });
  });
}

function isSameCode(a: TaskSource, b: TaskSource): boolean {
  return a.property === b.property && Object.getPrototypeOf(a.instance) === Object.getPrototypeOf(b.instance);
}

function twoSchedules(first: TaskSource, second: TaskSource): TaskLockError {
  return new TaskLockError(
    'INVALID_SCHEDULE',
    `${first.label} and ${second.label} both have a schedule for the key ${quote(first.key)}, and a task has ` +
      'one. Give each its own key, or leave one of them without a schedule.',
  );
}

function refuseToGuess(rivals: TaskSource[]): Job {
  return ({ key }) => {
    throw new TaskLockError(
      'UNSUPPORTED',
      `${rivals.map(({ label }) => label).join(' and ')} share the key ${quote(key)} and none has a schedule, ` +
        'so it is not clear which one to run. Call the method directly, or give each its own key.',
    );
  };
}
