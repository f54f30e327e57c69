import type { Draft } from '../../core/machine/draft.js';
import type { Grant } from '../../core/machine/leases/claim.js';
import {
  abandon,
  type Ending,
  release,
  reportInterruption,
  reportTimeout,
} from '../../core/machine/leases/lease.js';
import { finishedRecord, type Outcome, runningRecord } from '../../core/machine/records.js';
import { OneTaskError, type TaskLockError } from '../../core/task-lock.error.js';
import type { LockTerms } from '../../core/options/task-options.js';
import type { Entry } from '../../core/row/entries.js';
import type { Holder } from '../../core/row/task-row.js';
import { toRunRecord } from '../../core/views/task-views.js';
import { quote } from '../../core/text.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Request } from '../store/batch.js';
import type { Batcher } from '../store/batcher.js';
import type { Submit } from '../store/request-queue.js';
import type { ActiveRuns, ActiveRun } from './active-runs.js';
import type { LeaseKeeper } from './lease-keeper.js';
import { Lease } from './lease.js';
import { LogWriter } from './log-writer.js';
import type { OpenLog } from './open-log.js';
import { perform } from './perform.js';
import { readCheckpoint } from './run-checkpoints.js';
import type { Job, RunResult } from './run.js';
import { UnreportedRuns } from './unreported-runs.js';

/**
 * A release that the store did not take is tried for this long, so that the true outcome is still recorded. A success is
 * tried until shutdown, since its work would otherwise be run again.
 */
const KEEP_RELEASING_MS = 10 * 60_000;

export interface Attempt<Refusal> {
  key: string;
  terms: LockTerms;
  job: Job;
  direct: boolean;
  /** The job only waits for its caller to end it, which may never happen. */
  openEnded?: boolean;
  claim(draft: Draft, claimId: string, terms: LockTerms): Grant | Refusal;
  /** For a row that a change has already found due. */
  submit?: Submit;
  /** The job is about to start. */
  onStart?(): void;
  /** The run no longer holds the key, although its job may go on. */
  onLeaseOver?(): void;
}

/** The one path of every locked run: claim, run while renewing, release. */
export class Runner {
  private readonly unreported = new UnreportedRuns();
  private readonly logs: LogWriter;

  constructor(
    private readonly runtime: Runtime,
    private readonly batcher: Batcher,
    private readonly keeper: LeaseKeeper,
    private readonly activeRuns: ActiveRuns,
  ) {
    this.logs = new LogWriter(runtime);
  }

  /** Rejects only if the job did not start. */
  async attempt<Refusal extends string | undefined>(
    attempt: Attempt<Refusal>,
  ): Promise<RunResult | Refusal | 'missing' | 'busy'> {
    const active = this.activeRuns.add({});
    const { key, terms, direct } = attempt;
    const claimId = this.runtime.random.newId();
    let offered: Holder | undefined;
    let pauseMs = 0;
    let givingBack: Promise<void> | undefined;
    const step = (draft: Draft): Grant | Refusal => {
      const answer = attempt.claim(draft, claimId, terms);
      if (typeof answer === 'object') offered = answer.holder;
      return answer;
    };
    try {
      const request = { key, step, create: direct, yieldIfBusy: !direct };
      const reply = await (attempt.submit?.(request) ?? this.batcher.submit(request));
      if (typeof reply === 'string') return reply;
      const { answer, now, sentAt } = reply;
      if (typeof answer !== 'object') return answer;
      // If the checkpoint cannot be read, the work must not be claimed and given back without a pause.
      if (answer.checkpointId) pauseMs = this.runtime.settings.deadlineMs;
      const checkpoint = answer.checkpointId && (await readCheckpoint(this.runtime, answer));
      pauseMs = 0;
      const granted = { answer, now, sentAt };
      const lease = new Lease(this.runtime, this.batcher, key, answer.terms ?? terms, granted, checkpoint);
      if (lease.isHeld && !active.interruption && !this.runtime.closed)
        return await this.hold(lease, attempt, active);
      lease.end();
      throw active.interruption ?? this.runtime.reportStoreError(answeredTooLate(key, lease.terms));
    } catch (error) {
      // The claim may have landed. Giving it back frees the key and keeps the tick.
      const granted = offered;
      if (granted)
        givingBack = this.submitWithRetry({ key, step: (draft) => abandon(draft, granted, pauseMs) });
      throw error;
    } finally {
      // Shutdown waits until the claim has been given back, but the caller need not.
      if (givingBack) void givingBack.then(() => this.activeRuns.delete(active));
      else this.activeRuns.delete(active);
    }
  }

  /** Emits `finished` for a run that the store has ended, unless it is ours and about to report for itself. */
  reportReaped(claimId: string, ending: Ending, handler?: string): void {
    if (this.unreported.hasEnded(claimId)) return;
    this.unreported.delete(claimId);
    this.emitFinished(ending, false, handler);
  }

