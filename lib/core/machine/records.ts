// The record of a run, made from its holder.
import type { RetryAdvice } from '../retry-errors.js';
import type { RunProgress, StoredRecord } from '../row/entries.js';
import type { Holder, ShardedRun } from '../row/task-row.js';
import type { RunError, RunStatus } from '../run.types.js';
import { cut } from '../text.js';
import { countShards, sumProgress } from './shards/sharded-run.js';

export interface Outcome extends RunProgress {
  status: Exclude<RunStatus, 'running' | 'skipped'>;
  error?: RunError;
  /** What the job's error said of a retry. */
  advice?: RetryAdvice;
  /** The run's input as JSON text. The lease of a stored task or a shard does not have it. */
  input?: string;
  /** The holder has heard of a cancel. */
  cancelRequested?: true;
  outlivedLease?: true;
  /** The job has given a checkpoint to one of its transactions. */
  mayHaveCheckpoint?: boolean;
  /** JSON text. */
  result?: string;
  /** Measured by the holder, so that a release which is sent late or twice records the same end. */
  elapsedMs: number;
}

const NEVER_STARTED = 'The answer to the claim came too late, so the job was never started.';
const SUMMARY_MESSAGE_LENGTH = 200;

/** @param sharded The run's shards, if it is a sharded run. */
export function runningRecord(key: string, holder: Holder, sharded?: ShardedRun): StoredRecord {
  const { runId: id, token, scheduledAt, startedAt, attempt, instanceId, retryOf, shard } = holder;
  const { items, progress } = sharded ? sumProgress([sharded, ...sharded.running]) : holder;
  return {
    id,
    key,
    sequence: shard?.token ?? token,
    status: 'running',
    scheduledAt,
    startedAt,
    attempt,
    instanceId,
    origin: holder.origin,
    handler: holder.handler,
    input: holder.input,
    items,
    progress,
    cancelRequested: holder.cancel && true,
    retryOf,
    triggerId: holder.triggerId,
    workId: holder.workId,
    hasOwnInput: hasOwnInput(holder),
    causedBy: holder.causedBy,
    shard: shard && { index: shard.index, count: shard.count, runId: shard.runId, token },
    shards: sharded && countShards(sharded),
  };
}

export function finishedRecord(key: string, holder: Holder, outcome: Outcome): StoredRecord {
  const {
    status,
    error,
    result,
    elapsedMs,
    items = holder.items,
    progress = holder.progress,
    input = holder.input,
  } = outcome;
  const finishedAt = holder.startedAt + elapsedMs;
  return Object.assign(runningRecord(key, holder), {
    status,
    input,
    error,
    items,
    progress,
    result,
    finishedAt,
  });
}

/** @param current The lease as the row has it, unless it has been reaped. */
export function releasedRecord(
  key: string,
  granted: Holder,
  outcome: Outcome,
  current: Holder | undefined,
): StoredRecord {
  const record = finishedRecord(key, granted, outcome);
  record.cancelRequested = (current?.cancel && true) ?? outcome.cancelRequested;
  if (!current) record.outlivedLease = outcome.outlivedLease;
  return record;
}

/** For a claim that was abandoned before its job started. */
export function unstartedRecord(key: string, holder: Holder): StoredRecord {
  const error = { name: 'TaskLockError', message: NEVER_STARTED };
  return { ...finishedRecord(key, holder, { status: 'lost', error, elapsedMs: 0 }), neverStarted: true };
}

/** For a holder whose lease is over. */
export function reapedRecord(key: string, holder: Holder): StoredRecord {
  const timedOut = holder.leaseUntil >= holder.timeoutAt && holder.lostAt === undefined;
  const timeout = holder.shard
    ? 'the timeoutMs of its sharded run'
    : `its timeoutMs of ${holder.timeoutAt - holder.startedAt} ms`;
  const status = timedOut ? 'timed-out' : holder.interrupted ? 'interrupted' : 'lost';
  const message = {
    interrupted: 'The app shut down, and the run did not end when its signal aborted.',
    'timed-out': `The run had not ended after ${timeout}.`,
    lost: 'The holder stopped renewing its lease: it died, was frozen or could not reach the store.',
  }[status];
  return finishedRecord(key, holder, {
    status: holder.cancel ? 'cancelled' : status,
    error: { name: 'TaskLockError', message },
    elapsedMs: holder.leaseUntil - holder.startedAt,
  });
}

/** A record as the row keeps it. The row is written at every claim, so it has no stack, input or result. */
export function summary(full: StoredRecord): StoredRecord {
  const record =
    (full.result ?? full.input) === undefined ? full : { ...full, input: undefined, result: undefined };
  const { error } = record;
  if (!error) return record;
  return { ...record, error: { name: error.name, message: cut(error.message, SUMMARY_MESSAGE_LENGTH) } };
}

/** See `StoredRecord.hasOwnInput`. It is left out for the most common runs, to keep their records small. */
function hasOwnInput(holder: Holder): boolean | undefined {
  if (holder.rebooked) return true;
  return holder.shard || ['tick', 'call'].includes(holder.origin) ? undefined : holder.input !== undefined;
}
