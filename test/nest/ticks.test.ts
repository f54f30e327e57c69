import { AsyncResource } from 'node:async_hooks';
import { Injectable, Module, SetMetadata } from '@nestjs/common';
import { Cron, Interval, ScheduleModule, Timeout } from '@nestjs/schedule';
import { currentRun, ExclusiveCron, TaskLockModule, tryCurrentRun } from 'nestjs-task-lock';
import { waitFor } from '../support/wait.js';
import { boot, clock, HOUR, jobs, logs, MINUTE, START } from './app.js';

let ticks: number[];
beforeEach(() => void (ticks = []));
const noteTick = () => void ticks.push(currentRun().scheduledAt.getTime() - START);

function orders<T>(items: T[]): T[][] {
  if (items.length === 0) return [[]];
  return items.flatMap((item) =>
    orders(items.filter((each) => each !== item)).map((rest) => [item, ...rest]),
  );
}

describe('each tick runs once', () => {
  test.each([
    ['its own cron', () => [ExclusiveCron('job', { cron: '* * * * *' })]],
    ['its own everyMs', () => [ExclusiveCron('job', { everyMs: MINUTE })]],
    ['@Cron', () => [Cron('0 * * * * *'), ExclusiveCron('job', 1000)]],
    ['@Cron with a ?', () => [Cron('0 * * * * ?'), ExclusiveCron('job')]],
    ['@Interval', () => [Interval(MINUTE), ExclusiveCron('job')]],
    ['@Interval below', () => [ExclusiveCron('job'), Interval('named', MINUTE)]],
  ])('with %s, on three apps that started apart, and nothing is logged', async (_, decorators) => {
    const providers = [jobs(decorators(), noteTick)];
    for (let count = 0; count < 3; count++) {
      await boot({ providers });
      await clock.advance(7000);
    }
    await clock.advance(3 * MINUTE);
    expect(ticks).toEqual([MINUTE, 2 * MINUTE, 3 * MINUTE]);
    expect(logs).toEqual([]);
  });

  test('with a provider in two modules, an alias, and ScheduleModule twice', async () => {
    const Jobs = jobs([Cron('* * * * *', { name: 'named' }), ExclusiveCron('job')], noteTick);
    @Module({
      imports: [ScheduleModule.forRoot()],
      providers: [Jobs, { provide: 'alias', useExisting: Jobs }],
    })
    class Again {}
    await boot({ imports: [Again, TaskLockModule.forRoot(), ScheduleModule.forRoot()], providers: [Jobs] });
    await clock.advance(2 * MINUTE);
    expect(ticks).toEqual([MINUTE, 2 * MINUTE]);
  });

  test.each(orders(['ours', 'cron', 'metadata', 'foreign']).map((order) => [order.join(', '), order]))(
    'locked and through a wrapper that copies no metadata, in the order %s',
    async (_, order: string[]) => {
      const seen = [];
      const foreign: MethodDecorator = (_target, _property, descriptor: PropertyDescriptor) => {
        const inner = descriptor.value;
        descriptor.value = function (...args) {
          seen.push(`wrapper in ${tryCurrentRun()?.key}`);
          return inner.apply(this, args);
        };
      };
      const all = {
        ours: ExclusiveCron('job'),
        cron: Cron('* * * * *'),
        metadata: SetMetadata('a', 1),
        foreign,
      };
      const Jobs = jobs(
        order.map((name) => all[name]),
        () => seen.push('body'),
      );
      const { manager } = await boot({ providers: [Jobs] });
      await clock.advance(MINUTE);
      expect(seen).toEqual(['wrapper in job', 'body']);
      expect(await manager.history('job')).toHaveLength(1);
    },
  );

  test.each([
    ['above', 'succeeded', [MINUTE]],
    ['below', 'failed', []],
  ])('or fails, never silently: %s a wrapper that loses the async context', async (place, status, ran) => {
    const elsewhere = new AsyncResource('queue');
    const foreign: MethodDecorator = (_target, _property, descriptor: PropertyDescriptor) => {
      const inner = descriptor.value;
      descriptor.value = function () {
        return elsewhere.runInAsyncScope(inner, this);
      };
    };
    const ours = ExclusiveCron('job', { everyMs: MINUTE });
    const Jobs = jobs(place === 'above' ? [ours, foreign] : [foreign, ours], () =>
      ticks.push(clock.now() - START),
    );
    const { manager } = await boot({ providers: [Jobs] });
    await clock.advance(MINUTE);
    expect([ticks, await manager.history('job')]).toMatchObject([ran, [{ status }]]);
  });

  test("Nest's own timers do not fire our methods, and still fire the others", async () => {
    let plainRuns = 0;
    let ourRuns = 0;
    @Injectable()
    class Jobs {
      @Cron('* * * * * *') @ExclusiveCron('a') async a() {
        ourRuns++;
      }
      @Interval(10) @ExclusiveCron('b') async b() {
        ourRuns++;
      }
      @Cron('* * * * * *') plain() {
        plainRuns++;
      }
    }
    await boot({ providers: [Jobs] });
    await waitFor(() => plainRuns >= 2, 'two ticks in real time');
    expect(ourRuns).toBe(0);
  });

  test('@Timeout stays a direct call', async () => {
    const runs = [];
    await boot({ providers: [jobs([Timeout(1), ExclusiveCron('job')], () => runs.push(currentRun()))] });
    await waitFor(() => runs.length > 0, 'the timeout');
    expect(runs[0]).toMatchObject({ key: 'job', scheduledAt: undefined });
  });

  test('an inherited method runs on the subclass, through its override', async () => {
    const Base = jobs([Cron('* * * * *'), ExclusiveCron('job')], noteTick);
    class Child extends Base {
      override async run() {
        ticks.push(-1);
        return super.run();
      }
    }
    await boot({ providers: [Child] });
    await clock.advance(MINUTE);
    expect(ticks).toEqual([-1, MINUTE]);
  });

  test('a subclass that decorates the method again replaces the task', async () => {
    class Child extends jobs([ExclusiveCron('base', { everyMs: MINUTE })]) {
      @ExclusiveCron('child', { everyMs: MINUTE }) override async run() {}
    }
    const { manager } = await boot({ providers: [Child] });
    expect((await manager.list()).map(({ key }) => key)).toEqual(['child']);
  });

  test.each(['useValue', 'useFactory'])('an object from %s is found', async (kind) => {
    const object = new (jobs([ExclusiveCron('job', { everyMs: MINUTE })], noteTick))();
    await boot({
      providers: [{ provide: 'jobs', [kind]: kind === 'useValue' ? object : async () => object } as any],
    });
    await clock.advance(MINUTE);
    expect(ticks).toEqual([MINUTE]);
  });
});

