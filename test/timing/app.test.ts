// `startAt`, `endAt` and `jitterMs` as an app gives them.
import { expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Cron, SchedulerRegistry } from '@nestjs/schedule';
import { CronTask, currentRun, ExclusiveCron } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, MINUTE, refusal, START } from '../nest/app.js';
import { at, DAY, runs, worker } from '../stored/workers.js';

const BOUNDS = { startAt: at(2 * MINUTE), endAt: '2030-01-01T09:04:00+09:00' };

test('a decorator, a CronTask, register and the module each take them', async () => {
  const ticks: Record<string, number[]> = {};
  const delays = new Set<string>();
  const note = () => {
    const { key, scheduledAt } = currentRun();
    (ticks[key] ??= []).push((+scheduledAt - START) / MINUTE);
    delays.add(`${key} ${Math.floor((clock.now() - +scheduledAt) / 1000)}`);
  };
  const timing = { ...BOUNDS, jitterMs: 3 * MINUTE };
  @Injectable()
  class Task extends CronTask {
    constructor() {
      super('class', { everyMs: MINUTE, ...timing });
    }
    async run() {
      note();
    }
  }
  const { app, manager } = await boot({
    options: { tasks: { module: timing } },
    providers: [
      Task,
      jobs([Cron('* * * * *'), ExclusiveCron('decorator', timing)], note),
      jobs([ExclusiveCron('module', { everyMs: MINUTE })], note),
    ],
  });
  await manager.register('registered', note, { everyMs: MINUTE, ...timing });
  const [job] = app.get(SchedulerRegistry).getCronJobs().values();
  expect(job.nextDates(5).map((date) => (date.toMillis() - START) / MINUTE)).toEqual([2, 3, 4]);

  await clock.advance(10 * MINUTE);
  const each = [2, 3, 4];
  expect(ticks).toEqual({ class: each, decorator: each, module: each, registered: each });
  expect(delays.size).toBe(4);
  expect(await manager.health()).toEqual({ ok: true, problems: [] });
  expect(await manager.list()).toMatchObject(Array(4).fill({ ended: true, endAt: at(4 * MINUTE) }));
});

test('tenants with one schedule are spread over jitterMs, and start when get() says', async () => {
  const { manager } = await worker({ maxPerInstance: 100 });
  const keys = Array.from({ length: 60 }, (_, id) => `sync:${id}`);
  const definition = { handler: 'report', everyMs: HOUR, startAt: at(MINUTE), jitterMs: 6 * MINUTE };
  await Promise.all(keys.map((key) => manager.schedule(key, definition)));
  const planned = new Map((await manager.list()).map(({ key, nextRunAt }) => [key, +nextRunAt - START]));

  await clock.advance(8 * MINUTE);
  expect(runs.map(({ scheduledAt }) => scheduledAt)).toEqual(keys.map(() => at(MINUTE)));
  expect(
    runs.filter(({ key, after }) => after < planned.get(key) || after > planned.get(key) + 1000),
  ).toEqual([]);
  expect(new Set(runs.map(({ after }) => Math.floor(after / MINUTE)))).toEqual(new Set([1, 2, 3, 4, 5, 6]));
});

test('a stored task can be passed back as get() gives it, and is gone keepDays after its end', async () => {
  const { manager } = await worker({}, undefined, { options: { history: { keepDays: HOUR / DAY } } });
  const startAt = at(2 * MINUTE);
  const scheduled = manager.schedule('trial', { handler: 'report', everyMs: MINUTE, ...BOUNDS, startAt });
  startAt.setTime(0);
  await scheduled;
  const { handler, declaredSchedule, options } = await manager.get('trial');
  const again = () => manager.schedule('trial', { handler, ...declaredSchedule, ...options });
  expect(await again()).toBe('unchanged');

  await clock.advance(10 * MINUTE);
  expect([runs.length, await again()]).toEqual([3, 'finished']);
  await clock.advance(HOUR);
  expect(await manager.get('trial')).toBeUndefined();
  expect(await again()).toBe('created');
  await clock.advance(2 * MINUTE);
  expect(runs).toHaveLength(3);
});

test('previewSchedule goes by the bounds', async () => {
  const { manager } = await boot();
  const bounds = { startAt: at(7), endAt: at(HOUR + 7) };
  expect(manager.previewSchedule({ everyMs: HOUR, ...bounds })).toEqual([at(7), at(HOUR + 7)]);
});

test.each<[object, string, ...string[]]>([
  [
    { everyMs: HOUR, startAt: at(2), endAt: at(1) },
    'INVALID_SCHEDULE',
    'endAt is 2030',
    'before the startAt',
  ],
  [{ everyMs: HOUR, startAt: '2030-01-01 09:00' }, 'INVALID_OPTION', 'startAt is', 'a zone'],
  [{ everyMs: HOUR, endAt: new Date(NaN) }, 'INVALID_OPTION', 'endAt is'],
  [{ everyMs: HOUR, jitterMs: -1 }, 'INVALID_OPTION', 'jitterMs is -1'],
  [{ endAt: at(1) }, 'INVALID_SCHEDULE', 'endAt bounds the ticks of cron or everyMs'],
])('%j is refused with its cause, and changes nothing', async (options, code, ...words) => {
  const { manager } = await worker();
  await manager.schedule('stored', { handler: 'report', everyMs: MINUTE });
  const before = await manager.list();
  const refused = refusal(code, ...words);
  await expect(manager.schedule('stored', { handler: 'report', ...options })).rejects.toMatchObject(refused);
  await expect(manager.register('declared', () => {}, options)).rejects.toMatchObject(refused);
  expect(await manager.list()).toEqual(before);
});

test('what could not work beside at or follows is refused', async () => {
  const { manager } = await worker();
  const noTicks = refusal('INVALID_SCHEDULE', 'startAt bounds the ticks of cron or everyMs');
  const follower = (options: object) => manager.register('b', () => {}, { follows: 'a', ...options });
  await expect(manager.schedule('a', { handler: 'report', at: at(1), ...BOUNDS })).rejects.toMatchObject(
    noTicks,
  );
  await expect(follower(BOUNDS)).rejects.toMatchObject(noTicks);
  await expect(follower({ jitterMs: 1, catchUp: 'latest' })).rejects.toMatchObject(
    refusal('INVALID_OPTION', "jitterMs needs catchUp: 'all'"),
  );
});
