import { jest } from '@jest/globals';
import { boot, logs } from './app.js';

test('an app runs, quietly, where @opentelemetry/api is not installed', async () => {
  const load = jest.fn(() => {
    throw Object.assign(new Error('Cannot find package'), { code: 'ERR_MODULE_NOT_FOUND' });
  });
  jest.unstable_mockModule('@opentelemetry/api', load);
  const { locks } = await boot();
  expect(await locks.runExclusive('job', () => 1)).toEqual({ ran: true, value: 1 });
  expect(load).toHaveBeenCalled();
  expect(logs).toEqual([]);
});
