// What users say of a task, and see of it.
import type { RunOrigin, RunRecord, RunStatus, SkipReason } from './run.types.js';
import type { TaskLockError } from './task-lock.error.js';

export interface LockOptions {
  /** The longest a run may hold the lock. Default: 50 minutes. */
  timeoutMs?: number;
  /** How long the key stays taken after its holder dies. Default: the module's `leaseMs`. */
  leaseMs?: number;
  /** Keeps the key this long from the start, for callers with timers of their own. Default: 0. */
  minHoldMs?: number;
  /** How long a direct call waits for a held key, before it gives the usual answer. Default: 0. */
  waitMs?: number;
}

export type Schedule =
  | {
      /** Five or six fields, or a name such as `@daily`. */
      cron: string;
      /** An IANA name such as `Asia/Shanghai`, or an offset such as `+05:30`. Default: the host's zone. */
      timeZone?: string;
      everyMs?: never;
    }
  | {
      /** Ticks fall on multiples of this since `startAt`, or else the epoch, so that all instances share them. */
      everyMs: number;
      cron?: never;
      timeZone?: never;
    };

/** They also bound an operator's override. Triggers and retries run outside them. Text needs an offset. */
export interface ScheduleBounds {
  /** No tick is before this, and `everyMs` counts from it. Default: no bound. */
  startAt?: Date | string;
  /** No tick is after this. A stored task is then finished, and deleted after `history.keepDays`. Default: no bound. */
  endAt?: Date | string;
}

export type CatchUp = 'none' | 'latest' | 'all';

export type WhenLost = 'rerun' | 'fail';

export type TaskOptions = Omit<LockOptions, 'waitMs'> &
  Partial<Schedule> &
  ScheduleBounds & {
    /**
     * Delays each tick's start by a fixed share of this, taken from the key, and each retry by a random share.
     * `scheduledAt` stays the tick. Default: 0.
     */
    jitterMs?: number;
    /** In place of a schedule: each success of the task with this key is a tick, and its result is the `input`. */
    follows?: string;
    /**
     * In place of a schedule: the job always runs, on one instance, with no timeout, and starts again whenever it ends.
     * It must end when `run.signal` aborts, as at a shutdown or a pause. Default: false.
     */
    keepRunning?: boolean;
    /** Splits each tick or trigger into this many runs, up to 256, which any instance takes. Each gets its `run.shard`. */
    shards?: number;
    /** With `shards`: the most of them at once on one instance. Default: 1. */
    maxPerInstance?: number;
    /** What becomes of ticks that could not start on time. Default: `'none'`, and `'all'` with `follows`. */
    catchUp?: CatchUp;
    /** Further attempts after a scheduled or triggered run fails, times out or is lost. Default: 0. */
    retries?: number;
    /** The wait before the first retry; it doubles for each further one. Default: 10 seconds, and 1 with `keepRunning`. */
    retryDelayMs?: number;
    /** The longest that the doubling makes a retry wait. Default: a day, or `retryDelayMs` if that is longer. */
    maxRetryDelayMs?: number;
    /**
     * What follows a run that was lost or interrupted. `'rerun'` starts it again at once, and uses none of `retries`.
     * `'fail'` follows `retries`. Default: `'rerun'` for a stored task with `at`, and otherwise `'fail'`.
     */
    whenLost?: WhenLost;
    /** `health()` reports the task when its last success is older than this. Default: no limit. */
    maxSuccessAgeMs?: number;
    /** `false`: this instance neither declares the task nor starts it. Direct calls still lock. Default: true. */
    enabled?: boolean;
    /** Shown by `TaskManager` and the dashboard. */
    description?: string;
  };

/** They hold across all instances. A task that waits for one uses no attempt. */
export interface TaskLimits {
  /** The most runs at once. Default: no limit. */
  concurrency?: number;
  /** At most `max` runs start in any span of `perMs`, retries and triggers included. Default: no limit. */
  rate?: { max: number; perMs: number };
}

/** All but `enabled`, `maxPerInstance` and the limits hold for the stored tasks that do not set their own. */
export interface TaskHandlerOptions
  extends
    TaskLimits,
    Pick<TaskOptions, 'timeoutMs' | 'leaseMs' | 'retries' | 'retryDelayMs' | 'maxRetryDelayMs' | 'whenLost'> {
  /** Further limits, for each `group` by itself. They do not apply to tasks with no group. Default: none. */
  perGroup?: TaskLimits;
  /** What becomes of ticks that could not start on time. Default: `'latest'`. */
  catchUp?: CatchUp;
  /** `false`: this instance does not run the handler's tasks. Default: true. */
  enabled?: boolean;
  /** The most runs of the handler at once on one instance. Default: 10. */
  maxPerInstance?: number;
}

