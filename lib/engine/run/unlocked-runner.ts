import { recordId } from '../../core/machine/draft.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import type { StoredRecord } from '../../core/row/entries.js';
import { toDate, toRunRecord } from '../../core/views/task-views.js';
import type { RunRecord } from '../../core/run.types.js';
import { quote } from '../../core/text.js';
import { nextTick, ticksThrough } from '../../core/schedule/ticks.js';
import { closedError, type Runtime } from '../runtime/runtime.js';
import type { ActiveRuns } from './active-runs.js';
import type { DeclaredTask } from './declared-task.js';
import type { FailureHook } from '../failures/failure-hook.js';
import { timedOut } from './lease.js';
import { perform } from './perform.js';
import { type Job, Run, type RunGuard, type RunResult } from './run.js';

/** The guard of a run that holds no lock. It refuses fenced transactions. */
export function noLock(key: string): RunGuard {
  const refuse = (method: string, advice: string) => (): Promise<never> => {
    const message = `This run of task ${quote(key)} holds no lock, so ${method} has nothing to check. ${advice}`;
    return Promise.reject(new TaskLockError('UNSUPPORTED', message));
  };
  return {
    check: () => {},
    transaction: refuse('run.transaction', 'Use the DataSource.'),
    fenced: refuse('run.fenced', 'Run the transaction without it.'),
    checkpoint: refuse('run.checkpoint', 'No later attempt could go on from it.'),
  };
}

/** Runs jobs that every instance runs for itself: no lock, no row and no history, by this host's clock. */
export class UnlockedRunner {
  private ticking = true;
  private readonly failuresInARow = new Map<string, number>();

  constructor(
    private readonly runtime: Runtime,
    private readonly activeRuns: ActiveRuns,
    private readonly failureHook: FailureHook,
  ) {}

  /** A direct call has no `scheduledAt`. */
  async run(key: string, timeoutMs: number, job: Job, scheduledAt?: number): Promise<RunResult> {
    const { runtime } = this;
    if (runtime.closed) throw closedError();
    const startedAt = Math.floor(runtime.clock.now());
    const id = recordId(startedAt * 1000, runtime.random.newId());
    const run = new Run(
      { key, id, attempt: 1, scheduledAt: toDate(scheduledAt), fencingToken: 0 },
      noLock(key),
    );
    const active = this.activeRuns.add({ run });
    if (this.activeRuns.stopping) run.beginStopping(this.activeRuns.stopping);
    const cancelTimeout = runtime.setTimer(timeoutMs, () => {
      run.stop(timedOut(key, timeoutMs));
      this.activeRuns.markStopped(active);
    });
    const { instanceId } = runtime.settings;
    const record: StoredRecord = {
      id,
      key,
      sequence: 0,
      status: 'running',
      scheduledAt,
      startedAt,
      attempt: 1,
      instanceId,
      origin: scheduledAt === undefined ? 'call' : 'tick',
    };
    const direct = scheduledAt === undefined;
    runtime.emit({ type: 'started', key, record: toRunRecord(record) }, direct);

    const { result, outcome } = await perform(runtime, run, job);
    cancelTimeout();
    const finished = toRunRecord({ ...record, ...outcome, finishedAt: startedAt + outcome.elapsedMs });
    runtime.emit({ type: 'finished', key, record: finished, willRetry: false }, direct);
    this.noteEnd(finished);
    this.activeRuns.delete(active);
    return result;
  }

  /** Runs the job at each tick that does not find it still running. The drain ends the ticks. */
  repeat({ key, job, terms, declaration: { schedule } }: DeclaredTask): void {
    if (!schedule) return;
    const { runtime } = this;
    let running = false;
    const waitFor = (tick: number | undefined): void => {
      if (tick !== undefined) runtime.setTimer(tick - runtime.clock.now(), () => onTimer(tick));
    };
    const onTimer = (first: number): void => {
      if (!this.ticking) return;
      const { newest, next } = ticksThrough(schedule, first, runtime.clock.now(), 1);
      waitFor(next);
      if (running || newest.length === 0) return;
      running = true;
      void this.run(key, terms.timeoutMs, job, newest[0]).finally(() => (running = false));
    };
    waitFor(nextTick(schedule, runtime.clock.now()));
  }

  stopTicking(): void {
    this.ticking = false;
  }

  private noteEnd(record: RunRecord): void {
    const { key, status, origin } = record;
    if (status === 'succeeded') this.failuresInARow.delete(key);
    if (status === 'succeeded' || origin === 'call') return;
    const failuresInARow = (this.failuresInARow.get(key) ?? 0) + 1;
    this.failuresInARow.set(key, failuresInARow);
    void this.failureHook.call(record, { failuresInARow });
  }
}
