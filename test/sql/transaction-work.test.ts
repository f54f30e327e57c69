// What jobs really do inside run.transaction: catch errors, leave calls running, and wait for a connection.
import { expect, test } from '@jest/globals';
import { TaskLockError } from '../../lib/core/task-lock.error.js';
import { gate } from '../support/gate.js';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { DATABASES, failure, heldBy, put, Scene, SERVERS } from './scene.js';

const LOCK_LOST = failure('LOCK_LOST', /"job"/);
const charge = (id: number) => (manager) => manager.query(`INSERT INTO charges VALUES (${id})`);

async function holding(server, { source = {}, deadlineMs = undefined, leaseMs = 60_000 } = {}) {
  const scene = await Scene.on(server);
  await scene.sql('CREATE TABLE charges (id int PRIMARY KEY)');
  const proxy = server === 'sqlite' ? undefined : await scene.proxy();
  const app = await scene.app({ ...source, port: proxy?.port });
  const store = await scene.connect({ app, deadlineMs });
  await waitFor(() => put(store, 'job', heldBy(1, { fenced: true })).catch(() => false), 'the claim');
  const lease = { isLost: false };
  const assertHeld = () => {
    if (lease.isLost) throw new TaskLockError('LOCK_LOST', 'The lease of "job" has run out.');
  };
  const transaction = (work) => store.transaction({ key: 'job', token: 1, leaseMs, assertHeld }, work);
  const charges = async () => (await scene.sql('SELECT id FROM charges ORDER BY id')).map(({ id }) => id);
  return { scene, proxy, app, store, lease, transaction, charges };
}

async function chargeUntilRefused(manager, from: number) {
  for (let id = from; ; id++) await charge(id)(manager);
}

describeOn(DATABASES, (server) => {
  test('a call that is still going when its sibling fails commits nothing after the rollback', async () => {
    const { transaction, charges } = await holding(server);
    let sibling;
    const failing = transaction(async (manager) => {
      sibling = chargeUntilRefused(manager, 1);
      await Promise.all([
        sibling,
        manager.query('SELECT 1').then(() => Promise.reject(new Error('declined'))),
      ]);
    });
    await expect(failing).rejects.toThrow('declined');
    const refusal = await sibling.catch((error) => error);
    expect(await charges()).toEqual([]);
    expect(refusal.message).toMatch(/has ended.*await/is);
  });

  test("the work cannot end the transaction itself, and the app's subscribers still write around the commit", async () => {
    const { app, transaction, charges } = await holding(server);
    const committing = transaction(async (manager) => {
      await charge(1)(manager);
      await manager.queryRunner.commitTransaction();
    });
    const refusal = await committing.catch((error) => error);
    expect(await charges()).toEqual([]);
    expect(refusal).toMatchObject(failure('UNSUPPORTED', /"job".*COMMIT/));
    const rollingBack = transaction(async (manager) => {
      await charge(1)(manager);
      await manager.queryRunner.rollbackTransaction().catch(() => {});
    });
    await expect(rollingBack).rejects.toMatchObject(failure('UNSUPPORTED', /"job".*ROLLBACK/));

    app.subscribers.push({
      beforeTransactionCommit: ({ manager }) => charge(2)(manager),
      afterTransactionCommit: ({ manager }) => charge(3)(manager),
    });
    await transaction(charge(4));
    expect(await charges()).toEqual([2, 3, 4]);
  });
});

describeOn(DATABASES, (server) => {
  const endings = {
    postgres: ['END', 'abort', 'COMMIT AND CHAIN', 'BEGIN; INSERT INTO charges VALUES (2); COMMIT;'],
    mysql: ['commit work', 'COMMIT AND NO CHAIN NO RELEASE', "SELECT ';'; COMMIT"],
    sqlite: ['END TRANSACTION'],
  };

  test('a stale holder cannot commit by another spelling of COMMIT, or by a script that has one', async () => {
    const { scene, transaction, charges } = await holding(server, { source: { multipleStatements: true } });
    for (const sql of ['/* batch */ COMMIT -- done', ...(endings[server] ?? endings.mysql)]) {
      const outcome = await transaction(async (manager) => {
        // SQLite lets nobody move the fence during the work.
        if (server !== 'sqlite') await scene.sql('UPDATE task_fence SET token = 2');
        await charge(1)(manager);
        await manager.query(sql);
        await charge(3)(manager);
      }).catch((error) => error);
      expect([sql, await charges(), outcome]).toMatchObject([sql, [], failure('UNSUPPORTED', /bypass/)]);
    }
  });

  const harmless = {
    postgres: [
      'DO $do$ BEGIN PERFORM $$; COMMIT; $$; END $do$',
      `SELECT E'it\\'s; COMMIT; ', 1 AS "; END;"`,
      'SELECT 1 -- ; COMMIT',
    ],
    mysql: [`SELECT 'it\\'s; COMMIT; ', 1 AS \`; COMMIT;\``, 'SELECT 1 # ; COMMIT'],
    mariadb: ['BEGIN NOT ATOMIC DO 1; END'],
    sqlite: ['CREATE TRIGGER noted AFTER DELETE ON charges BEGIN SELECT 1; END;'],
  };

  test('those words in a text, a comment or a block end nothing, and neither does a savepoint', async () => {
    const { transaction, charges } = await holding(server);
    await transaction(async (manager) => {
      await charge(1)(manager);
      for (const sql of [
        "SELECT 'it''s; COMMIT; ', CASE WHEN 1 = 1 THEN 1 END /* ; COMMIT; */",
        'SAVEPOINT a',
        'ROLLBACK TO SAVEPOINT a',
        ...harmless[server],
      ])
        await manager.query(sql);
    });
    expect(await charges()).toEqual([1]);
  });
});

