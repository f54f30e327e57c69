import { Cron } from '@nestjs/schedule';
import { currentRun, ExclusiveCron, type TaskRun } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, logs, MINUTE, refusal, START, type SetUp } from '../nest/app.js';

let upstream: TaskRun[];
let followed: (TaskRun & { after: number })[];
beforeEach(() => void ([upstream, followed] = [[], []]));

function exportJob(
  options: object = { everyMs: HOUR },
  body: (run: TaskRun) => unknown = (run) => run.setResult({ file: upstream.length }),
) {
  return jobs([ExclusiveCron('export', options)], () => (upstream.push(currentRun()), body(currentRun())));
}

function transformJob(options: object = {}, body: (run: TaskRun) => unknown = () => {}, key = 'transform') {
  return jobs([ExclusiveCron(key, { follows: 'export', ...options })], () => {
    followed.push(Object.create(currentRun(), { after: { value: clock.now() - START } }));
    return body(currentRun());
  });
}

const bootWith = (provider: any, setUp?: SetUp) => boot({ providers: [provider], ...setUp });
const files = () => followed.map(({ input }: any) => input.file);
const gaps = async (manager) =>
  (await manager.history('transform', { limit: 1000 }))
    .flatMap(({ reason, count }) => (reason ? [[reason, count]] : []))
    .reverse();
const fail = () => Promise.reject(new Error('Out of paper'));

test('each success is one tick of the follower, at once, with its tick, result and id', async () => {
  const providers = [exportJob(), transformJob()];
  const [{ manager }] = [await boot({ providers }), await boot({ providers })];
  await clock.advance(3 * HOUR);
  expect(
    followed.map(({ after, scheduledAt, input, causedBy }) => [after, scheduledAt, input, causedBy]),
  ).toEqual(
    upstream.map(({ id, scheduledAt }, index) => [(index + 1) * HOUR, scheduledAt, { file: index + 1 }, id]),
  );
  expect(followed).toHaveLength(3);
  expect((await manager.history('transform'))[0].causedBy).toBe(upstream[2].id);
  expect((await manager.getRun(upstream[2].id)).result).toEqual({ file: 3 });
  const [first, second] = [await manager.get('export'), await manager.get('transform')];
  expect([first.followedBy, first.lastRun.result, second.follows]).toEqual([
    ['transform'],
    undefined,
    'export',
  ]);
  expect([(await manager.health()).ok, logs]).toEqual([true, []]);
});

test.each([true, false])('it works across apps, for direct calls, with history: %s', async (history) => {
  const { locks } = await boot({ options: { history } });
  await locks.runExclusive('export', (run) => run.setResult({ file: 'from before' }));
  await bootWith(transformJob(), { options: { history } });
  await clock.advance(MINUTE);
  for (const file of [1, 2, 3]) await locks.runExclusive('export', (run) => run.setResult({ file }));
  await expect(locks.runExclusive('export', fail)).rejects.toThrow('Out of paper');
  await clock.advance(1000);
  expect(files()).toEqual([1, 2, 3]);
  expect(followed[0].scheduledAt).toEqual(new Date(START + MINUTE));
});

test('several followers each get each success, and can be followed in turn', async () => {
  const third = transformJob({ follows: 'transform' }, undefined, 'load');
  await boot({
    providers: [
      third,
      exportJob(),
      transformJob({}, (run) => run.setResult({ file: 'clean' })),
      transformJob({}, fail, 'audit'),
    ],
  });
  await clock.advance(HOUR);
  expect(Object.fromEntries(followed.map(({ key, input }: any) => [key, input.file]))).toEqual({
    transform: 1,
    audit: 1,
    load: 'clean',
  });
});

test("a follower's retries keep the input and the cause, and come before the next success", async () => {
  await boot({
    providers: [
      exportJob(),
      transformJob({ retries: 1, retryDelayMs: 1.5 * HOUR }, () => followed.length === 1 && fail()),
    ],
  });
  await clock.advance(2.5 * HOUR);
  expect(files()).toEqual([1, 1, 2]);
  expect(followed[1].causedBy).toBe(upstream[0].id);
});

describe.each([
  ['all', [1, 2, 3, 4], []],
  ['latest', [1, 4], [2]],
  ['none', [1], [3]],
])('under catchUp %s', (catchUp, ran, skipped) => {
  test('successes while the follower is held run or are a gap, and the upstream goes on', async () => {
    const { manager } = await boot({
      providers: [
        exportJob(),
        transformJob(
          { catchUp, timeoutMs: 9 * HOUR },
          () => followed.length === 1 && clock.sleep(3.5 * HOUR),
        ),
      ],
    });
    await clock.advance(4.9 * HOUR);
    expect([upstream.length, files(), await gaps(manager)]).toEqual([
      4,
      ran,
      skipped.map((count) => ['overlap', count]),
    ]);
  });

  test('so are those while it is down', async () => {
    const { manager } = await bootWith(exportJob());
    const first = await bootWith(transformJob({ catchUp }));
    await clock.advance(1.5 * HOUR);
    await first.app.close();
    await clock.advance(3 * HOUR);
    await bootWith(transformJob({ catchUp }));
    await clock.advance(MINUTE);
    expect([files(), await gaps(manager)]).toEqual([ran, skipped.map((count) => ['missed', count])]);
  });
});

