import { MAX_RESULT_KIB, toJson } from '../../core/options/json.js';
import type { Progress, RunLogLevel } from '../../core/run.types.js';
import { quote } from '../../core/text.js';
import { toNumber } from '../../core/options/values.js';
import type { OpenLog } from './open-log.js';

/** What a job says about its run: its progress, its log and its result. */
export class RunNotes {
  /** JSON text. */
  result?: string;
  /** The log is opened at its first line, so that a run which logs nothing costs nothing. */
  log?: OpenLog;
  /** The engine sets `openLog` and `warn` before the job starts. */
  openLog?: () => OpenLog | undefined;
  warn?: (message: string) => void;
  private done?: number;
  private total?: number;

  constructor(private readonly key: string) {}

  get progress(): Progress | undefined {
    return this.done === undefined ? undefined : { done: this.done, total: this.total };
  }

  setProgress(done: unknown, total: unknown): void {
    const doneCount = toCount(done);
    const totalCount = total === undefined || total === null ? this.total : toCount(total);
    if (Number.isFinite(doneCount) && (totalCount === undefined || Number.isFinite(totalCount))) {
      this.done = doneCount;
      this.total = totalCount;
      return;
    }
    this.warn?.(
      `Task ${quote(this.key)} called progress(${quote(done)}, ${quote(total)}), which is ignored. Pass finite numbers.`,
    );
    this.warn = undefined;
  }

  addLine(level: RunLogLevel, message: unknown): void {
    (this.log ??= this.openLog?.())?.add(level, message);
  }

  setResult(result: unknown): void {
    this.result = result === undefined ? undefined : toJson('result', result, MAX_RESULT_KIB);
  }
}

/** Drivers give a `COUNT(*)` as text, or as a BigInt. */
function toCount(value: unknown): number {
  return typeof value === 'bigint' ? Number(value) : toNumber(value);
}
