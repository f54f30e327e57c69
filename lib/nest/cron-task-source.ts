import { TaskLockError } from '../core/task-lock.error.js';
import { inContext } from '../core/values.js';
import { isCronTask, statementOf } from './cron-task.js';
import { type NestTimer, readNestTimer } from './nest-internals.js';
import type { PoolSettings } from './pools/pool-settings.js';
import { checkPoolName } from './pools/pools.js';
import { decoratorOf, withNestSchedule } from './schedule/nest-schedule.js';
import type { TaskSource } from './tasks/discover.js';
import { exclusiveMethodsOf } from './tasks/exclusive-methods.js';
import { hasSchedule } from './tasks/task-fields.js';
import { labelOf, type Method } from './wrap-method.js';

/**
 * The task that a `CronTask` offers. A method with `@Cron` or `@Interval` is taken for its schedule and its entry,
 * because a mere direct call from Nest's timer would run a short job once on each instance.
 */
export function cronTaskSource(instance: object): TaskSource {
  const { key, options } = statementOf(instance);
  const timed = timedMethodsOf(instance);
  const [{ property, timer } = { property: 'run', timer: undefined }] = timed;
  const label = labelOf(instance, property);
  return inContext(label, () => {
    const schedules = timed.map((each) => `${decoratorOf(each.timer)} on ${each.property}`);
    if (hasSchedule(options)) schedules.push('the options given to super()');
    if (schedules.length > 1) {
      throw new TaskLockError(
        'INVALID_SCHEDULE',
        `A CronTask has one schedule, and this one has ${schedules.join(' and ')}. Keep one, and move any ` +
          'other job to a provider of its own.',
      );
    }
    const job = (): unknown => (Reflect.get(instance, property) as Method).call(instance);
    return { label, key, fields: withNestSchedule(options, timer), job, instance, property, timer };
  });
}

/** A `CronTask` names its pool in its constructor, which is too late for the check on decorators. */
export function checkPoolsOf(objects: object[], settings: PoolSettings): void {
  for (const { label, pool } of objects.filter(isCronTask).map(statementOf)) {
    if (pool !== false) inContext(label, () => checkPoolName(settings, 'workers', pool));
  }
}

/** One that also has `@ExclusiveCron` is a task in its own right. */
function timedMethodsOf(instance: object): { property: string; timer: NestTimer }[] {
  const ownClass = Object.getPrototypeOf(instance) as object;
  const seen = new Set(exclusiveMethodsOf(ownClass).map(({ property }) => property));
  const timed: { property: string; timer: NestTimer }[] = [];
  for (let level: object | null = ownClass; level; level = Object.getPrototypeOf(level) as object | null) {
    for (const [property, { value }] of Object.entries(Object.getOwnPropertyDescriptors(level))) {
      const timer = seen.has(property) ? undefined : readNestTimer([value]);
      seen.add(property);
      if (timer) timed.push({ property, timer });
    }
  }
  return timed;
}
