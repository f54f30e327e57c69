import { LATE_MS } from '../../core/machine/ticks/catch-up.js';
import type { Step } from '../../core/machine/transition.js';
import { EXPIRED } from '../../core/row/row-index.js';
import { KEYS_PER_READ } from '../../core/store/task-store.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Batcher } from '../store/batcher.js';
import type { DamagedRows } from '../store/damaged-rows.js';
import { findSlowQueues, withoutHeldBack } from '../store/limit-reader.js';

/** This is half of one batch of writes, so that claims and direct calls find room however much there is to tidy. */
const MAX_IN_FLIGHT = 100;
const EXPIRED_PER_PAGE = 2000;
const ROWS_TO_MARK = 10;

const markLate: Step<unknown> = (draft) => (draft.isFreeOfLimits = true);

/**
 * Brings rows up to date without claiming them, and deletes expired ones, a bounded number at a time. A row whose write
 * fails stays due, so a later poll finds it again.
 */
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
   * Tidies a row that has fallen due, unless a write of ours to it is under way, which settles the row too. If that
   * write is a claim, tidying after it would open a transaction just as the job starts, and the server would end the
   * store's connection if the job then blocked the event loop.
   */
  tidyDue(key: string): void {
    if (!this.batcher.isChanging(key)) this.tidy(key);
  }

  /**
   * A stored task in a backlog is not written until it is claimed, so nothing would emit `overdue`. This settles the
   * first few tasks of each handler whose backlog is late, unless it waits for a limit.
   */
  async markBacklogs(handlers: string[]): Promise<void> {
    const { store } = this.runtime;
    for (const queues of (await findSlowQueues(this.runtime, handlers, LATE_MS)).values()) {
      const keys = [];
      for (const queue of await withoutHeldBack(this.runtime, queues))
        for (const { key } of (await store.listQueue(queue, ROWS_TO_MARK, -LATE_MS)).rows) keys.push(key);
      for (const key of keys.slice(0, ROWS_TO_MARK)) void this.settle(key, false, markLate);
    }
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
      const keys = rows.map(({ key }) => key).filter((key) => !damagedRows.isBackingOff(key));
      let changed = 0;
      while (keys.length > 0 && this.mayDelete)
        changed += await this.deleteSome(keys.splice(0, KEYS_PER_READ));
      // If most rows were locked or gone, another instance is deleting them too. The rest is then left to it, or to the
      // next poll.
      hasMore = rows.length === limit && changed > limit / 2 && this.mayDelete;
    }
  }

  /**
   * Deletes the rows, and then pauses for as long as that took, which leaves the store half of its time for other work.
   * Returns how many of the rows were not locked by someone else.
   */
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

  private async settle(
    key: string,
    yieldIfBusy: boolean,
    step: Step<unknown> = () => undefined,
  ): Promise<boolean> {
    // The batcher has reported the error.
    const reply = await this.batcher.submit({ key, step, yieldIfBusy }).catch(() => {});
    return typeof reply === 'object';
  }
}
