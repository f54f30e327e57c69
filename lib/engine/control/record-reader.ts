import { finishesWork, isUnsuccessful } from '../../core/views/attempts.js';
import { LOG_CHUNKS, toRunLog } from '../../core/row/log-lines.js';
import { hasHistory, unknownTask } from '../../core/machine/commands/commands.js';
import { runningRecord } from '../../core/machine/records.js';
import { leasesOf, shardedOf } from '../../core/machine/shards/sharded-run.js';
import { MAX_PAGE_SIZE } from '../../core/options/task-filter.js';
import { changesKey, type Entry, type StoredRecord } from '../../core/row/entries.js';
import { toTaskChange, toWholeRecord } from '../../core/views/task-views.js';
import type { RunLog, RunRecord } from '../../core/run.types.js';
import type { TaskChange } from '../../core/task.types.js';
import { invalidOption, readFields, readInteger, readKey } from '../../core/options/values.js';
import type { AttemptReader } from './attempt-reader.js';
import type { TaskReader } from './task-reader.js';

const DEFAULT_PAGE_SIZE = 50;
const ENTRY_ID = /^[\w~-]{1,64}$/;

export interface PageRequest {
  limit?: number;
  /** The id of the last of the page before. */
  before?: string;
}

/** Reads what the history keeps: runs, shards, logs and changes. */
export class RecordReader {
  constructor(
    private readonly reader: TaskReader,
    private readonly attempts: AttemptReader,
  ) {}

  async history(key: string, page: PageRequest = {}): Promise<RunRecord[]> {
    const records = (await this.readPage('run', readKey(key), page)).map(({ value }) => value);
    if (records.length === 0 && !(await this.reader.read(key, hasHistory))) throw unknownTask(key);
    return this.toViews(records, await this.attempts.madeGood(records, page.before === undefined));
  }

  /** The audit entries of a task, even if it has been removed. */
  async changes(key: string, page: PageRequest = {}): Promise<TaskChange[]> {
    return (await this.readPage('change', changesKey(readKey(key)), page)).map(toTaskChange);
  }

  async getRun(id: string): Promise<RunRecord | undefined> {
    const record = await this.findRun(id);
    if (record?.shard && isUnsuccessful(record))
      return (
        (await this.getShards(record.shard.runId)).find((shard) => shard.id === id) ?? toWholeRecord(record)
      );
    return record && (await this.toViews([record], await this.attempts.madeGood([record], false)))[0];
  }

  /**
   * The attempts at each shard of a sharded run. A retry runs only the shards that had failed, so for each other shard
   * this gives its attempts in the last earlier run of the same work.
   */
  async getShards(runId: string): Promise<RunRecord[]> {
    const shardedRun = await this.findRun(runId);
    if (!shardedRun?.shards) return [];
    const hasOtherAttempts = shardedRun.workId !== undefined || isUnsuccessful(shardedRun);
    const shardedRuns = hasOtherAttempts ? await this.attempts.attemptsAt(shardedRun) : [shardedRun];
    const all = await this.attempts.shardsOf(shardedRuns);
    const count = all.find(({ shard }) => shard!.runId === runId)?.shard!.count;
    const ofCount = all.filter(({ shard }) => shard!.count === count);
    const soFar = ofCount.filter(({ sequence }) => sequence <= shardedRun.sequence);
    const lastRunIds = new Map(soFar.map(({ shard }) => [shard!.index, shard!.runId]));
    const shown = soFar.filter(({ shard }) => lastRunIds.get(shard!.index) === shard!.runId);
    const successes = new Map(ofCount.filter(finishesWork).map((each) => [each.shard!.index, each]));
    const madeGood = shown.filter(isUnsuccessful).flatMap(({ id, shard }) => {
      const success = successes.get(shard!.index);
      return success && success.shard!.token > shard!.token ? [[id, success.id] as const] : [];
    });
    return this.toViews(
      shown.sort((a, b) => a.shard!.index - b.shard!.index),
      new Map(madeGood),
    );
  }

  async getRunLog(id: string, options: unknown = {}): Promise<RunLog> {
    const { after = 0 } = readFields("the log's options", options, ['after']);
    const lastSeen = readInteger('after', after, 0);
    const record = await this.findRun(id);
    if (!record || record.shards) return toRunLog([], lastSeen);
    const token = record.shard?.token ?? record.sequence;
    const range = { key: record.key, from: token, before: token + 1 };
    const chunks = await this.reader.store.readEntries({ kind: 'log', ...range, limit: LOG_CHUNKS });
    return toRunLog(
      chunks.map(({ value }) => value),
      lastSeen,
    );
  }

  private async readPage<Kind extends 'run' | 'change'>(
    kind: Kind,
    key: string,
    page: unknown,
  ): Promise<Entry<Kind>[]> {
    const { store } = this.reader;
    const { limit = DEFAULT_PAGE_SIZE, before } = readFields('the page', page, ['limit', 'before']);
    const size = readInteger('limit', limit, 1, MAX_PAGE_SIZE);
    if (before === undefined) return store.readEntries({ kind, key, limit: size });
    const refusal = invalidOption(
      'before',
      before,
      `the id of a ${kind === 'run' ? 'record' : kind} of this task`,
    );
    if (typeof before !== 'string' || !ENTRY_ID.test(before)) throw refusal;
    const last = await store.findEntry(['run', 'shard', 'change'], before);
    if (last && (last.kind !== kind || last.key !== key)) throw refusal;
    // Records expire oldest first, so nothing is left behind one that is gone.
    return last ? store.readEntries({ kind, key, before: last.sequence, limit: size }) : [];
  }

  /** A run's record, or a shard's. */
  async findRun(id: string): Promise<StoredRecord | undefined> {
    if (typeof id !== 'string') throw invalidOption('id', id, 'the id of a run');
    return ENTRY_ID.test(id) ? (await this.reader.store.findEntry(['run', 'shard'], id))?.value : undefined;
  }

  private async toViews(records: StoredRecord[], madeGood: Map<string, string>): Promise<RunRecord[]> {
    const views = await this.withProgress(records);
    return views.map((view) =>
      madeGood.has(view.id) ? { ...view, madeGoodBy: madeGood.get(view.id) } : view,
    );
  }

  /** Adds the progress of runs under way. It is in the task's row, because renewals write no history. */
  private async withProgress(records: StoredRecord[]): Promise<RunRecord[]> {
    const running = records.find(({ status }) => status === 'running');
    const reading = running && (await this.reader.read(running.key));
    if (!reading) return records.map(toWholeRecord);
    // This uses the row as it is stored. Settling it would drop an expired lease, and its progress with it, before the
    // run's end is recorded.
    const { key, state } = reading.draft.row;
    const live = new Map(
      leasesOf(state).map((lease) => [
        lease.runId,
        runningRecord(key, lease, lease.shard ? undefined : shardedOf(state)),
      ]),
    );
    return records.map((record) => {
      const news = record.status === 'running' ? live.get(record.id) : undefined;
      const { items, progress, cancelRequested, shards } = news ?? record;
      return toWholeRecord({ ...record, items, progress, cancelRequested, shards });
    });
  }
}
