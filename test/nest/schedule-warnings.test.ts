import { describe, expect, test } from '@jest/globals';
import { Cron, Interval, SchedulerRegistry, Timeout } from '@nestjs/schedule';
import { CronTime } from 'cron';
import { CronTask, ExclusiveCron } from 'nestjs-task-lock';
import { boot, clock, jobs, logs, MINUTE, refusal } from './app.js';

const AWS_NOON = '0 12 * * ? *';
const ours = () => ExclusiveCron('job');
const bootWith = (...decorators) => boot({ providers: [jobs(decorators)] });

/** Copies no metadata. */
const wrapper: MethodDecorator = (_target, _property, descriptor: PropertyDescriptor) => {
  const method = descriptor.value;
  descriptor.value = function (...args) {
    return method.apply(this, args);
  };
};

describe('a doubtful expression', () => {
  test('fails the boot', async () => {
    await expect(bootWith(Cron(AWS_NOON), ours())).rejects.toMatchObject(refusal('INVALID_SCHEDULE', 'AWS'));
  });

  test('is refused by register', async () => {
    const { manager } = await boot();
    await expect(manager.register('job', () => {}, { cron: '0 0 12 ? * 2-6' })).rejects.toMatchObject(
      refusal('INVALID_SCHEDULE', 'Quartz'),
    );
  });

  test('is refused by reschedule, the preview and setTime', async () => {
    const { manager, app } = await bootWith(Cron('@daily'), ours());
    const refused = refusal('INVALID_SCHEDULE', 'AWS');
    await expect(manager.reschedule('job', { cron: AWS_NOON })).rejects.toMatchObject(refused);
    expect(() => manager.previewSchedule({ cron: AWS_NOON })).toThrow(/AWS/);
    const time = Object.assign(new CronTime('@daily'), { source: AWS_NOON });
    expect(() => app.get(SchedulerRegistry).getCronJob('job').setTime(time)).toThrow(/AWS/);
  });
});

describe('a timer that has no effect', () => {
  test.each([
    ['@Cron("0 6 * * *")', '@Cron("0 5 * * *")', [Cron('0 5 * * *'), ours(), Cron('0 6 * * *')]],
    ['@Cron("0 6 * * *")', '@Cron("0 5 * * *")', [Cron('0 5 * * *'), wrapper, Cron('0 6 * * *'), ours()]],
    ['@Interval(5000)', '@Timeout(1000000)', [Timeout(1e6), Interval(5000), ours()]],
    ['@Interval(5000)', '@Timeout(1000000)', [ours(), Timeout(1e6), Interval(5000)]],
    ['@Timeout(1000000)', '@Interval(5000)', [Timeout(1e6), ours(), Interval(5000)]],
    ['@Timeout(1000000)', '@Cron("0 5 * * *")', [Cron('0 5 * * *'), Timeout(1e6), ours()]],
    ['@Interval(5000)', '@Cron("0 5 * * *")', [Cron('0 5 * * *'), Interval(5000), ours()]],
  ])('%s is named beside %s (%#)', async (dropped, inForce, decorators) => {
    await bootWith(...decorators);
    expect(logs).toEqual([expect.stringContaining(`Jobs.run: ${dropped} has no effect`)]);
    expect(logs[0]).toContain(inForce);
  });

  test('is named when a wrapper hides it from Nest', async () => {
    await bootWith(wrapper, Timeout(1e6), ours());
    expect(logs).toEqual([expect.stringMatching(/@Timeout\(1000000\) has no effect.*metadata/)]);
  });

  test('is named in a CronTask', async () => {
    class Report extends CronTask<number> {
      constructor() {
        super('report');
      }
      findTaskList = () => [];
      doOneTask() {}
      @Timeout(1e6) @Interval(5000) async tick() {}
    }
    await boot({ providers: [Report] });
    expect(logs).toEqual([expect.stringContaining('@Interval(5000) has no effect')]);
  });

  test('is not one that a subclass has replaced', async () => {
    class Child extends jobs([ours(), Cron('0 5 * * *')]) {
      @Cron('0 6 * * *') override async run() {
        return super.run();
      }
    }
    const { manager } = await boot({ providers: [Child] });
    expect([(await manager.get('job')).schedule.cron, logs]).toEqual(['0 6 * * *', []]);
  });

  test('is not one that a subclass inherits from above a wrapper', async () => {
    class Child extends jobs([Cron('0 5 * * *'), wrapper, ours()]) {
      override async run() {
        return super.run();
      }
    }
    const { manager } = await boot({ providers: [Child] });
    expect([(await manager.get('job')).schedule?.cron, logs]).toEqual(['0 5 * * *', []]);
  });
});

describe('a schedule is shown as it was typed', () => {
  const typed = { cron: '@weekdays', timeZone: 'Asia/Kolkata' };

  test('in the code, and in an override that keeps the zone', async () => {
    const { manager } = await bootWith(Cron(typed.cron, { timeZone: typed.timeZone }), ours());
    await manager.reschedule('job', { cron: '*/90 * * * * *' });
    const { schedule, declaredSchedule } = await manager.get('job');
    expect([schedule, declaredSchedule]).toEqual([{ ...typed, cron: '*/90 * * * * *' }, typed]);
    await manager.resetSchedule('job');
    expect((await manager.get('job')).schedule).toEqual(typed);
  });

  test('in setTime', async () => {
    const { manager, app } = await bootWith(Cron('@daily'), ours());
    app.get(SchedulerRegistry).getCronJob('job').setTime(new CronTime('@minutely', 'UTC+8'));
    await clock.advance(MINUTE);
    expect([(await manager.get('job')).schedule, logs]).toEqual([
      { cron: '@minutely', timeZone: 'UTC+8' },
      [],
    ]);
  });

  test('and either spelling of a zone is the same schedule', async () => {
    await bootWith(ExclusiveCron('job', { cron: '@daily', timeZone: 'Europe/Kiev' }));
    const { manager } = await bootWith(
      Cron('@daily', { timeZone: 'Europe/Kyiv' }),
      ExclusiveCron('job', { timeZone: 'Europe/Kiev' } as any),
    );
    expect([(await manager.get('job')).schedule.timeZone, logs]).toEqual(['Europe/Kyiv', []]);
  });
});
