import { LATE_MS } from '../../core/machine/ticks/pass-ticks.js';
import { EXPIRED } from '../../core/row/row-index.js';
import { KEYS_PER_READ } from '../../core/store/task-store.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Batcher } from '../store/batcher.js';
import type { DamagedRows } from '../store/damaged-rows.js';

/** Half a batch, so that however much there is to tidy, claims and direct calls find room. */
const MAX_IN_FLIGHT = 100;
const EXPIRED_PER_PAGE = 2000;
const ROWS_TO_MARK = 10;

/** Settles rows that are out of date, a bounded number at a time. The poll comes back to any that fails. */
export class Tidier {
  /** Rows with something to record: a lease that has ended, a gap, an edit. */
  private readonly stale = new Set<string>();
  private readonly inFlight = new Set<string>();
  private isDeleting = false;
  private mayDelete = true;

  constructor(
    private readonly runtime: Runtime,
    private readonly batcher: Batcher,
    private readonly damagedRows: DamagedRows,
  ) {}

  tidy(key: string): void {
    if (!this.inFlight.has(key)) this.stale.add(key);
    this.advance();
  }

  /**
   * For a row that has fallen due. A change of ours that is under way settles it too, and says when it is next due. If
   * that change is a claim, tidying after it would open a transaction just as the job starts. The server ends the store's
   * connection if the job then blocks the event loop.
   */
  tidyDue(key: string): void {
    if (!this.batcher.isChanging(key)) this.tidy(key);
  }

  /** A backlog's rows are settled when they are claimed. A few are settled sooner, so that it is reported as overdue. */
  async markBacklogs(handlers: string[]): Promise<void> {
    const { store } = this.runtime;
    if (handlers.length === 0) return;
    for (const handler of (await store.poll({ withinMs: -LATE_MS, queues: handlers })).queues.keys())
      for (const { key } of (await store.listQueue(handler, ROWS_TO_MARK, 0)).rows) this.tidy(key);
  }

  /** Deletes the rows of one-off keys and finished tasks whose time has come, until none is left. */
  deleteExpired(): void {
    if (this.isDeleting || !this.mayDelete) return;
    this.isDeleting = true;
    void this.deleteAll()
      .catch((error: unknown) => this.runtime.reportStoreError(error))
      .finally(() => (this.isDeleting = false));
  }

  stopDeleting(): void {
    this.mayDelete = false;
  }

  private async deleteAll(): Promise<void> {
    const { runtime, damagedRows } = this;
    for (let hasMore = true; hasMore;) {
      // Damaged rows stay expired, and must not fill the page.
      const limit = EXPIRED_PER_PAGE + damagedRows.keys().length;
      const { rows } = await runtime.store.listQueue(EXPIRED, limit, 0);
      const keys = rows.map(({ key }) => key).filter((key) => !damagedRows.isResting(key));
      let changed = 0;
      while (keys.length > 0 && this.mayDelete)
        changed += await this.deleteSome(keys.splice(0, KEYS_PER_READ));
      // Where another instance is at the same rows, the rest is left to it or to the next poll.
      hasMore = rows.length === limit && changed > limit / 2 && this.mayDelete;
    }
  }

  /** Nobody waits for this, so it rests for as long as it has worked. Says how many of the rows it could look at. */
  private async deleteSome(keys: string[]): Promise<number> {
    const { runtime } = this;
    const startedAt = runtime.clock.monotonic();
    const answers = await Promise.all(keys.map((key) => this.settle(key, true)));
    await new Promise<void>((resolve) => runtime.setTimer(runtime.clock.monotonic() - startedAt, resolve));
    return answers.filter(Boolean).length;
  }

  private advance(): void {
    for (const key of this.stale) {
      if (this.inFlight.size >= MAX_IN_FLIGHT) return;
      this.stale.delete(key);
      this.inFlight.add(key);
      void this.settle(key, false).then(() => {
        this.inFlight.delete(key);
        this.advance();
      });
    }
  }

  private async settle(key: string, yieldIfBusy: boolean): Promise<boolean> {
    // The batcher has reported the error.
    const reply = await this.batcher.submit({ key, step: () => undefined, yieldIfBusy }).catch(() => {});
    return typeof reply === 'object';
  }
}
