import { finishesWork, groupAttempts, isUnsuccessful, toPastWork } from '../../core/views/attempts.js';
import type { StoredRecord } from '../../core/row/entries.js';
import type { PastWork } from '../../core/machine/work/trigger-and-retry.js';
import { workIdOf } from '../../core/machine/work/work.js';
import { MAX_PAGE_SIZE } from '../../core/options/task-filter.js';
import type { TaskReader } from './task-reader.js';

/** A read needs a limit, and no sharded run that ends has nearly this many attempts at its shards. */
const MAX_SHARD_ATTEMPTS = 100_000;

/**
 * Finds the attempts at one piece of work in a task's history. A record does not point to its retry, so this reads all
 * newer records.
 */
export class AttemptReader {
  constructor(private readonly reader: TaskReader) {}

  /** All attempts at the record's work, oldest first. */
  async attemptsAt(record: StoredRecord): Promise<StoredRecord[]> {
    const workId = workIdOf(record);
    const first = workId === record.id ? record : await this.reader.store.findEntry(['run'], workId);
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

  /** The record of each attempt at each shard of these sharded runs, oldest first. */
  async shardsOf(shardedRuns: StoredRecord[]): Promise<StoredRecord[]> {
    const shards: StoredRecord[] = [];
    for (const { key, sequence } of shardedRuns.filter((shardedRun) => shardedRun.shards)) {
      const range = { key, from: sequence, before: sequence + 1 };
      shards.push(...(await this.reader.records({ kind: 'shard', ...range, limit: MAX_SHARD_ATTEMPTS })));
    }
    return shards.sort((a, b) => a.shard!.token - b.shard!.token);
  }

  /**
   * The task's latest work that has not succeeded and that `isWanted`, among those with this `scheduledAt`, which may
   * be none.
   */
  async findUnfinished(
    key: string,
    scheduledAt: number | undefined,
    isWanted: (past: PastWork) => boolean,
  ): Promise<PastWork | undefined> {
    const records = await this.readSince(key, 0);
    const groups = groupAttempts(records);
    const failed = records.filter((record) => record.scheduledAt === scheduledAt && isUnsuccessful(record));
    for (const attempts of new Set(failed.map(({ id }) => groups.get(id)!))) {
      const past = toPastWork(attempts);
      if (past && isWanted(past)) return past;
    }
    return undefined;
  }

  /** Newest first. */
  private async readSince(key: string, sequence: number): Promise<StoredRecord[]> {
    const records: StoredRecord[] = [];
    for (;;) {
      const page = await this.reader.records({
        kind: 'run',
        key,
        from: sequence,
        before: records.at(-1)?.sequence,
        limit: MAX_PAGE_SIZE,
      });
      records.push(...page);
      if (page.length < MAX_PAGE_SIZE) return records;
    }
  }
}
