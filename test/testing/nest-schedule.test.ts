import { expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Cron, Interval, ScheduleModule } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { CronTask, currentRun, ExclusiveCron, TaskLockModule } from 'nestjs-task-lock';
import { ManualClock, MemoryTaskStore, TASK_LOCK_CLOCK } from 'nestjs-task-lock/testing';

it('counts a week of @Cron, @Interval and CronTask runs on two apps', async () => {
  const counts: Record<string, number> = {};
  const count = () => void (counts[currentRun().key] = (counts[currentRun().key] ?? 0) + 1);

  @Injectable()
  class Jobs {
    @Cron('0 0 5 * * *', { timeZone: 'Asia/Shanghai' })
    @ExclusiveCron('daily')
    async daily() {
      count();
    }

    @ExclusiveCron('hourly')
    @Interval(3_600_000)
    async hourly() {
      count();
    }
  }

  @Injectable()
  class Everywhere extends CronTask<number> {
    constructor() {
      super('everywhere', { cron: '0 12 * * *', timeZone: 'UTC', exclusive: false });
    }
    protected findTaskList = () => [1];
    protected doOneTask = count;
  }

  const clock = new ManualClock('2030-01-01T00:00:00Z');
  const store = new MemoryTaskStore();
  const boot = async () => {
    const imports = [ScheduleModule.forRoot(), TaskLockModule.forRoot({ store })];
    const builder = Test.createTestingModule({ imports, providers: [Jobs, Everywhere] });
    return (await builder.overrideProvider(TASK_LOCK_CLOCK).useValue(clock).compile()).init();
  };
  const apps = [await boot(), await boot()];
  try {
    await clock.advance(7 * 86_400_000);
  } finally {
    await Promise.all(apps.map((app) => app.close()));
  }
  expect(counts).toEqual({ daily: 7, hourly: 168, everywhere: 14 });
});
