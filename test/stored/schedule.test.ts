import { ExclusiveCron } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, logs, MINUTE, refusal } from '../nest/app.js';
import { at, DAY, fail, runs, worker } from './workers.js';

const hourly = { handler: 'report', everyMs: HOUR };
const hours = () => runs.map(({ after }) => after / HOUR);

describe('a stored task', () => {
  test('made by an instance that is gone runs once per tick on those that have its handler', async () => {
    const maker = await boot({ options: { enabled: false } });
    const tokyo = { handler: 'report', cron: '0 8 * * *', timeZone: 'Asia/Tokyo' };
    expect(await maker.manager.schedule('report:42', { ...tokyo, input: { id: 42, since: at(0) } })).toBe(
      'created',
    );
    await maker.app.close();
    const [{ manager }] = [await worker(), await worker()];
    await clock.advance(3 * DAY);
    expect(hours()).toEqual([23, 47, 71]);
    expect(runs[0].input).toEqual({ id: 42, since: '2030-01-01T00:00:00.000Z' });
    expect(await manager.get('report:42')).toMatchObject({
      kind: 'stored',
      handler: 'report',
      schedule: { cron: '0 8 * * *', timeZone: 'Asia/Tokyo' },
      input: { id: 42 },
    });
    expect((await manager.list())[0]).not.toHaveProperty('input');
    expect(logs).toEqual([]);
  });

  test('reads its cron in UTC, whatever the host has', async () => {
    const { manager } = await worker();
    await manager.schedule('a', { handler: 'report', cron: '0 8 * * *' });
    expect((await manager.get('a')).schedule).toEqual({ cron: '0 8 * * *', timeZone: 'UTC' });
  });

  test.each([{ enabled: false }, {}])(
    'is left to others by an instance that is switched off (%j)',
    async (options) => {
      const { manager } = await worker(options, undefined, { options: { enabled: 'enabled' in options } });
      await manager.schedule('a', hourly);
      await clock.advance(2 * HOUR);
      expect(runs).toEqual([]);
      expect((await manager.health()).problems).toMatchObject([{ code: 'NO_INSTANCE', handler: 'report' }]);
    },
  );

  test('gives a trigger its stored input, unless the trigger has one', async () => {
    const { manager } = await worker();
    await manager.schedule('a', { handler: 'report', input: 'stored' });
    for (const input of [undefined, 'given', null]) {
      await manager.trigger('a', { input });
      await clock.advance(0);
    }
    expect(runs.map(({ input }) => input)).toEqual(['stored', 'given', null]);
  });

  test('with enabled: false runs only when triggered', async () => {
    const { manager } = await worker();
    await manager.schedule('a', { ...hourly, enabled: false });
    await clock.advance(2.5 * HOUR);
    await manager.trigger('a');
    await manager.schedule('a', hourly);
    await clock.advance(HOUR);
    expect(hours()).toEqual([2.5, 3]);
  });
});

describe("the handler's options", () => {
  test('hold where the task has none, and those of a deploy apply from the next claim', async () => {
    const first = await worker({ retries: 1, retryDelayMs: MINUTE }, fail);
    await first.manager.schedule('inherits', hourly);
    await first.manager.schedule('own', { ...hourly, retries: 0 });
    await clock.advance(1.5 * HOUR);
    await first.app.close();
    await worker({ retries: 2, retryDelayMs: MINUTE }, fail);
    await clock.advance(HOUR);
    const attempts = (key: string) => runs.filter((run) => run.key === key).map(({ attempt }) => attempt);
    expect([attempts('inherits'), attempts('own')]).toEqual([
      [1, 2, 1, 2, 3],
      [1, 1],
    ]);
  });

  test.each([
    [undefined, [3]],
    ['all', [1, 2, 3]],
    ['none', []],
  ] as const)('decide on the ticks from before the first claim: catchUp %s', async (catchUp, ticks) => {
    const { manager } = await boot();
    await manager.schedule('a', hourly);
    await clock.advance(3.5 * HOUR);
    await worker({ catchUp });
    await clock.advance(MINUTE);
    expect(runs.map(({ scheduledAt }) => scheduledAt)).toEqual(ticks.map((tick) => at(tick * HOUR)));
    const gaps = (await manager.history('a')).filter(({ status }) => status === 'skipped');
    expect(gaps.reduce((sum, { count }) => sum + count, 0)).toBe(3 - ticks.length);
  });

  test("give way to the task's own timeoutMs", async () => {
    const untilStopped = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve));
    const { manager } = await worker({ timeoutMs: 10 * MINUTE }, untilStopped);
    await manager.schedule('long', { handler: 'report', at: at(0) });
    await manager.schedule('short', { handler: 'report', at: at(0), timeoutMs: MINUTE });
    await clock.advance(2 * MINUTE);
    expect(await manager.list()).toMatchObject([{ running: {} }, { lastRun: { status: 'timed-out' } }]);
    await clock.advance(9 * MINUTE);
    expect((await manager.get('long')).lastRun.status).toBe('timed-out');
  });
});

