import { groupsOf, handlerOf } from '../../core/limits/queues.js';
import { ANY_INSTANCE, EXPIRED, type WakeTimes } from '../../core/row/row-index.js';
import { type Poll, POLL_PAGE_SIZE } from '../../core/store/task-store.js';
import type { StoredFailures } from '../failures/stored-failures.js';
import type { KeptRuns } from '../run/kept-runs.js';
import type { LeaseKeeper } from '../run/lease-keeper.js';
import type { Runner } from '../run/runner.js';
import { Loop } from '../runtime/loop.js';
import type { Runtime } from '../runtime/runtime.js';
import { TimeSlice } from '../runtime/time-slice.js';
import type { Decision } from '../store/batch.js';
import type { Batcher } from '../store/batcher.js';
import type { DamagedRows } from '../store/damaged-rows.js';
import type { Inbox } from '../store/inbox.js';
import { BusyRows } from './busy-rows.js';
import { Claimer } from './claimer.js';
import type { Followers } from './followers.js';
import { Handlers } from './handlers.js';
import type { Membership } from './membership.js';
import { Offers } from './offers.js';
import type { Tidier } from './tidier.js';
import type { Due } from './time-queue.js';
import { WakeTimer } from './wake-timer.js';

export interface SchedulerParts {
  runtime: Runtime;
  batcher: Batcher;
  damagedRows: DamagedRows;
  keeper: LeaseKeeper;
  keptRuns: KeptRuns;
  membership: Membership;
  followers: Followers;
  failures: StoredFailures;
  runner: Runner;
  tidier: Tidier;
  inbox: Inbox;
}

/**
 * Acts on each row when it falls due. If this instance has the task, it claims the work. Otherwise it only settles the
 * row, which records what time has done to it, such as an expired lease or a missed tick.
 */
export class Scheduler {
  readonly handlers: Handlers;
  readonly offers: Offers;
  private readonly wakeTimer: WakeTimer;
  private readonly busyRows: BusyRows;
  private readonly claimer: Claimer;
  private readonly polling: Loop;
  /** Keys that our own last write has left due, because more of their shards wait. */
  private readonly leftWithShards = new Set<string>();
  private started = false;
  private claiming = true;

  constructor(private readonly parts: SchedulerParts) {
    const { runtime } = parts;
    this.wakeTimer = new WakeTimer(runtime, (due) => this.onDue(due));
    this.busyRows = new BusyRows(runtime);
    this.claimer = new Claimer({ ...parts, busyRows: this.busyRows }, (key, afterMs) =>
      this.wakeTimer.note(key, runtime.storeClock.now() + afterMs),
    );
    this.handlers = new Handlers({ ...parts, claimer: this.claimer });
    this.offers = new Offers(parts, this.handlers);
    this.polling = new Loop(runtime, runtime.settings.pollMs, () => this.poll());
  }

  /** How far ahead a poll looks. */
  get horizonMs(): number {
    return 2 * this.parts.runtime.settings.pollMs;
  }

  start(): void {
    this.started = true;
    this.wakeTimer.start();
    if (this.claiming) this.handlers.start();
    this.polling.start(0);
  }

  /** The poll goes on, so that runs which are draining still hear of a cancel. */
  stopClaiming(): void {
    this.claiming = false;
    this.handlers.stop();
    this.parts.followers.stop();
    this.parts.tidier.stopDeleting();
    this.parts.inbox.stop();
    this.claimer.stop();
    this.parts.keptRuns.onShutdown();
  }

  async stop(): Promise<void> {
    this.wakeTimer.stop();
    await this.polling.stop();
  }

  /** Called after each write by this instance, which shows when the row is next due without waiting for a poll. */
  observe(key: string, decision: Decision): void {
    const { index, write, now } = decision;
    const time = this.handlers.observe(key, decision) ? undefined : this.wakeTimeOf(key, index);
    // The row is still due, and nothing was written. Trying again at once could spin for ever, so the next poll does
    // it.
    if (!write && time !== undefined && time <= now) return;
    this.wakeTimer.forget(key);
    this.leftWithShards.delete(key);
    // A row stays due while any of its shards waits. If this instance has no room for one, that is also left to the
    // next poll.
    if (time !== undefined && time <= now && this.claimer.roomForShards(key) === 0) return;
    if (time === undefined) return;
    this.wakeTimer.note(key, time);
    if (time <= now && write !== 'delete' && write?.state.sharded?.fresh.length) this.leftWithShards.add(key);
  }

