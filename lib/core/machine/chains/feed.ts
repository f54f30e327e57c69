// The upstream's side of `follows`. Each success is stored in the commit that records it, so none is lost whoever dies.
// The upstream never writes to its followers' rows, so nothing that happens to them can delay it.
import type { Entry, StoredRecord, Success } from '../../row/entries.js';
import { shortHash } from '../../text.js';
import type { Feed } from '../../views/chain-state.js';
import { type Draft, orNone } from '../draft.js';

const MAX_OPEN_CLAIMS = 50;

export function subscribe(draft: Draft, follower: string): Feed {
  const { state, now } = draft;
  // A new feed starts above the numbers of any that the key had before, since each of those successes took a token.
  const base = Math.max(state.sequence ?? 0, now * 1000);
  const feed = state.feed ?? {
    last: base,
    base,
    followers: [],
    open: orNone([state.reapedClaimId, state.holder?.claimId].filter((id) => id !== undefined)),
  };
  const followers = feed.followers.includes(follower) ? feed.followers : [...feed.followers, follower];
  return (state.feed = { ...feed, followers });
}

export function unsubscribe({ state }: Draft, follower: string): void {
  const followers = orNone(state.feed?.followers.filter((key) => key !== follower));
  state.feed = followers && { ...state.feed!, followers };
}

/** Notes that the claim may yet report a success. */
export function openClaim({ state }: Draft, claimId: string): void {
  const { feed } = state;
  if (feed) state.feed = { ...feed, open: [...(feed.open ?? []), claimId].slice(-MAX_OPEN_CLAIMS) };
}

export function closeClaim({ state }: Draft, claimId: string): void {
  const { feed } = state;
  if (feed?.open?.includes(claimId))
    state.feed = { ...feed, open: orNone(feed.open.filter((id) => id !== claimId)) };
}

/**
 * Adds a success to the feed, also if its lease is over. The caller then closes the claim, so that a release which is
 * sent twice adds it only once.
 */
export function publishSuccess(draft: Draft, claimId: string, record: StoredRecord): void {
  const { state, row, now, keepMs } = draft;
  const { feed } = state;
  if (!feed?.open?.includes(claimId)) return;

  const { id: runId, scheduledAt, startedAt, result } = record;
  const success = { number: feed.last + 1, runId, tick: scheduledAt ?? startedAt, at: now, result };
  state.feed = { ...feed, last: success.number, lastAt: Math.max(feed.lastAt ?? 0, now) };
  draft.entries.push(successEntry(row.key, success, keepMs));
  draft.notices.push({ type: 'succeeded', feed: state.feed, success, previousAt: feed.lastAt });
}

/** The followers delete a success once they all have it. It expires only if one of them stays away for `keepMs`. */
export function successEntry(key: string, value: Success, keepMs: number): Entry<'success'> {
  const { number: sequence, at } = value;
  const id = `${sequence.toString(36)}-${shortHash(key)}`;
  return {
    kind: 'success',
    id,
    key,
    sequence,
    status: 'success',
    recordedAt: at,
    expiresAt: at + keepMs,
    value,
  };
}
