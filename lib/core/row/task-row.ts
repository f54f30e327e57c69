// The stored format of a task's row. Every time is epoch milliseconds on the store's clock. `TaskState` is kept as
// JSON, so a field may be added here but never renamed or given a new meaning.
import type { Feed, Following } from '../views/chain-state.js';
import type { Checkpoint, Entry, InboxEntry, RunProgress, ShardsToDo, StoredRecord } from './entries.js';
import type { TaskLockErrorCode } from '../task-lock.error.js';
import type { RunError, RunOrigin, RunStatus, Shard } from '../run.types.js';
import type { CatchUp, CommandOptions, OneTimeOutcome, WhenLost } from '../task.types.js';

export const FORMAT_VERSION = 2;

export interface CronSchedule {
  cron: string;
  timeZone: string;
}

/** In its plain form. `typed` is how the user wrote it, if that differs. */
export type ResolvedSchedule = (CronSchedule & { typed?: CronSchedule }) | { everyMs: number };

/** The first and the last instant at which a schedule may have a tick. */
export interface Bounds {
  startAt?: number;
  endAt?: number;
}

export type BoundedSchedule = ResolvedSchedule & Bounds;

/** What the code says about a task. Its bounds also hold for an override. */
export interface Declaration extends Bounds {
  schedule?: ResolvedSchedule;
  catchUp: CatchUp;
  retries: number;
  retryDelayMs: number;
  maxRetryDelayMs?: number;
  whenLost?: WhenLost;
  jitterMs?: number;
  maxSuccessAgeMs?: number;
  description?: string;
  /** The key whose successes are this task's ticks. */
  follows?: string;
  shards?: number;
}

/** The options that a stored task may leave to its handler. */
export interface InheritedOptions {
  timeoutMs: number;
  leaseMs: number;
  catchUp: CatchUp;
  retries: number;
  retryDelayMs: number;
  maxRetryDelayMs?: number;
  whenLost?: WhenLost;
}

/** What `schedule` was given. */
export interface StoredDefinition {
  handler: string;
  schedule?: ResolvedSchedule;
  at?: number;
  /** JSON text. */
  input?: string;
  options: Partial<InheritedOptions> &
    Pick<Declaration, 'maxSuccessAgeMs' | 'description' | 'jitterMs' | keyof Bounds> & {
      minHoldMs?: number;
      enabled?: false;
      group?: string;
    };
}

/** A task that is data. The row's `declaration` is derived from it, so that an instance without its handler can settle the row. */
export interface StoredTask extends StoredDefinition {
  /** The row's `sequence` at the last change. A run whose token is no higher was claimed before it. */
  changedAt: number;
  /** The same for the last change of its handler, its schedule or `enabled`. Absent if that is `changedAt`. */
  since?: number;
  /** The token of the run that made the last change which supersedes other runs, if it was to its own task. */
  changedBy?: number;
  /** Random for each change. The task's version is made from it, and so says nothing of the input. */
  changeId?: string;
  /** The tick of `at` has been claimed. */
  claimed?: true;
  /** The id of the work that this claim began. */
  workId?: string;
  /** How that work ended. Absent while an attempt at it runs or waits, unless one has succeeded. */
  outcome?: OneTimeOutcome;
  /** A run of an earlier schedule or handler, which gets no retry. */
  retiredRunId?: string;
}

/** An instance that has the task's code. */
export interface Host {
  /** Random for each boot, unlike the `instanceId` label. */
  bootId: string;
  /** When it last declared the task. */
  since: number;
  /** A digest of the declaration that it stands by. */
  digest: string;
}

/** One attempt at a piece of work: a tick, a trigger, a followed success or a one-time task. */
export interface Work {
  origin: RunOrigin;
  attempt: number;
  scheduledAt?: number;
  /** A trigger's input, or the result that a follower gets, as JSON text. */
  input?: string;
  /** The run id of a trigger's first attempt, from its claim on. */
  triggerId?: string;
  /** The run that this one retries. */
  retryOf?: string;
  /** The run id of the work's first attempt, on each later one. See `workIdOf`. */
  workId?: string;
  /** When the end of the attempt before this one was stored. */
  failedAt?: number;
  /** For a follower's work: the run whose success it is for. */
  causedBy?: string;
  /** How many attempts in a row before this one were lost, and rerun. */
  losses?: number;
  /** `trigger` or `retry` asked for this attempt, so no pause holds it back and no newer tick drops it. */
  asked?: true;
  /** The work's own run has moved its one-time task to another `at`. So `input` stands in place of the task's. */
  rebooked?: true;
  /** For work that a sharded run has left unfinished. */
  shardsToDo?: ShardsToDo;
}

