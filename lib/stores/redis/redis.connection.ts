import { parseObject } from '../../core/row/damage.js';
import { partsKey } from '../../core/derived-keys.js';
import { PROBLEM_MARKS } from '../../core/views/problems.js';
import { awaitsHandler, IS_STORED, searchPieces, STATE_MARKS } from '../../core/row-marks.js';
import type { HistoryEntry, StoredRecord } from '../../core/row/entries.js';
import type { TaskRow } from '../../core/row/task-row.js';
import {
  type ChangeStatus,
  type ChangeTarget,
  type Decide,
  type DueKey,
  type DueRows,
  type ListFilter,
  type Page,
  type RowsAt,
  SCAN_PAGE_SIZE,
  type ScanFilter,
  type StoreConnection,
  type StoredCounts,
  type StoreSettings,
} from '../../core/store/task-store.js';
import { CompareAndSet } from './compare-and-set.js';
import * as find from './find-scripts.js';
import { decodeRow, encodeRecord, entryPrefix, historyRange } from './redis-format.js';
import * as scripts from './redis-scripts.js';
import type { Reply, ScriptRunner } from './script-runner.js';

export class RedisConnection implements StoreConnection {
  private readonly compareAndSet: CompareAndSet;
  private repairingNames?: Promise<void>;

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

  async poll(withinMs: number, rank = '0', watchedKeys: string[] = []): Promise<DueRows> {
    const request = { withinMs, rank: Number(rank), watchedKeys, awaitsHandler: awaitsHandler() };
    const { now, values } = await this.run(find.POLL, request);
    const page: DueRows = { now, rows: [], next: values[0] || undefined };
    for (const [kind, name = '', first, second] of inPieces(values.slice(1), 4)) {
      const wakeAt = Number(first);
      if (kind === 'due') page.rows.push({ key: name, wakeAt, tidyAt: second ? Number(second) : undefined });
      else if (kind === 'expired') (page.expired ??= []).push(name);
      else if (kind === 'handler') (page.handlers ??= []).push({ handler: name, wakeAt });
      else (page.watched ??= []).push({ key: name, version: `${first} ${second}` });
    }
    return page;
  }

  async pollHandler(handler: string, withinMs: number, limit: number): Promise<RowsAt<DueKey>> {
    const marks = awaitsHandler(handler);
    const rows: DueKey[] = [];
    for (let rank = 0; ;) {
      const { now, values } = await this.run(find.POLL_HANDLER, {
        marks,
        withinMs,
        rank,
        limit: limit - rows.length,
      });
      for (const [key = '', wakeAt] of inPieces(values.slice(1), 2))
        rows.push({ key, wakeAt: Number(wakeAt) });
      if (!values[0]) return { now, rows };
      rank = Number(values[0]);
    }
  }

  async findEdited(): Promise<string[]> {
    return [];
  }

  async read(keys: string | string[]): Promise<RowsAt<TaskRow>> {
    const list = [keys].flat();
    const { now, values } = await this.run(scripts.READ_ROWS, list);
    return { now, rows: list.flatMap((key, index) => decodeRow(key, values[index] ?? '') ?? []) };
  }

  async scan({ suspects }: ScanFilter, cursor = '0'): Promise<Page<TaskRow>> {
    const filter = suspects && { ...suspects, marks: PROBLEM_MARKS };
    const { now, values } = await this.run(find.SCAN, { cursor, ...filter });
    const page: Page<TaskRow> = { now, rows: [], next: values[0] === '0' ? undefined : values[0] };
    for (const keys of inPieces(values.slice(1), SCAN_PAGE_SIZE)) {
      const read = await this.read(keys);
      page.now = read.now;
      page.rows.push(...read.rows);
    }
    return page;
  }

  async list({ marks, search = '' }: ListFilter, limit: number, after?: string): Promise<Page<TaskRow>> {
    const request = { marks, pieces: searchPieces(search), limit, after };
    let reply = await this.run(find.LIST, request);
    if (reply.values[0] === 'stale') {
      await (this.repairingNames ??= this.repairNames().finally(() => (this.repairingNames = undefined)));
      reply = await this.run(find.LIST, { ...request, isRepaired: true });
    }
    const [, next, ...found] = reply.values;
    const rows = inPieces(found, 2).flatMap(([key = '', row = '']) => decodeRow(key, row) ?? []);
    return { now: reply.now, rows, next: next || undefined };
  }

