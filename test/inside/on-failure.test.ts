import { CronTask, TaskHandler } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, logs, MINUTE, refusal, store } from '../nest/app.js';
import { untilStopped } from '../shards/billing.js';
import { bootMortal } from './mortal.js';

let calls: [record: any, info: any][];
beforeEach(() => void (calls = []));
const onFailure = (record, info) => void calls.push([record, info]);
const statuses = () => calls.map(([{ status }]) => status);
const fail = () => Promise.reject(new Error('Out of paper'));

/** Two instances with the hook, one of which has the task. */
async function cluster(work: (run: any) => unknown, options: object = {}) {
  const [, worker] = [await boot({ options: { onFailure } }), await boot({ options: { onFailure } })];
  await worker.manager.register('job', work, { everyMs: HOUR, ...options });
  return worker;
}

test('it comes once for the last attempt, and counts failures in a row', async () => {
  let hour = 0;
  await cluster(({ attempt }) => (hour += Number(attempt === 1)) !== 3 && fail(), { retries: 2 });
  await clock.advance(4.5 * HOUR);
  expect(calls.map(([{ attempt }, info]) => [attempt, info])).toEqual(
    [1, 2, 1].map((failuresInARow) => [3, { failuresInARow }]),
  );
  expect(calls[0][0]).toMatchObject({
    key: 'job',
    status: 'failed',
    origin: 'tick',
    error: { stack: expect.stringContaining('Out of paper') },
  });
});

test.each([
  ['heeds', untilStopped],
  ['ignores', () => clock.sleep(20 * MINUTE).then(fail)],
])('it comes once for a timeout, which the job %s', async (_, work) => {
  await cluster(work, { timeoutMs: MINUTE });
  await clock.advance(1.5 * HOUR);
  expect(statuses()).toEqual(['timed-out']);
});

test('it comes once for a lost run', async () => {
  await cluster(untilStopped);
  await clock.advance(HOUR);
  store.down = true;
  await clock.advance(MINUTE);
  store.down = false;
  await clock.advance(MINUTE);
  expect(statuses()).toEqual(['lost']);
});

test('it does not come for a run that turns out in the same commit to have succeeded', async () => {
  const { manager } = await boot({ options: { onFailure, pollMs: HOUR } });
  await manager.register('job', () => clock.sleep(40_000).then(() => (store.down = false)));
  await manager.trigger('job');
  await clock.advance(0);
  store.down = true;
  await clock.advance(MINUTE);
  expect([await manager.history('job'), calls]).toMatchObject([[{ status: 'succeeded' }], []]);
});

test('it comes when a later tick drops the retry, with the whole record', async () => {
  const { manager, locks } = await cluster(() => calls.length === 0 && fail(), {
    retries: 1,
    retryDelayMs: 30 * MINUTE,
  });
  await clock.advance(HOUR);
  void locks.runExclusive('job', () => clock.sleep(1.5 * HOUR), { timeoutMs: 2 * HOUR });
  await clock.advance(HOUR - 1);
  expect(calls).toEqual([]);
  await clock.advance(2 * MINUTE);
  expect(calls).toEqual([[(await manager.history('job')).at(-1), { failuresInARow: 1 }]]);
});

test.each([
  ['schedule', (manager) => manager.schedule('job', { handler: 'report', everyMs: HOUR })],
  ['unschedule', (manager) => manager.unschedule('job')],
])('it comes when %s drops the retry', async (_, drop) => {
  const { manager } = await boot({
    options: { onFailure },
    providers: [jobs([TaskHandler('report')], fail)],
  });
  await manager.schedule('job', {
    handler: 'report',
    at: new Date(clock.now()),
    retries: 1,
    retryDelayMs: HOUR,
  });
  await clock.advance(MINUTE);
  expect(calls).toEqual([]);
  await drop(manager);
  await clock.advance(MINUTE);
  expect(calls).toEqual([[(await manager.history('job'))[0], { handler: 'report', failuresInARow: 1 }]]);
});

