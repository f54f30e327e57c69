// On SQLite run.transaction and the rest of the app have one connection between them. Neither may decide for the other.
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { EntitySchema } from 'typeorm';
import { TaskLockError } from '../../lib/core/task-lock.error.js';
import { range } from '../conformance/harness.js';
import { gate } from '../support/gate.js';
import { describeOn } from '../support/servers.js';
import { heldBy, put, Scene } from './scene.js';

const Note = new EntitySchema<{ id: number; text?: string }>({
  name: 'notes',
  columns: { id: { type: 'int', primary: true }, text: { type: 'text', nullable: true, unique: true } },
});
const Tag = new EntitySchema<{ id: number; text: string }>({
  name: 'tags',
  columns: { id: { type: 'int', primary: true, generated: true }, text: { type: 'text', unique: true } },
});
const note = (id: number) => (manager) => manager.query(`INSERT INTO notes (id) VALUES (${id})`);
const decline = () => Promise.reject(new Error('declined'));
const outcomeOf = (call: Promise<unknown>) =>
  call.then(
    () => 'done',
    (error) => error.message,
  );

/** Lets a call that needs only the database get as far as it can. */
async function someTurns() {
  for (const _ of range(3)) await nextTurn();
}

async function setUp(source: object) {
  const scene = await Scene.on('sqlite');
  const app = await scene.app({ ...source, entities: [Note, Tag], synchronize: true });
  const store = await scene.connect({ app });
  await put(store, 'job', heldBy(1, { fenced: true }));
  const lease = { isLost: false };
  const assertHeld = () => {
    if (lease.isLost) throw new TaskLockError('LOCK_LOST', 'lost');
  };
  const fence = { key: 'job', token: 1, leaseMs: 5000, assertHeld };
  const transaction = (work) => store.transaction(fence, work);
  const notes = app.getRepository(Note);
  return {
    app,
    store,
    lease,
    fence,
    notes,
    transaction,
    ids: async () => (await notes.find({ order: { id: 'ASC' } })).map(({ id }) => id),
    /** A run.transaction that has written note 1. Gives what lets it go on with `rest`, and tells how it ended. */
    open: async () => {
      const [written, resumed] = [gate(), gate()];
      let next;
      const outcome = outcomeOf(
        transaction(async (manager) => {
          await note(1)(manager);
          written.open();
          await resumed.opened;
          await next?.(manager);
        }),
      );
      await written.opened;
      return async (rest?: (manager) => unknown) => {
        await someTurns();
        next = rest;
        resumed.open();
        return outcome;
      };
    },
  };
}

