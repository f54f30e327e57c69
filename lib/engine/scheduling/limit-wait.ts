import type { CancelTimer } from '../../core/clock.js';
import type { Round } from '../../core/limits/round.js';
import { LATE_MS } from '../../core/machine/ticks/catch-up.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Decision, KeyOutcome } from '../store/batch.js';

/** A round that another has kept out is over soon, so this many in a row are tried again without a pause. */
const TRIES_WITHOUT_PAUSE = 2;
const LONGEST_PAUSE_MS = 250;

/** Keeps an instance from asking for a handler's tasks while a round would get none. */
export class LimitWait {
  /** Until a run ends here, or until the next poll, because the end of one elsewhere is not heard of. */
  private waitsForSlot = false;
  private hasFreedSlot = false;
  /** The writes that the last round has counted already. */
  private counted?: ReadonlyMap<string, KeyOutcome>;
  private roundsInVain = 0;
  private cancelPause?: CancelTimer;

  /** @param onOver Called when the wait may have ended. */
  constructor(
    private readonly runtime: Runtime,
    private readonly onOver: () => void,
  ) {}

  get isOn(): boolean {
    return this.waitsForSlot || this.cancelPause !== undefined;
  }

  stop(): void {
    this.cancelPause?.();
  }

  onRoundStart(): void {
    this.hasFreedSlot = false;
  }

  onRoundEnd(round: Round, outcomes: ReadonlyMap<string, KeyOutcome>, isWorkLeft: boolean): void {
    const { isLost, freeAt, now } = round;
    const isFull = !isLost && freeAt > now;
    this.counted = outcomes;
    this.roundsInVain = isLost || (isWorkLeft && !isFull && !round.hasWritten) ? this.roundsInVain + 1 : 0;
    if (this.roundsInVain > TRIES_WITHOUT_PAUSE) {
      const longestMs = Math.min(2 ** (this.roundsInVain - TRIES_WITHOUT_PAUSE), LONGEST_PAUSE_MS);
      this.pause(longestMs * (0.5 + this.runtime.random.fraction() / 2));
    } else if (isFull && freeAt === Infinity) this.waitsForSlot = isWorkLeft && !this.hasFreedSlot;
    // Nothing but time makes room under a rate. The cap is for a store's clock that is set right meanwhile.
    else if (isFull) this.pause(Math.min(freeAt - Math.max(now, this.runtime.storeClock.now()), LATE_MS));
  }

  /** The run's release is about to be sent, and the next round can go in the same change. */
  onRunOver(): void {
    this.waitsForSlot = false;
  }

  onSlotFreed(key: string, decision: Decision): void {
    if (this.counted?.get(key) === decision) return;
    this.hasFreedSlot = true;
    this.onPoll();
  }

  onPoll(): void {
    if (!this.waitsForSlot) return;
    this.waitsForSlot = false;
    this.onOver();
  }

  private pause(ms: number): void {
    this.cancelPause = this.runtime.setTimer(Math.max(0, ms), () => {
      this.cancelPause = undefined;
      this.onOver();
    });
  }
}
