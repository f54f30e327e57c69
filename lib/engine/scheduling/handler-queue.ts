import { groupsOf, handlerOf, isGroupQueue } from '../../core/limits/queues.js';
import { Round } from '../../core/limits/round.js';
import { storedClaim } from '../../core/machine/stored/stored-task.js';
import type { DeclaredHandler } from '../run/declared-task.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Decision, KeyOutcome } from '../store/batch.js';
import type { Batcher } from '../store/batcher.js';
import type { DamagedRows } from '../store/damaged-rows.js';
import type { DueSearch, Submit } from '../store/request-queue.js';
import type { Claimer, Turn } from './claimer.js';
import { LimitWait } from './limit-wait.js';
import { WakeTimer } from './wake-timer.js';

/** With the releases that ride along, this fills one change. */
const MAX_CLAIMS_PER_SEARCH = 100;
/** While the store works on one search, this process can start the jobs of another. More would delay other tasks. */
const MAX_OPEN_SEARCHES = 2;
/** How many of the rows that could not be claimed get another try at each poll. */
const TRIED_AGAIN_PER_POLL = 50;

export interface QueueParts {
  runtime: Runtime;
  batcher: Batcher;
  damagedRows: DamagedRows;
  claimer: Claimer;
}

/**
 * Claims the due tasks of one handler. It does not know their keys: it asks the store for as many of the earliest as can
 * start at once, so instances that share a backlog do not get in each other's way. Under limits, or while a
 * group may have due tasks, a `Round` chooses them.
 */
export class HandlerQueue {
  private readonly upcoming: WakeTimer;
  /** Since when a task may have been due. Absent while none is known to be. */
  private dueSince?: number;
  /** A group's place in line may have come. */
  private hasGroupsDue = false;
  private readonly limitWait: LimitWait;
  /** Rows that stay due and cannot be claimed, oldest first. They would otherwise be all that a search finds. */
  private readonly passedOver = new Set<string>();
  /** The rows whose claim has started nothing since the last poll. Once can be a lost race. */
  private readonly refused = new Set<string>();
  private readonly openClaims = new Set<string>();
  /** The `dueSince` of a search that found only rows which this instance was changing. Their answer brings it back. */
  private blockedSince?: number;
  /** Runs, and the claims that have been asked for. */
  private slotsTaken = 0;
  /** The runs of broadcasts that wait for a slot, oldest first. */
  private readonly borrowers = new Set<() => void>();
  private openSearches = 0;
  /** A second round would lose against the first, and a plain search would pass the groups. */
  private isInRound = false;
  private isWaitingForTurn = false;
  private running = false;

  constructor(
    readonly handler: DeclaredHandler,
    private readonly parts: QueueParts,
  ) {
    this.upcoming = new WakeTimer(parts.runtime, (due) => {
      this.hasGroupsDue ||= due.some(({ key }) => key !== handler.name);
      if (due[0]) this.noteDue(due[0].time);
    });
    this.limitWait = new LimitWait(parts.runtime, () => this.advance());
  }

  start(): void {
    this.running = true;
    this.upcoming.start();
  }

  stop(): void {
    this.running = false;
    this.upcoming.stop();
    this.limitWait.stop();
  }

  /** Gets the times of the earliest task with no group and of the first group in line, if they are due or nearly so. */
  onPoll(wakeAt: number | undefined, groupAt: number | undefined): void {
    this.refused.clear();
    let tried = 0;
    for (const key of this.passedOver) {
      if (this.parts.damagedRows.isBackingOff(key)) continue;
      this.passedOver.delete(key);
      if (++tried === TRIED_AGAIN_PER_POLL) break;
    }
    this.upcoming.realign();
    this.expect(wakeAt);
    this.expectGroup(groupAt);
    this.limitWait.onPoll();
  }

  /** Called after this instance has written the row, or tried to. */
  observe(key: string, { write, index: { queue = '', wakeAt } }: Decision): void {
    if (write) this.passedOver.delete(key);
    if (!this.passedOver.has(key) && handlerOf(queue) === this.handler.name) {
      if (isGroupQueue(queue)) this.expectGroup(wakeAt);
      else this.expect(wakeAt);
    }
    this.expect(this.blockedSince);
    this.blockedSince = undefined;
  }

  /** Called after a write by this instance has ended one of the handler's runs. */
  onSlotFreed(key: string, decision: Decision): void {
    if (!this.handler.limits) return;
    // The group's next task has waited already, so it is not left to a less busy instance first.
    if (
      typeof decision.write === 'object' &&
      decision.write.calls &&
      this.handler.limits.perGroup?.concurrency
    ) {
      this.hasGroupsDue = true;
      this.noteDue(-Infinity);
    }
    this.limitWait.onSlotFreed(key, decision);
  }

  /** Calls `onSlot` once a run that is no stored task's has a slot. The returned function ends the wait, or frees the slot. */
  borrowSlot(onSlot: () => void): () => void {
    let isOver = false;
    this.borrowers.add(onSlot);
    this.advance();
    return () => {
      if (!isOver && !this.borrowers.delete(onSlot)) this.slotsTaken--;
      isOver = true;
      this.advance();
    };
  }

