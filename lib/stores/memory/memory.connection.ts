import type { Clock } from '../../core/clock.js';
import { orNone } from '../../core/machine/draft.js';
import type { Entry, NewInboxEntry } from '../../core/row/entries.js';
import { toWaiting } from '../../core/row/inbox.js';
import type { TaskRow } from '../../core/row/task-row.js';
import type { ChangeOptions, ChangeStatus, ChangeTarget, Decide } from '../../core/store/task-store.js';
import { idsOfRow, rowAt } from '../compare-and-set/change-rows.js';
import { CompareAndSetConnection } from '../compare-and-set/compare-and-set.connection.js';
import { decodeEntry, entryId, entryWrite, newCommit } from '../compare-and-set/layout.js';
import { MemoryBackend } from './memory.backend.js';

/** Tasks in this process. A `change` has done its work by the time that it returns its promise. */
export class MemoryConnection extends CompareAndSetConnection {
  protected readonly memory: MemoryBackend;
  /** Tokens outgrow a deleted row's because time passes, and under a manual clock it may not. */
  private deletedSequence?: number;
  private inboxSequence?: number;

  constructor(clock: Clock) {
    const memory = new MemoryBackend(clock);
    super(memory, () => clock.monotonic());
    this.memory = memory;
  }

  override change(targets: ChangeTarget[], decide: Decide, options?: ChangeOptions): Promise<ChangeStatus[]> {
    const keepingTokens: Decide = (row, now) => {
      const isNew = row.state.sequence === undefined && !this.peek(row.key);
      if (isNew && this.deletedSequence !== undefined) row.state.sequence = this.deletedSequence;
      let write = decide(row, now);
      const committed = this.findCommitted(write);
      if (committed) write = decide({ ...row, committed }, now);
      if (write === 'delete')
        this.deletedSequence = Math.max(this.deletedSequence ?? 0, row.state.sequence ?? 0);
      return write;
    };
    return super.change(targets, keepingTokens, options);
  }

  /** Gives the entry its time now, and returns the function that commits it. */
  prepareForInbox(entry: NewInboxEntry): () => void {
    const waiting = toWaiting(entry, this.memory.read([]).now, this.inboxSequence);
    this.inboxSequence = waiting.sequence;
    return () => this.putNow(waiting);
  }

  putNow(entry: Entry): void {
    this.memory.commit([newCommit([entryWrite(entry)])]);
  }

  /** Those of the write's `checkpointsToRead` that exist, if any does. */
  findCommitted(write: ReturnType<Decide>): Entry<'checkpoint'>[] | undefined {
    const ids = typeof write === 'object' ? write.checkpointsToRead : undefined;
    if (!ids) return undefined;
    const { results } = this.memory.read(ids.map((id) => entryId('checkpoint', id)));
    return orNone(ids.flatMap((id, at) => decodeEntry('checkpoint', id, results[at]?.value) ?? []));
  }

  /** The row as it stands, for a caller that cannot wait for a promise. */
  protected peek(key: string): TaskRow | undefined {
    return rowAt(key, this.memory.read(idsOfRow(key)).results, 0).row;
  }
}
