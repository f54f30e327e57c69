import { expect, test } from '@jest/globals';
import { range } from '../conformance/harness.js';
import { boot, clock, HOUR, MINUTE, refusal, store } from '../nest/app.js';
import { at, DAY, fail, runs, worker } from '../stored/workers.js';

test('a task runs once, now or after its delay, and leaves no change', async () => {
  const { manager } = await worker();
  const now = await manager.enqueue('report', { id: 1 });
  const later = await manager.enqueue('report', undefined, { delayMs: '60000' as any });
  await clock.advance(HOUR);
  expect(runs.map(({ key, input, after }) => ({ key, input, after }))).toEqual([
    { ...now, input: { id: 1 }, after: 0 },
    { ...later, input: undefined, after: MINUTE },
  ]);
  expect(await manager.get(later.key)).toMatchObject({ at: at(MINUTE), outcome: 'succeeded' });
  expect(store.entries('change')).toEqual([]);
});

test('random keys are short, differ, and sort by time', async () => {
  const { manager } = await boot();
  const keys = [];
  for (const ms of [1, 35, 1, DAY]) {
    const some = await Promise.all(range(50).map(() => manager.enqueue('report')));
    keys.push(...some.map(({ key }) => key).toSorted());
    await clock.advance(ms);
  }
  expect([...new Set(keys)].toSorted()).toEqual(keys);
  for (const key of keys) expect(key).toMatch(/^[0-9a-z]{21}$/);
});

test('a given key does nothing while its task waits or has ended, and works again once that is gone', async () => {
  const { manager } = await worker();
  const enqueue = (input: string) => manager.enqueue('report', input, { key: 'k', delayMs: MINUTE });
  expect([await enqueue('first'), await enqueue('waiting')]).toEqual([{ key: 'k' }, { key: 'k' }]);
  await clock.advance(HOUR);
  await enqueue('ended');
  await clock.advance(HOUR);
  await manager.unschedule('k');
  await enqueue('unscheduled');
  await clock.advance(15 * DAY);
  await enqueue('forgotten');
  await clock.advance(HOUR);
  expect(runs.map(({ input }) => input)).toEqual(['first', 'unscheduled', 'forgotten']);
});

test("it takes a stored task's other options, and copies its input at once", async () => {
  const { manager } = await worker({}, fail);
  const input = { id: 1 };
  const options = { retries: 1, retryDelayMs: 500, description: 'Mail' };
  const enqueued = manager.enqueue('report', input, options);
  input.id = 2;
  const { key } = await enqueued;
  await clock.advance(MINUTE);
  expect(runs.map((run) => run.input)).toEqual([{ id: 1 }, { id: 1 }]);
  expect(await manager.get(key)).toMatchObject({ options, outcome: 'failed' });
});

test('a declared key is refused', async () => {
  const { manager } = await boot();
  await manager.register('job', () => {});
  await expect(manager.enqueue('report', 1, { key: 'job' })).rejects.toMatchObject(
    refusal('INVALID_KEY', 'declared'),
  );
});

test.each<[unknown[], string, string]>([
  [[{ handler: 'report' }], 'INVALID_OPTION', "The handler's name"],
  [['report', new Map()], 'INVALID_OPTION', 'input'],
  [['report', 'x'.repeat(70_000)], 'INPUT_TOO_LARGE', '64 KiB'],
  [['report', 1, { delayMs: -1 }], 'INVALID_OPTION', 'delayMs is -1'],
  [['report', 1, { delay: 5 }], 'INVALID_OPTION', 'Unknown option "delay"'],
  [['report', 1, { at: new Date() }], 'INVALID_OPTION', 'takes no at'],
  [['report', 1, { cron: '@daily' }], 'INVALID_OPTION', 'takes no cron'],
  [['report', 1, { retries: 1.5 }], 'INVALID_OPTION', 'retries is 1.5'],
  [['report', 1, { key: '' }], 'INVALID_KEY', 'is empty'],
  [['report', 1, { key: 7 }], 'INVALID_KEY', 'not a string'],
  [['report', 1, 'key'], 'INVALID_OPTION', 'must be an object'],
])('bad call %# is refused with its cause, with or without a transaction', async (args, code, cause) => {
  const { manager } = await boot();
  for (const tasks of [manager, manager.inTransaction(() => {})])
    await expect(tasks.enqueue(...(args as [string]))).rejects.toMatchObject(refusal(code, cause));
  expect([await manager.list(), store.entries('inbox')]).toEqual([[], []]);
});
