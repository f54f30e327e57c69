import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import type { DeclaredTask } from '../../engine/run/declared-task.js';
import type { Job } from '../../engine/run/run.js';
import type { ProvidedObjects } from '../internals/twins.js';
import type { TaskMethod } from '../tasks/task-method.js';

/** Methods may share a key, so as to exclude each other, if at most one has a schedule. */
export function onePerKey(groups: TaskMethod[][]): TaskMethod[] {
  return groups.map((rivals) => {
    const [scheduled, second] = rivals.filter(isScheduled);
    if (scheduled && second) throw twoSchedules(scheduled.task, second.task);
    if (!scheduled && rivals.length > 1) rivals[0]!.task.job = refuseToGuess(rivals);
    return scheduled ?? rivals[0]!;
  });
}

/** A class that is provided twice in the same way counts once. */
export function groupByKey(methods: TaskMethod[], objects: ProvidedObjects): TaskMethod[][] {
  const byKey = new Map<string, TaskMethod[]>();
  for (const method of methods) {
    const { key, label } = method.task;
    const rivals = byKey.get(key) ?? [];
    const copies = rivals.filter((rival) => isSameCode(rival, method));
    if (copies.some(({ instance }) => objects.areTwins(instance, method.instance))) continue;
    if (isScheduled(method) && copies.some(isScheduled)) throw providedTwice(label, `task ${quote(key)}`);
    byKey.set(key, [...rivals, method]);
  }
  return [...byKey.values()];
}

function isSameCode(a: TaskMethod, b: TaskMethod): boolean {
  return a.property === b.property && Object.getPrototypeOf(a.instance) === Object.getPrototypeOf(b.instance);
}

function isScheduled({ task: { declaration } }: TaskMethod): boolean {
  return (declaration.schedule ?? declaration.follows) !== undefined;
}

/** For two objects of one class, of which only one would get the work. */
export function providedTwice(label: string, what: string): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `${label}: The class is provided twice, by different factories or values or with different dependencies, and ` +
      `only one of the two would run as ${what}. Provide it in one module and export it, or give each object a ` +
      'key of its own with TaskManager.register().',
  );
}

function twoSchedules(first: DeclaredTask, second: DeclaredTask): TaskLockError {
  return new TaskLockError(
    'INVALID_SCHEDULE',
    `${first.label} and ${second.label} both have a schedule or follows for the key ${quote(first.key)}, and a task has ` +
      'one. Give each its own key, or leave one of them without a schedule.',
  );
}

function refuseToGuess(rivals: TaskMethod[]): Job {
  return ({ key }) => {
    throw new TaskLockError(
      'UNSUPPORTED',
      `${rivals.map(({ task }) => task.label).join(' and ')} share the key ${quote(key)} and none has a schedule, ` +
        'so it is not clear which one to run. Call the method directly, or give each its own key.',
    );
  };
}
