// What `run` and `forEach` have in common for each piece of work.
import { TaskLockError } from '../core/task-lock.error.js';
import type { ItemCounts } from '../core/run.types.js';
import { invalidOption } from '../core/options/values.js';
import { isObservable } from '../engine/run/run.js';
import type { Origin } from './semaphore.js';

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== 'function') throw invalidOption(name, value, 'a function, such as () => this.send()');
}

/** Where to count the work. What an item hands to a pool in turn is part of that item, and is not counted again. */
export function countsFor({ owner, outer }: Origin): ItemCounts {
  return outer?.owner === owner ? { succeeded: 0, failed: 0 } : owner.items;
}

/** Nobody would subscribe to it, so the item would count as done with nothing done. */
export function refuseObservable(result: unknown): TaskLockError | undefined {
  if (!isObservable(result)) return undefined;
  return new TaskLockError(
    'UNSUPPORTED',
    'Pooled work returned an Observable, which the pool cannot wait for. Return lastValueFrom(observable) instead.',
  );
}
