// run.fenced, used as it should be.
import { expect, test } from '@jest/globals';
import { range } from '../conformance/harness.js';
import { gate } from '../support/gate.js';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { charge, LOST, setUp } from './fenced-scene.js';
import { DATABASES, heldBy, put, Scene, SERVERS } from './scene.js';
import { userWithoutDdl } from './user-without-ddl.js';

const LEVELS = ['READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'];

/** The statement that `fence` hands over, from a transaction that commits. */
async function statementOf(run, raw, id = 1) {
  let statement: string;
  await charge(run, raw, id, { send: (sql) => raw.prepared((statement = sql)) });
  return statement;
}

describeOn(DATABASES, (server) => {
  test('the holder commits, a stale one gets LOCK_LOST and is aborted, and the next run commits', async () => {
    const { engine, raw, charges, moveFence } = await setUp(server);
    await engine.call('job', async (run) => {
      expect(await charge(run, raw, 1)).toBe(1);
      await moveFence();
      await expect(charge(run, raw, 2)).rejects.toMatchObject({ ...LOST, cause: expect.anything() });
      expect(run.signal.reason).toMatchObject(LOST);
    });
    await engine.call('job', (run) => charge(run, raw, 3));
    expect(await charges()).toEqual([1, 3]);
    expect(await engine.control.history('job')).toMatchObject([{ status: 'succeeded' }, { status: 'lost' }]);
  });

  test('the statement is plain text whatever the key, and fails by itself once the fence has moved or gone', async () => {
    const { scene, engine, raw, moveFence } = await setUp(server);
    await engine.call(`it's "a" \\ ? $1 :name @x; -- é😀`, async (run) => {
      const statement = await statementOf(run, raw);
      expect(statement).toMatch(/^[ -~]+$/);
      expect(statement).not.toMatch(/[?$:;@\\]/);
      await raw.query(statement);
      await moveFence();
      await expect(raw.query(statement)).rejects.toBeDefined();
      await expect(raw.prepared(statement)).rejects.toBeDefined();
      await scene.sql('DELETE FROM task_fence');
      await expect(raw.query(statement)).rejects.toBeDefined();
    });
  });

  test('the run stays open for work that the job did not await', async () => {
    const { engine, raw, charges } = await setUp(server);
    await engine.call('job', (run) => void charge(run, raw, 1));
    expect(await charges()).toEqual([1]);
  });

  test("a failure that is not the fence's stays the caller's own, and a retry in the same call commits", async () => {
    const { engine, raw, charges } = await setUp(server);
    const conflict = new Error('could not serialize access');
    const failing = () => Promise.reject(conflict);
    await engine.call('job', async (run) => {
      await expect(charge(run, raw, 1, { send: failing })).rejects.toBe(conflict);
      await run.fenced(async (fence) => {
        const attempt = (id, send) =>
          raw.transaction(async () => (await raw.query(`INSERT INTO charges VALUES (${id})`), fence(send)));
        await attempt(2, failing).catch(() => attempt(3, raw.query));
      });
      expect(run.signal.aborted).toBe(false);
    });
    expect(await charges()).toEqual([3]);
  });

  test('ten items that commit without a pause starve no renewal, and none commits after the fence moves', async () => {
    const { scene, engine, connect, charges } = await setUp(server);
    const connections = await Promise.all(range(10).map(() => connect()));
    const other = await scene.connect();
    const leaseUntil = async () => (await other.read('job')).rows[0].state.holder.leaseUntil;
    const committed = [];
    let nextId = 0;
    const job = async (run) => {
      const items = Promise.allSettled(
        connections.map(async (raw) => {
          for (;;) committed.push(await charge(run, raw, nextId++));
        }),
      );
      for (const _ of range(3)) {
        const [before, count] = [await leaseUntil(), committed.length];
        await waitFor(async () => committed.length > count && (await leaseUntil()) > before, 'a renewal');
      }
      await waitFor(async () => (await put(other, 'job', heldBy(2))) === 'done', 'the takeover', {
        intervalMs: 2,
      });
      const atTakeover = await charges();
      expect(await items).toMatchObject(range(10).map(() => ({ reason: LOST })));
      expect(await charges()).toEqual(atTakeover);
      expect(committed.sort((a, b) => a - b)).toEqual(atTakeover);
    };
    await engine.call('job', job, { leaseMs: 3000 });
  });

  test('between the fence and the commit, a takeover is busy', async () => {
    const { scene, engine, raw } = await setUp(server);
    const other = await scene.connect({ deadlineMs: 500 });
    await engine.call('job', (run) =>
      run.fenced((fence) =>
        raw.transaction(async () => {
          await fence(raw.query);
          expect(await put(other, 'job', heldBy(2))).toBe('busy');
        }),
      ),
    );
  });
});

