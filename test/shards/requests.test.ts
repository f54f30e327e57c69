// Requests for shards that come twice or late, and a store whose clock was ahead.
import { fenceTokens, requiredTokens } from '../../lib/core/row/fences.js';
import { cancelRun, setPaused } from '../../lib/core/machine/commands/commands.js';
import { trigger } from '../../lib/core/machine/work/trigger-and-retry.js';
import { MINUTE } from '../core/row.js';
import { ShardedRow } from './row.js';

const HOUR = 60 * MINUTE;
const LEASE = 30_000;
const atTick = (options = {}) => new ShardedRow({ everyMs: HOUR, shards: 3, ...options }).at(HOUR);

test('a claim that is sent twice takes one shard', () => {
  const row = atTick();
  expect(row.claimShard('same')).toEqual(row.claimShard('same'));
  expect(row.state.sharded.fresh).toEqual([1, 2]);
});

test.each(['succeeded', 'failed'])('a release as %s that is sent twice counts once', (status) => {
  const row = atTick({ retries: 1, retryDelayMs: 0 });
  const shard = row.claimShard();
  for (const _ of ['sent', 'sent again']) row.releaseShard(shard, status);
  expect(row.runShards()).toEqual(status === 'failed' ? ['0/2', '1/1', '2/1'] : ['1/1', '2/1']);
  expect(row.state.lastRun.shards).toEqual({ succeeded: 3 });
});

test("a late success counts for no later tick's shard", () => {
  const row = atTick();
  const late = row.claimShard();
  expect(row.at(HOUR + LEASE).runShards()).toEqual(['1/1', '2/1']);
  row.releaseShard(row.at(2 * HOUR).claimShard(), 'failed');
  row.releaseShard(late);
  row.runShards();
  expect(row.state.lastRun.shards).toEqual({ succeeded: 2, failed: 1 });
});

describe('a shard whose claim was answered too late', () => {
  test.each([
    [0, 0],
    [0, LEASE],
    [1, LEASE],
  ])('is queued again at once, and uses up no attempt (retries: %i, after %i ms)', (retries, afterMs) => {
    const row = atTick({ retries, retryDelayMs: MINUTE });
    const shard = row.claimShard();
    for (const _ of ['sent', 'sent again']) row.at(HOUR + afterMs).abandonShard(shard);
    expect(row.records.get(shard.runId)).toMatchObject({ status: 'lost', neverStarted: true });
    expect([row.runShards(), row.state.lastRun.status]).toEqual([['0/1', '1/1', '2/1'], 'succeeded']);
  });

  test('is not queued again if it was cancelled', () => {
    const row = atTick();
    const shard = row.claimShard();
    row.command((draft) => cancelRun(draft, shard.runId));
    row.abandonShard(shard);
    expect(row.runShards()).toEqual(['1/1', '2/1']);
  });

  test('is not queued beside its retry', () => {
    const row = atTick({ retries: 1, retryDelayMs: 0 });
    const shard = row.claimShard();
    expect(row.at(HOUR + LEASE).claimShard()).toMatchObject({ shard: { index: 0 }, attempt: 2 });
    row.abandonShard(shard);
    expect(row.runShards()).toEqual(['1/1', '2/1']);
  });
});

test('code with no shards leaves a trigger for chosen shards to code that has them', () => {
  const row = new ShardedRow({ shards: 3 });
  row.command((draft) => trigger(draft, { runId: 'chosen', shards: [2] }));
  expect([row.runAll(), row.runShards()]).toEqual([[], ['2/1']]);
});

test('a shard that has timed out is promised no retry', () => {
  const row = atTick({ shards: 1, timeoutMs: MINUTE, leaseMs: MINUTE, retries: 1, retryDelayMs: 0 });
  const shard = row.claimShard();
  expect(row.at(HOUR + 0.95 * MINUTE).releaseShard(shard, 'timed-out').willRetry).toBe(false);
  expect(row.state.lastRun.status).toBe('timed-out');
});

test("a takeover moves its own shard's fence alone, and the end of the whole moves them all", () => {
  const row = atTick({ retries: 1, retryDelayMs: 0, timeoutMs: MINUTE });
  const mayCommit = ({ token, shard }) =>
    requiredTokens({ key: 'job', token: shard.token, shard: { index: shard.index, token } } as never).every(
      ([name, required]) => fenceTokens('job', row.state).get(name) === required,
    );
  const stale = row.renewShard(row.claimShard(), true);
  const sibling = row.at(HOUR + LEASE - 1).renewShard(row.claimShard(), true);
  expect([stale, sibling].map(mayCommit)).toEqual([true, true]);
  const heir = row.at(HOUR + LEASE).renewShard(row.claimShard(), true);
  expect([stale, sibling, heir].map(mayCommit)).toEqual([false, true, true]);
  row.at(HOUR + MINUTE).apply();
  expect(fenceTokens('job', row.state).size).toBe(0);
});

test('after the clock was ahead, a resume leaves each shard one lease, and those that wait are due', () => {
  const row = atTick({ retries: 1, retryDelayMs: 0 });
  const [dead, failed] = [row.claimShard(), row.claimShard()];
  row.releaseShard(failed, 'failed');
  row.at(MINUTE).command((draft) => setPaused(draft, false));
  expect(row.wake).toEqual({ wakeAt: MINUTE, tidyAt: MINUTE + LEASE });
  expect(row.at(MINUTE + LEASE - 1).runShards()).toEqual(['1/2', '2/1']);
  expect(row.at(MINUTE + LEASE).runShards()).toEqual([`${dead.shard.index}/2`]);
  expect(row.state.lastRun.status).toBe('succeeded');
});