  async countStored(cursor = '0'): Promise<{ handlers: StoredCounts[]; next?: string }> {
    const states = [STATE_MARKS.running, STATE_MARKS.paused, STATE_MARKS.failed, STATE_MARKS.pending];
    const { values } = await this.run(find.COUNT_STORED, { cursor, isStored: IS_STORED, states });
    const handlers = inPieces(values.slice(1), 2 + states.length).map(([name = '', ...counts]) => {
      const [tasks = 0, running = 0, paused = 0, failed = 0, pending = 0] = counts.map(Number);
      return { name, tasks, running, paused, failed, pending };
    });
    return { handlers, next: values[0] === '0' ? undefined : values[0] };
  }

  async checkWritable(): Promise<void> {
    await this.run(scripts.CHECK_WRITABLE);
  }

  async history<Entry extends HistoryEntry>(
    key: string,
    limit: number,
    beforeSequence?: number,
    fromSequence?: number,
  ): Promise<Entry[]> {
    const [from, to] = historyRange(key, beforeSequence, fromSequence);
    return recordsIn<Entry>(await this.run(scripts.READ_HISTORY, { from, to, limit }));
  }

  async findRecord(id: string): Promise<StoredRecord | undefined> {
    return recordsIn<StoredRecord>(await this.run(scripts.FIND_RECORD, { id }))[0];
  }

  async putRecords(records: HistoryEntry[]): Promise<void> {
    await this.run(scripts.PUT_RECORDS, records.map(encodeRecord));
  }

  async trimHistory(key: string, keep: number, limit: number): Promise<number> {
    const [from, to] = historyRange(key);
    const [parts, partsTo] = [entryPrefix(partsKey(key)), historyRange(partsKey(key))[1]];
    const { values } = await this.run(scripts.TRIM_HISTORY, { from, to, parts, partsTo, keep, limit });
    return Math.min(limit, Number(values[0]));
  }

  async pruneHistory(time: number, limit: number): Promise<number> {
    const { values } = await this.run(scripts.PRUNE_HISTORY, { before: `(${time}`, limit });
    return Number(values[0]);
  }

  async heartbeat(ids: string | string[], forMs: number): Promise<boolean> {
    const [wasLive, createdAt] = (await this.run(scripts.HEARTBEAT, { ids: [ids].flat(), forMs })).values;
    if (createdAt !== this.createdAt) {
      this.createdAt = createdAt;
      this.settings.warn(
        'Redis has lost the data of all tasks: locks, history, pauses, overrides, pending runs and stored tasks. Schedules ' +
          'start again from now. To keep the data over a restart, turn on appendonly; never flush or evict it.',
      );
    }
    return Boolean(wasLive);
  }

  async leave(ids: string | string[] = []): Promise<void> {
    await this.run(scripts.LEAVE, { ids: [ids].flat() });
  }

  async liveInstances(): Promise<RowsAt<string>> {
    const { now, values } = await this.run(scripts.LIVE_INSTANCES);
    return { now, rows: values };
  }

  /** The client is the app's, and stays open. */
  close(): Promise<void> {
    return this.runner.settled();
  }

  private async repairNames(): Promise<void> {
    let [cursor, deletions] = (await this.run(find.ADD_NAMES, { cursor: '0' })).values;
    while (cursor !== '0') [cursor] = (await this.run(find.ADD_NAMES, { cursor })).values;
    do [cursor] = (await this.run(find.DROP_NAMES, { cursor, deletions })).values;
    while (cursor !== '0');
  }

  private run(script: scripts.Script, input?: object): Promise<Reply> {
    return this.runner.call((run) => run(script, input));
  }
}

function recordsIn<Entry extends HistoryEntry>({ values }: Reply): Entry[] {
  return values.flatMap((json) => parseObject<Entry>(json) ?? []);
}

function inPieces<T>(items: T[], size: number): T[][] {
  const length = Math.ceil(items.length / size);
  return Array.from({ length }, (_, index) => items.slice(index * size, (index + 1) * size));
}
