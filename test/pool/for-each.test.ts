import { PassThrough, Readable } from 'node:stream';
import { describe, expect, jest, test } from '@jest/globals';
import { Run } from '../../lib/engine/run/run.js';
import { noLock } from '../../lib/engine/run/unlocked-runner.js';
import { AppOwner } from '../../lib/pool/owner.js';
import { WorkerPool } from '../../lib/pool/worker-pool.js';
import { gate } from '../support/gate.js';
import { blockFor } from '../support/slices.js';
import { CANCELLED, HeldWork, range, settle, startRun } from './in-run.js';

function counted(length: number, isAsync = false) {
  const state = { pulled: 0, closed: false };
  function* items() {
    try {
      while (state.pulled < length) yield state.pulled++;
    } finally {
      state.closed = true;
    }
  }
  async function* asyncItems() {
    yield* items();
  }
  return { state, items: isAsync ? asyncItems() : items() };
}

const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => Promise.reject(new Error('It resolved')),
    (error) => error,
  );

test.each<[string, () => any]>([
  ['an array', () => range(30)],
  ['a Set', () => new Set(range(30))],
  ['a generator', () => counted(30).items],
  ['an async generator', () => counted(30, true).items],
  ['a stream', () => Readable.from(range(30))],
])('each item of %s is tried once, in order', async (_, items) => {
  const seen = [];
  const { result } = startRun(() => new WorkerPool().forEach(items(), async (item) => seen.push(item)));
  const counts = { succeeded: 30, failed: 0 };
  expect(await result).toMatchObject({ value: counts, items: counts });
  expect(seen).toEqual(range(30));
});

describe.each([false, true])('async source: %s', (isAsync) => {
  test('an item is taken only when it can start', async () => {
    const { state, items } = counted(Infinity, isAsync);
    const held = new HeldWork();
    void new WorkerPool({ concurrency: 3 }).forEach(items, held.work);
    await settle();
    expect(state.pulled).toBe(3);
    await held.end(1);
    expect(state.pulled).toBe(4);
  });

  test('an abort starts nothing more, closes the source and waits for the started items', async () => {
    const { state, items } = counted(Infinity, isAsync);
    const held = new HeldWork();
    const { run, result, cancel } = startRun(() =>
      new WorkerPool({ concurrency: 2 }).forEach(items, held.work),
    );
    await settle();
    cancel();
    await held.end(0);
    expect([run.ended, state]).toEqual([false, { pulled: 2, closed: true }]);
    await held.end(1);
    expect(await result).toMatchObject({
      status: 'cancelled',
      failure: { error: CANCELLED },
      items: { succeeded: 2 },
    });
  });

  test("the caller's signal stops it too, even from inside an item", async () => {
    const { state, items } = counted(Infinity, isAsync);
    const enough = new AbortController();
    const done = new WorkerPool().forEach(items, (item) => item === 7 && enough.abort('enough'), {
      signal: enough.signal,
    });
    expect([await failureOf(done), state]).toEqual(['enough', { pulled: 8, closed: true }]);
  });
});

describe('stopping', () => {
  test('an abort that finds every item of an array started has stopped nothing', async () => {
    const held = new HeldWork();
    const { result, cancel } = startRun(() =>
      new WorkerPool({ concurrency: 2 }).forEach(range(2), held.work),
    );
    cancel();
    await held.endAll();
    expect((await result).status).toBe('succeeded');
  });

  test('an abort does not wait for a place that others hold', async () => {
    const pool = new WorkerPool({ concurrency: 1 });
    void pool.run(() => gate().opened);
    const { result, cancel } = startRun(() => pool.forEach([1], () => {}));
    cancel();
    expect([(await result).status, pool.queued]).toEqual(['cancelled', 0]);
  });

  test('a silent stream is destroyed, as is one that was never read', async () => {
    const [silent, unread] = [new PassThrough(), new PassThrough()];
    const pool = new WorkerPool();
    const { result, cancel } = startRun(() =>
      pool.forEach(silent, () => {}).catch(() => pool.forEach(unread, () => {})),
    );
    await settle();
    cancel();
    expect((await result).failure).toEqual({ error: CANCELLED });
    expect([silent.destroyed, unread.destroyed]).toEqual([true, true]);
  });

  test('no item starts after one that blocked the event loop past the lease, although no timer has fired', async () => {
    let isLate = false;
    const check = () => {
      if (isLate) run.stop(CANCELLED);
    };
    const run = new Run({ key: 'job', id: '1', attempt: 1, fencingToken: 1 }, { ...noLock('job'), check });
    const block = () => {
      blockFor(2);
      isLate = true;
    };
    const { items } = await run.execute(() => new WorkerPool().forEach(range(3), block));
    expect(items).toEqual({ succeeded: 1, failed: 0 });
  });

  test('items that never wait still let timers run', async () => {
    const timer = new AbortController();
    setTimeout(() => timer.abort('timer'));
    const done = new WorkerPool().forEach(counted(20_000_000).items, () => {}, { signal: timer.signal });
    expect(await failureOf(done)).toBe('timer');
  });
});

