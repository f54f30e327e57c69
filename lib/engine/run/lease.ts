import type { CancelTimer } from '../../core/clock.js';
import { fromJson } from '../../core/options/json.js';
import type { Grant } from '../../core/machine/leases/claim.js';
import { renew } from '../../core/machine/leases/lease.js';
import { isTaskLockError, TaskLockError } from '../../core/task-lock.error.js';
import type { LockTerms } from '../../core/options/task-options.js';
import type { Holder } from '../../core/row/task-row.js';
import type { Fence, PassFence } from '../../core/store/task-store.js';
import { toDate } from '../../core/views/task-views.js';
import { quote } from '../../core/text.js';
import { invalidOption } from '../../core/options/values.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Answered } from '../store/batch.js';
import type { Batcher } from '../store/batcher.js';
import { requireFence } from './fence-calls.js';
import { CheckpointWriter } from './run-checkpoints.js';
import { Run, type RunGuard } from './run.js';

/** The holder gives up this share of a lease early, for late timers and clocks that run at different speeds. */
const MARGIN = 1 / 20;
/** If the store took this share of a lease to answer, the next renewal is sent at once and not with the next round. */
const SLOW_ANSWER = 1 / 4;

/** The holder's side of one claim. It stops the run before the store would let anyone else take the key. */
export class Lease implements RunGuard {
  readonly run: Run;
  holder: Holder;
  /** JSON text. */
  readonly input?: string;
  /** Made at the run's first checkpoint. */
  checkpoints?: CheckpointWriter;
  /** Called once, when the key is no longer ours. There is no `loss` if we gave it up. */
  onOver?: (loss?: TaskLockError) => void;
  /** The key is no longer ours, and never becomes ours again. */
  private over = false;
  private loss?: TaskLockError;
  private expiresAt = -Infinity;
  private cancelExpiry?: CancelTimer;
  private renewing = false;
  /** When the store last confirmed the lease. A store error from before then did not cause its loss. */
  private acceptedAt = -Infinity;
  private lastAskedAt: number;
  private armed?: Promise<Fence>;

  constructor(
    private readonly runtime: Runtime,
    private readonly batcher: Batcher,
    readonly key: string,
    readonly terms: LockTerms,
    { answer: { holder, lastSuccessAt, input = holder.input }, now, sentAt }: Answered<Grant>,
    /** JSON text. */
    private readonly lastCheckpoint?: string,
  ) {
    this.holder = holder;
    this.input = input;
    this.lastAskedAt = sentAt;
    const facts = {
      key,
      id: holder.runId,
      attempt: holder.attempt,
      scheduledAt: toDate(holder.scheduledAt),
      input: fromJson(input),
      causedBy: holder.causedBy,
      shard: holder.shard && { index: holder.shard.index, count: holder.shard.count },
      lastSuccessAt: toDate(lastSuccessAt),
      lastCheckpoint: fromJson(lastCheckpoint),
      fencingToken: holder.token,
    };
    this.run = new Run(facts, this, runtime);
    this.run.handler = holder.handler;
    this.accept({ answer: holder, now, sentAt });
  }

  get isHeld(): boolean {
    this.check();
    return !this.over;
  }

  /** Whether the run's progress or item counts have changed since they were last stored. */
  get hasNewProgress(): boolean {
    const { progress, items } = this.holder;
    return JSON.stringify(this.run.progressSoFar) !== JSON.stringify({ progress, items });
  }

  check(): void {
    if (!this.over && this.runtime.clock.monotonic() >= this.expiresAt) this.lose(this.expiryReason());
  }

  /** Asks for a renewal, unless one is on its way. A failed one changes nothing: the lease runs down. */
  renew(): void {
    if (!this.isHeld) return;
    this.lastAskedAt = this.runtime.clock.monotonic();
    if (this.renewing) return;
    this.renewing = true;
    const askedAt = this.lastAskedAt;
    void this.extend(false)
      .catch(() => {})
      .finally(() => {
        this.renewing = false;
        this.renewIfSlow(askedAt);
      });
  }

