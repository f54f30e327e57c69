import type { CancelTimer, Clock } from '../../core/clock.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';

/** How long a stopped run's work keeps its places, so that work which is merely slow stays within a pool's limit. */
const GRACE_MS = 5000;
/** A timeout is blamed on a pool if the run waited for it for more than this share of its time. */
const LONG_WAIT = 1 / 4;

/** What one run has of one pool. */
export interface PoolShare {
  /** The pool, for a message. */
  readonly label: string;
  /** How long the run has waited while others used the pool, and who last did. */
  waited(): { ms: number; rival: string };
  /** Frees the places of the run's work, although it has not settled. Returns how much work that is. */
  evict(): number;
}

/** The part of `Runtime` that is needed here. */
interface Host {
  clock: Clock;
  hooks: { warn(message: string): void };
  setTimer(ms: number, callback: () => void): CancelTimer;
}

/** The pools that a run uses. They are shared, so a run must not keep them full, nor be blamed if another does. */
export class RunPools {
  private readonly shares: PoolShare[] = [];
  private cancelEviction?: CancelTimer;

  constructor(
    private readonly runtime: Host,
    private readonly key: string,
    private readonly startedAt: number,
  ) {}

  now(): number {
    return this.runtime.clock.monotonic();
  }

  add(share: PoolShare): void {
    this.shares.push(share);
  }

  /**
   * Returns `reason`, unless the run timed out mostly because it waited for a pool. The error then names the pool,
   * since a longer `timeoutMs` is not the remedy.
   */
  explain(reason: TaskLockError): TaskLockError {
    if (reason.code !== 'TIMED_OUT') return reason;
    const [longest] = this.shares
      .map((share) => ({ label: share.label, ...share.waited() }))
      .sort((a, b) => b.ms - a.ms);
    if (!longest || longest.ms <= (this.now() - this.startedAt) * LONG_WAIT) return reason;
    return new TaskLockError(
      'TIMED_OUT',
      `Task ${quote(this.key)} reached its timeoutMs after it had waited ${Math.round(longest.ms)} ms for room in ` +
        `${longest.label}, which ${longest.rival} was using. Give one of them a pool of its own, or enlarge this one.`,
    );
  }

  onStop(): void {
    if (this.shares.length > 0) this.cancelEviction = this.runtime.setTimer(GRACE_MS, () => this.evict());
  }

  onEnd(): void {
    this.cancelEviction?.();
  }

  private evict(): void {
    const left = this.shares.flatMap((share) => {
      const count = share.evict();
      return count > 0 ? `${count} in ${share.label}` : [];
    });
    if (left.length === 0) return;
    this.runtime.hooks.warn(
      `Task ${quote(this.key)} was told to stop ${GRACE_MS} ms ago, and has items that have not settled: ` +
        `${left.join(', ')}. Their places go to other work. Make each item end when run.signal aborts.`,
    );
  }
}
