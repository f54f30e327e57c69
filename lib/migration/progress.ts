import type { UpgradeSettings } from '../core/store/task-store.js';
import { TaskLockError } from '../core/task-lock.error.js';
import { quote } from '../core/text.js';

const LOG_EVERY_MS = 5000;

/** Stops a store's `connect` once a dry run has said what it would do. */
export class DryRunDone extends TaskLockError {
  constructor() {
    super('BAD_SCHEMA', 'This was a dry run, so nothing has been changed.');
  }
}

/** A key whose holder has been cut off alive. */
export interface HeldKey {
  key: string;
  timeoutAt: number;
}

/** Logs how far a conversion has got. */
export class Progress {
  private readonly done = { rows: 0, records: 0 };
  private loggedAt = performance.now();

  constructor(private readonly settings: UpgradeSettings) {
    settings.log('Converting the stored tasks from format 1 to format 2.');
  }

  add(what: 'rows' | 'records', count: number): void {
    this.done[what] += count;
    if (performance.now() < this.loggedAt + LOG_EVERY_MS) return;
    this.loggedAt = performance.now();
    this.settings.log(`Converted ${this.counts()} so far.`);
  }

  /** Only the converted rows tell which these are, because older instances claim and release up to the cut-off. */
  listHeld(keys: HeldKey[]): void {
    for (const { key, timeoutAt } of keys) {
      const until = new Date(timeoutAt).toISOString();
      this.settings.log(`The key ${quote(key)} stays taken until ${until}, since its job may go on.`);
    }
  }

  finish(): void {
    this.settings.log(`The tasks are now kept in format 2. This process converted ${this.counts()}.`);
  }

  private counts(): string {
    return describeCounts(this.done.rows, this.done.records);
  }
}

export function describeCounts(rows: number, records: number): string {
  return `${rows} rows of tasks and ${records} records`;
}
