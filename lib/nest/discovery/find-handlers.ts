import { resolveHandler } from '../../core/options/stored-options.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import { inContext } from '../../core/options/values.js';
import type { DeclaredHandler } from '../../engine/run/declared-task.js';
import { exclusiveMethodsOf } from '../decorators/exclusive-methods.js';
import { handlerMethodsOf } from '../decorators/task-handler.decorator.js';
import { labelOf } from '../decorators/wrap-method.js';
import type { ProvidedObjects } from '../internals/twins.js';
import type { ModuleSettings } from '../settings/module-settings.js';
import { withAround } from '../tasks/with-around.js';
import { callMethod } from './call-method.js';
import { providedTwice } from './one-per-key.js';

/** The `@TaskHandler` methods of these objects. A class that is provided twice in the same way counts once. */
export function findHandlers(objects: ProvidedObjects, settings: ModuleSettings): DeclaredHandler[] {
  const handlers = new Map<string, DeclaredHandler>();
  const firstOfClass = new Map<object, object>();
  for (const instance of objects) {
    const prototype = Object.getPrototypeOf(instance) as object;
    const first = firstOfClass.get(prototype) ?? instance;
    firstOfClass.set(prototype, first);
    for (const { name, options, property } of handlerMethodsOf(prototype)) {
      const label = labelOf(instance, property);
      if (first !== instance) {
        if (objects.areTwins(first, instance)) continue;
        throw providedTwice(label, `the handler ${quote(name)}`);
      }
      const handler = inContext(label, () => resolveHandler(name, options, settings.engine.leaseMs));
      if (exclusiveMethodsOf(prototype).some((method) => method.property === property))
        throw alsoExclusive(label);
      const rival = handlers.get(name);
      if (rival) throw sameName(name, rival.label, label);
      const target = { instance, scoped: objects.scoped.get(instance) };
      const job = withAround((run) => callMethod(target, property, run, run), settings.around);
      handlers.set(name, { ...handler, label, job });
    }
  }
  return [...handlers.values()];
}

function sameName(name: string, first: string, second: string): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `${first} and ${second} are both the handler ${quote(name)}. Give each its own name.`,
  );
}

/** Under the second lock, all but one of the tasks that run together would be skipped, and recorded as successes. */
function alsoExclusive(label: string): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `${label} has both @TaskHandler and @ExclusiveCron. Each stored task has a lock of its own, so remove ` +
      '@ExclusiveCron, or move it to another method.',
  );
}
