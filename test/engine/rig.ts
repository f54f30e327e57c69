// Engines over one memory store, on a clock that the test moves, with a hook on every call to the store.
import { TaskLockError } from '../../lib/core/task-lock.error.js';
import { resolveLockOptions, resolveTaskOptions } from '../../lib/core/options/task-options.js';
import { Engine } from '../../lib/engine/engine.js';
import { resolveEngineSettings } from '../../lib/engine/runtime/settings.js';
import { MemoryConnection } from '../../lib/stores/memory/memory.connection.js';

export const LEASE = 30_000;
export const storeDown = () => Promise.reject(new TaskLockError('STORE_UNAVAILABLE', 'down'));
export const aborted = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
export const never = () => new Promise(() => {});
const settle = () => new Promise((resolve) => setImmediate(resolve));

export class Rig {
  time = 0;
  readonly timers = new Set<{ at: number; callback: () => void }>();
  readonly clock = {
    now: () => this.time,
    monotonic: () => this.time,
    setTimer: (delayMs, callback) => {
      const timer = { at: this.time + delayMs, callback };
      this.timers.add(timer);
      return () => void this.timers.delete(timer);
    },
  };
  readonly store = new MemoryConnection(this.clock);

  sleep = (ms) => new Promise<void>((resolve) => this.clock.setTimer(ms, resolve));

  /** To block the event loop instead, add to `time`. */
  async advance(ms) {
    const until = this.time + ms;
    for (;;) {
      await settle();
      const [timer] = [...this.timers].sort((a, b) => a.at - b.at);
      if (!timer || timer.at > until) break;
      this.timers.delete(timer);
      this.time = Math.max(this.time, timer.at);
      timer.callback();
    }
    this.time = Math.max(this.time, until);
  }

  instance(options = {}) {
    const store = new Proxy(this.store, {
      get: (target, method: string) =>
        target[method] &&
        (async (...args) => {
          instance.calls.push(method);
          return instance.intercept(() => target[method](...args), method, args);
        }),
    });
    const hooks = {
      onEvent: (event) => instance.events.push(event),
      warn: (text) => instance.warnings.push(text),
    };
    const engine = new Engine({ store, settings: resolveEngineSettings(options), clock: this.clock, hooks });
    const instance = {
      engine,
      hooks,
      control: engine.control,
      calls: [],
      events: [],
      warnings: [],
      intercept: (send, _method, _args) => send(),
      run: (key, job, lock = {}) => engine.runExclusive<any>(key, job, resolveLockOptions(lock, LEASE)),
      host: (key, job, task = {}) => engine.host({ key, job, ...resolveTaskOptions(task, LEASE) }),
      statuses: async (key) => (await engine.control.history(key)).map(({ status }) => status),
    };
    engine.start();
    return instance;
  }
}

/** Lets a test move the clock before it looks at how a promise settled. */
export const outcomeOf = (promise) => promise.catch((error) => ({ error }));
