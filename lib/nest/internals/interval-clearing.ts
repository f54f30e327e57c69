// Nest's manual stops an interval with `clearInterval(registry.getInterval(name))`. Node announces that nowhere, but
// it sets the private `_onTimeout` of the handle to null.
import timers from 'node:timers';
import { dependencyChanged } from '../../core/dependency-change.js';

/** Taken at once, so that the check is of Node's own timers even where a test fakes them later. */
const { setInterval, clearInterval } = timers;

export function watchClearing(handle: NodeJS.Timeout, onCleared: () => void): void {
  let callback: unknown = Reflect.get(handle, '_onTimeout');
  Object.defineProperty(handle, '_onTimeout', {
    get: () => callback,
    set: (value: unknown) => {
      callback = value;
      if (!value) onCleared();
    },
  });
}

export function checkClearing(): void {
  let wasSeen = false;
  const handle = setInterval(() => {}, 1000);
  watchClearing(handle, () => (wasSeen = true));
  clearInterval(handle);
  // A test may have faked the timers before this file was loaded. Node's own class has this documented name.
  if (wasSeen || handle.constructor.name !== 'Timeout') return;
  throw dependencyChanged(
    'node',
    'it clears an interval in another way, so a task with @Interval would go on after clearInterval()',
  );
}
