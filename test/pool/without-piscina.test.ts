import { expect, jest, test } from '@jest/globals';
import { boot, refusal, store } from '../nest/app.js';

test('piscina is loaded only for threadPools, and the boot says so if it is missing', async () => {
  const missing = new Error('Cannot find package');
  const load = jest.fn(() => {
    throw missing;
  });
  jest.unstable_mockModule('piscina', load);
  await (await boot({ options: { pools: { mail: {} } } })).app.close();
  expect(load).not.toHaveBeenCalled();

  const threadPools = { images: { filename: new URL('./thread.worker.mjs', import.meta.url).href } };
  await expect(boot({ options: { threadPools } })).rejects.toMatchObject({
    ...refusal('UNSUPPORTED', '"images"', 'npm install piscina'),
    cause: missing,
  });
  expect(store.connections).toBe(0);
});
