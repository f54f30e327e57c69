import { changeEntry } from '../core/machine/commands/changes.js';
import { type Entry, recordEntry, type ShardsToDo, type StoredRecord } from '../core/row/entries.js';
import { CHANGES_PREFIX, type OldEntry, type OldRecord } from './format-1.js';

/** All that format 1 had to tell such a run by. */
const NEVER_STARTED = 'The answer to the claim came too late, so the job was never started.';
/** As in "3 of 8 shards did not succeed: 1, 5 (failed); 6 (lost)." */
const FAILED_SHARDS = /^\d+ of (\d+) shards did not succeed: ([^.]*)\./;

/** What the conversion of a record must know of others. A store looks them up before each batch. */
export interface Relatives {
  /** By a run's id, its `workIdOf`. Look up each `retryOf`. `convertRecord` adds what it converts, so go oldest first. */
  workIds: Map<string, string>;
  /** By a sharded run's id, the `count` in the record of any of its shards. Look up each run that `hasFailedShards`. */
  shardCounts: Map<string, number>;
}

export function hasFailedShards({ shards, status }: Partial<OldRecord>): boolean {
  return shards !== undefined && status !== 'succeeded' && status !== 'running';
}

/**
 * Each entry expires when format 1 would have pruned it.
 *
 * @param key The task's. Only a log needs it, since it has only the hash.
 */
export function convertEntry(old: OldEntry, key: string, keepMs: number, relatives: Relatives): Entry {
  const { id, sequence, startedAt, finishedAt = startedAt } = old;
  const expiresAt = finishedAt + keepMs;
  if (old.status === 'log') {
    const value = { lines: old.lines };
    return { kind: 'log', id, key, sequence, status: 'log', recordedAt: finishedAt, expiresAt, value };
  }
  if (old.status === 'change') {
    const { action, by, reason, instanceId, details } = old;
    const place = { id, key: old.key.slice(CHANGES_PREFIX.length), sequence, recordedAt: startedAt };
    return { ...changeEntry(place, { action, by, reason, instanceId, details }, keepMs), expiresAt };
  }
  return recordEntry(convertRecord(old, relatives), expiresAt);
}

/** Gives the very same object if nothing differs, as for most runs. */
export function convertRecord(old: OldRecord, { workIds, shardCounts }: Relatives): StoredRecord {
  const changes: Partial<StoredRecord> = {};
  if (old.status === 'lost' && old.error?.message === NEVER_STARTED) changes.neverStarted = true;
  if (old.shard) {
    const { key = old.key, ...shard } = old.shard;
    return { ...old, ...changes, key, shard };
  }
  const workId = old.workId ?? findWorkId(old, workIds);
  if (workId !== undefined) workIds.set(old.id, (changes.workId = workId));
  const shardsToDo = hasFailedShards(old) && findShardsToDo(old, shardCounts.get(old.id));
  if (shardsToDo) changes.shardsToDo = shardsToDo;
  return Object.keys(changes).length > 0 ? { ...old, ...changes } : old;
}

/** Format 1 linked each attempt only to the one before it. Where that has been pruned, the work starts with it. */
export function findWorkId(
  { retryOf }: { retryOf?: string },
  workIds: Relatives['workIds'],
): string | undefined {
  return retryOf === undefined ? undefined : (workIds.get(retryOf) ?? retryOf);
}

/** Without it, `retry` would also repeat the shards that have succeeded. Only the error names those that never started. */
function findShardsToDo({ error, startedAt }: OldRecord, count: number | undefined): ShardsToDo | undefined {
  const [, chosen, list] = FAILED_SHARDS.exec(error?.message ?? '') ?? [];
  if (count === undefined || list === undefined) return undefined;
  const indexes = Array.from(list.matchAll(/\d+/g), Number).sort((a, b) => a - b);
  return { count, indexes, startedAt, isPartial: Number(chosen) < count || undefined };
}
