import type { FailureInfo, RunRecord } from '../../core/run.types.js';
import { describeError, quote, toRunError } from '../../core/text.js';
import { InFlight } from '../runtime/in-flight.js';
import type { Runtime } from '../runtime/runtime.js';

/**
 * A call of `onFailure` that takes longer counts as made, so that a few calls which hang cannot block all later ones.
 */
const CALL_TIMEOUT_MS = 30_000;
const SHUTDOWN_WAIT_MS = 5000;

/** Calls the app's `onFailure`, which may throw or hang. Nothing but shutdown waits for it. */
export class FailureHook {
  private readonly underWay = new InFlight<object>();

  constructor(private readonly runtime: Runtime) {}

  /** Resolves when the hook has ended or timed out. Never rejects: an error of the hook is logged. */
  call(record: RunRecord, info: FailureInfo): Promise<void> {
    const { runtime } = this;
    if (!runtime.hooks.onFailure) return Promise.resolve();
    return this.track(runtime.detached(() => this.callWithTimeout(record, info)));
  }

  /**
   * Makes shutdown wait for `work`, such as taking a failure from the store before a call, or deleting it afterwards.
   */
  track(work: Promise<void>): Promise<void> {
    this.underWay.add(work);
    return work.finally(() => this.underWay.delete(work));
  }

  async drain(): Promise<void> {
    const { clock, hooks } = this.runtime;
    await this.underWay.drain(clock, SHUTDOWN_WAIT_MS, (late) => {
      hooks.warn(
        `Shutdown has stopped waiting for onFailure, after ${SHUTDOWN_WAIT_MS} ms. Another instance will call it again.`,
      );
      for (const work of late) this.underWay.delete(work);
      return [];
    });
  }

  private async callWithTimeout(record: RunRecord, info: FailureInfo): Promise<void> {
    const { runtime } = this;
    const warn = (what: string): void =>
      runtime.hooks.warn(`onFailure for task ${quote(record.key)} ${what}`);
    let cancelTimer = (): void => {};
    const timedOut = new Promise<void>((resolve) => {
      cancelTimer = runtime.setTimer(CALL_TIMEOUT_MS, () =>
        resolve(warn(`has not ended after ${CALL_TIMEOUT_MS} ms.`)),
      );
    });
    const ended = Promise.resolve()
      .then(() => runtime.hooks.onFailure?.(record, info))
      .catch((error: unknown) => warn(`threw: ${describeError(toRunError(error))}`));
    await Promise.race([ended, timedOut]);
    cancelTimer();
  }
}
