import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, test } from '@jest/globals';
import { of } from 'rxjs';
import { tryCurrentRun } from '../../lib/engine/run/run-context.js';
import { WorkerPool } from '../../lib/pool/worker-pool.js';
import { gate } from '../support/gate.js';
import { CANCELLED, HeldWork, range, settle, startRun } from './in-run.js';

const BROKEN = new Error('Broken');
const broken = () => Promise.reject(BROKEN);

function fill(options, count: number) {
  const pool = new WorkerPool(options);
  const held = new HeldWork();
  const outcomes = Promise.allSettled(range(count).map((item) => pool.run(() => held.work(item))));
  return { pool, held, outcomes };
}

describe('limits', () => {
  test('five run at once by default, and the rest start in order', async () => {
    const { pool, held, outcomes } = fill({}, 8);
    expect([held.started, pool.active, pool.queued]).toEqual([range(5), 5, 3]);
    await held.end(3);
    expect(held.started).toEqual(range(6));
    await held.endAll();
    expect(await outcomes).toEqual(range(8).map((value) => ({ status: 'fulfilled', value })));
    expect([pool.active, pool.queued]).toEqual([0, 0]);
  });

  test('maxConcurrency is reached only while the queue is full', async () => {
    const options = { concurrency: 1, maxConcurrency: 3, queueCapacity: 2 };
    const [justFull, overfull] = [fill(options, 3), fill(options, 7)];
    await settle();
    expect(justFull.held.started).toEqual([0]);
    expect(overfull.held.started).toEqual([0, 1, 2]);

    for (const item of range(4)) await overfull.held.end(item);
    expect([...overfull.held.running.keys()]).toEqual([4]);
  });

  test("'reject' refuses what fits neither a place nor the queue, and loses nothing else", async () => {
    const { held, outcomes } = fill(
      { concurrency: 1, maxConcurrency: 2, queueCapacity: 1, whenFull: 'reject' },
      4,
    );
    await held.endAll();
    expect((await outcomes).map((outcome: any) => outcome.value ?? outcome.reason)).toEqual([
      ...range(3),
      expect.objectContaining({ code: 'QUEUE_FULL', message: expect.stringContaining('queueCapacity of 1') }),
    ]);
  });

  test("'caller-runs' starts it at once, and takes no place from the queue", async () => {
    const { held } = fill({ concurrency: 1, queueCapacity: 1, whenFull: 'caller-runs' }, 3);
    expect(held.started).toEqual([0, 2]);
    await held.end(0);
    expect(held.started).toEqual([0, 2, 1]);
  });

  test('sizes may come from the environment', () => {
    expect(fill({ concurrency: ' 2', queueCapacity: '0', whenFull: 'Caller-Runs' }, 3).pool.active).toBe(2);
  });

  test.each([
    [{ concurrency: 0 }, 'concurrency is 0'],
    [{ concurrency: 1.5 }, 'concurrency is 1.5'],
    [{ concurrency: NaN }, 'concurrency is NaN'],
    [{ maxConcurrency: 3 }, 'maxConcurrency is 3, but must be at least concurrency, which is 5'],
    [{ queueCapacity: -1 }, 'queueCapacity is -1'],
    [{ whenFull: 'discard' }, 'whenFull is "discard"'],
    [{ corePoolSize: 5 }, 'Unknown option "corePoolSize"'],
  ])('%j is refused', (options, message) => {
    expect(() => new WorkerPool(options as any)).toThrow(message);
  });
});

