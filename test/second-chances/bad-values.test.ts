// A bad value is refused with its cause, and changes nothing.
import { ExclusiveCron, RetryAfterError } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, MINUTE, refusal } from '../nest/app.js';
import { fail, runs, worker } from '../stored/workers.js';
import { mail } from './instances.js';

describe.each<[string, unknown]>([
  ['whenLost', 'retry'],
  ['whenLost', true],
  ['whenLost', null],
  ['maxRetryDelayMs', -1],
  ['maxRetryDelayMs', NaN],
  ['maxRetryDelayMs', '1h'],
  ['maxRetryDelayMs', null],
])('%s: %p', (name, value) => {
  const options = { [name]: value };
  const named = { message: expect.stringContaining(name) };

  test('stops the boot of a handler and of a task', async () => {
    await expect(worker(options)).rejects.toMatchObject(named);
    await expect(boot({ providers: [jobs([ExclusiveCron('job', options)])] })).rejects.toMatchObject(named);
  });

  test('is refused by schedule', async () => {
    const { manager } = await boot();
    await expect(manager.schedule('mail', { ...mail, ...options })).rejects.toMatchObject(
      refusal('INVALID_OPTION', name),
    );
    expect(await manager.list()).toEqual([]);
  });
});

test.each([NaN, Infinity, 'soon', undefined, null, new Date(0)])(
  'RetryAfterError refuses %p, and keeps its cause',
  (ms) => {
    const cause = new Error('429');
    expect(() => new RetryAfterError(ms as number, { cause })).toThrow(
      expect.objectContaining({ ...refusal('INVALID_OPTION', 'RetryAfterError'), cause }),
    );
  },
);

test('RetryAfterError takes a time that has just passed as now', () => {
  expect(new RetryAfterError(-5).delayMs).toBe(0);
});

describe('beside a task that has failed', () => {
  async function expectRefusal(call: (manager: any) => Promise<unknown>, ...expected: [string, ...string[]]) {
    const { manager } = await worker({}, fail);
    for (const key of ['mail', 'other']) await manager.schedule(key, mail);
    await clock.advance(MINUTE);
    await expect(call(manager)).rejects.toMatchObject(refusal(...expected));
    await clock.advance(MINUTE);
    expect([runs.length, (await manager.changes('mail')).length]).toEqual([2, 1]);
  }

  test.each<[unknown[], string, string]>([
    [['typo'], 'UNKNOWN_TASK', 'typo'],
    [[undefined], 'INVALID_KEY', 'key'],
    [['mail', 'run-1'], 'INVALID_OPTION', 'must be an object'],
    [['mail', { runID: 'run-1' }], 'INVALID_OPTION', 'runID'],
    [['mail', { runId: 7 }], 'INVALID_OPTION', 'runId'],
    [['mail', { runId: '' }], 'INVALID_OPTION', 'not in its history'],
    [['mail', { runId: 'run-1' }], 'INVALID_OPTION', 'not in its history'],
    [['mail', { by: {} }], 'INVALID_OPTION', 'by'],
  ])('retry refuses %j', (args, code, text) =>
    expectRefusal((manager) => manager.retry(...args), code, text),
  );

  test("retry refuses another task's run", () =>
    expectRefusal(
      (manager) => manager.retry('mail', { runId: runs.find(({ key }) => key === 'other').id }),
      'INVALID_OPTION',
      'not in its history',
    ));

  test.each<[unknown, string]>([
    [undefined, 'retryFailed'],
    [{}, 'handler'],
    ['report', 'retryFailed'],
    [{ handler: 'report', from: new Date(0) }, 'from'],
    [{ handler: 'report', since: 'yesterday' }, 'since'],
    [{ handler: 'report', since: new Date(NaN) }, 'since'],
    [{ handler: 'report', since: null }, 'since'],
  ])('retryFailed refuses %j', (options, text) =>
    expectRefusal((manager) => manager.retryFailed(options), 'INVALID_OPTION', text),
  );
});

test('retry refuses a gap and a direct call, and says what to do', async () => {
  const { manager, locks } = await boot({ providers: [jobs([ExclusiveCron('job', { everyMs: HOUR })])] });
  await expect(locks.runExclusive('job', fail)).rejects.toThrow('Out of paper');
  await manager.pause('job');
  await clock.advance(2 * HOUR);
  const [gap, call] = await manager.history('job');
  await expect(manager.retry('job', { runId: gap.id })).rejects.toMatchObject(
    refusal('INVALID_OPTION', 'gap', 'trigger()'),
  );
  await expect(manager.retry('job', { runId: call.id })).rejects.toMatchObject(
    refusal('INVALID_OPTION', 'direct call'),
  );
  expect(await manager.retry('job')).toBe(false);
});
