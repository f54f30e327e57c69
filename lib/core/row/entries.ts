// What a store keeps beside the rows: records of runs and shards, logs, changes, and the successes, failures and calls that
// wait for someone. This is stored data, so a field may be added but never renamed or given a new meaning.
import type {
  FailureInfo,
  ItemCounts,
  Progress,
  RunError,
  RunOrigin,
  RunStatus,
  Shard,
  ShardCounts,
  SkipReason,
} from '../run.types.js';
import type { CommandOptions, TaskChange } from '../task.types.js';
import { shortHash } from '../text.js';

/** How far a run has got. It goes with its renewals. */
export interface RunProgress {
  progress?: Progress;
  items?: ItemCounts;
}

/** The shards that have yet to succeed before a piece of work has. */
export interface ShardsToDo {
  count: number;
  indexes: number[];
  /** When the work's first run started. */
  startedAt: number;
  /** The work is a trigger of only some shards, so its success is not the task's. */
  isPartial?: true;
}

/** What an entry of each kind holds. On SQL each kind has a table, and all have one shape. */
export interface EntryValues {
  run: StoredRecord;
  /** Its `sequence` is that of the sharded run. */
  shard: StoredRecord;
  /** Its `sequence` is the fencing token of the run. */
  log: LogChunk;
  /** Its `key` is `changesKey` of the task's. */
  change: StoredChange;
  /** Its `sequence` is the success's number in the feed. */
  success: Success;
  /** Its `key` is `ALL_TASKS`. Its `sequence` is from when it may be taken, in microseconds. */
  failure: StoredFailure;
  /** Its `sequence` is the store's time of the call, in microseconds. See `inbox.ts`. */
  inbox: InboxCall;
  /** Its `sequence` is the fencing token of the run that made it. See `machine/work/checkpoints.ts`. */
  checkpoint: Checkpoint;
}

export type EntryKind = keyof EntryValues;

export const ENTRY_KINDS = [
  'run',
  'shard',
  'log',
  'change',
  'success',
  'failure',
  'inbox',
  'checkpoint',
] as const;

export interface Entry<Kind extends EntryKind = EntryKind> {
  kind: Kind;
  /** Unique within its kind. */
  id: string;
  key: string;
  /** Orders a key's entries. Under 2^53. */
  sequence: number;
  /** A run's status, `ROUTINE` for such a change, and otherwise the kind. */
  status: string;
  recordedAt: number;
  /** Its writer decides this, so that no app deletes what another on the same store would keep. */
  expiresAt: number;
  value: EntryValues[Kind];
}

/** The status of a change that is kept no longer than runs are. */
export const ROUTINE = 'routine';

/** Failures wait in one list, so that one look finds those of every task. */
export const ALL_TASKS = '*';

/** Changes outlive their task, and are filed under a hash so that they do not keep a key that was meant to be forgotten. */
export function changesKey(key: string): string {
  return shortHash(key);
}

/** @param expiresAt When the record may be deleted. */
export function recordEntry(record: StoredRecord, expiresAt: number): Entry<'run' | 'shard'> {
  const { id, key, sequence, status, startedAt, finishedAt: recordedAt = startedAt } = record;
  return {
    kind: record.shard ? 'shard' : 'run',
    id,
    key,
    sequence,
    status,
    recordedAt,
    expiresAt,
    value: record,
  };
}

/** Some consecutive lines of a run's log. */
export interface LogChunk {
  /** JSON text: a list of `[seq, at, level, message]`. */
  lines: string;
}

/** What a job gave to `run.checkpoint`. */
export interface Checkpoint {
  /** JSON text. */
  json: string;
  /** A digest of the run's handler, input and count of shards. An attempt with another does not get the checkpoint. */
  basis: string;
  /** Counts the calls of that run. */
  number: number;
  /** That run has made a checkpoint other than the one it started from. */
  hasMoved?: true;
}

export type StoredChange = CommandOptions & Pick<TaskChange, 'action' | 'instanceId' | 'details'>;

/** One success of a task, as its followers get it. */
export interface Success {
  /** Its place in the feed. */
  number: number;
  runId?: string;
  /** The run's `scheduledAt`, or else its start. */
  tick: number;
  /** When it was listed. */
  at: number;
  /** JSON text. */
  result?: string;
}

/** A call of `onFailure` that has yet to be made. */
export interface StoredFailure {
  record: StoredRecord;
  /** The history has more of the record. */
  isSummary?: boolean;
  info: FailureInfo;
}

/** A call of `inTransaction` that has yet to be applied. */
export interface InboxCall extends CommandOptions {
  action: 'enqueue' | 'schedule' | 'unschedule';
  /** The instance that made the call. */
  instanceId: string;
  /** A `StoredDefinition`, unless the call is `unschedule`. That of `enqueue` has no `at`. */
  definition?: object;
  /** For `enqueue`. It counts from the entry's `recordedAt`. */
  delayMs?: number;
  /** The fencing token of the handler's run that made the call, if it is for that run's own key. */
  ownToken?: number;
  /** Set once the call has turned out not to be applicable. */
  refusal?: { key: string; cause: string };
}

export type InboxEntry = Entry<'inbox'>;

/** What the caller knows of an entry. The store adds its own time. */
export type NewInboxEntry = Pick<InboxEntry, 'id' | 'key' | 'value'>;

/** A run, an attempt at a shard, or a gap of skipped ticks. */
export interface StoredRecord extends RunProgress {
  id: string;
  key: string;
  /** The fencing token of a run, and for a shard that of its sharded run. */
  sequence: number;
  status: RunStatus;
  startedAt: number;
  finishedAt?: number;
  scheduledAt?: number;
  attempt: number;
  instanceId: string;
  origin?: RunOrigin;
  /** For a run of a stored task. */
  handler?: string;
  /** JSON text. Never in `lastRun`. */
  input?: string;
  error?: RunError;
  cancelRequested?: true;
  outlivedLease?: true;
  /** The answer to its claim came too late, so the job was never started. */
  neverStarted?: true;
  reason?: SkipReason;
  count?: number;
  until?: number;
  retryOf?: string;
  /** The id that `trigger` gave, on each of its attempts. */
  triggerId?: string;
  /** The id of the work's first attempt, on each later one. */
  workId?: string;
  /** For any run but a tick's: whether it had an input that is not the stored task's. Absent where that is unknown. */
  hasOwnInput?: boolean;
  causedBy?: string;
  /** JSON text. Never in `lastRun`. */
  result?: string;
  shards?: ShardCounts;
  /** For the whole of a sharded run that has left its work unfinished, which one of chosen shards can do and succeed. */
  shardsToDo?: ShardsToDo;
  /** For an attempt at a shard: which, the id of its sharded run, and its own fencing token. */
  shard?: Shard & { runId: string; token: number };
}
