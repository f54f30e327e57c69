// What the end of a shard's lease means for its sharded run. The shard has succeeded, waits for a retry, or has failed.
import type { ShardedRun, ShardRetry } from '../../row/task-row.js';
import type { Draft } from '../draft.js';
import type { LeaseKind } from '../leases/lease-kind.js';
import { finishedRecord, summary } from '../records.js';
import { finishCheckpoints, workOf } from '../work/checkpoints.js';
import { newShardLease } from './claim-shard.js';
import { correctShardedRun, reviewShardedRun } from './end-sharded-run.js';
import { shardedOf, sumProgress } from './sharded-run.js';

export const SHARD_LEASE: LeaseKind = {
  free(draft, lease, record, endedAt) {
    const sharded = draft.state.sharded!;
    draft.state.sharded = {
      ...sharded,
      running: sharded.running.filter(({ claimId }) => claimId !== lease.claimId),
      movedAt: Math.max(sharded.movedAt, endedAt),
    };
    draft.record(record);
  },

  succeed(draft, lease, record) {
    const { state } = draft;
    const { sharded } = state;
    const { index, runId } = lease.shard!;
    if (sharded?.runId !== runId || sharded.succeeded.includes(index)) return;
    finishCheckpoints(state, workOf(state, lease), index);
    state.sharded = {
      ...withoutShard(sharded, index),
      succeeded: [...sharded.succeeded, index],
      ...sumProgress([sharded, record]),
    };
    if (!shardedOf(state)) correctShardedRun(draft, state.sharded);
  },

  queueRetry({ state, now }, { shard, runId: retryOf, timeoutAt }, { attempt, delayMs, losses }, endedAt) {
    const { index } = shard!;
    const notBefore = endedAt + delayMs;
    if (state.sharded!.succeeded.includes(index) || notBefore >= timeoutAt || state.holder!.cancel)
      return false;
    const sharded = withoutShard(state.sharded!, index);
    const retry = { index, attempt, notBefore, retryOf, losses, failedAt: now };
    state.sharded = { ...sharded, retries: [...sharded.retries, retry] };
    return true;
  },

  giveUp({ state, now }, lease, record) {
    const sharded = state.sharded!;
    const { index } = lease.shard!;
    if (sharded.succeeded.includes(index)) return;
    const failure = {
      index,
      status: record.status,
      error: sharded.failed.length === 0 ? summary(record).error : undefined,
      runId: record.status === 'lost' ? lease.runId : undefined,
    };
    // The holder of a reaped lease may yet report a success, and its progress would then be counted twice.
    const progress = lease.leaseUntil > now && sumProgress([sharded, record]);
    state.sharded = { ...sharded, ...progress, failed: [...sharded.failed, failure] };
  },

  retries: (state) => shardedOf(state)?.retries,

  removeRetry(state, retry) {
    state.sharded = { ...state.sharded!, retries: state.sharded!.retries.filter((each) => each !== retry) };
  },

  canReplace(state, { runId }) {
    const { retries = [], failed = [] } = shardedOf(state) ?? {};
    return retries.some(({ retryOf }) => retryOf === runId) || failed.some((each) => each.runId === runId);
  },
};

/** Gives up on the shards that wait in a run which is cancelled or out of time. Each gets a record that says why. */
export function dropWaitingShards(draft: Draft): void {
  const { state, row, now, actor } = draft;
  const sharded = shardedOf(state);
  if (!sharded) return;
  const { cancel, timeoutAt } = state.holder!;
  if ((!cancel && now < timeoutAt) || sharded.retries.length + sharded.fresh.length === 0) return;

  const status = cancel ? 'cancelled' : 'timed-out';
  const message = `The run ${cancel ? 'was cancelled' : 'reached its timeoutMs'} while this shard was waiting.`;
  const outcome = { status, error: { name: 'TaskLockError', message }, elapsedMs: 0 } as const;
  const endedAt = Math.min(now, timeoutAt);
  const drop = (index: number, retry?: ShardRetry): void => {
    const lease = { ...newShardLease(draft, index, actor.newId(), 0, retry), startedAt: endedAt };
    const record = finishedRecord(row.key, lease, outcome);
    SHARD_LEASE.free(draft, lease, record, endedAt);
    SHARD_LEASE.giveUp(draft, lease, record);
  };
  state.sharded = { ...sharded, fresh: [], retries: [] };
  for (const retry of sharded.retries) drop(retry.index, retry);
  for (const index of sharded.fresh) drop(index);
  reviewShardedRun(draft, endedAt);
}

/** Forgets that the shard waits for a retry, or has failed. */
function withoutShard(sharded: ShardedRun, index: number): ShardedRun {
  return {
    ...sharded,
    retries: sharded.retries.filter((retry) => retry.index !== index),
    failed: sharded.failed.filter((failure) => failure.index !== index),
  };
}
