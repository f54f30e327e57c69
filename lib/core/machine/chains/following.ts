// The follower's side of `follows`. Its cursor passes each new success of the upstream once. The success then ends up in
// a gap record, or waits: the next few in the follower's row, where each is claimed like a tick, and the rest in the feed.
import type { Success } from '../../row/entries.js';
import type { PendingRun, TaskState } from '../../row/task-row.js';
import type { SkipReason } from '../../run.types.js';
import type { Feed, Following } from '../../views/chain-state.js';
import { Draft, orNone } from '../draft.js';
import { LATE_MS, roomForTicks, skip, skipReason } from '../ticks/pass-ticks.js';
import { dropRetries } from '../work/failures.js';

/** The most successes in a `FeedPage`, and in a follower's row. */
export const SUCCESSES_PER_PAGE = 100;
/** The row takes no further success once its results are this long, since each release writes them again. */
const MAX_DUE_LENGTH = 16 * 1024;

/** All the successes with the numbers from `first` to `last` that the feed still has, oldest first. */
export interface FeedPage {
  first: number;
  last: number;
  successes: Success[];
}

/** Nothing while a declaration without `follows` stands, as in a deploy. The cursor then waits where it is. */
export function followingOf({ following, declaration }: TaskState): Following | undefined {
  return following && following.key === declaration?.follows ? following : undefined;
}

/**
 * Moves the cursor to the end of `feed`, which may have been read at any time: one that is out of date has nothing new.
 *
 * @param page The feed's newest successes.
 */
export function takeSuccesses(
  draft: Draft,
  upstream: string,
  feed: Feed,
  page: FeedPage,
  held: boolean,
): void {
  const { state } = draft;
  if (state.declaration?.follows !== upstream) return;
  const following = followingOf(state);
  if (!following) {
    state.following = { key: upstream, cursor: feed.last, cursorAt: feed.lastAt };
    return;
  }
  const first = firstNew(feed, page, following);
  if (first > feed.last) return;
  state.following = {
    ...following,
    cursor: feed.last,
    cursorAt: Math.max(following.cursorAt ?? 0, feed.lastAt ?? 0),
  };
  const reason = skipReason(draft, held);
  const fresh = page.successes.filter(({ number }) => number >= first);
  const room = roomForTicks(draft, cameWhileHeld(state, fresh) ? skipReason(draft, true) : reason);
  if (room > 1) {
    const { owed = [] } = following;
    const start = owed.at(-1)?.[1] === first - 1 ? owed.at(-1)![0] : first;
    state.following.owed = [...owed.filter(([each]) => each !== start), [start, feed.last]];
    return loadOwed(draft, upstream, page);
  }
  const waiting = following.due ?? [];
  skipUnseen(draft, feed.last + 1 - first - fresh.length, fresh[0], reason);
  // What was waiting before a pause goes on waiting.
  const due =
    reason === 'paused'
      ? waiting
      : [...waiting, ...fresh].sort((a, b) => b.tick - a.tick || b.number - a.number).slice(0, room);
  skipSuccesses(
    draft,
    [...waiting, ...fresh].filter((success) => !due.includes(success)),
    reason,
  );
  state.following.due = orNone(due);
  if (draft.catchUp === 'all') return;
  const newest = Math.max(...fresh.map(({ tick }) => tick));
  dropRetries(draft, (retry) => retry.origin === 'follow' && !retry.asked && retry.scheduledAt! <= newest);
}

/** By number, or by time if the numbers have gone back. */
function firstNew(
  { base }: Feed,
  { successes }: FeedPage,
  { cursor, cursorAt = Infinity }: Following,
): number {
  return Math.min(Math.max(cursor, base) + 1, successes.find(({ at }) => at > cursorAt)?.number ?? Infinity);
}

/** A success reaches the follower after a delay, in which the run that held the key may have ended. */
function cameWhileHeld({ lastRun }: TaskState, fresh: Success[]): boolean {
  return fresh.every(({ at }) => at < (lastRun?.finishedAt ?? 0));
}