describe('schedule for a key that has a task', () => {
  test('goes by value', async () => {
    const { manager } = await worker();
    await manager.schedule('a', { handler: 'report', at: at(DAY), input: { x: 1, when: at(0) }, retries: 1 });
    const same = {
      retries: '1',
      input: { when: at(0).toISOString(), x: 1 },
      at: '2030-01-02T09:00+09:00',
      handler: 'report',
    };
    expect(await manager.schedule('a', same as never)).toBe('unchanged');
    expect(await manager.schedule('a', { ...same, input: { x: 2 } } as never)).toBe('replaced');
  });

  test('keeps the pause and the history, and with the same schedule the override too', async () => {
    const { manager } = await worker();
    await manager.schedule('a', hourly);
    await clock.advance(HOUR);
    await manager.pause('a');
    await manager.reschedule('a', { everyMs: DAY });
    await manager.schedule('a', { ...hourly, input: 2 });
    expect(await manager.get('a')).toMatchObject({ paused: true, schedule: { everyMs: DAY } });
    await manager.schedule('a', { ...hourly, everyMs: MINUTE });
    expect(await manager.get('a')).toMatchObject({
      paused: true,
      overridden: false,
      schedule: { everyMs: MINUTE },
    });
    expect(await manager.history('a')).toMatchObject([{ status: 'succeeded' }]);
  });

  test('with a new input gives it to the retry', async () => {
    const { manager } = await worker({ retries: 1 }, fail);
    await manager.schedule('a', { ...hourly, input: 1 });
    await clock.advance(HOUR);
    await manager.schedule('a', { ...hourly, input: 2 });
    await clock.advance(MINUTE);
    expect(runs.map(({ input, attempt }) => [input, attempt])).toEqual([
      [1, 1],
      [2, 2],
    ]);
  });

  test.each([
    ['is waiting', 0],
    ['comes of a run that fails later', MINUTE],
  ])('with a new schedule drops a retry that %s', async (_, runMs) => {
    const { manager } = await worker({ retries: 3 }, () => clock.sleep(runMs).then(fail));
    await manager.schedule('a', hourly);
    await clock.advance(HOUR + 1000);
    await manager.schedule('a', { ...hourly, everyMs: DAY });
    await clock.advance(HOUR);
    expect(hours()).toEqual([1]);
  });

  test('with another handler moves the task to it', async () => {
    const { manager } = await worker();
    await manager.schedule('a', { handler: 'report', at: at(1000) });
    await manager.schedule('a', { handler: 'Report', at: at(1000) });
    await clock.advance(MINUTE);
    expect(runs).toEqual([]);
  });
});

