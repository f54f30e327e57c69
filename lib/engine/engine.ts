import { claimCall } from '../core/machine/leases/claim.js';
import type { CallTerms, LockTerms } from '../core/options/task-options.js';
import type { ExclusiveResult, TransactionTasks } from '../core/task.types.js';
import { invalidOption } from '../core/options/values.js';
import { Broadcasts } from './control/broadcasts.js';
import { CommandGate } from './control/command-gate.js';
import { Control } from './control/control.js';
import { StoredTasks } from './control/stored-tasks.js';
import { TaskReader } from './control/task-reader.js';
import { transactionTasks } from './control/transaction-tasks.js';
import { Waiting } from './control/waiting.js';
import { type DecisionListeners, onDecision } from './decisions.js';
import { ActiveRuns } from './run/active-runs.js';
import type { DeclaredHandler, DeclaredTask } from './run/declared-task.js';
import { FailureHook } from './failures/failure-hook.js';
import { StoredFailures } from './failures/stored-failures.js';
import { Owners } from './store/owners.js';
import { KeptRuns } from './run/kept-runs.js';
import { LeaseKeeper } from './run/lease-keeper.js';
import { type Job, Run, type RunResult, valueOf } from './run/run.js';
import { Runner } from './run/runner.js';
import type { TaskRun } from './run/task-run.js';
import { UnlockedRunner } from './run/unlocked-runner.js';
import { type EngineParts, Runtime } from './runtime/runtime.js';
import type { EngineSettings } from './runtime/settings.js';
import { Followers } from './scheduling/followers.js';
import { Housekeeper } from './scheduling/housekeeper.js';
import { Membership } from './scheduling/membership.js';
import { RowAudit } from './scheduling/row-audit.js';
import { Scheduler } from './scheduling/scheduler.js';
import { Tidier } from './scheduling/tidier.js';
import { WakeUps } from './scheduling/wake-ups.js';
import { Batcher } from './store/batcher.js';
import { DamagedRows } from './store/damaged-rows.js';
import { Inbox } from './store/inbox.js';
import { Outage } from './store/outage.js';
import { keepsBeingDeleted } from './store/request-queue.js';
import { RowWatch } from './store/row-watch.js';

/**
 * One instance's side of the protocol: it claims, renews and releases leases, and runs the jobs. Callers must have
 * checked keys and lock terms. Only `control` checks its own arguments.
 */
export class Engine {
  readonly settings: EngineSettings;
  readonly control: Control;
  readonly stored: StoredTasks;
  readonly inTransaction: (transaction: unknown) => TransactionTasks;
  readonly waiting: Waiting;
  readonly broadcasts: Broadcasts;
  readonly unlocked: UnlockedRunner;
  private readonly runtime: Runtime;
  private readonly batcher: Batcher;
  private readonly gate: CommandGate;
  private readonly activeRuns: ActiveRuns;
  private readonly keptRuns = new KeptRuns((key) => this.membership.get(key));
  private readonly runner: Runner;
  private readonly failureHook: FailureHook;
  private readonly failures: StoredFailures;
  private readonly membership: Membership;
  private readonly rowWatch: RowWatch;
  private readonly scheduler: Scheduler;
  private readonly wakeUps: WakeUps;
  private readonly housekeeper: Housekeeper;
  private readonly openTasks = new WeakMap<TaskRun, (error: unknown) => Promise<unknown>>();
  private draining?: Promise<unknown>;
  private closing?: Promise<void>;

  /** Direct calls and `control` work as soon as the engine exists. No tick, trigger or retry starts before `start`. */
  constructor(parts: EngineParts) {
    const runtime = (this.runtime = new Runtime(parts));
    const damagedRows = new DamagedRows(runtime);
    const keeper = new LeaseKeeper(runtime);
    const leases = {
      longestLeaseMs: () => keeper.longestLeaseMs(),
      leaseMsOf: (key: string) => keeper.leaseMsOf(key) ?? this.membership.get(key)?.terms.leaseMs,
    };
    const batcher = (this.batcher = new Batcher(runtime, leases, damagedRows, (key, decision) =>
      onDecision(listeners, key, decision),
    ));
    this.settings = parts.settings;
    this.activeRuns = new ActiveRuns(runtime);
    const runner = (this.runner = new Runner(runtime, batcher, keeper, this.activeRuns));
    const followers = new Followers({
      runtime,
      batcher,
      hosted: (key) => this.membership.get(key),
      claimNow: (key) => this.scheduler.claimNow(key),
    });
    const membership = (this.membership = new Membership(runtime, batcher, damagedRows, (task) =>
      followers.onDeclared(task),
    ));
    const { heartbeat } = membership;
    const failureHook = (this.failureHook = new FailureHook(runtime));
    const failures = (this.failures = new StoredFailures({
      runtime,
      hook: failureHook,
      isOwn: (key, handler) =>
        handler === undefined
          ? membership.get(key) !== undefined
          : heartbeat.instance.handlers.includes(handler),
      liveInstances: async () => (await heartbeat.readInstances())?.rows,
    }));
    const owners = new Owners(runtime);
    const tidier = new Tidier(runtime, batcher, damagedRows);
    const inbox = new Inbox({ runtime, batcher, damagedRows, readLiveness: () => heartbeat.readLiveness() });
    this.scheduler = new Scheduler({
      batcher,
      runtime,
      damagedRows,
      keeper,
      keptRuns: this.keptRuns,
      membership,
      followers,
      failures,
      runner,
      tidier,
      inbox,
    });
    this.wakeUps = new WakeUps(runtime, this.scheduler);
    const audit = new RowAudit({ runtime, membership, damagedRows, scheduler: this.scheduler });
    const outage = new Outage(runtime, heartbeat);
    const housekeeper = (this.housekeeper = new Housekeeper(runtime, { tidier, audit, outage, owners }));
    const reader = new TaskReader(runtime, heartbeat, inbox);
    const gate = (this.gate = new CommandGate(runtime));
    this.control = new Control({
      runtime,
      gate,
      batcher,
      housekeeper,
      reader,
      outage,
      heartbeat,
      audit,
      damagedRows,
      owners,
      inbox,
    });
    this.stored = new StoredTasks(runtime, gate, batcher, heartbeat);
    this.inTransaction = (transaction) => transactionTasks(runtime, inbox, transaction);
    this.rowWatch = new RowWatch(runtime);
    this.waiting = new Waiting(runtime, this.rowWatch, this.control);
    this.unlocked = new UnlockedRunner(runtime, this.activeRuns, failureHook);
    const { rowWatch, scheduler, wakeUps } = this;
    const { offers } = scheduler;
    const { records } = this.control;
    this.broadcasts = new Broadcasts({ runtime, gate, batcher, heartbeat, rowWatch, offers, records });
    const listeners: DecisionListeners = {
      runtime,
      damagedRows,
      rowWatch,
      runner,
      failures,
      membership,
      followers,
      scheduler,
      wakeUps,
      housekeeper,
    };
  }

