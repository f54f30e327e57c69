import type { MayStart } from '../../core/machine/leases/claim.js';
import { SUSPECT_LOSSES } from '../../core/machine/work/next-attempt.js';
import type { Runtime } from '../runtime/runtime.js';

/** The gate gives one of these to each claim. */
export interface RerunTicket {
  mayStart: MayStart;
  /** Call it when the claim has been answered. */
  onAnswer(hasStarted: boolean): void;
  /** Call it when there is no run, or it no longer holds the key. */
  onOver(): void;
}

/**
 * Decides which reruns of lost work this instance starts. Work that has been lost twice is a suspect: it may be what kills
 * the process. Suspects run one at a time, so that the guilty one cannot take the others with it until they all fail.
 */
export class RerunGate {
  /** The claim or run that has this instance's only place for a suspect. */
  private occupant?: RerunTicket;
  /** By key: how to ask again for each suspect that found the place taken, oldest first. */
  private readonly turnedAway = new Map<string, () => void>();

  constructor(private readonly runtime: Runtime) {}

  ticketFor(key: string, askAgain: () => void): RerunTicket {
    let isTurnedAway = false;
    const ticket: RerunTicket = {
      mayStart: (losses, waitedMs) => {
        if (this.mayHaveSucceeded(waitedMs)) return false;
        if (losses < SUSPECT_LOSSES) return true;
        // The place is taken while the claim is decided, because the next claim may be decided before this one is
        // answered.
        isTurnedAway = (this.occupant ??= ticket) !== ticket;
        return !isTurnedAway;
      },
      onAnswer: (hasStarted) => {
        if (isTurnedAway && !hasStarted) this.turnedAway.set(key, askAgain);
        else this.turnedAway.delete(key);
      },
      onOver: () => {
        if (this.occupant === ticket) this.occupant = undefined;
        if (!this.occupant) this.callNext();
      },
    };
    return ticket;
  }

  private callNext(): void {
    for (const [key, askAgain] of this.turnedAway) {
      this.turnedAway.delete(key);
      return askAgain();
    }
  }

  /**
   * A run that ended while the store was down reads as lost, although its holder is still trying to say that it has
   * succeeded. The holder gets the time for one more try that hangs, and one that lands.
   */
  private mayHaveSucceeded(waitedMs: number): boolean {
    const { failures, settings } = this.runtime;
    return (
      failures !== undefined &&
      waitedMs < settings.deadlineMs + 2 * Math.min(settings.pollMs, settings.deadlineMs)
    );
  }
}
