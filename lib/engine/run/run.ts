import { setMaxListeners } from 'node:events';
import type { Outcome } from '../../core/machine/records.js';
import { MAX_CHECKPOINT_KIB, toJson } from '../../core/options/json.js';
import { TaskLockError, type TaskLockErrorCode } from '../../core/task-lock.error.js';
import type { RunProgress } from '../../core/row/entries.js';
import type { ItemCounts, RunLogLevel } from '../../core/run.types.js';
import { quote } from '../../core/text.js';
import { findTransaction, type OpenTransaction } from './open-transactions.js';
import { runContext, type RunScope } from './run-context.js';
import { RunNotes } from './run-notes.js';
import type { RunPools } from './run-pools.js';
import type { TaskRun } from './task-run.js';

export type Job<T = unknown> = (run: TaskRun) => T | Promise<T>;
export type RunFacts = Omit<
  TaskRun,
  'shard' | 'signal' | 'stopping' | 'checkpoint' | 'transaction' | 'fenced' | 'progress' | 'log' | 'setResult'
> &
  Partial<Pick<TaskRun, 'shard'>>;

const ALL_THE_WORK = Object.freeze({ index: 0, count: 1 });

const TAKE_SIGNAL = Symbol('take signal');

/**
 * All runs share this getter. V8 allocates one that is written in an object literal in its old generation, where it would
 * keep the run, and all that this refers to, alive until the next full collection.
 */
const SIGNAL: PropertyDescriptor = {
  enumerable: true,
  configurable: true,
  get(this: { [TAKE_SIGNAL](): AbortSignal }) {
    return this[TAKE_SIGNAL]();
  },
};

const TAKE_STOPPING = Symbol('take stopping');

/** It is not enumerable, so that code which only logs or copies its run is not taken to stop at a shutdown. */
const STOPPING: PropertyDescriptor = {
  configurable: true,
  get(this: { [TAKE_STOPPING](): AbortSignal }) {
    return this[TAKE_STOPPING]();
  },
};

/** What a run needs from its lock. */
export interface RunGuard {
  /** Stops the run if its time is up, even if no timer has had the chance to say so. */
  check(): void;
  transaction: TaskRun['transaction'];
  fenced: TaskRun['fenced'];
  /** Says whether a later attempt could get it. `transaction` is one of the run's own, if given. */
  checkpoint(json: string, transaction?: unknown): Promise<boolean>;
}

export interface RunResult {
  status: Outcome['status'];
  items?: ItemCounts;
  /** What the job returned, or `undefined` if there is a `failure`. */
  value: unknown;
  /** What the job threw, which can itself be `undefined`. */
  failure?: { error: unknown };
  /** Why the job was stopped, if it could know. */
  stoppedBy?: TaskLockError;
}

const STOPPED_STATUS: Partial<Record<TaskLockErrorCode, Outcome['status']>> = {
  TIMED_OUT: 'timed-out',
  CANCELLED: 'cancelled',
  SHUTTING_DOWN: 'interrupted',
};

/** One execution of a job, from its start until it and all the work that it handed out have settled. */
export class Run implements RunScope {
  readonly view: TaskRun;
  readonly items: ItemCounts = { succeeded: 0, failed: 0 };
  ended = false;
  /** The live runs inside which this one was started, innermost first. */
  enclosing: Run[] = [];
  /** Set by the engine before the job starts. */
  pools?: RunPools;
  /** Set by the engine for a run of a stored task. */
  handler?: string;
  readonly notes: RunNotes;
  private reason?: TaskLockError;
  /**
   * Whether the job has taken its signal, or been given a reason to stop. If so, it may have returned early after a
   * stop, so its return does not prove that it finished its work.
   */
  private mayKnow = false;
  private controller?: AbortController;
  /** Why `stopping` has aborted: the start of a shutdown, or else `reason`. */
  private stoppingReason?: TaskLockError;
  /** As `mayKnow`, for `stopping`. */
  private mayKnowOfStopping = false;
  private stoppingController?: AbortController;
  private hasCheckpoint: boolean;
  private transactions?: Set<OpenTransaction>;
  private stopListeners?: Set<() => void>;
  private unseenFailures?: Set<{ error: unknown }>;
  private openWork = 0;
  private onIdle?: () => void;