describe('the declared schedule', () => {
  async function declared(decorators, options?) {
    const { manager } = await boot({ providers: [jobs(decorators)], options });
    return (await manager.get('job')).schedule;
  }

  test.each([
    [{ timeZone: 'asia/shanghai' }, {}, 'Asia/Shanghai'],
    [{ utcOffset: 330 }, {}, '+05:30'],
    [{ utcOffset: -30 }, {}, '-00:30'],
    [{}, { timeZone: 'Europe/Berlin' }, 'Europe/Berlin'],
  ])('takes its zone from %j in @Cron and %j in ours', async (nests, ours, timeZone) => {
    expect(await declared([Cron('0 5 * * *', nests), ExclusiveCron('job', ours)])).toEqual({
      cron: '0 5 * * *',
      timeZone,
    });
  });

  test.each([
    [' 0  5\t* * mon-fri ', '2030-01-01T05:00:00.000Z'],
    ['0 5 * * 7', '2030-01-06T05:00:00.000Z'],
    ['@daily', '2030-01-02T00:00:00.000Z'],
    ['0 0 5 L * ?', '2030-01-31T05:00:00.000Z'],
    ['0 0/5 * * * ?', '2030-01-01T00:05:00.000Z'],
  ])('@Cron(%j) is read as people mean it', async (cron, next) => {
    const { manager } = await boot({
      providers: [jobs([Cron(cron, { timeZone: 'UTC' }), ExclusiveCron('job')])],
    });
    expect((await manager.get('job')).nextRunAt.toISOString()).toBe(next);
  });

  const daily = { cron: '0 5 * * *', timeZone: 'Asia/Tokyo' };
  test.each([
    [daily, { everyMs: '60000' }, { everyMs: MINUTE }],
    [daily, { cron: '0 6 * * *' }, { ...daily, cron: '0 6 * * *' }],
    [daily, { timeZone: 'UTC', retries: undefined }, { ...daily, timeZone: 'UTC' }],
    [{ everyMs: HOUR }, daily, daily],
    [{}, daily, daily],
  ])('%j in the code under %j in the tasks option gives %j', async (code, override, schedule) => {
    expect(await declared([ExclusiveCron('job', code)], { tasks: { job: override } })).toEqual(schedule);
    expect(logs).toEqual([]);
  });

  test('the tasks option also beats @Cron', async () => {
    const options = { tasks: { job: { everyMs: HOUR } } };
    expect(await declared([Cron('* * * * *'), ExclusiveCron('job')], options)).toEqual({ everyMs: HOUR });
  });

  test('a key in the tasks option that matches nothing is warned of', async () => {
    await boot({ options: { tasks: { dialy: { retries: 1 } } } });
    expect(logs).toEqual([expect.stringMatching(/^warn: .*"dialy", which no task/)]);
  });

  test('a key that is a name on every object takes no override', async () => {
    const { manager } = await boot({ providers: [jobs([ExclusiveCron('constructor', { everyMs: HOUR })])] });
    expect((await manager.get('constructor')).schedule).toEqual({ everyMs: HOUR });
  });

  test('is cleared once the code has dropped it', async () => {
    await (await boot({ providers: [jobs([Cron('* * * * *'), ExclusiveCron('job')])] })).app.close();
    await clock.advance(1000);
    expect(await declared([ExclusiveCron('job')])).toBeUndefined();
  });
});

test.each([
  ['the module', { enabled: 'false' }, {}],
  ['the decorator', {}, { enabled: false }],
  ['the tasks option', { tasks: { job: { enabled: '0' } } }, {}],
])(
  'enabled: false in %s declares and starts nothing, but a call still locks',
  async (_, options: any, own) => {
    const Jobs = jobs([Cron('* * * * *'), ExclusiveCron('job', own)], () => currentRun().key);
    const { app, manager } = await boot({ providers: [Jobs], options });
    await clock.advance(2 * MINUTE);
    expect(await manager.list()).toEqual([]);
    expect(await app.get(Jobs).run()).toBe('job');
    expect(await manager.history('job')).toHaveLength(1);
  },
);
