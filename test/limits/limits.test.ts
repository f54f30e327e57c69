import { jest } from '@jest/globals';
import type { TaskManager } from 'nestjs-task-lock';
import { shareOf } from '../../lib/core/machine/draft.js';
import type { MemoryBackend } from '../../lib/stores/memory/memory.backend.js';
import { boot, clock, logs, MINUTE, store } from '../nest/app.js';
import { at, fail, runs, worker } from '../stored/workers.js';

/** The keys are the group's name, or `none`, and a number. */
function add(manager: TaskManager, count: number, group?: string, options: object = { at: at(0) }) {
  return Promise.all(
    Array.from({ length: count }, (_, id) =>
      manager.schedule(`${group ?? 'none'}:${id}`, { handler: 'report', group, ...options }),
    ),
  );
}

const groupsRun = () => runs.map(({ key }) => key.split(':')[0]);
const startsOf = (group: string) =>
  runs.filter(({ key }) => key.startsWith(`${group}:`)).map(({ after }) => after);
const second = () => clock.sleep(1000);

const backend = (): MemoryBackend => store['inner'].memory;

test('concurrency holds over all instances, and a slot is used again as soon as it is free', async () => {
  const [{ manager }] = [
    await worker({ concurrency: 3, maxPerInstance: 2 }, () => clock.sleep(1300)),
    await worker({ concurrency: 3, maxPerInstance: 2 }, () => clock.sleep(1300)),
  ];
  await add(manager, 8);
  await clock.advance(MINUTE);
  expect(startsOf('none')).toEqual([0, 0, 0, 1300, 1300, 1300, 2600, 2600]);
});

test('a rate holds in every span, and not only in fixed ones', async () => {
  const options = { rate: { max: 3, perMs: 10_000 } };
  const [{ manager }] = [await worker(options), await worker(options)];
  await add(manager, 1, 'early');
  await add(manager, 7, undefined, { at: at(9000) });
  await clock.advance(MINUTE);
  expect(runs.map(({ after }) => after)).toEqual([0, 9000, 9000, 10_000, 19_000, 19_000, 20_000, 29_000]);
});

test('ticks, retries and triggers are all under the limits', async () => {
  const options = { rate: { max: 1, perMs: 5000 }, retries: 1, retryDelayMs: 0 };
  const { manager } = await worker(options, ({ key, attempt }) => key === 'once' && attempt === 1 && fail());
  await manager.schedule('once', { handler: 'report', at: at(0) });
  await manager.schedule('ticking', { handler: 'report', everyMs: 12_000 });
  await manager.schedule('asked', { handler: 'report', group: 7 });
  await manager.trigger('asked');
  await clock.advance(19_000);
  expect(runs.map(({ after }) => after)).toEqual([0, 5000, 10_000, 15_000]);
  expect(runs.map(({ key }) => key).sort()).toEqual(['asked', 'once', 'once', 'ticking']);
});

test('perGroup holds for each group by itself, and not for tasks with none', async () => {
  const { manager } = await worker(
    { maxPerInstance: 20, perGroup: { concurrency: 2, rate: { max: 3, perMs: 2500 } } },
    second,
  );
  await Promise.all([add(manager, 6, 'a'), add(manager, 3, 'b'), add(manager, 5)]);
  await clock.advance(MINUTE);
  expect(['a', 'b', 'none'].map(startsOf)).toEqual([
    [0, 0, 1000, 2500, 2500, 3500],
    [0, 0, 1000],
    [0, 0, 0, 0, 0],
  ]);
});

test.each([
  ['no limit', { maxPerInstance: 1 }],
  ['a concurrency', { concurrency: 1 }],
  ['a rate', { rate: { max: 1, perMs: 1000 } }],
  ['one run for each group', { concurrency: 1, perGroup: { concurrency: 1 } }],
])('under %s, a group that comes behind two backlogs waits for one turn of each', async (_, options) => {
  const { manager } = await worker(options, second);
  await Promise.all([add(manager, 50, 'big'), add(manager, 50)]);
  await clock.advance(4500);
  await add(manager, 2, 'quiet');
  await clock.advance(6000);
  const laps = [groupsRun().slice(5, 8), groupsRun().slice(8, 11)];
  expect(laps.map((lap) => lap.sort())).toEqual(Array(2).fill(['big', 'none', 'quiet']));
});

