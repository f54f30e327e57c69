import {
  attemptsLike,
  groupAttempts,
  isUnsuccessful,
  successesOf,
  toPastWork,
} from '../../core/views/attempts.js';
import type { StoredRecord } from '../../core/row/entries.js';
import type { PastWork } from '../../core/machine/work/trigger-and-retry.js';
import { workIdOf } from '../../core/machine/work/work.js';
import { MAX_PAGE_SIZE } from '../../core/options/task-filter.js';
import type { EntryPage } from '../../core/store/task-store.js';
import type { TaskReader } from './task-reader.js';

/** A read needs a limit, and no sharded run that ends has nearly this many attempts at its shards. */
const MAX_SHARD_ATTEMPTS = 100_000;
/** Most work is made good, or asked for again, within a few runs. */
const FIRST_PAGE_SIZE = 100;

/**
 * Finds the attempts at one piece of work in a task's history. A record does not point to its retry, so this reads the
 * newer records until it has its answer.
 */
export class AttemptReader {
  constructor(private readonly reader: TaskReader) {}

  /** All attempts at the record's work, oldest first. */
  async attemptsAt(record: StoredRecord): Promise<StoredRecord[]> {
    const workId = workIdOf(record);
    const first = workId === record.id ? record : await this.reader.store.findEntry(['run'], workId);
    const isAttempt = attemptsLike([record]);
    const attempts: StoredRecord[] = [];
    for await (const page of this.pages({ key: record.key, from: first?.sequence, oldestFirst: true }))
      attempts.push(...page.filter(isAttempt));
    return attempts.some(({ id }) => id === record.id) ? attempts : [record];
  }

  /**
   * By the id of each unsuccessful record whose work has succeeded: the id of the run that did it.
   *
   * @param page Records of one task that follow one another, newest first.
   * @param isNewest No record is newer than the page.
   */
  async madeGood(page: StoredRecord[], isNewest: boolean): Promise<Map<string, string>> {
    const unsuccessful = page.filter(isUnsuccessful);
    const known = [...page];
    let found = successesOf(unsuccessful, known);
    if (isNewest || found.size === unsuccessful.length) return found;
    const { key, sequence } = page[0]!;
    const isAttempt = attemptsLike(page);
    for await (const newer of this.pages({ key, from: sequence + 1, oldestFirst: true })) {
      known.unshift(...newer.filter(isAttempt).reverse());
      found = successesOf(unsuccessful, known);
      if (found.size === unsuccessful.length) break;
    }
    return found;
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
    const records: StoredRecord[] = [];
    const find = (isWhole: boolean): PastWork | undefined => {
      const groups = groupAttempts(records);
      for (const attempts of new Set(records.filter(isUnsuccessful).map(({ id }) => groups.get(id)!))) {
        // An earlier attempt, which has yet to be read, may have succeeded after its lease.
        if (!isWhole && workIdOf(attempts[0]!) !== attempts[0]!.id) return undefined;
        const past = toPastWork(attempts);
        if (past && isWanted(past)) return past;
      }
      return undefined;
    };
    for await (const page of this.pages({ key })) {
      // All attempts at a piece of work have its `scheduledAt`.
      records.push(...page.filter((record) => record.scheduledAt === scheduledAt));
      const past = find(false);
      if (past) return past;
    }
    return find(true);
  }

  private async *pages(
    range: Pick<EntryPage<'run'>, 'key' | 'from' | 'oldestFirst'>,
  ): AsyncGenerator<StoredRecord[]> {
    let rest: { from?: number; before?: number } = {};
    for (let limit = FIRST_PAGE_SIZE; ; limit = MAX_PAGE_SIZE) {
      const page = await this.reader.records({ kind: 'run', ...range, ...rest, limit });
      yield page;
      if (page.length < limit) return;
      const { sequence } = page.at(-1)!;
      rest = range.oldestFirst ? { from: sequence + 1 } : { before: sequence };
    }
  }
}
