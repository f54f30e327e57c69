// pg has announced that a client will no longer queue a query behind another.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import pg from 'pg';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { failure, heldBy, put, Scene } from './scene.js';

const PING = ';';
const charge = (id: number) => `INSERT INTO charges VALUES (${id})`;

/** The app and the store both get clients that refuse a second query, and that are slow to answer a ping. */
async function withoutQueue() {
  const refused: string[] = [];
  const pings = { underWay: 0 };
  class Client extends pg.Client {
    private isBusy = false;

    override query(...args: any[]): any {
      if (this.isBusy) return (refused.push(args[0]), Promise.reject(new Error('A query is under way.')));
      const query = () => (super.query as any)(...args);
      if (typeof args.at(-1) === 'function' || args[0].submit) return query();
      this.isBusy = true;
      const slowPing = () => (
        pings.underWay++,
        sleep(100)
          .then(query)
          .finally(() => pings.underWay--)
      );
      return (args[0] === PING ? slowPing() : query()).finally(() => (this.isBusy = false));
    }
  }
  const scene = await Scene.on('postgres');
  await scene.sql('CREATE TABLE charges (id int PRIMARY KEY)');
  const app = await scene.app({ poolSize: 1, extra: { Client } });
  const store = await scene.connect({ app });
  await put(store, 'job', heldBy(1, { fenced: true }));
  return {
    app,
    refused,
    transaction: (work) => store.transaction({ key: 'job', token: 1, leaseMs: 1800, assertHeld() {} }, work),
    duringPing: () => waitFor(() => pings.underWay > 0, 'a ping', { intervalMs: 1 }),
    charges: async () => (await app.query('SELECT id FROM charges ORDER BY id')).map(({ id }) => id),
  };
}

describeOn(['postgres'], () => {
  test('no ping meets a statement, the commit, or the next user of the connection', async () => {
    const { app, refused, transaction, duringPing, charges } = await withoutQueue();
    app.subscribers.push({ beforeTransactionCommit: duringPing, afterTransactionCommit: duringPing });
    await transaction(async (manager) => {
      await manager.query('SELECT pg_sleep(0.4)');
      await duringPing();
      await Promise.all([manager.query(charge(1)), manager.query(charge(2))]);
    });
    expect([await charges(), refused]).toEqual([[1, 2], []]);
  });

  test("the rollback waits for a sibling's statement", async () => {
    const { refused, transaction, charges } = await withoutQueue();
    const failing = transaction(async (manager) => {
      void manager.query(`${charge(1)}; SELECT pg_sleep(0.1)`);
      throw new Error('declined');
    });
    await expect(failing).rejects.toThrow('declined');
    expect([await charges(), refused]).toEqual([[], []]);
  });

  test("a subscriber's statement does not wait for the one that set it off", async () => {
    const { app, transaction, charges } = await withoutQueue();
    app.subscribers.push({
      beforeQuery: ({ query, queryRunner }) => query === charge(2) && queryRunner.query(charge(1)),
      afterQuery: ({ query, queryRunner }) => query === charge(2) && queryRunner.query(charge(3)),
    } as object);
    await transaction((manager) => manager.query(charge(2)));
    expect(await charges()).toEqual([1, 2, 3]);
  });

  test("nor do two subscribers' statements meet, or a stream and a ping", async () => {
    const { app, refused, transaction, duringPing, charges } = await withoutQueue();
    for (const id of [2, 3]) {
      app.subscribers.push({
        afterQuery: ({ query, queryRunner }) => query === charge(1) && queryRunner.query(charge(id)),
      } as object);
    }
    const rows = await transaction(async (manager) => {
      await manager.query(charge(1));
      await duringPing();
      return (await manager.queryRunner.stream('SELECT 1 AS id')).toArray();
    });
    expect([rows, await charges(), refused]).toEqual([[{ id: 1 }], [1, 2, 3], []]);
  });

  test('a stream passes the same gate as any statement', async () => {
    const { transaction } = await withoutQueue();
    const committing = transaction((manager) => manager.queryRunner.stream('COMMIT'));
    await expect(committing).rejects.toMatchObject(failure('UNSUPPORTED', /bypass/));
  });
});