test('enqueue takes a group, and a round sees what a transaction has just withdrawn', async () => {
  const { manager } = await worker({ perGroup: { concurrency: 1 } }, second);
  for (const key of ['a:0', 'a:1', 'a:2']) await manager.enqueue('report', {}, { key, group: 'a' });
  await clock.advance(900);
  await manager.inTransaction(() => {}).unschedule('a:1');
  await clock.advance(MINUTE);
  expect(runs.map(({ key, after }) => [key, after])).toEqual([
    ['a:0', 0],
    ['a:2', 1000],
  ]);
});

test("a transaction's tasks keep their group and their jitter", async () => {
  const { manager } = await worker({ perGroup: { concurrency: 1 } }, second);
  const tasks = manager.inTransaction(() => {});
  for (const key of ['a:0', 'a:1']) await tasks.enqueue('report', {}, { key, group: 'a' });
  await tasks.enqueue('report', {}, { key: 'b:0', group: 'b', delayMs: 5000, jitterMs: 30_000 });
  await clock.advance(MINUTE);
  expect(startsOf('a')).toEqual([0, 1000]);
  expect(startsOf('b')).toEqual([5000 + Math.floor(shareOf('b:0') * 30_000)]);
});

test('groups take turns also while no time passes', async () => {
  await Promise.all(['a', 'b', 'c'].map(async (group) => add((await boot()).manager, 4, group)));
  await worker({ concurrency: 1, perGroup: { concurrency: 1 } });
  await clock.advance(0);
  expect(groupsRun().join('')).toBe('abcabcabcabc');
});

test.each([
  ['concurrency', { concurrency: 1 }, undefined],
  ['rate', { rate: { max: 1, perMs: 60 * MINUTE } }, 'a'],
  ['perGroup', { perGroup: { concurrency: 1 } }, 'a'],
])(
  'waiting for %s is no attempt, no write to a task and no problem, also as another app sees it',
  async (_, options, group) => {
    const { manager } = await worker(options, () => clock.sleep(10 * MINUTE));
    const other = (await boot()).manager;
    await add(manager, 3, group);
    await clock.advance(0);
    const commits = jest.spyOn(backend(), 'commit');
    await clock.advance(5 * MINUTE);
    expect(await add(other, 3, group)).toEqual(Array(3).fill('unchanged'));

    const written = commits.mock.calls.flat(2).flatMap(({ writes }) => writes.map(({ id }) => id));
    expect(new Set(written.filter((id) => /^(row|run)\0/.test(id)).map((id) => id.split('\0')[1]))).toEqual(
      new Set([runs[0].key]),
    );
    expect(await other.health()).toEqual({ ok: true, problems: [] });
    expect((await other.list()).filter((task) => task.overdue || task.problems || task.lastRun)).toEqual([]);
    expect(await other.handlers()).toMatchObject([{ name: 'report', running: 1, due: 2, dueSince: at(0) }]);
    expect(logs).toEqual([]);
  },
);

test.each([
  ['concurrency', { concurrency: 1 }, 60],
  ['rate', { rate: { max: 1, perMs: 60 * MINUTE } }, 1],
  ['perGroup', { perGroup: { concurrency: 1 } }, 1],
])('an instance that waits for %s asks no more than once a poll', async (_, options, rounds) => {
  const { manager } = await worker(options, () => clock.sleep(10 * MINUTE));
  await add(manager, 3, 'a');
  await clock.advance(500);
  const reads = jest.spyOn(backend(), 'read');
  await clock.advance(MINUTE);
  expect(
    reads.mock.calls.filter(([[id], isForChange]: any) => isForChange && id === 'usage\0report'),
  ).toHaveLength(rounds);
});

test('a manual clock stops for a group that waits long, also on an instance that has not served it', async () => {
  const options = { perGroup: { rate: { max: 1, perMs: 50_000 } } };
  const first = await worker(options);
  await add(first.manager, 2, 'a');
  await clock.advance(0);
  await first.app.close();
  await worker(options);
  await clock.advance(24 * 60 * MINUTE);
  expect(startsOf('a')).toEqual([0, 50_000]);
});

