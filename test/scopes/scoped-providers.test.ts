import { afterEach, describe, expect, jest, test } from '@jest/globals';
import { Controller, forwardRef, Inject, Injectable, Logger, Module, Scope, UseGuards } from '@nestjs/common';
import { ContextIdFactory, LazyModuleLoader, ModuleRef, REQUEST } from '@nestjs/core';
import { Injector } from '@nestjs/core/injector/injector.js';
import { Cron, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import {
  CronTask,
  currentRun,
  ExclusiveCron,
  NonRetryableError,
  Pooled,
  TaskHandler,
  TaskLockModule,
  TaskManager,
  tryCurrentRun,
} from 'nestjs-task-lock';
import { MemoryTaskStore } from 'nestjs-task-lock/testing';
import { boot, clock, compile, gate, jobs, logs, MINUTE, refusal, START } from '../nest/app.js';

@Injectable({ scope: Scope.REQUEST })
class Context {
  constructor(@Inject(REQUEST) readonly request) {}
}

const scoped = (useClass, scope = Scope.REQUEST) => ({ provide: useClass, useClass, scope });
const now = () => new Date(clock.now());
const lastRun = async (manager: TaskManager, key: string) => (await manager.history(key))[0];

afterEach(() => {
  ContextIdFactory.apply(undefined);
  jest.restoreAllMocks();
});

describe.each([
  ['request-scoped', Scope.REQUEST, true],
  ['request-scoped through a dependency', Scope.DEFAULT, true],
  ['transient', Scope.TRANSIENT, false],
  ['transient with a request-scoped dependency', Scope.TRANSIENT, true],
])('a provider that is %s', (_, scope, hasContext) => {
  function setUp() {
    const seen = [];
    class Middle {
      constructor(@Inject(Context) readonly context) {}
    }
    const dependency = hasContext ? Middle : ModuleRef;
    async function note(object) {
      const run = currentRun();
      await Promise.resolve();
      const isOwn = hasContext
        ? object.injected.context.request === run
        : object.injected instanceof ModuleRef;
      seen.push({ key: run.key, object, isOwn });
    }
    @Injectable({ scope })
    class Jobs {
      constructor(@Inject(dependency) readonly injected) {}
      @Cron('* * * * *') @ExclusiveCron('cron') cron() {
        return note(this);
      }
      @ExclusiveCron('interval') @Interval(MINUTE) interval() {
        return this.pooled();
      }
      @ExclusiveCron('shards', { everyMs: MINUTE, shards: 3 }) shards() {
        return note(this);
      }
      @TaskHandler('handler') handle() {
        return note(this);
      }
      @Pooled() pooled() {
        return note(this);
      }
    }
    @Injectable({ scope })
    class Sweep extends CronTask<number> {
      constructor(@Inject(dependency) readonly injected) {
        super('sweep', { everyMs: MINUTE });
      }
      findTaskList() {
        return [1];
      }
      doOneTask() {
        return note(this);
      }
    }
    return { seen, Jobs, providers: [Context, Middle, Jobs, Sweep] };
  }

  test('is built anew for each run of each kind, which runs once in the cluster', async () => {
    const warn = jest.spyOn(Logger.prototype, 'warn');
    const { seen, providers } = setUp();
    const { manager } = await boot({ providers });
    await boot({ providers });
    await manager.schedule('stored', { handler: 'handler', everyMs: MINUTE });
    await clock.advance(2.5 * MINUTE);
    const each = ['cron', 'interval', 'shards', 'shards', 'shards', 'stored', 'sweep'];
    expect(seen.map(({ key }) => key).sort()).toEqual([...each, ...each].sort());
    expect(seen.filter(({ isOwn }) => !isOwn)).toEqual([]);
    expect(new Set(seen.map(({ object }) => object)).size).toBe(seen.length);
    expect(logs).toEqual([]);
    expect(warn).not.toHaveBeenCalled();
  });

  test("gets a run of its own from Nest's fireOnTick", async () => {
    const { seen, providers } = setUp();
    const { app, manager } = await boot({ providers });
    await app.get(SchedulerRegistry).getCronJob('cron').fireOnTick();
    await clock.advance(1000);
    expect(seen).toMatchObject([{ key: 'cron', isOwn: true }]);
    expect(await manager.history('cron')).toMatchObject([{ origin: 'call', status: 'succeeded' }]);
  });

  test('takes the locks of the app that built it, in a direct call', async () => {
    const { Jobs, providers } = setUp();
    const bootApart = () => boot({ providers, ownStore: true, options: { store: new MemoryTaskStore() } });
    const [first, second] = [await bootApart(), await bootApart()];
    await (await first.app.resolve(Jobs)).cron();
    expect(await first.manager.history('cron')).toHaveLength(1);
    expect(await second.manager.history('cron')).toEqual([]);
    await expect(new Jobs(null).cron()).rejects.toMatchObject(refusal('NOT_WIRED', 'Jobs.cron'));
  });

  test('can be called before init(), and in a lazily loaded module', async () => {
    const { seen, Jobs, providers } = setUp();
    const early = await compile({ providers });
    await (await early.resolve(Jobs)).cron();
    await early.close();
    @Module({ providers })
    class Lazy {}
    const { app } = await boot();
    const lazy = await app.get(LazyModuleLoader).load(() => Lazy);
    await (await lazy.resolve(Jobs)).cron();
    expect(seen).toHaveLength(2);
  });
});

test('runs that overlap keep their own contexts, which ModuleRef finds by the run', async () => {
  const all = gate();
  const seen = [];
  class Jobs {
    constructor(
      @Inject(Context) readonly context,
      @Inject(ModuleRef) readonly modules,
    ) {}
    @TaskHandler('handler', { maxPerInstance: 20 }) async handle(run) {
      if (seen.push(undefined) === 20) all.finish();
      await all.work();
      const again = await this.modules.resolve(Context, ContextIdFactory.getByRequest(run));
      seen[run.input] = again === this.context && this.context.request.input;
    }
  }
  const { manager } = await boot({ providers: [Jobs, Context] });
  const inputs = Array.from({ length: 20 }, (_, index) => index);
  for (const input of inputs) await manager.schedule(`t${input}`, { handler: 'handler', at: now(), input });
  await clock.advance(2000);
  expect(seen).toEqual(inputs);
});

test('a transient provider that is injected or has an alias keeps its lock, and has one task', async () => {
  let runs = 0;
  const Jobs = jobs([Cron('* * * * *'), ExclusiveCron('job')], () => ++runs);
  const providers = [
    scoped(Jobs, Scope.TRANSIENT),
    { provide: 'alias', useExisting: Jobs },
    { provide: 'user', inject: [Jobs], useFactory: (injected) => ({ injected }) },
  ];
  const { app, manager } = await boot({ providers });
  await clock.advance(MINUTE);
  expect(await app.get('user').injected.run()).toBe(2);
  expect((await manager.history('job')).map(({ origin }) => origin)).toEqual(['call', 'tick']);
});

test('a factory, and a class under another token, are built by their own module', async () => {
  const seen = [];
  const [Made, Named] = ['made', 'named'].map((key) =>
    jobs([ExclusiveCron(key, { everyMs: MINUTE })], function () {
      seen.push(this.request?.key ?? key);
    }),
  );
  const useFactory = async (request) => Object.assign(new Made(), { request });
  @Module({ providers: [{ provide: 'jobs', useClass: Named, scope: Scope.REQUEST }] })
  class Feature {}
  await boot({
    imports: [Feature, TaskLockModule.forRoot()],
    providers: [
      { provide: Made, inject: [REQUEST], useFactory },
      { provide: 'jobs', useValue: {} },
    ],
  });
  await clock.advance(MINUTE);
  expect(seen.sort()).toEqual(['made', 'named']);
});

test('a class in two modules runs once, unless its scoped dependencies differ', async () => {
  let runs = 0;
  class Jobs {
    constructor(@Inject('tenant') readonly tenant) {}
    @Cron('* * * * *') @ExclusiveCron('job') async run() {
      runs++;
    }
  }
  const inModules = (...factories) => ({
    imports: [
      ScheduleModule.forRoot(),
      TaskLockModule.forRoot(),
      ...factories.map((useFactory) => ({
        module: class Feature {},
        providers: [Jobs, { provide: 'tenant', scope: Scope.REQUEST, useFactory }],
      })),
    ],
  });
  const [a, b] = [() => 'a', () => 'b'];
  await expect(boot(inModules(a, b))).rejects.toMatchObject(refusal('INVALID_OPTION', 'provided twice'));
  await boot(inModules(a, a));
  await clock.advance(MINUTE);
  expect(runs).toBe(1);
});

describe('a provider that cannot be built', () => {
  async function bootWith(useFactory) {
    const body = jest.fn();
    class Jobs {
      constructor(@Inject('tenant') readonly tenant) {}
      @TaskHandler('handler', { retries: 1, retryDelayMs: MINUTE, timeoutMs: 5000 }) handle() {
        body();
      }
    }
    const { manager } = await boot({
      providers: [Jobs, { provide: 'tenant', inject: [REQUEST], useFactory }],
    });
    await manager.schedule('job', { handler: 'handler', at: now() });
    return { manager, body };
  }

  test('fails that run with the cause, and the retry builds it again', async () => {
    const { manager, body } = await bootWith(async (run) => {
      if (run.attempt === 1) throw new Error('No such tenant.');
      return 'tenant';
    });
    await clock.advance(3 * MINUTE);
    const message = 'Jobs.handle did not run, because its provider could not be built: No such tenant.';
    expect(await manager.history('job')).toMatchObject([
      { status: 'succeeded' },
      { status: 'failed', error: { message, cause: { message: 'No such tenant.' } } },
    ]);
    expect(body).toHaveBeenCalledTimes(1);
  });

  test('fails for good with a NonRetryableError', async () => {
    const { manager } = await bootWith(() => Promise.reject(new NonRetryableError('Deleted.')));
    await clock.advance(3 * MINUTE);
    expect(await manager.history('job')).toMatchObject([
      { status: 'failed', error: { message: 'Deleted.' } },
    ]);
  });

  test('in time does not start its job', async () => {
    const slow = gate();
    const { manager, body } = await bootWith(() => slow.work().then(() => 'tenant'));
    await clock.advance(7000);
    slow.finish();
    await clock.advance(1000);
    expect(await lastRun(manager, 'job')).toMatchObject({ status: 'timed-out' });
    expect(body).not.toHaveBeenCalled();
  });
});

describe('durable providers', () => {
  @Injectable({ scope: Scope.REQUEST, durable: true })
  class Connection {
    readonly builtIn = tryCurrentRun();
    constructor(@Inject(REQUEST) readonly request) {}
  }

  function applyStrategy(tenantOf, hasPayload = true) {
    const tenants = new Map();
    ContextIdFactory.apply({
      attach(contextId, request) {
        const tenant = tenantOf(request);
        if (!tenants.has(tenant)) tenants.set(tenant, ContextIdFactory.create());
        const resolve = (info) => (info.isTreeDurable ? tenants.get(tenant) : contextId);
        return hasPayload ? { resolve, payload: { tenant } } : resolve;
      },
    });
  }

  async function runFor(tenants: string[], inject: unknown[]) {
    const seen = [];
    const Jobs = jobs([TaskHandler('handler')], function (run) {
      seen.push({ run, injected: this.injected });
    });
    const useFactory = (...injected) => Object.assign(new Jobs(), { injected });
    const { manager } = await boot({
      providers: [Connection, Context, { provide: Jobs, inject: inject as any, useFactory }],
    });
    for (const [index, input] of tenants.entries()) {
      await manager.schedule(`t${index}`, { handler: 'handler', at: now(), input });
      await clock.advance(2000);
    }
    return { seen, manager };
  }

  test.each([
    ['alone', [Connection], true],
    ['beside one that is not durable', [Connection, Context], true],
    ['under a strategy with no payload', [Connection, Context], false],
  ])("are shared by one tenant's runs, and keep none of them: %s", async (_, inject, hasPayload) => {
    applyStrategy((run) => run.input, hasPayload);
    const { seen } = await runFor(['a', 'b', 'a'], inject);
    const connections = seen.map(({ injected }) => injected[0]);
    expect(connections.map(({ request, builtIn }) => [request, builtIn])).toEqual(
      ['a', 'b', 'a'].map((tenant) => [hasPayload ? { tenant } : undefined, undefined]),
    );
    expect(connections.map((each) => connections.indexOf(each))).toEqual([0, 1, 0]);
    if (inject.length > 1) for (const { run, injected } of seen) expect(injected[1].request).toBe(run);
  });

  test("keep no run as a controller's guard either", async () => {
    applyStrategy(() => 'a', false);
    const requests = [];
    @Injectable({ scope: Scope.REQUEST, durable: true })
    class Guard {
      constructor(@Inject(REQUEST) request) {
        requests.push(request);
      }
      canActivate = () => true;
    }
    @Controller()
    @UseGuards(Guard)
    class Orders {
      constructor(@Inject(Context) readonly context) {}
      @ExclusiveCron('job', { everyMs: MINUTE }) async run() {}
    }
    const { manager } = await boot({ controllers: [Orders], providers: [Context] });
    await clock.advance(2 * MINUTE);
    expect(await manager.history('job')).toMatchObject([{ status: 'succeeded' }, { status: 'succeeded' }]);
    expect(requests).toEqual([undefined]);
  });

  test('are found through exports, properties and transients where Nest, like version 11, looks late', async () => {
    jest.spyOn(Injector.prototype as any, 'lookupSkippedProviderDependencies').mockResolvedValue(undefined);
    applyStrategy(() => 'a', false);
    @Module({
      providers: [Connection, { provide: 'everyMs', useValue: MINUTE }],
      exports: [Connection, 'everyMs'],
    })
    class Inner {}
    @Module({ imports: [Inner], exports: [Inner] })
    class Outer {}
    @Injectable({ scope: Scope.TRANSIENT })
    class Repository {
      @Inject(forwardRef(() => Connection)) connection;
    }
    const requests = [];
    class Sweep extends CronTask<number> {
      constructor(
        everyMs,
        readonly repository,
      ) {
        super('sweep', { everyMs });
      }
      findTaskList = () => [1];
      doOneTask = () => requests.push(this.repository.connection.request);
    }
    const inject = [{ token: 'everyMs', optional: true }, Repository];
    const useFactory = (everyMs, repository) => new Sweep(everyMs, repository);
    await boot({
      imports: [Outer, TaskLockModule.forRoot()],
      providers: [Repository, { provide: Sweep, scope: Scope.REQUEST, inject, useFactory }],
    });
    await clock.advance(2 * MINUTE);
    expect(requests).toEqual([undefined, undefined]);
  });

  test('belong to one run where the app has no strategy', async () => {
    const { seen } = await runFor(['a', 'a'], [Connection]);
    expect(seen.map(({ run, injected }) => injected[0].request === run)).toEqual([true, true]);
  });

  test('fail the run under a strategy that knows only HTTP', async () => {
    applyStrategy((request) => request.headers['x-tenant-id']);
    const { seen, manager } = await runFor(['a'], [Connection]);
    expect(seen).toEqual([]);
    expect((await lastRun(manager, 't0')).error.message).toMatch(
      /ContextIdStrategy gets the run.*x-tenant-id/,
    );
  });

  test('are all that such a strategy can stop', async () => {
    applyStrategy((request) => request.headers['x-tenant-id']);
    expect((await runFor(['a'], [Context])).seen).toHaveLength(1);
  });
});

describe('a scoped CronTask', () => {
  const items = [];
  abstract class Base extends CronTask<number> {
    findTaskList() {
      return [1];
    }
    doOneTask(_, run) {
      items.push(+run.scheduledAt - START);
    }
  }
  class Sweep extends Base {}
  const made = (useFactory) => ({ providers: [Context, { provide: Sweep, inject: [Context], useFactory }] });
  afterEach(() => void (items.length = 0));

  test.each([true, false])(
    'takes options from singletons, and is built for runs only: exclusive %s',
    async (exclusive) => {
      const built = [];
      class Configured extends Base {
        constructor(@Inject('everyMs') everyMs, @Inject(Context) context) {
          super('sweep', { everyMs, exclusive });
          built.push(context.request.key);
        }
      }
      await boot({ providers: [Configured, Context, { provide: 'everyMs', useValue: MINUTE }] });
      expect(built).toEqual([]);
      await clock.advance(2 * MINUTE);
      expect([built, items]).toEqual([
        ['sweep', 'sweep'],
        [MINUTE, 2 * MINUTE],
      ]);
    },
  );

  class Timed extends Base {
    @Cron('* * * * *') tick() {
      return this.run();
    }
  }
  const timed = (options) => ({
    providers: [
      { provide: Timed, scope: Scope.TRANSIENT, useFactory: async () => new Timed('sweep', options) },
    ],
  });

  test('may have @Cron on a method', async () => {
    await boot(timed({}));
    await boot(timed({}));
    await clock.advance(MINUTE);
    expect(items).toEqual([MINUTE]);
  });

  test.each<[any, string, string]>([
    [made((context) => new Sweep(context.request.key)), 'UNSUPPORTED', 'It uses Context'],
    [made(async () => new Sweep(await Promise.resolve('sweep'))), 'UNSUPPORTED', 'awaits something first'],
    [made(() => new Sweep('sweep', { pool: 5 as any })), 'INVALID_OPTION', 'pool is 5'],
    [timed({ exclusive: false }), 'INVALID_SCHEDULE', 'Move the schedule'],
  ])('fails the boot if its task cannot be told or timed: %#', async (setUp, code, part) => {
    await expect(boot(setUp)).rejects.toMatchObject(refusal(code, part));
  });

  test('fails a run for which it has another key', async () => {
    let count = 0;
    const { manager } = await boot(made(() => new Sweep(`sweep${count++}`, { everyMs: MINUTE })));
    await clock.advance(MINUTE);
    expect(await lastRun(manager, 'sweep0')).toMatchObject({
      status: 'failed',
      error: { code: 'INVALID_KEY' },
    });
    expect(items).toEqual([]);
  });
});
