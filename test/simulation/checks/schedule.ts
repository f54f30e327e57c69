// The ticks, worked out by arithmetic.
import type { KeyLedger, RowEntry } from '../world/ledger.js';

/** The simulation's cron expressions all step through the seconds by a divisor of 60. */
export function nextTickAfter({ override, declaration }: RowEntry, time: number) {
  const schedule = override ?? declaration.schedule;
  if (!schedule) return Infinity;
  const { startAt = 0, endAt = Infinity } = declaration;
  const isInterval = 'everyMs' in schedule;
  const period = isInterval ? schedule.everyMs : 1000 * Number(/\d+/.exec(schedule.cron)[0]);
  const origin = isInterval ? startAt : 0;
  const tick = origin + period * (Math.floor((Math.max(time, startAt - 1) - origin) / period) + 1);
  return tick <= endAt ? tick : Infinity;
}

/**
 * Each tick, and when it came, which is later by the task's jitter. Each schedule is in force from the write that stored
 * it, or from a tick that was then waiting for its jitter. A clock that is ahead brings no tick forward.
 */
export function arrivalsOf({ writes }: KeyLedger, until: number) {
  const arrivals: { tick: number; at: number }[] = [];
  let tick = Infinity;
  for (const [index, write] of writes.entries()) {
    const { declaration, since, delayMs, dropsWork } = write;
    if (!declaration) continue;
    const before = writes[index - 1];
    const end = writes[index + 1]?.since ?? until;
    // The ledger does not see a schedule that came and went within one commit.
    const startsAfresh = dropsWork === 'surely' || (write.isCrowded && write.nextTickAt > write.now);
    tick = nextTickAfter(write, before?.delayMs && !startsAfresh ? Math.min(since, tick - 1) : since);
    // A new stored task may get a first tick that has just passed.
    if (dropsWork && !before?.definition && write.nextTickAt === nextTickAfter(write, 0))
      tick = write.nextTickAt;
    for (; tick + delayMs <= end; tick = nextTickAfter(write, tick))
      arrivals.push({ tick, at: Math.max(tick + delayMs, since) });
  }
  return arrivals;
}

export function ticksOf(seen: KeyLedger, until: number) {
  return arrivalsOf(seen, until).map(({ tick }) => tick);
}

export function isOutsideBounds({ declaration }: RowEntry, time: number) {
  return time < declaration?.startAt || time > declaration?.endAt;
}