describeOn(SERVERS, (server) => {
  test.each(LEVELS)(
    'under %s a first fence passes, and a takeover after the snapshot stops the commit',
    async (isolation) => {
      const { engine, raw, charges, moveFence } = await setUp(server);
      await engine.call('job', async (run) => {
        await charge(run, raw, 1, { isolation });
        const overtaken = charge(run, raw, 2, {
          isolation,
          send: async (sql) => (await raw.query('SELECT * FROM charges'), await moveFence(), raw.query(sql)),
        });
        // With a cause, so the statement itself has failed.
        await expect(overtaken).rejects.toMatchObject({ ...LOST, cause: expect.anything() });
      });
      expect(await charges()).toEqual([1]);
    },
  );

  test("once one item's fence has passed, the others need not wait for its commit", async () => {
    const { engine, raw, connect, charges } = await setUp(server);
    const second = await connect();
    const passed = gate();
    await engine.call('job', (run) =>
      Promise.all([
        run.fenced((fence) =>
          raw.transaction(async () => {
            await fence(raw.query);
            passed.open();
            await waitFor(async () => (await charges()).length === 1, "the other item's commit");
          }),
        ),
        passed.opened.then(() => charge(run, second, 1)),
      ]),
    );
  });

  const sessions = {
    postgres: [
      'SET search_path = pg_catalog',
      'SET standard_conforming_strings = off',
      "SET client_encoding = 'SJIS'",
      "SET IntervalStyle = 'sql_standard'",
      'CREATE TEMPORARY TABLE task_fence (name text, token bigint)',
    ],
    mysql: [
      'USE information_schema',
      'SET NAMES gbk',
      'SET sql_select_limit = 0',
      "SET sql_mode = ''",
      "SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'",
    ],
  };
  const changes = [
    ...(sessions[server] ?? sessions.mysql),
    ...(server === 'mariadb' ? ["SET sql_mode = 'ORACLE,EMPTY_STRING_IS_NULL'"] : []),
  ];
  test.each(changes)('after %s, both kinds of transaction commit for the holder only', async (change) => {
    const { engine, raw, charges, moveFence } = await setUp(server, { poolSize: 1 });
    await engine.call('é\\😀', async (run) => {
      await run.transaction(async (manager) => {
        await manager.query('INSERT INTO charges VALUES (1)');
        await manager.query(change);
      });
      let statement: string;
      await charge(run, raw, 2, {
        send: async (sql) => (await raw.query(change), raw.query((statement = sql))),
      });
      await moveFence();
      await expect(raw.query(statement)).rejects.toBeDefined();
      await expect(run.transaction(async () => {})).rejects.toMatchObject(LOST);
    });
    expect(await charges()).toEqual([1, 2]);
  });
});

