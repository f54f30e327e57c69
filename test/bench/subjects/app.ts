// A Nest app that uses only the package's public API, with the default options.
import 'reflect-metadata';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { TypeOrmModule } from '@nestjs/typeorm';
import { Redis } from 'ioredis';
import { currentRun, ExclusiveCron, TaskLockModule, TaskLockService, TaskManager } from 'nestjs-task-lock';
import { RedisTaskStore } from 'nestjs-task-lock/redis';
import { DataSource } from 'typeorm';
import {
  config,
  heapMiB,
  lockCommands,
  preciseNow,
  serve,
  timeEach,
  watchEventLoop,
} from '../harness/serve.mjs';
import { range } from '../harness/stats.mjs';
import { heldRunCommands } from './held-runs.js';
import { declaringCommands } from './declared-later.js';
import { longJobCommands } from './long-jobs.js';
import { signUpCommands } from './signups.js';
import { emptyHandler, storedCommands } from './stored-tasks.js';

const METHODS_PER_PROVIDER = 10;

/** It answers `longestBlock` with `watchBlocks`, and `storeErrors` with `watchErrors`. With `hasHandler` it runs stored tasks. */
const { store, tasks = {}, watchBlocks, watchErrors, hasHandler, pollMs, isQuiet = watchBlocks } = config;
/** `kind` is 'decorated' or 'registered'. Only registered tasks can have `everyMs`. The default is never due. A job takes `jobMs`. */
const { count = 0, prefix = 'task', kind = 'registered', schedule = { cron: '0 0 29 2 *' }, jobMs } = tasks;
const keys = range(count).map((index) => `${prefix}-${index}`);

/** By tick, how many jobs started here, and how long after it the last one did. */
const ticks: Record<number, { started: number; lastDelayMs: number }> = {};

async function job() {
  const [now, tick] = [preciseNow(), currentRun().scheduledAt.getTime()];
  ticks[tick] = { started: (ticks[tick]?.started ?? 0) + 1, lastDelayMs: now - tick };
  if (jobMs) await sleep(jobMs);
}

function decoratedProviders() {
  return range(Math.ceil(count / METHODS_PER_PROVIDER)).map((index) => {
    class Jobs {}
    for (const key of keys.slice(index * METHODS_PER_PROVIDER, (index + 1) * METHODS_PER_PROVIDER)) {
      const method = { value: () => job(), configurable: true, writable: true };
      const decorators = [Cron(schedule.cron), ExclusiveCron(key)] as MethodDecorator[];
      Object.defineProperty(Jobs.prototype, key, Reflect.decorate(decorators, Jobs.prototype, key, method));
    }
    return Jobs;
  });
}

class Registrar {
  constructor(@Inject(TaskManager) private readonly manager: TaskManager) {}

  async onModuleInit() {
    await Promise.all(keys.map((key) => this.manager.register(key, job, schedule)));
  }
}

const redis = store.name === 'redis' ? new Redis(store.url) : undefined;
// TypeORM loads its driver during the boot. That is no part of what grows with the tasks.
if (store.name === 'mysql') await import('mysql2');
if (store.name === 'postgres') await import('pg');

if (config.waitsToBoot) {
  process.send({});
  await once(process, 'message');
}

const heapBefore = heapMiB();
const bootStartedAt = performance.now();

@Module({
  imports: [
    ...(redis ? [] : [TypeOrmModule.forRoot(store.options)]),
    ScheduleModule.forRoot(),
    TaskLockModule.forRoot({ store: redis && new RedisTaskStore(redis), pollMs }),
  ],
  providers: [
    ...(kind === 'decorated' ? decoratedProviders() : [Registrar]),
    ...(hasHandler ? [emptyHandler()] : []),
  ],
})
class AppModule {}

// Some measures put tasks in trouble on purpose, and each of those would warn.
const app = await NestFactory.createApplicationContext(AppModule, {
  logger: isQuiet ? ['error'] : ['warn', 'error'],
});
const bootMs = performance.now() - bootStartedAt;
if (config.hasShutdownHooks) app.enableShutdownHooks();
const longestBlock = watchBlocks ? watchEventLoop() : undefined;
const [locks, manager] = [app.get(TaskLockService), app.get(TaskManager)];

const storeErrors: string[] = [];
if (watchErrors)
  manager.events.subscribe((event) => event.type === 'store-error' && storeErrors.push(event.error.message));

async function takeAndRelease(key: string) {
  const { ran } = await locks.runExclusive(key, () => {});
  if (!ran) throw new Error(`${key} was not free`);
}

serve({
  ...lockCommands(takeAndRelease),
  ...storedCommands(manager),
  ...signUpCommands(manager, () => app.get(DataSource)),
  ...declaringCommands(manager),
  ...heldRunCommands(locks),
  ...longJobCommands(manager),
  manage: (method, ...args) => manager[method](...args),
  boot: () => ({ ms: bootMs, heapMiB: heapMiB() - heapBefore }),
  ticks: () => ticks,
  cpuUsage: () => process.cpuUsage(),
  async reschedule(to) {
    await Promise.all(keys.map((key) => manager.reschedule(key, to)));
  },
  /** Times a method of `TaskManager` that gives a list of this length. */
  read: ({ method, args, length, times }) =>
    timeEach(times, async () => {
      for (let done = 0; done < times; done++) {
        const found = await manager[method](...args);
        if (found.length !== length) throw new Error(`${method} gave ${found.length} entries, not ${length}`);
      }
    }),
  longestBlock,
  health: () => manager.health(),
  timeHealth: (times: number) =>
    timeEach(times, async () => {
      for (let done = 0; done < times; done++) {
        const [problem] = (await manager.health()).problems;
        if (problem) throw new Error(`health() said: ${problem.message}`);
      }
    }),
  storeErrors: () => storeErrors,
  async close() {
    await app.close();
    await redis?.quit();
  },
});
