// The follower's side of `follows`. Its cursor passes each new success of the upstream once. The success then ends up
// in a gap record, or waits: the next few in the follower's row, where each is claimed like a tick, and the rest in the
// feed.
import type { Success } from '../../row/entries.js';
import type { TaskState } from '../../row/task-row.js';
import type { TickSpan } from '../../schedule/ticks.js';
import type { Feed, Following } from '../../views/chain-state.js';
import { type Draft, isHeld, orNone } from '../draft.js';
import { admitTicks, noteGap, skipReason, skipTicks } from '../ticks/catch-up.js';

/** The most successes in a `FeedPage`, and in a follower's row. */
export const SUCCESSES_PER_PAGE = 100;
/** The row takes no further success once its results are this long, since each release writes them again. */
const MAX_DUE_LENGTH = 16 * 1024;

type Range = [first: number, last: number];

/** All the successes with the numbers from `first` to `last` that the feed still has, oldest first. */
export interface FeedPage {
  first: number;
  last: number;
  successes: Success[];
}

/** The task's place in its upstream's feed, if the declaration in force follows that upstream. */
export function followingOf({ following, declaration }: TaskState): Following | undefined {
  return following && following.key === declaration?.follows ? following : undefined;
}

/**
 * Moves the cursor to the end of `feed`, which was read outside this transition. A feed that is out of date does no
 * harm, because it has nothing beyond the cursor.
 *
 * @param page The feed's newest successes.
 */
export function takeSuccesses(draft: Draft, upstream: string, feed: Feed, page: FeedPage): void {
  const { state, catchUp } = draft;
  if (state.declaration?.follows !== upstream) return;
  const before = followingOf(state);
  if (!before) {
    // A new follower starts from now.
    state.following = { key: upstream, cursor: feed.last, cursorAt: feed.lastAt };
    return;
  }
  const first = firstNew(feed, page, before);
  if (first > feed.last) return;
  const cursorAt = Math.max(before.cursorAt ?? 0, feed.lastAt ?? 0);
  const following = (state.following = { ...before, cursor: feed.last, cursorAt });

  const fresh = page.successes.filter(({ number }) => number >= first);
  // A success reaches the follower after a delay, in which the run that held the key may have ended.
  const { finishedAt = 0, outlivedLease } = state.lastRun ?? {};
  const wasHeld = isHeld(draft) || (!outlivedLease && (fresh.at(-1)?.at ?? Infinity) < finishedAt);
  const reason = skipReason(draft, wasHeld);
  if (catchUp === 'all' && reason !== 'paused') {
    following.owed = withRange(before.owed ?? [], first, feed.last);
    return loadOwed(draft, upstream, page);
  }

  let unread = feed.last + 1 - first - fresh.length;
  if (catchUp !== 'all') {
    // A backlog from before a deploy changed `catchUp` gives way like any other waiting tick.
    unread += countOwed(before);
    following.owed = undefined;
  }
  following.due = admitTicks(draft, before.due, fresh, reason, spanOf(draft, unread, fresh[0]));
}

/** The first number that the follower has not seen. If the feed was restored from a copy, only the time tells that. */
function firstNew(
  { base }: Feed,
  { successes }: FeedPage,
  { cursor, cursorAt = Infinity }: Following,
): number {
  return Math.min(Math.max(cursor, base) + 1, successes.find(({ at }) => at > cursorAt)?.number ?? Infinity);
}

function withRange(ranges: Range[], first: number, last: number): Range[] {
  const newest = ranges.at(-1);
  return newest?.[1] === first - 1 ? [...ranges.slice(0, -1), [newest[0], last]] : [...ranges, [first, last]];
}

/** Moves owed successes into the row, as far as the page has them and there is room. */
export function loadOwed(draft: Draft, upstream: string, page: FeedPage): void {
  const following = followingOf(draft.state);
  if (following?.key !== upstream || !following.owed) return;
  const [[first, last], ...later] = following.owed as [Range, ...Range[]];
  if (first < page.first || first > page.last) return;

  const end = Math.min(last, page.last);
  const listed = page.successes.filter(({ number }) => first <= number && number <= end);
  const due = [...(following.due ?? [])];
  let length = due.reduce((sum, { result = '' }) => sum + result.length, 0);
  let next = first;
  while (next <= end && due.length < SUCCESSES_PER_PAGE && length < MAX_DUE_LENGTH) {
    const success = listed.shift();
    // The numbers that the page lacks have expired from the feed.
    const expired = spanOf(draft, (success?.number ?? end + 1) - next, success);
    if (expired) noteGap(draft, expired, 'missed');
    if (success) due.push(success);
    length += success?.result?.length ?? 0;
    next = (success?.number ?? end) + 1;
  }
  const owed: Range[] = next > last ? later : [[next, last], ...later];
  draft.state.following = { ...following, owed: orNone(owed), due: orNone(due) };
}

/** Asks the engine to read the next owed successes from the feed, once the row has none left to run. */
export function askForOwed({ state, notices }: Draft): void {
  const { key, owed, due } = followingOf(state) ?? {};
  if (owed && !due) notices.push({ type: 'owed', upstream: key!, first: owed[0]![0], last: owed[0]![1] });
}

/**
 * Since when the row has lacked its owed successes. It stays due meanwhile, since the instance that was asked may die.
 */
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

/** The lowest number in the feed that the follower may still need. In a feed restored from a copy, that may be any. */
export function firstNeeded({ last, lastAt = 0 }: Feed, { cursor, cursorAt = 0, owed }: Following): number {
  const hasGoneBack = cursor >= last && cursorAt < lastAt;
  return hasGoneBack ? 0 : Math.min(owed?.[0]?.[0] ?? Infinity, cursor + 1, last + 1);
}

export function stopFollowing(draft: Draft): void {
  const { following } = draft.state;
  if (!following) return;
  skipTicks(draft, following.due, 'missed');
  const owed = spanOf(draft, countOwed(following), following.due?.at(-1));
  if (owed) noteGap(draft, owed, 'missed');
  draft.state.following = undefined;
  draft.notices.push({ type: 'unfollowed', upstream: following.key });
}

/** For successes of which only the count is known. The tick of the nearest known success stands in for theirs. */
function spanOf({ now }: Draft, count: number, nearest: Success | undefined): TickSpan | undefined {
  const tick = nearest?.tick ?? now;
  return count > 0 ? { first: tick, last: tick, count } : undefined;
}
