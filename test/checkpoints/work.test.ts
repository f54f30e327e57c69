// Which attempts get a checkpoint, and what having one changes for its work.
import { currentRun, ExclusiveCron, type TaskRun } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, MINUTE, refusal, START, store } from '../nest/app.js';
import { alerts, hang, LEASE, mail, mortal, mortalWorker, statuses } from '../second-chances/instances.js';
import { biller, runs as shardRuns } from '../shards/billing.js';
import { DAY, fail, runs, worker } from '../stored/workers.js';

/** The hour of each run's tick, and what it started from. */
let started: [number, unknown][];
beforeEach(() => void (started = []));

function exporter(body: (run: TaskRun) => unknown, task: object = {}, options = {}) {
  const Jobs = jobs([ExclusiveCron('export', { everyMs: HOUR, timeoutMs: DAY, ...task })], () => {
    const run = currentRun();
    started.push([(+run.scheduledAt - START) / HOUR, run.lastCheckpoint]);
    return body(run);
  });
  return mortal((setUp) => boot({ ...setUp, providers: [Jobs] }), options);
}

const WAYS: Record<string, (run: TaskRun, value: unknown) => Promise<unknown>> = {
  'by itself': (run, value) => run.checkpoint(value),
  'in run.transaction': (run, value) => run.transaction((manager) => run.checkpoint(value, manager)),
  'in run.fenced': (run, value) => run.fenced((fence) => run.checkpoint(value, fail).then(() => fence(fail))),
};
const lastCheckpoints = () => runs.map(({ lastCheckpoint }) => lastCheckpoint);
const saveAndFail = (value: unknown) => (run: TaskRun) => run.checkpoint(value).then(fail);

async function killAfter(ms: number, ...args: Parameters<typeof exporter>) {
  const { kill } = await exporter(...args);
  await clock.advance(ms);
  await kill();
}

describe.each(Object.entries(WAYS))('a checkpoint %s', (_way, save) => {
  test('has a killed tick go on with no retries, and is gone after the success', async () => {
    await killAfter(HOUR + 1000, (run) => save(run, { row: 5 }).then(hang));
    const { manager } = await exporter((run) => save(run, { row: 9 }));
    await clock.advance(2 * LEASE);
    expect([await statuses(manager, 'export'), store.entries('checkpoint'), alerts]).toEqual([
      ['lost', 'succeeded'],
      [],
      [],
    ]);
    await clock.advance(HOUR);
    expect(started).toEqual([
      [1, undefined],
      [1, { row: 5 }],
      [2, undefined],
    ]);
  });

  test.each([
    ['new resets', (last = 0) => last + 1, 8],
    ['unchanged does not reset', () => 1, 5],
  ])('that is %s the count of losses', async (_what, next, attempts) => {
    const job = (run: TaskRun) => save(run, next(run.lastCheckpoint as number)).then(hang);
    await killAfter(HOUR + 1000, job);
    for (let kills = 1; kills < 8; kills++) await killAfter(3 * LEASE, job);
    expect([started.length, alerts.length]).toEqual([attempts, attempts === 5 ? 1 : 0]);
  });

  test('of a holder that has lost its lease is refused, and the successor keeps its own', async () => {
    let stale: TaskRun;
    const { link } = await exporter((run) => save((stale = run), 'first').then(hang));
    await clock.advance(HOUR + 1000);
    link.isCut = true;
    const { manager } = await exporter(saveAndFail('second'));
    await clock.advance(2 * LEASE);
    link.isCut = false;
    await expect(save(stale, 'stale')).rejects.toMatchObject({ code: 'LOCK_LOST' });
    await manager.retry('export');
    await clock.advance(2000);
    expect(started.map(([, from]) => from)).toEqual([undefined, 'first', 'second']);
  });
});

test('one that was rolled back does not count, so the tick still starts at most once', async () => {
  const rollBack = (run: TaskRun) => run.transaction((manager) => run.checkpoint(1, manager).then(fail));
  await killAfter(HOUR + 1000, (run) => rollBack(run).catch(hang));
  const { manager } = await exporter(() => {});
  await clock.advance(2 * LEASE);
  expect(await statuses(manager, 'export')).toEqual(['lost']);
});

