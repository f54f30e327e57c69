// One claim of a handler's tasks under its limits, in which its groups take turns. All of the rule is here. A store
// reads what a round asks for, and writes what it gives together with the claims, while no other round of the handler
// can come between.
//
// The groups that may have work stand in a line, ordered by time. A round deals its claims to the first few, one each
// and then again, and sends those that it has served to the back. A group that is full or has nothing due steps out
// until the time when that changes, or until a write to one of its tasks calls it. So no round meets it meanwhile.
import { LATE_MS } from '../machine/ticks/catch-up.js';
import type { HandlerLimits } from '../options/limit-options.js';
import type { TaskRow } from '../row/task-row.js';
import type { Decide, DueKey, RowWrite } from '../store/task-store.js';
import { freedSlot, handlerOf, type Place } from './queues.js';
import { Budget, type Usage } from './usage.js';

/** A full group is looked at again after this long at most, in case a deploy has raised its limit. */
const LONGEST_WAIT_MS = LATE_MS;
/** For a group whose due tasks are all ones that the instance has to leave out. */
export const PASSED_OVER_WAIT_MS = 1000;

export interface GroupInLine extends Place {
  queue: string;
  usage: Usage;
  /** The earliest rows of its queue, due or not, up to `headsPerGroup`. They are read after its place. */
  heads: DueKey[];
}

/** What a store reads for a round. */
export interface Line {
  now: number;
  /** The handler's. It is read before all the rest. */
  usage: Usage;
  /** Up to `limit` groups whose place has come, first in line first. */
  groups: GroupInLine[];
  /** The `at` of the next in line, whether or not that has come. */
  nextGroupAt?: number;
  /** Up to `limit` due keys of the tasks with no group, earliest first. */
  ungrouped: string[];
  /** By queue, how many runs hold a key. Needed only if `countsRuns`, and read after the groups' places. */
  runs: Map<string, number>;
}

export interface RowDecision {
  row: TaskRow;
  write: RowWrite | 'delete';
}

/**
 * A group's new place: none, without `at`. If the group has been called since its place was read, its rows or runs may
 * not be those that the round saw. It must then get the round's time as `at`, or keep the place that it has.
 */
export interface Move {
  queue: string;
  at?: number;
  turn: number;
  /** Set if the group was served. It must then not keep its place. */
  usage?: Usage;
}

export interface RoundWrites {
  decisions: RowDecision[];
  /** The handler's. If it is absent, so is every claim. */
  usage?: Usage;
  moves: Move[];
}

/** Lets a claim start a run of a task that is still in this queue. */
export interface Permit {
  queue: string;
  /** See `Holder.turn`. */
  turn?: number;
}

/** A group in line, or the tasks with no group. */
interface Party extends Place {
  queue: string;
  budget: Budget;
  due: string[];
  picked: string[];
}

export class Round {
  /** Another round of the handler was in the way, or a row changed under this one. Nothing was claimed. */
  isLost = false;
  /** After `decide`: the store's time. */
  now = 0;
  /** After `decide`: from when the handler's own limits have room. Infinity if that takes the end of a run. */
  freeAt = -Infinity;
  /** After `decide`: the earliest place in the line. */
  nextGroupAt = Infinity;
  /** After `decide`: whether it has written a row, or taken a group out of the line. */
  hasWritten = false;
  private line!: Line;
  private budget!: Budget;
  private parties: Party[] = [];
  private readonly permits = new Map<string, Permit>();
  private isDeciding = false;

  /** @param limit The most claims that the instance has room for. */
  constructor(
    private readonly handler: string,
    private readonly limits: HandlerLimits | undefined,
    private readonly limit: number,
    private readonly except: string[],
  ) {}

  get countsRuns(): boolean {
    return (this.limits?.concurrency ?? this.limits?.perGroup?.concurrency) !== undefined;
  }

  /** One more than a group can get, to tell when it next has work. */
  headsPerGroup(groups: number): number {
    return this.shareOf(groups) + this.except.length + 1;
  }

  /**
   * Chooses the keys to claim. `hasMore`: tasks with no group may be left due.
   *
   * @param targets The keys that the change has apart from this round.
   * @param alongside Writes that land if the claims do, and that `line` does not show yet.
   */
  pick(
    line: Line,
    targets: Iterable<string>,
    alongside: RowDecision[] = [],
  ): { keys: string[]; hasMore: boolean } {
    const { now, usage, groups } = (this.line = line);
    const runs = this.runsAfter(alongside);
    const leftOut = new Set([...this.except, ...targets]);
    const toParty = (queue: string, { at, turn }: Place, budget: Budget, keys: string[]): Party => {
      return { queue, at, turn, budget, due: keys.filter((key) => !leftOut.has(key)), picked: [] };
    };
    this.budget = new Budget(
      this.limits,
      usage,
      [...runs.values()].reduce((sum, count) => sum + count, 0),
    );
    this.parties = groups.map((group) => {
      const budget = new Budget(this.limits?.perGroup, group.usage, runs.get(group.queue) ?? 0);
      const due = group.heads.filter(({ wakeAt }) => wakeAt <= now).map(({ key }) => key);
      return toParty(group.queue, group, budget, due);
    });
    const { at = 0, turn = 0 } = usage.ungrouped ?? {};
    const place = { at: at > now ? 0 : at, turn };
    const ungrouped = toParty(this.handler, place, new Budget(undefined, {}, 0), line.ungrouped);
    // Behind the last group that was read, it would pass those that were not.
    const isLineLonger = (line.nextGroupAt ?? Infinity) <= now;
    if (!isLineLonger || this.parties.some((group) => byPlace(ungrouped, group) <= 0))
      this.parties.push(ungrouped);
    this.parties.sort(byPlace);

    this.deal(
      Math.min(this.limit, this.budget.roomAt(now)),
      groups.length > 0 ? this.shareOf(groups.length) : this.limit,
    );
    const hasMore = ungrouped.due.length > ungrouped.picked.length || line.ungrouped.length === this.limit;
    return { keys: [...this.permits.keys()], hasMore };
  }

