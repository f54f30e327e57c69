// What follows a run whose instance died or shut down.
import { currentRun, ExclusiveCron } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, MINUTE } from '../nest/app.js';
import { biller, indexes, lastWhole, untilStopped } from '../shards/billing.js';
import { at, DAY, fail, runs, worker } from '../stored/workers.js';
import { ALERTING, alerts, hang, keysIn, LEASE, mail, mortal, mortalWorker, statuses } from './instances.js';

/** Starts an instance, and ends it once it has had the time to take up what the one before has left. */
async function cutOff(how: 'kill' | 'deploy', options = {}) {
  const { app, kill } = await mortalWorker(options, hang);
  await clock.advance(2 * LEASE);
  await (how === 'kill' ? kill() : app.close());
}

async function scheduled(task: object = mail, keys = ['mail']) {
  const { manager } = await boot(ALERTING);
  for (const key of keys) await manager.schedule(key, task as any);
  return manager;
}

describe('a one-time task', () => {
  test('300 reminders are all sent, although one of two instances is killed', async () => {
    const keys = Array.from({ length: 300 }, (_, index) => `remind:${index}`);
    const manager = await scheduled(mail, keys);
    const sent = [];
    const send = (isDead: () => boolean) => async (run) => {
      await clock.sleep(300);
      if (!isDead()) sent.push(run.key);
    };
    const victim = await mortalWorker(
      {},
      send(() => victim.link.isCut),
    );
    await worker(
      {},
      send(() => false),
    );
    await clock.advance(2100);
    await victim.kill();
    await clock.advance(2 * MINUTE);
    expect(runs.length).toBeGreaterThan(300);
    expect(sent.sort()).toEqual(keys.sort());
    expect([(await manager.health()).ok, await keysIn(manager, 'failed'), alerts]).toEqual([true, [], []]);
  });

  test.each([
    ['kill', 'lost'],
    ['deploy', 'interrupted'],
  ] as const)('runs again elsewhere after a %s, with its time and input', async (how, status) => {
    const manager = await scheduled();
    await cutOff(how);
    await worker({}, undefined, ALERTING);
    await clock.advance(LEASE + 1000);
    expect(await statuses(manager, 'mail')).toEqual([status, 'succeeded']);
    expect([runs[1].scheduledAt, runs[1].input, alerts]).toEqual([mail.at, mail.input, []]);
    expect(await manager.schedule('mail', mail)).toBe('finished');
  });

  test('runs again at once if its job ended when the shutdown aborted it', async () => {
    const manager = await scheduled();
    const { app } = await mortalWorker({}, untilStopped);
    await clock.advance(1000);
    await app.close();
    await worker();
    await clock.advance(1000);
    expect(await statuses(manager, 'mail')).toEqual(['interrupted', 'succeeded']);
  });

  test('keeps its key after a deploy for as long as its lease, since its job may still be running', async () => {
    await scheduled();
    await cutOff('deploy');
    await worker();
    await clock.advance(LEASE / 2);
    expect(runs).toHaveLength(1);
  });

  test('uses none of its retries for a rerun', async () => {
    const manager = await scheduled({ ...mail, retries: 1 });
    await cutOff('kill');
    await cutOff('deploy');
    await worker({}, fail, ALERTING);
    await clock.advance(HOUR);
    expect(await statuses(manager, 'mail')).toEqual(['lost', 'interrupted', 'failed', 'failed']);
    expect([runs.map(({ attempt }) => attempt), alerts.length]).toEqual([[1, 1, 1, 2], 1]);
  });

  test.each([
    ['kill', 'lost'],
    ['deploy', 'interrupted'],
  ] as const)("with whenLost: 'fail' is kept as failed after a %s", async (how, status) => {
    const manager = await scheduled({ ...mail, whenLost: 'fail' });
    await cutOff(how);
    await worker({ whenLost: 'rerun' }, undefined, ALERTING);
    await clock.advance(HOUR);
    expect([await statuses(manager, 'mail'), await keysIn(manager, 'failed')]).toEqual([[status], ['mail']]);
    expect([alerts, await manager.handlers()]).toMatchObject([[{ status }], [{ failed: 1 }]]);
  });

  test("follows its retries where its handler says whenLost: 'fail'", async () => {
    const manager = await scheduled();
    for (let kills = 0; kills < 3; kills++) await cutOff('kill', { whenLost: 'fail', retries: 1 });
    expect(await statuses(manager, 'mail')).toEqual(['lost', 'lost']);
    expect(runs.map(({ attempt }) => attempt)).toEqual([1, 2]);
  });
});

