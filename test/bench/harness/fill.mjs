// Stores that are full of stored tasks of the handler `empty`.
import { waitFor } from '../../support/wait-for.mjs';
import { sized } from './arguments.mjs';
import { copyTask } from './copies.mjs';
import { createStore } from './stores.mjs';
import { startApp } from './subject.mjs';

/** The size of the largest stores. Redis keeps everything in memory, and gets fewer. */
export const largeCount = (name) => sized(name === 'redis' ? 300_000 : 1_000_000, 3000);

const TIMING = {
  healthy: () => ({ cron: '0 0 29 2 *' }),
  due: () => ({ at: new Date() }),
  finished: () => ({ at: new Date() }),
};

/**
 * @param {'healthy' | 'due' | 'finished'} kind Healthy tasks are not due.
 * @param options Those of `copyTask`, the `release` that writes the store, and the `server` options of `createStore`.
 */
export async function fillStore(name, kind, { release, server, ...copies }) {
  const store = await createStore(name, server);
  const app = await startApp(store, undefined, { release, hasHandler: kind === 'finished' });
  await app.call('manage', 'schedule', 'task-0', { handler: 'empty', input: { id: 0 }, ...TIMING[kind]() });
  if (kind === 'finished') await waitFor(async () => (await app.call('jobs')).count, 'the task to run');
  await app.stop();
  await copyTask(store, copies);
  return store;
}