  /** A claim that is sent again later, by itself, gets none. The room that it was picked for may be gone by then. */
  permitFor(key: string): Permit | undefined {
    return this.isDeciding ? this.permits.get(key) : undefined;
  }

  /** @param rows Those of the picked keys that the store could get. `now` is no earlier than the line's. */
  decide(rows: TaskRow[], now: number, decide: Decide): RoundWrites {
    const decisions: RowDecision[] = [];
    this.isDeciding = true;
    try {
      for (const row of rows) {
        const write = decide(row, now);
        if (write) decisions.push({ row, write });
      }
    } finally {
      this.isDeciding = false;
    }
    const written = new Set(decisions.map(({ row }) => row.key));
    const claimed = new Set(decisions.filter(startsRun).map(({ row }) => row.key));
    this.now = now;
    this.budget.spend(claimed.size, now);
    this.freeAt = this.budget.freeAt(now);

    const usage: Usage = { ...this.budget.usage, turns: (this.line.usage.turns ?? 0) + this.permits.size };
    const moves: Move[] = [];
    this.nextGroupAt = this.line.nextGroupAt ?? Infinity;
    for (const party of this.parties) {
      const { queue, budget, picked } = party;
      const isServed = picked.length > 0;
      if (queue === this.handler) {
        if (isServed) usage.ungrouped = { at: now, turn: party.turn };
        continue;
      }
      budget.spend(picked.filter((key) => claimed.has(key)).length, now);
      const at = this.nextTurnAt(party, written, now);
      if (isServed || at !== now)
        moves.push({ queue, at, turn: party.turn, ...(isServed && { usage: budget.usage }) });
      this.nextGroupAt = Math.min(this.nextGroupAt, at ?? Infinity);
    }
    this.hasWritten = decisions.length > 0 || moves.some(({ at }) => at !== now);
    return { decisions, usage: this.permits.size > 0 ? usage : undefined, moves };
  }

  private shareOf(groups: number): number {
    return Math.ceil(this.limit / groups);
  }

  private runsAfter(decisions: RowDecision[]): Map<string, number> {
    const runs = new Map(this.line.runs);
    for (const { row, write } of decisions) {
      // The index of a row that was edited by hand may not have counted its run.
      const queue = row.isEdited ? undefined : freedSlot(row.state, write === 'delete' ? {} : write.state);
      if (queue !== undefined && handlerOf(queue) === this.handler)
        runs.set(queue, Math.max(0, (runs.get(queue) ?? 0) - 1));
    }
    return runs;
  }

  /** One each, in the order of the line, and again while there is room. */
  private deal(room: number, share: number): void {
    const { now, usage } = this.line;
    const hands = this.parties.map((party) => ({
      party,
      size: Math.min(share, party.due.length, party.budget.roomAt(now)),
    }));
    for (let lap = 0; hands.some(({ size }) => size > lap); lap++) {
      for (const { party } of hands.filter(({ size }) => size > lap)) {
        if (this.permits.size === room) return;
        const { queue, due } = party;
        party.turn = (usage.turns ?? 0) + this.permits.size + 1;
        party.picked.push(due[lap]!);
        const canFill = queue !== this.handler && this.limits?.perGroup?.concurrency !== undefined;
        this.permits.set(due[lap]!, { queue, turn: canFill ? party.turn : undefined });
      }
    }
  }

  /** A row that was written has called its group by itself, if it still waits. */
  private nextTurnAt({ queue, budget }: Party, written: Set<string>, now: number): number | undefined {
    const { heads } = this.line.groups.find((group) => group.queue === queue)!;
    const times = heads
      .filter(({ key }) => !written.has(key))
      .map(({ key, wakeAt }) =>
        wakeAt > now ? wakeAt : now + (this.except.includes(key) ? PASSED_OVER_WAIT_MS : 0),
      );
    if (times.length === 0) return undefined;
    return Math.max(Math.min(...times), Math.min(budget.freeAt(now), now + LONGEST_WAIT_MS));
  }
}

/**
 * For the groups that no round meets. One whose tasks were all unscheduled may have a place that is years ahead, or a
 * handler that no instance has. One that got its place while the store's clock was ahead would wait for that time.
 *
 * @param firstWakeAt That of the group's earliest task, read after its place.
 */
export function reviewPlace(
  at: number | undefined,
  firstWakeAt: number | undefined,
  now: number,
): 'forget' | 'call' | undefined {
  if (firstWakeAt === undefined) return 'forget';
  return (at ?? Infinity) > Math.max(firstWakeAt, now + LONGEST_WAIT_MS) ? 'call' : undefined;
}

function byPlace(a: Place, b: Place): number {
  return a.at - b.at || a.turn - b.turn;
}

function startsRun({ row, write }: RowDecision): boolean {
  const holder = write === 'delete' ? undefined : write.state.holder;
  return holder !== undefined && holder.claimId !== row.state.holder?.claimId;
}
