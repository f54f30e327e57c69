import { inPieces } from '../../core/pieces.js';
import { asDamage } from '../../core/row/damage.js';
import { wakeTimes } from '../../core/machine/settle.js';
import type { TaskRow } from '../../core/row/task-row.js';
import { KEYS_PER_READ, type RowsAt } from '../../core/store/task-store.js';
import { settledDraft, storedWakeAt } from '../../core/views/task-views.js';
import type { Runtime } from '../runtime/runtime.js';
import { TimeSlice } from '../runtime/time-slice.js';
import type { DamagedRows } from '../store/damaged-rows.js';
import type { Membership } from './membership.js';

interface AuditParts {
  runtime: Runtime;
  membership: Membership;
  damagedRows: DamagedRows;
  scheduler: { lookAt(key: string, time: number): void };
}

/**
 * Reads the rows of this instance's tasks in turn. A row that was deleted, damaged or restored by hand would otherwise
 * go unnoticed until its next tick, and that tick would be lost.
 */
export class RowAudit {
  private cursor?: Iterator<string>;

  constructor(private readonly parts: AuditParts) {}

  /** Checks the next few rows, and some of those that are known to be damaged. Resolves to what it read. */
  async round(): Promise<RowsAt<TaskRow> | undefined> {
    const { membership, damagedRows } = this.parts;
    const keys = new Set(damagedRows.keys().slice(0, KEYS_PER_READ / 2));
    while (keys.size < KEYS_PER_READ) {
      const { done, value } = (this.cursor ??= membership.keys()).next();
      if (done) {
        this.cursor = undefined;
        break;
      }
      keys.add(value as string);
    }
    return keys.size > 0 ? this.check([...keys]) : undefined;
  }

  /** Checks all rows that are known to be damaged, which someone may have mended since. */
  async recheckDamaged(): Promise<void> {
    const keys = this.parts.damagedRows.keys();
    for (const some of inPieces(keys, KEYS_PER_READ)) await this.check(some);
  }

  private async check(keys: string[]): Promise<RowsAt<TaskRow>> {
    const { runtime, membership, damagedRows } = this.parts;
    const read = await runtime.store.read(keys, {
      withoutInputs: !keys.some((key) => damagedRows.errorOf(key)),
    });
    const rows = new Map(read.rows.map((row) => [row.key, row]));
    const slice = new TimeSlice(runtime.clock);
    for (const key of keys) {
      const row = rows.get(key);
      if (row) this.checkRow(row, read.now);
      else if (membership.get(key)) membership.declareAgain(key);
      else damagedRows.noteSound(key);
      if (slice.isOver) await slice.next();
    }
    return read;
  }

  private checkRow(row: TaskRow, now: number): void {
    const { runtime, membership, damagedRows, scheduler } = this.parts;
    const { key, state } = row;
    let wakeAt: number;
    try {
      wakeAt = wakeTimes(settledDraft(row, now, runtime.actor)).wakeAt ?? Infinity;
    } catch (thrown) {
      return damagedRows.note(key, asDamage(key, thrown));
    }
    damagedRows.noteSound(key);
    if (!membership.get(key)) return;
    const isListed = state.hosts?.some(({ bootId }) => bootId === runtime.actor.bootId);
    if (!state.declaration || !isListed) return membership.declareAgain(key);
    // The poll goes by the stored wake time. That is too late if the store's clock was ahead when it was written, or if
    // the state was restored without it. So the scheduler is told directly.
    const storedAt = storedWakeAt(row, runtime.actor);
    if (Math.min(wakeAt, storedAt) < Infinity) scheduler.lookAt(key, wakeAt < storedAt ? now : storedAt);
  }
}
