// What very many calls of `schedule` at once do to the instance that makes them.
import { waitFor } from '../../support/wait-for.mjs';
import { sized } from '../harness/arguments.mjs';
import { createStore, STORES } from '../harness/stores.mjs';
import { startApp } from '../harness/subject.mjs';
import { valueRow } from '../harness/table.mjs';
import { delaysUntil, POLL_MS, TICKING } from '../harness/tick.mjs';

const CALLS = sized(200_000, 3000);

async function* delay(name) {
  const store = await createStore(name);
  const app = await startApp(store, TICKING, { isQuiet: true, profileAs: 'flood' });
  await waitFor(async () => Object.keys(await app.call('ticks')).length, 'the first tick');
  const { refused, firstRefusal } = await app.call('flood', CALLS);
  const worst = Math.max(...(await delaysUntil(app, Date.now())));
  await app.stop();
  await store.drop();
  yield valueRow(name, "a declared task's worst delay", [worst], { unit: ' ms', atMost: POLL_MS });
  yield { ...valueRow(name, 'calls that were refused', [refused]), target: firstRefusal ?? '' };
}

/** In an app of its own, since a full collection would delay the declared task. */
async function* heap(name) {
  const store = await createStore(name);
  const app = await startApp(store, undefined, { isQuiet: true });
  const bytes = await app.call('weighFlood', CALLS);
  await app.kill();
  await store.drop();
  yield valueRow(name, 'heap for each waiting call', [bytes], { unit: ' bytes', atMost: 2000 });
}

export async function* flood() {
  for (const name of STORES) for (const part of [delay, heap]) yield* part(name);
}
