// A pool has a number of places, and each piece of work has a turn in one of them.
//
// Work that waits for other work on its own pool would deadlock once every place held such a waiter. So a turn lends
// its place to the work that it hands over, one piece at a time: that always makes progress, and stays within the limit.
import { type Frame, frames, type RunScope } from '../engine/run-context.js';
import { Line } from './line.js';
import type { AppOwner, Owner } from './owner.js';
import type { PoolOptions } from './pool-options.js';

/** Where a piece of work comes from. */
export interface Origin {
  readonly owner: Owner;
  readonly scope: RunScope | undefined;
  /** The turn in which it was handed over. */
  readonly outer: Turn | undefined;
}

export function originOfCaller(app: AppOwner): Origin {
  const frame = frames.getStore();
  return { owner: app.current(), scope: frame?.scope, outer: frame?.turn as Turn | undefined };
}

interface Waiter {
  origin: Origin;
  /** The pool's queue, and that of each turn that could lend it a place. */
  lines: Line<Waiter>[];
  onTurn(turn: Turn): void;
}

/** It is also the frame in which its work runs. */
export class Turn implements Frame {
  readonly owner: Owner;
  readonly scope: RunScope | undefined;
  outer: Turn | undefined;
  ended = false;
  lender?: Turn;
  borrower?: Turn;
  line?: Line<Waiter>;

  /** @param hasPlace False while it borrows one, and for work that its caller runs. */
  constructor(
    readonly places: Places,
    origin: Origin,
    public hasPlace: boolean,
  ) {
    this.owner = origin.owner;
    this.scope = origin.scope;
    this.outer = origin.outer;
  }

  get turn(): Turn {
    return this;
  }
}

/** Decides whose turn it is. It calls no work itself, so each piece stays in its submitter's async context. */
export class Places {
  /** Places in use. */
  active = 0;
  private readonly queue = new Line<Waiter>();

  constructor(readonly limits: Required<PoolOptions>) {}

  get queued(): number {
    return this.queue.size;
  }

  get isFull(): boolean {
    return this.queue.size >= this.limits.queueCapacity && this.active >= this.limits.maxConcurrency;
  }

  /** A turn, if there is one without waiting. */
  take(origin: Origin): Turn | undefined {
    if (this.active < this.limits.concurrency) return this.occupy(origin);
    const lender = this.turnsAround(origin).find((turn) => !turn.borrower);
    return lender && this.lend(lender, origin);
  }

  /** For when `take` gave nothing. `onTurn` may be called at once. Returns a function that gives up waiting. */
  wait(origin: Origin, onTurn: (turn: Turn) => void): () => void {
    const lines = [this.queue, ...this.turnsAround(origin).map((turn) => (turn.line ??= new Line()))];
    const waiter = { origin, lines, onTurn };
    for (const line of lines) line.join(waiter);
    this.serveQueue();
    return () => leaveLines(waiter);
  }

  /** Whether further work may use the turn, because it would be given the place again anyway. */
  mayKeep(turn: Turn): boolean {
    return !turn.borrower && this.queue.size === 0 && this.active <= this.limits.concurrency;
  }

  end(turn: Turn): void {
    const { lender, borrower, hasPlace } = turn;
    turn.ended = true;
    turn.lender = turn.borrower = undefined;
    // Work that hands over its own successor must not build a chain without end.
    while (turn.outer?.ended) turn.outer = turn.outer.outer;

    if (lender) lender.borrower = borrower;
    if (borrower) {
      borrower.lender = lender;
      borrower.hasPlace = hasPlace;
    } else if (lender) {
      const waiter = nextIn(lender.line);
      waiter?.onTurn(this.lend(lender, waiter.origin));
    } else if (hasPlace) {
      this.active--;
      this.serveQueue();
    }
  }

  private serveQueue(): void {
    const { concurrency, maxConcurrency, queueCapacity } = this.limits;
    while (this.active < (this.queue.size > queueCapacity ? maxConcurrency : concurrency)) {
      const waiter = nextIn(this.queue);
      if (!waiter) return;
      waiter.onTurn(this.occupy(waiter.origin));
    }
  }

  private occupy(origin: Origin): Turn {
    this.active++;
    return new Turn(this, origin, true);
  }

  private lend(lender: Turn, origin: Origin): Turn {
    const turn = new Turn(this, origin, false);
    turn.lender = lender;
    lender.borrower = turn;
    return turn;
  }

  /** The live turns on this pool that the work comes from, innermost first. */
  private turnsAround(origin: Origin): Turn[] {
    const turns: Turn[] = [];
    for (let turn = origin.outer; turn; turn = turn.outer) {
      if (turn.places === this && !turn.ended) turns.push(turn);
    }
    return turns;
  }
}

function nextIn(line: Line<Waiter> | undefined): Waiter | undefined {
  const waiter = line?.shift();
  if (waiter) leaveLines(waiter);
  return waiter;
}

function leaveLines(waiter: Waiter): void {
  for (const line of waiter.lines) line.leave(waiter);
}