test.each([
  ['by itself', 'in run.transaction'],
  ['in run.transaction', 'by itself'],
])('the later of one %s and one %s counts', async (first, second) => {
  const job = (run: TaskRun) =>
    WAYS[first](run, 1)
      .then(() => WAYS[second](run, null))
      .then(fail);
  await exporter(job, { retries: 1 });
  await clock.advance(HOUR + MINUTE);
  expect(started[1]).toEqual([1, null]);
});

test("whenLost: 'fail' still holds, and retry goes on from the checkpoint", async () => {
  await killAfter(HOUR + 1000, (run) => run.checkpoint(5).then(hang), { whenLost: 'fail' });
  const { manager } = await exporter(() => {}, { whenLost: 'fail' });
  await clock.advance(2 * LEASE);
  expect([started.length, alerts.length]).toEqual([1, 1]);
  await manager.retry('export');
  await clock.advance(1000);
  expect(started[1]).toEqual([1, 5]);
});

test.each([
  ['none', []],
  ['latest', [3]],
  ['all', [2, 3]],
])('under catchUp %s, newer ticks do not drop it, and fare as behind a run', async (catchUp, later) => {
  const job = (run: TaskRun) => started.length === 1 && saveAndFail(5)(run);
  const { manager } = await exporter(job, { catchUp, retries: 1, retryDelayMs: 2 * HOUR + 1000 });
  await clock.advance(3 * HOUR + 5 * MINUTE);
  expect(started).toEqual([[1, undefined], [1, 5], ...later.map((hour) => [hour, undefined])]);
  const gaps = (await manager.history('export')).filter(({ reason }) => reason);
  expect(gaps.map(({ reason }) => reason)).toEqual(catchUp === 'all' ? [] : ['overlap']);
});

test('a failure for good blocks no tick, and keeps its checkpoint for as long as retry can find it', async () => {
  const job = (run: TaskRun) => run.lastCheckpoint ?? saveAndFail(started.length)(run);
  const { manager } = await exporter(job, {}, { history: { keepDays: 1 } });
  await clock.advance(3 * HOUR + 1000);
  const first = (await manager.history('export')).at(-1);
  await manager.retry('export', { runId: first.id });
  await clock.advance(1000);
  expect(started).toEqual([
    [1, undefined],
    [2, undefined],
    [3, undefined],
    [1, 1],
  ]);
  expect(store.entries('checkpoint')).toHaveLength(2);
  await clock.advance(3 * DAY);
  expect(store.entries('checkpoint').length).toBeLessThanOrEqual(26);
  await manager.remove('export');
  expect(store.entries('checkpoint')).toEqual([]);
});

test('a trigger gets it only if it joins that work', async () => {
  const { manager } = await exporter((run) => run.input ?? run.lastCheckpoint ?? saveAndFail(5)(run));
  await clock.advance(HOUR + 1000);
  for (const input of ['own', undefined]) {
    await manager.trigger('export', { scheduledAt: new Date(START + HOUR), input });
    await clock.advance(1000);
  }
  expect(started.map(([, from]) => from)).toEqual([undefined, undefined, 5]);
});

describe('a stored task', () => {
  const task = { ...mail, input: { to: 'ann', page: 1 } };

  test.each([
    ['the same input in another order', { input: { page: 1, to: 'ann' }, description: 'Edited' }, 5],
    ['another input', { input: { to: 'bob', page: 1 } }, undefined],
  ])('with %s', async (_edit, edit, expected) => {
    const { manager } = await worker({ retries: 1, retryDelayMs: MINUTE }, saveAndFail(5));
    await manager.schedule('mail', task);
    await clock.advance(1000);
    await manager.schedule('mail', { ...task, ...edit });
    await clock.advance(2 * MINUTE);
    expect(lastCheckpoints()).toEqual([undefined, expected]);
  });

  test('keeps it past keepDays once it has failed, until it is unscheduled', async () => {
    const { manager } = await worker({}, saveAndFail(5), { options: { history: { keepDays: 1 } } });
    await manager.schedule('mail', task);
    await clock.advance(3 * DAY);
    await manager.retry('mail');
    await clock.advance(1000);
    await manager.unschedule('mail');
    expect([lastCheckpoints(), store.entries('checkpoint')]).toEqual([[undefined, 5], []]);
  });

  test('with a schedule goes on after a kill, which an instance without its handler records', async () => {
    const { manager } = await boot();
    await manager.schedule('sync', { handler: 'report', everyMs: HOUR });
    const { kill } = await mortalWorker({}, (run) => WAYS['in run.transaction'](run, 5).then(hang));
    await clock.advance(HOUR + 1000);
    await kill();
    await clock.advance(2 * LEASE);
    await worker();
    await clock.advance(2000);
    expect(lastCheckpoints()).toEqual([undefined, 5]);
  });
});

