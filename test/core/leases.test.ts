import { describe, expect, test } from '@jest/globals';
import { remove, setPaused } from '../../lib/core/machine/commands/commands.js';
import { abandon, renew, reportTimeout } from '../../lib/core/machine/leases/lease.js';
import { fenceTokens } from '../../lib/core/row/fences.js';
import { MINUTE, Row } from './row.js';

const renewal =
  (holder, fence = false) =>
  (draft) =>
    renew(draft, holder.claimId, 30_000, fence);

test('a key has one holder, and a claim sent twice gets the same grant', () => {
  const row = new Row();
  const holder = row.call('x');
  expect(row.at(10).call('y')).toBe('held');
  expect(row.call('x')).toEqual(holder);
  expect(row.history).toHaveLength(1);
});

test('a dead holder is replaced exactly when its lease ends, and recorded as lost', () => {
  const row = new Row();
  const first = row.call();
  row.at(5000).apply(renewal(first));
  expect(row.wake.tidyAt).toBe(35_000);
  expect(row.at(34_999).call()).toBe('held');
  expect(row.at(35_000).call().token).toBeGreaterThan(first.token);
  expect(row.history).toMatchObject([{ status: 'lost', finishedAt: 35_000 }, { status: 'running' }]);
});

test('a lease never reaches past the timeout', () => {
  const row = new Row({ timeoutMs: 40_000 });
  const holder = row.call();
  expect(row.at(29_000).apply(renewal(holder)).leaseUntil).toBe(40_000);
  row.at(39_000).apply((draft) => reportTimeout(draft, holder));
  expect(row.at(40_000).apply(renewal(holder))).toBeUndefined();
  expect(row.history).toMatchObject([{ status: 'timed-out' }]);
});

test('a stale holder can neither renew, fence nor free the key, but its true outcome is noted', () => {
  const row = new Row();
  const stale = row.call();
  row.apply(renewal(stale, true));
  expect([...fenceTokens('job', row.state)]).toEqual([['job', stale.token]]);
  const current = row.at(MINUTE).call();
  expect(row.apply(renewal(stale, true))).toBeUndefined();
  expect(fenceTokens('job', row.state).size).toBe(0);
  row.release(stale);
  expect(row.state.holder).toEqual(current);
  expect(row.history).toMatchObject([{ status: 'succeeded' }, { status: 'running' }]);
  expect(row.state.recentStatuses).toEqual(['succeeded']);
});

test('minHoldMs keeps the key after the run has ended', () => {
  const row = new Row({ minHoldMs: 5000 });
  row.release(row.call());
  expect(row.at(4999).call()).toBe('held');
  expect(row.at(5000).call()).toMatchObject({ attempt: 1 });
});

test.each([
  ['in time', 1001],
  ['after its lease', 40_000],
])('a claim given back %s keeps its tick, once', (_, time) => {
  const row = new Row({ everyMs: 1000, catchUp: 'all' });
  const unused = row.at(1000).claim();
  row.at(time).apply((draft) => abandon(draft, unused));
  row.apply((draft) => abandon(draft, unused));
  expect(row.state.retries).toMatchObject([{ scheduledAt: 1000, attempt: 1 }]);
  expect(row.runAll().filter((tick) => tick === 1000)).toHaveLength(1);
});

describe('the row of a one-off key', () => {
  test('is deleted once it has been idle for long enough, and tokens still grow', () => {
    const row = new Row();
    const first = row.at(5).call();
    row.release(first);
    row.at(row.wake.tidyAt - 1).apply();
    expect(row.deleted).toBe(false);
    row.at(1000 * MINUTE + 5).apply();
    expect(row.deleted).toBe(true);
    expect(row.call().token).toBeGreaterThan(first.token);
  });

  test('stays if it is paused, or was there before us', () => {
    const [paused, adopted] = [new Row(), new Row()];
    adopted.state.adopted = true;
    for (const row of [paused, adopted]) row.release(row.call());
    paused.command((draft) => setPaused(draft, true));
    adopted.command(remove);
    for (const row of [paused, adopted]) row.at(9999 * MINUTE).apply();
    expect([paused.deleted, adopted.deleted]).toEqual([false, false]);
  });
});

describe("the Java scheduler's mark", () => {
  test('holds the key until timeoutMs after it', () => {
    const row = new Row({ timeoutMs: MINUTE });
    row.row.foreignSince = 1000;
    expect(row.at(MINUTE + 999).call()).toBe('held');
    expect(row.at(MINUTE + 1000).call()).toMatchObject({ attempt: 1 });
  });

  test('makes a tick an overlap, or makes it wait if the task catches up', () => {
    const [skips, waits] = [new Row({ everyMs: MINUTE }), new Row({ everyMs: MINUTE, catchUp: 'latest' })];
    for (const row of [skips, waits]) {
      row.row.foreignSince = 0;
      expect(row.at(MINUTE).claim()).toBeUndefined();
      expect(row.wake.wakeAt).toBeGreaterThan(MINUTE);
      row.row.foreignSince = undefined;
    }
    expect([skips.runAll(), waits.runAll()]).toEqual([[], [MINUTE]]);
    expect(skips.gaps).toEqual([['overlap', MINUTE, MINUTE, 1]]);
  });

  test('over our own ends our renewals', () => {
    const row = new Row();
    const holder = row.call();
    row.row.foreignSince = 1;
    expect(row.apply(renewal(holder))).toBeUndefined();
  });
});
