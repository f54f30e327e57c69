// `startAt` and `endAt` under the state machine.
import { describe, expect, test } from '@jest/globals';
import { setOverride, setPaused } from '../../lib/core/machine/commands/commands.js';
import { rewind } from '../../lib/core/machine/ticks/clock-jump.js';
import { trigger } from '../../lib/core/machine/work/trigger-and-retry.js';
import { EXPIRED } from '../../lib/core/row/row-index.js';
import { MINUTE, Row } from '../core/row.js';
import { DataRow } from '../stored/data-row.js';
import { infoOf, minutes, problemCodes, ticksUntil, time } from './look.js';

const everyMs = 10 * MINUTE;
const BOUNDS = { startAt: time(23), endAt: time(43) };
const KEEP_MINUTES = 1000;

describe('a declared task', () => {
  test('counts everyMs from startAt, has a tick on each bound, and then never wakes again', () => {
    const row = new Row({ everyMs, ...BOUNDS });
    expect(infoOf(row)).toMatchObject({ ...BOUNDS, nextRunAt: BOUNDS.startAt });
    expect(ticksUntil(row, 500)).toEqual([23, 33, 43]);
    expect([row.gaps, row.wake]).toEqual([[], {}]);
    expect(infoOf(row).ended).toBe(true);
    expect(infoOf(row).nextRunAt).toBeUndefined();
  });

  test('has only those ticks of its cron that are inside the bounds', () => {
    expect(ticksUntil(new Row({ cron: '*/10 * * * *', timeZone: 'UTC', ...BOUNDS }), 500)).toEqual([30, 40]);
  });

  test('may start in the year 9999', () => {
    const row = new Row({ cron: '0 5 * * *', timeZone: 'Europe/Berlin', startAt: '9999-06-01T00:00Z' });
    expect(infoOf(row).nextRunAt).toEqual(new Date('9999-06-01T03:00Z'));
  });

  test('does not make up for the ticks between a past startAt and its first declaration', () => {
    const row = new Row().at(100 * MINUTE);
    row.declare({ everyMs, startAt: time(3), catchUp: 'all' });
    expect([ticksUntil(row, 115), row.gaps]).toEqual([[103, 113], []]);
  });

  test.each([
    ['none', [], [['missed', 23 * MINUTE, 43 * MINUTE, 3]]],
    ['latest', [43], [['missed', 23 * MINUTE, 33 * MINUTE, 2]]],
    ['all', [23, 33, 43], []],
  ])(
    "after downtime past its end, catchUp '%s' goes by the ticks inside the bounds",
    (catchUp, ran, gaps) => {
      const row = new Row({ everyMs, ...BOUNDS, catchUp }).at(500 * MINUTE);
      expect([minutes(row.runAll()), row.gaps]).toEqual([ran, gaps]);
    },
  );

  test('records only the ticks inside the bounds as paused', () => {
    const row = new Row({ everyMs, ...BOUNDS });
    row.command((draft) => setPaused(draft, true));
    row.at(500 * MINUTE).command((draft) => setPaused(draft, false));
    expect([row.runAll(), row.gaps]).toEqual([[], [['paused', 23 * MINUTE, 43 * MINUTE, 3]]]);
  });

  test('keeps its bounds under an override, also one from SQL', () => {
    const [commanded, edited] = [new Row({ everyMs, ...BOUNDS }), new Row({ everyMs, ...BOUNDS })];
    commanded.command((draft) => setOverride(draft, { everyMs: 15 * MINUTE }));
    edited.editInSql({ cronOverride: '*/20 * * * *' });
    edited.apply();
    expect([ticksUntil(commanded, 500), ticksUntil(edited, 500)]).toEqual([[23, 38], [40]]);
  });

  test('runs a trigger before and after its bounds, and the retry of its last tick', () => {
    const row = new Row({
      everyMs,
      startAt: time(23),
      endAt: time(23),
      retries: 1,
      retryDelayMs: everyMs * 2,
    });
    row.command((draft) => trigger(draft, { runId: 'before' }));
    expect(row.runAll()).toEqual(['trigger']);
    row.release(row.at(23 * MINUTE).claim(), 'failed');
    expect(ticksUntil(row, 500)).toEqual([23]);
    row.command((draft) => trigger(draft, { runId: 'after' }));
    expect(row.runAll()).toEqual(['trigger']);
  });

  test('goes on from now when a deploy moves the end, with no gap for the time between', () => {
    const row = new Row({ everyMs, ...BOUNDS, catchUp: 'all' });
    ticksUntil(row, 100);
    row.declare({ everyMs, ...BOUNDS, endAt: time(120), catchUp: 'all' });
    expect(infoOf(row).ended).toBeUndefined();
    expect([ticksUntil(row, 500), row.gaps]).toEqual([[103, 113], []]);
  });

  test('has problems only inside its bounds, or while work waits', () => {
    const row = new Row({ everyMs, startAt: time(23), endAt: time(50), maxSuccessAgeMs: 15 * MINUTE });
    const codesAt = (minute: number) => problemCodes(row.at(minute * MINUTE));
    expect(codesAt(22)).toEqual([]);
    expect(codesAt(25)).toEqual(['OVERDUE', 'NO_INSTANCE']);
    row.at(49 * MINUTE).apply();
    expect(codesAt(49)).toEqual(['OVERDUE', 'NO_INSTANCE', 'STALE_SUCCESS']);
    expect(row.wake.tidyAt).toBe(50 * MINUTE + 1);
    expect(codesAt(51)).toEqual([]);
    row.command((draft) => trigger(draft, { runId: 'after' }));
    expect(codesAt(53)).toEqual(['OVERDUE', 'NO_INSTANCE']);
  });
});

