import { inPieces } from '../../core/pieces.js';
import { chainProblemsOf, upstreamOf } from '../../core/views/chain-problems.js';
import { asDamage } from '../../core/row/damage.js';
import { fromJson } from '../../core/options/json.js';
import { isKnown } from '../../core/machine/commands/commands.js';
import { Draft } from '../../core/machine/draft.js';
import type { Liveness } from '../../core/machine/ticks/liveness.js';
import { waitingQueue } from '../../core/machine/index-row.js';
import { isWaiting, problemsOf } from '../../core/views/problems.js';
import { MAX_PAGE_SIZE, passes, toKeyFilter } from '../../core/options/task-filter.js';
import type { TaskRow, TaskState } from '../../core/row/task-row.js';
import {
  type EntryPage,
  type KeyFilter,
  KEYS_PER_BARE_READ,
  type RowsAt,
} from '../../core/store/task-store.js';
import type { StoredRecord } from '../../core/row/entries.js';
import { settledDraft, toStoredOptions, toTaskInfo } from '../../core/views/task-views.js';
import type { HealthProblem, TaskFilter, TaskInfo } from '../../core/task.types.js';
import { fitsInKey } from '../../core/options/values.js';
import { closedError, type Runtime } from '../runtime/runtime.js';
import { TimeSlice } from '../runtime/time-slice.js';
import type { Heartbeat } from '../scheduling/heartbeat.js';
import type { Inbox } from '../store/inbox.js';
import { findHeldBack } from '../store/limit-reader.js';

/** A row as it stands now, and what is wrong with it. Of a damaged row the draft has only the controls. */
export interface Reading {
  draft: Draft;
  problems: HealthProblem[];
}

/** Reads tasks a page at a time, and never keeps the event loop for long. */
export class TaskReader {
  constructor(
    private readonly runtime: Runtime,
    private readonly heartbeat: Heartbeat,
    private readonly inbox: Inbox,
  ) {}

  get store(): Runtime['store'] {
    if (this.runtime.closed) throw closedError();
    return this.runtime.store;
  }

  /**
   * The tasks that pass the filter, in the store's order of keys. The store's index can give a few that do not pass, so
   * each is checked again here.
   */
  async page(filter: TaskFilter): Promise<TaskInfo[]> {
    const { search, limit = Infinity } = filter;
    const liveness = await this.liveness();
    if (search !== undefined && !fitsInKey(search)) return [];
    const tasks: TaskInfo[] = [];
    const onRow = ({ draft, problems }: Reading): void => {
      const task = toTaskInfo(draft, problems);
      // A damaged row no longer tells its kind or handler, so the index's word stands. It must not vanish from the list.
      const isDamaged = problems.some(({ code }) => code === 'DAMAGED_ROW');
      if (passes(task, isDamaged ? { state: filter.state, search } : filter)) tasks.push(task);
    };
    for await (const keys of this.keys(toKeyFilter(filter), limit, filter.after)) {
      await this.visitKeys(keys, liveness, onRow);
      if (tasks.length >= limit) break;
    }
    return tasks.slice(0, limit);
  }

  /** The keys, in pages that start at `firstSize` and double, because the caller may need only a few. */
  async *keys(filter: KeyFilter, firstSize = Infinity, after?: string): AsyncGenerator<string[]> {
    for (let size = firstSize; ; size *= 2) {
      const page = await this.store.listKeys(filter, Math.min(size, MAX_PAGE_SIZE), after);
      yield page.keys;
      if ((after = page.next) === undefined) return;
    }
  }

  async records(page: EntryPage<'run' | 'shard'>): Promise<StoredRecord[]> {
    return (await this.store.readEntries(page)).map(({ value }) => value);
  }

  /** One task with what lists leave out: its options, its input and its followers. */
  async getWithDetails(key: string): Promise<TaskInfo | undefined> {
    const readings: Reading[] = [];
    const liveness = await this.liveness();
    await this.visit(await this.inbox.readRow(key, liveness), liveness, (reading) => readings.push(reading));
    if (!readings[0]) return undefined;
    const { draft, problems } = readings[0];
    const { stored, feed } = draft.state;
    const task = toTaskInfo(draft, problems);
    if (stored) task.options = toStoredOptions(stored);
    if (stored?.input !== undefined) task.input = fromJson(stored.input);
    // The feed may still list one that has stopped following.
    const followers = (await this.readRows(feed?.followers ?? [])).filter((row) => upstreamOf(row) === key);
    if (followers.length > 0) task.followedBy = followers.map((row) => row.key).sort();
    return task;
  }