describeOn(SERVERS, (server) => {
  test('work that waited for a connection until the key was lost does not start', async () => {
    const { app, lease, transaction } = await holding(server, { source: { poolSize: 1 } });
    const taken = app.createQueryRunner();
    await taken.connect();
    let hasStarted = false;
    const waiting = transaction(async () => (hasStarted = true));
    lease.isLost = true;
    await taken.release();
    await expect(waiting).rejects.toMatchObject(LOCK_LOST);
    expect(hasStarted).toBe(false);
  });

  test('a holder that has lost the key cannot keep its locks by going on', async () => {
    const { lease, transaction } = await holding(server);
    let hasGoneOn = false;
    const stale = transaction(async (manager) => {
      lease.isLost = true;
      await charge(1)(manager);
      hasGoneOn = true;
    });
    await expect(stale).rejects.toMatchObject(LOCK_LOST);
    expect(hasGoneOn).toBe(false);
  });
});

// MariaDB takes MySQL's path here, and the tests have to wait.
describeOn(['mysql', 'postgres'], (server) => {
  test('a statement that gets no answer fails once the key is lost', async () => {
    const { proxy, lease, transaction } = await holding(server, { leaseMs: 1000 });
    const cutOff = transaction(async (manager) => {
      proxy.blackHole();
      const unanswered = charge(1)(manager);
      lease.isLost = true;
      await unanswered;
    }).catch((error) => error);
    let outcome;
    void cutOff.then((error) => (outcome = error));
    try {
      await waitFor(() => outcome, 'the end of the transaction', { timeoutMs: 15_000 });
    } finally {
      proxy.cut();
    }
    expect(outcome).toMatchObject(LOCK_LOST);
  });

  test('a connection that breaks under a statement fails that transaction only', async () => {
    const { proxy, transaction, charges } = await holding(server);
    const broken = transaction(async (manager) => {
      proxy.blackHole();
      proxy.onRequest = () => ((proxy.onRequest = undefined), proxy.cut());
      await charge(1)(manager);
    });
    await expect(broken).rejects.toMatchObject({ name: 'QueryFailedError' });
    expect(await charges()).toEqual([]);
  });

  test('a sibling whose statement holds up the rollback is failed, not left waiting', async () => {
    const { scene, transaction } = await holding(server, { deadlineMs: 1000 });
    await scene.openTransaction('INSERT INTO charges VALUES (1)');
    let outcome;
    const failing = transaction(async (manager) => {
      charge(1)(manager).catch((error) => (outcome = error));
      throw new Error('declined');
    });
    await expect(failing).rejects.toThrow('declined');
    await waitFor(() => outcome, "the sibling's failure", { timeoutMs: 5000 });
    expect(outcome.name).toBe('QueryFailedError');
  });
});

describeOn(['postgres'], (server) => {
  test('nested transactions after a caught error do not commit on their own', async () => {
    const { transaction, charges } = await holding(server);
    const goingOn = transaction(async (manager) => {
      await charge(1)(manager);
      await charge(1)(manager).catch(() => {});
      for (const id of [2, 3]) await manager.transaction(charge(id)).catch(() => {});
    });
    await expect(goingOn).rejects.toThrow();
    expect(await charges()).toEqual([]);
  });
});

describeOn(['mysql', 'mariadb'], (server) => {
  test('work that catches a deadlock does not commit its second half', async () => {
    const { scene, transaction, charges } = await holding(server);
    const rival = (await scene.app()).createQueryRunner();
    await rival.startTransaction();
    // The server rolls back whichever has written less.
    await rival.query('INSERT INTO charges VALUES (11), (12), (13), (14), (15), (16)');
    let caught, rivalEnded;
    const goingOn = transaction(async (manager) => {
      await charge(1)(manager);
      rivalEnded = charge(1)(rival).then(() => rival.rollbackTransaction());
      await charge(11)(manager).catch((error) => (caught = error.code));
      await charge(2)(manager);
    });
    const outcome = await goingOn.catch((error) => error);
    await rivalEnded;
    await rival.release();
    expect([caught, await charges()]).toEqual(['ER_LOCK_DEADLOCK', []]);
    expect(outcome.message).toMatch(/"job".*deadlock/);
  });
});

describeOn(['sqlite'], (server) => {
  test("a stale holder's writes are not committed by a transaction that the app opens meanwhile", async () => {
    const { app, store, transaction, charges } = await holding(server);
    await put(store, 'job', heldBy(2));
    const [nested, staleEnded] = [gate(), gate()];
    let apps;
    const stale = transaction(async (manager) => {
      await charge(1)(manager);
      apps = app.transaction(() => (nested.open(), staleEnded.opened));
      await nested.opened;
    });
    await expect(stale).rejects.toMatchObject(LOCK_LOST);
    staleEnded.open();
    await apps;
    expect(await charges()).toEqual([]);
  });
});
