// A store whose key "job" is held, and a table for the work of run.transaction to write to.
import { heldBy, put, Scene } from './scene.js';

export const LEASE_MS = 2000;
export const charge = (id: number) => `INSERT INTO charges VALUES (${id})`;

export async function setUp(server) {
  const scene = await Scene.on(server);
  await scene.sql('CREATE TABLE charges (id int PRIMARY KEY)');
  const app = await scene.app();
  const store = await scene.connect({ app });
  await put(store, 'job', heldBy(1, { fenced: true }));
  return {
    app,
    subscribe: (subscriber: object) => app.subscribers.push(subscriber),
    transaction: (work) =>
      store.transaction({ key: 'job', token: 1, leaseMs: LEASE_MS, assertHeld() {} }, work),
    charges: async () => (await scene.sql('SELECT id FROM charges ORDER BY id')).map(({ id }) => id),
  };
}