/** Moves owed successes into the row, as far as the page has them and there is room. */
export function loadOwed(draft: Draft, upstream: string, page: FeedPage): void {
  const following = followingOf(draft.state);
  if (following?.key !== upstream || !following.owed) return;
  const [[first, last], ...later] = following.owed as [[number, number], ...[number, number][]];
  if (first < page.first || first > page.last) return;
  const due = [...(following.due ?? [])];
  let length = due.reduce((sum, { result = '' }) => sum + result.length, 0);
  const hasRoom = (): boolean => due.length < SUCCESSES_PER_PAGE && length < MAX_DUE_LENGTH;
  const end = Math.min(last, page.last);
  let next = first;
  for (const success of [
    ...page.successes.filter(({ number }) => number >= first && number <= end),
    undefined,
  ]) {
    if (!hasRoom()) break;
    // A number that is missing has expired from the feed.
    skipUnseen(draft, (success?.number ?? end + 1) - next, success, 'missed');
    next = (success?.number ?? end) + 1;
    if (success) due.push(success);
    length += success?.result?.length ?? 0;
  }
  const owed: Following['owed'] = next > last ? later : [[next, last], ...later];
  draft.state.following = { ...following, owed: orNone(owed), due: orNone(due) };
}

/** Has the engine bring the next owed successes, once the row has run out of them. */
export function askForOwed({ state, notices }: Draft): void {
  const { key, owed, due } = followingOf(state) ?? {};
  if (owed && !due) notices.push({ type: 'owed', upstream: key!, first: owed[0]![0], last: owed[0]![1] });
}

/** Keeps the row due until an instance has brought them, since the one that was asked may die. */
export function owedSince(state: TaskState): number | undefined {
  const following = followingOf(state);
  return following?.owed && !following.due && !state.holder ? (following.cursorAt ?? 0) : undefined;
}

export function countWaiting(state: TaskState): number {
  const following = followingOf(state);
  return countOwed(following) + (following?.due?.length ?? 0);
}

function countOwed(following: Following | undefined): number {
  return following?.owed?.reduce((sum, [first, last]) => sum + last + 1 - first, 0) ?? 0;
}

/** The lowest number in the feed that the follower may still need. */
export function firstNeeded({ last, lastAt = 0 }: Feed, { cursor, cursorAt = 0, owed }: Following): number {
  const hasGoneBack = cursor >= last && cursorAt < lastAt;
  return hasGoneBack ? 0 : Math.min(owed?.[0]?.[0] ?? Infinity, cursor + 1, last + 1);
}

/** Lateness counts from the success, not from its tick, since the upstream may have run for long. */
export function skipLateSuccesses(draft: Draft, held: boolean): void {
  const following = followingOf(draft.state);
  if (draft.catchUp !== 'none' || !following?.due?.some(({ at }) => draft.now - at >= LATE_MS)) return;
  skipSuccesses(draft, following.due, skipReason(draft, held));
  draft.state.following = { ...following, due: undefined };
}

export function nextSuccess(state: TaskState): PendingRun | undefined {
  const success = followingOf(state)?.due?.[0];
  if (!success) return undefined;
  const { tick, at, runId, result } = success;
  return { origin: 'follow', attempt: 1, scheduledAt: tick, notBefore: at, causedBy: runId, input: result };
}

export function takeNextSuccess(state: TaskState): void {
  state.following = { ...state.following!, due: orNone(state.following!.due!.slice(1)) };
}

export function stopFollowing(draft: Draft): void {
  const { following } = draft.state;
  if (!following) return;
  skipSuccesses(draft, following.due ?? [], 'missed');
  skipUnseen(draft, countOwed(following), following.due?.at(-1), 'missed');
  draft.state.following = undefined;
  draft.notices.push({ type: 'unfollowed', upstream: following.key });
}

function skipSuccesses(draft: Draft, successes: Success[], reason: SkipReason): void {
  if (successes.length === 0) return;
  const ticks = successes.map(({ tick }) => tick);
  skip(draft, { first: Math.min(...ticks), last: Math.max(...ticks), count: ticks.length }, reason);
}

/** For successes of which only the count is known. The tick of the nearest one that is known stands in for theirs. */
function skipUnseen(draft: Draft, count: number, nearest: Success | undefined, reason: SkipReason): void {
  const tick = nearest?.tick ?? draft.now;
  if (count > 0) skip(draft, { first: tick, last: tick, count }, reason);
}
