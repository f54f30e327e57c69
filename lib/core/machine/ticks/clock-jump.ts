// A store whose clock was ahead for a while leaves times in the row that have not come yet. Waits that are
// plainly false end by themselves. The schedule and a lease go back only when an operator calls `resume`.
import type { StoredRecord } from '../../row/entries.js';
import type { Holder } from '../../row/task-row.js';
import { nextTick } from '../../schedule/ticks.js';
import { type Draft, orNone } from '../draft.js';
import { shardedOf } from '../shards/sharded-run.js';
import { LATE_MS } from './catch-up.js';

/** A key's newest records, newest first. The row itself knows only the last run. */
export interface RecentHistory {
  records: StoredRecord[];
  /** No older record was trimmed or left unread. */
  isWhole: boolean;
}

/** Shortens the waits that can lie so far in the future only because the clock was ahead. */
export function dropFalseWaits({ state, now }: Draft): void {
  const { trigger, recheckAt = 0, minHoldUntil = 0, minHoldFrom = Infinity, lastRun } = state;
  if (trigger && trigger.notBefore > now) state.trigger = { ...trigger, notBefore: now };
  if (recheckAt > now + LATE_MS) state.recheckAt = now;
  if ((state.jitterCutAt ?? 0) > now) state.jitterCutAt = now;
  const heldFrom = lastRun?.startedAt ?? minHoldFrom;
  if (minHoldUntil > heldFrom) {
    const until = now + (minHoldUntil - heldFrom);
    // The hold counts from now instead, but only if it then ends well before its false start. The test above then fails
    // in later transitions, which would otherwise set the hold again each time.
    if (until + LATE_MS < heldFrom) state.minHoldUntil = until;
  }
}

/** Whether the row has already passed a tick that is over a minute away. It would not run when its time comes. */
export function isAheadOfClock({ state: { nextTickAt, ranEarly }, schedule, now }: Draft): boolean {
  if (!schedule || nextTickAt === undefined || nextTickAt <= now + LATE_MS) return false;
  const leftOutUntil = ranEarly && ranEarly.from <= now + LATE_MS ? ranEarly.until : 0;
  return (nextTick(schedule, Math.max(now + LATE_MS, leftOutUntil)) ?? Infinity) < nextTickAt;
}

/** The time up to which ticks may have run or been queued: now, unless the clock was ahead. */
export function passedUntil({ state, schedule, now }: Draft): number {
  const { nextTickAt, sequence = 0, repairedAt = now } = state;
  // A repair forgets the schedule, and with it how far that had come.
  if (!schedule) return Math.max(now, repairedAt);
  // The sequence shows the latest time that the row has seen.
  const passed = Math.min(Math.floor(sequence / 1000) + 1, (nextTickAt ?? 0) - 1);
  if (passed <= now + 1) return now;
  // Ticks of an earlier schedule may have run early too. After a resume, `ranEarly` keeps them from running again.
  const known = [state.lastRun?.scheduledAt, state.holder?.scheduledAt, state.dueTicks?.at(-1)];
  const knowsEarlyTick = !state.ranEarly && known.some((tick) => (tick ?? now) > now);
  return knowsEarlyTick || (nextTick(schedule, now) ?? Infinity) <= passed ? passed : now;
}

/** Whether the run started at a time that is over a minute away. Its lease and its timeout are as far off. */
export function isHeldAhead(holder: Holder | undefined, now: number): holder is Holder {
  return holder !== undefined && holder.startedAt > now + LATE_MS;
}

/**
 * Moves a run that started in the future back to now. It keeps a whole lease, which is the most that its holder relies
 * on.
 */
export function rewindHolder({ state, now }: Draft): void {
  const { holder } = state;
  if (!isHeldAhead(holder, now)) return;
  const aheadMs = holder.startedAt - now;
  state.holder = {
    ...holder,
    startedAt: now,
    leaseUntil: holder.leaseUntil - aheadMs,
    timeoutAt: holder.timeoutAt - aheadMs,
    lostAt: holder.lostAt && holder.lostAt - aheadMs,
    minHoldUntil: holder.minHoldUntil && holder.minHoldUntil - aheadMs,
  };
  const sharded = shardedOf(state);
  if (!sharded) return;
  // A shard that started once the clock was right again has its lease in the right time already.
  const back = (time: number): number => (time >= holder.startedAt ? time - aheadMs : time);
  const { timeoutAt } = state.holder;
  state.sharded = {
    ...sharded,
    running: sharded.running.map((shard) => ({
      ...shard,
      startedAt: back(shard.startedAt),
      leaseUntil:
        shard.startedAt >= holder.startedAt
          ? shard.leaseUntil - aheadMs
          : Math.min(shard.leaseUntil, timeoutAt),
      timeoutAt,
    })),
    retries: sharded.retries.map((retry) => ({ ...retry, notBefore: back(retry.notBefore) })),
    movedAt: back(sharded.movedAt),
  };
}

/** Takes the schedule up again from now, leaving out the ticks that have run already. */
export function rewind(draft: Draft, history: RecentHistory): void {
  const { state, schedule, now } = draft;
  if (!schedule || !isAheadOfClock(draft)) return;
  noteEarlyTicks(draft, history);
  state.nextTickAt = nextTick(schedule, now);
  state.dueTicks = orNone(state.dueTicks?.filter((tick) => tick <= now));
  state.gap = undefined;
  const notBefore = now + (state.declaration?.retryDelayMs ?? 0);
  state.retries = state.retries?.map((retry) => ({
    ...retry,
    notBefore: Math.min(retry.notBefore, notBefore),
  }));
}

/** Keeps the ticks that have run before their time from running again when it comes. */
export function noteEarlyTicks({ state, catchUp, now }: Draft, { records, isWhole }: RecentHistory): void {
  const runs = records.filter(({ status }) => status !== 'skipped');
  const early = [...runs, state.lastRun, state.holder]
    // A trigger may name any time. A tick's run counts whenever it started, since an earlier resume may have moved
    // that.
    .flatMap((run) => (run && (run.startedAt > now || run.origin === 'tick') ? (run.scheduledAt ?? []) : []))
    .concat(Object.values(state.ranEarly ?? {}))
    .filter((tick) => tick > now && tick < (state.nextTickAt ?? Infinity));
  // Under 'all' a whole backlog runs early, and may have pushed its own start out of the history.
  const oldestEarly = runs.findLastIndex((run) => run.startedAt > now);
  const mayBeMore = catchUp === 'all' && !isWhole && (oldestEarly < 0 || oldestEarly === runs.length - 1);
  state.ranEarly = orNone(early) && { from: mayBeMore ? now : Math.min(...early), until: Math.max(...early) };
}
