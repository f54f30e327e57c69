import type { Clock } from '../core/clock.js';
import { TaskLockError } from '../core/task-lock.error.js';
import { toRunError } from '../core/text.js';
import { runContext, type RunScope } from '../engine/run-context.js';

/** Who answers for a piece of pooled work: its run, or else the app. */
export type Owner = Omit<RunScope, 'view'>;

export type LogFailure = (message: string, error: unknown) => void;

const GRACE_MS = 5000;

/** Owns the work that an app hands to its pools outside any run, so that shutdown waits for that too. */
export class AppOwner implements Owner {
  readonly ended = false;
  readonly items = { succeeded: 0, failed: 0 };
  private readonly stopListeners = new Set<() => void>();
  private readonly idleListeners = new Set<() => void>();
  private reason?: TaskLockError;
  private hasLoggedStop = false;
  private openWork = 0;

  constructor(readonly log: LogFailure) {}

  /** The owner of work that the calling code hands over. A timer or a socket can outlive the run that made it. */
  current(): Owner {
    const scope = runContext.getStore();
    return scope && !scope.ended ? scope : this;
  }

  stopReason(): TaskLockError | undefined {
    return this.reason;
  }

  onStop(listener: () => void): () => void {
    this.stopListeners.add(listener);
    return () => void this.stopListeners.delete(listener);
  }

  keepOpen(): () => void {
    this.openWork++;
    return () => {
      if (--this.openWork === 0) for (const listener of this.idleListeners) listener();
    };
  }

  /** There is no run to fail, so the error is logged, unless its caller turns up in this turn of the event loop. */
  fail(error: unknown): () => void {
    const pending = setImmediate(() => {
      // A whole queue is dropped for the same reason.
      const isStop = this.reason !== undefined && error === this.reason;
      if (isStop && this.hasLoggedStop) return;
      this.hasLoggedStop ||= isStop;
      this.log(`Pooled work that nobody awaited failed: ${JSON.stringify(toRunError(error).message)}`, error);
    });
    return () => clearImmediate(pending);
  }

  /** Waits for the work, on the same terms as for runs. If that takes too long, it stops what it can. */
  async drain(clock: Clock, shutdownTimeoutMs: number): Promise<void> {
    if (this.reason || (await this.becomesIdle(clock, shutdownTimeoutMs))) return;
    this.stop(
      `The app is shutting down, and pooled work did not end within the shutdownTimeoutMs of ${shutdownTimeoutMs} ms.`,
    );
    if (await this.becomesIdle(clock, GRACE_MS)) return;
    this.log('Work that was handed to a pool outside any run is still going at shutdown.', undefined);
  }

  close(): void {
    this.stop('The app has shut down, so its pools take no more work.');
  }

  private stop(message: string): void {
    if (this.reason) return;
    this.reason = new TaskLockError('SHUTTING_DOWN', message);
    for (const listener of this.stopListeners) listener();
  }

  private becomesIdle(clock: Clock, withinMs: number): Promise<boolean> {
    if (this.openWork === 0) return Promise.resolve(true);
    return new Promise((resolve) => {
      const finish = (): void => {
        cancel();
        this.idleListeners.delete(finish);
        resolve(this.openWork === 0);
      };
      const cancel = clock.setTimer(withinMs, finish, 'shutdown');
      this.idleListeners.add(finish);
    });
  }
}
