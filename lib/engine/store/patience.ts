import { countSteps, STEPS_PER_DEADLINE } from '../../core/store/deadline.js';
import type { Runtime } from '../runtime/runtime.js';

const MIN_PATIENCE_MS = 3000;
/** A block is expected again for this many times its own length. */
const BLOCK_MEMORY = 10;

/** Times how long requests have waited, leaving out the time in which the event loop was blocked. */
export class Patience {
  private waitedMs = 0;
  /** When the next step is due, while steps are being counted. */
  private stepDueAt?: number;
  private block = { ms: 0, forgetAt: 0 };
  private lastStepLateMs = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly isNeeded: () => boolean,
    private readonly onStep: () => void,
  ) {}

  /** The block that the last step met, or that has just ended. It is about 0 once a step has come on time. */
  get lastBlockMs(): number {
    if (this.stepDueAt === undefined) return 0;
    return Math.max(this.lastStepLateMs, this.runtime.clock.monotonic() - this.stepDueAt);
  }

  /** The longest block of the event loop that was seen lately, or that has just ended and is yet to be noted. */
  get recentBlockMs(): number {
    const now = this.runtime.clock.monotonic();
    return Math.max(now < this.block.forgetAt ? this.block.ms : 0, now - (this.stepDueAt ?? now));
  }

  /** Gives the mark at which a request that is made now has waited long enough. */
  begin(): number {
    if (this.stepDueAt === undefined) this.count();
    return this.waitedMs + Math.max(2 * this.runtime.settings.deadlineMs, MIN_PATIENCE_MS);
  }

  isOver(mark: number): boolean {
    return this.waitedMs >= mark;
  }

  private count(): void {
    const { runtime } = this;
    const stepMs = runtime.settings.deadlineMs / STEPS_PER_DEADLINE;
    this.stepDueAt = runtime.clock.monotonic() + stepMs;
    this.lastStepLateMs = 0;
    countSteps(runtime.setTimer.bind(runtime), stepMs, () => {
      const now = runtime.clock.monotonic();
      const ms = (this.lastStepLateMs = now - this.stepDueAt!);
      const longestMs = this.recentBlockMs;
      if (ms >= longestMs / 2) this.block = { ms: longestMs, forgetAt: now + BLOCK_MEMORY * ms };
      this.waitedMs += stepMs;
      this.stepDueAt = this.isNeeded() ? now + stepMs : undefined;
      this.onStep();
      return this.stepDueAt !== undefined;
    });
  }
}