  /**
   * Call it when the claim or a renewal has been answered. `askedAt` is when that was sent, and by default the claim's
   * time.
   */
  renewIfSlow(askedAt = this.lastAskedAt): void {
    if (this.runtime.clock.monotonic() - askedAt >= this.terms.leaseMs * SLOW_ANSWER) this.renew();
  }

  async transaction<T>(work: (manager: never) => Promise<T>): Promise<T> {
    const { store } = this.runtime;
    if (!store.transaction) throw needsSql('run.transaction');
    return this.behindFence((fence) => store.transaction!(fence, work as (manager: unknown) => Promise<T>));
  }

  async fenced<T>(work: (fence: PassFence) => PromiseLike<T>): Promise<T> {
    const { store } = this.runtime;
    if (!store.fenced) throw needsSql('run.fenced');
    if (typeof work !== 'function') {
      throw invalidOption('The argument of run.fenced', work, 'a function that runs the transaction');
    }
    return this.behindFence((fence) => store.fenced!(fence, (pass) => requireFence(this.key, pass, work)));
  }

  async checkpoint(json: string, transaction?: unknown): Promise<boolean> {
    this.assertHeld();
    // These have no later attempt. Their job may also be that of a schedule, so this is no error.
    if (this.holder.origin === 'call' || this.holder.origin === 'broadcast') return false;
    const writer = (this.checkpoints ??= new CheckpointWriter(
      this.runtime,
      this.batcher,
      this,
      this.lastCheckpoint,
    ));
    if (transaction !== undefined) await writer.writeIn(transaction, json);
    else if (!(await writer.writeAlone(json))) {
      this.check();
      this.lose(this.lost('the store no longer names it as the holder'));
      this.assertHeld();
    }
    return true;
  }

  /** The reason, if the lease turns out to have run down unnoticed. */
  findLoss(): TaskLockError | undefined {
    return this.over || this.isHeld ? undefined : this.loss;
  }

  /** Gives the key up on our side. */
  end(): void {
    if (this.isHeld) this.finish();
  }

  private async behindFence<T>(transact: (fence: Fence) => Promise<T>): Promise<T> {
    this.assertHeld();
    // The token is written to the fence before the transaction begins, or the transaction's snapshot could miss it.
    const fence = await (this.armed ??= this.arm().catch((error: unknown) => {
      this.armed = undefined;
      throw error;
    }));
    this.assertHeld();
    try {
      return await transact(fence);
    } catch (error) {
      if (isTaskLockError(error, 'LOCK_LOST')) {
        // The error may belong to another run, whose transaction the work called. A renewal shows whether our own lease
        // is lost.
        await this.extend(true).catch(() => {});
        this.run.stopReason();
      }
      throw error;
    }
  }

  /** Has the store write this run's token into its fence. */
  private async arm(): Promise<Fence> {
    await this.extend(true);
    const { token, shard } = this.holder;
    return {
      key: this.key,
      token: shard?.token ?? token,
      shard: shard && { index: shard.index, token },
      leaseMs: this.terms.leaseMs,
      assertHeld: () => this.assertHeld(),
      onRefused: () => this.onFenceRefused(),
    };
  }

  private lose(reason: TaskLockError): void {
    if (this.over) return;
    this.finish(reason);
    this.run.stop(reason);
  }

  private finish(loss?: TaskLockError): void {
    this.over = true;
    this.loss = loss;
    this.cancelExpiry?.();
    this.onOver?.(loss);
  }

  /** The task's row may still name this run, but a run that cannot commit has to be told to stop. */
  private onFenceRefused(): void {
    this.check();
    this.lose(this.lost('the key was taken over, or its row in the fence table was deleted or changed'));
  }

  private assertHeld(): void {
    this.check();
    if (!this.over) return;
    this.run.stopReason();
    throw this.loss ?? this.lost('the run has ended');
  }

