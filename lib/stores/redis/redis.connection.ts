import type { StoredRecord, TaskRow } from '../../core/task-row.js';
import type {
  ChangeStatus,
  ChangeTarget,
  Decide,
  RowsAt,
  StoreConnection,
  StoreSettings,
  WakeTimes,
} from '../../core/task-store.js';
import { CompareAndSet } from './compare-and-set.js';
import { decodeRow, historyRange } from './redis-format.js';
import * as scripts from './redis-scripts.js';
import type { Reply, RunScript, ScriptRunner } from './script-runner.js';

/** Redis serves nobody else while a script runs, so a long list is read in pieces. */
const ROWS_PER_READ = 500;

export class RedisConnection implements StoreConnection {
  private readonly compareAndSet: CompareAndSet;

  /** @param createdAt When our keys were first written. It changes if Redis loses them. */
  constructor(
    private readonly runner: ScriptRunner,
    private readonly settings: StoreSettings,
    private createdAt: string | undefined,
  ) {
    this.compareAndSet = new CompareAndSet(runner);
  }

  change(targets: ChangeTarget[], decide: Decide): Promise<ChangeStatus[]> {
    return this.compareAndSet.change(targets, decide);
  }

  async poll(withinMs: number): Promise<RowsAt<WakeTimes & { key: string }>> {
    const { now, values } = await this.run(scripts.POLL, { withinMs });
    const rows = inPieces(values, 3).map(([key = '', wakeAt, tidyAt]) => ({
      key,
      wakeAt: Number(wakeAt),
      tidyAt: tidyAt ? Number(tidyAt) : undefined,
    }));
    return { now, rows };
  }

  async findEdited(): Promise<string[]> {
    return [];
  }

  read(key?: string): Promise<RowsAt<TaskRow>> {
    return this.runner.withDeadline((run) => (key === undefined ? readAll(run) : readRows(run, [key])));
  }

  async history(key: string, limit: number, beforeSequence?: number): Promise<StoredRecord[]> {
    const [from, to] = historyRange(key, beforeSequence);
    return recordsIn(await this.run(scripts.READ_HISTORY, { from, to, limit }));
  }

  async findRecord(id: string): Promise<StoredRecord | undefined> {
    return recordsIn(await this.run(scripts.FIND_RECORD, { id }))[0];
  }

  async trimHistory(key: string, keep: number, limit: number): Promise<number> {
    const [from, to] = historyRange(key);
    const { values } = await this.run(scripts.TRIM_HISTORY, { from, to, keep, limit });
    return Number(values[0]);
  }

  async pruneHistory(time: number, limit: number): Promise<number> {
    const { values } = await this.run(scripts.PRUNE_HISTORY, { before: `(${time}`, limit });
    return Number(values[0]);
  }

  async heartbeat(bootId: string, forMs: number): Promise<boolean> {
    const [wasLive, createdAt] = (await this.run(scripts.HEARTBEAT, { bootId, forMs })).values;
    if (createdAt !== this.createdAt) {
      this.createdAt = createdAt;
      this.settings.warn(
        'Redis has lost the data of all tasks: locks, history, pauses, overrides and pending runs. Schedules ' +
          'start again from now. To keep the data over a restart, turn on appendonly; never flush or evict it.',
      );
    }
    return Boolean(wasLive);
  }

  async leave(bootId: string): Promise<void> {
    await this.run(scripts.LEAVE, { bootId });
  }

  async liveInstances(): Promise<RowsAt<string>> {
    const { now, values } = await this.run(scripts.LIVE_INSTANCES);
    return { now, rows: values };
  }

  /** The client is the app's, and stays open. */
  close(): Promise<void> {
    return this.runner.settled();
  }

  private run(script: scripts.Script, input?: object): Promise<Reply> {
    return this.runner.withDeadline((run) => run(script, input));
  }
}

async function readRows(run: RunScript, keys: string[]): Promise<RowsAt<TaskRow>> {
  const { now, values } = await run(scripts.READ_ROWS, keys);
  return { now, rows: keys.flatMap((key, index) => decodeRow(key, values[index] ?? '') ?? []) };
}

async function readAll(run: RunScript): Promise<RowsAt<TaskRow>> {
  const listed = await run(scripts.LIST_KEYS);
  const all: RowsAt<TaskRow> = { now: listed.now, rows: [] };
  for (const keys of inPieces(listed.values, ROWS_PER_READ)) {
    const { now, rows } = await readRows(run, keys);
    all.now = now;
    all.rows.push(...rows);
  }
  return all;
}

function recordsIn({ values }: Reply): StoredRecord[] {
  return values.filter(Boolean).map((json) => JSON.parse(json) as StoredRecord);
}

function inPieces<T>(items: T[], size: number): T[][] {
  const length = Math.ceil(items.length / size);
  return Array.from({ length }, (_, index) => items.slice(index * size, (index + 1) * size));
}