describe('a task with a schedule', () => {
  test.each([
    [{}, 1],
    [{ whenLost: 'rerun' }, 2],
  ] as const)('with %j starts a lost tick %i time(s)', async (options, count) => {
    const ticks = [];
    const task = ExclusiveCron('job', { everyMs: HOUR, ...options });
    const start = (body) => (setUp) =>
      boot({ ...setUp, providers: [jobs([task], () => (ticks.push(currentRun().scheduledAt), body()))] });
    const victim = await mortal(start(hang));
    await clock.advance(HOUR + 1000);
    await victim.kill();
    await mortal(start(() => {}));
    await clock.advance(30 * MINUTE);
    expect([ticks, alerts.length]).toEqual([Array(count).fill(at(HOUR)), 2 - count]);
  });

  test('that is stored starts a lost tick only once', async () => {
    const manager = await scheduled({ handler: 'report', everyMs: HOUR });
    await clock.advance(HOUR - 1000);
    await cutOff('kill');
    await worker();
    await clock.advance(30 * MINUTE);
    expect(await statuses(manager, 'mail')).toEqual(['lost']);
  });

  test.each(['lost', 'interrupted'])(
    "with whenLost: 'rerun' repeats only the shard that was %s",
    async (status) => {
      const options = { whenLost: 'rerun' };
      const body = ({ shard }) => shard.index === 2 && hang();
      const victim = await mortal((setUp) => biller('a', options, body, setUp));
      await clock.advance(HOUR + 1000);
      await (status === 'lost' ? victim.kill() : victim.app.close());
      const { manager } = await biller('b', options, () => {});
      await clock.advance(5 * MINUTE);
      const { whole, shards } = await lastWhole(manager);
      expect([indexes(), whole.status, shards[2].status]).toEqual([[0, 1, 2, 3, 2], 'succeeded', status]);
    },
  );
});

describe('reruns end', () => {
  test('the fifth loss in a row fails the work for good, and retry starts the count again', async () => {
    const manager = await scheduled({ ...mail, retries: 10 });
    for (let kills = 0; kills < 7; kills++) await cutOff('kill');
    expect(await statuses(manager, 'mail')).toEqual(Array(5).fill('lost'));
    expect([alerts, await manager.schedule('mail', { ...mail, retries: 10 })]).toMatchObject([
      [{ id: runs[4].id, status: 'lost' }],
      'failed',
    ]);
    expect(await manager.retry('mail')).toBe(true);
    await cutOff('kill');
    await worker();
    await clock.advance(MINUTE);
    expect((await statuses(manager, 'mail')).slice(5)).toEqual(['lost', 'succeeded']);
  });

  test('deploys never count, although the job ignores its signal', async () => {
    const manager = await scheduled();
    for (let kills = 0; kills < 4; kills++) await cutOff('kill');
    for (let deploys = 0; deploys < 6; deploys++) await cutOff('deploy');
    await worker();
    await clock.advance(MINUTE);
    expect([runs.length, (await manager.get('mail')).outcome, alerts]).toEqual([11, 'succeeded', []]);
  });

  test('losses count only in a row', async () => {
    const manager = await scheduled({ ...mail, retries: 1, retryDelayMs: 10 * MINUTE });
    for (let kills = 0; kills < 4; kills++) await cutOff('kill');
    const failing = await worker({}, fail);
    await clock.advance(MINUTE);
    await failing.app.close();
    await clock.advance(10 * MINUTE);
    await cutOff('kill');
    await worker();
    await clock.advance(MINUTE);
    expect((await statuses(manager, 'mail')).slice(3)).toEqual(['lost', 'failed', 'lost', 'succeeded']);
  });

  test.each(['cancel', 'unschedule'] as const)('work is not rerun after %s', async (command) => {
    const manager = await scheduled(mail, ['running', 'waiting']);
    const victim = await mortalWorker({}, hang);
    await clock.advance(1000);
    await victim.kill();
    expect(await manager[command]('running')).toBe(true);
    await clock.advance(2 * LEASE);
    expect(await manager[command]('waiting')).toBe(true);
    await worker();
    await clock.advance(DAY);
    expect(runs).toHaveLength(2);
  });

  test('a kill is a loss also where timeoutMs is within one lease', async () => {
    const manager = await scheduled({ ...mail, timeoutMs: 5000 });
    const victim = await mortalWorker({}, hang);
    await clock.advance(1000);
    await victim.kill();
    await worker();
    await clock.advance(MINUTE);
    expect(await statuses(manager, 'mail')).toEqual(['lost', 'succeeded']);
  });

  test.each([5000, 5 * MINUTE])(
    'a live run that reaches a timeoutMs of %i is not rerun',
    async (timeoutMs) => {
      const manager = await scheduled({ ...mail, timeoutMs });
      await mortalWorker({}, hang);
      await clock.advance(HOUR);
      expect([await statuses(manager, 'mail'), alerts]).toMatchObject([
        ['timed-out'],
        [{ status: 'timed-out' }],
      ]);
    },
  );
});