  /** Only the earliest time is kept, because each search tells the next. */
  private expect(wakeAt = Infinity, name = this.handler.name): void {
    const { storeClock, settings } = this.parts.runtime;
    if (wakeAt <= storeClock.now() + 2 * settings.pollMs) this.upcoming.note(name, wakeAt);
  }

  private expectGroup(at: number | undefined): void {
    this.expect(at, groupsOf(this.handler.name));
  }

  private noteDue(time: number): void {
    this.dueSince = Math.min(time, this.dueSince ?? time);
    this.advance();
  }

  private advance(): void {
    for (const onSlot of this.borrowers) {
      // The search that waits for its turn is certain to take a slot.
      if (this.slotsTaken + Number(this.isWaitingForTurn && this.running) >= this.handler.maxPerInstance)
        return;
      this.borrowers.delete(onSlot);
      this.slotsTaken++;
      onSlot();
    }
    const { dueSince } = this;
    const isFull = this.slotsTaken >= this.handler.maxPerInstance || this.openSearches >= MAX_OPEN_SEARCHES;
    if (dueSince === undefined || isFull || this.isWaitingForTurn || !this.running) return;
    if (this.isInRound || this.limitWait.isOn) return;
    this.isWaitingForTurn = true;
    this.parts.claimer.offer(dueSince, (turn) =>
      this.parts.batcher.submitDue(this.handler.name, () => this.search(turn)),
    );
  }

  private search(turn: Turn): DueSearch {
    const dueSince = this.dueSince!;
    const limit = turn.take(Math.min(this.handler.maxPerInstance - this.slotsTaken, MAX_CLAIMS_PER_SEARCH));
    let unused = limit;
    const giveBack = (): void => {
      this.slotsTaken -= unused;
      turn.giveBack(unused);
      unused = 0;
    };
    this.slotsTaken += limit;
    this.openSearches++;
    this.isWaitingForTurn = false;
    // After a failure of the store it stays unset, and the next poll brings the search back.
    this.dueSince = undefined;
    const except = [...this.passedOver, ...this.openClaims];
    const round = this.startRound(limit, except);
    return {
      queue: this.handler.name,
      limit,
      except,
      round,
      onFound: (keys, submit, hasMore, nextAt) => {
        giveBack();
        if (!this.running) return;
        // The jobs must not inherit the async context of the store's call, in which tracing is off.
        this.parts.runtime.detached(() => keys.forEach((key) => this.claim(key, submit, round)));
        this.expect(nextAt);
        if (hasMore && (keys.length > 0 || round)) this.noteDue(dueSince);
        else if (hasMore) this.blockedSince = dueSince;
      },
      onEnd: (outcomes) => {
        giveBack();
        this.openSearches--;
        if (round) this.endRound(round, dueSince, outcomes);
        this.advance();
      },
    };
  }

  private startRound(limit: number, except: string[]): Round | undefined {
    const { name, limits } = this.handler;
    if (!this.hasGroupsDue && !limits?.concurrency && !limits?.rate) return undefined;
    this.hasGroupsDue = false;
    this.isInRound = true;
    this.limitWait.onRoundStart();
    return new Round(name, limits, limit, except);
  }

  private endRound(round: Round, dueSince: number, outcomes?: ReadonlyMap<string, KeyOutcome>): void {
    this.isInRound = false;
    if (!outcomes || !this.running) return;
    const isGroupLeft = round.isLost || round.nextGroupAt <= round.now;
    if (isGroupLeft) {
      this.hasGroupsDue = true;
      this.dueSince = Math.min(dueSince, this.dueSince ?? dueSince);
    } else this.expectGroup(round.nextGroupAt);
    this.limitWait.onRoundEnd(round, outcomes, this.dueSince !== undefined);
  }

  private claim(key: string, submit: Submit, round?: Round): void {
    const { handler, parts } = this;
    this.slotsTaken++;
    this.openClaims.add(key);
    let hasRun = false;
    void parts.claimer.claim({
      key,
      terms: { timeoutMs: handler.defaults.timeoutMs, leaseMs: handler.defaults.leaseMs, minHoldMs: 0 },
      job: handler.job,
      claim: storedClaim(handler, round && (() => round.permitFor(key))),
      submit,
      askAgain: () => {
        this.passedOver.delete(key);
        this.hasGroupsDue ||= !!round;
        this.noteDue(-Infinity);
      },
      onAnswer: (hasStarted) => {
        this.openClaims.delete(key);
        hasRun = hasStarted;
        if (hasStarted || round?.isLost) return;
        if (this.refused.has(key) || parts.damagedRows.isBackingOff(key)) this.passedOver.add(key);
        this.refused.add(key);
      },
      onOver: () => {
        this.slotsTaken--;
        if (hasRun) this.limitWait.onRunOver();
        this.advance();
      },
    });
  }
}
