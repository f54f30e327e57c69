// TypeORM's idea of a transaction can part from the database's. The work must then commit nothing, and the app's next
// transaction must be one of its own.
import { expect, test } from '@jest/globals';
import { gate } from '../support/gate.js';
import { describeOn } from '../support/servers.js';
import { charge, setUp } from './charges.js';
import { DATABASES, SERVERS } from './scene.js';

/** Makes the server give up the transaction. MySQL does that after a deadlock, for which the procedure stands in. */
async function fatalStatement(app): Promise<string> {
  if (app.options.type === 'postgres') return 'SELECT 1 / 0';
  await app.query("CREATE PROCEDURE victim() BEGIN ROLLBACK; SIGNAL SQLSTATE '40001'; END");
  return 'CALL victim()';
}

describeOn(DATABASES, (server) => {
  async function expectRollback(site, work, message: string | RegExp) {
    await expect(site.transaction(work)).rejects.toThrow(message);
    await site.app.transaction((manager) => manager.query(charge(9)));
    expect(await site.charges()).toEqual([9]);
  }

  test('a subscriber refuses a nested transaction', async () => {
    const site = await setUp(server);
    let refuses = false;
    site.subscribe({
      beforeTransactionStart() {
        if (refuses) throw new Error('refused');
      },
    });
    const work = async (manager) => {
      await manager.query(charge(1));
      refuses = true;
      await manager.transaction(async () => {}).finally(() => (refuses = false));
    };
    await expectRollback(site, work, 'refused');
  });

  test('the work fails while a sibling is in a nested transaction', async () => {
    const [inside, ended] = [gate(), gate()];
    let sibling;
    const work = async (manager) => {
      await manager.query(charge(1));
      sibling = manager.transaction(() => (inside.open(), ended.opened)).catch(() => {});
      await inside.opened;
      throw new Error('declined');
    };
    await expectRollback(await setUp(server), work, 'declined').finally(ended.open);
    await sibling;
  });

  test('nested transactions run side by side, which TypeORM miscounts', async () => {
    const work = (manager) =>
      Promise.all([1, 2].map((id) => manager.transaction((nested) => nested.query(charge(id)))));
    await expectRollback(await setUp(server), work, /savepoint/i);
  });

  test('the work returns with a nested transaction open', async () => {
    const work = async (manager) => {
      await manager.query(charge(1));
      await manager.queryRunner.startTransaction();
    };
    await expectRollback(await setUp(server), work, 'left a nested transaction open');
  });

  test("a subscriber's manager writes nothing once the work has ended", async () => {
    const { subscribe, transaction, charges } = await setUp(server);
    let handed;
    subscribe({
      afterQuery({ query, manager }) {
        if (query === charge(1)) handed = manager;
      },
    });
    await transaction((manager) => manager.query(charge(1)));
    await expect(handed.query(charge(2))).rejects.toThrow(/after its work has ended|already released/);
    expect(await charges()).toEqual([1]);
  });
});

