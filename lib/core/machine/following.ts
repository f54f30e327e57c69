// The follower's side of `follows`. It copies new successes from the upstream's feed into its own row, and moves its
// cursor in the same commit. From there each is claimed like a tick, or ends up in a gap record.
import type { Feed, Following, Success } from '../chain-state.js';
import type { PendingRun, TaskState } from '../task-row.js';
import type { SkipReason } from '../run.types.js';
import { type Draft, orNone } from './draft.js';
import { newestThatFit } from './feed.js';
import { LATE_MS, MAX_DUE_TICKS, skip, skipReason } from './pass-ticks.js';
import { dropRetries } from './work/failures.js';

/** Nothing while an old instance's declaration stands. The cursor then waits for the follower to come back. */
export function followingOf({ following, declaration }: TaskState): Following | undefined {
  return following && following.key === declaration?.follows ? following : undefined;
}

/** `feed` may have been read at any time: one that is out of date has nothing new. */
export function takeSuccesses(draft: Draft, upstream: string, feed: Feed, held: boolean): void {
  const { state } = draft;
  if (state.declaration?.follows !== upstream) return;
  const following = followingOf(state);
  const cursorAt = Math.max(following?.cursorAt ?? 0, ...feed.successes.map(({ at }) => at));
  const place = { key: upstream, cursor: feed.last, cursorAt };
  if (!following) {
    state.following = place;
    return;
  }
  const count = countNew(feed, following);
  if (count === 0) return;
  const fresh = feed.successes.slice(-count);
  const reason = skipReason(draft, held);
  if (count > fresh.length) {
    // Their ticks have left the feed with them. The oldest that is left stands in.
    const { tick } = fresh[0]!;
    skip(draft, { first: tick, last: tick, count: count - fresh.length }, reason);
  }
  const waiting = following.due ?? [];
  const due = reason === 'paused' ? waiting : choose(draft, waiting, fresh, held);
  const kept = new Set(due);
  skipSuccesses(
    draft,
    [...waiting, ...fresh].filter((success) => !kept.has(success)),
    reason,
  );
  state.following = { ...place, due: orNone(due) };
  if (draft.catchUp === 'all') return;
  const newest = Math.max(...fresh.map(({ tick }) => tick));
  dropRetries(draft, (retry) => retry.origin === 'follow' && !retry.asked && retry.scheduledAt! <= newest);
}

/** By number, or by time if the numbers have gone back. */
function countNew({ last, base, successes }: Feed, { cursor, cursorAt = Infinity }: Following): number {
  if (successes.length === 0) return 0;
  const firstNewer = successes.findIndex(({ at }) => at > cursorAt);
  return Math.max(last - Math.max(cursor, base), firstNewer < 0 ? 0 : successes.length - firstNewer);
}

/** Those that `catchUp` keeps. */
function choose({ catchUp, state }: Draft, waiting: Success[], fresh: Success[], held: boolean): Success[] {
  const all = [...waiting, ...fresh];
  if (catchUp === 'all') return newestThatFit(all, MAX_DUE_TICKS);
  const latest = all.reduce((best, success) => (success.tick >= best.tick ? success : best));
  const cameWhileHeld = held || latest.at < (state.lastRun?.finishedAt ?? 0);
  return catchUp === 'none' && cameWhileHeld ? [] : [latest];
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
  return { origin: 'follow', attempt: 1, scheduledAt: tick, notBefore: at, triggerId: runId, input: result };
}

export function takeNextSuccess(state: TaskState): void {
  state.following = { ...state.following!, due: orNone(state.following!.due!.slice(1)) };
}

export function stopFollowing(draft: Draft): void {
  const { following } = draft.state;
  if (!following) return;
  skipSuccesses(draft, following.due ?? [], 'missed');
  draft.state.following = undefined;
  draft.notices.push({ type: 'unfollowed', upstream: following.key });
}

function skipSuccesses(draft: Draft, successes: Success[], reason: SkipReason): void {
  if (successes.length === 0) return;
  const ticks = successes.map(({ tick }) => tick);
  skip(draft, { first: Math.min(...ticks), last: Math.max(...ticks), count: ticks.length }, reason);
}
