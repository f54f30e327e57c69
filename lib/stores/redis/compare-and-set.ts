import { randomUUID } from 'node:crypto';
import { newRow } from '../../core/task-row.js';
import type { ChangeStatus, ChangeTarget, Decide, RowWrite, WakeTimes } from '../../core/task-store.js';
import { decodeRow, encodeRow, historyEntry, versionOf } from './redis-format.js';
import { COMPARE_AND_SET, LOAD_FOR_CHANGE } from './redis-scripts.js';
import type { Reply, RunScript } from './script-runner.js';

/** Each lost round means that someone else got through. After this many, the rest of the batch stops waiting. */
const MAX_ROUNDS = 8;

interface Change extends WakeTimes {
  key: string;
  /** The version that the decision was made on. */
  expected: string;
  /** Absent to delete. */
  row?: string;
  records: { id: string; entry: string; age: number; json: string }[];
}

/**
 * Loads the rows, decides here, and writes each row only if it is still as loaded: two round trips, or one when
 * there is nothing to write. A row that has changed comes back with the refusal, and is decided again.
 */
export async function compareAndSet(
  run: RunScript,
  targets: ChangeTarget[],
  decide: Decide,
): Promise<ChangeStatus[]> {
  const keys = targets.map(({ key }) => key);
  const statuses = new Map<string, ChangeStatus>(keys.map((key) => [key, 'done']));
  const creatable = new Set(targets.filter(({ create }) => create).map(({ key }) => key));
  let reply = await run(LOAD_FOR_CHANGE, keys);
  let undecided = rowsIn(reply, keys);

  for (let round = 0; round < MAX_ROUNDS && undecided.length > 0; round++) {
    const changes: Change[] = [];
    for (const [key, stored] of undecided) {
      const row = decodeRow(key, stored) ?? (creatable.has(key) ? newRow(key) : undefined);
      if (!row) statuses.set(key, 'missing');
      const write = row && decide(row, reply.now);
      if (write) changes.push(toChange(key, versionOf(stored), write));
    }
    if (changes.length === 0) return [...statuses.values()];
    const written = changes.map(({ key }) => key);
    reply = await run(COMPARE_AND_SET, changes);
    undecided = rowsIn(reply, written);
  }

  for (const [key] of undecided) statuses.set(key, 'busy');
  return [...statuses.values()];
}

/** The keys for which the reply holds a row, each with that row. */
function rowsIn({ values }: Reply, keys: string[]): [key: string, stored: string][] {
  return keys.flatMap((key, index) => (values[index] ? [[key, values[index]]] : []));
}

function toChange(key: string, expected: string, write: RowWrite | 'delete'): Change {
  if (write === 'delete') return { key, expected, records: [] };
  return {
    key,
    expected,
    // Random and not counted, because a count would repeat after a deletion or a failover that lost writes.
    row: encodeRow(randomUUID(), write),
    wakeAt: write.wakeAt,
    tidyAt: write.tidyAt,
    records: write.records.map((record) => ({
      id: record.id,
      entry: historyEntry(record),
      age: record.finishedAt ?? record.startedAt,
      json: JSON.stringify(record),
    })),
  };
}
