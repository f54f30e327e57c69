// Every tick that passes ends up in exactly one place: the list of due ticks, or a gap record.
import type { SkipReason } from '../../run.types.js';
import { nextTick, type TickSpan, ticksThrough } from '../../schedule/ticks.js';
import { Draft, orNone, recordId } from '../draft.js';
import { dropRetries } from '../work/failures.js';

/** A tick this late is missed under `catchUp: 'none'`, and any work this late is overdue. */
export const LATE_MS = 60_000;

const MAX_DUE_TICKS = 1000;

/** Passes the ticks up to `until`. `held` says whether the key was taken all that time. */
export function passTicks(draft: Draft, until: number, held: boolean): void {
  const { state, schedule } = draft;
  const { ranEarly } = state;
  if (schedule && ranEarly && ranEarly.from <= until) {
    passEachTick(draft, ranEarly.from - 1, held);
    if ((state.nextTickAt ?? 0) <= ranEarly.until) state.nextTickAt = nextTick(schedule, ranEarly.until);
    if (ranEarly.until < until) state.ranEarly = undefined;
  }
  passEachTick(draft, until, held);
}

function passEachTick(draft: Draft, until: number, held: boolean): void {
  const { state, schedule, catchUp } = draft;
  if (!schedule || state.nextTickAt === undefined || state.nextTickAt > until) return;
  const reason = skipReason(draft, held);
  const { older, newest, next } = ticksThrough(
    schedule,
    state.nextTickAt,
    until,
    roomForTicks(draft, reason),
  );

  if (catchUp === 'all') {
    skipDueTicks(draft, (state.dueTicks?.length ?? 0) + newest.length - MAX_DUE_TICKS, reason);
  } else {
    skipDueTicks(draft, Infinity, reason);
    dropRetries(draft, (retry) => retry.origin === 'tick' && !retry.asked);
  }
  if (older) skip(draft, older, reason);
  state.dueTicks = orNone([...(state.dueTicks ?? []), ...newest]);
  state.nextTickAt = next;
}

/**
 * The rule of `catchUp`, for a schedule's ticks and a follower's alike: how many of the newest may wait for their run.
 *
 * @param reason Why the others are skipped.
 */
export function roomForTicks({ catchUp }: Draft, reason: SkipReason): number {
  if (reason === 'paused' || (reason === 'overlap' && catchUp === 'none')) return 0;
  return catchUp === 'all' ? MAX_DUE_TICKS : 1;
}

export function skipLateTicks(draft: Draft, held: boolean): void {
  if (draft.catchUp !== 'none') return;
  const late = draft.state.dueTicks?.filter((tick) => draft.now - tick >= LATE_MS);
  skipDueTicks(draft, late?.length ?? 0, skipReason(draft, held));
}

/** Gives up on the oldest `count` due ticks. */
export function skipDueTicks(draft: Draft, count: number, reason: SkipReason): void {
  const due = draft.state.dueTicks ?? [];
  const skipped = due.slice(0, Math.max(0, count));
  const [first, last] = [skipped[0], skipped.at(-1)];
  if (first === undefined || last === undefined) return;
  draft.state.dueTicks = orNone(due.slice(skipped.length));
  skip(draft, { first, last, count: skipped.length }, reason);
}

export function skipReason({ row }: Draft, held: boolean): SkipReason {
  // Nobody knows when `yn` was edited in SQL, so both of its values count.
  if (row.applied.paused || row.controls.paused) return 'paused';
  return held ? 'overlap' : 'missed';
}

export function skip(draft: Draft, { first, last, count }: TickSpan, reason: SkipReason): void {
  const { state, now, actor } = draft;
  let gap = state.gap;
  const gapEnd = gap?.until ?? 0;
  // A follower's ticks can share an instant.
  const isLater = first > gapEnd || (first === gapEnd && state.following !== undefined);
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

  const previous = draft.notices.at(-1);
  if (previous?.type === 'skipped' && previous.record.id === gap.id) {
    previous.record = state.gap;
    previous.ticks += count;
  } else {
    draft.notices.push({ type: 'skipped', record: state.gap, ticks: count });
  }
}
