// The store shares a pooler's few server connections with the very transactions that it guards.
import { expect, test } from '@jest/globals';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { range } from '../conformance/harness.js';
import { openEngine } from '../conformance/open-engine.js';
import { connectRaw } from '../support/raw-connection.js';
import { describeOn, startPgBouncer } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { GUARDS_NOTHING, LOST } from './fenced-scene.js';
import { failure, gate, later, Scene } from './scene.js';

const NAMES_POOLER = failure('STORE_UNAVAILABLE', /PgBouncer.*default_pool_size/);
const insert = (id: number) => `INSERT INTO charges VALUES (${id})`;

async function behindPooler(poolSize: number, settings = {}) {
  const scene = await Scene.on('postgres');
  await scene.sql('CREATE TABLE charges (id int PRIMARY KEY)');
  const bouncer = await startPgBouncer(scene.database, { poolSize });
  later(() => bouncer.stop());
  const instance = async () => {
    const app = await scene.app({ port: bouncer.port });
    const engine = await openEngine(new SqlTaskStore(app), systemClock, settings);
    later(() => engine.close());
    return { app, engine };
  };
  const connect = async (options = bouncer.options) => {
    const raw = await connectRaw(options);
    later(raw.close);
    return raw;
  };
  const charges = async () => (await scene.sql('SELECT id FROM charges ORDER BY id')).map(({ id }) => id);
  /** Resolves when the lease of `key` has been renewed this many more times. */
  const renewals = async (key: string, count: number) => {
    const leaseUntil = async () => {
      const [row] = await scene.sql(`SELECT lock_state FROM task_config WHERE name = '${key}'`);
      return JSON.parse(row.lock_state).holder.leaseUntil;
    };
    for (const _ of range(count)) {
      const before = await leaseUntil();
      await waitFor(async () => (await leaseUntil()) > before, 'a renewal', { timeoutMs: 10_000 });
    }
  };
  return { scene, ...(await instance()), instance, connect, charges, renewals };
}

/** Resolves for each caller once that many have called. */
function meeting(count: number) {
  const all = gate();
  return () => (--count === 0 && all.open(), all.opened);
}

describeOn(['pgbouncer'], () => {
  test.each([
    ['a list', (rows) => rows],
    ['an object with rows', (rows) => ({ rows })],
    ['a count', (rows) => rows.length],
  ])('five run.fenced that fill a pool of five commit, where a query gives %s', async (_, shape) => {
    const { app, engine, charges } = await behindPooler(5);
    const allOpen = meeting(5);
    const charge = (run, id) =>
      run.fenced((fence) =>
        app.transaction(async (tx) => {
          // One that writes nothing must pass too.
          if (id > 0) await tx.query(insert(id));
          await allOpen();
          await fence((sql) => tx.query(sql).then(shape));
        }),
      );
    await engine.call('job', (run) => Promise.all(range(5).map((id) => charge(run, id))));
    expect(await charges()).toEqual([1, 2, 3, 4]);
  });

  test('with no connection left, a stale holder gets LOCK_LOST and commits nothing', async () => {
    const { scene, engine, connect, charges } = await behindPooler(1);
    const raw = await connect();
    await engine.call('job', async (run) => {
      const stale = run.fenced((fence) =>
        raw.transaction(async () => {
          await raw.query(insert(1));
          await scene.sql('UPDATE task_fence SET token = token + 1');
          await fence(raw.query);
        }),
      );
      await expect(stale).rejects.toMatchObject(LOST);
      expect(run.signal.aborted).toBe(true);
    });
    expect(await charges()).toEqual([]);
  });

  test('nor does a fence pass that guards nothing, whatever its function answers', async () => {
    const { scene, engine, connect } = await behindPooler(1);
    const copy = await Scene.on('postgres');
    const [hog, direct] = [await connect(), await connect(scene.database.options)];
    const onCopy = await connect(copy.database.options);
    await engine.call('job', async (run) => {
      await copy.sql(`CREATE TABLE task_fence AS SELECT 'job' AS name, ${run.fencingToken} AS token`);
      const misuses = {
        'outside a transaction': [(work) => work(), direct.query],
        'never sent': [direct.transaction, async () => [{ task_lock_fence: 1 }]],
        'on a copy': [onCopy.transaction, onCopy.query],
      } as const;
      for (const [name, [transaction, query]] of Object.entries(misuses)) {
        let sent = 0;
        const outcome = await run
          .fenced(async (fence) => {
            await hog.query('BEGIN');
            // The store can look only once the transaction has been asked too.
            const send = (sql) => query(sql).finally(() => ++sent === 2 && hog.query('ROLLBACK'));
            await transaction(() => fence(send));
          })
          .catch((error) => error);
        expect([name, sent, outcome]).toMatchObject([name, 2, GUARDS_NOTHING]);
      }
    });
  });

  test('a function that hides the result leaves only the store to look, whose error names the pooler', async () => {
    const { engine, connect } = await behindPooler(1, { leaseMs: 3000 });
    const raw = await connect();
    const job = (run) =>
      run.fenced((fence) => raw.transaction(() => fence((sql) => raw.query(sql).then(() => {}))));
    await expect(engine.call('job', job, { leaseMs: 60_000 })).rejects.toMatchObject(NAMES_POOLER);
  });

  test.each([
    ['one instance', 1, 5],
    ['three instances', 3, 1],
  ])(
    'run.transactions of %s that would fill the pool leave room for renewals',
    async (_, instances, each) => {
      const poolSize = instances * each;
      const site = await behindPooler(poolSize, { leaseMs: 3000 });
      const engines = [site.engine];
      while (engines.length < instances) engines.push((await site.instance()).engine);
      const [allHold, mayCommit] = [meeting(instances), gate()];
      later(mayCommit.open);
      const started = [];
      const charge = (run, id) =>
        run.transaction(async (manager) => {
          started.push(id);
          await manager.query(insert(id));
          await mayCommit.opened;
        });
      const runs = Promise.allSettled(
        engines.map((engine, index) =>
          engine.call(`job-${index}`, async (run) => {
            await allHold();
            await Promise.all(range(each).map((item) => charge(run, index * each + item)));
          }),
        ),
      );
      await waitFor(() => started.length >= poolSize - 1, 'all transactions but one');
      // More than a lease.
      await Promise.all(range(instances).map((index) => site.renewals(`job-${index}`, 7)));
      expect(started).toHaveLength(poolSize - 1);
      mayCommit.open();
      expect(await runs).toMatchObject(engines.map(() => ({ value: { ran: true } })));
      expect([started.length, await site.charges()]).toEqual([poolSize, range(poolSize)]);
    },
  );

  test('one inside another takes the last connection, and the work may still choose its isolation', async () => {
    const { engine, charges } = await behindPooler(2);
    await engine.call('job', (run) =>
      run.transaction(async (manager) => {
        await manager.query('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ');
        await run.transaction((inner) => inner.query(insert(1)));
      }),
    );
    expect(await charges()).toEqual([1]);
  });

  test("where the app's own transactions keep the store out, the store error names the pooler", async () => {
    const { engine, connect } = await behindPooler(1, { leaseMs: 1500 });
    const hog = await connect();
    await engine.call('job', (run) => hog.transaction(() => waitFor(() => run.signal.aborted, 'the loss')));
    expect(engine.events).toContainEqual(
      expect.objectContaining({ error: expect.objectContaining(NAMES_POOLER) }),
    );
  });
});
