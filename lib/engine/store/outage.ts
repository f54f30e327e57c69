import type { TaskLockError } from '../../core/task-lock.error.js';
import type { Runtime } from '../runtime/runtime.js';

/**
 * Decides when an outage of the store is over. One call that works does not show that, because a read-only database
 * still answers polls. So this probes whether a write would work.
 */
export class Outage {
  private probing?: Promise<void>;
  private probedAt = -Infinity;
  /** Since when every probe of this outage has passed. */
  private passingSince?: number;

  constructor(
    private readonly runtime: Runtime,
    private readonly heartbeat: { repeatMissedBeat(): Promise<void> },
  ) {}

  /** The last error, while calls go on failing for a cause that no probe meets, such as a constraint on the table. */
  get lastingError(): TaskLockError | undefined {
    const { failures, settings } = this.runtime;
    // Calls that were under way when the store came back may still fail.
    const isLasting = failures && failures.lastAt > (this.passingSince ?? Infinity) + settings.deadlineMs;
    return isLasting ? failures.lastError : undefined;
  }

  /** Rejects unless a claim and a heartbeat could be written. Calls that come together share one probe. */
  probe(): Promise<void> {
    return (this.probing ??= this.tryToWrite().finally(() => (this.probing = undefined)));
  }

  /** Ends the outage, if there is one, once nothing has failed for longer than a call and its repeat take. */
  async review(): Promise<void> {
    const { runtime } = this;
    const { failures, settings, clock } = runtime;
    if (!failures) return;
    const isQuiet = clock.monotonic() >= failures.lastAt + settings.deadlineMs + 2 * settings.pollMs;
    const isProbeDue =
      this.passingSince === undefined && clock.monotonic() >= this.probedAt + settings.deadlineMs;
    if (isQuiet || isProbeDue) await this.probe();
    if (!isQuiet || runtime.failures !== failures) return;
    runtime.failures = this.passingSince = undefined;
    const seconds = Math.ceil((failures.lastAt - failures.firstAt) / 1000);
    runtime.hooks.onRecovery?.(
      `The task store works again. Failed calls: ${failures.count}, over ${seconds} s.`,
    );
  }

  private async tryToWrite(): Promise<void> {
    const { store, settings, clock } = this.runtime;
    try {
      await store.checkWritable(settings.maxRecordsPerTask !== undefined);
      await this.heartbeat.repeatMissedBeat();
      if (this.runtime.failures) this.passingSince ??= clock.monotonic();
    } catch (error) {
      this.passingSince = undefined;
      throw error;
    } finally {
      this.probedAt = clock.monotonic();
    }
  }
}
