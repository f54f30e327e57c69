const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 10_000;

/** Keeps a store listening for hints. After each failure it begins again, in silence and with growing pauses. */
export class Subscription {
  private timer?: NodeJS.Timeout;
  private pauseMs = FIRST_PAUSE_MS;
  private isStopped = false;

  /** @param listen Listens on one connection, and settles when that has ended or could not begin. */
  constructor(private readonly listen: () => Promise<void>) {
    void this.begin();
  }

  /** Makes no further try. Closing the connection is left to the caller. */
  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  private async begin(): Promise<void> {
    const startedAt = performance.now();
    await this.listen().catch(() => {});
    if (this.isStopped) return;
    if (performance.now() - startedAt > LONGEST_PAUSE_MS) this.pauseMs = FIRST_PAUSE_MS;
    this.timer = setTimeout(() => void this.begin(), this.pauseMs).unref();
    this.pauseMs = Math.min(2 * this.pauseMs, LONGEST_PAUSE_MS);
  }
}
