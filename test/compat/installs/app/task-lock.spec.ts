import { Injectable } from '@nestjs/common';
import { Cron, ScheduleModule } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { currentRun, ExclusiveCron, TaskLockModule } from 'nestjs-task-lock';
import { TaskLockDashboardModule } from 'nestjs-task-lock/dashboard';
import { RedisTaskStore } from 'nestjs-task-lock/redis';
import {
  ManualClock,
  MemoryTaskStore,
  TASK_LOCK_CLOCK,
  TASK_LOCK_STORE,
  withoutLock,
} from 'nestjs-task-lock/testing';

@Injectable()
class Digest {
  readonly keys: string[] = [];

  @Cron('0 0 5 * * *', { timeZone: 'UTC' })
  @ExclusiveCron('digest', 60_000)
  async send(): Promise<void> {
    this.keys.push(currentRun().key);
  }
}

describe('the testing kit', () => {
  it('runs a daily job seven times in a week, over two apps', async () => {
    const clock = new ManualClock('2030-01-01T00:00:00Z');
    const store = new MemoryTaskStore();
    const boot = async () => {
      const imports = [ScheduleModule.forRoot(), TaskLockModule.forRoot()];
      const app = await Test.createTestingModule({ imports, providers: [Digest] })
        .overrideProvider(TASK_LOCK_STORE)
        .useValue(store)
        .overrideProvider(TASK_LOCK_CLOCK)
        .useValue(clock)
        .compile();
      return app.init();
    };
    const apps = [await boot(), await boot()];

    await clock.advance(7 * 24 * 3_600_000);

    const runs = apps.flatMap((app) => app.get(Digest).keys);
    await Promise.all(apps.map((app) => app.close()));
    expect(runs).toHaveLength(7);
  }, 60_000);

  it('calls a job with no module', async () => {
    const digest = new Digest();
    await withoutLock(digest).send();
    expect(digest.keys).toEqual(['digest']);
  });
});

it('loads the other entry points', () => {
  expect([typeof RedisTaskStore, typeof TaskLockDashboardModule]).toEqual(['function', 'function']);
});
