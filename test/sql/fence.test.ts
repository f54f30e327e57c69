import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { TaskLockError } from '../../lib/core/task-lock.error.js';
import { creating, range } from '../conformance/harness.js';
import { gate } from '../support/gate.js';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { DATABASES, failure, heldBy, put, Scene, SERVERS } from './scene.js';

const LOCK_LOST = failure('LOCK_LOST', /"job"/);
/** The store would end the transactions of a lease that is over. */
const LIVE = Date.UTC(3000, 0);
const fenced = (token: number, parts = {}) => heldBy(token, { fenced: true, leaseUntil: LIVE, ...parts });
const fence = (token: number, assertHeld = () => {}) => ({ key: 'job', token, leaseMs: 60_000, assertHeld });
const shortFence = (token: number, assertHeld?) => ({ ...fence(token, assertHeld), leaseMs: 2000 });
const charge = (id: number) => (manager) => manager.query(`INSERT INTO charges VALUES (${id})`);
const takeOver = (store, token) =>
  waitFor(async () => (await put(store, 'job', fenced(token))) === 'done', 'the takeover', { intervalMs: 2 });

async function holding(server, source = {}) {
  const scene = await Scene.on(server);
  await scene.sql('CREATE TABLE charges (id int PRIMARY KEY)');
  const app = await scene.app(source);
  const [store, other] = [await scene.connect({ app }), await scene.connect({ app: await scene.app() })];
  await put(store, 'job', fenced(1));
  const charges = async () => (await scene.sql('SELECT id FROM charges ORDER BY id')).map(({ id }) => id);
  return { scene, app, store, other, charges };
}

describeOn(DATABASES, (server) => {
  test("only the current holder's transaction commits", async () => {
    const { store, other, charges } = await holding(server);
    expect(await store.transaction(fence(1), async (manager) => (await charge(1)(manager), 'result'))).toBe(
      'result',
    );
    await put(other, 'job', heldBy(2));
    await expect(store.transaction(fence(1), charge(2))).rejects.toMatchObject(LOCK_LOST);
    await put(other, 'job', fenced(2));
    await expect(store.transaction(fence(1), charge(3))).rejects.toMatchObject(LOCK_LOST);
    await other.transaction(fence(2), charge(4));
    await other.change(creating(['job']), () => 'delete');
    await expect(other.transaction(fence(2), charge(5))).rejects.toMatchObject(LOCK_LOST);
    expect(await charges()).toEqual([1, 4]);
  });

  test("the job's own error, or the holder's knowledge of its loss, rolls back and is passed on", async () => {
    const { store, charges } = await holding(server);
    const failing = async (manager) => {
      await charge(1)(manager);
      throw new Error('declined');
    };
    await expect(store.transaction(fence(1), failing)).rejects.toThrow('declined');
    const timedOut = new TaskLockError('TIMED_OUT', 'too long');
    const knowing = fence(1, () => {
      throw timedOut;
    });
    await expect(store.transaction(knowing, charge(2))).rejects.toBe(timedOut);
    await store.transaction(fence(1), charge(3));
    expect(await charges()).toEqual([3]);
  });

  test('a row that was deleted by hand takes its fence with it at the next write', async () => {
    const { scene, store, other } = await holding(server);
    await scene.sql('DELETE FROM task_config');
    await put(other, 'job', heldBy(2));
    await expect(store.transaction(fence(1), charge(1))).rejects.toMatchObject(LOCK_LOST);
  });

  test('ten items that commit without a pause starve no renewal, and none commits after the takeover', async () => {
    const { store, other, charges } = await holding(server);
    let [nextId, isLost] = [0, false];
    const committed = [];
    const held = fence(1, () => {
      if (isLost) throw new TaskLockError('LOCK_LOST', 'The lease of "job" has run out.');
    });
    const items = range(10).map(async () => {
      for (;;) {
        const id = nextId++;
        await store.transaction(held, async (manager) => (await charge(id)(manager), sleep(1)));
        committed.push(id);
      }
    });
    const ended = Promise.allSettled(items);
    for (const renewal of range(30)) {
      await waitFor(() => committed.length > renewal, 'another commit', { intervalMs: 1 });
      expect(await put(store, 'job', fenced(1, { leaseUntil: renewal }))).toBe('done');
    }
    isLost = true;
    await takeOver(other, 2);
    const atTakeover = await charges();
    expect(await ended).toMatchObject(range(10).map(() => ({ reason: LOCK_LOST })));
    expect(await charges()).toEqual(atTakeover);
    expect(atTakeover).toEqual(committed.sort((a, b) => a - b));
  });
});

