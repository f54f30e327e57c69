import type { Entry } from '../../core/row/entries.js';
import type { Holder } from '../../core/row/task-row.js';
import type { Runtime } from '../runtime/runtime.js';
import { OpenLog } from './open-log.js';

const WRITE_EVERY_MS = 1000;
/** A write takes whole logs until it has this many characters. */
const WRITE_LENGTH = 1_000_000;

/** Writes the new lines of all runs together, once a second. It touches no task's row, so it holds up no renewal. */
export class LogWriter {
  private readonly unwritten = new Set<OpenLog>();
  private readonly closed = new WeakSet<OpenLog>();
  private isPlanned = false;

  constructor(private readonly runtime: Runtime) {}

  /** Opens the log of a run. Gives `undefined` when history is off. */
  open(key: string, holder: Holder): OpenLog | undefined {
    const { maxRuns, keepMs } = this.runtime.actor;
    if (maxRuns === undefined) return undefined;
    const now = (): number => Math.floor(this.runtime.storeClock.now());
    return new OpenLog(key, holder, now, keepMs, (log) => this.writeSoon(log));
  }

  /**
   * Gives the unwritten lines, for the run's release to store. It first waits for a write under way, which could
   * otherwise overwrite them with fewer.
   */
  async close(log: OpenLog): Promise<Entry[]> {
    this.closed.add(log);
    this.unwritten.delete(log);
    await log.writing;
    return log.take().chunks;
  }

  private writeSoon(log?: OpenLog): void {
    if (log) this.unwritten.add(log);
    if (!this.isPlanned) this.runtime.setTimer(WRITE_EVERY_MS, () => void this.writeAll());
    this.isPlanned = true;
  }

  private async writeAll(): Promise<void> {
    const logs = [...this.unwritten];
    while (logs.length > 0 && (await this.writeSome(logs)));
    this.isPlanned = false;
    if (this.unwritten.size > 0) this.writeSoon();
  }

  /** Takes logs off the list, and says whether the store has them now. */
  private async writeSome(logs: OpenLog[]): Promise<boolean> {
    const parts = new Map<OpenLog, ReturnType<OpenLog['take']>>();
    for (let length = 0, log; length < WRITE_LENGTH && (log = logs.shift());) {
      if (this.closed.has(log)) continue;
      const part = log.take();
      parts.set(log, part);
      for (const { value } of part.chunks) length += value.lines.length;
    }
    if (parts.size === 0) return true;
    const writing = this.runtime.store.putEntries([...parts.values()].flatMap(({ chunks }) => chunks)).then(
      () => {
        for (const [log, { confirm }] of parts) {
          confirm();
          if (log.isWritten) this.unwritten.delete(log);
        }
        return true;
      },
      (error: unknown) => {
        this.runtime.reportStoreError(error);
        return false;
      },
    );
    for (const log of parts.keys()) log.writing = writing;
    return writing;
  }
}