describe('a handler that schedules its own key', () => {
  const again = (manager, { key, input }) =>
    manager.schedule(key, { handler: 'report', at: new Date(clock.now() + HOUR), input: input + 1 });

  test('makes a chain', async () => {
    const { manager } = await worker({}, (run) => run.input < 3 && again(manager, run));
    await manager.schedule('a', { handler: 'report', at: at(0), input: 1 });
    await clock.advance(DAY);
    expect([hours(), runs.map(({ input }) => input)]).toEqual([
      [0, 1, 2],
      [1, 2, 3],
    ]);
  });

  test.each(['unscheduled', 'replaced', 'unscheduled and made again'])(
    'is superseded if it was %s meanwhile',
    async (change) => {
      const results = [];
      const { manager } = await worker({}, async (run) => {
        await clock.sleep(MINUTE);
        results.push(await again(manager, run));
      });
      await manager.schedule('a', { handler: 'report', at: at(0), input: 1 });
      await clock.advance(0);
      if (change !== 'replaced') await manager.unschedule('a');
      if (change !== 'unscheduled') await manager.schedule('a', { handler: 'report', at: at(9 * DAY) });
      await clock.advance(DAY);
      expect([results, hours()]).toEqual([['superseded'], [0]]);
      expect((await manager.get('a'))?.at).toEqual(change === 'unscheduled' ? undefined : at(9 * DAY));
    },
  );
});

describe('unschedule', () => {
  test('stops the task with its retries, lets its run go on, and keeps the history', async () => {
    await worker({ retries: 3 }, () => clock.sleep(MINUTE).then(fail));
    const { manager } = await boot();
    await manager.schedule('a', hourly);
    await clock.advance(HOUR);
    expect([
      await manager.unschedule('a'),
      await manager.unschedule('a'),
      await manager.unschedule('b'),
    ]).toEqual([true, false, false]);
    await clock.advance(DAY);
    expect(hours()).toEqual([1]);
    expect(await manager.history('a')).toMatchObject([{ status: 'failed' }]);
    expect([await manager.get('a'), await manager.list(), await manager.list({})]).toEqual([
      undefined,
      [],
      [],
    ]);
    await expect(manager.trigger('a')).rejects.toMatchObject({ code: 'UNKNOWN_TASK' });
    await manager.remove('a');
    await expect(manager.history('a')).rejects.toMatchObject({ code: 'UNKNOWN_TASK' });
  });

  test('leaves no pause behind for the next task with the key', async () => {
    const { manager } = await worker();
    await manager.schedule('a', hourly);
    await manager.pause('a');
    await manager.unschedule('a');
    expect(await manager.schedule('a', hourly)).toBe('created');
    await clock.advance(HOUR);
    expect(hours()).toEqual([1]);
  });
});

describe('a key is declared or stored', () => {
  const declaring = (body?) => boot({ providers: [jobs([ExclusiveCron('a', { everyMs: HOUR })], body)] });

  test('so schedule refuses one that a live instance declares, and unschedule any declared one', async () => {
    const [{ manager }, code] = [await worker(), await declaring()];
    await expect(manager.schedule('a', hourly)).rejects.toMatchObject(
      refusal('INVALID_KEY', '"a"', 'declared'),
    );
    await code.app.close();
    await expect(manager.unschedule('a')).rejects.toMatchObject(refusal('INVALID_KEY', '"a"', 'declared'));
    expect(await manager.schedule('a', hourly)).toBe('replaced');
    await clock.advance(HOUR);
    expect(hours()).toEqual([1]);
  });

  test('so a declaration takes a stored key over, with a warning', async () => {
    const { manager } = await worker();
    await manager.schedule('a', { handler: 'report', at: at(MINUTE) });
    let declaredRuns = 0;
    await declaring(() => declaredRuns++);
    await clock.advance(HOUR);
    expect([runs.length, declaredRuns]).toEqual([0, 1]);
    expect(await manager.get('a')).toMatchObject({ kind: 'declared' });
    expect(logs).toEqual([expect.stringMatching(/"a" was a stored task of the handler "report"/)]);
  });
});

test('a loop may reuse its objects, because each call copies them before it returns', async () => {
  const { manager } = await worker();
  const task = { handler: 'report', at: at(0), input: { user: 0 }, description: '' };
  const calls = Array.from({ length: 500 }, (_, user) => {
    task.at.setTime(+at(DAY + user));
    [task.input.user, task.description] = [user, `For ${user}`];
    return manager.schedule(`report:${user}`, task);
  });
  await Promise.all(calls);
  for (const user of [0, 450]) {
    const wanted = { at: at(DAY + user), input: { user }, description: `For ${user}` };
    expect(await manager.get(`report:${user}`)).toMatchObject(wanted);
  }
});
