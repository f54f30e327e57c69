import type { Clock } from '../../core/clock.js';
import { partsKey } from '../../core/derived-keys.js';
import { orNone } from '../../core/machine/draft.js';
import { IS_STORED, LISTED_STATES, type Marks, matches, STATE_MARKS } from '../../core/row-marks.js';
import type { HistoryEntry, StoredRecord } from '../../core/row/entries.js';
import { newRow, type TaskRow } from '../../core/row/task-row.js';
import {
  type ChangeStatus,
  type ChangeTarget,
  type Decide,
  type DueKey,
  type DueRows,
  type ListFilter,
  type Page,
  POLL_PAGE_SIZE,
  type RowsAt,
  type ScanFilter,
  type StoreConnection,
  type StoredCounts,
  type WakeTimes,
} from '../../core/store/task-store.js';

/** Through JSON, so that values change shape exactly as they do in a real store. */
const copy = <T>(value: T): T => JSON.parse(JSON.stringify(value)) as T;

/** As a server orders keys: by their bytes in UTF-8. */
const byBytes = (a: string, b: string): number => Buffer.compare(Buffer.from(a), Buffer.from(b));

/** What `awaitsHandler` finds in the text. */
function awaitedHandler({ state }: TaskRow): string | undefined {
  return (state.holder ?? state.forgetAt ?? state.hosts) === undefined ? state.stored?.handler : undefined;
}

function matchesAny({ state, controls }: TaskRow, marks: Marks[]): boolean {
  const json = JSON.stringify(state);
  return marks.some((each) => matches(json, controls.paused, each));
}

/** The reference for the conformance suite: the plainest thing that keeps the store's contract. */
export class MemoryConnection implements StoreConnection {
  protected readonly rows = new Map<string, WakeTimes & { row: TaskRow }>();
  private readonly records = new Map<string, HistoryEntry>();
  private readonly liveUntil = new Map<string, number>();
  /** Tokens outgrow a deleted row's because time passes, and under a manual clock it may not. */
  private deletedSequence?: number;

  constructor(private readonly clock: Clock) {}

  async change(targets: ChangeTarget[], decide: Decide): Promise<ChangeStatus[]> {
    return targets.map(({ key, create }) => {
      const row = this.rows.get(key)?.row ?? (create ? this.createRow(key) : undefined);
      if (!row) return 'missing';
      const write = decide(row, this.now());
      if (write === 'delete') {
        this.deletedSequence = Math.max(this.deletedSequence ?? 0, row.state.sequence ?? 0);
        this.rows.delete(key);
      } else if (write) {
        const { controls, state, records, wakeAt, tidyAt } = copy(write);
        this.rows.set(key, { row: { key, controls, applied: controls, state }, wakeAt, tidyAt });
        for (const record of records) this.records.set(record.id, record);
      }
      return 'done';
    });
  }

  async poll(withinMs: number, _next?: string, watchedKeys: string[] = []): Promise<DueRows> {
    const now = this.now();
    const rows = [];
    const expired = [];
    const handlers = new Map<string, number>();
    for (const [key, { row, wakeAt = Infinity, tidyAt }] of this.rows) {
      if (wakeAt > now + withinMs) continue;
      const handler = awaitedHandler(row);
      if (handler !== undefined) handlers.set(handler, Math.min(wakeAt, handlers.get(handler) ?? Infinity));
      else if (row.state.forgetAt === undefined) rows.push({ key, wakeAt, tidyAt });
      else if (wakeAt <= now && expired.length < POLL_PAGE_SIZE) expired.push(key);
    }
    const watched = watchedKeys.flatMap((key) => {
      const state = this.rows.get(key)?.row.state;
      return state?.feed ? { key, version: `${state.feed.last} ${state.lastSuccessAt}` } : [];
    });
    return {
      now,
      rows,
      expired: orNone(expired),
      handlers: orNone(Array.from(handlers, ([handler, wakeAt]) => ({ handler, wakeAt }))),
      watched: orNone(watched),
    };
  }

  async pollHandler(handler: string, withinMs: number, limit: number): Promise<RowsAt<DueKey>> {
    const now = this.now();
    const rows = [];
    for (const [key, { row, wakeAt = Infinity }] of this.rows) {
      if (wakeAt <= now + withinMs && awaitedHandler(row) === handler) rows.push({ key, wakeAt });
    }
    return { now, rows: rows.sort((a, b) => a.wakeAt - b.wakeAt).slice(0, limit) };
  }

  async findEdited(): Promise<string[]> {
    return [];
  }

