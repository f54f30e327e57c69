import type { Runtime } from '../runtime/runtime.js';
import type { Batcher } from '../store/batcher.js';

/** Half a batch, so that however much there is to tidy, claims and direct calls find room. */
const MAX_IN_FLIGHT = 100;

/** Settles rows that are out of date, a bounded number at a time. The poll comes back to any that fails. */
export class Tidier {
  /** Rows with something to record: a lease that has ended, a gap, an edit. */
  private readonly stale = new Set<string>();
  /** One-off keys whose rows are due for deletion. */
  private expired: string[] = [];
  private readonly inFlight = new Set<string>();
  private isResting = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly batcher: Batcher,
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

  /** In place of those given before. */
  deleteExpired(keys: string[]): void {
    this.expired = keys;
    this.advance();
  }

  private advance(): void {
    for (const key of this.stale) {
      if (this.inFlight.size >= MAX_IN_FLIGHT) return;
      this.stale.delete(key);
      void this.settle(key, false).then(() => this.advance());
    }
    if (this.inFlight.size === 0 && !this.isResting && this.expired.length > 0) void this.deleteSome();
  }

  /** Nobody waits for this, so it goes last, and takes at most half of the time. */
  private async deleteSome(): Promise<void> {
    const { runtime } = this;
    const startedAt = runtime.clock.monotonic();
    this.isResting = true;
    await Promise.all(this.expired.splice(0, MAX_IN_FLIGHT).map((key) => this.settle(key, true)));
    runtime.setTimer(runtime.clock.monotonic() - startedAt, () => {
      this.isResting = false;
      this.advance();
    });
  }

  private async settle(key: string, yieldIfBusy: boolean): Promise<void> {
    this.inFlight.add(key);
    // The batcher has reported the error.
    await this.batcher.submit({ key, step: () => undefined, yieldIfBusy }).catch(() => {});
    this.inFlight.delete(key);
  }
}
