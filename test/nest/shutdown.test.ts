import { setImmediate } from 'node:timers/promises';
import { Inject, Module } from '@nestjs/common';
import { Cron, Interval, ScheduleModule } from '@nestjs/schedule';
import { currentRun, ExclusiveCron, TaskLockModule, TaskLockService } from 'nestjs-task-lock';
import { boot, clock, gate, jobs, logs, MINUTE, store } from './app.js';

describe.each(['first', 'last'])('with our module imported %s', (place) => {
  function importsWith(provider: object) {
    @Module({ providers: [{ provide: 'global', useValue: provider }] })
    class Database {}
    const imports = [TaskLockModule.forRoot(), ScheduleModule.forRoot(), { module: Database, global: true }];
    return place === 'first' ? imports : imports.reverse();
  }

  test("a run ends and is released before any of the app's shutdown hooks", async () => {
    const steps = [];
    const hooks = () => ({
      onModuleDestroy: () => steps.push('destroyed'),
      onApplicationShutdown: () => steps.push(`shut down with ${store.connections} connections`),
    });
    const job = gate();
    const { app, manager } = await boot({
      imports: importsWith(hooks()),
      providers: [
        jobs([Cron('* * * * *'), ExclusiveCron('job')], job.work),
        { provide: 'root', useValue: hooks() },
      ],
    });
    manager.events.subscribe((event) => steps.push(event.type));
    await clock.advance(MINUTE);
    const closed = app.close();
    await setImmediate();
    expect(steps).toEqual(['started']);
    job.finish();
    await closed;
    expect(steps).toEqual([
      'started',
      'finished',
      'destroyed',
      'destroyed',
      'shut down with 0 connections',
      'shut down with 0 connections',
    ]);
    expect(logs).toEqual([]);
  });

  test("no tick starts before the last of the app's bootstrap hooks has ended", async () => {
    const steps = [];
    const slowHook = {
      async onApplicationBootstrap() {
        await clock.advance(2 * MINUTE);
        steps.push('ready');
      },
    };
    const Jobs = jobs([ExclusiveCron('job', { everyMs: MINUTE })], () => steps.push('tick'));
    await boot({
      imports: importsWith({ ...slowHook }),
      providers: [Jobs, { provide: 'root', useValue: slowHook }],
    });
    await clock.advance(MINUTE);
    expect(steps).toEqual(['ready', 'ready', 'tick']);
  });
});

test("a lock can still be taken in the app's onModuleDestroy", async () => {
  let result;
  class Flusher {
    constructor(@Inject(TaskLockService) readonly locks: TaskLockService) {}
    async onModuleDestroy() {
      result = await this.locks.runExclusive('flush', () => 'flushed');
    }
  }
  await (await boot({ providers: [Flusher] })).app.close();
  expect(result).toEqual({ ran: true, value: 'flushed' });
});

test('a run that outlasts shutdownTimeoutMs is aborted, and another instance takes it up', async () => {
  const attempts = [];
  const Jobs = jobs([ExclusiveCron('job', { retries: 1 })], async () => {
    const { signal, attempt } = currentRun();
    if (attempts.push(attempt) === 1)
      await new Promise((resolve) => signal.addEventListener('abort', resolve));
  });
  const first = await boot({ providers: [Jobs], options: { shutdownTimeoutMs: 1000 } });
  await first.manager.trigger('job');
  await clock.advance(1000);
  const { manager } = await boot({ providers: [Jobs] });
  await first.app.close();
  await clock.advance(2000);
  expect((await manager.history('job')).map(({ status }) => status)).toEqual(['succeeded', 'interrupted']);
  expect(attempts).toEqual([1, 1]);
});

test('20 apps that close while idle, claiming or running leave no timer and no connection', async () => {
  const Jobs = jobs([Interval(1000), ExclusiveCron('job')], () => setImmediate());
  for (let count = 0; count < 20; count++) {
    const { app } = await boot({ providers: [Jobs] });
    const call = count % 2 ? app.get(Jobs).run() : undefined;
    if (count % 4 === 3) await setImmediate();
    if (count % 4 === 2) await clock.advance(1000);
    await Promise.all([app.close(), call]);
    expect([clock.pending.size, store.connections]).toEqual([0, 0]);
  }
});

test('closing twice closes the store once, and what is called afterwards says why it fails', async () => {
  const { app, manager, locks } = await boot();
  await app.close();
  await app.close();
  expect(store.connections).toBe(0);
  const calls = [manager.list(), manager.pause('a'), manager.register('a', () => {}), locks.startTask('a')];
  for (const error of await Promise.all(calls.map((call) => call.catch((thrown) => thrown)))) {
    expect(error).toMatchObject({ code: 'SHUTTING_DOWN' });
  }
});

test('a pause during a run outlasts a restart of every instance', async () => {
  let runs = 0;
  const providers = [jobs([ExclusiveCron('job', { everyMs: MINUTE })], () => (runs++, manager.pause('job')))];
  const { app, manager } = await boot({ providers });
  await clock.advance(MINUTE);
  await app.close();
  await boot({ providers });
  await clock.advance(3 * MINUTE);
  expect(runs).toBe(1);
});