describe('shards', () => {
  const failOdd = async (run: TaskRun) => {
    await run.checkpoint(`of ${run.shard.index}`);
    if (run.shard.index % 2 === 1 && !run.lastCheckpoint) fail();
  };
  const resumed = () => shardRuns.slice(4).map(({ lastCheckpoint }) => lastCheckpoint);

  test('each keep their own until they succeed', async () => {
    const { manager } = await biller('a', {}, failOdd);
    await clock.advance(HOUR + MINUTE);
    expect(store.entries('checkpoint')).toHaveLength(2);
    await manager.retry('billing');
    await clock.advance(MINUTE);
    expect([resumed(), store.entries('checkpoint')]).toEqual([['of 1', 'of 3'], []]);
  });

  test('get none that was made for another count', async () => {
    const { app } = await biller('old', {}, failOdd);
    await clock.advance(HOUR + MINUTE);
    await app.close();
    const { manager } = await biller('new', { shards: 2 }, () => {});
    await manager.trigger('billing', { scheduledAt: new Date(START + HOUR) });
    await clock.advance(MINUTE);
    expect([resumed(), store.entries('checkpoint')]).toEqual([[undefined, undefined], []]);
  });
});

describe('bad input', () => {
  const circular: any = {};
  circular.self = circular;

  test.each([
    ['x'.repeat(16 * 1024), /checkpoint.*16 KiB/],
    [{ id: 5n }, /checkpoint\.id/],
    [{ seen: new Set([1]) }, /checkpoint\.seen/],
    [circular, /checkpoint\.self/],
    [undefined, /checkpoint/],
    [Number.NaN, /checkpoint/],
  ])('%# rejects with the cause, and the last good checkpoint stands', async (value, message) => {
    const errors = [];
    const job = async (run: TaskRun) => {
      await run.checkpoint('good');
      for (const save of Object.values(WAYS)) await save(run, value).catch((error) => errors.push(error));
      fail();
    };
    await exporter(job, { retries: 1 });
    await clock.advance(HOUR + MINUTE);
    expect(errors).toMatchObject(
      Array(6).fill({ name: 'TaskLockError', message: expect.stringMatching(message) }),
    );
    expect(started[1]).toEqual([1, 'good']);
  });

  test('a transaction that is not a fenced one of the run is refused', async () => {
    const { locks } = await boot();
    const notFenced = refusal('INVALID_OPTION', 'not a fenced transaction');
    await locks.runExclusive('job', async (run) => {
      const ended = await run.transaction(async (manager) => {
        await expect(run.checkpoint(1, {} as any)).rejects.toMatchObject(notFenced);
        return { manager };
      });
      for (const given of [ended.manager, fail, null])
        await expect(run.checkpoint(1, given)).rejects.toMatchObject(notFenced);
    });
  });
});

test('a direct call keeps none, since it has no later attempt', async () => {
  const { locks } = await boot();
  await locks.runExclusive('job', async (run) => {
    for (const save of Object.values(WAYS)) await save(run, 1);
    expect(store.entries('checkpoint')).toEqual([]);
  });
});

test('a checkpoint that cannot be read keeps the job from starting afresh', async () => {
  await exporter(saveAndFail(5), { retries: 1, retryDelayMs: MINUTE });
  await clock.advance(HOUR + 1000);
  const connection = (store as any).inner;
  connection.findEntry = () => Promise.reject(new Error('The table is locked.'));
  await clock.advance(MINUTE + 10_000);
  expect(started).toHaveLength(1);
  expect(store.calls.filter((name) => name === 'findEntry').length).toBeLessThan(30);
  delete connection.findEntry;
  await clock.advance(MINUTE);
  expect(started[1]).toEqual([1, 5]);
});
