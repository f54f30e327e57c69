// A Nest app that serves the dashboard. It does not poll, so its CPU time is that of the requests.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { TypeOrmModule } from '@nestjs/typeorm';
import { Redis } from 'ioredis';
import { TaskLockModule, TaskManager } from 'nestjs-task-lock';
import { TaskLockDashboardModule } from 'nestjs-task-lock/dashboard';
import { RedisTaskStore } from 'nestjs-task-lock/redis';
import { config, serve, watchEventLoop } from '../harness/serve.mjs';
import { range } from '../harness/stats.mjs';
import { emptyHandler } from './stored-tasks.js';

const { store, watchBlocks } = config;
const redis = store.name === 'redis' ? new Redis(store.url) : undefined;

@Module({
  imports: [
    ...(redis ? [] : [TypeOrmModule.forRoot(store.options)]),
    TaskLockModule.forRoot({ store: redis && new RedisTaskStore(redis), pollMs: 60_000 }),
    TaskLockDashboardModule.forRoot({ unprotected: true }),
  ],
  providers: [emptyHandler()],
})
class AppModule {}

const app = await NestFactory.create(AppModule, new ExpressAdapter(), {
  logger: ['error'],
  forceCloseConnections: true,
});
await app.listen(0, '127.0.0.1');
const manager = app.get(TaskManager);
for (const index of range(10)) await manager.register(`declared-${index}`, () => {}, { cron: '0 0 29 2 *' });

serve({
  url: async () => `${await app.getUrl()}/tasks`,
  cpuMs() {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
  },
  longestBlock: watchBlocks ? watchEventLoop() : undefined,
  /** Gives the id of a run that logged that many lines, and how many of them are kept. */
  async runWithLog(count: number) {
    const key = `talker-${count}`;
    await manager.register(key, (run) => range(count).forEach((index) => run.log(`Sent invoice ${index}`)));
    const { id } = await manager.triggerAndWait(key);
    return { id, kept: (await manager.getRunLog(id)).lines.length };
  },
  async close() {
    await app.close();
    await redis?.quit();
  },
});
