import { AsyncResource } from 'node:async_hooks';
import type { Database } from '../database/database.js';
import type { SignedRows } from '../dialects/dialect.js';
import type { Table } from '../tables.js';

const SWEEP_AFTER_MS = 1000;

/**
 * Deletes the rows with which transactions have signed, once they are committed. Each sweep takes those of all
 * instances, so what a failed sweep or a dead process has left goes with the next.
 */
export class SignedRowSweeper {
  private timer?: NodeJS.Timeout;
  private sweeping = Promise.resolve();
  private isClosed = false;
  /** Bound here, so that a sweep is not traced as part of the run that asked for it. */
  private readonly start = AsyncResource.bind((): void => {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.sweeping = this.sweeping.then(() => this.sweep()).catch(() => {});
  });

  constructor(
    private readonly database: Database,
    private readonly rows: SignedRows,
    private readonly table: Table,
  ) {}

  sweepSoon(): void {
    if (!this.isClosed) this.timer ??= setTimeout(this.start, SWEEP_AFTER_MS).unref();
  }

  /** Starts a sweep that is due, as one last call that the database waits for when it closes. */
  close(): void {
    this.isClosed = true;
    if (!this.timer) return;
    clearTimeout(this.timer);
    this.sweep().catch(() => {});
  }

  private async sweep(): Promise<void> {
    const { database, rows, table } = this;
    while (await database.run(() => rows.sweep(table), undefined, { priority: 'background' }));
  }
}
