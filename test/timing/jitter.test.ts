// `jitterMs` under the state machine.
import { expect, test } from '@jest/globals';
import { setOverride, setPaused } from '../../lib/core/machine/commands/commands.js';
import { trigger } from '../../lib/core/machine/work/trigger-and-retry.js';
import { MINUTE, Row } from '../core/row.js';
import { ShardedRow } from '../shards/row.js';
import { chain, DataRow } from '../stored/data-row.js';
import { infoOf, minutes, problemCodes, ticksUntil, time } from './look.js';

const everyMs = 10 * MINUTE;
const jitterMs = 100 * MINUTE;
/** The share of `jitterMs` that the key "job" has. It must not change between releases. */
const DELAY_MS = 2_215_942;

const after = (minute: number) => minute * MINUTE + DELAY_MS;

test.each(['none', 'latest', 'all'])(
  "under catchUp '%s', a delay of several intervals costs no tick, and each keeps its time",
  (catchUp) => {
    const row = new Row({ everyMs, jitterMs, catchUp });
    expect(infoOf(row)).toMatchObject({ jitterMs, nextRunAt: new Date(after(10)) });
    expect(row.at(after(10) - 1).claim()).toBeUndefined();
    expect([ticksUntil(row, 70), row.gaps]).toEqual([[10, 20, 30], []]);
    expect(row.history.map(({ startedAt }) => startedAt)).toEqual([10, 20, 30].map(after));
    expect(row.notices.filter(({ type }) => type === 'overdue')).toEqual([]);
  },
);

test('a tick is missed, and its task overdue, a minute after its delay and no sooner', () => {
  const row = new Row({ everyMs, jitterMs });
  expect(row.wake).toEqual({ wakeAt: after(10), tidyAt: after(11) });
  row.at(after(11) - 1).apply();
  expect([row.gaps, infoOf(row).overdue]).toEqual([[], false]);
  row.at(after(11)).apply();
  expect([row.gaps, infoOf(row).overdue]).toEqual([[['missed', everyMs, everyMs, 1]], true]);
});

test('the wait for the first tick does not make a success stale', () => {
  const row = new Row({ everyMs, jitterMs, maxSuccessAgeMs: 11 * MINUTE });
  expect(problemCodes(row.at(after(11)))).not.toContain('STALE_SUCCESS');
  expect(problemCodes(row.at(after(12)))).toContain('STALE_SUCCESS');
});

test('a tick meets a pause or a run when its delay is over', () => {
  const row = new Row({ everyMs, jitterMs });
  row.command((draft) => setPaused(draft, true));
  row.at(after(15)).command((draft) => setPaused(draft, false));
  expect(ticksUntil(row, after(29) / MINUTE)).toEqual([20]);
  const call = row.at(after(30) - 1).call();
  row.at(after(30) + 1).release(call);
  expect(row.gaps.map(([reason, tick]) => [reason, +tick / MINUTE])).toEqual([
    ['paused', 10],
    ['overlap', 30],
  ]);
});

test('a trigger is not delayed', () => {
  const row = new Row({ everyMs, jitterMs });
  row.command((draft) => trigger(draft, { runId: 'now' }));
  expect(row.runAll()).toEqual(['trigger']);
});

test('the last tick runs although its delay takes it past endAt', () => {
  const row = new DataRow();
  row.schedule({ everyMs, jitterMs, endAt: time(20) });
  expect(infoOf(row.at(21 * MINUTE)).ended).toBeUndefined();
  expect(ticksUntil(row, 500)).toEqual([10, 20]);
  expect(infoOf(row).ended).toBe(true);
});

test('a tick that waits for its delay runs at once when a deploy takes the jitter away', () => {
  const row = new Row({ everyMs: 60 * MINUTE, jitterMs }).at(80 * MINUTE);
  row.declare({ everyMs: 60 * MINUTE });
  expect([minutes(row.runAll()), row.gaps, infoOf(row).overdue]).toEqual([[60], [], false]);
});

test('a tick that has run does not run again when a deploy adds jitter and changes the schedule', () => {
  const row = new Row({ everyMs });
  expect(ticksUntil(row, 11)).toEqual([10]);
  row.declare({ everyMs: everyMs / 2, jitterMs });
  expect(ticksUntil(row, 60)).toEqual([15, 20]);
});

test('an override keeps the jitter, and the tick that waits for it', () => {
  const row = new Row({ everyMs: 60 * MINUTE, jitterMs }).at(80 * MINUTE);
  row.command((draft) => setOverride(draft, { everyMs: 30 * MINUTE }));
  expect(infoOf(row).nextRunAt).toEqual(new Date(after(60)));
  expect(ticksUntil(row, 130)).toEqual([60, 90]);
});

test('an at is delayed too', () => {
  const row = new DataRow();
  row.schedule({ at: time(5), jitterMs });
  expect(row.at(after(5) - 1).claimStored()).toBeUndefined();
  expect(infoOf(row)).toMatchObject({ overdue: false, nextRunAt: new Date(after(5)) });
  expect(ticksUntil(row, 100)).toEqual([5]);
});

test("a follower starts its delay after each of its upstream's successes", () => {
  const { upstream, follower } = chain(DataRow, { jitterMs });
  upstream.declare({ everyMs });
  for (const minute of [10, 20]) {
    ticksUntil(upstream, minute);
    follower.at(minute * MINUTE).take(upstream);
  }
  expect(ticksUntil(follower, 100)).toEqual([10, 20]);
  expect(follower.history.map(({ startedAt }) => startedAt)).toEqual([10, 20].map(after));
});

/** How long after a failure the retry is due, for each of many claims. */
function retryDelays(options: object) {
  return Array.from({ length: 50 }, (_, claim) => {
    const row = new Row({ everyMs, jitterMs, retries: 1, retryDelayMs: MINUTE, ...options });
    row.release(row.at(after(10)).claim(`claim-${claim}`), 'failed');
    return (row.state.retries[0].notBefore - row.now) / MINUTE;
  }).sort((a, b) => a - b);
}

test('retries are spread over all of jitterMs, after their own delay', () => {
  const delays = retryDelays({ catchUp: 'all' });
  expect(delays.filter((delay) => delay < 1 || delay >= 101)).toEqual([]);
  expect([delays[0] < 20, delays.at(-1) > 80]).toEqual([true, true]);
});

test('jitter does not push a retry behind the tick that would take its place', () => {
  const delays = retryDelays({ catchUp: 'none' });
  expect(delays.at(-1)).toBeLessThan(10);
  expect(new Set(delays).size).toBeGreaterThan(40);
});

test("all shards start after the key's delay, and jitter does not push their retries past the timeout", () => {
  const row = new ShardedRow({ everyMs, jitterMs, shards: 20, retries: 1, timeoutMs: 5 * MINUTE });
  expect(row.at(after(10) - 1).claimShard()).toBeUndefined();
  row.at(after(10));
  for (let shard; (shard = row.claimShard());) row.releaseShard(shard, 'failed');
  expect(row.at(after(13)).runShards()).toHaveLength(20);
  expect(row.state.lastRun).toMatchObject({ status: 'succeeded', scheduledAt: everyMs });
});
