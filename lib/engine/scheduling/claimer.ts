import type { CancelTimer } from '../../core/clock.js';
import { claimPending, type ClaimStep } from '../../core/machine/leases/claim.js';
import { claimShard } from '../../core/machine/shards/claim-shard.js';
import { claimRestart } from '../../core/machine/work/keep-running.js';
import type { KeptRuns } from '../run/kept-runs.js';
import type { Attempt, Runner } from '../run/runner.js';
import type { Runtime } from '../runtime/runtime.js';
import type { BusyRows } from './busy-rows.js';
import type { Membership } from './membership.js';
import { loadAllowedAfter, placementDelayMs } from './placement.js';
import { RerunGate } from './rerun-gate.js';
import type { Due } from './time-queue.js';

/**
 * How many claims may await the store's answer at once. Few when the store answers quickly, so that one instance does
 * not take a whole backlog.
 */
const MIN_OPEN_CLAIMS = 50;
/** The batcher cannot have more than this on their way to the store. */
const MAX_OPEN_CLAIMS = 600;
/** When the store is far away, this many more claims may be open for each millisecond of a round trip. */
const CLAIMS_PER_MS = 5;

/** The instance does not know how many shards wait, and its room may have no limit. The row stays due for the rest. */
const MAX_SHARDS_PER_CHANGE = 64;

export interface Claim extends Pick<Attempt<undefined>, 'key' | 'terms' | 'job' | 'submit'> {
  claim: ClaimStep;
  /** How much of `maxConcurrentRuns` it takes. Default: 1. */
  slots?: number;
  /** Called when a rerun that this instance had no room for may start. By default the key is queued again. */
  askAgain?: () => void;
  /** Called once, when the claim has been answered or has failed. */
  onAnswer?: (hasStarted: boolean) => void;
  /** Called once, after `onAnswer`: when no run started, or when the run no longer holds the key. */
  onOver?: () => void;
}

/** A handler's turn to claim. It has one slot for certain. */
export interface Turn {
  /** Takes up to this many slots in all, and says how many. */
  take(wanted: number): number;
  giveBack(slots: number): void;
}

type OnTurn = (turn: Turn) => void;

/** Claims the keys that are due, in the order in which they came, as far as there is room. */
export class Claimer {
  readonly reruns: RerunGate;
  /** The keys of declared tasks and the handlers that have due work, in order, each with when that fell due. */
  private readonly waiting = new Map<string | OnTurn, number>();
  /** The keys of declared tasks whose claim has not been answered. */
  private readonly openClaims = new Set<string>();
  /** For each task with shards, how many open claims and runs this instance has, and when the first of them fell due. */
  private readonly shardsTaken = new Map<string, { count: number; dueAt: number }>();
  private claimsAndRuns = 0;
  private roundTripMs = Infinity;
  private maxOpenClaims = MIN_OPEN_CLAIMS;
  private isClaimingSoon = false;
  private cancelTimer?: CancelTimer;
  private stopped = false;

  constructor(
    private readonly parts: {
      runtime: Runtime;
      membership: Membership;
      runner: Runner;
      keptRuns: KeptRuns;
      busyRows: BusyRows;
    },
    private readonly lookAgain: (key: string, afterMs: number) => void,
  ) {
    this.reruns = new RerunGate(parts.runtime);
  }

  isWaiting(key: string): boolean {
    return this.waiting.has(key);
  }

  /** How many more of the task's shards this instance may run. `undefined` for a task without shards. */
  roomForShards(key: string): number | undefined {
    const maxShards = this.parts.membership.get(key)?.maxShards;
    return maxShards && Math.max(0, maxShards - (this.shardsTaken.get(key)?.count ?? 0));
  }

  add(due: Due[]): void {
    for (const { key, time } of due) {
      // A task that keeps running needs no room, so it waits behind nothing.
      if (!this.parts.membership.get(key)?.declaration.keepRunning) this.enqueue(key, time);
      else if (!this.stopped && !this.openClaims.has(key)) this.claimHosted(key, time);
    }
    this.claimWaiting();
  }

  /** Calls `onTurn` once there is room for a handler's work that has been due since `time`. */
  offer(time: number, onTurn: OnTurn): void {
    this.enqueue(onTurn, time);
    // Not later, so that its claims go in one change with the releases that have made the room.
    this.parts.runtime.detached(() => this.claimWaiting());
  }

  stop(): void {
    this.stopped = true;
    this.cancelTimer?.();
    this.waiting.clear();
  }

  /**
   * Notes how long a poll took. The estimate at most doubles each time, because a busy event loop also makes a poll
   * slow.
   */
  noteRoundTrip(ms: number): void {
    this.roundTripMs = Math.min(ms, 2 * this.roundTripMs + 1);
    this.maxOpenClaims = Math.max(
      MIN_OPEN_CLAIMS,
      Math.min(MAX_OPEN_CLAIMS, this.roundTripMs * CLAIMS_PER_MS),
    );
  }

  private enqueue(key: string | OnTurn, time: number): void {
    const { runtime } = this.parts;
    // The wait is counted on our monotonic clock, so that a jump of the store's clock cannot prolong it.
    const dueAt = runtime.clock.monotonic() - Math.max(0, runtime.storeClock.now() - time || 0);
    // Each claim of a shard moves the row's time, but the other shards have waited all along.
    const firstDueAt = typeof key === 'string' ? this.shardsTaken.get(key)?.dueAt : undefined;
    if (!this.stopped && !this.waiting.has(key)) this.waiting.set(key, Math.min(dueAt, firstDueAt ?? dueAt));
  }

