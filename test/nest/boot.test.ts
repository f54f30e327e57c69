import { jest } from '@jest/globals';
import { Controller, Inject, Module, Scope } from '@nestjs/common';
import { ModuleRef, REQUEST } from '@nestjs/core';
import { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { Cron, Interval, ScheduleModule } from '@nestjs/schedule';
import { ExclusiveCron, TaskLockModule, TaskLockService } from 'nestjs-task-lock';
import { TaskLockError } from '../../lib/core/task-lock.error.js';
import { boot, clock, jobs, logs, MINUTE, refusal, type SetUp, store } from './app.js';

async function expectRefusal(setUp: SetUp, code: string, ...parts: string[]) {
  await expect(boot(setUp)).rejects.toMatchObject(refusal(code, ...parts));
  expect({ connections: store.connections, timers: clock.pending.size }).toEqual({
    connections: 0,
    timers: 0,
  });
}

const ours = ExclusiveCron as (key: unknown, options?: unknown) => MethodDecorator;

describe('boot fails, leaves nothing open, and gives the place, the value and the remedy', () => {
  test.each(
    [
      ['an empty key', [ours(' ')], 'INVALID_KEY', '" "', 'Use one such as'],
      ['a timeout in place of the key', [ours(5000)], 'INVALID_KEY', '5000', 'not a string'],
      ['a long key', [ours('k'.repeat(192))], 'INVALID_KEY', '191', 'Shorten'],
      ['a timeout with a unit', [ours('job', '5m')], 'INVALID_OPTION', 'timeoutMs is "5m"', 'milliseconds'],
      ['a timeout that is NaN', [ours('job', NaN)], 'INVALID_OPTION', 'timeoutMs is NaN'],
      ['a lease in seconds', [ours('job', { leaseMs: 30 })], 'INVALID_OPTION', 'leaseMs is 30', 'from 100'],
      ['an unknown option', [ours('job', { retry: 2 })], 'INVALID_OPTION', '"retry"', 'retries'],
      ['a bad whenHeld', [ours('job', { whenHeld: 'wait' })], 'INVALID_OPTION', '"wait"', '"skip"'],
      [
        'a bad expression',
        [ours('job', { cron: '61 * * * *' })],
        'INVALID_SCHEDULE',
        '"61 * * * *"',
        'Use five',
      ],
      [
        'one that never fires',
        [Cron('0 0 30 2 *'), ours('job')],
        'INVALID_SCHEDULE',
        '"0 0 30 2 *" never fires',
      ],
      [
        'a bad zone',
        [Cron('* * * * *', { timeZone: 'Mars' }), ours('job')],
        'INVALID_SCHEDULE',
        '"Mars"',
        'Use a name',
      ],
      [
        'cron: undefined',
        [ours('job', { cron: undefined })],
        'INVALID_SCHEDULE',
        'cron is undefined',
        'configuration',
      ],
      ['@Cron(undefined)', [Cron(undefined), ours('job')], 'INVALID_SCHEDULE', 'cron is undefined'],
      [
        '@Interval with a name alone',
        [Interval('5000', undefined), ours('job')],
        'INVALID_SCHEDULE',
        'everyMs is undefined',
      ],
      ['@Cron with a date', [Cron(new Date(0)), ours('job')], 'INVALID_SCHEDULE', '1970', 'trigger()'],
      [
        'a bad utcOffset',
        [Cron('* * * * *', { utcOffset: 5.5 }), ours('job')],
        'INVALID_OPTION',
        'minutes',
        '5.5',
      ],
      [
        'a bad initialDelay',
        [Cron('* * * * *', { initialDelay: -1 }), ours('job')],
        'INVALID_OPTION',
        'initialDelay is -1',
      ],
      [
        'two schedules',
        [Interval(5000), ours('job', { cron: '@daily' })],
        'INVALID_SCHEDULE',
        '5000',
        '"@daily"',
        'Remove',
      ],
      [
        'two zones',
        [Cron('* * * * *', { timeZone: 'UTC' }), ours('job', { timeZone: '+01' })],
        'INVALID_SCHEDULE',
        '"UTC"',
        '"+01"',
      ],
      ['the decorator twice', [ours('a'), ours('b')], 'INVALID_OPTION', 'twice', 'runExclusive'],
    ].map(([name, ...rest]) => [name, rest]),
  )('for %s', async (_, [decorators, code, ...parts]: any) => {
    await expectRefusal({ providers: [jobs(decorators)] }, code, 'Jobs.run: ', ...parts);
  });

  test('for a bad task even on an instance that is not enabled', async () => {
    const providers = [jobs([ours('job', { cron: 'daily' })])];
    await expectRefusal(
      { providers, options: { enabled: false } },
      'INVALID_SCHEDULE',
      'Jobs.run',
      '"daily"',
    );
  });

  test('for two methods with a schedule for one key', async () => {
    class Other {
      @ExclusiveCron('job', { everyMs: MINUTE }) async mail() {}
    }
    const providers = [jobs([ours('job', { everyMs: MINUTE })]), Other];
    await expectRefusal({ providers }, 'INVALID_SCHEDULE', 'Jobs.run and Other.mail', '"job"', 'its own key');
  });

  test('for two subclasses that inherit one schedule', async () => {
    const Base = jobs([ours('job', { everyMs: MINUTE })]);
    await expectRefusal(
      { providers: [class A extends Base {}, class B extends Base {}] },
      'INVALID_SCHEDULE',
      'A.run and B.run',
    );
  });

  test.each([
    ['@Cron', Cron('* * * * *')],
    ['@Interval', Interval(MINUTE)],
  ])('for %s without ScheduleModule', async (name, timer) => {
    const setUp = { imports: [TaskLockModule.forRoot()], providers: [jobs([timer, ours('job')])] };
    await expectRefusal(setUp, 'INVALID_SCHEDULE', 'Jobs.run', name, 'ScheduleModule.forRoot()');
  });

  test.each([
    [{ lease: 1000 }, 'Unknown option "lease"'],
    [{ leaseMs: '30s' }, 'leaseMs is "30s"'],
    [{ enabled: 'no' }, 'enabled is "no"'],
    [{ tasks: [] }, 'tasks is []'],
    [{ tasks: { job: '@daily' } }, 'tasks["job"] is text'],
    [{ tasks: { job: { corn: '@daily' } } }, '"corn" in tasks["job"]'],
    [
      {
        store: new (class Redis {
          password = 'secret';
        })(),
      },
      'store is "Redis", but',
    ],
    [{ store: { storeKind: 'redis', connect() {} }, tablePrefix: 'a_' }, 'tablePrefix has no effect'],
  ])('for the module options %j', async (options: any, part) => {
    await expectRefusal({ options }, 'INVALID_OPTION', 'TaskLockModule: ', part);
  });

  test('for a schedule that is missing from the configuration', async () => {
    const setUp = {
      providers: [jobs([ours('job', { cron: '@daily' })])],
      options: { tasks: { job: { cron: undefined } } },
    };
    await expectRefusal(setUp, 'INVALID_SCHEDULE', 'Jobs.run, with tasks["job"]', 'cron is undefined');
  });

  test('for forRoot twice', async () => {
    const imports = [TaskLockModule.forRoot(), TaskLockModule.forRoot({ pollMs: 500 })];
    await expectRefusal({ imports }, 'INVALID_OPTION', 'more than once');
  });

  test('for a key that the store cannot keep', async () => {
    const connect = store.connect.bind(store);
    const error = new TaskLockError('INVALID_KEY', 'The key does not fit.');
    store.connect = async (settings) =>
      Object.create(await connect(settings), {
        change: { value: async (targets) => targets.map(() => error) },
      });
    const providers = [jobs([Cron('* * * * *'), ours('job')])];
    await expectRefusal({ providers }, 'INVALID_KEY', 'Jobs.run: The key does not fit.');
  });
});

test('the decorator refuses at once anything but an instance method', () => {
  const decorate = (target, descriptor) => () => ours('job')(target, 'run', descriptor);
  class Jobs {}
  expect(decorate(Jobs, { value() {} })).toThrow(/Jobs.run: @ExclusiveCron goes on an instance method/);
  expect(decorate(Jobs.prototype, undefined)).toThrow(/instance method/);
  expect(decorate(Jobs.prototype, { get() {} })).toThrow(/instance method/);
});

test('a store that fails after it was opened does not stop the boot, and ticks begin once it is back', async () => {
  let runs = 0;
  store.down = true;
  await boot({ providers: [jobs([ours('job', { everyMs: MINUTE })], () => runs++)] });
  await clock.advance(10_000);
  store.down = false;
  await clock.advance(MINUTE);
  expect(runs).toBe(1);
  expect(logs).toEqual([
    'error: The store is down.',
    expect.stringMatching(/^warn: The task store works again/),
  ]);
});

test('a feature module may import the bare class', async () => {
  class User {
    constructor(@Inject(TaskLockService) readonly locks) {}
  }
  @Module({ imports: [TaskLockModule], providers: [User] })
  class Feature {}
  const { app, locks } = await boot({
    imports: [Feature, TaskLockModule.forRoot(), ScheduleModule.forRoot()],
  });
  expect(app.get(User).locks).toBe(locks);
  expect(store.connections).toBe(1);
});

test('a provider that only resembles ScheduleModule is left alone', async () => {
  class Lookalike {
    lookupSchedulers() {}
  }
  const { manager } = await boot({ providers: [Lookalike, jobs([Cron('* * * * *'), ours('job')])] });
  expect(await manager.list()).toHaveLength(1);
});

test('a request-scoped controller stays so where Nest, like version 10, remembers its first answer', async () => {
  @Controller()
  class Orders {
    constructor(@Inject(REQUEST) readonly request) {}
  }
  // A module's controllers are made after its providers, and this one waits for ours.
  const late = { provide: 'late', inject: [TaskLockService], useFactory: () => 'made' };
  const forget = jest
    .spyOn(InstanceWrapper.prototype as any, 'resetDependencyTreeState')
    .mockReturnValue(undefined);
  const { app } = await boot({ providers: [late], controllers: [Orders] }).finally(() =>
    forget.mockRestore(),
  );
  expect(app.get(ModuleRef).introspect(Orders).scope).toBe(Scope.REQUEST);
});
