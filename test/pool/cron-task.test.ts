import { beforeEach, describe, expect, test } from '@jest/globals';
import { Cron, Interval, SchedulerRegistry } from '@nestjs/schedule';
import { CronTask, currentRun, ExclusiveCron, type TaskRun } from 'nestjs-task-lock';
import { withoutLock } from 'nestjs-task-lock/testing';
import { boot, clock, logs, MINUTE, refusal, START } from '../nest/app.js';
import { HeldWork, range, settle } from './in-run.js';

/** The tick of each run in minutes, or 'direct'. */
let runs: unknown[];
beforeEach(() => void (runs = []));

class Sweep extends CronTask<number> {
  // Names that a subclass must be free to use.
  key = 'mine';
  options = 'mine';
  work: (item: number, run: TaskRun) => unknown = () => {};

  protected async findTaskList({ scheduledAt }: TaskRun) {
    runs.push(scheduledAt ? (scheduledAt.getTime() - START) / MINUTE : 'direct');
    return range(6);
  }

  protected doOneTask(item: number, run: TaskRun) {
    return this.work(item, run);
  }
}

class OverridesRun extends Sweep {
  @Cron('* * * * *', { name: 'sweep' })
  override run() {
    return super.run();
  }
}

class CallsRun extends Sweep {
  @Interval(MINUTE)
  tick() {
    void this.run();
  }
}

class Inherits extends CallsRun {}

class LocksAsWell extends Sweep {
  @Cron('* * * * *')
  @ExclusiveCron('sweep')
  async tick() {
    await this.run();
  }
}

const provide = (options = {}, Type = Sweep, token: unknown = Sweep): any => ({
  provide: token,
  useFactory: () => new Type('sweep', options),
});

describe('exclusive', () => {
  test.each([
    ['its options', () => provide({ cron: '* * * * *' })],
    ['@Cron on an overridden run', () => provide({}, OverridesRun)],
    ['@Interval on a method that calls run', () => provide({}, CallsRun)],
    ['an inherited method', () => provide({}, Inherits)],
    ['a method with @ExclusiveCron too', () => provide({}, LocksAsWell)],
  ])('with a schedule from %s, each tick runs once on two apps', async (_, provider) => {
    await boot({ providers: [provider()] });
    const { manager } = await boot({ providers: [provider()] });
    await clock.advance(2 * MINUTE);
    expect([runs, logs]).toEqual([[1, 2], []]);
    expect((await manager.get('sweep')).lastRun).toMatchObject({
      status: 'succeeded',
      items: { succeeded: 6 },
    });
  });

  test('the tasks option and a trigger reach it', async () => {
    const { manager } = await boot({
      providers: [provide()],
      options: { tasks: { sweep: { everyMs: 2 * MINUTE } } },
    });
    await manager.trigger('sweep');
    await clock.advance(2 * MINUTE);
    expect(runs).toEqual([expect.anything(), 2]);
  });

  test.each([
    [undefined, 3],
    ['narrow', 2],
    [false, 1],
  ])('pool %s runs %i at once, and a direct call does nothing meanwhile', async (pool, expected) => {
    const options = { pool: { concurrency: 3 }, pools: { narrow: { concurrency: 2 } } };
    const sweep = (await boot({ providers: [provide({ pool })], options })).app.get(Sweep);
    const held = new HeldWork();
    sweep.work = (item, run) => (run === currentRun() ? held.work(item) : Promise.reject('Another run'));
    const first = sweep.run();
    await clock.advance(1);
    await sweep.run();
    await held.endAll();
    await first;
    expect([runs, held.started, held.peak]).toEqual([['direct'], range(6), expected]);
  });

  test('a failed item stops no other and fails the run, also when run() is not awaited', async () => {
    const { app, manager } = await boot({ providers: [provide({ pool: false }, CallsRun)] });
    app.get(Sweep).work = (item) => item === 1 && Promise.reject(new Error('Row 1 is locked'));
    await clock.advance(MINUTE);
    expect((await manager.get('sweep')).lastRun).toMatchObject({
      status: 'failed',
      items: { succeeded: 5, failed: 1 },
    });
    expect(logs).toEqual([expect.stringMatching(/1 of 6 items failed.*Row 1 is locked/)]);
    await expect(app.get(Sweep).run()).rejects.toMatchObject({ code: 'ITEMS_FAILED' });
  });
});