describe('work belongs to its run', () => {
  test("queued work runs in its submitter's context, not in that of the work before it", async () => {
    const pool = new WorkerPool({ concurrency: 1 });
    const trace = new AsyncLocalStorage();
    const look = async () => [tryCurrentRun()?.key, trace.getStore()];
    const seen = [];
    const runs = ['a', 'b'].map((key) => trace.run(key, () => startRun(() => pool.run(look), key).result));
    const each = startRun(
      () => trace.run('c', () => pool.forEach([1, 2], async () => seen.push(await look()))),
      'c',
    );
    const outside = pool.run(look);

    expect((await Promise.all(runs)).map(({ value }) => value)).toEqual([
      ['a', 'a'],
      ['b', 'b'],
    ]);
    expect(await outside).toEqual([undefined, undefined]);
    await each.result;
    expect(seen).toEqual([
      ['c', 'c'],
      ['c', 'c'],
    ]);
  });

  test('work that nobody awaits keeps the run open, queued or running', async () => {
    const pool = new WorkerPool({ concurrency: 1 });
    const held = new HeldWork();
    const { run, result } = startRun(() => range(2).forEach((item) => void pool.run(() => held.work(item))));
    await held.end(0);
    expect(run.ended).toBe(false);
    await held.end(1);
    expect(await result).toMatchObject({ status: 'succeeded', items: { succeeded: 2, failed: 0 } });
  });

  test('so does what is chained to it', async () => {
    const pool = new WorkerPool();
    const { opened, open } = gate();
    const { run, result } = startRun(() => void pool.run(() => {}).then(() => opened));
    await settle();
    expect(run.ended).toBe(false);
    open();
    await result;
  });

  test('after an abort, queued and new work is refused, and started work is waited for', async () => {
    const pool = new WorkerPool({ concurrency: 1 });
    const held = new HeldWork();
    const refusals = [];
    const submit = (item) => pool.run(() => held.work(item)).catch((error) => refusals.push(error));
    const { run, result, cancel } = startRun(async () => {
      void submit('started');
      await submit('queued');
      await submit('new');
    });
    const other = pool.run(() => 'not of this run');
    cancel();
    await settle();
    expect([refusals, run.ended, pool.queued]).toEqual([[CANCELLED, CANCELLED], false, 1]);
    await held.end('started');
    expect(await result).toMatchObject({ status: 'cancelled', items: { succeeded: 1, failed: 0 } });
    expect([held.started, await other]).toEqual([['started'], 'not of this run']);
  });

  test('work that has just been given its place does not start after an abort', async () => {
    const pool = new WorkerPool({ concurrency: 1, maxConcurrency: 2, queueCapacity: 0 });
    const held = new HeldWork();
    const { result, cancel } = startRun(() =>
      Promise.all(range(2).map((item) => pool.run(() => held.work(item)))),
    );
    cancel();
    await held.endAll();
    await result;
    expect([held.started, pool.active]).toEqual([[0], 0]);
  });

  test('work from a timer that has outlived its run belongs to no run', async () => {
    const pool = new WorkerPool();
    const { opened, open } = gate();
    let late;
    const { run, result, cancel } = startRun(() => void (late = opened.then(() => pool.run(() => 'done'))));
    await result;
    cancel();
    open();
    expect([await late, run.items.succeeded]).toEqual(['done', 0]);
  });
});

describe('failures', () => {
  const pool = new WorkerPool();

  test.each<[string, () => unknown]>([
    ['never looked at', () => void pool.run(broken)],
    ['passed on by then', () => void pool.run(broken).then(() => {})],
    ['passed on by finally', () => void pool.run(broken).finally(() => {})],
    ['of work that an item handed over', () => pool.run(() => void pool.run(broken))],
    [
      'beside one that was caught',
      () => [pool.run(() => Promise.reject('caught')), pool.run(broken)][0].catch(() => {}),
    ],
  ])('one %s fails the run', async (_, job) => {
    expect(await startRun(job).result).toMatchObject({ status: 'failed', failure: { error: BROKEN } });
  });

  test.each<[string, () => unknown]>([
    ['caught', () => pool.run(broken).catch(() => {})],
    ['caught and not awaited', () => void pool.run(broken).catch(() => {})],
    ['seen by allSettled', () => Promise.allSettled([pool.run(broken)])],
    [
      'awaited long after it happened',
      async () => {
        const early = pool.run(broken);
        await settle();
        await expect(early).rejects.toBe(BROKEN);
      },
    ],
  ])('one %s is counted, and does not fail the run', async (_, job) => {
    expect(await startRun(job).result).toMatchObject({ status: 'succeeded', items: { failed: 1 } });
  });

  test('a rejection with undefined is a failure', async () => {
    const { status, failure } = await startRun(() => void pool.run(() => Promise.reject(undefined))).result;
    expect([status, failure]).toStrictEqual(['failed', { error: undefined }]);
  });

  test("the job's own error comes first", async () => {
    const { result } = startRun(async () => {
      void pool.run(broken);
      await settle();
      throw 'own';
    });
    expect((await result).failure).toEqual({ error: 'own' });
  });

  test('a promise in place of a function, or an Observable in place of a promise, is refused', async () => {
    await expect(pool.run(Promise.resolve() as any)).rejects.toThrow('must be a function');
    await expect(pool.run(() => of(1))).rejects.toThrow('lastValueFrom');
    await expect(pool.forEach([1], () => of(1))).rejects.toThrow('lastValueFrom');
  });
});