  async read(keys: string | string[]): Promise<RowsAt<TaskRow>> {
    return { now: this.now(), rows: copy([keys].flat().flatMap((key) => this.rows.get(key)?.row ?? [])) };
  }

  async scan({ suspects }: ScanFilter): Promise<Page<TaskRow>> {
    const rows = Array.from(this.rows.values(), ({ row }) => row);
    return {
      now: this.now(),
      rows: copy(rows.filter(({ state }) => !suspects || state.forgetAt === undefined)),
    };
  }

  async list({ marks }: ListFilter, limit: number, after?: string): Promise<Page<TaskRow>> {
    const rows = Array.from(this.rows.values(), ({ row }) => row)
      .filter(({ key }) => after === undefined || byBytes(key, after) > 0)
      .filter((row) => matchesAny(row, marks))
      .sort((a, b) => byBytes(a.key, b.key))
      .slice(0, limit);
    return { now: this.now(), rows: copy(rows), next: rows.length === limit ? rows.at(-1)!.key : undefined };
  }

  async countStored(): Promise<{ handlers: StoredCounts[] }> {
    const handlers = new Map<string, StoredCounts>();
    for (const { row } of this.rows.values()) {
      if (!matchesAny(row, [IS_STORED])) continue;
      const name = row.state.stored!.handler;
      const counts = handlers.get(name) ?? { name, tasks: 0, running: 0, paused: 0, failed: 0, pending: 0 };
      handlers.set(name, counts);
      counts.tasks++;
      for (const state of LISTED_STATES) if (matchesAny(row, STATE_MARKS[state])) counts[state]++;
    }
    return { handlers: [...handlers.values()] };
  }

  async checkWritable(): Promise<void> {
    // Memory always is.
  }

  async history<Entry extends HistoryEntry>(
    key: string,
    limit: number,
    before = Infinity,
    from = 0,
  ): Promise<Entry[]> {
    const older = this.newestFirst(key).filter(({ sequence }) => sequence < before && sequence >= from);
    return copy(older.slice(0, limit) as Entry[]);
  }

  async findRecord(id: string): Promise<StoredRecord | undefined> {
    const record = this.records.get(id);
    return record && copy(record as StoredRecord);
  }

  async putRecords(records: HistoryEntry[]): Promise<void> {
    for (const record of copy(records)) this.records.set(record.id, record);
  }

  async trimHistory(key: string, keep: number, limit: number): Promise<number> {
    const oldestKept = keep === 0 ? Infinity : (this.newestFirst(key)[keep - 1]?.sequence ?? 0);
    const surplus = [key, partsKey(key)].flatMap((name) =>
      this.newestFirst(name)
        .filter(({ sequence }) => sequence < oldestKept)
        .slice(-limit),
    );
    return Math.min(limit, this.forget(surplus));
  }

  async pruneHistory(time: number, limit: number): Promise<number> {
    const old = [...this.records.values()].filter((record) => (record.finishedAt ?? record.startedAt) < time);
    return this.forget(old.slice(0, limit));
  }

  async heartbeat(ids: string | string[], forMs: number): Promise<boolean> {
    const wasLive = [ids].flat().every((id) => (this.liveUntil.get(id) ?? -Infinity) > this.heartbeatTime());
    for (const id of [ids].flat()) this.liveUntil.set(id, this.heartbeatTime() + forMs);
    return wasLive;
  }

  async leave(ids: string | string[] = []): Promise<void> {
    for (const [id, until] of this.liveUntil) {
      if ([ids].flat().includes(id) || until <= this.heartbeatTime()) this.liveUntil.delete(id);
    }
  }

  async liveInstances(): Promise<RowsAt<string>> {
    const live = [...this.liveUntil].filter(([, until]) => until > this.heartbeatTime());
    return { now: this.now(), rows: live.map(([id]) => id) };
  }

  async close(): Promise<void> {
    // The data outlives the app, as a server's would.
  }

  private now(): number {
    return Math.floor(this.clock.now());
  }

  protected heartbeatTime(): number {
    return this.now();
  }

  private createRow(key: string): TaskRow {
    const row = newRow(key);
    if (this.deletedSequence !== undefined) row.state.sequence = this.deletedSequence;
    this.rows.set(key, { row });
    return row;
  }

  private newestFirst(key: string): HistoryEntry[] {
    const records = [...this.records.values()].filter((record) => record.key === key);
    return records.sort((a, b) => b.sequence - a.sequence);
  }

  private forget(records: HistoryEntry[]): number {
    for (const { id } of records) this.records.delete(id);
    return records.length;
  }
}
