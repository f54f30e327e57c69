import { declare, type Dispute, withdraw } from '../../core/machine/ticks/declare.js';
import type { Liveness } from '../../core/machine/ticks/liveness.js';
import { describeSchedule } from '../../core/schedule/schedule.js';
import { withBounds } from '../../core/schedule/ticks.js';
import { isTaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';
import type { DeclaredTask } from '../run/declared-task.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Batcher } from '../store/batcher.js';
import type { DamagedRows } from '../store/damaged-rows.js';
import { Heartbeat } from './heartbeat.js';

/**
 * Writes the declarations of this instance's tasks into their rows, and writes them again whenever they may have been
 * lost. During a deploy another live instance may have declared a task differently. That is a dispute: its declaration
 * stays in force, and ours is tried again until no live instance has the other.
 */
export class Membership {
  readonly heartbeat: Heartbeat;
  private readonly tasks = new Map<string, DeclaredTask>();
  private readonly undeclared = new Set<string>();
  private readonly disputes = new Map<string, Dispute>();
  private readonly warned = new WeakSet<DeclaredTask>();
  private readonly everDeclared = new WeakSet<DeclaredTask>();
  private leaving = false;
  private lastRound: Promise<unknown> = Promise.resolve();
  private nextRound?: Promise<Map<string, unknown>>;

  constructor(
    private readonly runtime: Runtime,
    private readonly batcher: Batcher,
    private readonly damagedRows: DamagedRows,
    private readonly onDeclared: (task: DeclaredTask) => Promise<void>,
  ) {
    this.heartbeat = new Heartbeat(runtime, (wasLive) => {
      // If our heartbeat lapsed, other instances may have removed us from any of our tasks' rows. Otherwise only
      // disputed tasks are declared again, because the other instance may have unregistered the task while it stays
      // live.
      for (const key of (wasLive ? this.disputes : this.tasks).keys()) this.undeclared.add(key);
    });
  }

  /** The keys of this instance's tasks. The iterator also sees later additions and removals. */
  keys(): Iterator<string> {
    return this.tasks.keys();
  }

  get(key: string): DeclaredTask | undefined {
    return this.tasks.get(key);
  }

  /** If the store is unavailable this rejects, but keeps the task and declares it as soon as it can. */
  async host(task: DeclaredTask): Promise<void> {
    this.tasks.set(task.key, task);
    this.undeclared.add(task.key);
    const errors = await this.sync();
    if (errors.has(task.key)) throw errors.get(task.key);
  }

  async unhost(key: string): Promise<void> {
    if (this.forget(key) && !this.leaving) await this.batcher.submit({ key, step: withdraw });
  }

  /** Declares the task again, because its row has been deleted or has lost the declaration. */
  declareAgain(key: string): void {
    if (!this.tasks.has(key)) return;
    this.undeclared.add(key);
    void this.sync();
  }

  /** Tries again the declarations that have failed or are disputed. Makes no call to the store if there are none. */
  review(): void {
    if (this.disputes.size > 0 || this.toDeclare().length > 0) void this.sync();
  }

  async leave(): Promise<void> {
    this.leaving = true;
    await this.lastRound;
    await this.heartbeat.leave().catch((error: unknown) => this.runtime.reportStoreError(error));
  }

  forget(key: string): boolean {
    this.undeclared.delete(key);
    this.disputes.delete(key);
    return this.tasks.delete(key);
  }

  private toDeclare(): DeclaredTask[] {
    return [...this.undeclared].flatMap((key) =>
      this.damagedRows.isBackingOff(key) ? [] : (this.tasks.get(key) ?? []),
    );
  }

  /** Calls that come together share a round, and rounds follow one another. Resolves to the errors by key. */
  private sync(): Promise<Map<string, unknown>> {
    this.nextRound ??= this.lastRound.then(() => {
      this.nextRound = undefined;
      return this.runtime.detached(() => this.round());
    });
    return (this.lastRound = this.nextRound);
  }

  private async round(): Promise<Map<string, unknown>> {
    const errors = new Map<string, unknown>();
    if (this.leaving) return errors;
    let liveness: Liveness | undefined;
    try {
      await this.heartbeat.join();
      liveness = await this.heartbeat.readLiveness();
    } catch (cause) {
      const error = this.runtime.reportStoreError(cause);
      return new Map([...this.undeclared].map((key) => [key, error]));
    }
    for (const [key, { backers }] of this.disputes) {
      if (liveness && !backers.some((bootId) => liveness.bootIds.has(bootId))) this.undeclared.add(key);
    }
    await Promise.all(
      this.toDeclare().map((task) =>
        this.declare(task, liveness).catch((error: unknown) => errors.set(task.key, error)),
      ),
    );
    return errors;
  }

  private async declare(task: DeclaredTask, liveness: Liveness | undefined): Promise<void> {
    const { key, declaration } = task;
    const isCurrent = (): boolean => this.tasks.get(key) === task;
    // The key is taken off the list before the write. If a heartbeat lapses meanwhile, it is put back and declared
    // again.
    this.undeclared.delete(key);
    try {
      const reply = await this.batcher.submit({
        key,
        create: true,
        step: (draft) => declare(draft, declaration, liveness),
      });
      if (!isCurrent()) return;
      this.everDeclared.add(task);
      this.disputes.delete(key);
      if (typeof reply === 'string') this.undeclared.add(key);
      else if (reply.answer) this.noteDispute(task, reply.answer);
      await this.onDeclared(task);
    } catch (error) {
      if (isCurrent()) this.undeclared.add(key);
      // One damaged row must not fail a boot. It has been logged, and is tried again.
      if (this.damagedRows.errorOf(key) === error) return;
      if (isCurrent() && !isTaskLockError(error, 'STORE_UNAVAILABLE')) {
        // If the store refuses the first declaration, the key is bad, and the caller of `host` gets the error. If it
        // refuses a later one, nobody is waiting for the answer and the key has worked before, so the row counts as
        // damaged.
        if (this.everDeclared.has(task) && isTaskLockError(error)) this.damagedRows.note(key, error);
        else this.forget(key);
      }
      throw error;
    }
  }

  private noteDispute(task: DeclaredTask, dispute: Dispute): void {
    this.disputes.set(task.key, dispute);
    if (this.warned.has(task)) return;
    this.warned.add(task);
    const [ours, theirs] = [task.declaration, dispute.standing].map(({ schedule, follows, ...bounds }) => {
      if (bounds.keepRunning) return 'keepRunning';
      return follows === undefined
        ? describeSchedule(schedule && withBounds(schedule, bounds))
        : `follows: ${quote(follows)}`;
    });
    const difference = ours === theirs ? 'other options' : `${theirs}, where this code has ${ours}`;
    this.runtime.hooks.warn(
      `Task ${quote(task.key)} is declared by a live instance with ${difference}. That stays in force until no ` +
        'live instance stands by it. Outside a deploy, check that all instances have the same code and timeZone.',
    );
  }
}
