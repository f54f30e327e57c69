// The boot listens to the hooks of the app's modules, and hides locked methods from ScheduleModule.
import { Global, Inject, Module } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Cron, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { CronTask, ExclusiveCron, TaskLockModule } from 'nestjs-task-lock';
import { boot, clock, jobs, logs, MINUTE, refusal, store } from './app.js';

let steps: string[];
beforeEach(() => void (steps = []));

async function bootWith(...modules: any[]) {
  const providers = [jobs([Interval(MINUTE), ExclusiveCron('job')], () => steps.push('tick'))];
  await boot({ imports: [TaskLockModule.forRoot(), ScheduleModule.forRoot(), ...modules], providers });
  await clock.advance(MINUTE);
}

test("a module's own hooks are called once each, and ticks wait for them", async () => {
  @Module({})
  class Feature {
    readonly name = 'feature';
    onModuleInit() {
      steps.push(`${this.name} init`);
    }
    async onApplicationBootstrap() {
      await clock.advance(2 * MINUTE);
      steps.push(`${this.name} ready`);
    }
  }
  await bootWith(Feature);
  expect(steps).toEqual(['feature init', 'feature ready', 'tick']);
});

describe('ticks start', () => {
  test("when the app calls a module's init hook again by hand", async () => {
    let database;
    @Module({})
    class Database {
      constructor() {
        database = { reconnect: () => this.onModuleInit() };
      }
      onModuleInit() {}
    }
    @Module({ imports: [Database] })
    class Feature {
      onApplicationBootstrap = () => database.reconnect();
    }
    await bootWith(Feature);
    expect(steps).toEqual(['tick']);
  });

  test('beside a module whose object is frozen', async () => {
    @Module({})
    class Frozen {
      constructor() {
        Object.freeze(this);
      }
    }
    await bootWith(Frozen);
    expect(steps).toEqual(['tick']);
  });

  test('when a feature module imports the bare ScheduleModule', async () => {
    @Module({ imports: [ScheduleModule] })
    class Feature {}
    await bootWith(Feature);
    expect(steps).toEqual(['tick']);
  });
});

test('an instance that is not enabled gives Nest no timer for a locked method', async () => {
  const providers = [jobs([Cron('* * * * * *', { name: 'named' }), ExclusiveCron('job')])];
  const { app } = await boot({ providers, options: { enabled: false } });
  const cronJobs = [...app.get(SchedulerRegistry).getCronJobs()];
  expect(cronJobs.map(([name, job]) => [name, job.isActive])).toEqual([['named', false]]);
});

test('Nest gets no timer for a locked method of a module that is loaded before ScheduleModule has looked', async () => {
  class Sweep extends CronTask<number> {
    constructor() {
      super('sweep');
    }
    @Interval(MINUTE) tick() {
      return this.run();
    }
    protected findTaskList = () => [];
    protected doOneTask() {}
  }
  const plain = { provide: 'plain', useClass: jobs([Cron('0 0 1 1 *', { name: 'plain' })]) };
  @Module({ providers: [jobs([Cron('0 0 1 1 *'), ExclusiveCron('job')]), Sweep, plain] })
  class Lazy {}
  @Global()
  @Module({})
  class Early {
    constructor(@Inject(LazyModuleLoader) readonly loader: LazyModuleLoader) {}
    onModuleInit = () => this.loader.load(() => Lazy);
  }
  const { app } = await boot({ imports: [Early, ScheduleModule.forRoot(), TaskLockModule.forRoot()] });
  const registry = app.get(SchedulerRegistry);
  expect([[...registry.getCronJobs().keys()], registry.getIntervals()]).toEqual([['plain'], []]);
  expect(logs).toEqual([
    expect.stringMatching(/Jobs.run: @Cron has no effect, because the module is loaded lazily/),
    expect.stringMatching(/Sweep.tick: @Interval has no effect/),
  ]);
});

describe("two jobs of one name in Nest's registry", () => {
  const named = (name: string) => Cron('0 0 1 1 *', { name });

  test.each([
    ['two locked methods', [named('a'), ExclusiveCron('one')], [named('a'), ExclusiveCron('two')]],
    ['a key and the name of a plain job', [Cron('0 0 1 1 *'), ExclusiveCron('a')], [named('a')]],
    ['intervals', [Interval('a', MINUTE)], [Interval(MINUTE), ExclusiveCron('a')]],
  ])('fail the boot and leave nothing open: %s', async (_, first, second) => {
    await expect(boot({ providers: [jobs(first), jobs(second)] })).rejects.toMatchObject(
      refusal('INVALID_SCHEDULE', 'Jobs.run and Jobs.run', '"a"', 'another name'),
    );
    expect(store.connections).toBe(0);
  });

  test('are no clash if one is a cron job and the other an interval', async () => {
    const { app } = await boot({
      providers: [jobs([named('a')]), jobs([Interval(MINUTE), ExclusiveCron('a')])],
    });
    const registry = app.get(SchedulerRegistry);
    expect([registry.doesExist('cron', 'a'), registry.doesExist('interval', 'a')]).toEqual([true, true]);
  });
});