/** The next attempt at work that has failed for good. It starts only if `retry` asks for it. */
export interface FailedWork extends Work {
  workId: string;
  failedAt: number;
  /** Its last attempt was cancelled. */
  cancelled?: true;
}

/** The row's note of a checkpoint, whose value is in an entry. */
export interface CheckpointNote extends Omit<Checkpoint, 'json' | 'basis'> {
  workId: string;
  shard?: number;
  /** That of the lease under which it was made. */
  token: number;
  /** Its work or its shard has succeeded. It stays only while another attempt at that is running. */
  isDone?: true;
  /** Since when its failed work is known only to the history. */
  leftAt?: number;
}

export interface Holder extends Work, RunProgress {
  /** Proves ownership. The claimant chose it before asking. */
  claimId: string;
  runId: string;
  token: number;
  instanceId: string;
  startedAt: number;
  leaseUntil: number;
  timeoutAt: number;
  /**
   * When the lease would end if `timeoutAt` did not cut it short. A live holder takes this away as it reaches its timeout,
   * so one that leaves it standing has died.
   */
  lostAt?: number;
  minHoldUntil?: number;
  /** Set before the run's first transaction. See `fenceTokens`. */
  fenced?: true;
  cancel?: 'asked' | 'told';
  /** Its instance is shutting down and has aborted it, so the end of its lease is no death. */
  interrupted?: true;
  /** For a run of a stored task. */
  handler?: string;
  /** Its task's, at the claim. */
  group?: string;
  /** Set if its group has a `concurrency`. The run's end then calls the group, with this as its `Place.turn`. */
  turn?: number;
  /** For one attempt at a shard: which, and the run id and token of the whole. */
  shard?: Shard & { runId: string; token: number };
}

export interface PendingRun extends Work {
  notBefore: number;
  /** A trigger's id, which becomes its run's. */
  runId?: string;
  /** The only shards to run. */
  chosen?: { indexes: number[]; count: number };
}

export interface ShardRetry {
  index: number;
  attempt: number;
  notBefore: number;
  retryOf: string;
  losses?: number;
  failedAt?: number;
}

export interface ShardFailure {
  index: number;
  status: RunStatus;
  /** Kept for the first only. */
  error?: RunError;
  /** Of an attempt that was lost, whose claimant may yet say that it never started. */
  runId?: string;
}

/** The shards of the run `runId`, and the progress of those that have ended. It is under way while that is the holder. */
export interface ShardedRun extends RunProgress {
  runId: string;
  claimId: string;
  count: number;
  /** Those that have had no attempt. */
  fresh: number[];
  retries: ShardRetry[];
  running: Holder[];
  /** One of these may also be running, if it succeeded late and its retry had started by then. */
  succeeded: number[];
  /** For good, in the order in which they did. */
  failed: ShardFailure[];
  /** For a run of chosen shards: what its work lacked when it started. */
  toDo?: ShardsToDo;
  /** When an attempt last ended. */
  movedAt: number;
}

/** How much of a task's history is kept. The app that runs the task stores it, so that any other goes by it too. */
export interface Retention {
  keepMs: number;
  /** Absent while no app has kept a history of it. */
  maxRuns?: number;
  /** An app with a lower `maxRuns` has the task too, and gets its way from then on. */
  lowerFrom?: number;
}

