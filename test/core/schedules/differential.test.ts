// An expression has the ticks that it has under plain `@Cron`, unless that doubles or loses a run at a clock change.
import { describe, expect, test } from '@jest/globals';
import { CronTime } from 'cron';
import fc from 'fast-check';
import { resolveSchedule, upcomingTicks } from '../../../lib/core/schedule/schedule.js';
import { nextTick } from '../../../lib/core/schedule/ticks.js';
import { hostTimeZone } from '../../../lib/core/schedule/time-zone.js';
import { cronFieldsOf } from '../../../lib/nest/schedule/nest-schedule.js';
import { CLOCK_CHANGES, FIELDS, offsetAt, plainTicks, PRESETS } from './plain-cron.js';

const HOUR = 3_600_000;
const SEED = Number(process.env.SEED ?? 1);
const SCALE = Number(process.env.SCALE ?? 1);
const iso = (ticks) => ticks.map((tick) => new Date(tick).toISOString());
const joined = (...fields) => fc.tuple(...fields).map((texts) => texts.map(String).join(' '));

test('away from clock changes, every form of expression and zone has the ticks of plain @Cron', () => {
  const { second, minute, hour, day, month, weekday } = FIELDS;
  const expressions = fc.oneof(
    { weight: 3, arbitrary: joined(second, minute, hour, day, month, weekday) },
    { weight: 3, arbitrary: joined(minute, hour, day, month, weekday) },
    // One tick a day, so that the first few say something about the days.
    { weight: 8, arbitrary: joined(fc.constant('0 12'), day, fc.oneof(fc.constant('*'), month), weekday) },
    { weight: 1, arbitrary: fc.constantFrom(...PRESETS) },
  );
  const zones = fc.oneof(
    fc.record({ timeZone: fc.constantFrom('Asia/Kolkata', ...CLOCK_CHANGES.map(([zone]) => zone)) }),
    fc.record({
      timeZone: fc.constantFrom('UTC+8', 'utc-3:30', 'UTC-0:30', 'gmt', 'local', 'System', 'default'),
    }),
    fc.record({ utcOffset: fc.integer({ min: -720, max: 840 }) }),
  );
  const starts = fc.noBias(fc.integer({ min: 0, max: 2e9 })).map((n) => Date.parse('2027-01-01') + n * 31);
  let compared = 0;
  fc.assert(
    fc.property(expressions, zones, starts, (cron, options: any, start) => {
      const zone = options.timeZone ?? options.utcOffset;
      const resolve = () => resolveSchedule(cronFieldsOf({ cronTime: cron, ...options }), hostTimeZone());
      let plain;
      try {
        plain = plainTicks(cron, zone, start, { count: 5 });
      } catch (error) {
        expect(error.message).toContain('No execution date was found');
        return;
      }
      const ours = upcomingTicks(resolve(), start, 5);
      const nearChange = (tick) => offsetAt(tick - 3 * HOUR, zone) !== offsetAt(tick + 3 * HOUR, zone);
      const end = Math.min(...[...plain, ...ours].filter(nearChange));
      const [expected, actual] = [plain, ours].map((ticks) => ticks.filter((tick) => tick < end));
      expect(iso(actual)).toEqual(iso(expected));
      compared += expected.length;
    }),
    { seed: SEED, endOnFailure: true, numRuns: 150 * SCALE },
  );
  expect(compared).toBeGreaterThan(600);
});

