import type { CancelTimer } from '../../core/clock.js';
import type { Runtime } from './runtime.js';

/** Repeats a chore on the store, one round at a time. A round that fails is reported, and the next one follows. */
export class Loop {
  private cancelTimer?: CancelTimer;
  private round?: Promise<void>;
  private stopped = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly periodMs: number,
    private readonly chore: () => Promise<unknown>,
  ) {}

  /** A second call does nothing. */
  start(firstDelayMs = this.periodMs): void {
    if (!this.cancelTimer) this.arm(firstDelayMs);
  }

  /** Brings the next round forward. One that is under way ends first, because it may have looked too early. */
  async runNow(): Promise<void> {
    await this.round;
    if (this.stopped) return;
    this.cancelTimer?.();
    await (this.round = this.runRound());
  }

  async stop(): Promise<void> {
    this.stopped = true;
    this.cancelTimer?.();
    await this.round;
  }

  private arm(delayMs: number): void {
    if (this.stopped) return;
    this.cancelTimer = this.runtime.setTimer(delayMs, () => void (this.round = this.runRound()), 'routine');
  }

  private async runRound(): Promise<void> {
    const dueAt = this.runtime.clock.monotonic() + this.periodMs;
    try {
      await this.chore();
    } catch (error) {
      this.runtime.reportStoreError(error);
    }
    this.arm(Math.max(0, dueAt - this.runtime.clock.monotonic()));
  }
}
