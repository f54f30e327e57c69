// How a sharded run ends. Its outcome is made from those of its shards.
import type { ShardsToDo, StoredRecord } from '../../row/entries.js';
import type { ShardedRun, ShardFailure } from '../../row/task-row.js';
import type { RunError } from '../../run.types.js';
import { closeClaim, publishSuccess } from '../chains/feed.js';
import type { Draft } from '../draft.js';
import { correctRecord, finishWork, freeKey, keepForRetry, noteSuccess } from '../leases/end-run.js';
import { runningRecord } from '../records.js';
import { noteFailure } from '../work/failures.js';
import { updateShardsToDo } from '../work/trigger-and-retry.js';
import { workIdOf } from '../work/work.js';
import { countShards, shardedOf } from './sharded-run.js';

/** Call it when a shard has ended. Ends the sharded run if no shard is left, and otherwise updates its record. */
export function reviewShardedRun(draft: Draft, endedAt: number): void {
  const { state, row } = draft;
  const sharded = shardedOf(state);
  if (!sharded) return;
  const run = state.holder!;
  const running = runningRecord(row.key, run, sharded);
  if (sharded.fresh.length + sharded.retries.length + sharded.running.length > 0)
    return draft.record(running);

  // The run gets no retry by itself, because its shards have had theirs.
  const record = withOutcome({ ...running, finishedAt: endedAt }, sharded, run.cancel !== undefined);
  freeKey(draft, run, record, endedAt);
  if (record.shardsToDo) keepForRetry(draft, run, record);
  updateWork(draft, sharded, record, workIdOf(run) !== run.runId);
  noteFailure(draft, record);
  draft.notices.push({ type: 'reaped', claimId: run.claimId, record, willRetry: false });
}

/**
 * For a shard that succeeds after its run has ended. Only the last run can be corrected, since the row has no other.
 */
export function correctShardedRun(draft: Draft, sharded: ShardedRun): void {
  const { lastRun } = draft.state;
  if (lastRun?.id !== sharded.runId) return;
  const record = withOutcome(lastRun, sharded, lastRun.status === 'cancelled');
  correctRecord(draft, record);
  updateWork(draft, sharded, record, true);
}

/**
 * A run of chosen shards can succeed and leave others to do, so its work and its task may not have succeeded with it.
 */
function updateWork(draft: Draft, sharded: ShardedRun, record: StoredRecord, hasFailedBefore: boolean): void {
  const { failed, claimId, toDo } = sharded;
  if (record.shardsToDo) updateShardsToDo(draft.state, workIdOf(record), record.shardsToDo);
  else finishWork(draft, workIdOf(record), hasFailedBefore);
  // Failed shards stay in the row until the next claim, because one that lost its lease may yet report a success.
  if (failed.length > 0) return;
  draft.state.sharded = undefined;
  if (!record.shardsToDo && !toDo?.isPartial) {
    publishSuccess(draft, claimId, record);
    // Some shards may have succeeded in the work's first run, so the success is only as recent as that.
    noteSuccess(draft, toDo?.startedAt ?? record.startedAt);
  }
  closeClaim(draft, claimId);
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
