import { finishesWork, isUnsuccessful } from '../../core/attempts.js';
import { changesKey, partsKey } from '../../core/derived-keys.js';
import { LOG_CHUNKS, toRunLog } from '../../core/log-lines.js';
import { CHANGE_ID_END } from '../../core/machine/changes.js';
import { hasHistory, unknownTask } from '../../core/machine/commands.js';
import { runningRecord } from '../../core/machine/records.js';
import { leasesOf, shardedOf } from '../../core/machine/shards/sharded-run.js';
import { MAX_PAGE_SIZE } from '../../core/task-filter.js';
import type { HistoryEntry, LogChunk, StoredChange, StoredRecord } from '../../core/history-entry.js';
import { toTaskChange, toWholeRecord } from '../../core/task-views.js';
import type { RunLog, RunRecord } from '../../core/run.types.js';
import type { TaskChange } from '../../core/task.types.js';
import { invalidOption, readFields, readInteger, readKey } from '../../core/values.js';
import type { AttemptReader } from './attempt-reader.js';
import type { TaskReader } from './task-reader.js';

const DEFAULT_PAGE_SIZE = 50;
const RECORD_ID = /^[\w-]{1,64}$/;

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
    const records = await this.readPage<StoredRecord>(readKey(key), page, '');
    if (records.length === 0 && !(await this.reader.read(key, hasHistory))) throw unknownTask(key);
    return this.toViews(records, await this.attempts.madeGood(records, page.before === undefined));
  }

  /** Also of a task that has been removed. */
  async changes(key: string, page: PageRequest = {}): Promise<TaskChange[]> {
    return (await this.readPage<StoredChange>(changesKey(readKey(key)), page, CHANGE_ID_END)).map(
      toTaskChange,
    );
  }

  async getRun(id: string): Promise<RunRecord | undefined> {
    const record = await this.findRun(id);
    if (record?.shard && isUnsuccessful(record))
      return (
        (await this.getShards(record.shard.runId)).find((shard) => shard.id === id) ?? toWholeRecord(record)
      );
    return record && (await this.toViews([record], await this.attempts.madeGood([record], false)))[0];
  }

  /** For a shard that the run did not take, it gives the attempts of the last run before it at the same work. */
  async getShards(runId: string): Promise<RunRecord[]> {
    const whole = await this.findRun(runId);
    if (!whole?.shards) return [];
    const hasOtherAttempts = whole.workId !== undefined || isUnsuccessful(whole);
    const wholes = hasOtherAttempts ? await this.attempts.attemptsAt(whole) : [whole];
    const all = await this.attempts.shardsOf(wholes);
    const count = all.find(({ shard }) => shard!.runId === runId)?.shard!.count;
    const ofCount = all.filter(({ shard }) => shard!.count === count);
    const soFar = ofCount.filter(({ sequence }) => sequence <= whole.sequence);
    const lastWholes = new Map(soFar.map(({ shard }) => [shard!.index, shard!.runId]));
    const shown = soFar.filter(({ shard }) => lastWholes.get(shard!.index) === shard!.runId);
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
    const { key, token } = record.shard ?? { key: record.key, token: record.sequence };
    const parts = await this.reader.store.history<LogChunk>(partsKey(key), LOG_CHUNKS, token + 1, token);
    return toRunLog(
      parts.filter(({ status }) => status === 'log'),
      lastSeen,
    );
  }

  private async readPage<Entry extends HistoryEntry>(
    name: string,
    page: unknown,
    idEnd: string,
  ): Promise<Entry[]> {
    const { store } = this.reader;
    const { limit = DEFAULT_PAGE_SIZE, before } = readFields('the page', page, ['limit', 'before']);
    const size = readInteger('limit', limit, 1, MAX_PAGE_SIZE);
    if (before === undefined) return store.history<Entry>(name, size);
    const refusal = invalidOption(
      'before',
      before,
      `the id of a ${idEnd ? 'change' : 'record'} of this task`,
    );
    const isId =
      typeof before === 'string' &&
      before.endsWith(idEnd) &&
      RECORD_ID.test(before.slice(0, before.length - idEnd.length));
    if (!isId) throw refusal;
    const last = await store.findRecord(before);
    if (last && last.key !== name) throw refusal;
    // Records are pruned oldest first, so nothing is left behind one that is gone.
    return last ? store.history<Entry>(name, size, last.sequence) : [];
  }

  async findRun(id: string): Promise<StoredRecord | undefined> {
    if (typeof id !== 'string') throw invalidOption('id', id, 'the id of a run');
    return RECORD_ID.test(id) ? this.reader.store.findRecord(id) : undefined;
  }

  private async toViews(records: StoredRecord[], madeGood: Map<string, string>): Promise<RunRecord[]> {
    const views = await this.withNews(records);
    return views.map((view) =>
      madeGood.has(view.id) ? { ...view, madeGoodBy: madeGood.get(view.id) } : view,
    );
  }

  /** The news of a run under way is in its task's row, because renewals write no history. */
  private async withNews(records: StoredRecord[]): Promise<RunRecord[]> {
    const running = records.find(({ status }) => status === 'running');
    const reading = running && (await this.reader.read(running.shard?.key ?? running.key));
    if (!reading) return records.map(toWholeRecord);
    // Not as settled, or a dead holder's progress would vanish until its end is recorded.
    const { key, state } = reading.draft.row;
    const live = new Map(
      leasesOf(state).map((lease) => {
        const holder = { ...lease, cancel: lease.cancel ?? state.holder?.cancel };
        return [lease.runId, runningRecord(key, holder, lease.shard ? undefined : shardedOf(state))];
      }),
    );
    return records.map((record) => {
      const news = record.status === 'running' ? live.get(record.id) : undefined;
      const { items, progress, cancelRequested, shards } = news ?? record;
      return toWholeRecord({ ...record, items, progress, cancelRequested, shards });
    });
  }
}
