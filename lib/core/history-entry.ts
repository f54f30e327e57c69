// The stored format of the history. As in `task-row.ts`, a field may be added but never renamed or given a new meaning.
import type {
  ItemCounts,
  Progress,
  RunError,
  RunOrigin,
  RunStatus,
  Shard,
  ShardCounts,
  SkipReason,
} from './run.types.js';
import type { CommandOptions, TaskChange } from './task.types.js';

/** How far a run has got. It goes with its renewals. */
export interface Headway {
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

/** What a store needs to know of anything that it keeps in its history. */
export interface HistoryEntry {
  id: string;
  /** A task's key, or one of `derived-keys.ts`. */
  key: string;
  /** Orders a key's records. Unique within a task's key, fixed for an id, and under 2^53. */
  sequence: number;
  status: string;
  startedAt: number;
  /** Pruning goes by this, or else by `startedAt`. */
  finishedAt?: number;
}

/** Some consecutive lines of a run's log, under `partsKey` and the run's token. */
export interface LogChunk extends HistoryEntry {
  status: 'log';
  /** JSON text: a list of `[seq, at, level, message]`. */
  lines: string;
}

/** Under `changesKey`. Its `finishedAt` is a year ahead, so that no release prunes it sooner. */
export interface StoredChange
  extends HistoryEntry, CommandOptions, Pick<TaskChange, 'action' | 'instanceId' | 'details'> {
  status: 'change';
}

export interface StoredRecord extends HistoryEntry, Headway {
  status: RunStatus;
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
  /** For an attempt at a shard. Its `key` is then `partsKey` of the task's, and its `sequence` that of the whole. */
  shard?: Shard & { runId: string; key: string; token: number };
}
