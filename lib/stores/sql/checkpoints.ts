// The entries that a run's own transactions write as checkpoints, and how a change takes them over.
import { parseObject } from '../../core/row/damage.js';
import type { Checkpoint, Entry } from '../../core/row/entries.js';
import type { Decide } from '../../core/store/task-store.js';
import { insertion, sendThrough } from './app-statement.js';
import type { Layout } from './rows/layout.js';
import type { Decision } from './rows/write-rows.js';
import type { Script } from './script.js';

/** @param table That of the checkpoints, with its schema or database. */
export function addCheckpoint(
  layout: Layout,
  table: string,
  transaction: unknown,
  entry: Entry<'checkpoint'>,
): Promise<void> {
  const sql = `${insertion(layout, table, entry)} ${layout.dialect.onDuplicate('id', ['record'])}`;
  return sendThrough('run.checkpoint', transaction, sql);
}

/**
 * Reads the checkpoints that the decisions ask for, and decides those rows again which have one. Their fences must be
 * locked already. Gives how many were decided again, or `undefined` if one could not be.
 */
export function* takeOverCheckpoints(
  layout: Layout,
  decisions: Decision[],
  decide: Decide,
  now: number,
): Script<number | undefined> {
  const idsOf = ({ write }: Decision): string[] =>
    write === 'delete' ? [] : (write.checkpointsToRead ?? []);
  const ids = decisions.flatMap(idsOf);
  if (ids.length === 0) return 0;
  // A transaction that never reached its fence may keep an entry locked, so only a plain read is sure to find it. Where
  // REPEATABLE READ is forced on us, only a locking read is sure to see the latest commit.
  const replies = yield [
    `SELECT id, record FROM ${layout.tables.checkpoint.sql} WHERE id IN (${layout.list(ids)})`,
    layout.lockCheckpoints(ids),
  ];
  const [seen, locked] = replies.map(
    ({ rows }) => new Map(rows.map((row) => [String(row.id), row.record as string])),
  );
  let count = 0;
  for (const decision of decisions) {
    const committed = idsOf(decision).flatMap((id) => {
      const value = parseObject<Checkpoint>(locked!.get(id) ?? seen!.get(id) ?? '');
      return value ? { id, value } : [];
    });
    if (committed.length === 0) continue;
    const write = decide({ ...decision.row, committed }, now);
    if (!write) return undefined;
    // A DELETE would wait for such an entry, which is therefore left to expire.
    if (write !== 'delete') write.dropped &&= write.dropped.filter((id) => locked!.has(id) || !seen!.has(id));
    decision.write = write;
    count++;
  }
  return count;
}
