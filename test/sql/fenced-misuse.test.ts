// run.fenced never succeeds for a transaction that it did not guard.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, jest, test } from '@jest/globals';
import Sqlite from 'better-sqlite3';
import { noLock } from '../../lib/engine/run/unlocked-runner.js';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { MemoryConnection } from '../../lib/stores/memory/memory.connection.js';
import { range } from '../conformance/harness.js';
import { openEngine } from '../conformance/open-engine.js';
import { gate } from '../support/gate.js';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { charge, GUARDS_NOTHING, LOST, setUp } from './fenced-scene.js';
import { DATABASES, failure, heldBy, later, put, Scene, SERVERS } from './scene.js';

describeOn(DATABASES, (server) => {
  test('a fence that guards nothing rejects, first or later in a run, and the run goes on', async () => {
    const { engine, raw, charges } = await setUp(server);
    const inTransaction = (send) => (fence) => raw.transaction(() => fence(send));
    const misuses = {
      'outside a transaction': (fence) => fence(raw.query),
      'never sent': inTransaction(() => {}),
      'failed in silence': inTransaction((sql) => raw.query(`${sql} nonsense`).catch(() => {})),
      'rolled back to a savepoint':
        server === 'postgres' && inTransaction((sql) => raw.query(`SAVEPOINT a; ${sql}; ROLLBACK TO a`)),
    };
    await engine.call('job', async (run) => {
      for (const id of [1, 2]) {
        for (const [name, work] of Object.entries(misuses).filter(([, it]) => it)) {
          expect([name, await run.fenced(work).catch((error) => error)]).toMatchObject([
            name,
            GUARDS_NOTHING,
          ]);
        }
        await charge(run, raw, id);
      }
    });
    expect(await charges()).toEqual([1, 2]);
  });

  test("a send that swallows the statement's error does not let a stale holder commit", async () => {
    const { engine, raw, charges, moveFence } = await setUp(server);
    await engine.call('job', async (run) => {
      await charge(run, raw, 1);
      await moveFence();
      const send = (sql) => raw.query(sql).catch(() => {});
      await expect(charge(run, raw, 2, { send })).rejects.toMatchObject(LOST);
    });
    expect(await charges()).toEqual([1]);
  });

  test("work that swallows or replaces the fence's failure does not succeed", async () => {
    const { engine, raw, moveFence } = await setUp(server);
    const deadlock = new Error('deadlock');
    const swallowing = (send) => (fence) => raw.transaction(() => fence(send).catch(() => {}));
    await engine.call('job', async (run) => {
      await expect(run.fenced(swallowing(() => Promise.reject(deadlock)))).rejects.toBe(deadlock);
      const goingOn = async (fence) => (await swallowing(() => {})(fence), swallowing(raw.query)(fence));
      await expect(run.fenced(goingOn)).rejects.toMatchObject(GUARDS_NOTHING);
      await moveFence();
      await expect(run.fenced(swallowing(raw.query))).rejects.toMatchObject(LOST);
    });
    await engine.call('job', async (run) => {
      const replacing = async (fence) => {
        await moveFence();
        await raw
          .transaction(() => fence(raw.query))
          .catch(() => Promise.reject(new Error('Transaction failed')));
      };
      await expect(run.fenced(replacing)).rejects.toMatchObject(LOST);
    });
  });

  test('a fence that is never called, not awaited, called late or given no function rejects', async () => {
    const { engine, raw } = await setUp(server);
    await engine.call('job', async (run) => {
      let kept;
      const never = run.fenced(async (fence) => void (kept = fence));
      await expect(never).rejects.toMatchObject(failure('UNSUPPORTED', /"job" never called fence/));
      const send = jest.fn();
      await expect(kept(send)).rejects.toMatchObject(failure('UNSUPPORTED', /had ended/));
      expect(send).not.toHaveBeenCalled();

      const unawaited = run.fenced(async (fence) => void (kept = fence(raw.query)));
      await expect(unawaited).rejects.toMatchObject(failure('UNSUPPORTED', /ended before its fence did/));
      await kept.catch(() => {});
      await expect(run.fenced((fence) => fence(raw))).rejects.toMatchObject(
        failure('INVALID_OPTION', /fence.*function/),
      );
      await expect(run.fenced(undefined)).rejects.toMatchObject(failure('INVALID_OPTION', /run\.fenced/));
    });
  });

  test("after the run's end the work does not start, even while the next run holds the key", async () => {
    const { engine } = await setUp(server);
    let ended;
    await engine.call('job', (run) => void (ended = run));
    const work = jest.fn();
    await engine.call('job', async (run) => {
      await expect(ended.fenced(work)).rejects.toMatchObject(failure('LOCK_LOST', /run has ended/));
      expect(run.signal.aborted).toBe(false);
    });
    expect(work).not.toHaveBeenCalled();
  });

  test.each(['before', 'after'])(
    'a holder that learns of its loss %s the statement does not commit',
    async (when) => {
      const { scene, raw } = await setUp(server);
      const store = await scene.connect();
      await put(store, 'job', heldBy(1, { fenced: true }));
      const loss = new Error('timed out');
      let isLost = when === 'before';
      const assertHeld = () => {
        if (isLost) throw loss;
      };
      const send = jest.fn((sql: string) => ((isLost = true), raw.query(sql)));
      const work = (fence) => raw.transaction(() => fence(send));
      await expect(store.fenced({ key: 'job', token: 1, leaseMs: 60_000, assertHeld }, work)).rejects.toBe(
        loss,
      );
      expect(send).toHaveBeenCalledTimes(when === 'before' ? 0 : 1);
    },
  );
});

