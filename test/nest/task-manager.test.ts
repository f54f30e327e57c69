import { Inject } from '@nestjs/common';
import { Cron } from '@nestjs/schedule';
import { currentRun, ExclusiveCron, TaskManager, type TaskRun } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, logs, MINUTE, refusal, START, store } from './app.js';

let runs: TaskRun[];
beforeEach(() => void (runs = []));
const noteRun = () => void runs.push(currentRun());
const minutes = () => runs.map((run) => (run.scheduledAt.getTime() - START) / MINUTE);

/** One app that has the task, and the manager of one that does not. */
async function cluster(options: object = { everyMs: MINUTE }, body: () => unknown = noteRun) {
  const worker = await boot({ providers: [jobs([ExclusiveCron('job', options)], body)] });
  return { worker, manager: (await boot()).manager };
}

describe("from an instance without the task's code", () => {
  test('list, get, history and getRun show it', async () => {
    const { manager } = await cluster({ everyMs: MINUTE, description: 'Sends mail' });
    await clock.advance(3 * MINUTE);
    expect(await manager.list()).toMatchObject([
      {
        key: 'job',
        description: 'Sends mail',
        nextRunAt: new Date(START + 4 * MINUTE),
        lastRun: { id: runs[2].id },
      },
    ]);
    expect(await manager.get('other')).toBeUndefined();
    const page = await manager.history('job', { limit: 2 });
    const rest = await manager.history('job', { before: page[1].id });
    expect([...page, ...rest].map(({ id }) => id)).toEqual(runs.map(({ id }) => id).reverse());
    expect(await manager.getRun(runs[0].id)).toEqual(rest[0]);
  });

  test('pause skips ticks until resume, but not a trigger', async () => {
    const { manager } = await cluster();
    await manager.pause('job');
    const { id } = await manager.trigger('job', {
      input: { to: 'ann' },
      scheduledAt: new Date(START - HOUR),
    });
    await clock.advance(2.5 * MINUTE);
    await manager.resume('job');
    await clock.advance(MINUTE);
    expect(minutes()).toEqual([-60, 3]);
    expect(runs[0]).toMatchObject({ id, input: { to: 'ann' } });
    expect((await manager.history('job'))[1]).toMatchObject({
      status: 'skipped',
      reason: 'paused',
      count: 2,
    });
    expect(logs).toEqual([]);
  });

  test('cancel aborts the run, and says whether there was one', async () => {
    const untilAborted = () =>
      new Promise((resolve) => currentRun().signal.addEventListener('abort', resolve));
    const { manager } = await cluster({ everyMs: HOUR, retries: 3 }, untilAborted);
    expect(await manager.cancel('job')).toBe(false);
    await clock.advance(HOUR);
    expect(await manager.cancel('job')).toBe(true);
    await clock.advance(MINUTE);
    expect(await manager.history('job')).toMatchObject([{ status: 'cancelled' }]);
  });

  test('reschedule overrides the code until resetSchedule', async () => {
    const { manager } = await cluster();
    await manager.reschedule('job', { cron: '*/2 * * * *' });
    await clock.advance(4 * MINUTE);
    await manager.resetSchedule('job');
    await clock.advance(MINUTE);
    expect(minutes()).toEqual([2, 4, 5]);
  });

  test('health reports a task that no instance has, until it is removed', async () => {
    const { worker, manager } = await cluster();
    expect(await manager.health()).toEqual({ ok: true, problems: [] });
    await worker.app.close();
    expect(await manager.health()).toMatchObject({
      ok: false,
      problems: [{ code: 'NO_INSTANCE', key: 'job' }],
    });
    await manager.remove('job');
    expect([await manager.list(), (await manager.health()).ok]).toEqual([[], true]);
    store.down = true;
    expect(await manager.health()).toMatchObject({ ok: false, problems: [{ code: 'STORE_UNAVAILABLE' }] });
  });
});

describe('register', () => {
  test('adds a task at run time, replaces it, and unregister ends it', async () => {
    const { manager } = await boot();
    await manager.register('job', () => {}, { everyMs: HOUR });
    await manager.register('job', noteRun, { everyMs: MINUTE });
    await clock.advance(2 * MINUTE);
    await manager.unregister('job');
    await clock.advance(MINUTE);
    expect(minutes()).toEqual([1, 2]);
  });

  test('obeys the tasks option and enabled: false', async () => {
    const off = await boot({ options: { enabled: false } });
    await off.manager.register('off', noteRun, { everyMs: MINUTE });
    const { manager } = await boot({ options: { tasks: { job: { everyMs: HOUR } } } });
    await manager.register('job', noteRun, { cron: '@daily' });
    expect(await manager.list()).toMatchObject([{ key: 'job', schedule: { everyMs: HOUR } }]);
  });

  test('with bad options leaves the task as it was', async () => {
    const { manager } = await boot();
    await manager.register('job', noteRun, { everyMs: MINUTE });
    const again = manager.register('job', () => {}, { cron: 'hourly' });
    await expect(again).rejects.toMatchObject(refusal('INVALID_SCHEDULE', '"job"', '"hourly"'));
    await clock.advance(MINUTE);
    expect(minutes()).toEqual([1]);
  });
});

test('a task that is new can be steered from onModuleInit, and starts only when the app is up', async () => {
  class Setup {
    constructor(@Inject(TaskManager) readonly manager: TaskManager) {}
    async onModuleInit() {
      await this.manager.register('warm-up', noteRun);
      await this.manager.trigger('warm-up');
      await this.manager.reschedule('job', { everyMs: MINUTE });
      await clock.advance(5000);
      expect(runs).toEqual([]);
    }
  }
  await boot({ providers: [Setup, jobs([Cron('@daily'), ExclusiveCron('job')], noteRun)] });
  await clock.advance(MINUTE);
  expect(runs.map(({ key }) => key)).toEqual(['warm-up', 'job']);
});

test('previewSchedule gives the next ticks, and throws what reschedule would refuse', async () => {
  const { manager } = await boot();
  expect(manager.previewSchedule({ everyMs: HOUR }, 2)).toEqual([
    new Date(START + HOUR),
    new Date(START + 2 * HOUR),
  ]);
  expect(() => manager.previewSchedule({ cron: '0 0 30 2 *' })).toThrow(/never fires/);
  expect(() => manager.previewSchedule({ everyMs: HOUR }, 101)).toThrow(/from 1 to 100/);
});

test.each<[string, unknown[], string]>([
  ...['pause', 'resume', 'cancel', 'trigger', 'history', 'resetSchedule', 'remove'].map(
    (method): [string, unknown[], string] => [method, ['other'], 'UNKNOWN_TASK'],
  ),
  ['get', [7], 'INVALID_KEY'],
  ['unregister', [''], 'INVALID_KEY'],
  ['register', ['job', undefined], 'INVALID_OPTION'],
  ['register', ['job', () => {}, { whenHeld: 'skip' }], 'INVALID_OPTION'],
  ['history', ['job', { limit: 1001 }], 'INVALID_OPTION'],
  ['trigger', ['job', { input: 'x'.repeat(64 * 1024) }], 'INPUT_TOO_LARGE'],
  ['trigger', ['job', { to: 'ann' }], 'INVALID_OPTION'],
  ['reschedule', ['job', { cron: '* * * * *', timeZone: 'CST' }], 'INVALID_SCHEDULE'],
])('%s rejects bad input (case %#), and the schedule goes on', async (method, args, code) => {
  const { worker } = await cluster();
  await expect(worker.manager[method](...args)).rejects.toMatchObject({ code });
  await clock.advance(MINUTE);
  expect(minutes()).toEqual([1]);
});
