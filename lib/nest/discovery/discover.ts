import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import { inContext, readKey } from '../../core/options/values.js';
import type { Job } from '../../engine/run/run.js';
import { argumentsOf, isCronTask } from '../cron-task/cron-task.js';
import { type ExclusiveMethod, exclusiveMethodsOf } from '../decorators/exclusive-methods.js';
import { handlerMethodsOf } from '../decorators/task-handler.decorator.js';
import { labelOf, type Method } from '../decorators/wrap-method.js';
import type { Provided } from '../internals/container.js';
import { readNestTimer } from '../internals/timer-marks.js';
import { Singletons } from '../internals/twins.js';
import { poolUsesOf } from '../pools/pool-uses.js';
import { droppedTimers } from '../schedule/dropped-timers.js';
import { withNestSchedule } from '../schedule/nest-schedule.js';
import type { ModuleSettings } from '../settings/module-settings.js';
import { readDecoratorFields } from '../settings/task-fields.js';
import { declareTask } from '../tasks/declare-task.js';
import type { TaskMethod } from '../tasks/task-method.js';
import { findCronTask } from './find-cron-task.js';

export interface Discovery {
  /** The objects whose methods need their app. */
  objects: Singletons;
  /** A class that is provided twice comes twice. */
  locked: TaskMethod[];
  /** Those of `CronTask`s with `exclusive: false`. */
  unlocked: TaskMethod[];
}

export function discover(provided: Provided[], settings: ModuleSettings): Discovery {
  const wired = provided.filter(({ prototype, scopeProblem }) => {
    const label = firstWiredMember(prototype);
    if (label !== undefined && scopeProblem) throw notSingleton(label, scopeProblem);
    return label !== undefined;
  });
  const found: Discovery = { objects: new Singletons(wired), locked: [], unlocked: [] };
  for (const instance of found.objects) {
    const prototype = Object.getPrototypeOf(instance) as object;
    const methods = exclusiveMethodsOf(prototype);
    for (const method of methods) found.locked.push(findDecorated(instance, method, methods, settings));
    if (isCronTask(prototype))
      (argumentsOf(instance).exclusive ? found.locked : found.unlocked).push(
        findCronTask(instance, settings),
      );
  }
  return found;
}

/** Whether a call of the method takes a lock. A `CronTask`'s timed method is taken to call its `run`. */
export function isLocked(instance: object, property: string): boolean {
  const prototype = Object.getPrototypeOf(instance) as object;
  if (exclusiveMethodsOf(prototype).some((method) => method.property === property)) return true;
  return isCronTask(prototype) && argumentsOf(instance)?.exclusive;
}

export function hasTasks({ prototype }: Provided): boolean {
  return isCronTask(prototype) || exclusiveMethodsOf(prototype).length > 0;
}

/** The label of something in the class that works only on a wired singleton, if there is any. */
function firstWiredMember(prototype: object): string | undefined {
  if (isCronTask(prototype)) return labelOf(prototype, 'run');
  const method =
    exclusiveMethodsOf(prototype)[0] ??
    handlerMethodsOf(prototype)[0] ??
    poolUsesOf(prototype).find(({ isMethod }) => isMethod);
  return method && labelOf(prototype, method.property!);
}

function findDecorated(
  instance: object,
  method: ExclusiveMethod,
  siblings: ExclusiveMethod[],
  settings: ModuleSettings,
): TaskMethod {
  const { key, property, watch } = method;
  const label = labelOf(instance, property);
  const current = (): Method => Reflect.get(instance, property) as Method;
  const layers = timedLayersOf(instance, method);
  const timer = readNestTimer(layers);
  const options = inContext(label, () => {
    const twin = siblings.find((other) => other !== method && other.property === property);
    if (twin) throw decoratedTwice(method, twin);
    readKey(key);
    return withNestSchedule(readDecoratorFields(method.options), timer);
  });
  // Through whatever else wraps the method. Our own wrapper then finds the run live, and joins it.
  const job: Job = (run) => watch.callThroughWrappers(label, run, () => current().call(instance));
  const task = declareTask({ label, key, options }, job, settings);
  return { task, instance, property, timer, warnings: droppedTimers(layers) };
}

/** The forms of the method that may carry its timer, outermost first. A subclass's own replaces the inherited one. */
function timedLayersOf(instance: object, { prototype, property, layers }: ExclusiveMethod): unknown[] {
  const outer: unknown[] = [instance, Object.getPrototypeOf(instance)].map((it) => Reflect.get(it, property));
  const decorated: unknown = Reflect.get(prototype, property);
  return outer[1] !== decorated && readNestTimer(outer) ? outer : [...outer, decorated, ...layers];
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
