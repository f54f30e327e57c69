import type { AddressInfo } from 'node:net';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ScheduleModule } from '@nestjs/schedule';
import { TypeOrmModule } from '@nestjs/typeorm';
import { TaskLockModule, type TaskLockOptions } from 'nestjs-task-lock';
import { TaskLockDashboardModule } from 'nestjs-task-lock/dashboard';
import { ItemsTask, Threads } from './items.task.js';
import { ReportService } from './report.service.js';
import { report, settings } from './settings.js';

async function lockOptions(): Promise<TaskLockOptions> {
  const { redis, worker } = settings;
  return {
    store: redis && (await (await import(`./${redis.client}.peer.js`)).openStore(redis.url, redis.prefix)),
    pollMs: 200,
    pools: { items: { concurrency: 2 } },
    threadPools: worker ? { squares: { filename: worker, maxThreads: 1 } } : {},
  };
}

// Deeper in the graph than the library's module, and imported before it.
@Module({ providers: [ReportService, ItemsTask, ...(settings.worker ? [Threads] : [])] })
class JobsModule {}

@Module({
  imports: [
    JobsModule,
    TypeOrmModule.forRoot(settings.database),
    ScheduleModule.forRoot(),
    TaskLockModule.forRootAsync({ useFactory: lockOptions }),
    TaskLockDashboardModule.forRoot({ basicAuth: { username: 'admin', password: 'secret' } }),
  ],
})
class AppModule {}

async function bootstrap(): Promise<void> {
  const app = await NestFactory.create(AppModule, { logger: ['error', 'warn'] });
  app.enableShutdownHooks();
  await app.listen(0, '127.0.0.1');
  report('listening', { port: (app.getHttpServer().address() as AddressInfo).port });
}

process.on('disconnect', () => process.exit(1));
void bootstrap();