describeOn(['postgres', 'sqlite'], (server) => {
  test('a transaction on another database is refused, even if that has a copy of the fence', async () => {
    const { engine, connect } = await setUp(server);
    const copy = await Scene.on(server);
    const raw = await connect(copy.database.options);
    await engine.call('job', async (run) => {
      const commit = () => run.fenced((fence) => raw.transaction(() => fence(raw.query)));
      await expect(commit()).rejects.toMatchObject({ message: expect.stringMatching(/task_fence/) });
      await copy.sql('CREATE TABLE task_fence (name text NOT NULL, token bigint NOT NULL)');
      await copy.sql(`INSERT INTO task_fence VALUES ('job', ${run.fencingToken})`);
      await expect(commit()).rejects.toMatchObject(GUARDS_NOTHING);
    });
  });
});

test('a store with no fence and a run with no lock refuse before the work starts', async () => {
  const work = jest.fn<() => Promise<void>>();
  const engine = await openEngine(
    { storeKind: 'memory', connect: async () => new MemoryConnection(systemClock) },
    systemClock,
  );
  later(() => engine.close());
  await expect(engine.call('job', (run) => run.fenced(work))).rejects.toMatchObject(
    failure('UNSUPPORTED', /run\.fenced needs the SQL store/),
  );
  await expect(noLock('job').fenced(work)).rejects.toMatchObject(failure('UNSUPPORTED', /holds no lock/));
  expect(work).not.toHaveBeenCalled();
});

describeOn(['sqlite'], (server) => {
  test("better-sqlite3's own transaction, which cannot wait, does not pass for a guarded one", async () => {
    const { scene, engine } = await setUp(server);
    const file = new Sqlite(scene.database.options.database as string);
    later(() => file.close());
    await engine.call('job', async (run) => {
      let passing;
      const fenced = run.fenced(async (fence) => {
        file.transaction(() => void (passing = fence(async (sql) => (await nextTurn(), file.exec(sql)))))();
        await passing;
      });
      await expect(fenced).rejects.toMatchObject(GUARDS_NOTHING);
      const returning = run.fenced(async (fence) => file.transaction(() => fence((sql) => file.exec(sql)))());
      await expect(returning).rejects.toBeDefined();
    });
  });
});

