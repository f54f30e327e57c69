import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import { inContext, readKey } from '../../core/values.js';
import type { Job } from '../../engine/run.js';
import { cronTaskSource } from '../cron-task-source.js';
import { isCronTask, statementOf } from '../cron-task.js';
import { type NestTimer, type Provided, readNestTimer } from '../nest-internals.js';
import { poolUsesOf } from '../pools/pool-uses.js';
import { withNestSchedule } from '../schedule/nest-schedule.js';
import { labelOf, type Method } from '../wrap-method.js';
import { type ExclusiveMethod, exclusiveMethodsOf } from './exclusive-methods.js';
import { readDecoratorFields, type TaskFields } from './task-fields.js';

/** Code that a provider offers for a key. */
export interface TaskSource {
  /** For messages: `Class.method`. */
  label: string;
  key: string;
  fields: TaskFields;
  job: Job;
  instance: object;
  property: string | symbol;
  /** The method's `@Cron` or `@Interval`. */
  timer?: NestTimer;
}

export interface Discovery {
  /** The objects whose methods need their app. */
  objects: object[];
  /** A class that is provided twice comes twice. */
  sources: TaskSource[];
  /** Those of `CronTask`s with `exclusive: false`, which are not among `sources`. */
  unlocked: TaskSource[];
}

export function discover(provided: Provided[]): Discovery {
  const objects = new Set<object>();
  const sources: TaskSource[] = [];
  const unlocked: TaskSource[] = [];
  for (const { prototype, instance, scopeProblem } of provided) {
    const label = firstWiredMember(prototype);
    if (label === undefined) continue;
    if (scopeProblem) throw notSingleton(label, scopeProblem);
    if (!instance || objects.has(instance)) continue;
    objects.add(instance);
    sources.push(...sourcesOf(instance, prototype));
    if (isCronTask(prototype))
      (statementOf(instance).exclusive ? sources : unlocked).push(cronTaskSource(instance));
  }
  return { objects: [...objects], sources, unlocked };
}

/** The label of something in the class that works only on a wired singleton, if there is any. */
function firstWiredMember(prototype: object): string | undefined {
  if (isCronTask(prototype)) return labelOf(prototype, 'run');
  const method = exclusiveMethodsOf(prototype)[0] ?? poolUsesOf(prototype).find(({ isMethod }) => isMethod);
  return method && labelOf(prototype, method.property!);
}

function sourcesOf(instance: object, prototype: object): TaskSource[] {
  const methods = exclusiveMethodsOf(prototype);
  return methods.map((method) => {
    const label = labelOf(prototype, method.property);
    return inContext(label, () => {
      const twin = methods.find((other) => other !== method && other.property === method.property);
      if (twin) throw decoratedTwice(method, twin);
      return methodSource(label, instance, method);
    });
  });
}

function methodSource(label: string, instance: object, method: ExclusiveMethod): TaskSource {
  const { property, layers, watch } = method;
  const current = (): Method => Reflect.get(instance, property) as Method;
  const timer = readNestTimer([current(), Reflect.get(Object.getPrototypeOf(instance), property), ...layers]);
  const key = readKey(method.key);
  const fields = withNestSchedule(readDecoratorFields(method.options), timer);
  // Through whatever else wraps the method. Our own wrapper then finds the run live, and joins it.
  const job: Job = (run) => watch.callThroughWrappers(label, run, () => current().call(instance));
  return { label, key, fields, job, instance, property, timer };
}

function notSingleton(label: string, problem: string): TaskLockError {
  return new TaskLockError(
    'UNSUPPORTED',
    `${label}: The provider is not a singleton, because ${problem}. Move the method to a provider in the ` +
      'default scope, and get scoped providers inside the job with ModuleRef.resolve().',
  );
}

function decoratedTwice(first: ExclusiveMethod, second: ExclusiveMethod): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `@ExclusiveCron is there twice, for ${quote(first.key)} and ${quote(second.key)}. Keep one, and take a ` +
      'second lock inside the method with TaskLockService.runExclusive().',
  );
}
