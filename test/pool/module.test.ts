import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import { Injectable, Module, Scope } from '@nestjs/common';
import { Cron } from '@nestjs/schedule';
import {
  currentRun,
  ExclusiveCron,
  InjectThreadPool,
  InjectWorkerPool,
  Pooled,
  TaskLockModule,
  ThreadPool,
  WorkerPool,
} from 'nestjs-task-lock';
import { withoutLock } from 'nestjs-task-lock/testing';
import { boot, clock, jobs, logs, MINUTE, refusal, store } from '../nest/app.js';
import { gate } from '../support/gate.js';
import { HeldWork, range, settle } from './in-run.js';

const filename = new URL('./thread.worker.mjs', import.meta.url).href;

// Before any class has named a pool, as in an app whose root module is loaded first.
const configuredLater = TaskLockModule.forRootAsync({
  useFactory: async () => ({
    pool: { concurrency: 1 },
    pools: { mail: { concurrency: 2 } },
    threadPools: { images: { filename } },
  }),
});

@Injectable()
class Consumer {
  @InjectThreadPool('images') readonly images: ThreadPool<object, any>;

  constructor(
    readonly byType: WorkerPool,
    @InjectWorkerPool() readonly unnamed: WorkerPool,
    @InjectWorkerPool('mail') readonly mail: WorkerPool,
  ) {}
}

@Injectable()
class Mailer {
  readonly held = new HeldWork();

  @ExclusiveCron('mail')
  async sendAll(addresses: unknown[]) {
    for (const address of addresses) void this.send(address);
  }

  @Pooled('mail')
  async send(address: unknown) {
    if (address === 'bad') throw new Error('No such mailbox');
    return [await this.held.work(address), currentRun().key];
  }
}

describe('providers', () => {
  test('named pools are injected in any module, also when a factory gives their names', async () => {
    @Module({ providers: [Consumer] })
    class Feature {}
    const { app } = await boot({ imports: [Feature, configuredLater] });
    const { byType, unnamed, mail, images } = app.get(Consumer);
    expect(unnamed).toBe(byType);
    const held = new HeldWork();
    for (const pool of [byType, mail])
      void pool.forEach(
        range(9).map(() => ({})),
        held.work,
      );
    expect([byType.active, mail.active]).toEqual([1, 2]);
    await held.endAll();
    expect(await images.run({ value: 4 })).toMatchObject({ doubled: 8 });
  });

  test("two apps share no pool, and need not have each other's names", async () => {
    const apps = [await boot(), await boot()];
    expect(apps[0].app.get(WorkerPool)).not.toBe(apps[1].app.get(WorkerPool));
  });

  @Injectable({ scope: Scope.REQUEST })
  class PerRequest extends Mailer {}

  test.each<[object, any[], string[]]>([
    [
      { pools: { mial: {} }, threadPools: { images: { filename } } },
      [Consumer],
      ['Consumer.constructor', 'no worker pool named "mail"', '"default", "mial"'],
    ],
    [
      { pools: { mail: {}, images: {} } },
      [Consumer],
      ['Consumer.images', 'no thread pool named "images"', 'threadPools'],
    ],
    [{}, [Mailer], ['Mailer.send', 'no worker pool named "mail"']],
    [{}, [PerRequest], ['PerRequest.send', 'no worker pool named "mail"']],
    [{ pool: { concurrency: 0 } }, [], ['TaskLockModule: pool: concurrency is 0']],
    [{ pools: { mail: { concurrency: 4, maxConcurrency: 2 } } }, [], ['pools["mail"]: maxConcurrency is 2']],
    [{ pools: [{ concurrency: 4 }] }, [], ['pools is', 'options by name']],
    [{ pools: { default: {} } }, [], ['Two pools have the name "default"']],
    [{ pools: { x: {} }, threadPools: { x: { filename } } }, [], ['Two pools have the name "x"']],
    [
      { threadPools: { images: { filename: 'nowhere.js' } } },
      [],
      ['threadPools["images"]: filename is "nowhere.js"'],
    ],
  ])('a mistake fails the boot and leaves no connection: %#', async (options, providers, parts) => {
    await expect(boot({ options, providers })).rejects.toMatchObject(refusal('INVALID_OPTION', ...parts));
    expect(store.connections).toBe(0);
  });
});

