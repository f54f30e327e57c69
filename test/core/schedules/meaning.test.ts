import { execFileSync } from 'node:child_process';
import { describe, expect, test } from '@jest/globals';
import { Cron } from 'croner';
import fc from 'fast-check';
import {
  fromOverrideText,
  resolveSchedule,
  toOverrideText,
  upcomingTicks,
} from '../../../lib/core/schedule/schedule.js';
import { resolveTaskOptions } from '../../../lib/core/options/task-options.js';
import { nextTick, ticksThrough } from '../../../lib/core/schedule/ticks.js';
import { readTrigger } from '../../../lib/core/options/trigger-request.js';
import { bundle } from '../../support/bundle.mjs';
import { CLOCK_CHANGES, FIELDS, PRESETS } from './plain-cron.js';

const DAY = 86_400_000;
const START = Date.parse('2027-01-01T00:00:01Z');
const resolve = (cron, timeZone = 'UTC'): any => resolveSchedule({ cron, timeZone }, 'UTC');
const ticksOf = (cron, timeZone?) => upcomingTicks(resolve(cron, timeZone), START, 12);
const warningsOf = (cron) => resolveTaskOptions({ cron, timeZone: 'UTC' }, 1000).warnings;
const refusal = (text) =>
  expect.objectContaining({ code: 'INVALID_SCHEDULE', message: expect.stringMatching(text) });

/** In the code and at run time. */
function expectRefusal(cron, text) {
  expect(() => warningsOf(cron)).toThrow(refusal(text));
  expect(() => resolve(cron)).toThrow(refusal(text));
}

/** As the first release reads a stored expression. */
function cronerTicks(cron, count = 12) {
  const job = new Cron(cron, { sloppyRanges: true, mode: '5-or-6-parts', utcOffset: 0 });
  return job.nextRuns(count, new Date(START)).map(Number);
}

test.each([
  ['0 0 1 * 0-6', '0 0 1 * *'],
  ['0 0 1-31 * 4', '0 0 * * 4'],
  ['0 0 */1 * mon', '0 0 * * 1'],
  ['0 0 L * mon-sun', '0 0 L * *'],
  ['0 0 30,L 2 0-6', '0 0 L 2 *'],
  ['0 0 30,15W 2 0-6', '0 0 15W 2 *'],
  ['0 0 31 2,3 0-6', '0 0 31 3 *'],
  ['0 0 1-31 * 5#2', '0 0 * * 5#2'],
  ['0 0 * * 1/2', '0 0 * * 0,1,3,5'],
  ['0 0 L * 1/2', '0 0 L * 0,1,3,5'],
  ['@minutely', '* * * * *'],
  ['@weekdays', '0 0 * * 1-5'],
  ['*/90 * * * * *', '* * * * *'],
])('%s means %s, also when it was stored as typed', (typed, meaning) => {
  expect(ticksOf(typed)).toEqual(cronerTicks(meaning));
  expect(upcomingTicks({ cron: typed, timeZone: 'UTC' }, START, 12)).toEqual(cronerTicks(meaning));
});

test.each([
  ['0 2,14 * * *', 'Europe/Berlin', '2027-03-28', '03:00+2 14:00+2'],
  ['0 2,14 * * *', 'Europe/Berlin', '2027-10-31', '02:00+2 14:00+1'],
  ['0 0 2/24 * * *', 'Europe/Berlin', '2027-03-28', '03:00+2'],
  ['0 0 2/24 * * *', 'Europe/Berlin', '2027-10-31', '02:00+2'],
  ['15,45 2 * * *', 'Europe/Berlin', '2027-03-28', '03:00+2 03:45+2'],
  ['0 2,3 * * *', 'Europe/Berlin', '2027-03-28', '03:00+2'],
  ['0 1-3 * * *', 'Europe/Berlin', '2027-10-31', '01:00+2 02:00+2 03:00+1'],
  ['*/30 2 * * *', 'Europe/Berlin', '2027-10-31', '02:00+2 02:30+2'],
  ['*/30 2-3 * * *', 'Europe/Berlin', '2027-10-31', '02:00+2 02:30+2 02:00+1 02:30+1 03:00+1 03:30+1'],
  ['30 2 * * *', 'Australia/Sydney', '2027-10-03', '03:30+11'],
])('%s in %s runs on %s at %s', (cron, timeZone, day, times) => {
  const ticks = upcomingTicks(resolve(cron, timeZone), Date.parse(day) - 2 * DAY, 30)
    .map((tick) => new Date(tick).toLocaleString('sv', { timeZone, timeZoneName: 'shortOffset' }))
    .filter((text) => text.startsWith(day));
  expect(ticks.map((text) => text.slice(11).replace(/:00 GMT/, '')).join(' ')).toBe(times);
});