  /** @param owner Tells the runs of two apps in one process apart. */
  constructor(
    facts: RunFacts,
    private readonly guard: RunGuard,
    readonly owner?: object,
  ) {
    this.notes = new RunNotes(facts.key);
    this.hasCheckpoint = facts.lastCheckpoint !== undefined;
    const methods: Omit<TaskRun, keyof RunFacts | 'signal' | 'stopping'> = {
      transaction: (work) =>
        this.transact({ manager: null }, (open) =>
          guard.transaction((manager) => work((open.manager = manager))),
        ),
      fenced: (work) => this.transact({}, () => guard.fenced(work)),
      checkpoint: (value, transaction) => this.include(() => this.checkpoint(value, transaction)),
      progress: (done, total) => this.notes.setProgress(done, total),
      log: (message) => this.addLine('log', message),
      setResult: (result) => this.setResult(result),
    };
    const view = Object.assign({}, facts, { shard: facts.shard ?? ALL_THE_WORK }, methods);
    Object.defineProperty(view, TAKE_SIGNAL, { value: () => this.takeSignal() });
    Object.defineProperty(view, TAKE_STOPPING, { value: () => this.takeStopping() });
    Object.defineProperty(view, 'stopping', STOPPING);
    this.view = Object.defineProperty(view, 'signal', SIGNAL) as TaskRun;
  }

  /** The live runs that the calling code belongs to, innermost first. */
  static around(): Run[] {
    const current = runContext.getStore() as Partial<Run> | undefined;
    return current?.enclosing ? [current as Run, ...current.enclosing].filter((run) => !run.ended) : [];
  }

  get progressSoFar(): RunProgress {
    const { items } = this;
    return {
      progress: this.notes.progress,
      items: items.succeeded + items.failed > 0 ? { ...items } : undefined,
    };
  }

  addLine(level: RunLogLevel, message: unknown): void {
    if (!this.ended) this.notes.addLine(level, message);
  }

  /** Never rejects. */
  async execute(job: Job): Promise<RunResult> {
    this.enclosing = Run.around();
    let value: unknown;
    let failure: RunResult['failure'];
    try {
      value = await this.call(job);
    } catch (error) {
      failure = { error };
    }
    while (this.openWork > 0) await new Promise<void>((resolve) => (this.onIdle = resolve));
    this.ended = true;
    this.pools?.onEnd();
    this.enclosing = this.enclosing.filter((run) => !run.ended);

    failure ??= this.unseenFailures?.values().next().value;
    const stoppedBy = this.mayKnowOfStopping
      ? (this.reason ?? this.stoppingReason)
      : this.mayKnow
        ? this.reason
        : undefined;
    return {
      status: stoppedBy ? (STOPPED_STATUS[stoppedBy.code] ?? 'lost') : failure ? 'failed' : 'succeeded',
      items: this.progressSoFar.items,
      value: failure ? undefined : value,
      failure,
      stoppedBy,
    };
  }

  /** Runs a nested call on the same key as part of this run. */
  async join<T>(job: Job<T>): Promise<T> {
    const reason = this.stopReason();
    if (reason) throw reason;
    return this.include(() => this.call(job));
  }

  /** Tells the job to stop. The first reason stands. */
  stop(reason: TaskLockError): void {
    if (this.reason) return;
    this.reason = this.pools?.explain(reason) ?? reason;
    if (!this.ended) this.pools?.onStop();
    this.controller?.abort(this.reason);
    for (const listener of this.stopListeners ?? []) listener();
    this.beginStopping(this.reason);
  }

  /** Aborts `stopping` alone. The first reason stands. */
  beginStopping(reason: TaskLockError): void {
    this.stoppingReason ??= reason;
    this.stoppingController?.abort(this.stoppingReason);
  }

