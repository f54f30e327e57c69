import type { CancelTimer } from '../../core/clock.js';
import type { Runtime } from '../runtime/runtime.js';
import { type Due, TimeQueue } from './time-queue.js';

/** If more keys are due at once, the rest wait for the next turn of the event loop. */
const KEYS_PER_TURN = 5000;

/** When each key next needs looking at, in the store's time, behind one timer. */
export class WakeTimer {
  private readonly times = new TimeQueue();
  private armedFor = Infinity;
  private cancelTimer?: CancelTimer;
  private running = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly onDue: (due: Due[]) => void,
  ) {}

  get size(): number {
    return this.times.size;
  }

  /**
   * Of two times for one key the earlier is kept, because polls and writes can answer out of order, and waking too soon
   * does no harm.
   */
  note(key: string, time: number): void {
    if (time < (this.times.get(key) ?? Infinity)) this.times.set(key, time);
    if (time < this.armedFor) this.arm(time);
  }

  forget(key: string): void {
    this.times.delete(key);
  }

  start(): void {
    this.running = true;
    this.realign();
  }

  stop(): void {
    this.running = false;
    this.cancelTimer?.();
  }

  /** Sets the timer again, by what is now known of the store's clock. */
  realign(): void {
    this.arm(this.armedFor);
  }

  private arm(time: number): void {
    this.cancelTimer?.();
    this.armedFor = time;
    if (!this.running || time === Infinity) return;
    this.cancelTimer = this.runtime.setTimer(Math.max(0, time - this.runtime.storeClock.now()), () =>
      this.fire(),
    );
  }

  private fire(): void {
    // Rounded up, so that no timer is set for a fraction of a millisecond that a manual clock cannot cross.
    const now = this.runtime.storeClock.now() + 0.001;
    const due: Due[] = [];
    for (let first; (first = this.times.first()) && first.time <= now && due.length < KEYS_PER_TURN;) {
      due.push(first);
      this.times.delete(first.key);
    }
    this.arm(this.times.first()?.time ?? Infinity);
    this.onDue(due);
  }
}
