import type { Clock } from '../../core/clock.js';

/** How long work gets to end once it has been told to stop. */
const GRACE_MS = 5000;

/** The work that shutdown has to wait for. */
export class InFlight<Work extends object> {
  readonly all = new Set<Work>();
  private readonly stopped = new WeakSet<Work>();
  private onChange?: (work: Work) => void;

  add(work: Work): Work {
    this.all.add(work);
    return work;
  }

  delete(work: Work): void {
    this.all.delete(work);
    this.onChange?.(work);
  }

  /** Notes that the work has already been told to stop, so that a drain waits for it only for `GRACE_MS`. */
  markStopped(work: Work): void {
    this.stopped.add(work);
    this.onChange?.(work);
  }

  /**
   * Waits for the work under way now, has `interrupt` stop what outlasts `timeoutMs`, and waits a little more for the
   * work that it returns. Resolves to what has still not ended. One drain at a time.
   */
  async drain(clock: Clock, timeoutMs: number, interrupt: (late: Work[]) => Iterable<Work>): Promise<Work[]> {
    const underWay = [...this.all];
    const isOpen = (work: Work): boolean => this.all.has(work);
    await this.waitWhile(underWay, (work) => isOpen(work) && !this.stopped.has(work), clock, timeoutMs);
    const late = underWay.filter(isOpen);
    return late.length > 0 ? this.waitWhile([...interrupt(late)], isOpen, clock, GRACE_MS) : [];
  }

  private async waitWhile(
    works: Work[],
    isAwaited: (work: Work) => boolean,
    clock: Clock,
    timeoutMs: number,
  ): Promise<Work[]> {
    const left = new Set(works.filter(isAwaited));
    if (left.size === 0) return [];
    let cancel = (): void => {};
    await new Promise<void>((resolve) => {
      cancel = clock.setTimer(timeoutMs, resolve, 'shutdown');
      this.onChange = (work) => !isAwaited(work) && left.delete(work) && left.size === 0 && resolve();
    });
    cancel();
    return [...left];
  }
}
