import { broadcastPrefix, claimOffer } from '../../core/machine/work/broadcast.js';
import { readTerms } from '../../core/options/task-options.js';
import { Run } from '../run/run.js';
import type { Runner } from '../run/runner.js';
import type { TaskRun } from '../run/task-run.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Batcher } from '../store/batcher.js';
import type { Handlers } from './handlers.js';

/**
 * Takes the broadcasts that are offered to this instance. They pass the `Claimer` by: no other instance could take them,
 * and a job that waits for its own broadcast may have the last of `maxConcurrentRuns`.
 */
export class Offers {
  private readonly prefix: string;
  private readonly taking = new Set<string>();

  constructor(
    private readonly parts: { runtime: Runtime; batcher: Batcher; runner: Runner },
    private readonly handlers: Handlers,
  ) {
    this.prefix = broadcastPrefix(parts.runtime.actor.bootId);
  }

  /** Whether the key is that of a broadcast for this instance, which it has yet to ask for. */
  isOpen(key: string): boolean {
    return key.startsWith(this.prefix) && !this.taking.has(key);
  }

  take(key: string): void {
    const { runtime, batcher, runner } = this.parts;
    if (!this.isOpen(key)) return;
    this.taking.add(key);
    const attempt = (): Promise<unknown> =>
      runner.attempt({
        key,
        terms: readTerms({}, runtime.settings.leaseMs),
        job: (view) => this.perform(view),
        claim: (draft, claimId) => claimOffer(draft, claimId, (name) => this.handlers.get(name)?.handler),
        // Nobody else competes for the row, so one that is busy is worth waiting for.
        submit: (request) => batcher.submit({ ...request, yieldIfBusy: false }),
        direct: false,
        onStart: () => this.taking.delete(key),
      });
    void runtime
      .detached(attempt)
      // The error has been reported, and the poll brings the offer back.
      .catch(() => {})
      .finally(() => this.taking.delete(key));
  }

  /** The run waits for room under `maxPerInstance` with its lease, which shows the caller that this instance lives. */
  private async perform(view: TaskRun): Promise<unknown> {
    const run = Run.around()[0]!;
    const queue = this.handlers.get(run.handler!)!;
    let giveBack = (): void => {};
    let stopListening = (): void => {};
    try {
      await new Promise<void>((resolve) => {
        stopListening = run.onStop(resolve);
        giveBack = queue.borrowSlot(resolve);
      });
      stopListening();
      const reason = run.stopReason();
      if (reason) throw reason;
      // A job that hangs past its timeout must not keep the slot.
      run.onStop(giveBack);
      return await queue.handler.job(view);
    } finally {
      giveBack();
    }
  }
}
