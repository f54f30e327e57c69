import { randomUUID } from 'node:crypto';
import { leasesOf } from '../../core/machine/shards/sharded-run.js';
import { newRow, type TaskRow, type TaskState } from '../../core/row/task-row.js';
import type { ChangeStatus, ChangeTarget, Decide, RowWrite, WakeTimes } from '../../core/store/task-store.js';
import { decodeRow, type EncodedRecord, encodeRecord, encodeRow, versionOf } from './redis-format.js';
import { COMPARE_AND_SET, LOAD_FOR_CHANGE } from './redis-scripts.js';
import type { Reply, RunScript, ScriptRunner } from './script-runner.js';

/** Each lost round means that someone else got through. After this many, the rest of the batch stops waiting. */
const MAX_ROUNDS = 8;
const ROWS_REMEMBERED = 100;

interface Change extends WakeTimes {
  key: string;
  /** The version that the decision was made on. */
  expected: string;
  /** Absent to delete. */
  row?: string;
  records: EncodedRecord[];
  /** For a renewal: the text of each lease that it extends, before and after, and when that was to end. */
  leases?: { from: string; to: string; until: number }[];
}

/** Rows as they stand in Redis, by key, and its time. */
interface Snapshot {
  now: number;
  rows: [key: string, stored: string][];
}

/**
 * Loads the rows, decides here, and writes each row only if it is still as loaded: two round trips, or one when
 * there is nothing to write. A row that has changed comes back with the refusal, and is decided again.
 */
export class CompareAndSet {
  /** What this instance last wrote, oldest first. Only ever used as a guess. */
  private readonly lastWritten = new Map<string, string>();

  constructor(private readonly runner: ScriptRunner) {}

  change(targets: ChangeTarget[], decide: Decide): Promise<ChangeStatus[]> {
    const keys = targets.map(({ key }) => key);
    const statuses = new Map<string, ChangeStatus>(keys.map((key) => [key, 'done']));
    const creatable = new Set(targets.filter(({ create }) => create).map(({ key }) => key));
    const decideAll = ({ now, rows }: Snapshot): Change[] =>
      rows.flatMap(([key, stored]) => {
        const row = decodeRow(key, stored) ?? (creatable.has(key) ? newRow(key) : undefined);
        if (!row) statuses.set(key, 'missing');
        const write = row && decide(row, now);
        return write ? [toChange(row, versionOf(stored), write)] : [];
      });

    return this.runner.call(async (run) => {
      let undecided = await (this.writeOnGuess(run, keys, decideAll) ?? load(run, keys));
      for (let round = 0; round < MAX_ROUNDS; round++) {
        const changes = decideAll(undecided);
        if (changes.length === 0) return [...statuses.values()];
        undecided = await this.write(run, changes);
      }
      for (const [key] of undecided.rows) statuses.set(key, 'busy');
      return [...statuses.values()];
    });
  }

  /**
   * Saves the load for a single row that we wrote ourselves, as in a release after its claim. It guesses both
   * the row and the millisecond, and Redis writes only if both are exactly right. A wrong guess gets the answer
   * that a load would have. A batch takes too long to encode for the time to be guessed.
   */
  private writeOnGuess(
    run: RunScript,
    [key = '', ...others]: string[],
    decideAll: (snapshot: Snapshot) => Change[],
  ): Promise<Snapshot> | undefined {
    const stored = this.lastWritten.get(key);
    if (!stored || others.length > 0) return undefined;
    const now = this.runner.guessNow();
    const changes = decideAll({ now, rows: [[key, stored]] });
    return changes.length > 0 ? this.write(run, changes, now) : undefined;
  }

  /** Resolves to the rows that were not written. */
  private async write(run: RunScript, changes: Change[], onlyAt?: number): Promise<Snapshot> {
    const keys = changes.map(({ key }) => key);
    const refused = toSnapshot(keys, await run(COMPARE_AND_SET, { changes, onlyAt }));
    for (const { key, row } of changes) {
      this.lastWritten.delete(key);
      if (row && refused.rows.length === 0) this.lastWritten.set(key, row);
    }
    for (const key of this.lastWritten.keys()) {
      if (this.lastWritten.size <= ROWS_REMEMBERED) break;
      this.lastWritten.delete(key);
    }
    return refused;
  }
}

async function load(run: RunScript, keys: string[]): Promise<Snapshot> {
  return toSnapshot(keys, await run(LOAD_FOR_CHANGE, keys));
}

function toSnapshot(keys: string[], { now, values }: Reply): Snapshot {
  return { now, rows: keys.flatMap((key, index) => (values[index] ? [[key, values[index]]] : [])) };
}

function toChange({ key, state }: TaskRow, expected: string, write: RowWrite | 'delete'): Change {
  if (write === 'delete') return { key, expected, records: [] };
  return {
    key,
    expected,
    // Random and not counted, because a count would repeat after a deletion or a failover that lost writes.
    row: encodeRow(randomUUID(), write),
    wakeAt: write.wakeAt,
    tidyAt: write.tidyAt,
    records: write.records.map(encodeRecord),
    leases: write.holderOnly && changedLeases(state, write.state),
  };
}

/** No string in the row can hold a lease's text, because its quotes would be escaped. */
function changedLeases(before: TaskState, after: TaskState): Change['leases'] {
  const renewed = leasesOf(after);
  return leasesOf(before)
    .map((lease, at) => ({
      from: JSON.stringify(lease),
      to: JSON.stringify(renewed[at]),
      until: lease.leaseUntil,
    }))
    .filter(({ from, to }) => from !== to);
}
