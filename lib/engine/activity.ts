import { TaskLockError } from '../core/task-lock.error.js';
import { quote } from '../core/text.js';
import type { Run } from './run.js';
import type { Runtime } from './runtime.js';

const GRACE_MS = 5000;

/** Something that shutdown waits for: a claim, the run that may follow, and its release. */
export interface Errand {
  run?: Run;
  /** Its run has lost the key, and has already been told to stop. */
  outlived?: boolean;
  /** Set when shutdown has stopped waiting for it to end by itself. */
  interruption?: TaskLockError;
  /** Stops renewing. */
  giveUp?(): void;
}

/** Keeps track of what is under way on this instance, and drains it. */
export class Activity {
  private readonly errands = new Set<Errand>();
  private onChange?: () => void;

  constructor(private readonly runtime: Runtime) {}

  begin(): Errand {
    const errand = {};
    this.errands.add(errand);
    return errand;
  }

  end(errand: Errand): void {
    this.errands.delete(errand);
    this.onChange?.();
  }

  markOutlived(errand: Errand): void {
    errand.outlived = true;
    this.onChange?.();
  }

  /** Waits for what is under way now. What starts meanwhile is left to the next drain. One drain at a time. */
  async drain(): Promise<void> {
    const { shutdownTimeoutMs } = this.runtime.settings;
    const errands = [...this.errands];
    const left = (): Errand[] => errands.filter((errand) => this.errands.has(errand));
    await this.until(() => left().every((errand) => errand.outlived), shutdownTimeoutMs);

    this.interrupt(left());
    await this.until(() => left().length === 0, GRACE_MS);
    this.giveUp(left());
  }

  /** For runs that started after the last drain: once the engine has closed, no timer would stop them. */
  giveUpAll(): void {
    this.interrupt([...this.errands]);
    this.giveUp([...this.errands]);
  }

  private interrupt(errands: Errand[]): void {
    const { shutdownTimeoutMs } = this.runtime.settings;
    for (const errand of errands) {
      errand.interruption ??= new TaskLockError(
        'SHUTTING_DOWN',
        `The app is shutting down, and the run did not end within the shutdownTimeoutMs of ${shutdownTimeoutMs} ms.`,
      );
      errand.run?.stop(errand.interruption);
    }
  }

  private giveUp(errands: Errand[]): void {
    for (const errand of errands) {
      this.errands.delete(errand);
      errand.giveUp?.();
      if (errand.run?.ended !== false) continue;
      this.runtime.hooks.warn(
        `Task ${quote(errand.run.view.key)} is still running at shutdown, and is left to its lease. ` +
          'Make the job end when run.signal aborts.',
      );
    }
  }

  private async until(isDone: () => boolean, timeoutMs: number): Promise<void> {
    if (isDone()) return;
    let cancel = (): void => {};
    await new Promise<void>((resolve) => {
      cancel = this.runtime.setTimer(timeoutMs, resolve, 'shutdown');
      this.onChange = () => isDone() && resolve();
    });
    cancel();
    this.onChange = undefined;
  }
}