describe('beside the first release', () => {
  test('whatever is stored means the same to it', () => {
    const { second, minute, hour, day, month, weekday } = FIELDS;
    const expressions = fc.oneof(
      fc.tuple(second, minute, hour, day, month, weekday).map((fields) => fields.join(' ')),
      fc.tuple(day, weekday).map(([days, weekdays]) => `0 0 ${days} * ${weekdays}`),
      fc.constantFrom(...PRESETS),
    );
    fc.assert(
      fc.property(expressions, (cron) => {
        fc.pre(nextTick({ cron, timeZone: 'UTC' }, START) !== undefined);
        const stored = resolve(cron).cron;
        expect(cronerTicks(stored)).toEqual(ticksOf(cron));
        expect(resolve(stored).cron).toBe(stored);
      }),
      { seed: 1, numRuns: 300 },
    );
  });

  test.each(
    [
      '0 0 L * *',
      '0 0 LW * ?',
      '0 0 1W,L * *',
      '0 0 ? * FRIL',
      '0 0 * 2 MON#5',
      '0 0 13 * +5',
      '0 0 L * 1',
    ].concat([
      '0/5 * * * *',
      '/5 * * * *',
      '0 0 * * fri-sun',
      '0 0 * * 0-6',
      '0 0 1,15 * MON',
      '@midnight',
      '@Annually',
    ]),
  )('%s keeps its text and its ticks', (cron) => {
    expect(resolve(cron)).toEqual({ cron, timeZone: 'UTC' });
    expect(ticksOf(cron)).toEqual(cronerTicks(cron));
  });

  test.each(['0 0 30 2 0-6', '0 0 31 4,6 mon-sun', '0 0 30W 2 */1'])(
    '%s, whose day never comes, is refused',
    (cron) => expectRefusal(cron, /Correct the day/),
  );

  test.each([
    ['UTC+8', '+08:00'],
    ['utc-3:30', '-03:30'],
    ['Etc/GMT-8', 'Etc/GMT-8'],
  ])('the zone %s is stored as %s', (typed, stored) => {
    expect(resolve('@daily', typed).timeZone).toBe(stored);
  });
});

describe("another scheduler's expression", () => {
  test.each(['0 12 * * ? *', '0 12 ? * 2 *', '0/5 8-17 1 * ? *'])('%s from AWS is refused', (cron) =>
    expectRefusal(cron, /AWS.*year/),
  );

  test.each(['0 0 12 ? * 2-6', '0 0 12 ? * 6L', '0 0 12 ? * 6#3', '0 12 ? * 1,WED'])(
    '%s is refused, since Quartz and Spring mean different days by it',
    (cron) => expectRefusal(cron, /Quartz.*1 is Sunday/),
  );

  test.each(['0 0 12 ? * MON/2', '0 0 12 ? * tue,fri/1'])('%s is refused for its Sunday', (cron) =>
    expectRefusal(cron, /Quartz.*Saturday.*Sunday/),
  );

  test('named days beside a "?" are stored as an override that can be read again', () => {
    const names = ['SUN', 'MON', 'TUE', 'WED', 'THU', 'FRI', 'SAT'];
    const ranges = names.flatMap((from, index) =>
      [...names.slice(index), 'SUN'].map((to) => `${from}-${to}`),
    );
    for (const weekday of ranges.flatMap((range) => [range, `${range}/2`]).concat('SUN/2', 'TUE/2', '*/3')) {
      const schedule = resolve(`0 0 12 ? * ${weekday}`);
      expect(upcomingTicks(fromOverrideText(toOverrideText(schedule)), START, 12)).toEqual(
        ticksOf(`0 0 12 * * ${weekday}`),
      );
    }
  });

  test.each(
    ['MON-FRI', 'FRI#3', '*/2', 'SUN/2', 'TUE/2', 'SUN,MON-FRI/2']
      .map((weekday) => `0 0 12 ? * ${weekday}`)
      .concat('0 0 12 1 * ?', '0 0 12 * * 2-6', '0 0 12 * * MON/2'),
  )('%s needs no warning', (cron) => {
    expect(warningsOf(cron)).toEqual([]);
  });

  test.each([
    ['CRON_TZ=Asia/Tokyo 0 5 * * *', /zone.*timeZone/],
    ['TZ=UTC 0 5 * * *', /zone.*timeZone/],
    ['0 5 * * * Europe/Berlin', /zone.*timeZone/],
    ['@every 5m', /interval.*everyMs/],
    ['rate(5 minutes)', /interval.*everyMs/],
    ['cron(0 12 * * ? *)', /AWS/],
    ['0 12 ? * MON-FRI *', /AWS.*year/],
    ['0 0 5 * * ? 2030', /year.*Remove/],
    ['0 0 5 * * * *', /year.*Remove/],
    ['0 5 * * * 2030', /year.*Remove/],
    ['0 5 * * Monday-Friday', /"Monday".*three letters/],
    ['0 5 1 January *', /"January".*three letters/],
    ['0 5 * *\u200b *', /invisible character U\+200B.*Type/],
    ['\u202a0 5 * * *', /invisible character U\+202A/],
    ['"0 5 * * *"', /quotes.*Remove/],
    ['0 5 * * * /usr/bin/backup --all', /command/],
    ['@reboot', /@Timeout/],
    ['@fortnightly', /@daily/],
    ['0 22-2 * * *', /hour field.*"22-2".*backwards/],
    ['0 5 * * FRI-MON', /weekday field.*backwards/],
    ['*/0 * * * *', /minute field.*step of 0/],
    ['0 24 * * *', /hour field.*"24".*0 to 23/],
    ['H 5 * * *', /minute field.*"H".*0 to 59/],
    ['0 5 * * * UTC+8', /zone.*timeZone/],
    ['0 5 * * * +05:30', /zone.*timeZone/],
    ['0 5 * * 1 # weekly', /comment/],
    ['0 5 * * 1, 3, 5', /space inside a field/],
    ['0 9 - 17 * * *', /space inside a field/],
    ['0 0 5 * * MON FRI', /has 7 fields/],
    ['0 0 12 ? * L', /Quartz.*"SAT"/],
    ['0 0 12 L-3 * ?', /Quartz.*check the date/],
    ['0 5 * *', /has 4 fields/],
  ])('%j is refused with the cause and the remedy', (cron, message) => {
    expect(() => resolve(cron)).toThrow(refusal(message));
    expect(() => resolve(cron)).not.toThrow(/CronPattern|parts|or seven/);
  });
});

