import { storedClaim } from '../../core/machine/stored/stored-task.js';
import type { DeclaredHandler } from '../run/declared-task.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Decision } from '../store/batch.js';
import type { DamagedRows } from '../store/damaged-rows.js';
import type { Claimer } from './claimer.js';
import { WakeTimer } from './wake-timer.js';

const PAGE_SIZE = 500;
/** The next page is fetched when this many are left, so that no claim waits for it. */
const LOW_WATER = 100;
/**
 * After this many claims that started no run, other instances have worked through much of the page, so it is fetched
 * anew.
 */
const MISSES_PER_PAGE = 50;
/**
 * Limits one handler's unanswered claims, however high its `maxPerInstance` is, so that its backlog cannot delay other
 * tasks.
 */
const MAX_OPEN_CLAIMS = 100;

export interface QueueParts {
  runtime: Runtime;
  damagedRows: DamagedRows;
  claimer: Claimer;
}

/**
 * The stored tasks of one handler that are due or nearly so. It keeps a page of them however many there are, and hands
 * the claimer only as many as the handler has room for.
 */
export class HandlerQueue {
  private readonly upcoming: WakeTimer;
  /** The due keys, each with the time at which it fell due. */
  private due = new Map<string, number>();
  private readonly openClaims = new Set<string>();
  private claimsAndRuns = 0;
  /**
   * Set while a page is being fetched. It has the keys whose rows we have written since, on which the page is out of
   * date.
   */
  private newerThanPage?: Set<string>;
  private hasMore = false;
  /**
   * Whether any row has changed since the last page was fetched. If none has, fetching again would give the same page.
   */
  private hasProgressed = false;
  private misses = 0;
  private running = false;

  constructor(
    private readonly handler: DeclaredHandler,
    private readonly parts: QueueParts,
  ) {
    this.upcoming = new WakeTimer(parts.runtime, (due) => {
      for (const { key, time } of due) this.due.set(key, time);
      this.advance();
    });
  }

  start(): void {
    this.running = true;
    this.upcoming.start();
  }

  stop(): void {
    this.running = false;
    this.upcoming.stop();
  }

  /** The poll has found that some of the handler's tasks are due or nearly so. */
  onPoll(): void {
    this.upcoming.realign();
    if (this.due.size < LOW_WATER) void this.fetchPage();
  }

  /**
   * Called after this instance has written the row, or tried to. `wakeAt` is absent if the task is running, finished or
   * has nothing to do.
   */
  observe(key: string, wakeAt: number | undefined, { write, now }: Decision): void {
    // The row is still due, and nothing was written. Claiming again at once could spin for ever, so the next poll does
    // it.
    if (!write && wakeAt !== undefined && wakeAt <= now) return;
    this.hasProgressed = true;
    this.newerThanPage?.add(key);
    this.upcoming.forget(key);
    if (wakeAt === undefined || wakeAt > now + this.horizonMs) return;
    if (this.upcoming.size + this.due.size < 2 * PAGE_SIZE) this.upcoming.note(key, wakeAt);
    else this.hasMore = true;
  }

  private get horizonMs(): number {
    return 2 * this.parts.runtime.settings.pollMs;
  }

  private advance(): void {
    if (!this.running) return;
    for (const [key, time] of this.due) {
      if (this.claimsAndRuns >= this.handler.maxPerInstance || this.openClaims.size >= MAX_OPEN_CLAIMS) break;
      this.due.delete(key);
      if (!this.parts.damagedRows.isBackingOff(key)) this.claim(key, time);
    }
    const isUsedUp = this.due.size < LOW_WATER || this.misses >= MISSES_PER_PAGE;
    if (isUsedUp && this.hasMore && this.hasProgressed)
      void this.parts.runtime.detached(() => this.fetchPage());
  }

  private claim(key: string, time: number): void {
    const { handler } = this;
    const isTaken = this.parts.claimer.offer(
      {
        key,
        terms: { timeoutMs: handler.defaults.timeoutMs, leaseMs: handler.defaults.leaseMs, minHoldMs: 0 },
        job: handler.job,
        claim: storedClaim(handler),
        askAgain: () => {
          this.due.set(key, time);
          this.advance();
        },
        onAnswer: (hasStarted) => {
          this.openClaims.delete(key);
          if (!hasStarted && this.misses++ === 0) this.shuffle();
          this.advance();
        },
        onOver: () => {
          this.claimsAndRuns--;
          this.advance();
        },
      },
      time,
    );
    if (!isTaken) return;
    this.openClaims.add(key);
    this.claimsAndRuns++;
  }

  /** Never rejects. */
  private async fetchPage(): Promise<void> {
    if (this.newerThanPage || !this.running) return;
    const { runtime, damagedRows, claimer } = this.parts;
    const newer = (this.newerThanPage = new Set<string>());
    const before = new Set(this.due.keys());
    this.hasProgressed = false;
    try {
      // Damaged rows and reruns that wait their turn stay due, and must not fill the page.
      const limit = PAGE_SIZE + damagedRows.keys().length + claimer.reruns.waiting;
      const { now, rows } = await runtime.store.listQueue(this.handler.name, limit, this.horizonMs);
      const page = rows.filter(({ key }) => !newer.has(key) && !this.openClaims.has(key));
      const cameSince = [...this.due].filter(([key]) => !before.has(key) || newer.has(key));
      this.due = new Map([
        ...page.filter(({ wakeAt }) => wakeAt <= now).map(({ key, wakeAt }) => [key, wakeAt] as const),
        ...cameSince,
      ]);
      for (const { key, wakeAt } of page) if (wakeAt > now) this.upcoming.note(key, wakeAt);
      this.hasMore = rows.length === limit;
      if (this.misses > 0) this.shuffle();
      this.misses = 0;
    } catch (error) {
      runtime.reportStoreError(error);
      this.hasProgressed = false;
    }
    this.newerThanPage = undefined;
    this.advance();
  }

  /** Instances that went through one page in the same order would keep colliding on the same rows. */
  private shuffle(): void {
    const ranked = Array.from(this.due, (entry) => ({ entry, rank: this.parts.runtime.random.fraction() }));
    this.due = new Map(ranked.sort((a, b) => a.rank - b.rank).map(({ entry }) => entry));
  }
}
