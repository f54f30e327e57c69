// What users see of a run.

/** Later releases may add members. */
export type RunStatus =
  'running' | 'succeeded' | 'failed' | 'timed-out' | 'cancelled' | 'interrupted' | 'lost' | 'skipped';

/** Later releases may add members. */
export type SkipReason = 'overlap' | 'missed' | 'paused';

/** What a job threw, cut to a bounded size. `TaskInfo.lastRun` has only its name and the start of its message. */
export interface RunError {
  name: string;
  message: string;
  stack?: string;
  /** Such as `ECONNREFUSED`. */
  code?: string | number;
  cause?: RunError;
  /** The first ten of an `AggregateError`, or of any error with such a list. */
  errors?: RunError[];
}

export interface ItemCounts {
  succeeded: number;
  failed: number;
}

/** Later releases may add members. */
export type RunOrigin = 'tick' | 'trigger' | 'call' | 'follow' | 'keep-running' | 'broadcast';

export interface Progress {
  done: number;
  total?: number;
}

/** Which part of the work a run is to do. `index` counts from 0. */
export interface Shard {
  index: number;
  count: number;
}

/** How many shards are in each state. A state with none is left out. */
export type ShardCounts = Partial<Record<RunStatus | 'waiting', number>>;

/** A run, or a gap of consecutive ticks that were skipped for one reason. */
export interface RunRecord {
  id: string;
  key: string;
  status: RunStatus;
  /** The tick; for a gap, its first. */
  scheduledAt?: Date;
  /** For a gap, when it was first recorded. */
  startedAt: Date;
  finishedAt?: Date;
  /** 0 for a gap. */
  attempt: number;
  /** For a gap, the instance that recorded it. */
  instanceId: string;
  /** What started the run. Absent for a gap, and for a run that the first release recorded. */
  origin?: RunOrigin;
  /** For a run of a stored task: the handler that ran it. */
  handler?: string;
  /** Only under `history: { inputs: true }`. */
  input?: unknown;
  error?: RunError;
  /** The pools' items so far. A sharded run sums its shards. */
  items?: ItemCounts;
  /** What the job last gave to `run.progress`. A sharded run sums its shards. */
  progress?: Progress;
  /** Someone has cancelled the run, which a job may ignore. */
  cancelRequested?: boolean;
  /** The job went on after its key was free, so another run may have overlapped it. */
  outlivedLease?: boolean;
  /** Gaps only: why the ticks were skipped. */
  reason?: SkipReason;
  /** Gaps only: how many ticks. */
  count?: number;
  /** Gaps only: the last tick. */
  until?: Date;
  /** The id of the attempt before this one. */
  retryOf?: string;
  /** For an attempt that did not succeed: the id of a later one by which its work has. Not in `list()`, `get` or events. */
  madeGoodBy?: string;
  /** For a task that `follows` another: the id of the run whose success this one is for. */
  causedBy?: string;
  /** What the job gave to `run.setResult`. */
  result?: unknown;
  /** For the whole of a sharded run. */
  shards?: ShardCounts;
  /** For one attempt at a shard, which is in no task's history. */
  shard?: Shard;
  /** With `shard`: the id of the whole. */
  shardOf?: string;
}

export type RunLogLevel = 'verbose' | 'debug' | 'log' | 'warn' | 'error' | 'fatal';

export interface RunLog {
  /** Oldest first. `seq` counts from 1, and leaps over the lines that were dropped. */
  lines: { seq: number; at: Date; level: RunLogLevel; message: string }[];
  /** How many lines the whole log has dropped, between its first and its last. */
  dropped: number;
}

export interface FailureInfo {
  /** Of a stored task. */
  handler?: string;
  /** How many of the task's runs have failed for good since its last success, with this one. */
  failuresInARow: number;
}
