import { Test } from '@nestjs/testing';
import {
  CronTask,
  TaskLockError,
  TaskLockModule,
  TaskLockService,
  TaskManager,
  type TaskRun,
} from 'nestjs-task-lock';
import {
  ManualClock,
  MemoryTaskStore,
  TASK_LOCK_CLOCK,
  withoutLock,
  withRun,
} from 'nestjs-task-lock/testing';
import { DataSource, EntityManager } from 'typeorm';
import { gate, HOUR, MINUTE, refusal, START } from '../nest/app.js';
import { later } from '../sql/scene.js';

let database: DataSource;
let clock: ManualClock;
let store: MemoryTaskStore;
const transaction: TaskRun['transaction'] = (work) => database.transaction(work);
const pay = (manager: EntityManager) => manager.query('INSERT INTO paid VALUES (1)');
const countPaid = async () => (await database.query('SELECT * FROM paid')).length;

beforeEach(async () => {
  database = await new DataSource({ type: 'better-sqlite3', database: ':memory:' }).initialize();
  later(() => database.destroy());
  await database.query('CREATE TABLE paid (id int)');
  clock = new ManualClock(START, { patienceMs: 20 });
  store = new MemoryTaskStore({ clock, transaction });
});

/** An app on a clock of its own is frozen while the store's goes on. */
async function boot(ownClock = clock) {
  const app = await Test.createTestingModule({ imports: [TaskLockModule.forRoot({ store })] })
    .overrideProvider(TASK_LOCK_CLOCK)
    .useValue(ownClock)
    .compile();
  app.useLogger(false);
  later(() => app.close());
  await app.init();
  return { locks: app.get(TaskLockService), tasks: app.get(TaskManager) };
}

const WAYS: [string, (run: TaskRun, beforeFence?: () => unknown) => Promise<unknown>][] = [
  [
    'run.transaction',
    (run, beforeFence) =>
      run.transaction(async (manager) => {
        await pay(manager);
        await beforeFence?.();
      }),
  ],
  [
    'run.fenced',
    (run, beforeFence) =>
      run.fenced((fence) =>
        database.transaction(async (manager) => {
          await pay(manager);
          await beforeFence?.();
          await fence((sql) => manager.query(sql));
        }),
      ),
  ],
];

describe.each(WAYS)('%s', (_, save) => {
  test('commits on the memory store, in a direct call and in each shard', async () => {
    const { locks, tasks } = await boot();
    await locks.runExclusive('call', (run) => save(run));
    await tasks.register('sharded', (run) => save(run), { shards: 2, maxPerInstance: 1 });
    await tasks.trigger('sharded');
    await clock.advance(MINUTE);
    expect([await countPaid(), (await tasks.get('sharded')).lastRun.status]).toEqual([3, 'succeeded']);
  });

  test('rolls back for a frozen holder that does not know of the takeover', async () => {
    const [frozen, next] = [await boot(new ManualClock(START)), await boot()];
    const run = await frozen.locks.startTask('job');
    const freeze = gate();
    const saving = save(run, freeze.work);
    await freeze.begun;
    await clock.advance(HOUR);
    expect((await next.locks.runExclusive('job', () => {})).ran).toBe(true);
    expect(run.signal.aborted).toBe(false);
    freeze.finish();
    await expect(saving).rejects.toMatchObject({ code: 'LOCK_LOST' });
    expect([await countPaid(), run.signal.aborted]).toEqual([0, true]);
    await frozen.locks.endTask(run);
  });

  test('commits under withRun, also once cancelled, but not once the key is lost or the run has ended', async () => {
    const abortedWith = (reason: unknown) => {
      const controller = new AbortController();
      return withRun({ transaction, signal: controller.signal }, (run) =>
        save(run, () => controller.abort(reason)),
      );
    };
    await abortedWith('cancelled');
    await expect(abortedWith(new TaskLockError('LOCK_LOST', 'Lost'))).rejects.toThrow('Lost');
    await expect(save(await withRun({ transaction }, (run) => run))).rejects.toMatchObject({
      code: 'LOCK_LOST',
    });
    expect(await countPaid()).toBe(1);
  });
});

test('on the memory store no takeover comes between the fence and the commit', async () => {
  const [frozen, next] = [await boot(new ManualClock(START)), await boot()];
  const run = await frozen.locks.startTask('job');
  const commit = gate();
  const saving = run.fenced((fence) => fence(() => {}).then(commit.work));
  await commit.begun;
  await clock.advance(MINUTE);
  const takeOver = async () => {
    const call = next.locks.runExclusive('job', () => {}).catch(() => ({ ran: false }));
    await clock.advance(MINUTE);
    return (await call).ran;
  };
  expect(await takeOver()).toBe(false);
  commit.finish();
  await saving;
  expect(await takeOver()).toBe(true);
  await frozen.locks.endTask(run);
});

describe.each<[string, (job: (run: TaskRun) => unknown) => Promise<unknown>]>([
  [
    'the memory store',
    async (job) => {
      store = new MemoryTaskStore(clock);
      return ((await (await boot()).locks.runExclusive('job', job)) as any).value;
    },
  ],
  ['withRun', (job) => withRun({}, job)],
])('%s with no database', (_, inRun) => {
  test('runs work that only hands its manager on', async () => {
    const manager = await inRun((run) => run.transaction(async (given) => given));
    expect([manager]).toEqual([expect.anything()]);
  });

  test("names the option at a call of any of the manager's methods for data", async () => {
    const methods = Object.getOwnPropertyNames(EntityManager.prototype).filter((name) =>
      /^(query|save|find|update|get)/.test(name),
    );
    expect(methods).toContain('getRepository');
    for (const name of methods) {
      await expect(inRun((run) => run.transaction(async (manager) => manager[name]()))).rejects.toMatchObject(
        refusal('UNSUPPORTED', `manager.${name}()`, 'transaction: (work)'),
      );
    }
  });

  test('refuses a run.fenced that forgets its fence', async () => {
    await expect(inRun((run) => run.fenced(async () => {}))).rejects.toThrow('never called fence');
  });
});

test("a CronTask's items get the transaction that withoutLock was given", async () => {
  class Invoices extends CronTask<number> {
    protected findTaskList = () => [1, 2];
    protected doOneTask = (_: number, run: TaskRun) => run.transaction(pay);
  }
  await withoutLock(new Invoices('invoices', { pool: false }), { transaction }).run();
  expect(await countPaid()).toBe(2);
});

test('bad options of the memory store are refused', () => {
  expect(() => new MemoryTaskStore({ transaction: database } as never)).toThrow(
    'transaction is [DataSource]',
  );
  expect(() => new MemoryTaskStore({ manager: {} } as never)).toThrow('Unknown option "manager"');
  expect(() => new MemoryTaskStore({ clock: 5 } as never)).toThrow('clock is 5');
});