  /** Leaves out the keys that the store does not know. */
  async get(keys: string[]): Promise<TaskInfo[]> {
    const tasks: TaskInfo[] = [];
    await this.visitKeys(keys, await this.liveness(), ({ draft, problems }) =>
      tasks.push(toTaskInfo(draft, problems)),
    );
    return tasks;
  }

  async read(key: string, isWanted: (state: TaskState) => boolean = isKnown): Promise<Reading | undefined> {
    if (this.runtime.closed) throw closedError();
    const { now, rows } = await this.inbox.readRow(key);
    return rows[0] && this.interpret(rows[0], now, undefined, isWanted);
  }

  /**
   * Which instances are live. Read this before the rows: an instance that declares a task in between is missing here,
   * but the time of its declaration in the row shows that it is live.
   */
  async liveness(): Promise<Liveness | undefined> {
    if (this.runtime.closed) throw closedError();
    return this.heartbeat.readSettledLiveness();
  }

  /** Reads the rows without their inputs, and calls `onRow` for each in the order of `keys`. */
  async visitKeys(
    keys: string[],
    liveness: Liveness | undefined,
    onRow: (reading: Reading) => void,
  ): Promise<void> {
    const slice = new TimeSlice(this.runtime.clock);
    for (const some of inPieces(keys, KEYS_PER_BARE_READ)) {
      const { now, rows } = await this.store.read(some, { withoutInputs: true });
      const byKey = new Map(rows.map((row) => [row.key, row]));
      await this.visit({ now, rows: some.flatMap((key) => byKey.get(key) ?? []) }, liveness, onRow, slice);
    }
  }

  async visit(
    { now, rows }: RowsAt<TaskRow>,
    liveness: Liveness | undefined,
    onRow: (reading: Reading) => void,
    slice: TimeSlice = new TimeSlice(this.runtime.clock),
  ): Promise<void> {
    if (slice.isOver) await slice.next();
    const upstreams = await this.readUpstreams(rows);
    const readings: Reading[] = [];
    for (const row of rows) {
      const reading = this.interpret(row, now, liveness);
      if (upstreams.size > 0) reading?.problems.push(...chainProblemsOf(row, upstreams));
      if (reading) readings.push(reading);
      if (slice.isOver) await slice.next();
    }
    await this.excuseLimited(readings);
    for (const reading of readings) {
      onRow(reading);
      if (slice.isOver) await slice.next();
    }
  }

  /** A task that waits for a limit is not overdue. Makes no call unless a stored task looks so. */
  private async excuseLimited(readings: Reading[]): Promise<void> {
    const late = readings.filter(
      ({ draft }) => draft.state.overdue && waitingQueue(draft.state) && isWaiting(draft),
    );
    const heldBack = await findHeldBack(
      this.runtime,
      late.map(({ draft }) => waitingQueue(draft.state)!),
    );
    for (const reading of late.filter(({ draft }) => heldBack.has(waitingQueue(draft.state)!))) {
      reading.draft.state.overdue = undefined;
      reading.problems = reading.problems.filter(({ code }) => code !== 'OVERDUE');
    }
  }

  /**
   * The rows of the tasks that these follow, directly or through others. Makes no call if none of them follows a task.
   */
  private async readUpstreams(rows: TaskRow[]): Promise<Map<string, TaskRow | undefined>> {
    const upstreams = new Map<string, TaskRow | undefined>();
    for (let level = rows; level.length > 0;) {
      const keys = new Set(
        level.flatMap((row) => upstreamOf(row) ?? []).filter((key) => !upstreams.has(key)),
      );
      level = await this.readRows([...keys]);
      for (const key of keys) upstreams.set(key, undefined);
      for (const row of level) upstreams.set(row.key, row);
    }
    return upstreams;
  }

  private async readRows(keys: string[]): Promise<TaskRow[]> {
    const rows: TaskRow[] = [];
    for (const some of inPieces(keys, KEYS_PER_BARE_READ))
      rows.push(...(await this.store.read(some, { withoutInputs: true })).rows);
    return rows;
  }

  private interpret(
    row: TaskRow,
    now: number,
    liveness: Liveness | undefined,
    isWanted = isKnown,
  ): Reading | undefined {
    const { actor } = this.runtime;
    const { key } = row;
    try {
      const draft = settledDraft(row, now, actor);
      return isWanted(row.state) ? { draft, problems: problemsOf(draft, liveness) } : undefined;
    } catch (thrown) {
      const { message } = asDamage(key, thrown);
      return {
        draft: new Draft({ ...row, state: {} }, now, actor),
        problems: [{ code: 'DAMAGED_ROW', key, message }],
      };
    }
  }
}
