import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { upcomingTicks } from '../../lib/core/schedule/schedule.js';
import { nextTick, ticksThrough } from '../../lib/core/schedule/ticks.js';

const HOUR = 3_600_000;
const DST_DAYS = [
  ['America/New_York', '2026-03-08'],
  ['America/New_York', '2026-11-01'],
  ['Europe/Berlin', '2026-03-29'],
  ['Europe/Berlin', '2026-10-25'],
];

describe.each(DST_DAYS)('in %s on %s', (timeZone, day) => {
  const start = Date.parse(day) - 48 * HOUR;
  const dayOf = (tick) => new Date(tick).toLocaleDateString('sv', { timeZone });

  test.each(['30 1 * * *', '0 2 * * *', '30 2 * * *'])('the daily job %s runs once', (cron) => {
    const days = upcomingTicks({ cron, timeZone }, start, 5).map(dayOf);
    expect(new Set(days).size).toBe(5);
    expect(days).toContain(day);
  });

  test.each([
    ['*/10 * * * *', 600_000],
    ['0 * * * *', HOUR],
  ])('the frequent job %s has no gap and no double', (cron, stepMs) => {
    const ticks = upcomingTicks({ cron, timeZone }, start, (96 * HOUR) / stepMs);
    expect(new Set(ticks.slice(1).map((tick, index) => tick - ticks[index]))).toEqual(new Set([stepMs]));
  });

  test('the next tick is always in the future', () => {
    for (const cron of ['*/10 * * * *', '30 1 * * *', '30 2 * * *', '* * * * * *']) {
      for (let time = start + 44 * HOUR; time < start + 60 * HOUR; time += 7 * 60_000 + 1) {
        expect(nextTick({ cron, timeZone }, time)).toBeGreaterThan(time);
      }
    }
  });
});

test('intervals count from the epoch, so instances share their ticks', () => {
  expect([0, 2999, 3000].map((after) => nextTick({ everyMs: 3000 }, after))).toEqual([3000, 3000, 6000]);
});

test('a fixed offset is a zone', () => {
  expect(nextTick({ cron: '0 5 * * *', timeZone: '+05:30' }, Date.parse('2026-01-01T00:00Z'))).toBe(
    Date.parse('2026-01-01T23:30Z'),
  );
});

test('a span lists and counts the same ticks as walking it one by one', () => {
  const schedules = fc.oneof(
    fc.record({ everyMs: fc.integer({ min: 10, max: 100_000 }) }),
    fc.record({
      cron: fc.constantFrom('* * * * * *', '*/15 * * * *', '0 5 * * *'),
      timeZone: fc.constantFrom('+00:00', '-03:30'),
    }),
  );
  const ticks = fc.integer({ min: 1, max: 2500 });
  fc.assert(
    fc.property(
      schedules,
      ticks,
      fc.constantFrom(0, 1, 1000),
      fc.boolean(),
      (schedule, count, keep, onTick) => {
        const all = upcomingTicks(schedule, Date.parse('2026-05-01'), count + 1);
        const next = all.pop();
        const older = all.slice(0, Math.max(0, count - keep));
        expect(ticksThrough(schedule, all[0], onTick ? all.at(-1) : next - 1, keep)).toEqual({
          older: older.length > 0 ? { first: older[0], last: older.at(-1), count: older.length } : undefined,
          newest: all.slice(older.length),
          next,
        });
      },
    ),
    { seed: 1, numRuns: 60 },
  );
});

test.each(['* * * * * 1-5', '*/5 9-17 * * 1-5', '0 * L * *', '* * * 1 * *'])(
  'after a year of %s the newest tick and the next are exact',
  (cron) => {
    const schedule = { cron, timeZone: 'Europe/Berlin' };
    const until = Date.parse('2026-03-29T12:00:00.500Z');
    const { newest, next } = ticksThrough(schedule, nextTick(schedule, until - 365 * 24 * HOUR), until, 1);
    expect(newest[0]).toBeLessThanOrEqual(until);
    expect(nextTick(schedule, newest[0])).toBe(next);
    expect(next).toBe(nextTick(schedule, until));
  },
);
