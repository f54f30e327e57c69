import { AsyncResource } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import type { CancelTimer, Clock, TimerKind } from '../../core/clock.js';
import type { Actor } from '../../core/machine/draft.js';
import { isTaskLockError, OneTaskError, TaskLockError } from '../../core/task-lock.error.js';
import { StoreClock } from '../../core/store/store-clock.js';
import type { StoreConnection } from '../../core/store/task-store.js';
import type { FailureInfo, RunRecord } from '../../core/run.types.js';
import type { TaskEvent } from '../../core/task.types.js';
import { toRunError } from '../../core/text.js';
import type { RunResult } from '../run/run.js';
import type { TaskRun } from '../run/task-run.js';
import type { EngineSettings } from './settings.js';

/** The engine's only source of randomness, so that the simulation can seed it. */
export interface Random {
  /** ASCII, at most 40 characters, and never the same twice in the cluster. */
  newId(): string;
  /** From 0 up to 1. */
  fraction(): number;
}

/** 80 random bits. A row has several ids, and is written at each claim and release. */
function newId(): string {
  const uuid = randomUUID();
  return uuid.slice(0, 8) + uuid.slice(-12);
}

const systemRandom: Random = { newId, fraction: Math.random };

/** What the engine tells the app. */
export interface EngineHooks {
  /**
   * `direct` is true for a run of a direct call, whose error also reaches the caller. `handler` is set for a stored
   * task.
   */
  onEvent(event: TaskEvent, direct: boolean, handler?: string): void;
  warn(message: string): void;
  /** The store works again, after the `store-error` events since the last call. */
  onRecovery?(message: string): void;
  /** The app's own code, which may throw or hang. */
  onFailure?(record: RunRecord, info: FailureInfo): unknown;
  /** Wraps each job and its pooled work, for tracing. `proceed` never rejects, and must be called once. */
  around?(run: TaskRun, proceed: () => Promise<RunResult>): Promise<RunResult>;
}

export interface EngineParts {
  store: StoreConnection;
  settings: EngineSettings;
  clock: Clock;
  hooks: EngineHooks;
  random?: Random;
}

/** What every part of one engine shares. */
export class Runtime {
  readonly store: StoreConnection;
  readonly settings: EngineSettings;
  readonly clock: Clock;
  readonly hooks: EngineHooks;
  readonly random: Random;
  readonly actor: Actor;
  /**
   * Our estimate of the store's clock. Timers for ticks go by it, so that a host whose own clock is wrong is still on
   * time.
   */
  readonly storeClock: StoreClock;
  /** The store's failures since it was last known to work. */
  failures?: { count: number; firstAt: number; lastAt: number; lastError: TaskLockError };
  private readonly root = new AsyncResource('TaskLockEngine');
  private readonly timers = new Set<CancelTimer>();
  private isClosed = false;

  constructor({ store, settings, clock, hooks, random = systemRandom }: EngineParts) {
    this.store = store;
    this.settings = settings;
    this.clock = clock;
    this.hooks = hooks;
    this.random = random;
    const { instanceId, keepMs, maxRecordsPerTask, keepsInputs } = settings;
    this.storeClock = new StoreClock(() => clock.monotonic());
    this.actor = {
      bootId: random.newId(),
      instanceId,
      leaseMs: settings.leaseMs,
      keepMs,
      maxRuns: maxRecordsPerTask,
      keepsInputs,
      newId: () => random.newId(),
    };
  }

  get closed(): boolean {
    return this.isClosed;
  }

  /** Leaves the caller's async context, so that no request's transaction, trace or run leaks into our loops. */
  detached<T>(callback: () => T): T {
    return this.root.runInAsyncScope(callback);
  }

  /** The callback runs outside the caller's async context, and never after `close`. */
  setTimer(delayMs: number, callback: () => void, kind?: TimerKind): CancelTimer {
    if (this.isClosed) return () => {};
    const fire = (): void => {
      this.timers.delete(cancel);
      this.detached(callback);
    };
    const cancel = this.clock.setTimer(delayMs, fire, kind);
    this.timers.add(cancel);
    return () => {
      if (this.timers.delete(cancel)) cancel();
    };
  }

  emit(event: TaskEvent, direct = false, handler?: string): void {
    try {
      this.hooks.onEvent(event, direct, handler);
    } catch (error) {
      this.hooks.warn(`A listener for task events threw: ${JSON.stringify(toRunError(error).message)}`);
    }
  }

  reportStoreError(cause: unknown): TaskLockError {
    const error = isTaskLockError(cause)
      ? cause
      : new TaskLockError('STORE_UNAVAILABLE', `The task store failed: ${toRunError(cause).message}`, {
          cause,
        });
    const lastAt = this.clock.monotonic();
    const { count = 0, firstAt = lastAt } = this.failures ?? {};
    if (!(error instanceof OneTaskError))
      this.failures = { count: count + 1, firstAt, lastAt, lastError: error };
    if (!this.isClosed) this.emit({ type: 'store-error', error });
    return error;
  }

  close(): void {
    this.isClosed = true;
    for (const cancel of this.timers) cancel();
    this.timers.clear();
  }
}

export function closedError(): TaskLockError {
  return new TaskLockError('SHUTTING_DOWN', 'The app has shut down, so the task store is closed.');
}
