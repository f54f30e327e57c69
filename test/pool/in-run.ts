import { setImmediate } from 'node:timers/promises';
import { TaskLockError } from '../../lib/core/task-lock.error.js';
import { type Job, Run } from '../../lib/engine/run/run.js';
import { noLock } from '../../lib/engine/run/unlocked-runner.js';

export const CANCELLED = new TaskLockError('CANCELLED', 'Cancelled by the test.');

/** The engine's own run, with no store behind it. */
export function startRun(job: Job, key = 'job') {
  const run = new Run({ key, id: key, attempt: 1, fencingToken: 1 }, noLock(key));
  return { run, result: run.execute(job), cancel: () => run.stop(CANCELLED) };
}

/** Lets everything happen that needs no timer and no I/O. */
export async function settle() {
  for (let turn = 0; turn < 3; turn++) await setImmediate();
}

/** Work that goes on until the test ends it. */
export class HeldWork {
  readonly started = [];
  readonly running = new Map<unknown, () => void>();
  peak = 0;
  private isFree = false;

  readonly work = (item) =>
    new Promise((resolve) => {
      this.started.push(item);
      this.running.set(item, () => resolve(item));
      this.peak = Math.max(this.peak, this.running.size);
      if (this.isFree) void this.end(item);
    });

  end(item) {
    this.running.get(item)();
    this.running.delete(item);
    return settle();
  }

  /** Also whatever starts later. */
  async endAll() {
    this.isFree = true;
    await Promise.all([...this.running.keys()].map((item) => this.end(item)));
  }
}

export const range = (length: number) => Array.from({ length }, (_, index) => index);
