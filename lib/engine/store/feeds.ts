// Reads and trims the successes that an upstream has stored for its followers. None of this locks a row.
import { inPieces } from '../../core/pieces.js';
import type { Feed, Following } from '../../core/views/chain-state.js';
import { damageOf } from '../../core/row/damage.js';
import { type FeedPage, firstNeeded, SUCCESSES_PER_PAGE } from '../../core/machine/chains/following.js';
import { KEYS_PER_READ, type StoreConnection } from '../../core/store/task-store.js';

const DELETE_BATCH = 1000;

/** The upstream's feed. `undefined` if it has none, or if its row is damaged. */
export async function readFeed(store: StoreConnection, key: string): Promise<Feed | undefined> {
  const [row] = (await store.read(key, { withoutInputs: true })).rows;
  return row && !damageOf(row) ? row.state.feed : undefined;
}

/** How far a follower has got in a feed. */
export type FeedPosition = Pick<Following, 'cursor' | 'cursorAt'>;

/** The newest successes that a follower at `position` may lack. */
export async function readNewest(
  store: StoreConnection,
  key: string,
  { last }: Feed,
  position?: FeedPosition,
): Promise<FeedPage> {
  const readFrom = async (from: number): Promise<FeedPage> => {
    const range = { kind: 'success', key, from, before: last + 1 } as const;
    const entries = await store.readEntries({ ...range, limit: SUCCESSES_PER_PAGE });
    const successes = entries.map(({ value }) => value).reverse();
    return { first: successes.length < SUCCESSES_PER_PAGE ? from : successes[0]!.number, last, successes };
  };
  // A row that was restored from a copy uses its numbers again, so any of them may belong to a new success. That shows
  // in a cursor beyond the feed's end, or in a success that has the cursor's number and is newer than the cursor.
  if (!position || position.cursor > last) return readFrom(0);
  const { cursor, cursorAt = Infinity } = position;
  const page = await readFrom(cursor);
  return page.successes.some(({ number, at }) => number === cursor && at > cursorAt) ? readFrom(0) : page;
}

/** The oldest few successes with a number from `first` to `last`. */
export async function readOldest(
  store: StoreConnection,
  key: string,
  first: number,
  last: number,
  limit: number,
): Promise<FeedPage> {
  const entries = await store.readEntries({
    kind: 'success',
    key,
    from: first,
    before: last + 1,
    limit,
    oldestFirst: true,
  });
  const successes = entries.map(({ value }) => value);
  return { first, last: successes.length < limit ? last : successes.at(-1)!.number, successes };
}

/** Deletes some of the successes that every follower has taken. Says whether there may be more. */
export async function trimFeed(store: StoreConnection, key: string): Promise<boolean> {
  const feed = await readFeed(store, key);
  if (!feed) return false;
  // A follower that subscribes from now on starts after the feed's last success.
  let before = feed.last + 1;
  for (const some of inPieces(feed.followers, KEYS_PER_READ)) {
    const { rows } = await store.read(some, {
      withoutInputs: true,
    });
    for (const row of rows) {
      const { following, declaration } = row.state;
      if (damageOf(row)) return false;
      if (following?.key === key) before = Math.min(before, firstNeeded(feed, following));
      // This follower has subscribed but not yet stored its cursor, so we cannot tell which successes it needs.
      else if (declaration?.follows === key) return false;
    }
  }
  return (await store.deleteEntries({ kind: 'success', key, before }, DELETE_BATCH)) === DELETE_BATCH;
}
