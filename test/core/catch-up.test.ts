// `catchUp` is one rule, whether the ticks are a schedule's or the successes of an upstream.
import { describe, expect, test } from '@jest/globals';
import { takeSuccesses } from '../../lib/core/machine/chains/following.js';
import { setPaused } from '../../lib/core/machine/commands/commands.js';
import { release } from '../../lib/core/machine/leases/lease.js';
import { MINUTE, Row } from './row.js';

class ScheduledRow extends Row {
  constructor(catchUp) {
    super({ everyMs: MINUTE, catchUp, leaseMs: 10 * MINUTE });
  }

  tick(minute) {
    this.at(minute * MINUTE).apply();
  }
}

class FollowerRow extends Row {
  constructor(
    catchUp,
    private readonly result?: string,
  ) {
    super({ follows: 'upstream', catchUp, leaseMs: 10 * MINUTE });
    this.tick(0);
  }

  /** The upstream succeeds once a minute. */
  tick(minute, heardAt = minute * MINUTE) {
    const at = minute * MINUTE;
    const feed = { base: 0, last: minute, lastAt: at, followers: ['job'] };
    const page = {
      first: minute,
      last: minute,
      successes: [{ number: minute, tick: at, at, result: this.result }],
    };
    this.at(heardAt).apply((draft) => takeSuccesses(draft, 'upstream', feed, page));
  }
}

const minutesRun = (row) => row.runAll().map((tick) => tick / MINUTE);
const skipped = (row) => row.gaps.flatMap(([reason, , , count]) => Array(count).fill(reason));

describe.each([
  ['a schedule', ScheduledRow],
  ['a follower', FollowerRow],
])('the ticks of %s', (_, TaskRow) => {
  test.each([
    ['none', [], ['overlap', 'overlap']],
    ['latest', [2], ['overlap']],
    ['all', [1, 2], []],
  ])("that come under a run, with catchUp '%s'", (catchUp, minutes, reasons) => {
    const row = new TaskRow(catchUp);
    const run = row.call();
    row.tick(1);
    row.tick(2);
    row.release(run);

    expect([minutesRun(row), skipped(row)]).toEqual([minutes, reasons]);
  });

  test.each([
    ['latest', [], ['paused', 'paused']],
    ['all', [1], ['paused']],
  ])("that come before and during a pause, with catchUp '%s'", (catchUp, minutes, reasons) => {
    const row = new TaskRow(catchUp);
    row.tick(1);
    row.command((draft) => setPaused(draft, true));
    row.tick(2);
    row.command((draft) => setPaused(draft, false));

    expect([minutesRun(row), skipped(row)]).toEqual([minutes, reasons]);
  });
});

test("a backlog in the feed gives way to the next success once catchUp is 'latest'", () => {
  const row = new FollowerRow('all', JSON.stringify('x'.repeat(9000)));
  for (const minute of [1, 2, 3, 4]) row.tick(minute);
  expect(row.state.following.owed).toEqual([[3, 4]]);

  row.declare({ follows: 'upstream', catchUp: 'latest' });
  row.tick(5);

  expect(row.state.following.owed).toBeUndefined();
  expect([minutesRun(row), skipped(row)]).toEqual([[5], Array(4).fill('missed')]);
});

test.each([
  ['held the key is an overlap', undefined, [], ['overlap']],
  ['had lost the key runs', true, [11], []],
] as const)(
  "under 'none', a success that is heard of after a run which %s",
  (_, outlivedLease, minutes, reasons) => {
    const row = new FollowerRow('none');
    row.at(outlivedLease ? 0 : 5 * MINUTE);
    const run = row.call();
    row.state.following.cursor = 10;
    const elapsedMs = 11 * MINUTE + 10 - run.startedAt;
    row
      .at(11 * MINUTE + 10)
      .apply((draft) => release(draft, run, { status: 'succeeded', elapsedMs, outlivedLease }));
    row.tick(11, 11 * MINUTE + 20);

    expect([minutesRun(row), skipped(row)]).toEqual([minutes, reasons]);
  },
);
