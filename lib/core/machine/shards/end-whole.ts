import type { ShardsToDo, StoredRecord } from '../../row/entries.js';
import type { ShardedRun, ShardFailure } from '../../row/task-row.js';
import type { RunError } from '../../run.types.js';
import type { Draft } from '../draft.js';
import { closeClaim } from '../chains/feed.js';
import { runningRecord } from '../records.js';
import { correct, free, noteSuccess } from '../leases/release.js';
import { finishWork, keepForRetry } from '../work/attempt-ends.js';
import { noteFailure } from '../work/failures.js';
import { updateShardsToDo } from '../work/trigger-and-retry.js';
import { workIdOf } from '../work/work.js';
import { countShards } from './sharded-run.js';

/** Frees the key, with no retry: those are the shards'. */
export function endWhole(draft: Draft, sharded: ShardedRun, endedAt: number): void {
  const { state, row } = draft;
  const whole = state.holder!;
  const record = withOutcome(
    { ...runningRecord(row.key, whole), finishedAt: endedAt },
    sharded,
    whole.cancel !== undefined,
  );
  free(draft, whole, record);
  if (record.shardsToDo) keepForRetry(draft, whole, record.status === 'cancelled');
  afterEnd(draft, sharded, record, workIdOf(whole) !== whole.runId);
  noteFailure(draft, record);
  draft.notices.push({ type: 'reaped', claimId: whole.claimId, record, willRetry: false });
}

/** For news of its shards that comes after its end. Only the last run can be corrected, since the row has no other. */
export function correctWhole(draft: Draft, sharded: ShardedRun): void {
  const { lastRun } = draft.state;
  if (lastRun?.id !== sharded.runId) return;
  const record = withOutcome(lastRun, sharded, lastRun.status === 'cancelled');
  correct(draft, record);
  afterEnd(draft, sharded, record, true);
}

function afterEnd(draft: Draft, sharded: ShardedRun, record: StoredRecord, hasFailedBefore: boolean): void {
  const { failed, claimId, toDo } = sharded;
  if (record.shardsToDo) updateShardsToDo(draft.state, workIdOf(record), record.shardsToDo);
  else finishWork(draft, workIdOf(record), hasFailedBefore);
  // The shards stay until the next claim, because one that lost its lease may yet report a success.
  if (failed.length > 0) return;
  draft.state.sharded = undefined;
  // Followers and `lastSuccessAt` stand for all the shards, and the first of those started with the work.
  const isComplete = !record.shardsToDo && !toDo?.isPartial;
  if (isComplete) noteSuccess(draft, toDo?.startedAt ?? record.startedAt);
  closeClaim(draft, claimId, isComplete ? record : undefined);
}

function shardsLeft(
  { count, toDo, succeeded, failed }: ShardedRun,
  startedAt: number,
): ShardsToDo | undefined {
  const notRun = toDo?.indexes.filter((index) => !succeeded.includes(index)) ?? [];
  const indexes = [...new Set([...notRun, ...failed.map(({ index }) => index)])].sort((a, b) => a - b);
  return indexes.length > 0 ? { count, startedAt, ...toDo, indexes } : undefined;
}

function withOutcome(record: StoredRecord, sharded: ShardedRun, isCancelled: boolean): StoredRecord {
  const [first] = sharded.failed;
  // A shard that was cancelled alone must not hide the failure of another.
  const failure = sharded.failed.find((each) => each.status !== 'cancelled');
  const status = !first ? 'succeeded' : isCancelled || !failure ? 'cancelled' : failure.status;
  return {
    ...record,
    status,
    error: first && describeFailures(sharded, first),
    items: sharded.items,
    progress: sharded.progress,
    shards: countShards(sharded),
    shardsToDo: shardsLeft(sharded, record.startedAt),
  };
}

function describeFailures({ failed, succeeded }: ShardedRun, first: ShardFailure): RunError {
  const groups = [...new Set(failed.map(({ status }) => status))].map((status) => {
    const indexes = failed.filter((each) => each.status === status).map(({ index }) => index);
    return `${indexes.sort((a, b) => a - b).join(', ')} (${status})`;
  });
  const message = `${failed.length} of ${failed.length + succeeded.length} shards did not succeed: ${groups.join('; ')}.`;
  return {
    name: 'TaskLockError',
    message: first.error ? `${message} Shard ${first.index}: ${first.error.message}` : message,
  };
}
