import { forwardRef, Inject, Module, Scope } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { CronTask, ExclusiveCron, TaskHandler, TaskLockModule, TaskManager } from 'nestjs-task-lock';
import { boot, clock, MINUTE, refusal } from './app.js';

let sent: string[];
beforeEach(() => void (sent = []));

class Sender {
  readonly #region: string;
  constructor(@Inject('config') config: { region: string }) {
    this.#region = config.region;
  }
  send() {
    sent.push(this.#region);
  }
}

function mailer(...decorators: MethodDecorator[]) {
  class Mailer {
    readonly format = () => {};
    constructor(@Inject(Sender) readonly sender: Sender) {}
    async run() {
      this.sender.send();
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Mailer.prototype, 'run');
  Object.defineProperty(
    Mailer.prototype,
    'run',
    Reflect.decorate(decorators, Mailer.prototype, 'run', descriptor),
  );
  return Mailer;
}

/** One module for each region, with the providers that `provide` gives it. */
function bootRegions(regions: string[], provide: (region: string) => any[]) {
  const modules = regions.map((region) => {
    @Module({ providers: provide(region) })
    class Region {}
    return Region;
  });
  return boot({ imports: [ScheduleModule.forRoot(), TaskLockModule.forRoot(), ...modules] });
}

const WAYS: Record<string, (Mailer: any) => (region: string) => any[]> = {
  factories: (Mailer) => (region) => [
    { provide: Mailer, useFactory: () => new Mailer(new Sender({ region })) },
  ],
  values: (Mailer) => (region) => [{ provide: Mailer, useValue: new Mailer(new Sender({ region })) }],
  'one factory with other arguments': (Mailer) => {
    const useFactory = (config) => new Mailer(new Sender(config));
    return (region) => [
      { provide: Mailer, inject: ['config'], useFactory },
      { provide: 'config', useValue: { region } },
    ];
  },
  'the class, over a dependency with other options': (Mailer) => (region) => [
    Mailer,
    Sender,
    { provide: 'config', useValue: { region } },
  ],
  'the class, over a dependency from factories that hides its options': (Mailer) => (region) => [
    Mailer,
    { provide: Sender, useFactory: () => new Sender({ region }) },
  ],
  'the class, over a transient dependency': (Mailer) => (region) => [
    Mailer,
    { provide: Sender, useFactory: () => new Sender({ region }), scope: Scope.TRANSIENT },
  ],
  'the class, over a dependency that looks its options up': (Mailer) => {
    class LooksUp {
      constructor(@Inject(ModuleRef) readonly moduleRef: ModuleRef) {}
      send = () => sent.push(this.moduleRef.get('region'));
    }
    return (region) => [
      Mailer,
      { provide: Sender, useClass: LooksUp },
      { provide: 'region', useValue: region },
    ];
  },
  'the class, over functions that hide their options': (Mailer) => (region) => [
    Mailer,
    { provide: Sender, useValue: { send: () => sent.push(region) } },
  ],
};

describe.each(Object.keys(WAYS))('two objects of one class, configured differently through %s', (way) => {
  test.each([
    ['a key with @Cron', () => [Cron('* * * * *'), ExclusiveCron('mail')], 'task "mail"'],
    ['a key with follows', () => [ExclusiveCron('mail', { follows: 'export' })], 'task "mail"'],
    ["a handler's name", () => [TaskHandler('mail')], 'the handler "mail"'],
  ])('fail the boot under %s', async (_, decorators, what) => {
    await expect(bootRegions(['eu', 'us'], WAYS[way](mailer(...decorators())))).rejects.toMatchObject(
      refusal('INVALID_OPTION', 'Mailer.run', 'provided twice', what, 'Provide it in one module'),
    );
  });

  test('may share a key for direct calls, and a trigger does not guess between them', async () => {
    const Mailer = mailer(ExclusiveCron('mail'));
    const { app, manager } = await bootRegions(['eu', 'us'], WAYS[way](Mailer));
    for (const each of app.get(Mailer, { each: true })) await each.run();
    await manager.trigger('mail');
    await clock.advance(MINUTE);
    expect(sent.sort()).toEqual(['eu', 'us']);
    expect((await manager.get('mail')).lastRun.error.message).toContain('not clear which one to run');
  });
});

test.each([
  'one factory with other arguments',
  'the class, over a dependency with other options',
  'the class, over a dependency that looks its options up',
])('with equal options, %s runs once', async (way) => {
  await bootRegions(['eu', 'eu'], WAYS[way](mailer(Cron('* * * * *'), ExclusiveCron('mail'))));
  await clock.advance(MINUTE);
  expect(sent).toEqual(['eu']);
});

test('classes that depend on each other may be listed twice', async () => {
  class Jobs {
    constructor(
      @Inject(forwardRef(() => 'helper')) readonly helper,
      @Inject(TaskManager) readonly tasks,
    ) {}
    @ExclusiveCron('mail', { everyMs: MINUTE }) async run() {
      sent.push('mail');
    }
  }
  class Helper {
    constructor(@Inject(forwardRef(() => Jobs)) readonly jobs) {}
  }
  await bootRegions(['eu', 'us'], () => [Jobs, { provide: 'helper', useClass: Helper }]);
  await clock.advance(MINUTE);
  expect(sent).toEqual(['mail']);
});

describe.each([true, false])('a CronTask from two factories, with exclusive: %s', (exclusive) => {
  class Sweep extends CronTask<string> {
    constructor(
      key: string,
      readonly region: string,
    ) {
      super(key, { everyMs: MINUTE, exclusive });
    }
    protected findTaskList = () => [this.region];
    protected doOneTask = (region: string) => sent.push(region);
  }
  const bootSweeps = (keyOf: (region: string) => string) =>
    bootRegions(['eu', 'us'], (region) => [
      { provide: Sweep, useFactory: () => new Sweep(keyOf(region), region) },
    ]);

  test('fails the boot under one key', async () => {
    await expect(bootSweeps(() => 'sweep')).rejects.toMatchObject(
      refusal('INVALID_OPTION', 'provided twice'),
    );
  });

  test('runs under a key for each', async () => {
    await bootSweeps((region) => `sweep:${region}`);
    await clock.advance(MINUTE);
    expect(sent.sort()).toEqual(['eu', 'us']);
  });
});

test('an alias in an earlier module does not part two twins', async () => {
  const Mailer = mailer(Cron('* * * * *'), ExclusiveCron('mail'));
  const providers = [Mailer, Sender, { provide: 'config', useValue: { region: 'eu' } }];
  @Module({ providers, exports: [Mailer] })
  class First {}
  @Module({ providers })
  class Second {}
  await boot({
    imports: [ScheduleModule.forRoot(), TaskLockModule.forRoot(), First, Second],
    providers: [{ provide: 'alias', useExisting: Mailer }],
  });
  await clock.advance(MINUTE);
  expect(sent).toEqual(['eu']);
});

test('options that hold one object twice are not taken for those that hold two different ones', async () => {
  const Mailer = mailer(Cron('* * * * *'), ExclusiveCron('mail'));
  const eu = { sender: new Sender({ region: 'eu' }) };
  const provide = (region: string) => {
    const config =
      region === 'eu'
        ? { main: eu, backup: eu }
        : { main: { ...eu }, backup: { sender: new Sender({ region }) } };
    return [Mailer, Sender, { provide: 'config', useValue: config }];
  };
  await expect(bootRegions(['eu', 'us'], provide)).rejects.toMatchObject(
    refusal('INVALID_OPTION', 'provided twice'),
  );
});
