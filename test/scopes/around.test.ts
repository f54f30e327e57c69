import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { expect, jest, test } from '@jest/globals';
import { CronTask, currentRun, ExclusiveCron, NonRetryableError, TaskHandler } from 'nestjs-task-lock';
import { boot, clock, gate, jobs, MINUTE, refusal } from '../nest/app.js';
import { runWithEdits } from '../support/edited-packages.js';

async function tickOnce(around, job: () => unknown = () => {}, options = {}) {
  const body = jest.fn(job);
  const providers = [jobs([ExclusiveCron('job', { everyMs: MINUTE, ...options })], body)];
  const { manager } = await boot({ providers, options: { around } });
  await clock.advance(MINUTE);
  return { body, record: async () => (await manager.history('job'))[0] };
}

const fail = (message: string) => () => Promise.reject(new Error(message));
const works = () => {};
const swallow = (_, next) => next().catch(() => 'fine');

test.each<[string, any, () => unknown, number, string]>([
  ['throws first', fail('No tenant.'), works, 0, 'No tenant.'],
  ['throws after the job', (_, next) => next().then(fail('No commit.')), works, 1, 'No commit.'],
  ['never calls next', () => {}, works, 0, 'without calling next()'],
  ['calls next twice', (_, start) => start().then(start), works, 1, 'next() twice'],
  ['calls next twice, and ignores both', (_, next) => [next(), next()], works, 1, 'next() twice'],
  ['tries a failed job again', (_, start) => start().catch(start), fail('Declined.'), 1, 'Declined.'],
  ["swallows the job's error", swallow, fail('Declined.'), 1, 'Declined.'],
  ["ignores the job's promise", (_, next) => void next(), fail('Declined.'), 1, 'Declined.'],
  ["replaces the job's error", (_, next) => next().catch(fail('Mapped.')), fail('Declined.'), 1, 'Mapped.'],
])('the run fails if around %s', async (_, around, job, calls, message) => {
  const { body, record } = await tickOnce(around, job);
  expect(await record()).toMatchObject({
    status: 'failed',
    error: { message: expect.stringContaining(message) },
  });
  expect(body).toHaveBeenCalledTimes(calls);
});

test('a swallowed NonRetryableError still ends the retries', async () => {
  const job = () => Promise.reject(new NonRetryableError('Gone.'));
  const { body, record } = await tickOnce(swallow, job, { retries: 2, retryDelayMs: 1000 });
  await clock.advance(30_000);
  expect(await record()).toMatchObject({ status: 'failed' });
  expect(body).toHaveBeenCalledTimes(1);
});

test('a next that is called after the run starts nothing', async () => {
  let late;
  const { body } = await tickOnce((_, next) => void (late = next));
  await expect(late()).rejects.toMatchObject(refusal('INVALID_OPTION', 'without calling next()'));
  expect(body).not.toHaveBeenCalled();
});

test('a next that is called after the timeout starts nothing', async () => {
  const slow = gate();
  const { body, record } = await tickOnce((_, start) => slow.work().then(start), works, {
    timeoutMs: 5000,
  });
  await clock.advance(6000);
  slow.finish();
  await clock.advance(1000);
  expect(await record()).toMatchObject({ status: 'timed-out' });
  expect(body).not.toHaveBeenCalled();
});

test.each([
  ['returns', (_, next) => void next(), 'succeeded'],
  ['throws', (_, next) => (void next(), fail('Early.')()), 'failed'],
])('the lock is held until the job ends, although around %s before', async (_, around, status) => {
  const job = gate();
  // Not a decorated method, whose own call would keep the run open.
  const { manager } = await boot({ options: { around } });
  await manager.register('job', job.work, { everyMs: MINUTE });
  await clock.advance(MINUTE);
  const record = async () => (await manager.history('job'))[0];
  expect(await record()).toMatchObject({ status: 'running' });
  job.finish();
  await clock.advance(1000);
  expect(await record()).toMatchObject({ status });
});

test('the job has its run, also when next is called from another async context', async () => {
  const queue = new AsyncResource('queue');
  const { body, record } = await tickOnce(
    (_, next) => queue.runInAsyncScope(next),
    () => currentRun().id,
  );
  expect(body.mock.results).toEqual([{ type: 'return', value: (await record()).id }]);
});

test('it wraps each run that the library starts, once, and a context that it enters reaches no other', async () => {
  const storage = new AsyncLocalStorage<string>();
  const [inherited, seen] = [[], []];
  const note = () => void seen.push(`${currentRun().key} in ${storage.getStore()}`);
  class Local extends CronTask<number> {
    findTaskList = () => [1];
    doOneTask = note;
  }
  const Called = jobs([ExclusiveCron('call')], note);
  const { app, manager } = await boot({
    providers: [
      Called,
      jobs([ExclusiveCron('shards', { everyMs: MINUTE, shards: 2 })], note),
      jobs([ExclusiveCron('follower', { follows: 'shards' })], note),
      jobs([TaskHandler('handler')], note),
      { provide: Local, useValue: new Local('local', { everyMs: MINUTE / 2, exclusive: false }) },
    ],
    options: {
      around(run, next) {
        inherited.push(storage.getStore());
        storage.enterWith(run.key);
        return next();
      },
    },
  });
  await storage.run('request', async () => {
    await manager.register('registered', note);
    await manager.trigger('registered');
    await manager.schedule('stored', { handler: 'handler', at: new Date(clock.now()) });
    await app.get(Called).run();
  });
  await clock.advance(MINUTE + 5000);
  const keys = ['follower', 'local', 'local', 'registered', 'shards', 'shards', 'stored'];
  expect(seen.sort()).toEqual(['call in request', ...keys.map((key) => `${key} in ${key}`)]);
  expect(inherited).toEqual(keys.map(() => undefined));
});

test('anything but a function fails the boot', async () => {
  await expect(boot({ options: { around: 'cls' as any } })).rejects.toMatchObject(
    refusal('INVALID_OPTION', 'around is "cls"'),
  );
});

// In a process of its own, because nestjs-cls is CommonJS, and jest on Node 20 cannot require Nest 12.
test('with nestjs-cls, each run has its own store: in scoped constructors, proxy providers and a shared pool', async () => {
  const tenants = Array.from({ length: 12 }, (_, index) => `tenant ${index}`);
  expect(await runWithEdits('test/scopes/cls.fixture.ts', [])).toEqual({
    runs: Object.fromEntries(tenants.map((tenant) => [tenant, Array(5).fill(tenant)])),
    inherited: [],
    direct: 'caller',
  });
});