describe.each(CLOCK_CHANGES)('in %s at %s', (zone, text) => {
  const change = Date.parse(text);
  const [before, after] = [offsetAt(change - 1000, zone), offsetAt(change, zone)];
  const [start, until] = [change - 5 * HOUR, change + 5 * HOUR];
  const wallOf = (tick) => tick + (tick < change ? before : after);
  const near = fc.integer({ min: -2, max: 2 }).map((n) => new Date(change + before + n * HOUR).getUTCHours());
  const hours = fc.oneof(
    FIELDS.hour,
    near,
    fc.uniqueArray(near, { minLength: 2, maxLength: 3 }).map(String),
    near.map((hour) => `${hour},${(hour + 12) % 24}`),
    near.map((hour) => `${hour}/24`),
  );
  const minutes = fc.constantFrom('0', '0', '15', '30', '45', '59', '0,30', '10,50', '*/20', '5/15', '*/90');
  const weekdays = fc.constantFrom('*', '*', '*', '0-6', '0,5', '4,6');
  const expressions = joined(fc.constantFrom('0', '1'), minutes, hours, fc.constant('* *'), weekdays);
  const ourTicks = (cron) => {
    const schedule = resolveSchedule({ cron, timeZone: zone }, 'UTC');
    return { schedule, ticks: upcomingTicks(schedule, start, 60).filter((tick) => tick <= until) };
  };

  /** Judges a list of ticks by the wall-clock times that the expression names, which UTC shows without any change. */
  function oracleFor(cron) {
    const named = plainTicks(cron, 'utc', wallOf(start), { until: wallOf(until) });
    const showing = (wall) => [wall - before, wall - after].filter((tick) => wallOf(tick) === wall);
    const skipped = named.filter((wall) => showing(wall).length === 0);
    const { hour } = new CronTime(cron) as any;
    const spansChange = [0, Math.ceil(Math.abs(after - before) / HOUR)].every(
      (n) => hour[new Date(change + Math.min(before, after) + n * HOUR).getUTCHours()],
    );
    const repeats = Object.keys(hour).length === 24 || (spansChange && /\/[12]/.test(cron.split(' ')[1]));
    const onTime = named.flatMap((wall) => showing(wall).slice(0, repeats ? 2 : 1)).sort((a, b) => a - b);
    // A skipped time is owed a run, unless the job has one anyway at the instant where it would have fallen.
    const owed = skipped.filter((wall) => !onTime.includes(wall - before)).length;
    const [least, most] = repeats ? [0, Math.min(owed, 1)] : [owed, skipped.length];
    const wantedAtLeast =
      !repeats && skipped.length === 1 && !onTime.some((tick) => tick >= change && tick < change + 60_000)
        ? 1
        : least;
    return (ticks) => {
      const madeUp = ticks.filter((tick) => !onTime.includes(tick));
      return (
        new Set(ticks).size === ticks.length &&
        ticks.length - madeUp.length === onTime.length &&
        madeUp.every((tick) => tick >= change && tick < change + after - before) &&
        madeUp.length >= wantedAtLeast &&
        madeUp.length <= most
      );
    };
  }

  test('no run is doubled or lost, and the ticks are those of plain @Cron unless it does so', () => {
    expect(before).not.toBe(after);
    fc.assert(
      fc.property(expressions, (cron) => {
        const isRight = oracleFor(cron);
        const { ticks } = ourTicks(cron);
        const plain = plainTicks(cron, zone, start, { until });
        expect({ ticks: iso(ticks), isRight: isRight(ticks) }).toEqual({
          ticks: iso(isRight(plain) ? plain : ticks),
          isRight: true,
        });
      }),
      { seed: SEED + change / 1000 + zone.length, endOnFailure: true, numRuns: 10 * SCALE },
    );
  });

  test('the ticks are the same from whatever instant they are asked for', () => {
    fc.assert(
      fc.property(expressions, (cron) => {
        const { schedule, ticks } = ourTicks(cron);
        const instants = Array.from({ length: 60 }, (_, n) => start + n * 600_000).concat(ticks);
        const asked = instants
          .flatMap((time) => [time - 1, time])
          .filter((time) => time >= start && time < ticks.at(-1));
        expect(asked.map((time) => nextTick(schedule, time))).toEqual(
          asked.map((time) => ticks.find((tick) => tick > time)),
        );
      }),
      { seed: SEED, endOnFailure: true, numRuns: 10 * SCALE },
    );
  });
});