  private async extend(fence: boolean): Promise<void> {
    const { key, holder, terms } = this;
    const reply = await this.batcher.submit({
      key,
      urgent: true,
      // Moving the fence can wait for another table, which must not hold up the other leases.
      renewal: !fence,
      step: (draft) =>
        this.over ? undefined : renew(draft, holder.claimId, terms.leaseMs, fence, this.run.progressSoFar),
    });
    if (!this.isHeld) return;
    if (typeof reply === 'object' && reply.answer) this.accept({ ...reply, answer: reply.answer });
    else this.lose(this.lost('the store no longer names it as the holder'));
  }

  /**
   * Takes over the lease that the store has granted. It is counted from before we asked. The store read `now` later
   * than that, so the lease always ends here before it ends in the store.
   */
  private accept({ answer: holder, now, sentAt }: Answered<Holder>): void {
    const longestMs = Math.min(this.terms.leaseMs, this.terms.timeoutMs);
    const marginMs = longestMs * MARGIN;
    this.holder = holder;
    this.acceptedAt = this.runtime.clock.monotonic();
    // A lease longer than we asked for was written while the store's clock was ahead. A resume may cut it back, so we
    // do not rely on the excess.
    const expiresAt = sentAt + Math.min(holder.leaseUntil - now, longestMs) - marginMs;
    // The store never shortens a lease, but near timeoutMs a slow request would make it seem to.
    this.expiresAt = Math.max(this.expiresAt, expiresAt);
    this.armExpiry();
    if (holder.isPaused) this.run.stop(new TaskLockError('PAUSED', `Task ${quote(this.key)} was paused.`));
    else if (holder.cancel)
      this.run.stop(new TaskLockError('CANCELLED', `Task ${quote(this.key)} was cancelled.`));
  }

  private armExpiry(): void {
    this.cancelExpiry?.();
    this.cancelExpiry = this.runtime.setTimer(this.expiresAt - this.runtime.clock.monotonic(), () => {
      // Node's timers can fire a little early.
      if (this.isHeld) this.armExpiry();
    });
  }

  private expiryReason(): TaskLockError {
    const { leaseMs, timeoutMs } = this.terms;
    if (this.holder.leaseUntil >= this.holder.timeoutAt) return timedOut(this.key, timeoutMs);
    const stalledMs = Math.round(this.runtime.clock.monotonic() - this.lastAskedAt);
    if (stalledMs > leaseMs / 2) {
      return this.lost(
        `the event loop was blocked, or the process frozen, for about ${stalledMs} ms, so its lease of ` +
          `${leaseMs} ms was not renewed. Raise leaseMs, or move CPU-bound work to a thread pool`,
      );
    }
    // The store's own error has the cause and the remedy, such as a pooler that is full.
    const { failures } = this.runtime;
    const cause = failures && failures.lastAt >= this.acceptedAt ? `. ${failures.lastError.message}` : '';
    return this.lost(
      `the store did not confirm a renewal within its lease of ${leaseMs} ms${cause.replace(/\.$/, '')}`,
    );
  }

  private lost(why: string): TaskLockError {
    return new TaskLockError(
      'LOCK_LOST',
      `${this.holder.shard ? `Shard ${this.holder.shard.index}` : 'This run'} of task ${quote(this.key)} no longer holds its lock: ${why}.`,
    );
  }
}

function needsSql(method: string): TaskLockError {
  return new TaskLockError(
    'UNSUPPORTED',
    `${method} needs the SQL store, in the database that the job writes to. ` +
      'With another store, pass run.fencingToken along with each write.',
  );
}

export function timedOut(key: string, timeoutMs: number): TaskLockError {
  return new TaskLockError(
    'TIMED_OUT',
    `Task ${quote(key)} reached its timeoutMs of ${timeoutMs} ms. Raise it if the job needs longer.`,
  );
}
