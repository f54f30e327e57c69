import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import { inContext, readKey } from '../../core/options/values.js';
import type { Job } from '../../engine/run/run.js';
import { argumentsOf, isCronTask } from '../cron-task/cron-task.js';
import { type ExclusiveMethod, exclusiveMethodsOf } from '../decorators/exclusive-methods.js';
import { handlerMethodsOf } from '../decorators/task-handler.decorator.js';
import { labelOf } from '../decorators/wrap-method.js';
import { isAliasOfScoped, type Provided } from '../internals/container.js';
import { readNestTimer } from '../internals/timer-marks.js';
import { ProvidedObjects } from '../internals/twins.js';
import { poolUsesOf } from '../pools/pool-uses.js';
import { droppedTimers } from '../schedule/dropped-timers.js';
import { withNestSchedule } from '../schedule/nest-schedule.js';
import type { ModuleSettings } from '../settings/module-settings.js';
import { readDecoratorFields } from '../settings/task-fields.js';
import { declareTask } from '../tasks/declare-task.js';
import type { TaskMethod } from '../tasks/task-method.js';
import { callMethod, directCall, type Target } from './call-method.js';
import { findCronTask } from './find-cron-task.js';

export interface Discovery {
  /** The objects whose methods need their app. */
  objects: ProvidedObjects;
  /** A class that is provided twice comes twice. */
  locked: TaskMethod[];
  /** Those of `CronTask`s with `exclusive: false`. */
  unlocked: TaskMethod[];
}

export function discover(provided: Provided[], settings: ModuleSettings): Discovery {
  const wired = provided.filter((each) => needsApp(each.prototype) && !isAliasOfScoped(each));
  const found: Discovery = { objects: new ProvidedObjects(wired), locked: [], unlocked: [] };
  for (const instance of found.objects) {
    const prototype = Object.getPrototypeOf(instance) as object;
    const methods = exclusiveMethodsOf(prototype);
    const target = { instance, scoped: found.objects.scoped.get(instance) };
    for (const method of methods) found.locked.push(findDecorated(target, method, methods, settings));
    if (!isCronTask(prototype)) continue;
    const task = findCronTask(target, settings);
    (argumentsOf(instance).exclusive ? found.locked : found.unlocked).push(task);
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

function needsApp(prototype: object): boolean {
  return (
    isCronTask(prototype) ||
    exclusiveMethodsOf(prototype).length > 0 ||
    handlerMethodsOf(prototype).length > 0 ||
    poolUsesOf(prototype).some(({ isMethod }) => isMethod)
  );
}

function findDecorated(
  target: Target,
  method: ExclusiveMethod,
  siblings: ExclusiveMethod[],
  settings: ModuleSettings,
): TaskMethod {
  const { instance } = target;
  const { key, property, watch } = method;
  const label = labelOf(instance, property);
  const layers = timedLayersOf(instance, method);
  const timer = readNestTimer(layers);
  const options = inContext(label, () => {
    const twin = siblings.find((other) => other !== method && other.property === property);
    if (twin) throw decoratedTwice(method, twin);
    readKey(key);
    return withNestSchedule(readDecoratorFields(method.options), timer);
  });
  // Through whatever else wraps the method. Our own wrapper then finds the run live, and joins it.
  const job: Job = (run) => watch.callThroughWrappers(label, run, () => callMethod(target, property, run));
  const task = declareTask({ label, key, options }, job, settings);
  const call = directCall(target, property, method, job);
  return { task, instance, property, call, timer, warnings: droppedTimers(layers) };
}

/** The forms of the method that may carry its timer, outermost first. A subclass's own replaces the inherited one. */
function timedLayersOf(instance: object, { prototype, property, layers }: ExclusiveMethod): unknown[] {
  const outer: unknown[] = [instance, Object.getPrototypeOf(instance)].map((it) => Reflect.get(it, property));
  const decorated: unknown = Reflect.get(prototype, property);
  return outer[1] !== decorated && readNestTimer(outer) ? outer : [...outer, decorated, ...layers];
}

function decoratedTwice(first: ExclusiveMethod, second: ExclusiveMethod): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `@ExclusiveCron is there twice, for ${quote(first.key)} and ${quote(second.key)}. Keep one, and take a ` +
      'second lock inside the method with TaskLockService.runExclusive().',
  );
}
