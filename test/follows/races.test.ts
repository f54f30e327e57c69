// Orders of requests that engines seldom produce, played on the rows of an upstream and its follower.
import { expect, test } from '@jest/globals';
import { remove } from '../../lib/core/machine/commands/commands.js';
import { subscribe, unsubscribe } from '../../lib/core/machine/chains/feed.js';
import { takeSuccesses } from '../../lib/core/machine/chains/following.js';
import { MINUTE } from '../core/row.js';
import { chain, DataRow } from '../stored/data-row.js';

const succeedAt = (upstream: DataRow, time: number) => upstream.at(time).release(upstream.call());

test.each([0, MINUTE])('a run from before the first follower counts if it ends after %d ms', (ms) => {
  const [upstream, follower] = [new DataRow(), new DataRow({ follows: 'export' })];
  const holder = upstream.call();
  follower.at(ms).take(upstream.at(ms));
  upstream.succeed(holder, '7');
  follower.take(upstream);
  expect(follower.claim()).toMatchObject({ input: '7', causedBy: holder.runId });
});

test('a release that is sent again during the next run counts once', () => {
  const { upstream, follower } = chain(DataRow);
  const holder = upstream.call();
  upstream.release(holder);
  upstream.call();
  upstream.release(holder);
  follower.take(upstream);
  expect(follower.runAll()).toEqual([0]);
});

test('a feed that is out of date, or of an earlier upstream, gives nothing', () => {
  const { upstream, follower } = chain(DataRow);
  succeedAt(upstream, 1);
  const [stale, { page }] = [upstream.subscribe(), upstream];
  succeedAt(upstream, 2);
  follower.at(2).take(upstream);
  follower.apply((draft) => takeSuccesses(draft, 'export', stale, page));
  follower.apply((draft) => takeSuccesses(draft, 'other', { ...stale, last: stale.last + 9 }, page));
  follower.take(upstream);
  expect([follower.runAll(), follower.gaps]).toEqual([[1, 2], []]);
});

test("the feed outlasts its key's idle time, its removal, and another follower's leaving", () => {
  const { upstream, follower } = chain(DataRow);
  upstream.apply((draft) => subscribe(draft, 'other'));
  succeedAt(upstream, 1);
  upstream.at(5000 * MINUTE).apply();
  upstream.apply(remove);
  upstream.apply((draft) => unsubscribe(draft, 'other'));
  follower.at(upstream.now).take(upstream);
  expect(follower.runAll()).toEqual([1]);
});

test('a new feed is numbered above the one before, so that none of its successes is taken for an old one', () => {
  const { upstream, follower } = chain(DataRow);
  for (const time of [1, 2, 3]) succeedAt(upstream, time);
  follower.at(3).take(upstream);
  follower.runAll();
  const anew = new DataRow().at(MINUTE);
  anew.subscribe();
  for (let count = 0; count < 3; count++) succeedAt(anew, MINUTE);
  // Its two oldest have expired, so only their numbers show that they were new.
  anew.entries = anew.entries.filter(({ kind }) => kind === 'success').slice(2);
  follower.at(MINUTE).take(anew);
  expect([follower.gaps, follower.runAll()]).toEqual([[['missed', MINUTE, MINUTE, 2]], [MINUTE]]);
});

test.each<[string, (row: DataRow) => unknown]>([
  ['stops following', (row) => row.declare({})],
  ['becomes a stored task', (row) => row.schedule({}, { liveness: { at: row.now, bootIds: new Set() } })],
])('a follower that %s records what was waiting, and leaves the feed', (_, change) => {
  const { upstream, follower } = chain(DataRow);
  succeedAt(upstream, 1);
  follower.take(upstream);
  change(follower.at(2));
  expect(follower.gaps).toEqual([['missed', 1, 1, 1]]);
  expect(follower.notices).toContainEqual({ type: 'unfollowed', upstream: 'export' });
});

test('a follower that is removed leaves the feed', () => {
  const { follower } = chain(DataRow);
  follower.apply(remove);
  expect(follower.notices).toContainEqual({ type: 'unfollowed', upstream: 'export' });
});

test('another upstream takes over only when no live instance stands by the first', () => {
  const { follower } = chain(DataRow);
  expect(follower.at(1).declare({ follows: 'other' }, 'b', ['a', 'b'])).toMatchObject({ backers: ['a'] });
  follower.at(2).declare({ follows: 'other' }, 'c', ['b', 'c']);
  expect(follower.state.declaration.follows).toBe('other');
});

test.each([
  ['all', true, [1, 2]],
  ['all', false, [1, 2]],
  ['latest', true, [2]],
  ['latest', false, [2]],
])("under '%s', a newer success and a retry (taken first: %s) run as %j", (catchUp, isFirst, ticks) => {
  const { upstream, follower } = chain(DataRow, { catchUp, retries: 1, retryDelayMs: 0 });
  succeedAt(upstream, 1);
  follower.at(1).take(upstream);
  const holder = follower.claim();
  succeedAt(upstream, 2);
  if (isFirst) follower.at(2).take(upstream);
  follower.release(holder, 'failed');
  follower.at(2).take(upstream);
  expect(follower.runAll()).toEqual(ticks);
});

test("under 'latest', the retry of a newer tick outlasts a late success of an older one", () => {
  const { upstream, follower } = chain(DataRow, { catchUp: 'latest', retries: 1, retryDelayMs: 0 });
  const late = upstream.call();
  succeedAt(upstream, MINUTE);
  follower.at(MINUTE).take(upstream);
  follower.release(follower.claim(), 'failed');
  upstream.release(late);
  follower.take(upstream);
  expect(follower.runAll()).toContain(MINUTE);
});

test.each([true, false])("under 'none', a success during a run is skipped (seen in it: %s)", (isSeen) => {
  const { upstream, follower } = chain(DataRow, { catchUp: 'none' });
  const holder = follower.call();
  succeedAt(upstream, 1);
  if (isSeen) follower.at(1).take(upstream);
  follower.at(2).release(holder);
  follower.take(upstream);
  expect([follower.runAll(), follower.gaps.length]).toEqual([[], 1]);
});

test('a feed that was emptied by hand does not damage its follower', () => {
  const { upstream, follower } = chain(DataRow);
  succeedAt(upstream, 1);
  upstream.entries = [];
  follower.at(1).take(upstream);
  expect([follower.runAll(), follower.gaps]).toEqual([[], [['missed', 1, 1, 1]]]);
});
