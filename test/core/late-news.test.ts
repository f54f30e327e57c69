// What a run or a command may still change after an attempt has been taken for lost, or has failed for good.
import { describe, expect, test } from '@jest/globals';
import { cancel, cancelRun, retryId } from '../../lib/core/machine/commands/commands.js';
import { claimPending } from '../../lib/core/machine/leases/claim.js';
import { abandon, release } from '../../lib/core/machine/leases/lease.js';
import { schedule, unschedule } from '../../lib/core/machine/stored/stored-commands.js';
import { retry } from '../../lib/core/machine/work/trigger-and-retry.js';
import { ShardedRow } from '../shards/row.js';
import { MINUTE, Row } from './row.js';

const HOUR = 60 * MINUTE;

test.each<[string, (draft) => unknown]>([
  ['the task', cancel],
  ['the rerun', (draft) => cancelRun(draft, retryId(draft.state.retries[0]))],
])('a claim that is given back after a cancel of %s does not bring its work back', (_, command) => {
  const row = new Row({ everyMs: HOUR, whenLost: 'rerun' });
  const claim = row.at(HOUR).claim();
  row.at(HOUR + MINUTE).apply();
  expect(row.apply(command)).toBe(true);

  row.apply((draft) => abandon(draft, claim));

  expect(row.runAll()).toEqual([]);
});

test('a failure is not reported again when the retry that someone asked for is dropped', () => {
  const row = new Row();
  row.apply((draft) => schedule(draft, { definition: { handler: 'mail', at: 1, options: {} } }));
  const { holder } = row.at(1).apply((draft) => claimPending(draft, 'claim', row.terms, undefined, 'mail'));
  row.release(holder, 'failed');
  expect(row.apply((draft) => retry(draft, undefined))).toBe(true);

  row.apply(unschedule);

  expect(row.notices.filter(({ type }) => type === 'failed')).toHaveLength(1);
});

describe('a shard that was taken for lost, and then reports that it failed,', () => {
  function failLate(options, advice?) {
    const row = new ShardedRow({ everyMs: HOUR, shards: 2, retryDelayMs: 0, ...options });
    const first = row.at(HOUR).claimShard();
    row.runShards();
    row.at(HOUR + MINUTE).apply();
    row.apply((draft) => release(draft, first, { status: 'failed', advice, elapsedMs: MINUTE }));
    return row;
  }

  test('is not retried after a NonRetryableError', () => {
    const row = failLate({ retries: 3 }, 'never');

    expect(row.runShards()).toEqual([]);
    expect(row.state.lastRun).toMatchObject({ status: 'failed', shards: { succeeded: 1, failed: 1 } });
  });

  test('is not rerun, and gets only what retries allows', () => {
    expect(failLate({ whenLost: 'rerun' }).runShards()).toEqual([]);
    expect(failLate({ whenLost: 'rerun', retries: 1 }).runShards()).toEqual(['0/2']);
  });
});

test('a claim that is given back after it was reaped uses up no retry, and waits for none', () => {
  const row = new Row({ everyMs: 60 * MINUTE, retries: 1, retryDelayMs: 10 * MINUTE });
  const claim = row.at(60 * MINUTE).claim();
  row.at(61 * MINUTE).apply();
  expect(row.state.retries).toMatchObject([{ attempt: 2 }]);

  row.apply((draft) => abandon(draft, claim));
  expect(row.claim()).toMatchObject({ attempt: 1, scheduledAt: 60 * MINUTE });
  expect(row.state.retries).toBeUndefined();
});
