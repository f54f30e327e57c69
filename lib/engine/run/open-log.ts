import { LogLines } from '../../core/row/log-lines.js';
import type { Entry } from '../../core/row/entries.js';
import type { Holder } from '../../core/row/task-row.js';
import type { RunLogLevel } from '../../core/run.types.js';
import { DAY_MS } from '../../core/options/values.js';

/** The log of one run under way. */
export class OpenLog {
  /** The write that has some of its chunks, while that is on its way. It never rejects. */
  writing?: Promise<unknown>;
  private readonly lines = new LogLines();
  /** By chunk: how often it has changed since the store last confirmed it. */
  private readonly unwritten = new Map<number, number>();

  constructor(
    private readonly key: string,
    private readonly holder: Holder,
    /** The store's time. */
    private readonly now: () => number,
    private readonly keepMs: number,
    private readonly onLine: (log: OpenLog) => void,
  ) {}

  get isWritten(): boolean {
    return this.unwritten.size === 0;
  }

  add(level: RunLogLevel, message: unknown): void {
    const chunk = this.lines.add(this.now(), level, message);
    this.unwritten.set(chunk, (this.unwritten.get(chunk) ?? 0) + 1);
    this.onLine(this);
  }

  /** The chunks that the store may lack, and what to call once it has them. */
  take(): { chunks: Entry<'log'>[]; confirm: () => void } {
    const { claimId, token, timeoutAt } = this.holder;
    const taken = [...this.unwritten];
    const recordedAt = this.now();
    // A run's record is kept from its end, which is not known yet. The lines get up to a day more, so that the first
    // ones of a long run do not expire well before the record.
    const expiresAt = Math.max(recordedAt, Math.min(timeoutAt, recordedAt + DAY_MS)) + this.keepMs;
    return {
      chunks: taken.map(([chunk]) => ({
        kind: 'log',
        id: `${claimId}~${chunk}`,
        key: this.key,
        sequence: token,
        status: 'log',
        recordedAt,
        expiresAt,
        value: { lines: this.lines.textOf(chunk) },
      })),
      confirm: () => {
        for (const [chunk, changes] of taken)
          if (this.unwritten.get(chunk) === changes) this.unwritten.delete(chunk);
      },
    };
  }
}