  earlyStopReason(): TaskLockError | undefined {
    if (!this.hasCheckpoint || !this.stoppingReason) return undefined;
    this.mayKnowOfStopping = true;
    return this.stoppingReason;
  }

  onStopping(listener: () => void): () => void {
    const signal = this.stoppingSignal();
    signal.addEventListener('abort', listener);
    return () => signal.removeEventListener('abort', listener);
  }

  stopReason(): TaskLockError | undefined {
    this.guard.check();
    if (this.reason) this.mayKnow = true;
    return this.reason;
  }

  onStop(listener: () => void): () => void {
    const listeners = (this.stopListeners ??= new Set());
    listeners.add(listener);
    return () => void listeners.delete(listener);
  }

  keepOpen(): () => void {
    let open = true;
    this.openWork++;
    return () => {
      if (open && --this.openWork === 0) this.onIdle?.();
      open = false;
    };
  }

  fail(error: unknown): () => void {
    const failures = (this.unseenFailures ??= new Set());
    const failure = { error };
    failures.add(failure);
    return () => void failures.delete(failure);
  }

  private setResult(result: unknown): void {
    if (this.ended) {
      throw new TaskLockError(
        'NO_RUN',
        `setResult() was called after the run of task ${quote(this.view.key)} had ended. Await the work that calls it.`,
      );
    }
    this.notes.setResult(result);
  }

  private async checkpoint(value: unknown, given: unknown): Promise<void> {
    const json = toJson('checkpoint', value, MAX_CHECKPOINT_KIB);
    const open =
      given === undefined ? undefined : findTransaction(this.view.key, this.transactions ?? [], given);
    const isKept = await this.guard.checkpoint(json, given);
    if (open) open.hasCheckpoint = isKept;
    else this.hasCheckpoint ||= isKept;
  }

  private transact<T>(open: OpenTransaction, work: (open: OpenTransaction) => Promise<T>): Promise<T> {
    const transactions = (this.transactions ??= new Set());
    transactions.add(open);
    return this.include(async () => {
      try {
        const result = await work(open);
        if (open.hasCheckpoint) this.hasCheckpoint = true;
        return result;
      } finally {
        transactions.delete(open);
      }
    });
  }

  private async call<T>(job: Job<T>): Promise<T> {
    const value = await runContext.run(this, job, this.view);
    if (!isObservable(value)) return value;
    throw new TaskLockError(
      'UNSUPPORTED',
      `The job of task ${quote(this.view.key)} returned an Observable, whose work would start after the lock is ` +
        'released. Return lastValueFrom(observable) instead.',
    );
  }

  private async include<T>(work: () => Promise<T>): Promise<T> {
    const done = this.keepOpen();
    try {
      return await work();
    } finally {
      done();
    }
  }

  /** Made on demand: an AbortController costs more than the rest of a run. */
  private takeSignal(): AbortSignal {
    this.mayKnow = true;
    this.guard.check();
    return (this.controller ??= newController(this.reason)).signal;
  }

  private takeStopping(): AbortSignal {
    this.mayKnowOfStopping = true;
    this.guard.check();
    return this.stoppingSignal();
  }

  private stoppingSignal(): AbortSignal {
    return (this.stoppingController ??= newController(this.stoppingReason)).signal;
  }
}

function newController(reason: TaskLockError | undefined): AbortController {
  const controller = new AbortController();
  // Every item in flight may listen.
  setMaxListeners(0, controller.signal);
  if (reason) controller.abort(reason);
  return controller;
}

/** What a direct caller gets. */
export function valueOf<T>({ value, failure }: RunResult): T {
  if (failure) throw failure.error;
  return value as T;
}

export function isObservable(value: unknown): boolean {
  const candidate = value as { subscribe?: unknown; pipe?: unknown } | null | undefined;
  return typeof candidate?.subscribe === 'function' && typeof candidate.pipe === 'function';
}
