// Instances find work by polling. Where the store can push, an instance that writes work for the others also sends a
// hint, on which they poll at once. Nothing depends on a hint, so none is repeated and no failure is reported.
import { ANY_INSTANCE, EXPIRED } from '../../core/row/row-index.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Decision } from '../store/batch.js';
import type { Scheduler } from './scheduler.js';

export const PAUSE_BETWEEN_HINTS_MS = 50;
/** Shorter than that between hints, so that the hints of a single sender are not held back a second time. */
export const PAUSE_BETWEEN_POLLS_MS = 25;

export class WakeUps {
  private readonly hints: Throttle;
  private readonly polls: Throttle;

  constructor(
    private readonly runtime: Runtime,
    private readonly scheduler: Scheduler,
  ) {
    const { store, actor } = runtime;
    this.hints = new Throttle(runtime, PAUSE_BETWEEN_HINTS_MS, async () => store.sendHint?.(actor.bootId));
    this.polls = new Throttle(runtime, PAUSE_BETWEEN_POLLS_MS, () => scheduler.pollNow());
  }

  listen(): void {
    const { store, actor } = this.runtime;
    store.listenForHints?.((senderId) => {
      if (senderId !== actor.bootId) this.polls.ask();
    });
  }

  /** Called once a write by this instance has been committed. */
  observe(key: string, decision: Decision): void {
    if (this.runtime.store.sendHint && decision.write && this.isNews(key, decision)) this.hints.ask();
  }

  /** Sends a hint that is still held back, because a script may schedule its tasks and exit at once. */
  flush(): void {
    this.hints.flush();
  }

  private isNews(key: string, { notices, index, now }: Decision): boolean {
    if (notices.some(({ type }) => type === 'succeeded')) return true;
    const { queue, wakeAt = Infinity } = index;
    if (queue === undefined || queue === EXPIRED) return false;
    // Every lease ends soon, so only a row that waits for a handler is news before it is due.
    if (wakeAt > now + (queue === ANY_INSTANCE ? 0 : this.scheduler.horizonMs)) return false;
    if (notices.some(({ type }) => type === 'commanded' || type === 'sharded-run-started')) return true;
    // An instance goes on with its own ticks, retries and backlog, and need not make the others poll for each.
    return !this.scheduler.claimsFrom(queue, key);
  }
}

/** Does an action at once when asked. All who ask during it, or during the pause after it, share the next one. */
class Throttle {
  private isBusy = false;
  private isAsked = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly pauseMs: number,
    private readonly action: () => Promise<void>,
  ) {}

  ask(): void {
    this.isAsked = true;
    if (!this.isBusy && !this.runtime.closed) void this.runtime.detached(() => this.act());
  }

  flush(): void {
    if (this.isAsked) void this.runtime.detached(() => this.act());
  }

  private async act(): Promise<void> {
    this.isAsked = false;
    this.isBusy = true;
    await this.action().catch(() => {});
    this.runtime.setTimer(this.pauseMs, () => {
      this.isBusy = false;
      this.flush();
    });
  }
}
