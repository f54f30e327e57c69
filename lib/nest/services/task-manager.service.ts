import { Inject, Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { EntityManager } from 'typeorm';
import type { RunLog, RunRecord } from '../../core/run.types.js';
import type {
  CommandOptions,
  EnqueueOptions,
  HandlerInfo,
  InstanceInfo,
  Schedule,
  ScheduleBounds,
  ScheduleResult,
  StoredTaskOptions,
  TaskChange,
  TaskEvent,
  TaskFilter,
  TaskHealth,
  TaskInfo,
  TaskOptions,
  TransactionTasks,
} from '../../core/task.types.js';
import { quote } from '../../core/text.js';
import type { TriggerRequest } from '../../core/options/trigger-request.js';
import { invalidOption, readKey } from '../../core/options/values.js';
import { Engine } from '../../engine/engine.js';
import type { Job } from '../../engine/run/run.js';
import type { TaskRun } from '../../engine/run/task-run.js';
import { Reporter } from '../observe/reporter.service.js';
import type { ModuleSettings } from '../settings/module-settings.js';
import { TASK_LOCK_SETTINGS } from '../settings/tokens.js';
import { declareTask } from '../tasks/declare-task.js';
import { TaskRegistry } from '../tasks/task-registry.service.js';

/**
 * Shows and steers the tasks of the whole cluster. All but `register`, `unregister` and `events` go through the
 * store, so they work on an instance that does not have the task's code.
 */
@Injectable()
export class TaskManager {
  /** What this instance sees. It completes at shutdown. A subscriber's error is logged, and harms nothing. */
  readonly events: Observable<TaskEvent>;

  /** @internal */
  constructor(
    @Inject(Engine) private readonly engine: Engine,
    @Inject(TaskRegistry) private readonly registry: TaskRegistry,
    @Inject(TASK_LOCK_SETTINGS) private readonly settings: ModuleSettings,
    @Inject(Reporter) private readonly reporter: Reporter,
  ) {
    this.events = reporter.events;
  }

  /** Gives this instance a task, in place of any with its key. Call it on each instance, at each boot. */
  async register<Run extends TaskRun = TaskRun>(
    key: string,
    work: (run: Run) => unknown,
    options: TaskOptions = {},
  ): Promise<void> {
    const label = `Task ${quote(readKey(key))}`;
    if (typeof work !== 'function') throw invalidOption(`The work of task ${quote(key)}`, work, 'a function');
    const task = declareTask({ label, key, options }, work as Job, this.settings);
    this.reporter.log.warnOfSchedule(label, task.warnings);
    await this.registry.put(task);
  }

  /** Stops this instance from starting the task. A run under way goes on, unless it has `keepRunning`. The task stays in the store. */
  async unregister(key: string): Promise<void> {
    await this.registry.remove(readKey(key));
  }

  /**
   * Stores a task for a `@TaskHandler`, or replaces the one with this key and keeps its pause and history. It runs on
   * any instance that has the handler, and needs no call at boot. To make it part of a transaction, use `inTransaction`.
   * With `ifVersion` it rejects unless the task has that `version`, or for `null` unless the key has no task yet.
   * It rejects with `QUEUE_FULL` while 250,000 commands, or 256 MiB of inputs, wait on this instance.
   */
  schedule(
    key: string,
    options: StoredTaskOptions,
    command?: CommandOptions & { ifVersion?: string | null },
  ): Promise<ScheduleResult> {
    return this.onceDeclared(key, () => this.engine.stored.schedule(key, options, command));
  }

  /**
   * Stores a task that runs once, now or after `delayMs`, and resolves to its key. While a task with the given `key`
   * exists it does nothing, so a request may be repeated. It rejects with `QUEUE_FULL` as `schedule` does.
   */
  enqueue(handler: string, input?: unknown, options?: EnqueueOptions): Promise<{ key: string }> {
    const call = (): Promise<{ key: string }> => this.engine.stored.enqueue(handler, input, options);
    return options?.key === undefined ? call() : this.onceDeclared(options.key, call);
  }

  /**
   * `enqueue`, `schedule` and `unschedule` as part of a transaction on the store's database. Pass the transaction's
   * manager, or with another library a function that sends SQL through it: `(sql) => tx.$executeRawUnsafe(sql)`.
   * The calls reject with `UNSUPPORTED` on Redis.
   */
  inTransaction(transaction: EntityManager | ((sql: string) => unknown)): TransactionTasks {
    return this.engine.inTransaction(transaction);
  }

  /** Deletes a stored task with its retries. A run under way goes on, and the history stays. False if there was none. */
  unschedule(key: string, options?: CommandOptions & { ifVersion?: string }): Promise<boolean> {
    return this.onceDeclared(key, () => this.engine.stored.unschedule(key, options));
  }

  /**
   * Forgets a retired task and its history. Refused while it is held. If another live instance still has it, this warns,
   * or is refused if the task is paused or overridden.
   */
  remove(key: string, options?: CommandOptions): Promise<void> {
    return this.engine.control.remove(key, options);
  }

  /**
   * Starts a task whose row is damaged afresh, and keeps its history. It also discards the key's calls of `inTransaction`
   * that could not be applied. False if there was nothing to do.
   */
  repair(key: string, options?: CommandOptions): Promise<boolean> {
    return this.engine.control.repair(key, options);
  }

  /** The tasks in the store, by key: all of them, or a page of those that pass the filter. */
  list(filter?: TaskFilter): Promise<TaskInfo[]> {
    return this.engine.control.list(filter);
  }

  get(key: string): Promise<TaskInfo | undefined> {
    return this.onceDeclared(key, () => this.engine.control.get(key));
  }

  /** The live instances, by name. One that died is listed until its `leaseMs` has passed. */
  instances(): Promise<InstanceInfo[]> {
    return this.engine.control.cluster.instances();
  }

  /** Each handler that a stored task names or a live instance has, by name. The store looks through all rows for it. */
  handlers(): Promise<HandlerInfo[]> {
    return this.engine.control.cluster.handlers();
  }

  /** Runs and skipped ticks, newest first. `limit` is 50 by default and at most 1000. `before` is a record's id. */
  history(key: string, page?: { limit?: number; before?: string }): Promise<RunRecord[]> {
    return this.onceDeclared(key, () => this.engine.control.history(key, page));
  }

  /** `undefined` until a triggered run has started, and once a record has been pruned. */
  getRun(id: string): Promise<RunRecord | undefined> {
    return this.engine.control.getRun(id);
  }

  /**
   * The record of each attempt at each shard of a run, by index and then oldest first. A run that completes an earlier
   * one also has that one's records of the other shards. Empty for a run with no shards.
   */
  getShards(runId: string): Promise<RunRecord[]> {
    return this.engine.control.records.getShards(runId);
  }

  /** The lines of a run or a shard whose `seq` is above `after`. Empty while there is no record of it. */
  getRunLog(id: string, options?: { after?: number }): Promise<RunLog> {
    return this.engine.control.records.getRunLog(id, options);
  }

  /** Who changed the task in the last year, newest first and paged as `history`. They outlive `remove`. */
  changes(key: string, page?: { limit?: number; before?: string }): Promise<TaskChange[]> {
    return this.engine.control.records.changes(key, page);
  }

  /**
   * Asks for one run on any instance that has the task, as soon as the key is free, even while it is paused.
   * Resolves to `{ id }`, the id that the run will have. With no input, it joins the failed work of its `scheduledAt`, or
   * a one-time task's, and is withdrawn if another attempt at that succeeds first.
   */
  trigger(key: string, request?: TriggerRequest): Promise<{ id: string }> {
    return this.onceDeclared(key, () => this.engine.control.trigger(key, request));
  }

  /**
   * Triggers a run, and resolves to the record of its last attempt, whatever its status. Rejects if the trigger is
   * withdrawn, the task removed or the app shut down. `signal` stops only the wait.
   */
  triggerAndWait(key: string, request?: TriggerRequest & { signal?: AbortSignal }): Promise<RunRecord> {
    return this.onceDeclared(key, () => this.engine.waiting.triggerAndWait(key, request));
  }

  /**
   * Runs the `@TaskHandler` once on each live instance that has it, and resolves to a record for each, whatever its
   * status. One that dies gives `lost`. Rejects if there is none, or the app shuts down. `signal` stops only the wait.
   */
  broadcast(handler: string, input?: unknown, options?: { signal?: AbortSignal }): Promise<RunRecord[]> {
    return this.engine.broadcasts.send(handler, input, options);
  }

  /**
   * Runs failed work again now, with its `scheduledAt` and input, and only its failed shards: the latest, or that of
   * `runId`. It takes the place of a retry that waits. False if there is none, or it has succeeded or is running.
   */
  retry(key: string, options?: CommandOptions & { runId?: string }): Promise<boolean> {
    return this.onceDeclared(key, () => this.engine.control.retries.retry(key, options));
  }

  /** Calls `retry` for each of the handler's failed tasks whose last run ended at `since` or later. Gives their number. */
  retryFailed(options: CommandOptions & { handler: string; since?: Date | string }): Promise<number> {
    return this.engine.control.retries.retryFailed(options);
  }

  /** Nothing starts, except by `trigger` or `retry`, until `resume`. A run under way goes on, unless it has `keepRunning`. */
  pause(key: string, options?: CommandOptions): Promise<void> {
    return this.onceDeclared(key, () => this.engine.control.setPaused(key, true, options));
  }

  /** Ends a pause. Also takes up a schedule that was left ahead by a jump of the store's clock. */
  resume(key: string, options?: CommandOptions): Promise<void> {
    return this.onceDeclared(key, () => this.engine.control.setPaused(key, false, options));
  }

  /**
   * Aborts the current run's signal, and drops what is pending. With `runId` it cancels only that run, whether it is
   * running or pending. False if there was nothing to cancel.
   */
  cancel(key: string, options?: CommandOptions & { runId?: string }): Promise<boolean> {
    return this.onceDeclared(key, () => this.engine.control.cancel(key, options));
  }

  /**
   * Overrides the code's schedule everywhere, across restarts and deploys, until `resetSchedule`. With `ifVersion` it
   * rejects with `VERSION_CONFLICT` unless the task has that `version`, as do `resetSchedule` and `unschedule`.
   */
  reschedule(
    key: string,
    schedule: Schedule,
    options?: CommandOptions & { ifVersion?: string },
  ): Promise<void> {
    return this.onceDeclared(key, () => this.engine.control.reschedule(key, schedule, options));
  }

  resetSchedule(key: string, options?: CommandOptions & { ifVersion?: string }): Promise<void> {
    return this.onceDeclared(key, () => this.engine.control.resetSchedule(key, options));
  }

  /** The next ticks of a schedule: 5 by default, and at most 100. Throws what `reschedule` would refuse. */
  previewSchedule(schedule: Schedule & ScheduleBounds, count?: number): Date[] {
    return this.engine.control.previewSchedule(schedule, count);
  }

  /** What needs attention across the cluster. Never rejects: a store that is down is one of the problems. */
  health(): Promise<TaskHealth> {
    return this.engine.control.health();
  }

  /** After the boot this calls at once, so that arguments are read before the caller can change them. */
  private onceDeclared<T>(key: string, call: () => Promise<T>): Promise<T> {
    return this.registry.declareEarly(key)?.then(call) ?? call();
  }
}