test('it comes for a shard that fails after another was cancelled', async () => {
  const work = (run) => (run.shard.index === 0 ? untilStopped(run) : clock.sleep(MINUTE).then(fail));
  const { manager } = await cluster(work, { shards: 2, maxPerInstance: 2 });
  const { id } = await manager.trigger('job');
  await clock.advance(1000);
  await manager.cancel('job', { runId: (await manager.getShards(id))[0].id });
  await clock.advance(2 * MINUTE);
  expect(calls).toMatchObject([[{ status: 'failed', shards: { cancelled: 1, failed: 1 } }, {}]]);
});

test('it gets no input that the history would not keep, also when remove is what finds the run lost', async () => {
  const { manager } = await boot({ options: { onFailure, pollMs: HOUR } });
  await clock.advance(0);
  const holder = await bootMortal();
  await holder.manager.register('job', untilStopped);
  await holder.manager.trigger('job', { input: 'secret' });
  await clock.advance(0);
  holder.cutOff();
  await clock.advance(MINUTE);
  expect(calls).toEqual([]);
  await manager.remove('job');
  await clock.advance(0);
  expect(calls.map(([{ status, input }]) => [status, input])).toEqual([['lost', undefined]]);
});

test('it does not come for a direct call or a cancelled run', async () => {
  const { manager, locks } = await cluster(() => clock.sleep(MINUTE).then(fail));
  await locks.runExclusive('job', fail).catch(() => {});
  await clock.advance(HOUR);
  await manager.cancel('job');
  await clock.advance(5 * MINUTE);
  expect([await manager.history('job'), calls]).toMatchObject([
    [{ status: 'failed' }, { status: 'failed' }],
    [],
  ]);
});

test('it comes for the whole of a sharded run, for a stored task with its handler, and for a job with no lock', async () => {
  class Unlocked extends CronTask<number> {
    constructor() {
      super('unlocked', { everyMs: HOUR, exclusive: false });
    }
    findTaskList = fail;
    doOneTask() {}
  }
  const { manager } = await boot({
    options: { onFailure },
    providers: [Unlocked, jobs([TaskHandler('report')], fail)],
  });
  await manager.register('sharded', fail, { everyMs: HOUR, shards: 3 });
  await manager.schedule('stored', { handler: 'report', everyMs: HOUR });
  await clock.advance(HOUR);
  expect(
    calls
      .map(([{ key, shards }, { handler }]) => [key, shards, handler])
      .sort(([a], [b]) => a.localeCompare(b)),
  ).toEqual([
    ['sharded', { failed: 3 }, undefined],
    ['stored', undefined, 'report'],
    ['unlocked', undefined, undefined],
  ]);
});

test('shutdown waits for the call about a run that it interrupted, while the store is still open', async () => {
  let seen: unknown;
  const slow = async ({ key }) => {
    await new Promise((resolve) => setImmediate(resolve));
    seen = (await manager.get(key)).lastRun.status;
  };
  const { app, manager } = await boot({ options: { onFailure: slow } });
  await manager.register('job', untilStopped, { everyMs: HOUR });
  await clock.advance(HOUR);
  await app.close();
  expect(seen).toBe('interrupted');
});

test('a hook that throws or hangs stops nothing, and has at most ten calls at once', async () => {
  const hook = (record, info) => (
    onFailure(record, info),
    calls.length === 1 ? fail() : new Promise(() => {})
  );
  const { app, manager } = await boot({ options: { onFailure: hook } });
  for (let index = 0; index < 25; index++) await manager.register(`job-${index}`, fail, { everyMs: HOUR });
  await clock.advance(HOUR);
  expect(calls).toHaveLength(11);
  await clock.advance(MINUTE);
  expect(calls).toHaveLength(25);
  await app.close();
  const ofHook = logs.filter((line) => line.includes('onFailure'));
  expect([ofHook[0], ofHook[1], ofHook.at(-1)]).toEqual(
    [/threw: Out of paper/, /has not ended/, /stopped waiting for onFailure/].map((text) =>
      expect.stringMatching(text),
    ),
  );
});

test('anything but a function fails the boot', async () => {
  await expect(boot({ options: { onFailure: 'https://example.com' as never } })).rejects.toMatchObject(
    refusal('INVALID_OPTION', 'onFailure', 'a function'),
  );
});
