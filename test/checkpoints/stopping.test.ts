import { once } from 'node:events';
import { type TaskRun, WorkerPool } from 'nestjs-task-lock';
import { withoutLock, withRun } from 'nestjs-task-lock/testing';
import { boot, clock, gate, HOUR, refusal } from '../nest/app.js';
import { HeldWork, range, settle } from '../pool/in-run.js';
import { statuses } from '../second-chances/instances.js';
import { fail, runs, worker } from '../stored/workers.js';

const SHUTTING_DOWN = refusal('SHUTTING_DOWN', 'shutting down');

/** Starts a run of `job`, and begins the shutdown of its app. */
async function shutDownUnder(job: (run: TaskRun) => unknown) {
  const { manager } = await boot();
  const { app } = await worker({}, job, { options: { shutdownTimeoutMs: HOUR } });
  await manager.schedule('sync', { handler: 'report', everyMs: 24 * HOUR });
  await manager.trigger('sync');
  await clock.advance(2000);
  const closing = app.close();
  await settle();
  return { manager, outcome: () => closing.then(() => statuses(manager, 'sync')) };
}

test.each([
  ['returns', () => {}],
  ['throws', fail],
])('a job that has read it, and then %s, is interrupted', async (_how, end) => {
  const { outcome } = await shutDownUnder(({ stopping }) => once(stopping, 'abort').then(end));
  expect(await outcome()).toEqual(['interrupted']);
  expect([runs[0].stopping.reason, runs[0].signal.aborted]).toMatchObject([SHUTTING_DOWN, false]);
});

test('a job that has not read it keeps its outcome, even if it has taken its signal or copied its run', async () => {
  const { work, finish } = gate();
  const { outcome } = await shutDownUnder((run) => ({ ...run }).signal && work());
  finish();
  expect(await outcome()).toEqual(['succeeded']);
});

test('a job may still commit and save a checkpoint, from which another instance goes on', async () => {
  const { manager, outcome } = await shutDownUnder(async (run) => {
    await once(run.stopping, 'abort');
    await run.transaction((tx) => run.checkpoint(7, tx));
  });
  await outcome();
  await worker();
  await clock.advance(1000);
  expect([runs[1].lastCheckpoint, await statuses(manager, 'sync')]).toEqual([
    7,
    ['interrupted', 'succeeded'],
  ]);
});

test('it aborts with signal, and cancelled work is not rerun although it has a checkpoint', async () => {
  const { manager } = await worker({}, (run) => run.checkpoint(1).then(() => once(run.stopping, 'abort')));
  const { key } = await manager.enqueue('report');
  await clock.advance(1000);
  await manager.cancel(key);
  await clock.advance(HOUR);
  expect(await statuses(manager, key)).toEqual(['cancelled']);
  expect(runs[0].stopping.reason).toBe(runs[0].signal.reason);
});

test('it has aborted from the start for a call that is made during the shutdown', async () => {
  const { work, finish } = gate();
  const { app, locks } = await boot({ options: { shutdownTimeoutMs: HOUR } });
  const first = locks.runExclusive('first', work);
  await settle();
  const closing = app.close();
  await settle();
  expect(await locks.runExclusive('late', (run) => run.stopping.aborted)).toEqual({ ran: true, value: true });
  finish();
  await Promise.all([first, closing]);
});

describe('pool.forEach', () => {
  test.each([
    ['takes no new item in a run that has a checkpoint', true, 2, 'interrupted'],
    ['goes on in a run that has none', false, 10, 'succeeded'],
  ])('%s', async (_rule, hasCheckpoint, taken, status) => {
    const held = new HeldWork();
    let error: unknown;
    const { outcome } = await shutDownUnder(async (run) => {
      if (hasCheckpoint) await run.transaction((tx) => run.checkpoint(0, tx));
      await new WorkerPool({ concurrency: 2 })
        .forEach(range(10), held.work)
        .catch((thrown) => (error = thrown));
    });
    await held.endAll();
    expect([await outcome(), held.started.length]).toEqual([[status], taken]);
    expect(error).toBe(hasCheckpoint ? runs[0].stopping.reason : undefined);
  });

  test('stops waiting for a slot, in a run that got its checkpoint from an earlier attempt', async () => {
    const [pool, held, shutdown] = [
      new WorkerPool({ concurrency: 1 }),
      new HeldWork(),
      new AbortController(),
    ];
    const other = pool.run(() => held.work('other'));
    const run = withRun({ lastCheckpoint: 0, stopping: shutdown.signal }, () => pool.forEach([1], held.work));
    await settle();
    shutdown.abort();
    await expect(run).rejects.toMatchObject(SHUTTING_DOWN);
    await Promise.all([held.endAll(), other]);
    expect(held.started).toEqual(['other']);
  });
});

describe('in a unit test', () => {
  test('a job gets lastCheckpoint as JSON, and its checkpoints are checked and passed on', async () => {
    const saved: unknown[] = [];
    const checkpoint = async (value: unknown) => void saved.push(value);
    await withRun({ lastCheckpoint: new Date(0), checkpoint }, async (run) => {
      await run.checkpoint(run.lastCheckpoint);
      await run.transaction((manager) => run.checkpoint({ id: 2 }, manager));
      await expect(run.checkpoint(new Map())).rejects.toMatchObject({ code: 'INVALID_OPTION' });
    });
    expect(saved).toEqual(['1970-01-01T00:00:00.000Z', { id: 2 }]);
    expect(() => withoutLock({}, { lastCheckpoint: 5n })).toThrow('lastCheckpoint');
  });

  test('an aborted signal aborts stopping too', async () => {
    const reason = await withRun({ signal: AbortSignal.abort() }, (run) => run.stopping.reason);
    expect(reason).toMatchObject({ code: 'CANCELLED' });
  });
});