describeOn(['sqlite'], () => {
  describe.each([
    ['a file', {}],
    ['a file with a write-ahead log', { enableWAL: true }],
    ['memory', { database: ':memory:' }],
  ])('in %s', (_, source) => {
    test("a rollback undoes none of the app's writes, and the app never sees what it undoes", async () => {
      const { app, notes, open, ids } = await setUp(source);
      const finish = await open();
      const read = ids();
      const writes = [notes.save({ id: 2 }), notes.insert({ id: 3 }), note(4)(app), app.transaction(note(5))];
      expect(await finish(decline)).toBe('declined');
      await Promise.all(writes);
      expect([await read, await ids()]).toEqual([[], [2, 3, 4, 5]]);
    });

    test.each([
      ['commits', undefined, decline, ['done', 'declined', [1]]],
      ['rolls back', decline, undefined, ['declined', 'done', [2]]],
    ])("work that %s is not overruled by the app's longer transaction", async (_, ours, theirs, expected) => {
      const { app, open, ids } = await setUp(source);
      const finish = await open();
      const workEnded = gate();
      const apps = outcomeOf(
        app.transaction(async (manager) => {
          await note(2)(manager);
          await workEnded.opened;
          await theirs?.();
        }),
      );
      const outcome = await finish(ours);
      workEnded.open();
      expect([outcome, await apps, await ids()]).toEqual(expected);
    });

    test('calls that waited together do not meet in one transaction', async () => {
      const { app, notes, open, ids } = await setUp(source);
      const finish = await open();
      const slowly = (id: number, end?) =>
        app.transaction((manager) => note(id)(manager).then(() => sleep(5).then(end)));
      const halfValid = [5, 6].map((id) => ({ id, text: 'same' }));
      const calls = [
        slowly(2, decline),
        notes.save({ id: 3 }),
        slowly(4),
        notes.save(halfValid, { chunk: 1 }),
        notes.save({ id: 7, text: 'first' }),
        notes.save({ id: 7, text: 'second' }),
      ].map(outcomeOf);
      expect(await finish()).toBe('done');
      const unique = expect.stringContaining('UNIQUE');
      expect(await Promise.all(calls)).toEqual(['declined', 'done', 'done', unique, 'done', 'done']);
      expect(await ids()).toEqual([1, 3, 4, 7]);
    });

    test("the work's calls through the app's own repositories are part of its transaction", async () => {
      const { app, notes, transaction, ids } = await setUp(source);
      const early = app.createQueryRunner();
      const work = (end?) => async () => {
        await Promise.all([notes.save({ id: 1 }), notes.save({ id: 2 })]);
        await note(3)(early);
        await app.transaction(note(4));
        await outcomeOf(app.transaction((manager) => note(5)(manager).then(decline)));
        await end?.();
      };
      expect([await outcomeOf(transaction(work(decline))), await ids()]).toEqual(['declined', []]);
      expect([await outcomeOf(transaction(work())), await ids()]).toEqual(['done', [1, 2, 3, 4]]);
    });

    test('a renewal gets through between the transactions that waited', async () => {
      const { app, store, open } = await setUp(source);
      const finish = await open();
      const order = [];
      const calls = range(8).map((index) =>
        app.transaction(async (manager) => {
          await note(10 + index)(manager);
          if (index === 0) calls.push(put(store, 'job', heldBy(1)).then((status) => order.push(status)));
          await sleep(15);
          order.push(index);
        }),
      ) as Promise<unknown>[];
      await finish();
      await calls[0];
      await Promise.all(calls);
      expect(order.slice(0, 3)).toEqual([0, 'done', 1]);
    });

    test('busy requests and busy jobs each keep exactly what they were told is committed', async () => {
      const { app, notes, transaction, ids } = await setUp(source);
      const committed = [];
      const loop = async (from: number, write: (id: number, end) => Promise<unknown>) => {
        for (const id of range(30).map((index) => from + index)) {
          await nextTurn();
          const outcome = await outcomeOf(write(id, id % 3 === 0 ? decline : undefined));
          if (outcome === 'done') committed.push(id);
          else expect(outcome).toBe('declined');
        }
      };
      const job = (id, end) => transaction((manager) => note(id)(manager).then(() => sleep(1).then(end)));
      await Promise.all([
        loop(100, job),
        loop(200, job),
        loop(300, (id) => notes.save({ id })),
        loop(400, (id, end) => app.transaction((manager) => note(id)(manager).then(end))),
        loop(500, (id, end) => app.transaction((manager) => note(id)(manager).then(end))),
      ]);
      expect(committed).toHaveLength(110);
      expect(await ids()).toEqual(committed.sort((a, b) => a - b));
    });
  });

  describe('the calls that wait', () => {
    test('keep their order', async () => {
      const { notes, open } = await setUp({});
      const finish = await open();
      const calls = ['a', 'b', 'c'].map((text) => notes.update(1, { text }));
      await Promise.all([finish(), ...calls]);
      expect(await notes.find()).toEqual([{ id: 1, text: 'c' }]);
    });

    test('are atomic also if they read nothing first', async () => {
      const { app, open } = await setUp({});
      const finish = await open();
      const halfValid = app.getRepository(Tag).save([{ text: 'same' }, { text: 'same' }], { chunk: 1 });
      expect(await Promise.all([outcomeOf(halfValid), finish()])).toEqual([
        expect.stringContaining('UNIQUE'),
        'done',
      ]);
      expect(await app.getRepository(Tag).count()).toBe(0);
    });

    test('each hand their own `data` to subscribers', async () => {
      const { app, notes, open } = await setUp({});
      const seen = [];
      app.subscribers.push({
        beforeInsert: ({ entity, queryRunner }) => void seen.push([entity.id, queryRunner.data.user]),
      });
      const finish = await open();
      const first = notes.save({ id: 2 }, { data: { user: 'ann' } });
      await someTurns();
      const second = notes.save({ id: 3 }, { data: { user: 'bob' } });
      await Promise.all([finish(), first, second]);
      await notes.save({ id: 4 });
      expect(seen).toEqual([
        [2, 'ann'],
        [3, 'bob'],
        [4, undefined],
      ]);
    });

    test('go on if the transaction before them needs one of them', async () => {
      const { app, open, ids } = await setUp({});
      const finish = await open();
      const first = app.transaction((manager) => note(2)(manager).then(() => cached));
      const cached = ids();
      await Promise.all([finish(), first]);
      expect(await ids()).toEqual([1, 2]);
    });

    test('fail unsent after a lease, which frees work that is waiting for one of them', async () => {
      const { notes, fence, open, ids } = await setUp({});
      fence.leaseMs = 200;
      const finish = await open();
      const request = outcomeOf(notes.save({ id: 2 }));
      await finish(() => request);
      expect([await request, await ids()]).toEqual([expect.stringMatching(/not sent.*"job"/), [1]]);
    });

    test('wait also for a run.transaction inside a run.fenced', async () => {
      const { store, fence, notes, open, ids } = await setUp({});
      const opened = gate();
      const write = opened.opened.then(() => notes.insert({ id: 2 }));
      await store.fenced(fence, async () => {
        const finish = await open();
        opened.open();
        await finish(decline);
      });
      await write;
      expect(await ids()).toEqual([2]);
    });

    test('go on while a subscriber after the commit waits for them, and its error undoes none', async () => {
      const { app, open, ids } = await setUp({});
      const finish = await open();
      const [written, ended] = [gate(), gate()];
      const request = app.transaction((manager) =>
        note(2)(manager).then(() => (written.open(), ended.opened)),
      );
      app.subscribers.push({
        afterTransactionCommit: () => (app.subscribers.pop(), written.opened.then(decline)),
      });
      expect(await finish()).toBe('declined');
      ended.open();
      await request;
      expect(await ids()).toEqual([1, 2]);
    });

    test("go before a run.fenced, whose connection's lock would fail them", async () => {
      const { store, fence, notes, open } = await setUp({});
      const finish = await open();
      let saved = 0;
      const calls = range(5).map((index) => notes.save({ id: 2 + index }).then(() => saved++));
      const fenced = store.fenced(fence, async () => saved);
      await Promise.all([finish(), ...calls]);
      expect(await fenced).toBe(5);
    });
  });

  describe('a statement that is held up by a subscriber', () => {
    async function holdingUp(id: number) {
      const site = await setUp({});
      const [reached, resumed] = [gate(), gate()];
      site.app.subscribers.push({
        beforeQuery: ({ query }) => query.endsWith(`(${id})`) && (reached.open(), resumed.opened),
      } as object);
      return { ...site, reached: reached.opened, resume: resumed.open };
    }

    test("of the app's does not land in a transaction that begins meanwhile", async () => {
      const { app, transaction, ids, resume } = await holdingUp(2);
      const write = note(2)(app);
      const outcome = outcomeOf(transaction(() => write.then(decline)));
      await someTurns();
      resume();
      expect([await outcome, await ids()]).toEqual(['declined', [2]]);
    });
  });

  describe('what the work starts through the app and does not await', () => {
    test('is committed with it', async () => {
      const { app, notes, transaction, ids } = await setUp({});
      const calls = [];
      await transaction(async () => void calls.push(notes.save({ id: 1 })));
      await transaction(async () => {
        calls.push(app.transaction((manager) => sleep(10).then(() => note(2)(manager))));
      });
      await Promise.all(calls);
      expect(await ids()).toEqual([1, 2]);
    });

    test('is rolled back with it, as a whole', async () => {
      const { app, transaction, ids } = await setUp({});
      let left;
      const work = async (manager) => {
        await note(1)(manager);
        left = app.transaction((inner) => note(2)(inner).then(() => sleep(10).then(() => note(3)(inner))));
        await decline();
      };
      expect(await outcomeOf(transaction(work))).toBe('declined');
      await left;
      expect(await ids()).toEqual([]);
    });

    test('is rolled back once the key is lost, if it never ends', async () => {
      const { app, lease, notes, transaction, ids } = await setUp({});
      const work = async (manager) => {
        await note(1)(manager);
        await app.createQueryRunner().startTransaction();
        lease.isLost = true;
      };
      expect(await outcomeOf(transaction(work))).toBe('lost');
      await notes.save({ id: 2 });
      expect([await ids(), app.createQueryRunner().isTransactionActive]).toEqual([[2], false]);
    });

    test('waits for a later transaction as any other call does', async () => {
      const { notes, transaction, open, ids } = await setUp({});
      const timer = gate();
      let late;
      await transaction(async () => void (late = timer.opened.then(() => notes.save({ id: 2 }))));
      const finish = await open();
      timer.open();
      await Promise.all([finish(decline), late]);
      expect(await ids()).toEqual([2]);
    });
  });

  test('subscribers write through the app and through their manager, before and after the end', async () => {
    const { app, notes, transaction, ids } = await setUp({});
    const calls = [];
    const once = (hook: string, write: (manager) => unknown) => {
      let isDone = false;
      app.subscribers.push({
        [hook]: ({ manager }) => (isDone ? undefined : ((isDone = true), write(manager))),
      });
    };
    once('beforeTransactionCommit', () => notes.save({ id: 2 }));
    once('afterTransactionCommit', (manager) => void calls.push(manager.save(Note, { id: 3 })));
    await transaction(note(1));
    await Promise.all(calls);
    once('afterTransactionRollback', (manager) => note(4)(manager).then(() => notes.save({ id: 5 })));
    expect(await outcomeOf(transaction(decline))).toBe('declined');
    expect(await ids()).toEqual([1, 2, 3, 4, 5]);
  });

  test("the work's manager does not wait when it is used from another async context", async () => {
    const { transaction, ids } = await setUp({});
    const begun = gate();
    let manager;
    const elsewhere = begun.opened.then(() => manager.transaction((inner) => inner.save(Note, { id: 1 })));
    const work = (given) => ((manager = given), begun.open(), elsewhere.then(decline));
    expect([await outcomeOf(transaction(work)), await ids()]).toEqual(['declined', []]);
  });

  test('transactions side by side inside another take turns', async () => {
    const { transaction, ids } = await setUp({});
    const inner = (id: number, end?) => outcomeOf(transaction((manager) => note(id)(manager).then(end)));
    const outcomes = await transaction(() => Promise.all([inner(1), inner(2, decline), inner(3)]));
    expect([outcomes, await ids()]).toEqual([
      ['done', 'declined', 'done'],
      [1, 3],
    ]);
  });
});
