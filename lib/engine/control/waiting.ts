import { answerTo, isUnfinished, isWithdrawn } from '../../core/views/attempts.js';
import { claimCall } from '../../core/machine/leases/claim.js';
import { hasHistory } from '../../core/machine/commands/commands.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import type { LockTerms } from '../../core/options/task-options.js';
import type { StoredRecord } from '../../core/row/entries.js';
import type { TaskRow } from '../../core/row/task-row.js';
import { settledDraft, toWholeRecord } from '../../core/views/task-views.js';
import type { RunRecord } from '../../core/run.types.js';
import { quote } from '../../core/text.js';
import { TRIGGER_FIELDS, type TriggerRequest } from '../../core/options/trigger-request.js';
import { invalidOption, readFields, readKey } from '../../core/options/values.js';
import { Run } from '../run/run.js';
import type { Runtime } from '../runtime/runtime.js';
import type { RowWatch } from '../store/row-watch.js';
import type { Control } from './control.js';

/** Waits for a key to come free, or for a triggered run to end. */
export class Waiting {
  constructor(
    private readonly runtime: Runtime,
    private readonly watch: RowWatch,
    private readonly control: Control,
  ) {}

  /** Resolves to whether another claim is worth trying: the key looks free, or `until` has just come. */
  async forKey(key: string, terms: LockTerms, until: number): Promise<boolean> {
    const { clock, actor } = this.runtime;
    const timeoutMs = until - clock.monotonic();
    if (timeoutMs <= 0) return false;
    const isMet = (row: TaskRow | undefined, now: number): boolean =>
      !row || claimCall(settledDraft(row, now, actor), '', terms) !== 'held';
    return (await this.watch.until({ key, isMet, timeoutMs, competes: true })) !== 'shutdown';
  }

  async triggerAndWait(key: string, request: unknown = {}): Promise<RunRecord> {
    const { signal, ...trigger } = readFields('the trigger', request, [...TRIGGER_FIELDS, 'signal']);
    if (signal !== undefined && !isSignal(signal)) throw invalidOption('signal', signal, 'an AbortSignal');
    this.checkCanWait(readKey(key));
    signal?.throwIfAborted();
    const { id } = await this.control.trigger(key, trigger as TriggerRequest);

    let last: TaskRow | undefined;
    const isMet = (row: TaskRow | undefined, now: number): boolean => {
      // This call only throws if the row is damaged. The wait goes by the stored row and not the settled one, because a
      // lost run has no record until some instance has written that.
      if (row) settledDraft(row, now, this.runtime.actor);
      last = row;
      return !row || !isUnfinished(row.state, id);
    };
    if ((await this.watch.until({ key, isMet, signal })) === 'shutdown') throw stoppedWaiting(key, id);
    const record = last && hasHistory(last.state) ? await this.findAnswer(last, id) : undefined;
    if (!record) {
      throw new TaskLockError(
        'UNKNOWN_TASK',
        `Task ${quote(key)} was removed before its triggered run had ended, or the run left no record.`,
      );
    }
    if (isWithdrawn(record)) {
      throw new TaskLockError(
        'CANCELLED',
        `The trigger of task ${quote(key)} was withdrawn before its run started.`,
      );
    }
    return toWholeRecord(record);
  }

  private checkCanWait(key: string): void {
    const { runtime } = this;
    if (this.watch.stopped) {
      throw new TaskLockError(
        'SHUTTING_DOWN',
        `The app is shutting down, so task ${quote(key)} was not triggered.`,
      );
    }
    if (runtime.settings.maxRecordsPerTask === undefined) {
      throw new TaskLockError(
        'UNSUPPORTED',
        'triggerAndWait() gives a record, and history: false keeps none. Turn history on, or use trigger().',
      );
    }
    if (Run.around().some((run) => run.owner === runtime && run.view.key === key)) {
      throw new TaskLockError(
        'HELD',
        `A run of task ${quote(key)} cannot wait for the next, which starts only after it. Use trigger().`,
      );
    }
  }

  private async findAnswer({ state: { lastRun } }: TaskRow, id: string): Promise<StoredRecord | undefined> {
    const first = await this.control.records.findRun(id);
    const attempts = first ? await this.control.attempts.attemptsAt(first) : [];
    // An instance with `history: false` writes no record, so its run is known only from the row's `lastRun`.
    const isUnrecorded =
      lastRun && !attempts.some((each) => each.id === lastRun.id && each.status !== 'running');
    return answerTo(id, isUnrecorded && lastRun.triggerId === id ? [...attempts, lastRun] : attempts);
  }
}

/** Not `instanceof`, since a test's sandbox may have a class of its own. */
export function isSignal(value: unknown): value is AbortSignal {
  return typeof (value as Partial<AbortSignal> | null)?.throwIfAborted === 'function';
}

function stoppedWaiting(key: string, id: string): TaskLockError {
  return new TaskLockError(
    'SHUTTING_DOWN',
    `The app is shutting down, and no longer waits for task ${quote(key)}. Its trigger stands, as run ${id}.`,
  );
}