test("a group's backlog that waits for room on the instances, and for no limit, is overdue", async () => {
  const { manager } = await worker({ maxPerInstance: 1, concurrency: 5 }, () => clock.sleep(MINUTE));
  await add(manager, 30, 'a');
  await clock.advance(3.5 * MINUTE);
  expect((await manager.health()).problems).toEqual([
    { code: 'OVERDUE', handler: 'report', message: expect.stringMatching(/^26 tasks .* maxPerInstance/) },
  ]);
  expect(logs).toEqual([expect.stringMatching(/is overdue/)]);
});

test('grouped tasks whose handler no instance has are one problem', async () => {
  const { manager } = await boot();
  for (let group = 0; group < 30; group++) await add(manager, 2, `g${group}`, { at: at(60 * MINUTE) });
  await clock.advance(MINUTE);
  expect((await manager.health()).problems).toEqual([
    { code: 'NO_INSTANCE', handler: 'report', message: expect.stringMatching(/^60 tasks/) },
  ]);
});

test('in a deploy each instance keeps its own limit, and counts the runs of all', async () => {
  const { manager } = await worker({ maxPerInstance: 2 }, () => clock.sleep(MINUTE));
  await add(manager, 20);
  const started = [];
  for (const concurrency of [2, 5, 3]) {
    await worker({ concurrency }, () => clock.sleep(MINUTE));
    await clock.advance(2000);
    started.push(runs.length);
  }
  expect(started).toEqual([2, 5, 5]);
});

test("a deploy that lifts a group's rate of a day takes effect within a minute", async () => {
  const old = await worker({ perGroup: { rate: { max: 1, perMs: 24 * 60 * MINUTE } } });
  await add(old.manager, 3, 'a');
  await clock.advance(1000);
  await old.app.close();
  await worker();
  await clock.advance(MINUTE);
  expect(startsOf('a')).toEqual([0, MINUTE, MINUTE]);
});

test('a number and its text are one group, which get shows and a new schedule can change', async () => {
  const { manager } = await boot();
  const schedule = (group: unknown) =>
    manager.schedule('r', { handler: 'report', everyMs: MINUTE, group } as any);
  expect([await schedule(42), await schedule('42'), await schedule(42n)]).toEqual([
    'created',
    'unchanged',
    'unchanged',
  ]);
  expect((await manager.get('r')).options).toEqual({ group: '42' });
  expect(await schedule('😀'.repeat(191))).toBe('replaced');
  await worker();
  await clock.advance(MINUTE);
  expect(runs).toHaveLength(1);
});

test.each(['', ' ', 'x'.repeat(192), 'a\0', '\ud800', 1.5, NaN, null, {}, true])(
  'the group %j is refused, and nothing is stored',
  async (group) => {
    const { manager } = await boot();
    await expect(manager.schedule('r', { handler: 'report', group } as any)).rejects.toMatchObject({
      code: 'INVALID_OPTION',
      message: expect.stringMatching(/group is .* 1 to 191 characters/s),
    });
    expect(await manager.list()).toEqual([]);
  },
);

test.each([
  [{ concurrency: 0 }, /concurrency is 0, but must be a whole number of at least 1/],
  [{ concurrency: 1.5 }, /concurrency is 1.5/],
  [{ concurrency: '' }, /concurrency is ""/],
  [{ rate: 20 }, /rate is 20, but must be an object such as/],
  [{ rate: { max: 20 } }, /rate.perMs is undefined/],
  [{ rate: { max: 20, duration: 1000 } }, /Unknown option "duration" in rate. The options are max, perMs/],
  [{ perGroup: 2 }, /perGroup is 2, but must be an object/],
  [{ perGroup: { rate: { max: -1, perMs: 1 } } }, /perGroup.rate.max is -1/],
  [{ group: 'a' }, /Unknown option "group"/],
])('the limits %j fail the boot with the cause', async (options, message) => {
  await expect(worker(options as any)).rejects.toThrow(message);
});

test('limits from the environment count as their numbers', async () => {
  const { manager } = await worker({ concurrency: ' 2', rate: { max: '3', perMs: '5000' } } as any, second);
  await add(manager, 4);
  await clock.advance(MINUTE);
  expect(startsOf('none')).toEqual([0, 0, 1000, 5000]);
});