  start(): void {
    this.membership.heartbeat.start();
    this.scheduler.start();
    this.wakeUps.listen();
    this.housekeeper.start();
  }

  /** Declares the task, in place of any with its key, and starts its ticks, triggers and retries from now on. */
  host(task: DeclaredTask): Promise<void> {
    const declared = this.membership.host(task);
    this.keptRuns.review();
    return declared;
  }

  /** Runs the handler's stored tasks from `start` on. Call it before any task is hosted. */
  addHandler(handler: DeclaredHandler): void {
    this.membership.heartbeat.addHandler(handler);
    this.scheduler.handlers.add(handler);
  }

  /** Tells the other instances which handlers this one has. If that fails, the next heartbeat tells them. */
  async announceHandlers(): Promise<void> {
    if (this.scheduler.handlers.isEmpty) return;
    await this.membership.heartbeat.join().catch((error: unknown) => this.runtime.reportStoreError(error));
  }

  /** Stops starting runs of the task on this instance. A run that has already started goes on, unless it keeps running. */
  unhost(key: string): Promise<void> {
    const withdrawn = this.membership.unhost(key);
    this.keptRuns.review();
    return withdrawn;
  }

  async runExclusive<T>(key: string, job: Job<T>, terms: CallTerms): Promise<ExclusiveResult<T>> {
    const enclosing = Run.around().find((run) => run.owner === this.runtime && run.view.key === key);
    if (enclosing) return { ran: true, value: await enclosing.join(job) };
    const result = await this.call(key, job, terms);
    return typeof result === 'string'
      ? { ran: false, reason: result }
      : { ran: true, value: valueOf<T>(result) };
  }

  /**
   * Takes the key as `runExclusive` does, and holds it until `endTask`. Resolves to `undefined` if the key is held or
   * paused.
   */
  startTask(key: string, terms: CallTerms): Promise<TaskRun | undefined> {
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
      const released = this.call(key, job, terms, true).then(() => resolveStart(undefined), rejectStart);
    });
  }

  /** Ends a run that `startTask` began. A second call for the same run does nothing. */
  async endTask(run: TaskRun, error?: unknown): Promise<void> {
    const end = this.openTasks.get(run);
    if (!end) throw invalidOption('The run given to endTask', run, 'one that startTask returned in this app');
    await end(error);
  }

  /** Stops claiming ticks, and waits for the runs under way. Direct calls still work until `close`. */
  async drain(): Promise<void> {
    this.scheduler.stopClaiming();
    this.unlocked.stopTicking();
    this.rowWatch.stop();
    await (this.draining ??= Promise.all([this.drainRuns(), this.membership.leave()]));
  }

  /** Drains whatever is left, and closes the store's connection. */
  close(): Promise<void> {
    return (this.closing ??= this.drain().then(async () => {
      await this.drainRuns();
      this.failures.stop();
      await Promise.all([this.scheduler.stop(), this.housekeeper.stop()]);
      this.activeRuns.giveUpAll();
      this.wakeUps.flush();
      this.runtime.close();
      this.gate.refuseWaiting();
      this.batcher.refuseWaiting();
      await this.runtime.store.close();
    }));
  }

  private async drainRuns(): Promise<void> {
    await this.activeRuns.drainRuns();
    await this.failureHook.drain();
  }

  private async call(
    key: string,
    job: Job,
    terms: CallTerms,
    openEnded = false,
  ): Promise<RunResult | 'held' | 'paused'> {
    const waitUntil = this.runtime.clock.monotonic() + (terms.waitMs ?? 0);
    for (;;) {
      const result = await this.callOnce(key, job, terms, openEnded);
      if (result !== 'held' || !(await this.waiting.forKey(key, terms, waitUntil))) return result;
    }
  }

  private async callOnce(
    key: string,
    job: Job,
    terms: LockTerms,
    openEnded: boolean,
  ): Promise<RunResult | 'held' | 'paused'> {
    // The row can be pruned or removed between its creation and the claim.
    for (let tries = 0; tries < 3; tries++) {
      const result = await this.runner.attempt<'held' | 'paused'>({
        key,
        terms,
        job,
        direct: true,
        openEnded,
        claim: claimCall,
      });
      if (result !== 'missing' && result !== 'busy') return result;
    }
    throw keepsBeingDeleted(key);
  }
}
