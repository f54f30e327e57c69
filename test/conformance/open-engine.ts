import type { Clock } from '../../lib/core/clock.js';
import { resolveHandler } from '../../lib/core/options/stored-options.js';
import { resolveTaskOptions } from '../../lib/core/options/task-options.js';
import type { TaskStore } from '../../lib/core/store/task-store.js';
import type { TaskEvent, TaskOptions } from '../../lib/core/task.types.js';
import { Engine } from '../../lib/engine/engine.js';
import type { Job } from '../../lib/engine/run/run.js';
import { resolveEngineSettings } from '../../lib/engine/runtime/settings.js';

export type OpenEngine = Awaited<ReturnType<typeof openEngine>>;

/** A started engine, as one app would have it, with what it reported. */
export async function openEngine(
  store: TaskStore,
  clock: Clock,
  options: object = {},
  handlers: Record<string, Job> = {},
) {
  const settings = resolveEngineSettings(options);
  const events: TaskEvent[] = [];
  const warnings: string[] = [];
  const warn = (message: string) => void warnings.push(message);
  const upgrade = { keepMs: settings.keepMs, waitMs: 0, log: () => {} };
  const engine = new Engine({
    store: await store.connect({ deadlineMs: settings.deadlineMs, clock, warn, upgrade }),
    settings,
    clock,
    hooks: { onEvent: (event) => void events.push(event), warn },
  });
  for (const [name, job] of Object.entries(handlers))
    engine.addHandler({ ...resolveHandler(name, {}, settings.leaseMs), label: name, job });
  await engine.announceHandlers();
  engine.start();
  const resolve = (task: TaskOptions) => resolveTaskOptions(task, settings.leaseMs);
  return {
    control: engine.control,
    stored: engine.stored,
    inTransaction: engine.inTransaction,
    waiting: engine.waiting,
    events,
    warnings,
    host: (key: string, task: TaskOptions, job: Job) => engine.host({ key, job, ...resolve(task) }),
    unhost: (key: string) => engine.unhost(key),
    call: <T>(key: string, job: Job<T>, task: TaskOptions = {}) =>
      engine.runExclusive(key, job, resolve(task).terms),
    close: () => engine.close(),
  };
}