describeOn(SERVERS, (server) => {
  test.each(['READ COMMITTED', 'REPEATABLE READ'])(
    'a takeover during the work stops the commit under %s',
    async (isolationLevel) => {
      const { store, other, charges } = await holding(server, { isolationLevel });
      const overtaken = store.transaction(fence(1), async (manager) => {
        await manager.query('SELECT * FROM task_fence');
        await charge(1)(manager);
        expect(await put(other, 'job', fenced(2))).toBe('done');
      });
      await expect(overtaken).rejects.toMatchObject(LOCK_LOST);
      expect(await charges()).toEqual([]);
    },
  );

  test('between the check and the commit, a takeover is busy while renewals and other keys go on', async () => {
    const { app, store, other, charges } = await holding(server);
    const [checked, mayCommit] = [gate(), gate()];
    app.subscribers.push({ beforeTransactionCommit: () => (checked.open(), mayCommit.opened) });
    const committing = store.transaction(fence(1), charge(1));
    await checked.opened;
    try {
      expect(await put(other, 'job', heldBy(2))).toBe('busy');
      expect(await other.change(creating(['job']), () => 'delete')).toEqual(['busy']);
      expect(await put(store, 'job', fenced(1, { leaseUntil: LIVE + 1 }))).toBe('done');
      expect(await put(other, 'next', fenced(1))).toBe('done');
    } finally {
      mayCommit.open();
      await committing;
    }
    expect(await put(other, 'job', heldBy(2))).toBe('done');
    expect(await charges()).toEqual([1]);
  });

  test("a holder cut off before its commit gives up the fence and the app's rows in bounded time", async () => {
    const { scene, other, charges } = await holding(server);
    const proxy = await scene.proxy();
    const app = await scene.app({ port: proxy.port });
    const store = await scene.connect({ app });
    const checked = gate();
    app.subscribers.push({ beforeTransactionCommit: () => (proxy.blackHole(), checked.open()) });
    const frozen = store.transaction(shortFence(1), charge(1)).catch((error) => error);
    await checked.opened;

    await takeOver(other, 2);
    await other.transaction(fence(2), charge(1));
    proxy.cut();
    expect(await frozen).toMatchObject({ message: expect.any(String) });
    expect(await charges()).toEqual([1]);
  });

  test("no setting and no open transaction goes back to the app's pool", async () => {
    const { app, store, charges } = await holding(server, { poolSize: 1 });
    const isPostgres = server === 'postgres';
    await app.query(`SET ${isPostgres ? 'idle_in_transaction_session_timeout' : 'wait_timeout'} = 777000`);
    const session = isPostgres
      ? `SELECT pg_backend_pid(), current_setting('idle_in_transaction_session_timeout')`
      : 'SELECT CONNECTION_ID(), @@wait_timeout, @@autocommit';
    const before = await app.query(session);
    await store.transaction(fence(1), charge(1));
    await expect(store.transaction(fence(1), charge(1))).rejects.toThrow(/duplicate/i);
    await expect(store.transaction(fence(9), charge(2))).rejects.toMatchObject(LOCK_LOST);
    expect(await app.query(session)).toEqual(before);

    const unbalanced = store.transaction(fence(1), async (manager) => {
      await charge(3)(manager);
      await manager.queryRunner.startTransaction();
    });
    await expect(unbalanced).rejects.toThrow(/nested transaction open/);
    await charge(4)(app);
    expect(await charges()).toEqual([1, 4]);
  });
});

