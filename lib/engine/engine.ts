import { claimCall } from '../core/machine/claim.js';
import type { Notice } from '../core/machine/draft.js';
import { TaskLockError } from '../core/task-lock.error.js';
import type { LockTerms } from '../core/task-options.js';
import { describeBadOverride, toRunRecord } from '../core/task-views.js';
import type { ExclusiveResult, TaskRun } from '../core/task.types.js';
import { quote } from '../core/text.js';
import { invalidOption } from '../core/values.js';
import { Activity } from './activity.js';
import type { Decision } from './batch.js';
import { Batcher } from './batcher.js';
import { Control } from './control.js';
import { Housekeeper } from './housekeeper.js';
import { LeaseKeeper } from './lease-keeper.js';
import { valueOf } from './perform.js';
import { type HostedTask, Roster } from './roster.js';
import { type Job, Run, type RunResult } from './run.js';
import { Runner } from './runner.js';
import { type EngineParts, Runtime } from './runtime.js';
import { Scheduler } from './scheduler.js';
import type { EngineSettings } from './settings.js';
import { StoreTime } from './store-time.js';
import { UnlockedRunner } from './unlocked-runner.js';

/** One instance's side of the protocol. Keys and terms must have been checked, except those for `control`. */
export class Engine {
  readonly settings: EngineSettings;
  readonly control: Control;
  readonly unlocked: UnlockedRunner;
  private readonly runtime: Runtime;
  private readonly storeTime: StoreTime;
  private readonly batcher: Batcher;
  private readonly activity: Activity;
  private readonly runner: Runner;
  private readonly roster: Roster;
  private readonly scheduler: Scheduler;
  private readonly housekeeper: Housekeeper;
  private readonly openTasks = new WeakMap<TaskRun, (error: unknown) => Promise<unknown>>();
  private draining?: Promise<unknown>;
  private closing?: Promise<void>;

  /** Direct calls and control work at once. Nothing is scheduled before `start`. */
  constructor(parts: EngineParts) {
    const runtime = (this.runtime = new Runtime(parts));
    const storeTime = (this.storeTime = new StoreTime(parts.clock));
    const batcher = (this.batcher = new Batcher(runtime, (key, decision) => this.onDecision(key, decision)));
    const keeper = new LeaseKeeper(runtime);
    this.settings = parts.settings;
    this.activity = new Activity(runtime);
    this.runner = new Runner(runtime, batcher, keeper, this.activity);
    this.roster = new Roster(runtime, batcher);
    this.scheduler = new Scheduler({
      runtime,
      storeTime,
      batcher,
      keeper,
      roster: this.roster,
      runner: this.runner,
    });
    this.housekeeper = new Housekeeper(runtime, (key) => this.scheduler.tidy(key));
    this.control = new Control(runtime, batcher, this.housekeeper);
    this.unlocked = new UnlockedRunner(runtime, this.activity);
  }

  start(): void {
    this.scheduler.start();
    this.housekeeper.start();
  }

  /** Declares the task, in place of any with its key, and starts its ticks, triggers and retries from now on. */
  host(task: HostedTask): Promise<void> {
    return this.roster.host(task);
  }

  /** A run that has started goes on. */
  unhost(key: string): Promise<void> {
    return this.roster.unhost(key);
  }

  async runExclusive<T>(key: string, job: Job<T>, terms: LockTerms): Promise<ExclusiveResult<T>> {
    const enclosing = Run.around().find((run) => run.owner === this.runtime && run.view.key === key);
    if (enclosing) return { ran: true, value: await enclosing.join(job) };
    const result = await this.call(key, job, terms);
    return typeof result === 'string'
      ? { ran: false, reason: result }
      : { ran: true, value: valueOf<T>(result) };
  }

  /** The same run path, with a job that lasts until `endTask`. */
  startTask(key: string, terms: LockTerms): Promise<TaskRun | undefined> {
    return new Promise((resolveStart, rejectStart) => {
      const job = (run: TaskRun): Promise<void> =>
        new Promise((resolve, reject) => {
          this.openTasks.set(run, (error) => {
            if (error === undefined) resolve();
            else reject(error);
            return released;
          });
          resolveStart(run);
        });
      const released = this.call(key, job, terms).then(() => resolveStart(undefined), rejectStart);
    });
  }

  /** Does nothing the second time. */
  async endTask(run: TaskRun, error?: unknown): Promise<void> {
    const end = this.openTasks.get(run);
    if (!end) throw invalidOption('The run given to endTask', run, 'one that startTask returned in this app');
    await end(error);
  }

  /** Stops claiming ticks, and waits for the runs under way. Direct calls still work until `close`. */
  async drain(): Promise<void> {
    this.scheduler.stopClaiming();
    this.unlocked.stopTicking();
    await (this.draining ??= Promise.all([this.activity.drain(), this.roster.leave()]));
  }

  /** Drains whatever is left, and closes the store's connection. */
  close(): Promise<void> {
    return (this.closing ??= this.drain().then(async () => {
      await this.activity.drain();
      await Promise.all([this.scheduler.stop(), this.housekeeper.stop()]);
      this.activity.giveUpAll();
      this.runtime.close();
      this.batcher.refuseWaiting();
      await this.runtime.store.close();
    }));
  }

  private async call(key: string, job: Job, terms: LockTerms): Promise<RunResult | 'held' | 'paused'> {
    // The row can be pruned or removed between its creation and the claim.
    for (let tries = 0; tries < 3; tries++) {
      const result = await this.runner.attempt<'held' | 'paused'>({
        key,
        terms,
        job,
        direct: true,
        claim: claimCall,
      });
      if (result !== 'missing' && result !== 'busy') return result;
    }
    throw new TaskLockError('STORE_UNAVAILABLE', `The row of task ${quote(key)} keeps being deleted.`);
  }

  private onDecision(key: string, decision: Decision): void {
    this.storeTime.observe(decision.now, decision.sentAt);
    this.scheduler.observe(key, decision);
    for (const notice of decision.notices) this.onNotice(key, notice);
  }

  private onNotice(key: string, notice: Notice): void {
    switch (notice.type) {
      case 'reaped':
        return this.runner.reportReaped(notice.claimId, notice);
      case 'skipped':
        return this.runtime.emit({
          type: 'skipped',
          key,
          record: toRunRecord(notice.record),
          ticks: notice.ticks,
        });
      case 'overdue':
        return this.runtime.emit({ type: 'overdue', key });
      case 'bad-override':
        return this.runtime.hooks.warn(`Task ${quote(key)} ${describeBadOverride(notice.problem)}`);
      case 'trim':
        return this.housekeeper.trimSoon(key);
      case 'removed':
        return void this.roster.forget(key);
      case 'undeclared':
        return this.roster.declareAgain(key);
    }
  }
}
