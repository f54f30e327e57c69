import { describe, expect, test } from '@jest/globals';
import { resolveSchedule, upcomingTicks } from '../../lib/core/schedule/schedule.js';
import { resolveTaskOptions } from '../../lib/core/options/task-options.js';
import { toRunError } from '../../lib/core/text.js';
import { readTrigger } from '../../lib/core/options/trigger-request.js';
import { readKey } from '../../lib/core/options/values.js';

const ticksOf = (schedule) => upcomingTicks(resolveSchedule(schedule, 'UTC'), Date.parse('2026-05-01'), 9);
const refusal = (code, text) => expect.objectContaining({ code, message: expect.stringContaining(text) });

describe('a schedule', () => {
  test.each([
    ['  0 \t5  * * *\n', '0 5 * * *'],
    ['0\u00a05 * * *', '0 5 * * *'],
    ['０ ５ ＊ ＊ ＊', '0 5 * * *'],
    ['0 0 5 * * ?', '0 5 * * *'],
    ['0 0 5 ? * MON', '0 5 * * 1'],
    ['0 5 * * mon-fri', '0 5 * * 1-5'],
    ['0 5 * * 7', '0 5 * * 0'],
    ['0/5 * * * *', '*/5 * * * *'],
    ['@daily', '0 0 * * *'],
  ])('typed as %j ticks like %j', (typed, clean) => {
    expect(ticksOf({ cron: typed })).toEqual(ticksOf({ cron: clean }));
  });

  test.each([
    ['0 0 L * *', '2026-05-31'],
    ['0 0 16W * *', '2026-05-15'],
    ['0 0 * * 1#2', '2026-05-11'],
  ])('%s first fires on %s', (cron, day) => {
    expect(ticksOf({ cron })[0]).toBe(Date.parse(day));
  });

  test.each([
    [' asia/shanghai ', 'Asia/Shanghai'],
    ['utc', 'UTC'],
    ['+8', '+08:00'],
    ['-0330', '-03:30'],
  ])('in the zone %j is in %s', (timeZone, resolved) => {
    expect(resolveSchedule({ cron: '@daily', timeZone }, 'UTC')).toMatchObject({ timeZone: resolved });
  });

  test.each([
    [{ cron: undefined }, 'cron is undefined'],
    [{ cron: '' }, 'is empty'],
    [{ cron: 5 }, 'not a string'],
    [{ cron: '0 5 * *' }, 'not valid'],
    [{ cron: '0 0 5 * * ? 2030' }, 'not valid'],
    [{ cron: '61 * * * *' }, '61'],
    [{ cron: '0 0 30 2 *' }, 'never fires'],
    [{ cron: '2030-01-01T05:00:00' }, 'the character ":"'],
    [{ cron: '0 5 * * 1–5' }, 'the character "–"'],
    [{ cron: '1,'.repeat(1e6) }, 'longer than 250'],
    [{ cron: '@daily', timeZone: 'Mars/Base' }, 'not a known zone'],
    [{ cron: '@daily', timeZone: '' }, 'not a known zone'],
    [{ cron: '@daily', timeZone: 'CST' }, 'abbreviation'],
    [{ cron: '@daily', everyMs: 1000 }, 'either cron or everyMs'],
    [{ everyMs: 0 }, 'everyMs is 0'],
    [{ everyMs: '5s' }, 'number of milliseconds'],
    [{ timezone: 'UTC', cron: '@daily' }, 'Unknown option "timezone"'],
    [null, 'must be an object'],
  ])('is refused with its cause: %#', (schedule, cause) => {
    expect(() => resolveSchedule(schedule, 'UTC')).toThrow(refusal('INVALID_SCHEDULE', cause));
  });
});

describe('task options', () => {
  test('from environment variables mean what the typed values mean', () => {
    expect(
      resolveTaskOptions(
        { timeoutMs: ' 60000 ', retries: '2', enabled: 'False', catchUp: 'ALL', everyMs: '500' },
        1000,
      ),
    ).toEqual(
      resolveTaskOptions(
        { timeoutMs: 60000, retries: 2, enabled: false, catchUp: 'all', everyMs: 500 },
        1000,
      ),
    );
  });

  test.each([
    [{ timeoutMs: NaN }, 'timeoutMs is NaN'],
    [{ timeoutMs: Infinity }, 'timeoutMs is Infinity'],
    [{ timeoutMs: '' }, 'timeoutMs is ""'],
    [{ leaseMs: 30 }, 'leaseMs is 30'],
    [{ retries: 1.5 }, 'retries is 1.5'],
    [{ enabled: 'maybe' }, 'true or false'],
    [{ timeout: 5 }, 'Unknown option "timeout"'],
  ])('%j are refused', (options, cause) => {
    expect(() => resolveTaskOptions(options, 1000)).toThrow(refusal('INVALID_OPTION', cause));
  });
});

test('a key is kept exactly, up to 191 characters in any script', () => {
  for (const key of ['job ', 'JOB', '每日邮件', '😀'.repeat(191)]) expect(readKey(key)).toBe(key);
  for (const key of ['', ' ', undefined, 5, 'x'.repeat(192), '😀'.repeat(192), 'a\0', '\ud83d']) {
    expect(() => readKey(key)).toThrow(refusal('INVALID_KEY', 'The key'));
  }
});

test('trigger input is JSON of at most 64 KiB', () => {
  const cycle: Record<string, unknown> = {};
  cycle.self = cycle;
  expect(readTrigger({ input: 'x'.repeat(65_534) }).input).toHaveLength(65_536);
  expect(() => readTrigger({ input: 'é'.repeat(32_768) })).toThrow(refusal('INPUT_TOO_LARGE', '64 KiB'));
  for (const input of [cycle, 1n, () => {}])
    expect(() => readTrigger({ input })).toThrow(refusal('INVALID_OPTION', 'JSON'));
  for (const scheduledAt of [new Date(NaN), '2026-01-01 05:00', 5]) {
    expect(() => readTrigger({ scheduledAt })).toThrow(refusal('INVALID_OPTION', 'scheduledAt'));
  }
});

test('whatever is thrown becomes a short error that a database accepts', () => {
  const hostile = new Proxy(
    {},
    {
      getPrototypeOf: () => {
        throw new Error('no');
      },
    },
  );
  const cycle: Record<string, unknown> = {};
  cycle.self = cycle;
  for (const thrown of [
    undefined,
    'text',
    cycle,
    hostile,
    Symbol('s'),
    new Error(`\0\ud83d${'x'.repeat(5e6)}`),
  ]) {
    const json = JSON.stringify(toRunError(thrown));
    expect(json).toMatch(/^{"name":"\w+","message":"./);
    expect(json.length).toBeLessThan(11_000);
    expect(json).not.toMatch(/\\u0000|\\ud83d/);
  }
});
