import { ManualClock } from 'nestjs-task-lock/testing';
import type { TaskManager } from 'nestjs-task-lock';
import { readInstant } from '../../lib/dashboard/http/read-request.js';
import { boot } from '../nest/app.js';

const DATES = 'from 1970-01-01T00:00:00Z to 9999-12-31T00:00:00Z';
const schedule = (options: object) => (tasks: TaskManager) =>
  tasks.schedule('a', { handler: 'h', ...options });

test.each<[(tasks: TaskManager) => unknown, string]>([
  [schedule({ at: '9999-12-31T23:59:59Z' }), DATES],
  [schedule({ at: new Date(8.64e15) }), DATES],
  [schedule({ at: new Date(-1) }), DATES],
  [(tasks) => tasks.trigger('a', { scheduledAt: new Date('9999-12-31T00:00:01Z') }), DATES],
  [() => readInstant('scheduledAt', '10000-01-01T00:00:00Z'), DATES],
  [() => new ManualClock(9e15), DATES],
  [schedule({ timeoutMs: Infinity }), 'to ten years (315360000000)'],
  [schedule({ everyMs: 1 }), 'from 10 to'],
  [schedule({ retries: Infinity }), `to ${Number.MAX_SAFE_INTEGER}`],
  [schedule({ retries: 1e16 }), `to ${Number.MAX_SAFE_INTEGER}`],
  [(tasks) => tasks.list({ limit: 1001 }), 'from 1 to 1000'],
])('the refusal of a value past a limit names the limit: %#', async (call, limit) => {
  const { manager } = await boot();
  await expect(async () => call(manager)).rejects.toThrow(limit);
});

test('the last time that the refusal names is accepted', async () => {
  const { manager } = await boot();
  expect(await schedule({ at: '9999-12-31T00:00:00Z' })(manager)).toBe('created');
});