/** With none of `cron`, `everyMs` and `at`, the task runs only when it is triggered. */
export interface StoredTaskOptions extends Omit<
  TaskOptions,
  'follows' | 'keepRunning' | 'shards' | 'maxPerInstance' | 'enabled' | 'timeZone'
> {
  /** The name of a `@TaskHandler`, in this app or in another on the same store. */
  handler: string;
  /** The zone of `cron`. Default: UTC. */
  timeZone?: string;
  /**
   * Runs at this time or as soon after it as it can, and again if that run is cut off: see `whenLost`. Text needs an
   * offset, as in `2027-03-01T08:00:00+09:00`. A time further back than `history.keepDays` is refused.
   */
  at?: Date | string;
  /** JSON of up to 64 KiB, which each run gets as `run.input`. */
  input?: unknown;
  /**
   * Such as the task's tenant: a whole number, or text of up to 191 characters. A handler's groups take turns, and each is
   * under its `perGroup` limits. Default: none.
   */
  group?: string | number;
  /** `false`: the task is kept, and runs only when it is triggered. Default: true. */
  enabled?: boolean;
}

export interface EnqueueOptions extends Omit<
  StoredTaskOptions,
  'handler' | 'input' | 'at' | keyof Schedule | keyof ScheduleBounds | 'catchUp'
> {
  /** While a task with this key exists, even one that has finished, the call does nothing. Default: a random key. */
  key?: string;
  /** How long after the call the task is due, on the store's clock. Default: 0. */
  delayMs?: number;
}

/**
 * Calls that take effect if and only if a transaction commits. Each checks its arguments, and sends one INSERT through
 * the transaction, so await it before the commit. Each resolves to the task's key.
 */
export interface TransactionTasks {
  enqueue(handler: string, input?: unknown, options?: EnqueueOptions): Promise<{ key: string }>;
  schedule(key: string, options: StoredTaskOptions, command?: CommandOptions): Promise<{ key: string }>;
  unschedule(key: string, command?: CommandOptions): Promise<{ key: string }>;
}

/**
 * `'finished'`: the same `at` has succeeded, or the same definition has passed its `endAt`.
 * `'superseded'`: a handler asked for its own key, which was unscheduled or
 * replaced since its claim. Neither changes anything.
 *
 * `'failed'` and `'cancelled'`: the same `at` ended so, and waits for `retry`. `'running'`: its run is under way with
 * another input. These three store the definition, for any further attempt.
 */
export type ScheduleResult =
  'created' | 'replaced' | 'unchanged' | 'finished' | 'superseded' | 'failed' | 'cancelled' | 'running';

/** How a task with `at` has ended. */
export type OneTimeOutcome = 'succeeded' | 'failed' | 'cancelled';

/** A task in code, a task that is data, or a key that only direct calls lock. */
export type TaskKind = 'declared' | 'stored' | 'lock';

export interface TaskFilter {
  kind?: TaskKind;
  handler?: string;
  /**
   * `'failed'`: not paused, and the last run failed, timed out, was lost or was interrupted, or the task's `outcome` is
   * `'failed'`. `'pending'`: a trigger or a retry waits. A task can be in several states.
   */
  state?: 'running' | 'paused' | 'failed' | 'pending';
  /** Text that the key has, in any case. */
  search?: string;
  /** At most 1000. Default: no limit. */
  limit?: number;
  /** The last key of the page before. */
  after?: string;
}

export type ExclusiveResult<T> = { ran: true; value: T } | { ran: false; reason: 'held' | 'paused' };