describe('work that has been lost twice', () => {
  const keys = ['a', 'b', 'c', 'd'];

  async function loseTwice() {
    const manager = await scheduled(mail, keys);
    await cutOff('kill');
    await cutOff('kill');
    expect(runs.splice(0)).toHaveLength(2 * keys.length);
    return manager;
  }

  test('waits for a random time', async () => {
    const manager = await loseTwice();
    await clock.advance(2 * LEASE);
    const dueAts = (await manager.list()).map(({ pending }) => +pending[0].dueAt);
    expect(new Set(dueAts).size).toBeGreaterThan(1);
  });

  test('runs one at a time on an instance, and keeps no other work waiting', async () => {
    const manager = await loseTwice();
    await worker({}, () => clock.sleep(10 * MINUTE));
    await clock.advance(2 * MINUTE);
    await manager.schedule('fresh', mail);
    await clock.advance(MINUTE);
    expect(runs.map(({ key }) => key)).toEqual([expect.any(String), 'fresh']);
    await clock.advance(HOUR);
    const reruns = runs.filter(({ key }) => key !== 'fresh');
    expect(reruns.map(({ after }) => Math.floor((after - reruns[0].after) / (10 * MINUTE)))).toEqual([
      0, 1, 2, 3,
    ]);
    expect((await manager.health()).ok).toBe(true);
  });

  test('is reported with its true cause while it waits for its turn', async () => {
    const manager = await loseTwice();
    await worker({}, () => clock.sleep(10 * MINUTE));
    await clock.advance(5 * MINUTE);
    const { problems } = await manager.health();
    expect(problems).toMatchObject([{ code: 'OVERDUE', message: expect.stringContaining('one at a time') }]);
    expect(problems[0].message).not.toContain('Raise');
  });
});

describe('a holder that was only cut off', () => {
  test('is not rerun if it succeeded while the store was down for all', async () => {
    const manager = await scheduled();
    const { link } = await mortalWorker({}, () => clock.sleep(5000));
    await clock.advance(2000);
    link.isCut = true;
    await clock.advance(HOUR);
    link.isCut = false;
    await clock.advance(5 * MINUTE);
    expect([await statuses(manager, 'mail'), runs.length]).toEqual([['succeeded'], 1]);
  });

  test.each([
    ['before', 2 * MINUTE],
    ['after', 20 * MINUTE],
  ])('starts a follower once, if its success comes %s that of its rerun', async (_, cutMs) => {
    const causes = [];
    const follower = jobs([ExclusiveCron('next', { follows: 'mail' })], () =>
      causes.push(currentRun().causedBy),
    );
    const manager = await scheduled();
    await boot({ providers: [follower] });
    const { link } = await mortalWorker({}, () => clock.sleep(5000));
    await clock.advance(2000);
    link.isCut = true;
    await worker({}, () => clock.sleep(10 * MINUTE));
    await clock.advance(cutMs);
    link.isCut = false;
    await clock.advance(HOUR);
    expect(await statuses(manager, 'mail')).toEqual(['succeeded', 'succeeded']);
    expect(causes).toEqual([runs[cutMs < 10 * MINUTE ? 0 : 1].id]);
  });
});