describe('failures', () => {
  test('every item is tried, and the error has the counts and the first ten errors', async () => {
    const error = await failureOf(
      new WorkerPool().forEach(range(100), (item) => {
        if (item % 2) throw new RangeError(`Item ${item}`);
      }),
    );
    expect(error).toMatchObject({ name: 'TaskLockError', code: 'ITEMS_FAILED', succeeded: 50, failed: 50 });
    expect(error.message).toBe('50 of 100 items failed, the first with "Item 1", "Item 3", "Item 5".');
    expect([error.errors.length, error.cause]).toEqual([10, error.errors[0]]);
    expect(error.stack).toMatch(/Caused by: RangeError: Item 1\n.*for-each\.test/);
  });

  test.each([undefined, null, 'text'])('a rejection with %s is a failure', async (thrown) => {
    const { result } = startRun(() => void new WorkerPool().forEach([1], () => Promise.reject(thrown)));
    expect(await result).toMatchObject({
      status: 'failed',
      items: { succeeded: 0, failed: 1 },
      failure: { error: { errors: [thrown] } },
    });
  });

  test('onError is awaited for each failure, and then the call resolves', async () => {
    const seen = [];
    const onError = (error, item) => settle().then(() => seen.push([error, item]));
    const counts = await new WorkerPool().forEach(range(2), (item) => item && Promise.reject('no'), {
      onError,
    });
    expect([counts, seen]).toEqual([{ succeeded: 1, failed: 1 }, [['no', 1]]]);
  });

  test('what onError throws stops no other item, and rejects the call', async () => {
    const onError = (error) => {
      if (error === 1) throw 'not handled';
    };
    const done = new WorkerPool({ concurrency: 1 }).forEach(range(4), (item) => Promise.reject(item), {
      onError,
    });
    expect(await failureOf(done)).toMatchObject({ failed: 4, errors: ['not handled'] });
  });

  test("a failing iterator waits for the started items, and the items' own errors are logged", async () => {
    const log = jest.fn();
    const held = new HeldWork();
    function* items() {
      yield* ['bad', 'slow'];
      throw undefined;
    }
    const pool = new WorkerPool({}, 'default', new AppOwner(log));
    const { run, result } = startRun(() =>
      pool.forEach(items(), (item) => (item === 'bad' ? Promise.reject('Bad item') : held.work(item))),
    );
    await settle();
    expect(run.ended).toBe(false);
    await held.endAll();
    expect((await result).failure).toStrictEqual({ error: undefined });
    expect(log.mock.calls).toEqual([
      [expect.stringMatching(/1 of 2 items failed.*Bad item/), expect.anything()],
    ]);
  });

  test.each<[any, any, string]>([
    [undefined, {}, 'The list of items is undefined'],
    [Promise.resolve([]), {}, 'Await it first'],
    [{ [Symbol.asyncIterator]: () => ({ next: async () => {} }) }, {}, "The iterator's result is undefined"],
    [[], { concurrency: 0 }, 'concurrency is 0'],
    [[], { concurency: 2 }, 'Unknown option "concurency"'],
    [[], { signal: new AbortController() }, 'controller.signal'],
    [[], { onError: 'ignore' }, 'onError is "ignore"'],
  ])('bad input is named: %#', async (items, options, message) => {
    await expect(new WorkerPool().forEach(items, () => {}, options)).rejects.toThrow(message);
  });
});

describe('sharing a pool', () => {
  test.each([
    [2, 2],
    [50, 4],
  ])('a concurrency of %i on a pool of 4 runs %i at once', async (concurrency, expected) => {
    const held = new HeldWork();
    void new WorkerPool({ concurrency: 4, maxConcurrency: 8 }).forEach(range(20), held.work, { concurrency });
    await settle();
    expect(held.peak).toBe(expected);
  });

  test.each(['reject', 'caller-runs'] as const)('it waits on a full pool under %s', async (whenFull) => {
    const pool = new WorkerPool({ concurrency: 1, queueCapacity: 0, whenFull });
    const held = new HeldWork();
    void pool.run(() => held.work('other'));
    const done = pool.forEach(range(5), held.work);
    await settle();
    await held.endAll();
    expect([await done, held.peak]).toEqual([{ succeeded: 5, failed: 0 }, 1]);
  });

  test('a long list does not keep other work waiting', async () => {
    const pool = new WorkerPool({ concurrency: 1 });
    const order = [];
    await Promise.all([
      pool.forEach(range(3), async (item) => order.push(item)),
      pool.run(() => order.push('other')),
    ]);
    expect(order).toEqual([0, 'other', 1, 2]);
  });
});
