// Work that has succeeded is not tried again by itself, whichever attempt did it.
import { currentRun, ExclusiveCron } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, MINUTE } from '../nest/app.js';
import { at, DAY, fail, runs, worker } from '../stored/workers.js';
import { ALERTING, alerts, keysIn, mail, starts, statuses } from './instances.js';

const RETRYING = { retries: 3, retryDelayMs: 10 * MINUTE };
const failFirst = () => runs.length === 1 && fail();

test('triggering each failed task while its retry waits delivers each once', async () => {
  const delivered = [];
  const { manager } = await worker(RETRYING, ({ key }) => (runs.length <= 3 ? fail() : delivered.push(key)));
  for (const key of ['a', 'b', 'c']) await manager.schedule(key, mail);
  await clock.advance(MINUTE);
  for (const key of await keysIn(manager, 'failed')) await manager.trigger(key);
  await clock.advance(DAY);
  expect([delivered.sort(), starts().slice(3)]).toEqual([['a', 'b', 'c'], Array(3).fill(MINUTE)]);
  expect(await manager.schedule('a', mail)).toBe('finished');
});

test("a trigger with a tick's scheduledAt takes the place of that tick's retry", async () => {
  const { manager } = await worker(RETRYING, failFirst);
  await manager.schedule('report', { handler: 'report', everyMs: HOUR });
  await clock.advance(HOUR + MINUTE);
  await manager.trigger('report', { scheduledAt: at(HOUR) });
  await clock.advance(50 * MINUTE);
  expect(starts()).toEqual([HOUR, HOUR + MINUTE]);
});

test.each([
  ['no scheduledAt', {}],
  ['another scheduledAt', { scheduledAt: at(0) }],
  ['an input of its own', { scheduledAt: at(HOUR), input: 7 }],
])('a trigger with %s is new work, and the retry still comes', async (_, request) => {
  const { manager } = await worker(RETRYING, failFirst);
  await manager.schedule('report', { handler: 'report', everyMs: HOUR });
  await clock.advance(HOUR + MINUTE);
  await manager.trigger('report', request);
  await clock.advance(50 * MINUTE);
  expect(starts()).toEqual([HOUR, HOUR + MINUTE, HOUR + 10 * MINUTE]);
});

test('a trigger for work that has succeeded always runs', async () => {
  const { manager } = await worker(RETRYING, failFirst);
  await manager.schedule('mail', mail);
  await clock.advance(HOUR);
  for (const request of [{}, { scheduledAt: mail.at }]) {
    await manager.trigger('mail', request);
    await clock.advance(HOUR);
  }
  expect(await statuses(manager, 'mail')).toEqual(['failed', 'succeeded', 'succeeded', 'succeeded']);
});

test('a retry that succeeds withdraws the trigger that waits behind it, and answers triggerAndWait', async () => {
  const { manager } = await worker(RETRYING, () => failFirst() || clock.sleep(5 * MINUTE));
  await manager.schedule('mail', mail);
  await clock.advance(11 * MINUTE);
  const answer = manager.triggerAndWait('mail');
  await clock.advance(HOUR);
  expect([runs.length, await answer]).toMatchObject([2, { id: runs[1].id, status: 'succeeded' }]);
});

test('a trigger that joins and fails takes no attempt from the work, which raises one alert', async () => {
  const { manager } = await worker({ retries: 1, retryDelayMs: 10 * MINUTE }, fail, ALERTING);
  await manager.schedule('mail', mail);
  await clock.advance(MINUTE);
  await manager.trigger('mail');
  await clock.advance(DAY);
  expect(starts().slice(0, 3)).toEqual([0, MINUTE, 10 * MINUTE]);
  expect([alerts.length, await manager.schedule('mail', mail)]).toEqual([1, 'failed']);
});

test("an earlier attempt's record says which run made it good", async () => {
  const { manager } = await worker({}, () => runs.length <= 2 && fail());
  await manager.schedule('report', { handler: 'report', everyMs: HOUR });
  await clock.advance(2 * HOUR + MINUTE);
  const { id } = await manager.trigger('report', { scheduledAt: at(HOUR) });
  await clock.advance(MINUTE);
  expect((await manager.history('report')).map(({ madeGoodBy }) => madeGoodBy)).toEqual([
    undefined,
    undefined,
    id,
  ]);
  expect((await manager.getRun(runs[0].id)).madeGoodBy).toBe(id);
  expect(await manager.retry('report', { runId: runs[0].id })).toBe(false);
});

test('two followed successes with one scheduledAt are two pieces of work', async () => {
  const causes = [];
  const follow = () => causes.push(currentRun().causedBy) === 1 && fail();
  const { manager } = await boot({
    providers: [
      jobs([ExclusiveCron('export', {})]),
      jobs([ExclusiveCron('load', { follows: 'export' })], follow),
    ],
  });
  const ids = [];
  for (const _ of [1, 2]) {
    ids.push((await manager.trigger('export', { scheduledAt: at(0) })).id);
    await clock.advance(MINUTE);
  }
  expect((await manager.history('load')).map(({ madeGoodBy }) => madeGoodBy)).toEqual([undefined, undefined]);
  expect(await manager.retry('load')).toBe(true);
  await clock.advance(MINUTE);
  expect(causes).toEqual([ids[0], ids[1], ids[0]]);
});

test("a trigger that joins a follower's failed work gets its input and cause, and ends its retries", async () => {
  const followed = [];
  const follow = () => followed.push(currentRun()) === 1 && fail();
  await boot({
    providers: [jobs([ExclusiveCron('export', { everyMs: HOUR })], () => currentRun().setResult('may.csv'))],
  });
  const { manager } = await boot({
    providers: [jobs([ExclusiveCron('load', { follows: 'export', ...RETRYING })], follow)],
  });
  await clock.advance(HOUR + MINUTE);
  await manager.trigger('load', { scheduledAt: at(HOUR) });
  await clock.advance(50 * MINUTE);
  const [{ id }] = await manager.history('export');
  expect(followed.map(({ input, causedBy }) => [input, causedBy])).toEqual(Array(2).fill(['may.csv', id]));
});
