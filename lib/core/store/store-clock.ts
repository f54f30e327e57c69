/** The store's clock, as far as its answers have shown it. It errs low, and only punctuality may depend on it. */
export class StoreClock {
  /** The store's clock minus our monotonic one. */
  private offsetMs = -Infinity;

  constructor(private readonly monotonic: () => number) {}

  /** The store said `now` at some moment since `sentAt`. The quickest answer counts, until the clock has gone back. */
  observe(now: number, sentAt = -Infinity): void {
    const lowestMs = now - this.monotonic();
    // A store may round its time down to the millisecond.
    if (this.offsetMs < lowestMs || this.offsetMs >= now + 1 - sentAt) this.offsetMs = lowestMs;
  }

  /** At a moment on our monotonic clock. Minus infinity until the store has answered once. */
  now(at: number = this.monotonic()): number {
    return at + this.offsetMs;
  }
}
