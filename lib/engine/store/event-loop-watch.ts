import { countSteps, STEPS_PER_DEADLINE } from '../../core/store/deadline.js';
import type { Runtime } from '../runtime/runtime.js';

const MIN_WAIT_MS = 3000;
/** After a block of the event loop, another is expected for this many times its length. */
const BLOCK_MEMORY = 10;

/**
 * Watches the event loop with a short repeating timer, whose ticks are called steps. A step that comes late shows that
 * the loop was blocked. Requests count their wait in steps, so that they do not give up on the store because our own
 * process stalled.
 */
export class EventLoopWatch {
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

  /** How long the latest block of the event loop lasted. It is about 0 once a step has come on time. */
  get lastBlockMs(): number {
    if (this.stepDueAt === undefined) return 0;
    return Math.max(this.lastStepLateMs, this.runtime.clock.monotonic() - this.stepDueAt);
  }

  /** The longest recent block of the event loop, including one that has just ended and that no step has noted yet. */
  get recentBlockMs(): number {
    const now = this.runtime.clock.monotonic();
    return Math.max(now < this.block.forgetAt ? this.block.ms : 0, now - (this.stepDueAt ?? now));
  }

  /** Starts a wait for the store. Pass the result to `isOver` to learn whether it is time to give up. */
  startWait(): number {
    if (this.stepDueAt === undefined) this.count();
    return this.waitedMs + Math.max(2 * this.runtime.settings.deadlineMs, MIN_WAIT_MS);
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
