// What a handler or a group has used of its limits. Runs are counted from the tasks' rows, so only past claims are kept.
import { LATE_MS } from '../machine/ticks/catch-up.js';
import { parseObject } from '../row/damage.js';
import type { TaskLimits } from '../task.types.js';
import type { Place } from './queues.js';

/**
 * Beyond this many entries, claims within the same such share of `perMs` are merged at the later time. So any `max` takes
 * little room, and at worst that share of the rate goes unused.
 */
const EXACT_ENTRIES = 64;

/** `keptUntil` is by the claimant's `perMs`, so that an instance with a shorter one does not drop what it still counts. */
type Claims = [at: number, count: number, keptUntil: number];

/** This is stored data. */
export interface Usage {
  /** Oldest first. Only under a `rate`. */
  claims?: Claims[];
  /** When a claim last took all the room that was left. */
  fullAt?: number;
  /** Of a handler: how many claims its rounds have handed out. */
  turns?: number;
  /** Of a handler: the place of its tasks that have no group. */
  ungrouped?: Place;
}

/** What cannot be read counts as unused, and the next claim replaces it. */
export function decodeUsage(text: string | null | undefined): Usage {
  const usage = parseObject<Usage>(text ?? '{}') ?? {};
  const { claims = [], fullAt = 0, turns = 0, ungrouped = { at: 0, turn: 0 } } = usage;
  const isSound =
    Array.isArray(claims) &&
    claims.every((each) => Array.isArray(each) && each.length === 3 && each.every(Number.isFinite)) &&
    [fullAt, turns, ungrouped?.at, ungrouped?.turn].every(Number.isFinite);
  return isSound ? usage : {};
}

/** From when a group's usage no longer matters. */
export function expiryOf({ claims = [], fullAt = -LATE_MS }: Usage): number {
  return Math.max(fullAt + LATE_MS, ...claims.map(([, , keptUntil]) => keptUntil));
}

/** One set of limits, with what has been used of it. */
export class Budget {
  constructor(
    private readonly limits: TaskLimits | undefined,
    public usage: Usage,
    private runs: number,
  ) {}

  /** How many claims may be made now. */
  roomAt(now: number): number {
    const { concurrency = Infinity, rate } = this.limits ?? {};
    const claimsLeft = rate
      ? rate.max - this.counted(now).reduce((sum, [, count]) => sum + count, 0)
      : Infinity;
    return Math.max(0, Math.min(concurrency - this.runs, claimsLeft));
  }

  /** From when there is room for a claim. Infinity if that takes the end of a run. */
  freeAt(now: number): number {
    const { concurrency = Infinity, rate } = this.limits ?? {};
    if (this.runs >= concurrency) return Infinity;
    let claims = 0;
    const filling = this.counted(now).findLast(([, count]) => (claims += count) >= rate!.max);
    return filling ? filling[0] + rate!.perMs : now;
  }

  /** Whether due tasks wait because of the limits. Room that has only just come free does not say otherwise. */
  holdsBack(now: number): boolean {
    const { fullAt = -Infinity } = this.usage;
    const wasFull = fullAt <= now && now < fullAt + LATE_MS;
    return !!this.limits && (wasFull || this.roomAt(now) === 0);
  }

  spend(count: number, now: number): void {
    if (count === 0) return;
    const rate = this.limits?.rate;
    const claims = this.past(now).filter(
      ([at, , keptUntil]) => Math.max(keptUntil, at + (rate?.perMs ?? 0)) > now,
    );
    if (rate) {
      const [lastAt = -Infinity, lastCount = 0, lastUntil = 0] = claims.at(-1) ?? [];
      const stepOf = (time: number): number => Math.floor((time * EXACT_ENTRIES) / rate.perMs);
      const at = Math.max(now, lastAt);
      if (at === lastAt || (claims.length >= EXACT_ENTRIES && stepOf(at) === stepOf(lastAt)))
        claims[claims.length - 1] = [at, lastCount + count, Math.max(lastUntil, at + rate.perMs)];
      else claims.push([at, count, at + rate.perMs]);
    }
    this.runs += count;
    this.usage = { ...this.usage, claims: claims.length > 0 ? claims : undefined };
    if (this.roomAt(now) === 0) this.usage.fullAt = now;
  }

  private counted(now: number): Claims[] {
    const rate = this.limits?.rate;
    return rate ? this.past(now).filter(([at]) => at + rate.perMs > now) : [];
  }

  /** Claims that are dated far ahead were made while the store's clock was wrong, and would stop all work until then. */
  private past(now: number): Claims[] {
    return this.usage.claims?.filter(([at]) => at <= now + LATE_MS) ?? [];
  }
}
