// Runs that lose their lease and succeed all the same, while a retry of their work is already claimed.
import { describe, expect, test } from '@jest/globals';
import { abandon } from '../../lib/core/machine/leases/lease.js';
import { trigger } from '../../lib/core/machine/work/trigger-and-retry.js';
import { MINUTE, Row } from './row.js';

const HOUR = 60 * MINUTE;

/** `others` runs of other work lose their leases, then a tick does, and its retry is claimed. */
function withClaimedRetry(others = 1, origin = 'call') {
  const row = new Row({ everyMs: 100 * HOUR, catchUp: 'all', retries: 5, retryDelayMs: 1 });
  const stale = Array.from({ length: others }, (_, index) => row.at(index * MINUTE).call());
  const first = row.at(100 * HOUR).claim();
  row.at(100 * HOUR + MINUTE).apply();
  const retry = row.at(100 * HOUR + 2 * MINUTE).claim();
  expect(retry).toMatchObject({ scheduledAt: first.scheduledAt, attempt: 2 });
  return { row, first, retry, others: stale.map((run) => ({ ...run, origin, triggerId: run.runId })) };
}

const expire = (row) => row.at(row.now + MINUTE).apply();
const giveBack = (row, retry) => row.apply((draft) => abandon(draft, retry));

describe.each<[string, (row, retry) => unknown]>([
  ['fails', (row, retry) => row.release(retry, 'failed')],
  ['is interrupted', (row, retry) => row.release(retry, 'interrupted')],
  ['is lost', expire],
  ['is given back', giveBack],
])('a claimed retry of finished work that %s is the last', (_, end) => {
  test.each([1, 50])('after %i more late successes', (count) => {
    const { row, first, retry, others } = withClaimedRetry(count, 'trigger');
    for (const run of [first, ...others]) row.release(run);
    end(row, retry);
    expect(row.state.retries).toBeUndefined();
  });
});

test('so is one that is reaped first, and given back after the late successes', () => {
  const { row, first, retry, others } = withClaimedRetry(50, 'trigger');
  expire(row);
  for (const run of [first, ...others]) row.release(run);
  giveBack(row, retry);
  expect(row.state.retries).toBeUndefined();
});

test('late successes of other work cost a retry nothing', () => {
  const { row, retry, others } = withClaimedRetry(2);
  for (const run of others) row.release(run);
  row.release(retry, 'failed');
  expect(row.state.retries).toMatchObject([{ attempt: 3 }]);
});

test("one trigger's late success costs another's retry nothing", () => {
  const row = new Row({ retries: 5 });
  const [stale, live] = ['first', 'second'].map((runId) => {
    row.state.retries = undefined;
    row.apply((draft) => trigger(draft, { runId } as any));
    const holder = row.claim();
    if (runId === 'first') expire(row);
    return holder;
  });
  row.release(stale);
  row.release(live, 'failed');
  expect(row.state.retries).toMatchObject([{ triggerId: live.triggerId, attempt: 2 }]);
});

test('what is remembered is bounded', () => {
  const { row, others } = withClaimedRetry(50, 'trigger');
  for (const run of others) row.release(run);
  expect(row.state.madeGood).toHaveLength(8);
});
