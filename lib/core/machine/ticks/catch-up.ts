// The rule of `catchUp`. A tick comes from a schedule or, for a follower, from a success of its upstream. Each tick
// that comes ends up in exactly one place: among those that wait for their run, or in the record of a gap.
import type { Success } from '../../row/entries.js';
import type { TaskState, Work } from '../../row/task-row.js';
import type { SkipReason } from '../../run.types.js';
import { nextTick, type TickSpan, ticksThrough } from '../../schedule/ticks.js';
import { type Draft, isHeld, orNone, recordId } from '../draft.js';
import { hasCheckpoint, waitsToGoOn } from '../work/checkpoints.js';
import { dropRetries } from '../work/failures.js';
import { lastTickBy, startOf } from './timing.js';

/** A tick this late is missed under `catchUp: 'none'`, and any work this late is overdue. */
export const LATE_MS = 60_000;
const MAX_DUE_TICKS = 1000;

/** An instant of a schedule, or a success of an upstream. */
type Tick = number | Success;

const scheduledAtOf = (tick: Tick): number => (typeof tick === 'number' ? tick : tick.tick);

/** A success is late from when it was stored, and not from its own tick, since the upstream may have run for long. */
const cameAt = (draft: Draft, tick: Tick): number =>
  startOf(draft, typeof tick === 'number' ? tick : tick.at);

/**
 * Takes in the ticks of the schedule that have come by `cameBy`.
 *
 * @param wasHeld Whether the key was taken all that time.
 */
export function passTicks(draft: Draft, cameBy: number, wasHeld: boolean): void {
  const { state, schedule } = draft;
  if (!schedule) return;
  const until = lastTickBy(draft, cameBy);
  const reason = skipReason(draft, wasHeld);
  const passUntil = (time: number): void => {
    if (state.nextTickAt === undefined || state.nextTickAt > time) return;
    const { older, newest, next } = ticksThrough(schedule, state.nextTickAt, time, roomFor(draft, reason));
    state.dueTicks = admitTicks(draft, state.dueTicks, newest, reason, older);
    state.nextTickAt = next;
  };

  const { ranEarly } = state;
  if (ranEarly && ranEarly.from <= until) {
    passUntil(ranEarly.from - 1);
    if ((state.nextTickAt ?? 0) <= ranEarly.until) state.nextTickAt = nextTick(schedule, ranEarly.until);
    if (ranEarly.until < until) state.ranEarly = undefined;
  }
  passUntil(until);
}

/**
 * Gives the ticks that wait once the `fresh` ones have come, and records the others as skipped for `reason`.
 *
 * @param unlisted Ticks that came before the `fresh` ones, and are only counted because they cannot be among the
 * newest.
 */
export function admitTicks<T extends Tick>(
  draft: Draft,
  waiting: T[] | undefined,
  fresh: T[],
  reason: SkipReason,
  unlisted?: TickSpan,
): T[] | undefined {
  const runsAll = draft.catchUp === 'all';
  const ordered = [...(waiting ?? []), ...fresh].sort((a, b) => scheduledAtOf(a) - scheduledAtOf(b));
  const newest = ordered.slice(Math.max(0, ordered.length - roomFor(draft, reason)));
  // Under 'all' no tick takes the place of another, so those that were waiting before a pause go on waiting.
  const kept = new Set(runsAll && reason === 'paused' ? waiting : newest);
  const isSkipped = (tick: T): boolean => !kept.has(tick);

  skipTicks(draft, waiting?.filter(isSkipped), reason);
  if (!runsAll) {
    const latest = Math.max(unlisted?.last ?? -Infinity, ...fresh.map(scheduledAtOf));
    dropRetries(draft, (retry) => givesWayTo(draft.state, latest, retry));
  }
  if (unlisted) noteGap(draft, unlisted, reason);
  skipTicks(draft, fresh.filter(isSkipped), reason);
  return orNone([...kept]);
}

/** Unless every tick is to run, a newer tick takes the place of a retry that nobody has asked for and that has no checkpoint. */
export function givesWayTo(state: TaskState, tick: number, retry: Work): boolean {
  return isTick(retry) && !retry.asked && retry.scheduledAt! <= tick && !hasCheckpoint(state, retry);
}

export function isTick({ origin }: Work): boolean {
  return origin === 'tick' || origin === 'follow';
}

/** Gives the waiting ticks that can still start on time, and records the others as skipped. */
export function keepPunctual<T extends Tick>(draft: Draft, waiting: T[] | undefined): T[] | undefined {
  const isLate = (tick: T): boolean => draft.now - cameAt(draft, tick) >= LATE_MS;
  if (draft.catchUp !== 'none' || !waiting?.some(isLate)) return waiting;
  skipTicks(draft, waiting.filter(isLate), skipReason(draft, isHeld(draft)));
  return orNone(waiting.filter((tick) => !isLate(tick)));
}

export function skipReason({ row, state }: Draft, wasHeld: boolean): SkipReason {
  // Nobody knows when `yn` was edited in SQL, so both of its values count.
  if (row.applied.paused || row.controls.paused) return 'paused';
  return wasHeld || waitsToGoOn(state) ? 'overlap' : 'missed';
}

/** Records the ticks as skipped. The caller takes them out of the row. */
export function skipTicks(draft: Draft, ticks: Tick[] | undefined, reason: SkipReason): void {
  if (!ticks?.length) return;
  const times = ticks.map(scheduledAtOf);
  noteGap(draft, { first: Math.min(...times), last: Math.max(...times), count: times.length }, reason);
}

/** Adds the ticks to the newest gap if they continue it, and otherwise starts another. */
export function noteGap(draft: Draft, { first, last, count }: TickSpan, reason: SkipReason): void {
  const { state, now, actor } = draft;
  let gap = state.gap;
  const gapEnd = gap?.until ?? 0;
  // A follower's ticks can share an instant.
  const isLater = first > gapEnd || (first === gapEnd && state.following !== undefined);
  // A gap must not span a tick that still waits, since that one will run.
  const continues = isLater && !state.dueTicks?.some((tick) => tick > gapEnd && tick < first);
  if (gap?.reason !== reason || !continues) {
    const sequence = draft.nextSequence();
    gap = {
      id: recordId(sequence, actor.newId()),
      key: draft.row.key,
      sequence,
      status: 'skipped',
      reason,
      scheduledAt: first,
      startedAt: now,
      attempt: 0,
      instanceId: actor.instanceId,
    };
    draft.noteStatus('skipped');
  }
  state.gap = { ...gap, until: last, count: (gap.count ?? 0) + count, finishedAt: now };
  draft.record(state.gap);

  // The app gets one event for each gap that a transition adds to.
  const previous = draft.notices.at(-1);
  if (previous?.type === 'skipped' && previous.record.id === gap.id) {
    previous.record = state.gap;
    previous.ticks += count;
  } else {
    draft.notices.push({ type: 'skipped', record: state.gap, ticks: count });
  }
}

/** How many of the newest ticks may wait for their run, when the others would be skipped for `reason`. */
function roomFor({ catchUp }: Draft, reason: SkipReason): number {
  if (reason === 'paused' || (reason === 'overlap' && catchUp === 'none')) return 0;
  return catchUp === 'all' ? MAX_DUE_TICKS : 1;
}