  /** Wakes at `time` for a task of this instance whose stored wake time is wrong, so that no poll would find it. */
  lookAt(key: string, time: number): void {
    if (this.claiming && !this.claimer.isWaiting(key)) this.wakeTimer.note(key, time);
  }

  /** Claims a task of this instance at once, because a write that is on its way gives it work. */
  claimNow(key: string): void {
    if (this.started && this.claiming && !this.parts.keeper.has(key))
      this.claimer.add([{ key, time: -Infinity }]);
  }

  /** Whether this instance would itself claim the key's work, which waits in this queue. */
  claimsFrom(queue: string, key: string): boolean {
    if (!this.claiming) return false;
    return queue === ANY_INSTANCE
      ? !!this.parts.membership.get(key)
      : this.handlers.names.includes(handlerOf(queue));
  }

  /** One call at a time. Never rejects. */
  pollNow(): Promise<void> {
    return this.polling.runNow();
  }

  private async poll(): Promise<void> {
    const { runtime, membership, followers, failures, inbox } = this.parts;
    const { clock, store, storeClock } = runtime;
    const slice = new TimeSlice(clock);
    const withinMs = this.horizonMs;
    const queues = this.claiming
      ? [EXPIRED, ...this.handlers.names.flatMap((name) => [name, groupsOf(name)])]
      : [];
    const news = { queues, upstreams: followers.watchedKeys(), failures: failures.isWanted && this.claiming };
    for (let offset = 0; ; offset += POLL_PAGE_SIZE) {
      const sentAt = clock.monotonic();
      const page = await store.poll(
        offset === 0 ? { withinMs, ...news, inbox: inbox.exists } : { withinMs, offset },
      );
      storeClock.observe(page.now, sentAt);
      if (offset === 0) this.claimer.noteRoundTrip(clock.monotonic() - sentAt);
      for (const row of page.rows) {
        this.busyRows.notePolled(row, page.now);
        const time = this.wakeTimeOf(row.key, row);
        if (time !== undefined) this.wakeTimer.note(row.key, time);
      }
      this.wakeTimer.realign();
      if (offset === 0) this.passOn(page);
      if (page.rows.length < POLL_PAGE_SIZE || !this.claiming) break;
      if (slice.isOver) await slice.next();
    }
    membership.review();
  }

  private passOn({ now, queues, feeds, firstFailure = Infinity, hasInbox }: Poll): void {
    const { tidier, followers, failures } = this.parts;
    if ((queues.get(EXPIRED) ?? Infinity) <= now) tidier.deleteExpired();
    followers.onPoll(feeds);
    this.handlers.onPoll(queues);
    this.parts.inbox.onPoll(hasInbox);
    if (firstFailure < (now + 1) * 1000) failures.take(now);
  }

  private wakeTimeOf(key: string, { wakeAt, tidyAt }: WakeTimes): number | undefined {
    const { membership, keeper, runtime } = this.parts;
    if (keeper.has(key) || (this.claiming && membership.get(key) && !this.claimer.isWaiting(key)))
      return wakeAt;
    if (wakeAt !== tidyAt && this.claiming && this.offers.isOpen(key)) return wakeAt;
    // Rows of tasks that this instance does not have get a timer only when they are nearly due. Otherwise an app that
    // locks a key for each order would fill the wake timer.
    return tidyAt !== undefined && tidyAt <= runtime.storeClock.now() + this.horizonMs ? tidyAt : undefined;
  }

  private onDue(due: Due[]): void {
    const { runtime, keeper, membership, tidier, damagedRows } = this.parts;
    // The longest wait goes first. Keys that are due together come in another order on each instance, so that two
    // seldom ask for the same row.
    const ordered = due
      .map(({ key, time }) => ({ key, time, rank: runtime.random.fraction() }))
      .sort((a, b) => a.time - b.time || a.rank - b.rank);
    const toClaim = [];
    for (const { key, time } of ordered) {
      // A renewal is how a holder hears of a cancel. After our own write it would only keep others from the row.
      const isHeld = this.leftWithShards.delete(key) ? keeper.has(key) : keeper.renewKey(key);
      if (damagedRows.isBackingOff(key) || !(isHeld || this.claiming)) continue;
      if (!isHeld && this.offers.isOpen(key)) this.offers.take(key);
      // A row that we cannot claim now is still settled, so that its history and its health are up to date.
      const hasRoom = this.claiming && (this.claimer.roomForShards(key) ?? Number(!isHeld)) > 0;
      if (!hasRoom || !membership.get(key) || this.claimer.isWaiting(key)) tidier.tidyDue(key);
      else toClaim.push({ key, time });
    }
    this.claimer.add(toClaim);
  }
}
