// `inTransaction` in users' tests, where the memory store stands in for the app's database.
import { expect, test } from '@jest/globals';
import { DataSource } from 'typeorm';
import { boot, clock, HOUR, MINUTE, refusal, store } from '../nest/app.js';
import { later } from '../sql/scene.js';
import { at, DAY, fail, runs, worker } from '../stored/workers.js';

const inputs = () => runs.map(({ input }) => input);

test("it follows the commits, rollbacks and savepoints of the test's own database", async () => {
  const database = await new DataSource({ type: 'better-sqlite3', database: ':memory:' }).initialize();
  later(() => database.destroy());
  const { manager: tasks } = await worker();
  const enqueue = (manager, input: string) => tasks.inTransaction(manager).enqueue('report', input);
  await database.transaction((manager) => enqueue(manager, 'rolled back').then(fail)).catch(() => {});
  await database.transaction(async (manager) => {
    await manager.transaction((inner) => enqueue(inner, 'released'));
    await manager.transaction((inner) => enqueue(inner, 'undone').then(fail)).catch(() => {});
    await clock.advance(MINUTE);
    expect(runs).toEqual([]);
  });
  await clock.advance(0);
  expect(inputs()).toEqual(['released']);
  await expect(enqueue(database.manager, 'outside')).rejects.toMatchObject(
    refusal('INVALID_OPTION', 'no open transaction'),
  );
});

test('with a mock or a function it takes effect at once, and inside run.transaction only if that succeeds', async () => {
  const { manager: tasks, locks } = await worker();
  await tasks.inTransaction({} as any).enqueue('report', 'mock');
  await clock.advance(0);
  await tasks.inTransaction(fail).enqueue('report', 'function');
  await clock.advance(0);
  await locks.runExclusive('job', async (run) => {
    const enqueue = (manager, input: string) => tasks.inTransaction(manager).enqueue('report', input);
    await run.transaction((manager) => enqueue(manager, 'rolled back').then(fail)).catch(() => {});
    await run.transaction((manager) => enqueue(manager, 'committed'));
  });
  await clock.advance(MINUTE);
  expect(inputs()).toEqual(['mock', 'function', 'committed']);
});

test('schedule and unschedule leave their changes, in the name of the instance that made them', async () => {
  const { manager } = await boot({ options: { instanceId: 'web' } });
  await worker({}, undefined, { options: { instanceId: 'worker' } });
  const tasks = manager.inTransaction(() => {});
  await tasks.schedule('k', { handler: 'report', at: at(HOUR) }, { by: 'ada' });
  await tasks.unschedule('k', { reason: 'Paid' });
  await clock.advance(DAY);
  expect(await manager.changes('k')).toMatchObject([
    { action: 'unschedule', reason: 'Paid', instanceId: 'web' },
    {
      action: 'schedule',
      by: 'ada',
      instanceId: 'web',
      details: { result: 'created', at: at(HOUR).toISOString() },
    },
  ]);
  await expect(tasks.unschedule('k', { ifVersion: 'v' } as any)).rejects.toMatchObject(
    refusal('INVALID_OPTION', 'ifVersion'),
  );
});

test('an unschedule of no task leaves nothing behind', async () => {
  const { manager } = await boot();
  await manager.inTransaction(() => {}).unschedule('none');
  await clock.advance(MINUTE);
  expect([store.sizeOf('none'), store.entries('inbox'), (await manager.health()).ok]).toEqual([0, [], true]);
});

test('a loop that books itself in its own commit goes on, until it is unscheduled under a run', async () => {
  const { manager } = await worker({}, async (run) => {
    if (run.input === 3) await manager.unschedule(run.key);
    const next = { handler: 'report', at: new Date(clock.now() + MINUTE), input: run.input + 1 };
    await run.transaction((transaction) => manager.inTransaction(transaction).schedule(run.key, next));
  });
  await manager.enqueue('report', 1, { key: 'loop' });
  await clock.advance(HOUR);
  expect(inputs()).toEqual([1, 2, 3]);
  expect([await manager.get('loop'), await manager.health()]).toEqual([
    undefined,
    { ok: true, problems: [] },
  ]);
});

test('a key whose instances have all gone is taken over, and a time that is too old is kept as refused', async () => {
  const old = await boot();
  await old.manager.register('moved', () => {});
  await old.app.close();
  const { manager } = await worker();
  const tasks = manager.inTransaction(() => {});
  await tasks.schedule('old', { handler: 'report', at: at(-30 * DAY) });
  await tasks.schedule('moved', { handler: 'report', at: at(MINUTE), input: 'moved' });
  await clock.advance(400 * DAY);
  expect(inputs()).toEqual(['moved']);
  expect((await manager.health()).problems).toMatchObject([
    { code: 'NOT_APPLIED', key: 'old', message: expect.stringContaining('nobody can tell') },
  ]);
  expect([await manager.repair('old'), (await manager.health()).ok]).toEqual([true, true]);
});
