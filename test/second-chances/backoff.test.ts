// When the next attempt comes: the cap on the doubling, and the two errors by which a job decides.
import { createRequire } from 'node:module';
import { renameSync } from 'node:fs';
import { NonRetryableError, RetryAfterError } from 'nestjs-task-lock';
import { clock, HOUR, MINUTE } from '../nest/app.js';
import { biller, indexes } from '../shards/billing.js';
import { DAY, fail, runs, worker } from '../stored/workers.js';
import { bundle } from '../support/bundle.mjs';
import { ALERTING, alerts, mail, starts, statuses } from './instances.js';

const waits = () =>
  starts()
    .slice(1)
    .map((after, index) => after - runs[index].after);

async function runMail(options: object, body: (run) => unknown, forMs = DAY) {
  const { manager } = await worker(options, body, ALERTING);
  await manager.schedule('mail', mail);
  await clock.advance(forMs);
  return manager;
}

describe('the doubling', () => {
  test('stops at a day, so that the alert for 20 retries comes within days', async () => {
    await runMail({ retries: 20 }, fail, 9 * DAY);
    expect([runs.length, Math.max(...waits()), alerts.length]).toEqual([21, DAY, 1]);
  });

  test('stops at maxRetryDelayMs', async () => {
    await runMail({ retries: 4, retryDelayMs: MINUTE, maxRetryDelayMs: 3 * MINUTE }, fail);
    expect(waits()).toEqual([1, 2, 3, 3].map((minutes) => minutes * MINUTE));
  });

  test('does not shorten a retryDelayMs of over a day', async () => {
    await runMail({ retries: 2, retryDelayMs: 2 * DAY }, fail, 5 * DAY);
    expect(waits()).toEqual([2 * DAY, 2 * DAY]);
  });

  test("takes a stored task's cap before its handler's", async () => {
    const { manager } = await worker({ retries: 2, maxRetryDelayMs: HOUR }, fail);
    await manager.schedule('mail', { ...mail, maxRetryDelayMs: 15_000 });
    await clock.advance(HOUR);
    expect(waits()).toEqual([10_000, 15_000]);
  });
});

/** A second copy of the classes, as an app has that loads the package by both `import` and `require`. */
async function commonJsCopy() {
  const built = await bundle('lib/core/retry-errors.ts', { format: 'cjs' });
  const file = built.replace(/\.mjs$/, '.cjs');
  renameSync(built, file);
  const copy = createRequire(import.meta.url)(file);
  expect(new copy.NonRetryableError()).not.toBeInstanceOf(NonRetryableError);
  return copy;
}

describe.each([
  ['the same build', async () => ({ NonRetryableError, RetryAfterError })],
  ['the CommonJS build', commonJsCopy],
])('from %s', (_, load) => {
  test('NonRetryableError fails the work for good, with one alert, and retry still runs it', async () => {
    const errors = await load();
    const manager = await runMail({ retries: 5 }, () => {
      throw new errors.NonRetryableError('No such address');
    });
    const error = { name: 'NonRetryableError', message: 'No such address' };
    expect([runs.length, alerts]).toMatchObject([1, [{ status: 'failed', error }]]);
    expect(await manager.retry('mail')).toBe(true);
    await clock.advance(DAY);
    expect(runs).toHaveLength(2);
  });

  test('RetryAfterError sets the wait, even above the cap, and uses up retries', async () => {
    const errors = await load();
    const manager = await runMail({ retries: 2, maxRetryDelayMs: MINUTE }, ({ attempt }) => {
      throw new errors.RetryAfterError(attempt === 1 ? HOUR : 500);
    });
    expect([waits(), alerts.length]).toEqual([[HOUR, 500], 1]);
    expect(await statuses(manager, 'mail')).toEqual(['failed', 'failed', 'failed']);
  });
});

test('RetryAfterError gives no retry to a task that has none', async () => {
  await runMail({}, () => Promise.reject(new RetryAfterError(1000)));
  expect([runs.length, alerts.length]).toEqual([1, 1]);
});

test('both errors keep their cause, and a subclass works', async () => {
  const cause = new Error('429');
  class Bounced extends NonRetryableError {}
  expect([new Bounced('Gone', { cause }).cause, new RetryAfterError(1, { cause }).cause]).toEqual([
    cause,
    cause,
  ]);
  await runMail({ retries: 5 }, () => Promise.reject(new Bounced('Gone')));
  expect(runs).toHaveLength(1);
});

test("another library's error of the same name is an ordinary failure", async () => {
  await runMail({ retries: 1 }, () =>
    Promise.reject(Object.assign(new Error(), { name: 'NonRetryableError' })),
  );
  expect(waits()).toEqual([10_000]);
});

test('a shard that throws NonRetryableError is not retried, and its siblings are', async () => {
  await biller('a', { retries: 1 }, ({ shard }) => {
    if (shard.index === 0) throw new NonRetryableError('No card');
    if (shard.index === 1) fail();
  });
  await clock.advance(1.5 * HOUR);
  expect(indexes()).toEqual([0, 1, 2, 3, 1]);
});
