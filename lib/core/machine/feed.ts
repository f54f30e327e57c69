// The upstream's side of `follows`. Each success is listed in the row that records it, in the same commit, so none is
// lost whoever dies. The upstream never writes to its followers' rows, so nothing that happens to them can delay it.
import type { StoredRecord } from '../history-entry.js';
import type { Feed, Success } from '../chain-state.js';
import type { TaskState } from '../task-row.js';
import { type Draft, orNone } from './draft.js';

/** The row is written at each claim and renewal, so these are what following costs it at most. */
const MAX_SUCCESSES = 200;
const MAX_RESULT_BYTES = 256 * 1024;
const MAX_OPEN_CLAIMS = 50;

export function subscribe(draft: Draft, follower: string): Feed {
  const { state, now } = draft;
  // Above the numbers of any feed that the key had before, since each of its successes took a token.
  const base = Math.max(state.sequence ?? 0, now * 1000);
  const feed = state.feed ?? {
    last: base,
    base,
    successes: [],
    followers: [],
    successAt: state.lastSuccessAt,
    open: orNone([state.reapedClaimId, state.holder?.claimId].filter((id) => id !== undefined)),
  };
  const followers = feed.followers.includes(follower) ? feed.followers : [...feed.followers, follower];
  return (state.feed = { ...feed, followers });
}

export function unsubscribe({ state }: Draft, follower: string): void {
  const followers = orNone(state.feed?.followers.filter((key) => key !== follower));
  state.feed = followers && { ...state.feed!, followers };
}

/** Noted at the claim and not when its lease runs out, because an old instance may be the one to see that. */
export function openClaim({ state }: Draft, claimId: string): void {
  const { feed } = state;
  if (feed) state.feed = { ...feed, open: [...(feed.open ?? []), claimId].slice(-MAX_OPEN_CLAIMS) };
}

/** Lists a success also if its lease is over, but only once if its release is sent twice. */
export function closeClaim(draft: Draft, claimId: string, record?: StoredRecord): void {
  const { feed } = draft.state;
  if (!feed?.open?.includes(claimId)) return;
  const open = orNone(feed.open.filter((id) => id !== claimId));
  // Otherwise `listOldSuccess` would list a success that was left out on purpose.
  draft.state.feed = { ...feed, open, successAt: draft.state.lastSuccessAt };
  if (record?.status === 'succeeded') listSuccess(draft, record);
}

function listSuccess(draft: Draft, run: Partial<StoredRecord> & { startedAt: number }): void {
  const { state, now } = draft;
  const { feed } = state;
  if (!feed) return;
  const success = { runId: run.id, tick: run.scheduledAt ?? run.startedAt, at: now, result: run.result };
  const successes = newestThatFit([...feed.successes, success], MAX_SUCCESSES);
  state.feed = { ...feed, last: feed.last + 1, successes, successAt: state.lastSuccessAt };
  draft.notices.push({ type: 'succeeded', feed: state.feed });
}

/** An old instance lists nothing. Its successes since the last listing count as one. */
export function listOldSuccess(draft: Draft): void {
  const { lastRun, lastSuccessAt: startedAt } = draft.state;
  if (startedAt === undefined || !hasUnlistedSuccess(draft.state)) return;
  listSuccess(
    draft,
    lastRun?.status === 'succeeded' && lastRun.startedAt === startedAt ? lastRun : { startedAt },
  );
}

export function hasUnlistedSuccess({ feed, lastSuccessAt }: TaskState): boolean {
  return feed !== undefined && lastSuccessAt !== undefined && lastSuccessAt !== feed.successAt;
}

export function newestThatFit(successes: Success[], maxCount: number): Success[] {
  let bytes = 0;
  const last = successes.findLastIndex(
    ({ result = '' }) => (bytes += Buffer.byteLength(result)) > MAX_RESULT_BYTES,
  );
  return successes.slice(Math.max(last + 1, successes.length - maxCount));
}
