import { resolveTaskOptions, TASK_FIELDS } from '../../core/options/task-options.js';
import { quote } from '../../core/text.js';
import { inContext, readFields } from '../../core/options/values.js';
import type { DeclaredTask } from '../../engine/run/declared-task.js';
import type { Job } from '../../engine/run/run.js';
import type { ModuleSettings } from '../settings/module-settings.js';
import { applyOverride, type TaskArguments } from '../settings/task-fields.js';
import { withAround } from './with-around.js';

/** Every task comes through here, whatever its source. It checks the options, with the module's `tasks` over them. */
export function declareTask(
  { label, key, options }: TaskArguments,
  job: Job,
  { overrides, engine, around }: ModuleSettings,
): DeclaredTask {
  const fields = inContext(label, () => readFields('the task options', options, TASK_FIELDS));
  const override = overrides.get(key);
  const context = override ? `${label}, with tasks[${quote(key)}] of TaskLockModule` : label;
  const settings = inContext(context, () =>
    resolveTaskOptions(applyOverride(fields, override), engine.leaseMs),
  );
  return { label, key, job: withAround(job, around), ...settings };
}
