// The work of run.transaction can be slow while the server is idle, in a stream's reader or in the app's subscribers.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { gate } from '../support/gate.js';
import { describeOn } from '../support/servers.js';
import { charge, LEASE_MS, setUp } from './charges.js';
import { DATABASES, SERVERS } from './scene.js';

// The subscribers are async functions, because TypeORM waits only for a promise of its own realm.

describeOn(SERVERS, (server) => {
  test('pings go on for over a lease while a stream is read, and while a subscriber works', async () => {
    const { subscribe, transaction, charges } = await setUp(server);
    subscribe({ afterQuery: async ({ query }) => query === charge(2) && sleep(1.5 * LEASE_MS) });
    await Promise.all([
      transaction(async (manager) => {
        for await (const _ of await manager.queryRunner.stream('SELECT 1 AS a UNION SELECT 2 UNION SELECT 3'))
          await sleep(0.75 * LEASE_MS);
        await manager.query(charge(1));
      }),
      transaction((manager) => manager.query(charge(2))),
    ]);
    expect(await charges()).toEqual([1, 2]);
  });
});

describeOn(DATABASES, (server) => {
  test('the rollback does not overtake a statement that a subscriber holds up', async () => {
    const { subscribe, transaction, charges } = await setUp(server);
    const seen = gate();
    subscribe({ beforeQuery: async ({ query }) => query === charge(1) && (seen.open(), sleep(200)) });
    let heldUp;
    const failing = transaction(async (manager) => {
      heldUp = manager.query(charge(1)).catch(() => {});
      await seen.opened;
      throw new Error('declined');
    });
    await expect(failing).rejects.toThrow('declined');
    await heldUp;
    expect(await charges()).toEqual([]);
  });
});