describe('exclusive: false', () => {
  const everywhere = { exclusive: false, everyMs: MINUTE };

  test('every enabled app runs every tick once, stores nothing, and stops when it closes', async () => {
    const provider = provide(everywhere);
    const { app, manager } = await boot({ providers: [provider, { ...provider, provide: 'again' }] });
    await boot({
      providers: [provide({ exclusive: false })],
      options: { tasks: { sweep: { everyMs: MINUTE } } },
    });
    await boot({ providers: [provide(everywhere)], options: { enabled: false } });
    await boot({ providers: [provide({ ...everywhere, enabled: false })] });
    await clock.advance(MINUTE);
    expect(await manager.list()).toEqual([]);
    await app.close();
    await clock.advance(MINUTE);
    expect([runs, logs]).toEqual([[1, 1, 2], []]);
  });

  test('a failed tick is logged, and timeoutMs stops the items', async () => {
    const sweep = (
      await boot({ providers: [provide({ ...everywhere, timeoutMs: 1000, pool: false })] })
    ).app.get(Sweep);
    const held = new HeldWork();
    sweep.work = held.work;
    await clock.advance(MINUTE + 1000);
    await held.endAll();
    await settle();
    expect([held.started, logs]).toEqual([[0], [expect.stringContaining('timed-out')]]);
  });

  test("@Cron is left to Nest's timer, which makes a direct call on each app", async () => {
    for (const _ of range(2)) {
      const { app } = await boot({ providers: [provide({ exclusive: false }, OverridesRun)] });
      const job = app.get(SchedulerRegistry).getCronJob('sweep');
      expect(job.isActive).toBe(true);
      await job.stop();
      await job.fireOnTick();
    }
    await clock.advance(MINUTE);
    expect(runs).toEqual(['direct', 'direct']);
  });
});

test.each<[any, string, string[]]>([
  [provide({ pool: 'missing' }), 'INVALID_OPTION', ['Sweep.run', 'no worker pool named "missing"']],
  [provide({ pool: 5 }), 'INVALID_OPTION', ['Sweep', 'pool is 5']],
  [provide({ concurrency: 5 }), 'INVALID_OPTION', ['Sweep', 'Unknown option "concurrency"']],
  [provide({ cron: 'daily' }), 'INVALID_SCHEDULE', ['Sweep.run', 'daily']],
  [provide({ cron: 'daily', exclusive: false }), 'INVALID_SCHEDULE', ['Sweep.run', 'daily']],
  [provide({ everyMs: MINUTE }, CallsRun), 'INVALID_SCHEDULE', ['@Interval on tick and the options']],
  [provide({ exclusive: false, retries: 2 }), 'INVALID_OPTION', ['retries has no effect']],
  [provide({ exclusive: false, enabled: false }, CallsRun), 'INVALID_OPTION', ["Nest's timer"]],
])('a mistake fails the boot: %#', async (provider, code, parts) => {
  await expect(boot({ providers: [provider] })).rejects.toMatchObject(refusal(code, ...parts));
});

test.each([true, false])(
  'with no module it rejects, and works under withoutLock: exclusive %s',
  async (exclusive) => {
    const sweep = new Sweep('sweep', { exclusive, pool: 'mail' });
    await expect(sweep.run()).rejects.toMatchObject(refusal('NOT_WIRED', 'Sweep.run'));
    const seen = [];
    sweep.work = (item, run) => seen.push(item + run.attempt);
    await withoutLock(sweep, { attempt: 10 }).run();
    expect(seen).toEqual([10, 11, 12, 13, 14, 15]);
  },
);