  private async hold(lease: Lease, attempt: Attempt<unknown>, active: ActiveRun): Promise<RunResult> {
    const { key, run, holder } = lease;
    const onOver = (loss?: TaskLockError): void => {
      this.keeper.delete(lease);
      attempt.onLeaseOver?.();
      if (!loss || run.ended) return;
      if (loss.code === 'TIMED_OUT' && !holder.shard) this.report(lease, reportTimeout);
      if (active.interruption) return;
      this.unreported.holdWeakly(holder.claimId, run);
      if (attempt.openEnded) this.activeRuns.delete(active);
      else this.activeRuns.markStopped(active);
      this.runtime.hooks.warn(loss.message);
    };
    // V8 puts a function literal that is assigned to a property in its old generation, where it would keep the whole run
    // alive until the next full collection. That costs a backlog a tenth more CPU time.
    const openLog = (): OpenLog | undefined => this.logs.open(key, holder);
    const onInterrupt = (): unknown => lease.isHeld && this.report(lease, reportInterruption);
    const giveUp = (): void => lease.end();
    lease.onOver = onOver;
    run.notes.openLog = openLog;
    Object.assign(active, { run, onInterrupt, giveUp });
    if (this.activeRuns.stopping) run.beginStopping(this.activeRuns.stopping);
    this.keeper.add(lease);
    this.unreported.add(holder.claimId, run);
    attempt.onStart?.();
    this.runtime.emit(
      { type: 'started', key, record: toRunRecord(runningRecord(key, holder)) },
      attempt.direct,
      holder.handler,
    );

    const { result, outcome } = await perform(this.runtime, run, attempt.job);
    // An open-ended run was taken off the list if it lost its lease. It has now ended after all, so shutdown must wait
    // for its release.
    if (attempt.openEnded) this.activeRuns.add(active);
    // A job that blocked the event loop can end before any timer has noticed that its lease did.
    const late = lease.findLoss();
    if (late) this.runtime.hooks.warn(late.message);
    outcome.input = lease.input;
    outcome.mayHaveCheckpoint = lease.checkpoints?.wasInTransaction;
    outcome.cancelRequested = lease.holder.cancel && true;
    outcome.outlivedLease = Math.floor(this.runtime.storeClock.now()) > lease.holder.leaseUntil || undefined;
    // A write of its log may be slow, so the lease is renewed until that has ended.
    const lastLines = run.notes.log ? await this.logs.close(run.notes.log) : [];
    lease.end();
    const ending = await this.release(key, holder, outcome, lastLines);
    if (this.unreported.delete(holder.claimId)) this.emitFinished(ending, attempt.direct, holder.handler);
    return result;
  }

  /** Tells the store why a run whose job goes on was aborted. */
  private report({ key, holder, run }: Lease, note: (draft: Draft, holder: Holder) => void): void {
    // If the job has ended by the time this is sent, its release records the outcome.
    void this.submitWithRetry({
      key,
      step: (draft) => (run.ended ? undefined : note(draft, holder)),
    });
  }

  private async release(key: string, holder: Holder, outcome: Outcome, lastLines: Entry[]): Promise<Ending> {
    const hasSucceeded = outcome.status === 'succeeded';
    const request: Request<Ending> = {
      key,
      step: (draft) => {
        // The last lines go in the release's commit, so that a record which shows the run's end has its whole log.
        draft.entries.push(...lastLines);
        return release(draft, holder, outcome);
      },
      // Only a success may be released with an estimated time, because the delay before a retry must count from the
      // store's own.
      release: hasSucceeded && !holder.shard,
      mayLinger: holder.origin !== 'call',
    };
    const ending = await this.submitWithRetry(
      request,
      hasSucceeded && holder.origin !== 'call' ? Infinity : undefined,
    );
    return ending ?? { record: finishedRecord(key, holder, outcome), willRetry: false };
  }

  /** Resolves after the first try, and goes on in the background if that failed. Never rejects. */
  private async submitWithRetry<Answer>(
    request: Request<Answer>,
    until = this.runtime.clock.monotonic() + KEEP_RELEASING_MS,
  ): Promise<Answer | undefined> {
    const { clock, settings } = this.runtime;
    try {
      const reply = await this.batcher.submit({ urgent: true, ...request });
      return typeof reply === 'object' ? reply.answer : undefined;
    } catch {
      // The batcher has reported the error.
      const pauseMs = Math.min(settings.pollMs, settings.deadlineMs);
      if (clock.monotonic() < until)
        this.runtime.setTimer(pauseMs, () => void this.submitWithRetry(request, until));
      return undefined;
    }
  }

  private emitFinished({ record, willRetry }: Ending, direct: boolean, handler?: string): void {
    const view = toRunRecord(record);
    this.runtime.emit({ type: 'finished', key: view.key, record: view, willRetry }, direct, handler);
  }
}

function answeredTooLate(key: string, { leaseMs, timeoutMs }: LockTerms): TaskLockError {
  const [option, ms] = timeoutMs < leaseMs ? ['timeoutMs', timeoutMs] : ['leaseMs', leaseMs];
  return new OneTaskError(
    `Task ${quote(key)} was not started: the store's answer took longer than its ${option} of ${ms} ms.`,
  );
}
