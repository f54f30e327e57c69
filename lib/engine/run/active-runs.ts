import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import { InFlight } from '../runtime/in-flight.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Run } from './run.js';

/** A claim, the run that may follow, and its release. */
export interface ActiveRun {
  run?: Run;
  /** Set when shutdown has stopped waiting for it to end by itself. */
  interruption?: TaskLockError;
  /** Called after `run` has been told to stop because of that interruption. */
  onInterrupt?(): void;
  /** Stops renewing. */
  giveUp?(): void;
}

/** What shutdown does to the runs on this instance. */
export class ActiveRuns extends InFlight<ActiveRun> {
  /** Set once shutdown has begun. A run that starts from then on is told so at once. */
  stopping?: TaskLockError;

  constructor(private readonly runtime: Runtime) {
    super();
  }

  /**
   * Waits for the runs under way, and aborts those that take too long. A run that starts meanwhile is left to the next
   * call.
   */
  async drainRuns(): Promise<void> {
    const { clock, settings } = this.runtime;
    this.stopping ??= new TaskLockError('SHUTTING_DOWN', 'The app is shutting down.');
    for (const { run } of this.all) run?.beginStopping(this.stopping);
    this.giveUp(await this.drain(clock, settings.shutdownTimeoutMs, (late) => this.interrupt(late)));
  }

  /** For runs that started after the last drain: once the engine has closed, no timer would stop them. */
  giveUpAll(): void {
    this.giveUp(this.interrupt([...this.all]));
  }

  private interrupt(runs: ActiveRun[]): ActiveRun[] {
    const { shutdownTimeoutMs } = this.runtime.settings;
    for (const active of runs) {
      active.interruption ??= new TaskLockError(
        'SHUTTING_DOWN',
        `The app is shutting down, and the run did not end within the shutdownTimeoutMs of ${shutdownTimeoutMs} ms.`,
      );
      active.run?.stop(active.interruption);
      active.onInterrupt?.();
    }
    return runs;
  }

  private giveUp(runs: ActiveRun[]): void {
    for (const active of runs) {
      this.delete(active);
      active.giveUp?.();
      if (active.run?.ended !== false) continue;
      this.runtime.hooks.warn(
        `Task ${quote(active.run.view.key)} is still running at shutdown, and is left to its lease. ` +
          'Make the job end when run.signal aborts.',
      );
    }
  }
}