test("'latest' goes by scheduledAt, so a late re-run of an old tick does not replace a newer one", async () => {
  const { manager } = await boot({
    providers: [
      exportJob(),
      transformJob(
        { catchUp: 'latest', timeoutMs: 9 * HOUR },
        () => followed.length === 1 && clock.sleep(1.5 * HOUR),
      ),
    ],
  });
  await clock.advance(2 * HOUR);
  await manager.trigger('export', { scheduledAt: new Date(START) });
  await clock.advance(0.9 * HOUR);
  expect([upstream.length, files()]).toEqual([3, [1, 2]]);
});

test.each([true, false])('successes during a pause are a paused gap (follower up: %s)', async (isUp) => {
  const { manager } = await bootWith(exportJob());
  const first = await bootWith(transformJob());
  if (!isUp) await first.app.close();
  await clock.advance(1.5 * HOUR);
  await manager.pause('transform');
  await clock.advance(2 * HOUR);
  await manager.resume('transform');
  await bootWith(transformJob());
  await clock.advance(HOUR);
  expect([files(), await gaps(manager)]).toEqual([[1, 4], [['paused', 2]]]);
});

test('a success that comes after the lease has run out counts too', async () => {
  await boot({
    providers: [
      exportJob(
        { everyMs: HOUR, timeoutMs: MINUTE },
        (run) => (run.setResult({ file: 1 }), clock.sleep(5 * MINUTE)),
      ),
      transformJob(),
    ],
  });
  await clock.advance(1.5 * HOUR);
  expect(files()).toEqual([1]);
});

test('a follower goes on after its upstream was removed and came back', async () => {
  const { locks, manager } = await bootWith(transformJob());
  await locks.runExclusive('export', (run) => run.setResult({ file: 1 }));
  await manager.remove('export');
  await locks.runExclusive('export', (run) => run.setResult({ file: 2 }));
  await clock.advance(1000);
  expect(files()).toEqual([1, 2]);
});

test('a task that no longer follows is no longer listed, and gets nothing', async () => {
  const { manager } = await bootWith(exportJob());
  await manager.register('transform', (run) => followed.push(run as any), { follows: 'export' });
  await manager.register('transform', (run) => followed.push(run as any), {});
  await clock.advance(2 * HOUR);
  expect([followed, (await manager.get('export')).followedBy]).toEqual([[], undefined]);
});

describe('mistakes', () => {
  test('a key that the store does not know is a problem, until it comes', async () => {
    const { manager } = await bootWith(transformJob());
    expect((await manager.health()).problems).toMatchObject([{ code: 'UNKNOWN_UPSTREAM', key: 'transform' }]);
    expect(await manager.list()).toMatchObject([
      { key: 'transform', problems: [{ code: 'UNKNOWN_UPSTREAM' }] },
    ]);
    await bootWith(exportJob());
    expect((await manager.health()).ok).toBe(true);
  });

  test('a cycle fails the boot of one app, and across apps is a problem', async () => {
    const providers = [exportJob({ follows: 'transform' }), transformJob()];
    await expect(boot({ providers })).rejects.toMatchObject(
      refusal('INVALID_SCHEDULE', '"transform" follows "export", which follows "transform"'),
    );
    await expect(bootWith(exportJob({ follows: 'export' }))).rejects.toMatchObject(
      refusal('INVALID_SCHEDULE', '"export" follows "export"'),
    );
    const [{ manager }] = [await bootWith(providers[0]), await bootWith(providers[1])];
    expect((await manager.health()).problems.map(({ code }) => code)).toEqual([
      'FOLLOW_CYCLE',
      'FOLLOW_CYCLE',
    ]);
  });

  test('follows beside a schedule is refused, from any source', async () => {
    const both = refusal('INVALID_SCHEDULE', 'takes the place of a schedule');
    await expect(bootWith(transformJob({ everyMs: HOUR }))).rejects.toMatchObject(both);
    await expect(
      bootWith(jobs([Cron('0 5 * * *'), ExclusiveCron('a', { follows: 'b' })])),
    ).rejects.toMatchObject(both);
    const { manager } = await bootWith(transformJob());
    await expect(manager.reschedule('transform', { everyMs: HOUR })).rejects.toMatchObject(
      refusal('INVALID_SCHEDULE', 'follows another'),
    );
  });

  test('setResult refuses what it cannot keep, and a run that has ended', async () => {
    const { locks } = await boot();
    const set = (result: unknown) => locks.runExclusive('a', (run) => run.setResult(result));
    await expect(set({ seen: new Set() })).rejects.toMatchObject(
      refusal('INVALID_OPTION', 'result.seen is a Set'),
    );
    await expect(set('x'.repeat(16 * 1024))).rejects.toMatchObject(refusal('INPUT_TOO_LARGE', '16 KiB'));
    const run = await locks.startTask('a');
    await locks.endTask(run);
    expect(() => run.setResult(1)).toThrow(/after the run/);
  });
});
