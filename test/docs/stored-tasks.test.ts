// The recipes of docs/stored-tasks.md and docs/transactions.md, followed as a reader would.
import { expect, test } from '@jest/globals';
import { TaskHandler } from 'nestjs-task-lock';
import { DataSource, EntitySchema } from 'typeorm';
import { boot, clock, HOUR, jobs, logs, MINUTE } from '../nest/app.js';
import { useExamples } from './examples.js';

const examples = useExamples(['docs/stored-tasks.md', 'docs/transactions.md']);
const { Reports, Tenants } = await examples.import('reports.service.ts');
const { Signups } = await examples.import('signups.service.ts');

test('a tenant whose task was never stored gets one, and that of a deleted tenant goes', async () => {
  const table = new Map([1, 2].map((id) => [id, { id, hour: 12, timeZone: 'Asia/Tokyo' }]));
  const mailed = [];
  const tenants = {
    all: () => table.values(),
    find: async (id) => table.get(id),
    mailReport: async ({ id }) => mailed.push([id, new Date(clock.now()).toISOString()]),
  };
  const { manager } = await boot({ providers: [Reports, { provide: Tenants, useValue: tenants }] });
  await clock.advance(4 * HOUR);
  table.delete(1);
  await clock.advance(24 * HOUR);

  expect(mailed).toEqual([
    [1, '2030-01-01T03:01:00.000Z'],
    [2, '2030-01-01T03:02:00.000Z'],
    [2, '2030-01-02T03:02:00.000Z'],
  ]);
  expect(await manager.list({ kind: 'stored' })).toMatchObject([{ key: 'report:2' }]);
  expect(logs).toEqual([]);
});

test("a user's tasks come and go with the user's row", async () => {
  const users = new EntitySchema({ name: 'users', columns: { id: { type: 'int', primary: true } } });
  const database = new DataSource({
    type: 'better-sqlite3',
    database: ':memory:',
    entities: [users],
    synchronize: true,
  });
  await database.initialize();
  const { app, manager } = await boot({ providers: [Signups, { provide: DataSource, useValue: database }] });
  const handlers = async () => {
    await clock.advance(0);
    return (await manager.list()).map(({ handler }) => handler);
  };
  await app.get(Signups).signUp(1);
  expect(await handlers()).toEqual(['welcome', 'report']);
  await app.get(Signups).leave(1);
  expect(await handlers()).toEqual(['welcome']);
  await database.destroy();
});

test.each([
  ['latest', ['code 1', 'data 2', 'data 3', 'code 4']],
  ['none', ['code 1', 'data 3', 'code 4']],
] as const)('a task with catchUp %s moves from register to schedule, and back', async (catchUp, expected) => {
  const ran = [];
  const note = (form: string) => (run) => ran.push(`${form} ${run.scheduledAt.getUTCHours()}`);
  const hourly = { cron: '0 * * * *', timeZone: 'UTC' };
  const old = await boot();
  await old.manager.register('sync:1', note('code'), { ...hourly, catchUp });
  const { manager } = await boot({ providers: [jobs([TaskHandler('sync')], note('data'))] });
  await clock.advance(HOUR + MINUTE);

  await old.app.close();
  await clock.advance(HOUR + 5 * MINUTE);
  expect(await manager.schedule('sync:1', { handler: 'sync', ...hourly })).toBe('replaced');
  await clock.advance(HOUR);

  await manager.register('sync:1', note('code'), hourly);
  await clock.advance(HOUR);
  expect(ran).toEqual(expected);
  expect(await manager.history('sync:1')).toHaveLength(4);
});
