import { TaskLockError } from '../../core/task-lock.error.js';
import { hasSchedule, TASK_FIELDS, type TaskFields } from '../../core/options/task-options.js';
import { inContext } from '../../core/options/values.js';
import type { Job } from '../../engine/run/run.js';
import { argumentsOf, lendArguments } from '../cron-task/cron-task.js';
import { exclusiveMethodsOf } from '../decorators/exclusive-methods.js';
import { labelOf } from '../decorators/wrap-method.js';
import type { ScopedProvider } from '../internals/scoped-provider.js';
import { type NestTimer, readNestTimer } from '../internals/timer-marks.js';
import { checkPoolName } from '../pools/pools.js';
import { droppedTimers } from '../schedule/dropped-timers.js';
import { decoratorOf, withNestSchedule } from '../schedule/nest-schedule.js';
import type { ModuleSettings } from '../settings/module-settings.js';
import { applyOverride, CALL_FIELDS, readDecoratorFields } from '../settings/task-fields.js';
import { declareTask } from '../tasks/declare-task.js';
import type { TaskMethod } from '../tasks/task-method.js';
import { callMethod, directCall, type Target } from './call-method.js';

const WORK_WITHOUT_LOCK = new Set(['timeoutMs', 'cron', 'timeZone', 'everyMs', 'enabled', 'description']);

/**
 * The task that a `CronTask` offers. A method with `@Cron` or `@Interval` is taken for its schedule and its entry,
 * because a mere direct call from Nest's timer would run a short job once on each instance.
 */
export function findCronTask(target: Target, settings: ModuleSettings): TaskMethod {
  const { instance, scoped } = target;
  if (scoped) readScopedArguments(scoped);
  const { key, options, pool, exclusive } = argumentsOf(instance);
  // It names its pool in its constructor, which is too late for the check on decorators.
  if (pool !== false)
    inContext(labelOf(instance, 'run'), () => checkPoolName(settings.pools, 'workers', pool));
  const methods = plainMethodsOf(instance);
  const timed = methods.flatMap(({ property, value }) => {
    const timer = readNestTimer([value]);
    return timer ? [{ property, timer }] : [];
  });
  const [{ property, timer } = { property: 'run', timer: undefined }] = timed;
  const label = labelOf(instance, property);
  const fields = inContext(label, () => {
    const schedules = timed.map((each) => `${decoratorOf(each.timer)} on ${each.property}`);
    if (hasSchedule(options)) schedules.push('the options given to super()');
    if (schedules.length > 1) {
      throw new TaskLockError(
        'INVALID_SCHEDULE',
        `A CronTask has one schedule, and this one has ${schedules.join(' and ')}. Keep one, and move any ` +
          'other job to a provider of its own.',
      );
    }
    if (!exclusive && scoped && timer) {
      throw new TaskLockError(
        'INVALID_SCHEDULE',
        "With exclusive: false, Nest's timer calls the method, and it cannot do so on a request-scoped or transient " +
          'provider. Move the schedule into the options given to super().',
      );
    }
    if (!exclusive) checkUnlocked(options, settings.overrides.get(key) ?? {}, timer);
    return withNestSchedule(readDecoratorFields(options), timer);
  });
  const job: Job = (run) => callMethod(target, property, run);
  const task = declareTask({ label, key, options: fields }, job, settings);
  return {
    task,
    instance,
    property,
    call: directCall(target, property, argumentsOf(instance), job),
    timer,
    warnings: methods.flatMap(({ value }) => droppedTimers([value])),
  };
}

/**
 * The key and the options are known only to the constructor, but at boot there is no run for which to build the scoped
 * dependencies. So the constructor gets only the singletons, and is stopped at its `super()`.
 */
function readScopedArguments(scoped: ScopedProvider): void {
  const standIn = (name: string): object => {
    const refuse = (): never => {
      throw new Error(`It uses ${name}, which is request-scoped or transient.`);
    };
    return new Proxy(refuse, { get: refuse });
  };
  lendArguments(scoped.placeholder, () => scoped.callWithSingletons(standIn));
}

function checkUnlocked(options: TaskFields, override: TaskFields, timer: NestTimer | undefined): void {
  const merged = applyOverride(options, override);
  const unused = [...TASK_FIELDS, ...CALL_FIELDS].find(
    (name) => Reflect.get(merged, name) !== undefined && !WORK_WITHOUT_LOCK.has(name),
  );
  if (unused) {
    throw new TaskLockError(
      'INVALID_OPTION',
      `${unused} has no effect beside exclusive: false. Remove one of them.`,
    );
  }
  if (timer && (hasSchedule(override) || merged.enabled !== undefined)) {
    throw new TaskLockError(
      'INVALID_OPTION',
      "With exclusive: false, Nest's timer follows neither enabled nor a schedule in tasks. Move the schedule " +
        'into the options given to super().',
    );
  }
}

/** One that also has `@ExclusiveCron` is a task in its own right. */
function plainMethodsOf(instance: object): { property: string; value: unknown }[] {
  const ownClass = Object.getPrototypeOf(instance) as object;
  const seen = new Set(exclusiveMethodsOf(ownClass).map(({ property }) => property));
  const methods: { property: string; value: unknown }[] = [];
  for (let level: object | null = ownClass; level; level = Object.getPrototypeOf(level) as object | null) {
    for (const [property, { value }] of Object.entries(Object.getOwnPropertyDescriptors(level))) {
      if (!seen.has(property)) methods.push({ property, value });
      seen.add(property);
    }
  }
  return methods;
}