describe('@Pooled', () => {
  const setUp = { providers: [Mailer], options: { pools: { mail: { concurrency: 2 } } } };

  test('calls on this go to the pool, and keep the lock although nobody awaits them', async () => {
    const { app, locks, manager } = await boot(setUp);
    const mailer = app.get(Mailer);
    const call = mailer.sendAll(['a', 'bad', 'b', 'c']).catch((error) => error.message);
    await clock.advance(1);
    expect(mailer.held.started).toEqual(['a', 'b']);
    expect(await locks.runExclusive('mail', () => {})).toEqual({ ran: false, reason: 'held' });
    await mailer.held.endAll();
    expect(await call).toBe('No such mailbox');
    expect(await manager.history('mail')).toMatchObject([
      { status: 'failed', items: { succeeded: 3, failed: 1 } },
    ]);
  });

  test.each([
    ['above', () => [Pooled(), Cron('* * * * *'), ExclusiveCron('job')]],
    ['below', () => [Cron('* * * * *'), ExclusiveCron('job'), Pooled()]],
  ])('%s the other decorators, each tick still runs once', async (_, decorators) => {
    const active = [];
    const { app } = await boot({
      providers: [jobs(decorators(), () => active.push(app.get(WorkerPool).active))],
    });
    await clock.advance(2 * MINUTE);
    expect(active).toEqual([1, 1]);
  });

  test('outside a run, a failure that nobody awaits is logged, and one that is caught is not', async () => {
    const mailer = (await boot(setUp)).app.get(Mailer);
    await expect(mailer.send('bad')).rejects.toThrow('No such mailbox');
    void mailer.send('bad');
    await settle();
    expect(logs).toEqual(['error: Pooled work that nobody awaited failed: "No such mailbox"']);
  });

  test('with no module it rejects, and works under withoutLock', async () => {
    await expect(new Mailer().send('a')).rejects.toMatchObject(refusal('NOT_WIRED', 'Mailer.send'));
    const mailer = withoutLock(new Mailer());
    await mailer.held.endAll();
    await expect(mailer.sendAll(['a', 'bad'])).rejects.toThrow('No such mailbox');
    expect(mailer.held.started).toEqual(['a']);
  });
});

describe('shutdown and work outside any run', () => {
  test("running and queued work ends before the app's providers do, and later work is refused", async () => {
    const held = new HeldWork();
    let runningAtDestroy;
    const providers = [
      {
        provide: 'database',
        useValue: { onModuleDestroy: () => void (runningAtDestroy = held.running.size) },
      },
    ];
    const { app } = await boot({ providers, options: { pool: { concurrency: 1 } } });
    const pool = app.get(WorkerPool);
    for (const item of range(2)) void pool.run(() => held.work(item));
    const closed = app.close();
    await settle();
    await held.endAll();
    await closed;
    expect([held.started, runningAtDestroy, logs]).toEqual([[0, 1], 0, []]);
    await expect(pool.run(() => {})).rejects.toMatchObject({ code: 'SHUTTING_DOWN' });
  });

  test('after shutdownTimeoutMs the queue is dropped with one line in the log, and threads are ended', async () => {
    const options = {
      shutdownTimeoutMs: 1000,
      pools: { mail: { concurrency: 1 } },
      threadPools: { images: { filename } },
    };
    const { app } = await boot({ providers: [Consumer], options });
    const { mail, images } = app.get(Consumer);
    const held = new HeldWork();
    for (const item of range(4)) void mail.run(() => held.work(item));
    const spinning = images
      .run({ action: 'spin', shared: new Int32Array(new SharedArrayBuffer(8)) })
      .catch((error) => error.code);
    await app.close();
    expect([held.started, await spinning]).toEqual([[0], 'SHUTTING_DOWN']);
    expect(logs).toEqual([
      expect.stringContaining('shutdownTimeoutMs of 1000'),
      expect.stringContaining('still going at shutdown'),
    ]);
  });

  test('a script can close the app as the last step of its work', async () => {
    const { app } = await boot();
    await app
      .get(WorkerPool)
      .run(() => sleep(1))
      .finally(() => app.close());
    expect(logs).toEqual([]);
  });
});

describe('the lock and the items', () => {
  test('when one of 20 slow items fails at once, another app starts only after the last has settled', async () => {
    const [a, b] = [await boot({ options: { pool: { concurrency: 4 } } }), await boot()];
    const held = new HeldWork();
    const { opened, open } = gate();
    const work = (item) => (open(), item === 0 ? Promise.reject(new Error('At once')) : held.work(item));
    const call = a.locks
      .runExclusive('job', () => a.app.get(WorkerPool).forEach(range(20), work))
      .catch((error) => error);
    await opened;
    for (const item of range(20).slice(1)) {
      await settle();
      expect(await b.locks.runExclusive('job', () => {})).toEqual({ ran: false, reason: 'held' });
      await held.end(item);
    }
    expect([await call, held.peak]).toMatchObject([{ succeeded: 19, failed: 1 }, 4]);
    expect(await b.locks.runExclusive('job', () => {})).toMatchObject({ ran: true });
  });

  test('10,000 lazy items, every seventh failing, and then the iterator: all are counted and the key is freed', async () => {
    const { app, locks, manager } = await boot();
    const tried = [];
    let [running, peak] = [0, 0];
    async function* items() {
      yield* range(10_000);
      throw new Error('The cursor broke');
    }
    async function work(item) {
      tried.push(item);
      peak = Math.max(peak, ++running);
      await new Promise(setImmediate);
      running--;
      if (item % 7 === 0) throw 'seventh';
    }
    await expect(locks.runExclusive('job', () => app.get(WorkerPool).forEach(items(), work))).rejects.toThrow(
      'The cursor broke',
    );
    expect([tried, peak]).toEqual([range(10_000), 5]);
    expect(await manager.history('job')).toMatchObject([
      { status: 'failed', items: { succeeded: 8571, failed: 1429 } },
    ]);
    expect(await locks.runExclusive('job', () => {})).toMatchObject({ ran: true });
  });
});