describeOn(SERVERS, (server) => {
  test.each([
    ['catches', (statement) => statement],
    ['does not wait for', () => {}],
  ])('a commit is not reported when a subscriber %s an error that undid the work', async (_, finish) => {
    const { app, subscribe, transaction, charges } = await setUp(server);
    const fatal = await fatalStatement(app);
    subscribe({
      async beforeTransactionCommit({ manager }) {
        await finish(manager.query(fatal).catch(() => {}));
      },
    });
    await expect(transaction((manager) => manager.query(charge(1)))).rejects.toThrow('before its work did');
    expect(await charges()).toEqual([]);
  });

  test('nor when a subscriber rolls back in place of the commit', async () => {
    const { subscribe, transaction, charges } = await setUp(server);
    subscribe({
      async beforeTransactionCommit({ queryRunner }) {
        await queryRunner.rollbackTransaction().catch(() => {});
      },
    });
    await expect(transaction((manager) => manager.query(charge(1)))).rejects.toThrow('"ROLLBACK"');
    expect(await charges()).toEqual([]);
  });

  test('a commit is reported although a subscriber has begun its next transaction', async () => {
    const { subscribe, transaction, charges } = await setUp(server);
    subscribe({
      async afterTransactionCommit({ queryRunner }) {
        await queryRunner.startTransaction();
      },
    });
    await transaction((manager) => manager.query(charge(1)));
    expect(await charges()).toEqual([1]);
  });

  test('errors that the work and a subscriber have recovered from leave the commit whole', async () => {
    const { subscribe, transaction, charges } = await setUp(server);
    const repeat = (manager) => manager.transaction((nested) => nested.query(charge(1))).catch(() => {});
    let hasTried = false;
    subscribe({
      async beforeTransactionCommit({ manager }) {
        if (hasTried) return;
        hasTried = true;
        await repeat(manager);
        await manager.transaction((nested) => nested.query(charge(2)));
      },
    });
    await transaction(async (manager) => {
      await manager.query(charge(1));
      await repeat(manager);
    });
    expect(await charges()).toEqual([1, 2]);
  });
});

describeOn(['postgres'], (server) => {
  test("work that catches a statement's error and returns is told why nothing was committed", async () => {
    const { app, transaction, charges } = await setUp(server);
    const fatal = await fatalStatement(app);
    const work = async (manager) => {
      await manager.query(charge(1));
      await manager.query(fatal).catch(() => {});
    };
    await expect(transaction(work)).rejects.toMatchObject({
      message: expect.stringContaining('any failed statement'),
      cause: { code: '25P02' },
    });
    expect(await charges()).toEqual([]);
  });
});

describeOn(['sqlite'], (server) => {
  test('work that goes on after SQLite has rolled back commits nothing', async () => {
    const { transaction, charges } = await setUp(server);
    const work = async (manager) => {
      await manager.query(charge(1));
      await manager.query('INSERT OR ROLLBACK INTO charges VALUES (1)').catch(() => {});
      await manager.query(charge(2));
    };
    await expect(transaction(work)).rejects.toThrow('before its work did');
    expect(await charges()).toEqual([]);
  });

  test('nor does a statement that was sent together with the one that made it roll back', async () => {
    const { transaction, charges } = await setUp(server);
    const work = async (manager) => {
      await manager.query(charge(1));
      await Promise.all([
        manager.query('INSERT OR ROLLBACK INTO charges VALUES (1)'),
        manager.query(charge(2)),
      ]);
    };
    await expect(transaction(work)).rejects.toThrow('UNIQUE');
    expect(await charges()).toEqual([]);
  });

  test('TypeORM learns that SQLite has rolled back, so that later transactions end', async () => {
    const { app, transaction, charges } = await setUp(server);
    const work = (manager) => manager.query('INSERT OR ROLLBACK INTO charges VALUES (1), (1)');
    await expect(transaction(work)).rejects.toThrow('UNIQUE');
    await expect(app.transaction(() => Promise.reject(new Error('declined')))).rejects.toThrow('declined');
    await app.query(charge(9));
    expect(await charges()).toEqual([9]);
  });

  test("a subscriber's statement does not wait for the one that set it off", async () => {
    const { subscribe, transaction, charges } = await setUp(server);
    subscribe({
      async afterQuery({ query, manager }) {
        if (query === charge(1)) await manager.query(charge(2));
      },
    });
    await transaction((manager) => manager.query(charge(1)));
    expect(await charges()).toEqual([1, 2]);
  });
});

describeOn(['mysql', 'mariadb'], (server) => {
  test('nor does work that goes on after a stream has cost it the transaction', async () => {
    const { app, transaction, charges } = await setUp(server);
    const fatal = await fatalStatement(app);
    const work = async (manager) => {
      await manager.query(charge(1));
      await (await manager.queryRunner.stream(fatal)).toArray().catch(() => {});
      await manager.query(charge(2));
    };
    await expect(transaction(work)).rejects.toThrow('before its work did');
    expect(await charges()).toEqual([]);
  });
});
