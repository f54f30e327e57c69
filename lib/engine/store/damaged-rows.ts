import type { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import type { Runtime } from '../runtime/runtime.js';

const RETRY_MS = 5000;

/** The rows that this instance could not use. Each is logged once, and tried again now and then until it is sound. */
export class DamagedRows {
  private readonly rows = new Map<string, { error: TaskLockError; retryAt: number }>();

  constructor(private readonly runtime: Runtime) {}

  /** Those that were tried longest ago come first. */
  keys(): string[] {
    return [...this.rows.keys()];
  }

  errorOf(key: string): TaskLockError | undefined {
    return this.rows.get(key)?.error;
  }

  /** Whether it is too soon to try the row again. */
  isBackingOff(key: string): boolean {
    const row = this.rows.get(key);
    return row !== undefined && this.runtime.clock.monotonic() < row.retryAt;
  }

  note(key: string, error: TaskLockError): void {
    if (!this.rows.delete(key)) this.runtime.hooks.warn(error.message);
    this.rows.set(key, { error, retryAt: this.runtime.clock.monotonic() + RETRY_MS });
  }

  noteSound(key: string): void {
    if (this.rows.delete(key)) this.runtime.hooks.warn(`The row of task ${quote(key)} is no longer damaged.`);
  }
}