describeOn(['postgres'], (server) => {
  test('the statement names its schema, whatever that is called', async () => {
    const { scene, engine, raw, charges } = await setUp(server, {}, 'é?$1:x');
    await engine.call('job', async (run) => expect(await statementOf(run, raw)).not.toMatch(/[?$:é]/));
    expect(await scene.sql('SELECT name FROM "é?$1:x".task_fence')).toEqual([{ name: 'job' }]);
    expect(await charges()).toEqual([1]);
  });

  test.each([
    ['0', '3s'],
    ['1h', '3s'],
    ['2500ms', '2500ms'],
  ])('an idle limit of %s is %s from the fence to the commit', async (before, during) => {
    const { engine, raw } = await setUp(server);
    const limit = async () =>
      Object.values((await raw.query('SHOW idle_in_transaction_session_timeout'))[0])[0];
    await raw.query(`SET idle_in_transaction_session_timeout = '${before}'`);
    const job = (run) => run.fenced((fence) => raw.transaction(() => fence(raw.query).then(limit)));
    expect(await engine.call('job', job, { leaseMs: 3000 })).toMatchObject({ value: during });
    expect(await limit()).toBe(before);
    expect(
      await raw.query("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"),
    ).toEqual([]);
  });

  // Built in, so that the test leaves no role behind on the server.
  const ROLE = 'pg_monitor';
  const asRole = (run, raw, id) => [
    () =>
      run.transaction((manager) =>
        manager.query(`INSERT INTO charges VALUES (${id}); SET LOCAL ROLE ${ROLE}`),
      ),
    () =>
      charge(run, raw, id + 1, {
        send: async (sql) => (await raw.query(`SET LOCAL ROLE ${ROLE}`), raw.query(sql)),
      }),
  ];

  test('a role that the job takes needs SELECT and UPDATE on task_fence', async () => {
    const { scene, engine, raw, charges } = await setUp(server);
    await engine.call('job', async (run) => {
      await scene.sql(`GRANT SELECT ON task_fence TO ${ROLE}`);
      for (const commit of asRole(run, raw, 1)) await expect(commit()).rejects.toThrow(/permission denied/);
      await scene.sql(`GRANT UPDATE ON task_fence TO ${ROLE}`);
      for (const commit of asRole(run, raw, 3)) await commit();
    });
    expect(await charges()).toEqual([3, 4]);
  });

  test('row-level security that hides the fence from that role is named, and costs the run nothing', async () => {
    const { scene, engine, raw, charges } = await setUp(server);
    await scene.sql(`GRANT SELECT, UPDATE ON task_fence TO ${ROLE}`);
    await scene.sql('ALTER TABLE task_fence ENABLE ROW LEVEL SECURITY');
    await engine.call('job', async (run) => {
      for (const commit of asRole(run, raw, 1))
        await expect(commit()).rejects.toThrow(/cannot see (its|the) row/);
      await scene.sql(`CREATE POLICY fences ON task_fence TO ${ROLE} USING (true)`);
      for (const commit of asRole(run, raw, 3)) await commit();
    });
    expect(await charges()).toEqual([3, 4]);
  });

  test('a read-only transaction cannot pass the fence, and the run goes on', async () => {
    const { engine, raw, charges } = await setUp(server);
    await engine.call('job', async (run) => {
      const ours = run.transaction((manager) => manager.query('SET TRANSACTION READ ONLY'));
      await expect(ours).rejects.toThrow(/read-only transaction/);
      const own = run.fenced((fence) => raw.transaction(() => fence(raw.query), 'READ COMMITTED READ ONLY'));
      await expect(own).rejects.toThrow(/read-only transaction/);
      await charge(run, raw, 1);
    });
    expect(await charges()).toEqual([1]);
  });
});

describeOn(['mysql', 'mariadb'], (server) => {
  test('a user in another database of the server is fenced, and needs only SELECT on task_fence', async () => {
    const { scene, engine, connect, moveFence } = await setUp(server);
    const other = await Scene.on(server);
    await other.sql('CREATE TABLE charges (id int)');
    const user = await userWithoutDdl(other);
    const raw = await connect({ ...other.database.options, ...user });
    await engine.call('job', async (run) => {
      await expect(charge(run, raw, 1)).rejects.toThrow(/denied.*task_fence/);
      await scene.sql(`GRANT SELECT ON task_fence TO ${user.username}@'%', ${user.username}@localhost`);
      await charge(run, raw, 2);
      await moveFence();
      await expect(charge(run, raw, 3)).rejects.toMatchObject(LOST);
    });
    expect(await other.sql('SELECT id FROM charges')).toEqual([{ id: 2 }]);
  });
});

describeOn(['sqlite'], (server) => {
  test.each([[{ database: ':memory:' }], [{ enableWAL: true }]])(
    "TypeORM's own transaction is fenced, with %j",
    async (source) => {
      const { app, engine } = await setUp(server, source);
      await engine.call('job', async (run) => {
        const commit = (send) => run.fenced((fence) => app.transaction(() => fence(send)));
        await commit((sql) => app.query(sql));
        await app.query('UPDATE task_fence SET token = 0');
        await expect(commit((sql) => app.query(sql))).rejects.toMatchObject(LOST);
      });
    },
  );
});
