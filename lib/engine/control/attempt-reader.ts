import { finishesWork, groupAttempts, isUnsuccessful, toPastWork } from '../../core/attempts.js';
import { partsKey } from '../../core/derived-keys.js';
import type { StoredRecord } from '../../core/history-entry.js';
import type { PastWork } from '../../core/machine/work/trigger-and-retry.js';
import { workIdOf } from '../../core/machine/work/work.js';
import { MAX_PAGE_SIZE } from '../../core/task-filter.js';
import type { TaskReader } from './task-reader.js';

/** Far more than a run that ends can have. */
const MAX_SHARD_ATTEMPTS = 100_000;

/** Follows work through the history. Nothing leads from an attempt to the next, so this reads all newer records. */
export class AttemptReader {
  constructor(private readonly reader: TaskReader) {}

  /** All attempts at the record's work, oldest first. */
  async attemptsAt(record: StoredRecord): Promise<StoredRecord[]> {
    const workId = workIdOf(record);
    const first = workId === record.id ? record : await this.reader.store.findRecord(workId);
    const records = await this.readSince(record.key, first?.sequence ?? 0);
    return groupAttempts(records).get(record.id) ?? [record];
  }

  /**
   * By the id of each unsuccessful record whose work has succeeded: the id of the run that did it.
   *
   * @param page Records of one task that follow one another, newest first.
   * @param isNewest No record is newer than the page.
   */
  async madeGood(page: StoredRecord[], isNewest: boolean): Promise<Map<string, string>> {
    const unsuccessful = page.filter(isUnsuccessful);
    if (unsuccessful.length === 0) return new Map();
    const newer = isNewest ? [] : await this.readSince(page[0]!.key, page[0]!.sequence + 1);
    const groups = groupAttempts([...newer, ...page]);
    return new Map(
      unsuccessful.flatMap(({ id }) => {
        const success = groups.get(id)!.find(finishesWork);
        return success ? [[id, success.id] as const] : [];
      }),
    );
  }

  /** The record of each attempt at each shard of these wholes, oldest first. */
  async shardsOf(wholes: StoredRecord[]): Promise<StoredRecord[]> {
    const shards: StoredRecord[] = [];
    for (const { id, key, sequence } of wholes.filter((whole) => whole.shards)) {
      const parts = await this.reader.store.history(
        partsKey(key),
        MAX_SHARD_ATTEMPTS,
        sequence + 1,
        sequence,
      );
      shards.push(...parts.filter(({ shard }) => shard?.runId === id));
    }
    return shards.sort((a, b) => a.shard!.token - b.shard!.token);
  }

  /** `undefined` if the work has succeeded. */
  async pastWork(attempts: StoredRecord[]): Promise<PastWork | undefined> {
    const past = toPastWork(attempts);
    const whole = attempts.findLast((record) => record.shards);
    if (!past || !whole || past.next.shardsToDo) return past;
    // A whole of format 1 does not list what it left to do.
    const shards = await this.shardsOf([whole]);
    const left = new Set(shards.map(({ shard }) => shard!.index));
    const count = shards[0]?.shard!.count;
    const isPartial = left.size < count! || undefined;
    for (const { shard, status } of shards) if (status === 'succeeded') left.delete(shard!.index);
    if (count === undefined || left.size === 0) return past;
    const shardsToDo = {
      count,
      indexes: [...left].sort((a, b) => a - b),
      startedAt: whole.startedAt,
      isPartial,
    };
    return { ...past, next: { ...past.next, shardsToDo } };
  }

  /** The task's latest unfinished work with this `scheduledAt`, or equally with none, that `isWanted`. */
  async findUnfinished(
    key: string,
    scheduledAt: number | undefined,
    isWanted: (past: PastWork) => boolean,
  ): Promise<PastWork | undefined> {
    const records = await this.readSince(key, 0);
    const groups = groupAttempts(records);
    const failed = records.filter((record) => record.scheduledAt === scheduledAt && isUnsuccessful(record));
    for (const attempts of new Set(failed.map(({ id }) => groups.get(id)!))) {
      const past = await this.pastWork(attempts);
      if (past && isWanted(past)) return past;
    }
    return undefined;
  }

  /** Newest first. */
  private async readSince(key: string, sequence: number): Promise<StoredRecord[]> {
    const records: StoredRecord[] = [];
    for (;;) {
      const page = await this.reader.store.history(key, MAX_PAGE_SIZE, records.at(-1)?.sequence, sequence);
      records.push(...page);
      if (page.length < MAX_PAGE_SIZE) return records;
    }
  }
}