export interface TaskInfo {
  key: string;
  /** Absent only while the task's row is damaged. */
  kind?: TaskKind;
  description?: string;
  /** Of a stored task. */
  handler?: string;
  /** Of a stored task that runs once. */
  at?: Date;
  /** Of a stored task that runs once, when it has ended. One that has failed is kept until `retry` or `unschedule`. */
  outcome?: OneTimeOutcome;
  /** Of a stored task. Only `get` gives it. */
  input?: unknown;
  /** Of a stored task: the other options that `schedule` was given. Only `get` gives them. */
  options?: Omit<StoredTaskOptions, 'handler' | keyof Schedule | 'at' | 'input'>;
  /**
   * For `ifVersion`. It changes with the schedule, the override and a stored task's definition, and not with runs,
   * triggers or pauses. Absent for a lock key or a damaged row.
   */
  version?: string;
  /** The key whose successes are this task's ticks. */
  follows?: string;
  /** The keys of the tasks that follow this one, if any do. Only `get` gives them. */
  followedBy?: string[];
  /** The task is always to be running. While it backs off, `nextRunAt` says until when. */
  keepRunning?: boolean;
  /** How many shards each tick or trigger is split into. */
  shards?: number;
  /** The schedule in force: an operator's override, or else the code's. */
  schedule?: Schedule;
  /** The schedule in the code, or the one that `schedule` was given. */
  declaredSchedule?: Schedule;
  startAt?: Date;
  endAt?: Date;
  jitterMs?: number;
  /** `endAt` has passed, and no further tick comes. */
  ended?: true;
  /** Whether `schedule` is an operator's override. */
  overridden: boolean;
  paused: boolean;
  /** As given to `pause`. Both are absent when it is not certain whose pause this is. */
  pausedBy?: string;
  pauseReason?: string;
  /** The trigger and the retries that wait, if any do. */
  pending?: PendingRunInfo[];
  /**
   * When the next tick, retry or triggered run is due, with its jitter. While paused, only one that `trigger` or `retry` asked for.
   * Absent while a run has outlasted a tick, since nobody knows when it will end.
   */
  nextRunAt?: Date;
  running?: RunRecord;
  /** The last run that ended. It has no `input` or `result`, and its error is shortened and has no stack; `getRun` has all of it. */
  lastRun?: RunRecord;
  /** How the last ten runs and gaps ended, newest first. */
  recentStatuses: RunStatus[];
  /** When the last successful run started. */
  lastSuccessAt?: Date;
  /** Something should have started over a minute ago, and nothing has since. */
  overdue: boolean;
  /** The ticks that have been skipped, for one reason, since a run last started. */
  skippedTicks?: { reason: SkipReason; count: number; since: Date };
  /** How many ticks `catchUp` keeps for when the key is free or the task resumed. */
  waitingTicks?: number;
  /** What `health()` has to say of this task, if anything. */
  problems?: HealthProblem[];
}

export interface PendingRunInfo {
  /** For `cancel`. A trigger's is also the id that its run will have. */
  id: string;
  origin: RunOrigin;
  attempt: number;
  scheduledAt?: Date;
  /** It starts from then on, once the key is free. */
  dueAt: Date;
  /** For a retry: the id of the attempt before it. */
  retryOf?: string;
}

/** A live instance. */
export interface InstanceInfo {
  /** Random for each boot. */
  id: string;
  /** As in the records of its runs. */
  instanceId: string;
  /** By its own clock. */
  startedAt: Date;
  /** The names of its enabled handlers. */
  handlers: string[];
}

/** A handler, with the number of its stored tasks in all and in each `state` of `TaskFilter`. */
export interface HandlerInfo {
  name: string;
  /** How many live instances have it. */
  instances: number;
  tasks: number;
  running: number;
  paused: number;
  failed: number;
  pending: number;
  /** How many of its tasks are due and have not started, as when they wait for a limit. */
  due: number;
  /** Since when the earliest of those has been due. */
  dueSince?: Date;
}

/** Who gives a command, and why. */
export interface CommandOptions {
  /** Up to 200 characters. */
  by?: string;
  /** Up to 1000 characters. */
  reason?: string;
}

export interface TaskChange extends CommandOptions {
  id: string;
  at: Date;
  /** The method of `TaskManager`, or for an edit in SQL the one that does the same. Later releases may add members. */
  action:
    | 'pause'
    | 'resume'
    | 'trigger'
    | 'retry'
    | 'cancel'
    | 'reschedule'
    | 'resetSchedule'
    | 'schedule'
    | 'unschedule'
    | 'remove'
    | 'repair';
  /** The instance that gave the command, or noticed the edit. */
  instanceId: string;
  /** JSON, by action. It never has an input. */
  details: Record<string, unknown>;
}

export interface HealthProblem {
  /** Later releases may add members. */
  code:
    | 'OVERDUE'
    | 'NO_INSTANCE'
    | 'STALE_SUCCESS'
    | 'KEEPS_FAILING'
    | 'BAD_OVERRIDE'
    | 'STORE_UNAVAILABLE'
    | 'DAMAGED_ROW'
    | 'NOT_APPLIED'
    | 'CLOCK_JUMP'
    | 'UNKNOWN_UPSTREAM'
    | 'FOLLOW_CYCLE';
  /** Absent if the problem is the store's, or that of several tasks of one handler. */
  key?: string;
  /** For a stored task that is overdue or has no instance. `health()` lists those once for each handler. */
  handler?: string;
  message: string;
}

export interface TaskHealth {
  ok: boolean;
  /** At most 100 of each code. */
  problems: HealthProblem[];
  /** Only if `problems` leaves some out: how many there are of each code. */
  counts?: Partial<Record<HealthProblem['code'], number>>;
}

/** What this instance saw. Later releases may add members. */
export type TaskEvent =
  | { type: 'started'; key: string; record: RunRecord }
  | { type: 'finished'; key: string; record: RunRecord; willRetry: boolean }
  /** `record` is the whole gap so far, and `ticks` is how many this event adds to it. */
  | { type: 'skipped'; key: string; record: RunRecord; ticks: number }
  | { type: 'overdue'; key: string }
  | { type: 'store-error'; key?: undefined; error: TaskLockError };