test.each([
  ['CST-8', '05:00', '+08:00', false],
  ['GMT+8', '05:00', '-08:00', false],
  ['UTC0', '05:00', 'UTC', false],
  [':Asia/Tokyo', '05:00', 'Asia/Tokyo', false],
  ['Asia/Kolkata', '05:00', 'Asia/Kolkata', false],
  ['CET-1CEST,M3.5.0,M10.5.0/3', '05:00', expect.any(String), true],
  ['Asia/Beijing', '05:00', 'UTC', true],
  ['UTC-15', '20:00', 'UTC', true],
])('under TZ=%s a job runs at %s local time', async (TZ, time, timeZone, warns) => {
  const script = await bundle(new URL('host-zone.fixture.ts', import.meta.url));
  const output = execFileSync(process.execPath, [script], { env: { TZ }, encoding: 'utf8' });
  const warnings = warns ? [expect.stringMatching(/TZ.*Set timeZone/)] : [];
  const expected = { time, timeZone, warnings };
  expect(JSON.parse(output)).toEqual({
    none: expected,
    local: expected,
    named: expect.objectContaining({ warnings: [] }),
  });
});

test.each(['2027-02-30T05:00:00Z', '2027-02-29 05:00+01:00', '2027-04-31T00:00Z'])(
  'a trigger for %s is refused',
  (scheduledAt) => {
    expect(() => readTrigger({ scheduledAt })).toThrow(/scheduledAt/);
  },
);

test.each(['2028-02-29T23:30:00-05:00', '2028-03-01 10:00+0530', ' 2028-03-01t04:30z'])(
  'a trigger for %j is taken',
  (scheduledAt) => {
    expect(readTrigger({ scheduledAt }).scheduledAt).toBe(Date.parse('2028-03-01T04:30Z'));
  },
);

describe('a gap', () => {
  test('over a clock change lists and counts the same ticks as walking it', () => {
    const expressions = fc
      .tuple(FIELDS.minute, FIELDS.hour, FIELDS.weekday)
      .map(([m, h, w]) => `${m} ${h} * * ${w}`);
    const lead = fc.noBias(fc.integer({ min: 0, max: 100 })).map((n) => n ** 3 * 1000);
    const sizes = fc.noBias(
      fc.tuple(fc.integer({ min: 1, max: 25 }), fc.constantFrom(1, 10), fc.constantFrom(0, 1, 5, 1000)),
    );
    fc.assert(
      fc.property(
        expressions,
        fc.constantFrom(...CLOCK_CHANGES),
        lead,
        sizes,
        (cron, [zone, change], ms, [a, b, keep]) => {
          const schedule = resolve(cron, zone);
          const all = upcomingTicks(schedule, Date.parse(change) - ms, a * b).filter(
            (tick, _, [first]) => tick < first + 170 * DAY,
          );
          const next = nextTick(schedule, all.at(-1));
          const older = all.slice(0, Math.max(0, all.length - keep));
          for (const until of [all.at(-1), next - 1]) {
            expect(ticksThrough(schedule, all[0], until, keep)).toEqual({
              older:
                older.length > 0 ? { first: older[0], last: older.at(-1), count: older.length } : undefined,
              newest: all.slice(older.length),
              next,
            });
          }
        },
      ),
      { seed: 1, numRuns: 400 },
    );
  });

  test.each([
    ['* * * * * *', 18_262 * 86_400],
    ['0 2,14 * * *', 18_262 * 2],
    ['0 0 L * *', 50 * 12],
    ['0 0 29 2 *', 12],
  ])('of fifty years of %s is counted', (cron, count) => {
    const schedule = resolve(cron, 'Europe/Berlin');
    const first = nextTick(schedule, Date.parse('1977-01-01T00:00+01:00') - 1);
    expect(ticksThrough(schedule, first, Date.parse('2027-01-01T00:00+01:00') - 1, 0).older.count).toBe(
      count,
    );
  });
});
