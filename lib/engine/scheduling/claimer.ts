import type { CancelTimer } from '../../core/clock.js';
import { claimPending, type ClaimStep } from '../../core/machine/leases/claim.js';
import { claimShard } from '../../core/machine/shards/claim-shard.js';
import type { DeclaredTask } from '../run/declared-task.js';
import type { Attempt, Runner } from '../run/runner.js';
import type { Runtime } from '../runtime/runtime.js';
import type { BusyRows } from './busy-rows.js';
import type { Membership } from './membership.js';
import { placementDelayMs } from './placement.js';
import { RerunGate } from './rerun-gate.js';
import type { Due } from './time-queue.js';

/** Few on a quick link, so that a backlog spreads over the instances. */
const MIN_OPEN_CLAIMS = 50;
/** As many as the batcher can have under way. */
const MAX_OPEN_CLAIMS = 600;
/** On a slow link, enough are kept open to ask for this many in each millisecond of a round trip. */
const CLAIMS_PER_MS = 5;

export interface Claim extends Pick<Attempt<undefined>, 'key' | 'terms' | 'job'> {
  claim: ClaimStep;
  /** Called when a rerun that this instance had no room for may start. By default the key is claimed as a hosted one. */
  askAgain?: () => void;
  /** Called once, when the claim has been answered or has failed. */
  onAnswer?: (hasStarted: boolean) => void;
  /** Called once after that, when there is no run or it no longer holds the key. */
  onOver?: () => void;
}

/** Claims the keys that are due, in the order in which they came, as far as there is room. */
export class Claimer {
  readonly reruns: RerunGate;
  /** A hosted key has no claim yet: its task is looked up when its turn comes. */
  private readonly waiting = new Map<string, { dueAt: number; claim?: Claim }>();
  /** Keys whose claim has not been answered. */
  private readonly openClaims = new Set<string>();
  /** By key: the claims and runs of a task with shards. */
  private readonly shardsTaken = new Map<string, number>();
  private claimsAndRuns = 0;
  private roundTripMs = Infinity;
  private maxOpenClaims = MIN_OPEN_CLAIMS;
  private pumpPending = false;
  private cancelTimer?: CancelTimer;
  private stopped = false;

  constructor(
    private readonly parts: {
      runtime: Runtime;
      membership: Membership;
      runner: Runner;
      busyRows: BusyRows;
    },
    private readonly lookAgain: (key: string, afterMs: number) => void,
  ) {
    this.reruns = new RerunGate(parts.runtime);
  }

  isWaiting(key: string): boolean {
    return this.waiting.has(key);
  }

  /** How many more of its shards this instance would take. `undefined` for a task that has none. */
  roomForShards(key: string): number | undefined {
    const maxShards = this.parts.membership.get(key)?.maxShards;
    return maxShards && Math.max(0, maxShards - (this.shardsTaken.get(key) ?? 0));
  }

  add(due: Due[]): void {
    for (const { key, time } of due) this.enqueue(key, time);
    this.pump();
  }

  /** For a stored task. False if a claim for the key is under way already. */
  offer(claim: Claim, time: number): boolean {
    if (this.waiting.has(claim.key) || this.openClaims.has(claim.key)) return false;
    this.enqueue(claim.key, time, claim);
    this.pumpSoon();
    return true;
  }

  stop(): void {
    this.stopped = true;
    this.cancelTimer?.();
    this.waiting.clear();
  }

  /** Slow to believe in a slow link, since a busy event loop looks like one. */
  noteRoundTrip(ms: number): void {
    this.roundTripMs = Math.min(ms, 2 * this.roundTripMs + 1);
    this.maxOpenClaims = Math.max(
      MIN_OPEN_CLAIMS,
      Math.min(MAX_OPEN_CLAIMS, this.roundTripMs * CLAIMS_PER_MS),
    );
  }

  private enqueue(key: string, time: number, claim?: Claim): void {
    const { runtime } = this.parts;
    // On our own clock, so that a jump of the store's cannot make the wait long.
    const dueAt = runtime.clock.monotonic() - Math.max(0, runtime.storeClock.now() - time || 0);
    if (!this.stopped && !this.waiting.has(key)) this.waiting.set(key, { dueAt, claim });
  }

  private pumpSoon(): void {
    if (this.pumpPending || this.waiting.size === 0) return;
    this.pumpPending = true;
    void Promise.resolve().then(() => this.parts.runtime.detached(() => this.pump()));
  }

  private pump(): void {
    const { runtime } = this.parts;
    this.pumpPending = false;
    this.cancelTimer?.();
    for (const [key, { dueAt, claim }] of this.waiting) {
      if (
        this.openClaims.size >= this.maxOpenClaims ||
        this.claimsAndRuns >= runtime.settings.maxConcurrentRuns
      )
        return;
      const delayMs = placementDelayMs(this.claimsAndRuns, this.roundTripMs);
      const waitMs = delayMs - (runtime.clock.monotonic() - dueAt);
      // No timer is finer than a millisecond.
      if (waitMs >= 1) {
        this.cancelTimer = runtime.setTimer(waitMs, () => this.pump());
        return;
      }
      this.waiting.delete(key);
      if (claim) void this.claim(claim);
      else if (!this.openClaims.has(key)) void this.claimHosted(key);
    }
  }

  private async claimHosted(key: string): Promise<void> {
    const { membership, busyRows } = this.parts;
    const task = membership.get(key);
    if (!task || this.roomForShards(key) === 0) return;
    const { terms, job } = task;
    const answer = await (task.maxShards
      ? this.claimShard(task)
      : this.claim({ key, terms, job, claim: claimPending }));
    if (answer === 'missing') membership.declareAgain(key);
    // Busy is not held: whoever has locked the row may leave the tick to us.
    if (answer === 'busy') this.lookAgain(key, busyRows.noteBusy(key));
    else busyRows.noteFree(key);
  }

  private claimShard({ key, terms, job }: DeclaredTask): Promise<unknown> {
    const { shardsTaken } = this;
    let hasRun = false;
    const onOver = (): void => {
      if (shardsTaken.get(key) === 1) shardsTaken.delete(key);
      else shardsTaken.set(key, shardsTaken.get(key)! - 1);
      // The claim for the next shard then goes in the same commit as this one's release.
      if (hasRun) this.enqueue(key, -Infinity);
    };
    shardsTaken.set(key, (shardsTaken.get(key) ?? 0) + 1);
    return this.claim({
      key,
      terms,
      job,
      claim: claimShard,
      onAnswer: (hasStarted) => (hasRun = hasStarted),
      onOver,
    });
  }

  private async claim({ key, terms, job, claim, askAgain, onAnswer, onOver }: Claim): Promise<unknown> {
    const pass = this.reruns.passFor(key, askAgain ?? (() => this.enqueue(key, -Infinity)));
    this.openClaims.add(key);
    this.claimsAndRuns++;
    let hasStarted = false;
    const closeClaim = this.once(() => {
      this.openClaims.delete(key);
      pass.onAnswer(hasStarted);
      onAnswer?.(hasStarted);
    });
    const freeSlot = this.once(() => {
      this.claimsAndRuns--;
      pass.onOver();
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
        claim: (...claimed) => claim(...claimed, pass.mayStart),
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

  /** Makes room for the next claim, the first time that it is called. */
  private once(makeRoom: () => void): () => void {
    let done = false;
    return () => {
      if (done) return;
      done = true;
      makeRoom();
      this.pumpSoon();
    };
  }
}
