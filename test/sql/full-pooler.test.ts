// The store shares a pooler's few server connections with the very transactions that it guards.
import { expect, test } from '@jest/globals';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { range } from '../conformance/harness.js';
import { openEngine } from '../conformance/open-engine.js';
import { gate } from '../support/gate.js';
import { connectRaw } from '../support/raw-connection.js';
import { describeOn, startPgBouncer } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { GUARDS_NOTHING, LOST } from './fenced-scene.js';
import { failure, later, Scene } from './scene.js';

const NAMES_POOLER = failure('STORE_UNAVAILABLE', /PgBouncer.*default_pool_size/);
const insert = (id: number) => `INSERT INTO charges VALUES (${id})`;

async function behindPooler(poolSize: number, settings = {}) {
  const scene = await Scene.on('postgres');
  await scene.sql('CREATE TABLE charges (id int PRIMARY KEY)');
  const bouncer = await startPgBouncer(scene.database, { poolSize });
  later(() => bouncer.stop());
  const app = await scene.app({ port: bouncer.port });
  const engine = await openEngine(new SqlTaskStore(app), systemClock, settings);
  later(() => engine.close());
  const connect = async (options = bouncer.options) => {
    const raw = await connectRaw(options);
    later(raw.close);
    return raw;
  };
  const charges = async () => (await scene.sql('SELECT id FROM charges ORDER BY id')).map(({ id }) => id);
  return { scene, app, engine, connect, charges };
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

  test('a function that sends nothing and always gives the same count never passes', async () => {
    const { engine, connect } = await behindPooler(1);
    const hog = await connect();
    let outcomes;
    await engine.call('job', (run) =>
      run
        .fenced(async (fence) => {
          await hog.query('BEGIN');
          let asked = 0;
          // Each is asked once for the fence. A second call would be the guess, and none may come.
          const guess = (count) => fence(async () => (asked++, count));
          const all = Promise.allSettled(range(400).map((index) => guess(17 + (index % 47))));
          const honest = fence(hog.query);
          await honest.finally(() => hog.query('ROLLBACK'));
          outcomes = [asked, new Set((await all).map(({ status }) => status))];
        })
        .catch(() => {}),
    );
    expect(outcomes).toEqual([400, new Set(['rejected'])]);
  });

  test('a role needs no further right to confirm its fence', async () => {
    const { scene, engine, connect, charges } = await behindPooler(1);
    const role = `fenced_${String(scene.database.options.database)}`;
    await scene.sql(`CREATE ROLE "${role}"; REVOKE SELECT ON pg_catalog.pg_locks FROM PUBLIC`);
    later(() => scene.sql(`DROP OWNED BY "${role}"; DROP ROLE "${role}"`));
    await scene.sql(`GRANT SELECT, INSERT, UPDATE ON task_fence, charges TO "${role}"`);
    const raw = await connect();
    await engine.call('job', (run) =>
      run.fenced((fence) =>
        raw.transaction(async () => {
          await raw.query(`SET LOCAL ROLE "${role}"`);
          await raw.query(insert(1));
          await fence(raw.query);
        }),
      ),
    );
    expect(await charges()).toEqual([1]);
  });

  test('five run.transactions that fill a pool of five for a lease commit nothing, and are told why', async () => {
    const { engine, charges } = await behindPooler(5, { leaseMs: 3000 });
    let errors;
    const charge = (run, id) =>
      run.transaction(async (manager) => {
        await manager.query(insert(id));
        await waitFor(() => run.signal.aborted, 'the loss');
      });
    await engine.call('job', async (run) => {
      errors = await Promise.all(range(5).map((id) => charge(run, id).catch((error) => error)));
    });
    expect(errors).toMatchObject(range(5).map(() => failure('LOCK_LOST', /PgBouncer.*default_pool_size/)));
    expect(await charges()).toEqual([]);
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
