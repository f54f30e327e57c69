import { setTimeout as sleep } from 'node:timers/promises';
import { type INestApplicationContext, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { type RunRecord, TaskLockModule, TaskManager } from 'nestjs-task-lock';
import type { DataSource } from 'typeorm';
import { TABLE_PREFIX } from '../src/database.js';

/** Long enough for instances that were killed a moment ago to count as gone. */
const FORGET_TIMEOUT_MS = 15_000;

@Module({})
class ObserverModule {}

/** Follows the tasks from outside: `TaskManager` works in a process that has none of their code. */
export class Observer {
  /** By task, the last page of its history that was read. */
  private readonly seen = new Map<string, Set<string>>();

  private constructor(
    private readonly app: INestApplicationContext,
    private readonly tasks: TaskManager,
  ) {}

  static async open(dataSource: DataSource): Promise<Observer> {
    const options = { dataSource, tablePrefix: TABLE_PREFIX, instanceId: 'launcher', enabled: false };
    const app = await NestFactory.createApplicationContext(
      { module: ObserverModule, imports: [TaskLockModule.forRoot(options)] },
      { logger: false, abortOnError: false },
    );
    return new Observer(app, app.get(TaskManager));
  }

  /** Otherwise the daily mail would catch up on every tick since the sample last ran on this database. */
  async forgetEarlierTasks(): Promise<void> {
    const deadline = performance.now() + FORGET_TIMEOUT_MS;
    while (await this.isInUse()) {
      if (performance.now() > deadline) {
        throw new Error('The sample is already running on this database. Stop it, or use another database.');
      }
      await sleep(200);
    }
    for (const { key, running } of await this.tasks.list()) {
      // Shards that were left waiting keep their key held.
      if (running) await this.tasks.cancel(key);
      await this.tasks.remove(key);
    }
  }

  /** The task's records that are new, or have changed, since the last call. Oldest first. */
  async news(key: string): Promise<RunRecord[]> {
    const page = (await this.tasks.history(key, { limit: 20 })).reverse();
    const versionOf = ({ id, status, count }: RunRecord): string => `${id} ${status} ${count}`;
    const before = this.seen.get(key);
    this.seen.set(key, new Set(page.map(versionOf)));
    return page.filter((record) => !before?.has(versionOf(record)));
  }

  async trigger(key: string): Promise<void> {
    await this.tasks.trigger(key);
  }

  shards(whole: RunRecord): Promise<RunRecord[]> {
    return this.tasks.getShards(whole.id);
  }

  close(): Promise<void> {
    return this.app.close();
  }

  private async isInUse(): Promise<boolean> {
    const { problems } = await this.tasks.health();
    const abandoned = problems.filter(({ code }) => code === 'NO_INSTANCE').map(({ key }) => key);
    // Stored tasks belong to no instance, so only the declared ones tell whether any is up.
    return (await this.tasks.list()).some(
      ({ key, kind, running }) =>
        (running?.shards ? running.shards.running : running) ||
        (kind === 'declared' && !abandoned.includes(key)),
    );
  }
}
