import { describe, expect, test } from '@jest/globals';
import { cancel, setPaused } from '../../lib/core/machine/commands/commands.js';
import { trigger } from '../../lib/core/machine/work/trigger-and-retry.js';
import { MINUTE, Row } from './row.js';

const HOUR = 60 * MINUTE;

test('a tick starts once, however short its job, and a claim that finds nothing writes nothing', () => {
  const row = new Row({ everyMs: 1000 });
  expect(row.at(999).runAll()).toEqual([]);
  expect(row.at(1000).runAll()).toEqual([1000]);
  const { writes } = row;
  expect(row.at(1300).runAll()).toEqual([]);
  expect([row.writes, row.wake.wakeAt]).toEqual([writes, 2000]);
});

describe('after every instance was down for three ticks', () => {
  test.each([
    ['none', 59_999, [3], [['missed', HOUR, 2 * HOUR, 2]]],
    ['none', MINUTE, [], [['missed', HOUR, 3 * HOUR, 3]]],
    ['latest', 59 * MINUTE, [3], [['missed', HOUR, 2 * HOUR, 2]]],
    ['all', 59 * MINUTE, [1, 2, 3], []],
  ])('%s, %d ms after the last, runs %j', (catchUp, lateMs, hours, gaps) => {
    const row = new Row({ everyMs: HOUR, catchUp });
    expect(row.at(3 * HOUR + lateMs).runAll()).toEqual(hours.map((hour) => hour * HOUR));
    expect(row.gaps).toEqual(gaps);
  });
});

test("'all' keeps the newest 1000 ticks", () => {
  const row = new Row({ everyMs: 10, catchUp: 'all' });
  row.at(6000).apply();
  row.at(15_000).apply();
  expect(row.state.dueTicks).toHaveLength(1000);
  expect(row.claim().scheduledAt).toBe(5010);
  expect(row.gaps).toEqual([['missed', 10, 5000, 500]]);
});

test.each([
  ['none', [], [['overlap', 2000, 4000, 3]]],
  ['latest', [4000], [['overlap', 2000, 3000, 2]]],
  ['all', [2000, 3000, 4000], []],
])('ticks during a long run, under %s, leave one gap and run %j', (catchUp, ticks, gaps) => {
  const row = new Row({ everyMs: 1000, catchUp });
  const holder = row.at(1000).claim();
  expect(row.at(2000).claim()).toBeUndefined();
  row.at(4500).release(holder);
  expect(row.runAll()).toEqual(ticks);
  expect(row.gaps).toEqual(gaps);
});

test('ticks under a dead holder are overlaps until its lease ends, and missed afterwards', () => {
  const row = new Row({ everyMs: 20_000 });
  row.at(20_000).claim();
  expect(row.at(100_000).runAll()).toEqual([100_000]);
  expect(row.gaps).toEqual([
    ['overlap', 40_000, 40_000, 1],
    ['missed', 60_000, 80_000, 2],
  ]);
});

test('ticks that pass while paused are not caught up, and only a trigger starts', () => {
  const row = new Row({ everyMs: 1000, catchUp: 'all' });
  row.command((draft) => setPaused(draft, true));
  expect(row.at(1000).call()).toBe('paused');
  row.command((draft) => trigger(draft, { runId: 't', scheduledAt: 7 }));
  expect(row.runAll()).toEqual([7]);
  row.at(3500).command((draft) => setPaused(draft, false));
  expect(row.at(4000).runAll()).toEqual([4000]);
  expect(row.gaps.map(([reason, , , count]) => [reason, count])).toEqual([
    ['paused', 1],
    ['paused', 2],
  ]);
});

test('a task is overdue, and says so once, from a minute after a tick that nobody ran until a run starts', () => {
  const row = new Row({ everyMs: HOUR });
  expect(row.wake).toEqual({ wakeAt: HOUR, tidyAt: HOUR + MINUTE });
  row.at(HOUR + MINUTE - 1).apply();
  expect(row.state.overdue).toBeUndefined();
  for (const time of [HOUR + MINUTE, 2 * HOUR + MINUTE]) row.at(time).apply();
  expect(row.notices.filter(({ type }) => type === 'overdue')).toHaveLength(1);
  row.at(3 * HOUR).runAll();
  expect(row.state.overdue).toBeUndefined();
});

describe('retries', () => {
  const options = { everyMs: HOUR, retries: 2, retryDelayMs: 1000 };

  test('keep the tick, double their delay and end', () => {
    const row = new Row(options).at(HOUR);
    const seen = [];
    for (let holder = row.claim(); holder; holder = row.at(Math.min(row.wake.wakeAt, 2 * HOUR - 1)).claim()) {
      seen.push([
        holder.scheduledAt,
        holder.attempt,
        row.now - HOUR,
        row.release(holder, 'failed').willRetry,
      ]);
    }
    expect(seen).toEqual([
      [HOUR, 1, 0, true],
      [HOUR, 2, 1000, true],
      [HOUR, 3, 3000, false],
    ]);
  });

  test('are off by default, even for a lost or interrupted run, and never follow a direct call', () => {
    const [lost, interrupted, called] = [
      new Row({ everyMs: HOUR }),
      new Row({ everyMs: HOUR }),
      new Row(options),
    ];
    lost.at(HOUR).claim();
    interrupted.release(interrupted.at(HOUR).claim(), 'interrupted');
    called.release(called.at(1).call(), 'failed');
    expect([lost.at(1.5 * HOUR), interrupted, called.at(HOUR - 1)].flatMap((row) => row.runAll())).toEqual(
      [],
    );
  });

  test('after a shutdown come at once and are not counted', () => {
    const row = new Row(options);
    row.release(row.at(HOUR).claim(), 'interrupted');
    expect(row.claim()).toMatchObject({ scheduledAt: HOUR, attempt: 1 });
  });

  test.each([
    ['latest', [2 * HOUR]],
    ['all', [HOUR, 2 * HOUR]],
  ])('meet a newer tick under %s', (catchUp, ticks) => {
    const row = new Row({ ...options, catchUp });
    row.release(row.at(HOUR).claim(), 'failed');
    expect(row.at(2 * HOUR).runAll()).toEqual(ticks);
  });

  test('of a trigger keep its input, which no tick replaces', () => {
    const row = new Row(options);
    row.command((draft) => trigger(draft, { runId: 't', input: '7' }));
    row.release(row.claim(), 'failed');
    row.release(row.at(HOUR).claim());
    expect(row.claim()).toMatchObject({ input: '7', attempt: 2 });
  });

  test('are dropped by a late success, and by a cancel', () => {
    const [late, cancelled] = [new Row(options), new Row(options)];
    const frozen = late.at(HOUR).claim();
    late.at(HOUR + MINUTE).apply();
    expect(late.state.retries).toHaveLength(1);
    late.release(frozen);
    const holder = cancelled.at(HOUR).claim();
    cancelled.command(cancel);
    expect(cancelled.call()).toBe('held');
    cancelled.release(holder, 'failed');
    expect([late, cancelled].flatMap((row) => row.at(1.5 * HOUR).runAll())).toEqual([]);
  });
});
