import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { WorkerPool } from '../../lib/pool/worker-pool.js';
import { HeldWork, range, settle, startRun } from './in-run.js';

const SEEDED = { seed: 3, numRuns: 300 };

test('work on a pool of one can wait for work on the same pool, also by way of another pool or run', async () => {
  const [pool, other] = [new WorkerPool({ concurrency: 1 }), new WorkerPool({ concurrency: 1 })];
  const inner = async () => (await startRun(() => pool.run(() => 'inner')).result).value;
  expect(await pool.run(() => pool.run(() => other.run(inner)))).toBe('inner');
});

test('the source of forEach can use the same pool', async () => {
  const pool = new WorkerPool({ concurrency: 1 });
  async function* pages() {
    for (const page of range(3)) yield* await pool.run(() => [page, page]);
  }
  expect(await pool.forEach(pages(), settle)).toEqual({ succeeded: 6, failed: 0 });
});

test('a place stays taken until the work that borrowed it has ended', async () => {
  const pool = new WorkerPool({ concurrency: 1 });
  const held = new HeldWork();
  await pool.run(() => void pool.run(() => held.work('borrower')));
  void pool.run(() => held.work('next'));
  await settle();
  expect(held.started).toEqual(['borrower']);
  await held.end('borrower');
  expect(held.started).toEqual(['borrower', 'next']);
});

test('forEach does not start its next item in a place that the last one has lent', async () => {
  const pool = new WorkerPool({ concurrency: 1 });
  const held = new HeldWork();
  const seen = [];
  void pool.forEach(range(2), (item) => void (seen.push(item), pool.run(() => held.work(item))));
  await settle();
  expect(seen).toEqual([0]);
  await held.endAll();
  expect(seen).toEqual([0, 1]);
});

test('work can wait for what its own work left behind', async () => {
  const pool = new WorkerPool({ concurrency: 1 });
  const leaveBehind = () => range(3).map((item) => pool.run(() => settle().then(() => item)));
  expect(await pool.run(async () => Promise.all(await pool.run(leaveBehind)))).toEqual(range(3));
});

test('what an item hands to a pool is not counted as another item', async () => {
  const [pool, other] = [new WorkerPool(), new WorkerPool()];
  const { result } = startRun(() =>
    pool.forEach(range(4), () => other.run(() => pool.forEach(range(3), () => {}))),
  );
  expect((await result).items).toEqual({ succeeded: 4, failed: 0 });
});

const { tree } = fc.letrec<any>((tie) => ({
  leaf: fc.record({ fails: fc.boolean() }),
  branch: fc.record({
    how: fc.constantFrom('all', 'forEach'),
    children: fc.array(tie('tree'), { maxLength: 5 }),
  }),
  tree: fc.oneof({ maxDepth: 3 }, tie('leaf'), tie('branch')),
}));

const limits = fc.record({
  concurrency: fc.integer({ min: 1, max: 4 }),
  extra: fc.nat(2),
  queueCapacity: fc.constantFrom(0, 2, 1000),
  whenFull: fc.constantFrom('wait', 'reject'),
});

const countLeaves = (node) => node.children?.reduce((sum, child) => sum + countLeaves(child), 0) ?? 1;

/** Runs the trees on one pool. fast-check decides the order in which leaves end, and when the abort comes. */
async function runForest(forest, { extra, ...options }, scheduler: fc.Scheduler, aborts: boolean) {
  const maxConcurrency = options.concurrency + extra;
  const pool = new WorkerPool({ ...options, maxConcurrency });
  const seen = { running: 0, peak: 0, tried: 0, refused: 0, startedAfterAbort: 0, isAborted: false };
  const submit = (node) =>
    pool
      .run(() => visit(node))
      .catch((error) => error.code === 'QUEUE_FULL' && (seen.refused += countLeaves(node)));

  async function visit(node) {
    if (seen.isAborted) seen.startedAfterAbort++;
    if (node.how === 'all') return Promise.all(node.children.map(submit));
    if (node.how === 'forEach') return pool.forEach(node.children, visit, { onError: () => {} });
    seen.tried++;
    seen.peak = Math.max(seen.peak, ++seen.running);
    await scheduler.schedule(Promise.resolve());
    seen.running--;
    if (node.fails) throw new Error('Leaf');
  }

  const { run, cancel } = startRun(() => forest.forEach((node) => void submit(node)));
  if (aborts) {
    void scheduler.schedule(Promise.resolve()).then(() => {
      seen.isAborted = true;
      cancel();
    });
  }
  for (await settle(); scheduler.count() > 0; await settle()) await scheduler.waitNext(1);

  expect([run.ended, seen.running, seen.startedAfterAbort, pool.active, pool.queued]).toEqual([
    true,
    0,
    0,
    0,
    0,
  ]);
  expect(seen.peak).toBeLessThanOrEqual(
    options.queueCapacity === 1000 ? options.concurrency : maxConcurrency,
  );
  return seen;
}

test('any nesting ends, stays within the limits, and tries or refuses each leaf once', () =>
  fc.assert(
    fc.asyncProperty(fc.array(tree), limits, fc.scheduler(), async (forest, options, scheduler) => {
      const { tried, refused } = await runForest(forest, options, scheduler, false);
      expect(tried + refused).toBe(countLeaves({ children: forest }));
      if (options.whenFull === 'wait') expect(refused).toBe(0);
    }),
    SEEDED,
  ));

test('an abort at any moment starts nothing more, and leaves no place taken', () =>
  fc.assert(
    fc.asyncProperty(fc.array(tree), limits, fc.scheduler(), async (forest, options, scheduler) => {
      await runForest(forest, options, scheduler, true);
    }),
    SEEDED,
  ));