// MariaDB takes MySQL's path here, and the test has to wait.
describeOn(['mysql', 'postgres'], (server) => {
  test('a live holder may wait inside its transaction for longer than a lease, and a stale one may not', async () => {
    const { store, other, charges } = await holding(server);
    let isLost = false;
    const held = shortFence(1, () => {
      if (isLost) throw new TaskLockError('LOCK_LOST', 'The lease of "job" has run out.');
    });
    const stale = store.transaction(held, async (manager) => {
      await charge(1)(manager);
      await sleep(2500);
      await charge(2)(manager);
      isLost = true;
      await takeOver(other, 2);
      // This waits for the stale transaction's lock on the same id.
      await other.transaction(fence(2), charge(2));
      await charge(3)(manager);
    });
    await expect(stale).rejects.toMatchObject(LOCK_LOST);
    expect(await charges()).toEqual([2]);
  });
});

describeOn(['mysql', 'mariadb'], (server) => {
  test("the app's connection gets nothing for which ProxySQL would pin it, and keeps an autocommit of 0", async () => {
    const { app, store } = await holding(server, { poolSize: 1 });
    await app.query('SET autocommit = 0');
    const sent: string[] = [];
    app.subscribers.push({ beforeQuery: ({ query }) => void sent.push(query) });
    await store.transaction(fence(1), charge(1));
    expect(sent).toContain('SET wait_timeout = 60');
    expect(sent.filter((sql) => /[@;]|^SET.*,/s.test(sql))).toEqual([]);
    expect(await app.query("SHOW VARIABLES LIKE 'autocommit'")).toMatchObject([{ Value: 'OFF' }]);
  });

  test('writes that follow a rollback by the server, as after a deadlock, are fenced too', async () => {
    const { app, store, other, charges } = await holding(server);
    // The gate cannot see what a procedure does.
    await app.query('CREATE PROCEDURE roll_back() ROLLBACK');
    await put(other, 'job', fenced(2));
    const goingOn = store.transaction(fence(1), async (manager) => {
      await manager.query('CALL roll_back()');
      await charge(1)(manager);
    });
    await expect(goingOn).rejects.toMatchObject(LOCK_LOST);
    expect(await charges()).toEqual([]);
  });
});

describeOn(['sqlite'], (server) => {
  test("one transaction's failure undoes no other's, and one may stand inside another", async () => {
    const { store, charges } = await holding(server);
    const outcomes = await Promise.allSettled([
      store.transaction(fence(1), async (manager) => {
        await charge(1)(manager);
        await sleep(5);
        throw new Error('declined');
      }),
      store.transaction(fence(1), async (manager) => {
        await charge(2)(manager);
        await store.transaction(fence(1), charge(3));
      }),
    ]);
    expect(outcomes.map(({ status }) => status)).toEqual(['rejected', 'fulfilled']);
    expect(await charges()).toEqual([2, 3]);
  });

  test('a transaction that reads first is not failed by another instance before its write', async () => {
    const { store, other, charges } = await holding(server, { enableWAL: true });
    let renewal;
    await store.transaction(fence(1), async (manager) => {
      await manager.query('SELECT * FROM charges');
      renewal = put(other, 'job', fenced(1, { leaseUntil: 1 }));
      await charge(1)(manager);
    });
    expect([await renewal, await charges()]).toEqual(['done', [1]]);
  });

  test("a transaction waits for the app's own, whose rollback does not undo it", async () => {
    const { app, store, charges } = await holding(server);
    const runner = app.createQueryRunner();
    await runner.startTransaction();
    const waiting = store.transaction(fence(1), charge(1));
    await sleep(20);
    await runner.rollbackTransaction();
    await waiting;
    expect(await charges()).toEqual([1]);
  });
});