describeOn(['postgres'], (server) => {
  test('a snapshot from before run.fenced fails with both causes named, and the run goes on', async () => {
    const { engine, raw, charges } = await setUp(server);
    await engine.call('job', async (run) => {
      const insideOut = raw.transaction(async () => {
        await raw.query('INSERT INTO charges VALUES (1)');
        await run.fenced((fence) => fence(raw.query));
      }, 'REPEATABLE READ');
      await expect(insideOut).rejects.toThrow(/or this transaction cannot see/);
      await charge(run, raw, 2);
    });
    expect(await charges()).toEqual([2]);
  });
});

describeOn(SERVERS, (server) => {
  test('a fence may be called twice, and the first call does not vouch for the second', async () => {
    const { engine, raw, moveFence } = await setUp(server);
    await engine.call('job', async (run) => {
      await run.fenced((fence) => raw.transaction(() => Promise.all([fence(raw.query), fence(raw.query)])));
      const afterOne = (second) =>
        run.fenced(async (fence) => {
          await raw.transaction(() => fence(raw.query));
          await second(fence).catch(() => {});
        });
      await expect(afterOne((fence) => fence(raw.query))).rejects.toMatchObject(GUARDS_NOTHING);
      const overtaken = async (fence) => (await moveFence(), raw.transaction(() => fence(raw.query)));
      await expect(afterOne(overtaken)).rejects.toMatchObject(LOST);
    });
  });

  test('items that all fence outside their transactions do not vouch for each other', async () => {
    const { engine, connect } = await setUp(server);
    const connections = await Promise.all(range(8).map(() => connect()));
    await engine.call('job', async (run) => {
      for (const _ of range(5)) {
        const items = connections.map((raw) => run.fenced((fence) => fence(raw.query)));
        expect(await Promise.allSettled(items)).toMatchObject(items.map(() => ({ reason: GUARDS_NOTHING })));
      }
    });
  });

  test("the lock of a run.transaction that is about to commit does not vouch for a run's first fence", async () => {
    const { app, engine, raw } = await setUp(server);
    const [locked, mayCommit] = [gate(), gate()];
    app.subscribers.push({ beforeTransactionCommit: () => (locked.open(), mayCommit.opened) });
    await engine.call('job', async (run) => {
      const committing = run.transaction(async () => {});
      await locked.opened;
      const outside = run.fenced((fence) => fence(raw.query)).catch((error) => error);
      // Long enough for a check that does not wait to have looked.
      for (const _ of range(30)) await engine.control.history('job');
      mayCommit.open();
      await committing;
      expect(await outside).toMatchObject(GUARDS_NOTHING);
    });
  });

  test('nor does that of one which reaches its fence meanwhile', async () => {
    const { app, engine, raw } = await setUp(server);
    const checked = gate();
    app.subscribers.push({ beforeTransactionCommit: () => checked.opened });
    await engine.call('job', async (run) => {
      let hasWorked = false;
      const send = async (sql) => {
        void run.transaction(async () => (hasWorked = true));
        await waitFor(() => hasWorked, 'the other transaction');
        for (const _ of range(10)) await raw.query(sql);
      };
      const outside = run.fenced((fence) => fence(send)).finally(checked.open);
      await expect(outside).rejects.toMatchObject(GUARDS_NOTHING);
    });
  });

  test("the next holder's lock does not vouch for a stale one whose send swallows the error", async () => {
    const { scene, engine, raw, charges, moveFence } = await setUp(server);
    await engine.call('job', async (run) => {
      await charge(run, raw, 1);
      await moveFence();
      const end = await scene.openTransaction(
        `SELECT * FROM task_fence ${server === 'postgres' ? 'FOR SHARE' : 'LOCK IN SHARE MODE'}`,
      );
      const send = (sql) => raw.query(sql).catch(() => {});
      await expect(charge(run, raw, 2, { send }).finally(end)).rejects.toMatchObject(LOST);
    });
    expect(await charges()).toEqual([1]);
  });
});
