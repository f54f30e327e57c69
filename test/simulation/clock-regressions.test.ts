// What the simulation found once the store's clock could jump, each cut down to its few steps.
import { describe, expect, test } from '@jest/globals';
import { rewind } from '../../lib/core/machine/ticks/clock-jump.js';
import { isKnown, remove, setPaused } from '../../lib/core/machine/commands/commands.js';
import { trigger } from '../../lib/core/machine/work/trigger-and-retry.js';
import { repair } from '../../lib/core/machine/commands/repair.js';
import { problemsOf } from '../../lib/core/views/problems.js';
import { MINUTE, Row } from '../core/row.js';
import { LEASE, never, Rig, storeDown } from '../engine/rig.js';

const HOUR = 60 * MINUTE;

const historyOf = (row, isWhole = true) => ({ records: row.history.toReversed(), isWhole });
const problemsIn = (row) => row.apply((draft) => problemsOf(draft, undefined));

function resume(row, history = historyOf(row)) {
  row.command((draft) => {
    rewind(draft, history);
    return setPaused(draft, false);
  });
}

function damageAndRepair(row) {
  row.state.dueTicks = 'soon';
  expect(row.apply(repair(LEASE, historyOf(row)))).toBe(true);
}

/** The clock jumps an hour ahead, that tick runs, and the clock comes back. */
function withEarlyTick() {
  const row = new Row({ everyMs: 10 * MINUTE });
  expect(row.at(HOUR).runAll()).toEqual([HOUR]);
  return row.at(MINUTE);
}

/** Lets the next 70 minutes pass, and gives the minutes whose ticks ran. */
function minutesRun(row) {
  return Array.from({ length: 70 }, (_, index) => row.at((index + 1) * MINUTE).runAll())
    .flat()
    .map((tick) => tick / MINUTE);
}

describe('a tick that ran early does not run again', () => {
  test('after a new schedule', () => {
    const row = withEarlyTick();
    row.declare({ everyMs: 5 * MINUTE });

    expect(problemsIn(row)).toMatchObject([{ code: 'CLOCK_JUMP' }]);
    expect(minutesRun(row)).toEqual([65, 70]);
  });

  test('after a schedule that has no tick among the early ones, and then the old one again', () => {
    const row = withEarlyTick();
    row.declare({ everyMs: 2 * HOUR });
    row.declare({ everyMs: 10 * MINUTE });

    expect(minutesRun(row)).toEqual([70]);
  });

  test('after the same two changes, while it is still running', () => {
    const row = new Row({ everyMs: 10 * MINUTE });
    const early = row.at(HOUR).claim();
    row.at(MINUTE).declare({ everyMs: 2 * HOUR });
    row.declare({ everyMs: 10 * MINUTE });
    row.release(early);

    expect(minutesRun(row)).toEqual([70]);
  });

  test('after a resume and then a new schedule', () => {
    const row = withEarlyTick();
    resume(row);
    row.declare({ everyMs: 20 * MINUTE });

    expect(minutesRun(row)).toEqual([20, 40]);
  });

  test('nor does a new schedule after a resume wait for the next tick of the old one', () => {
    const row = withEarlyTick();
    resume(row);
    row.declare({ everyMs: 5 * MINUTE });

    expect(minutesRun(row).slice(0, 2)).toEqual([5, 10]);
  });

  test('after a second jump, although the first resume moved its start back', () => {
    const row = new Row({ everyMs: 10 * MINUTE });
    const early = row.at(30 * MINUTE).claim();
    resume(row.at(MINUTE));
    row.at(HOUR).runAll();
    resume(row.at(2 * MINUTE));

    expect(early.scheduledAt).toBe(30 * MINUTE);
    expect(minutesRun(row)).not.toContain(30);
  });

  test('after a repair', () => {
    const row = withEarlyTick();
    damageAndRepair(row);
    row.declare({ everyMs: 10 * MINUTE });

    expect(minutesRun(row)).toEqual([10, 20, 30, 40, 50, 70]);
  });

  test('after a repair under the wrong clock, if the task is declared again only under the right one', () => {
    const row = withEarlyTick();
    damageAndRepair(row.at(HOUR + 1));
    row.at(MINUTE).apply(() => undefined);
    row.declare({ everyMs: 10 * MINUTE });

    expect(problemsIn(row)).toMatchObject([{ code: 'CLOCK_JUMP' }]);
    resume(row);
    expect(minutesRun(row)).toEqual([10, 20, 30, 40, 50, 70]);
  });
});

test.each([
  ['only the tick that ran early, if the history is whole', true, [10, 20, 30, 40, 50, 70]],
  ['all that a backlog may have run, if it is not', false, [70]],
])("under catchUp 'all' a resume leaves out %s", (_, isWhole, minutes) => {
  const row = withEarlyTick();
  row.declare({ everyMs: 10 * MINUTE, catchUp: 'all' });
  resume(row, { records: historyOf(row).records.slice(0, 1), isWhole });

  expect(minutesRun(row)).toEqual(minutes);
});

test('tokens still grow after a repair', () => {
  const row = new Row({});
  const early = row.at(HOUR).call();
  row.release(early);
  damageAndRepair(row.at(MINUTE));

  expect(row.at(2 * MINUTE).call().token).toBeGreaterThan(early.token);
});

test('tokens still grow after a remove, which forgets all else', () => {
  const row = new Row({});
  const early = row.at(HOUR).call();
  row.release(early);
  row.at(MINUTE).command((draft) => setPaused(draft, true));
  row.apply(remove);

  expect(isKnown(row.state)).toBe(false);
  expect(row.call().token).toBeGreaterThan(early.token);
});

test('a repair under a clock that is ahead holds the key for one lease, not until that time comes', () => {
  const row = new Row({});
  row.at(HOUR).call();
  damageAndRepair(row);
  row.declare({});

  expect(row.at(MINUTE).call()).toBe('held');
  expect(row.at(MINUTE + LEASE - 1).call()).toBe('held');
  expect(row.at(MINUTE + LEASE).call()).toMatchObject({ origin: 'call' });
});

test('the remedy for a key that a dead run holds ahead of the clock frees it a lease later', () => {
  const row = new Row({});
  row.at(HOUR).call();
  row.at(MINUTE).command((draft) => trigger(draft, { runId: 'waiting' }));
  expect(problemsIn(row)).toMatchObject([
    { code: 'CLOCK_JUMP', message: expect.stringContaining('TaskManager.resume("job")') },
  ]);
  resume(row);

  expect(problemsIn(row)).toEqual([]);
  expect(row.at(MINUTE + LEASE - 1).claim()).toBeUndefined();
  expect(row.at(MINUTE + LEASE).claim()).toMatchObject({ runId: 'waiting' });
});

test('a holder counts on one lease at most, since a resume may cut a longer one back', async () => {
  const rig = new Rig();
  let aheadMs = HOUR;
  rig.clock.now = () => rig.time + aheadMs;
  const a = rig.instance();
  let signal;
  void a.run('job', (run) => ((signal = run.signal), never()));
  await rig.advance(0);
  aheadMs = 0;
  await rig.advance(LEASE / 2);
  expect(signal.aborted).toBe(false);

  a.intercept = storeDown;
  await rig.advance(LEASE);
  expect(signal.reason?.code).toBe('LOCK_LOST');
});

test('a host that declared under a clock that was ahead, and is gone, does not hold up a deploy', () => {
  const row = new Row();
  row.at(HOUR).declare({ retries: 1 }, 'gone');
  row.at(MINUTE).declare({ retries: 2 }, 'new');

  expect(row.state.declaration.retries).toBe(2);
});