describe('a stored task', () => {
  function stored(options: object = {}) {
    const row = new DataRow();
    row.schedule({ everyMs, ...BOUNDS, ...options });
    return row;
  }

  test('is finished once it has ended, also under an override, and deleted when its history is', () => {
    const row = stored();
    row.command((draft) => setOverride(draft, { everyMs: 20 * MINUTE }));
    expect(ticksUntil(row, 44)).toEqual([23, 43]);
    expect(row.schedule({ everyMs, ...BOUNDS })).toBe('finished');
    expect(row.index.queue).toBe(EXPIRED);
    ticksUntil(row, 43 + KEEP_MINUTES);
    expect(row.deleted).toBe(false);
    ticksUntil(row, 44 + KEEP_MINUTES);
    expect(row.deleted).toBe(true);
  });

  test('is kept for as long as one of its ticks waits for a handler', () => {
    const row = stored();
    for (const minute of [50, 5000, 10_000]) row.at(minute * MINUTE).apply();
    expect(minutes(row.runStored())).toEqual([23, 33, 43]);
  });

  test('is not deleted once a later endAt has brought it back', () => {
    const row = stored();
    ticksUntil(row, 100);
    expect(row.schedule({ everyMs: 10 * MINUTE, startAt: BOUNDS.startAt, endAt: time(5000) })).toBe(
      'replaced',
    );
    expect(ticksUntil(row, 2000).slice(0, 2)).toEqual([103, 113]);
    expect([row.deleted, row.gaps]).toEqual([false, []]);
  });

  test('keeps its override and its retry when only the bounds change', () => {
    const row = stored({ retries: 1 });
    row.command((draft) => setOverride(draft, { everyMs: 20 * MINUTE }));
    row.release(row.at(23 * MINUTE).claimStored().holder, 'failed');
    row.schedule({ everyMs, ...BOUNDS, endAt: time(70), retries: 1 });
    expect(ticksUntil(row, 500)).toEqual([23, 43, 63]);
  });

  test('drops only those waiting ticks that its new bounds leave out', () => {
    const row = stored().at(44 * MINUTE);
    row.schedule({ everyMs, startAt: time(33), endAt: time(35) });
    expect(minutes(row.runStored())).toEqual([33]);
  });

  test('gets the tick of a startAt that has just passed, once', () => {
    const row = new DataRow().at(23 * MINUTE + 40);
    row.schedule({ everyMs, ...BOUNDS });
    expect(minutes(row.runStored())).toEqual([23]);
    row.schedule({ everyMs: everyMs / 2, ...BOUNDS });
    expect(row.runStored()).toEqual([]);
  });

  test('comes back if only a clock that was ahead has ended it', () => {
    const row = stored({ catchUp: 'none' });
    row.at(500 * MINUTE).apply();
    expect(problemCodes(row.at(MINUTE))).toEqual(['CLOCK_JUMP']);
    row.apply((draft) => rewind(draft, { records: [], isWhole: true }));
    expect(row.state.forgetAt).toBeUndefined();
    expect(ticksUntil(row, 100)).toEqual([23, 33, 43]);
  });
});