  private claimWaitingSoon(): void {
    if (this.isClaimingSoon || this.waiting.size === 0) return;
    this.isClaimingSoon = true;
    void Promise.resolve().then(() => this.parts.runtime.detached(() => this.claimWaiting()));
  }

  private claimWaiting(): void {
    const { runtime } = this.parts;
    this.isClaimingSoon = false;
    this.cancelTimer?.();
    for (const [key, dueAt] of this.waiting) {
      if (
        this.openClaims.size >= this.maxOpenClaims ||
        this.claimsAndRuns >= runtime.settings.maxConcurrentRuns
      )
        return;
      const delayMs = placementDelayMs(this.claimsAndRuns, this.roundTripMs);
      const waitMs = delayMs - (runtime.clock.monotonic() - dueAt);
      // No timer is finer than a millisecond.
      if (waitMs >= 1) {
        this.cancelTimer = runtime.setTimer(waitMs, () => this.claimWaiting());
        return;
      }
      this.waiting.delete(key);
      if (typeof key !== 'string') key(this.startTurn(dueAt));
      else if (!this.openClaims.has(key)) this.claimHosted(key, dueAt);
    }
  }

  /** How many more claims may be made for work that has been due since then. */
  private roomFor(dueAt: number): number {
    const { clock, settings } = this.parts.runtime;
    const allowed = Math.floor(loadAllowedAfter(clock.monotonic() - dueAt, this.roundTripMs)) + 1;
    return Math.max(0, Math.min(allowed, settings.maxConcurrentRuns) - this.claimsAndRuns);
  }

  private startTurn(dueAt: number): Turn {
    this.claimsAndRuns++;
    return {
      take: (wanted) => {
        const further = Math.min(wanted - 1, this.roomFor(dueAt));
        this.claimsAndRuns += further;
        return 1 + further;
      },
      giveBack: (slots) => {
        this.claimsAndRuns -= slots;
        this.claimWaitingSoon();
      },
    };
  }

  /** The claims for several shards are made together, so one change decides them all. */
  private claimHosted(key: string, dueAt: number): void {
    const { membership, busyRows } = this.parts;
    const task = membership.get(key);
    const count = Math.min(
      this.roomForShards(key) ?? 1,
      Math.max(1, this.roomFor(dueAt)),
      MAX_SHARDS_PER_CHANGE,
    );
    if (!task || count === 0) return;
    const { terms, job } = task;
    const claim = { key, terms, job, claim: claimPending, onAnswer: () => this.openClaims.delete(key) };
    if (task.declaration.keepRunning)
      Object.assign(claim, { job: this.parts.keptRuns.jobOf(task), claim: claimRestart, slots: 0 });
    this.openClaims.add(key);
    const answers = Array.from({ length: count }, () =>
      task.maxShards ? this.claimShard(claim, dueAt) : this.claim(claim),
    );
    void answers[0]!.then((answer) => {
      if (answer === 'missing') membership.declareAgain(key);
      // A locked row does not mean that the tick is taken: whoever locked it may only be pausing or reading the task.
      if (answer === 'busy') this.lookAgain(key, busyRows.noteBusy(key));
      else busyRows.noteFree(key);
    });
  }

  private claimShard(claim: Claim, dueAt: number): Promise<unknown> {
    const { shardsTaken } = this;
    const { key } = claim;
    let hasRun = false;
    const taken = shardsTaken.get(key) ?? { count: 0, dueAt };
    taken.count++;
    shardsTaken.set(key, taken);
    return this.claim({
      ...claim,
      claim: claimShard,
      onAnswer: (hasStarted) => claim.onAnswer?.((hasRun = hasStarted)),
      onOver: () => {
        if (--taken.count === 0) shardsTaken.delete(key);
        // The claim for the next shard then goes in the same commit as this one's release.
        if (hasRun) this.enqueue(key, -Infinity);
      },
    });
  }

  /** Takes a slot without asking. Resolves when the run has ended, or none has started. */
  async claim({
    key,
    terms,
    job,
    claim,
    slots = 1,
    submit,
    askAgain,
    onAnswer,
    onOver,
  }: Claim): Promise<unknown> {
    const ticket = this.reruns.ticketFor(key, askAgain ?? (() => this.enqueue(key, -Infinity)));
    this.claimsAndRuns += slots;
    let hasStarted = false;
    const closeClaim = this.once(() => {
      ticket.onAnswer(hasStarted);
      onAnswer?.(hasStarted);
    });
    const freeSlot = this.once(() => {
      this.claimsAndRuns -= slots;
      ticket.onOver();
      onOver?.();
    });
    const onStart = (): void => {
      hasStarted = true;
      closeClaim();
    };
    const answer = await this.parts.runner
      .attempt({
        key,
        terms,
        job,
        claim: (...claimed) => claim(...claimed, ticket.mayStart),
        submit,
        direct: false,
        onStart,
        onLeaseOver: freeSlot,
      })
      // The error has been reported, and the poll brings the key back.
      .catch(() => undefined);
    closeClaim();
    freeSlot();
    return answer;
  }

  /** Wraps `makeRoom` so that it runs only once, and the next waiting key is then claimed. */
  private once(makeRoom: () => void): () => void {
    let done = false;
    return () => {
      if (done) return;
      done = true;
      makeRoom();
      this.claimWaitingSoon();
    };
  }
}