/** The state machine's own part of a row. `{}` is a new task. Stores keep it whole, unknown fields included. */
export interface TaskState {
  /** No lower than any fencing token or record's sequence so far. It follows the clock, at 1000 a millisecond. */
  sequence?: number;
  /** The row was there before us, so it is never pruned. */
  adopted?: true;
  /** When to delete the row of a one-off key, unless it is used again. */
  forgetAt?: number;
  declaration?: Declaration;
  declaredAt?: number;
  hosts?: Host[];
  stored?: StoredTask;
  /** The row is what is left of a stored task, and is not shown. The next claim clears it. */
  unscheduled?: true;
  feed?: Feed;
  following?: Following;
  override?: ResolvedSchedule;
  /** Why the text in `cronOverride` is not in force. */
  overrideProblem?: string;
  nextTickAt?: number;
  /** `endAt` has passed, and every tick up to it has come. */
  ended?: true;
  /** When `jitterMs` was last lowered. The ticks that were waiting for their delay came then, and are not late. */
  jitterCutAt?: number;
  /** Ticks that ran while the store's clock was ahead, and are left out when their time really comes. */
  ranEarly?: { from: number; until: number };
  /** Ticks that have passed and may still start, oldest first. */
  dueTicks?: number[];
  trigger?: PendingRun;
  retries?: PendingRun[];
  /** The latest work that has failed for good, and a one-time task's own if that has. */
  failedWork?: FailedWork[];
  checkpoints?: CheckpointNote[];
  holder?: Holder;
  sharded?: ShardedRun;
  /** The key stays taken until then, although its run has ended. */
  minHoldUntil?: number;
  /** When a repair set `minHoldUntil`. Once a run has ended, that counts from the run's start instead. */
  minHoldFrom?: number;
  /** Pending work is looked at from then on: after a resume, or to see if the Java scheduler has let go. */
  recheckAt?: number;
  /** Keeps a row that was started afresh due for a minute, so that an instance with the task declares it again. */
  repairedAt?: number;
  /** The newest gap, until a run starts. */
  gap?: StoredRecord;
  overdue?: true;
  lastRun?: StoredRecord;
  /**
   * The claim whose lease ran out to make `lastRun`. Its claimant may yet say that the job never started, and the
   * work is then queued again. The run id cannot identify it, because all who claim one trigger get the same.
   */
  reapedClaimId?: string;
  /**
   * The ids of the latest pieces of work that succeeded after a failed attempt, or after their lease. Another attempt at
   * one of them may be running, and must not be retried.
   */
  madeGood?: string[];
  lastSuccessAt?: number;
  recentStatuses?: RunStatus[];
  /** Failures for good since the last success. */
  failuresInARow?: number;
  /** Whose pause this is. */
  pause?: CommandOptions;
  /** Ids of the latest operator commands, so that one sent twice acts once. */
  commandIds?: string[];
  retention?: Retention;
  /** Entries written since the history was last trimmed. */
  untrimmed?: number;
}

/** The two settings that an operator may also edit in SQL, as `yn` and `cron_override`. */
export interface Controls {
  paused: boolean;
  cronOverride?: string;
}

export interface Damage {
  /** Of the error that a request for the row gets. */
  code: TaskLockErrorCode;
  /** Completes "The row of task X is damaged: ". */
  problem: string;
  /** What is left: the whole `state`, only the knowledge that no run held the key, or nothing. */
  intact: 'state' | 'was-free' | 'nothing';
  /** The fields that a repair would lose for good. Absent if the state cannot be read, so that it may be any. */
  loses?: readonly ('stored' | 'feed' | 'following')[];
}

/** What waits in the inbox for one key. */
export interface KeyInbox {
  /** Oldest first. */
  entries: InboxEntry[];
  /** Later entries may wait too, for which this change had no room. */
  hasMore: boolean;
}

export interface TaskRow {
  key: string;
  /** As they stand in the store. */
  controls: Controls;
  /** As the state machine last wrote them. They differ from `controls` after an edit in SQL. */
  applied: Controls;
  /** Read only: the Java scheduler marked the key as running at this time, and the mark still stands. */
  foreignSince?: number;
  /** Read only: `state` was edited by hand, so the row's index may not fit it. */
  isEdited?: true;
  /** Read only: why the store cannot make sense of the row. */
  damage?: Damage;
  /** Read only, and only in a `change` that is no renewal. */
  inbox?: KeyInbox;
  /** Read only: what the store has found of the `checkpointsToRead`, when it has the row decided again. */
  committed?: Pick<Entry<'checkpoint'>, 'id' | 'value'>[];
  state: TaskState;
}

/** The row that a store creates for a new key. */
export function newRow(key: string): TaskRow {
  return { key, controls: { paused: false }, applied: { paused: false }, state: {} };
}
