// Many commands at once. These go by counts, by order and by the test's own clock, and never by the machine's speed.
import { expect, test } from '@jest/globals';
import {
  MAX_KEYS_UNDER_WAY,
  MAX_WAITING_COMMANDS,
  MAX_WAITING_MIB,
} from '../../lib/engine/control/command-gate.js';
import { resolveHandler } from '../../lib/core/options/stored-options.js';
import { OneTaskError } from '../../lib/core/task-lock.error.js';
import { gate } from '../support/gate.js';
import { LEASE, never, outcomeOf, Rig, storeDown } from './rig.js';

const TRIP_MS = 20;
const TASK = { handler: 'mail', at: new Date(86_400_000) };

/** An instance whose writes each take a round trip. `sent` has the keys of all writes, in order. */
function setUp() {
  const rig = new Rig();
  const instance = rig.instance();
  const sent: string[] = [];
  instance.intercept = async (send, method, [targets]) => {
    if (method !== 'change') return send();
    sent.push(...targets.map(({ key }) => key));
    await rig.sleep(TRIP_MS);
    return send();
  };
  const { stored } = instance.engine;
  /** How many calls have ended in each way. */
  const ends: Record<string, number> = {};
  const count = (end: string) => (ends[end] = (ends[end] ?? 0) + 1);
  const countError = ({ code }) => count(code);
  const bulk = (size: number, task: object = TASK, keyOf = (index: number) => `mail:${index}`) => {
    for (let index = 0; index < size; index++) stored.schedule(keyOf(index), task).then(count, countError);
  };
  const advanceUntil = async (isMet: () => boolean) => {
    while (!isMet()) {
      if (rig.time > 60_000) throw new Error('It has not ended after a minute.');
      await rig.advance(TRIP_MS / 2);
    }
  };
  /** Moves the clock until the promise has settled, and says how long that took. */
  const timeOf = async (promise: Promise<unknown>) => {
    const startedAt = rig.time;
    let endedAt: number | undefined;
    void outcomeOf(promise).then(() => (endedAt = rig.time));
    await advanceUntil(() => endedAt !== undefined);
    await promise;
    return endedAt - startedAt;
  };
  const finish = (calls: number) =>
    advanceUntil(() => Object.values(ends).reduce((sum, each) => sum + each, 0) === calls);
  return { rig, instance, stored, control: instance.control, sent, ends, bulk, timeOf, finish };
}

test('200,000 schedule calls at once delay no tick, direct call or lone command, and go in order', async () => {
  const { rig, instance, control, sent, ends, bulk, timeOf } = setUp();
  const delays: number[] = [];
  await timeOf(instance.host('steady', (run) => delays.push(rig.time - +run.scheduledAt), { everyMs: 100 }));
  await timeOf(instance.host('other', () => {}));
  bulk(200_000);
  expect(await timeOf(instance.run('direct', () => {}))).toBeLessThanOrEqual(4 * TRIP_MS);
  expect(await timeOf(control.setPaused('other', true))).toBeLessThanOrEqual(3 * TRIP_MS);
  await rig.advance(550 - rig.time);
  expect(delays).toHaveLength(5);
  expect(Math.max(...delays)).toBeLessThanOrEqual(2 * TRIP_MS);

  const mails = sent.filter((key) => key.startsWith('mail:'));
  expect(mails.length).toBeGreaterThan(5 * MAX_KEYS_UNDER_WAY);
  expect(mails.length - ends.created).toBeLessThanOrEqual(MAX_KEYS_UNDER_WAY);
  expect(mails.findIndex((key, index) => key !== `mail:${index}`)).toBe(-1);

  await timeOf(instance.engine.close());
  await rig.advance(TRIP_MS);
  expect(ends).toEqual({ created: ends.created, SHUTTING_DOWN: 200_000 - ends.created });
});

test('the wait for a turn does not count towards the deadline, and one failed write refuses nothing', async () => {
  const { rig, instance, ends, bulk, finish } = setUp();
  let hasFailed = false;
  instance.intercept = async (send, method) => {
    if (method !== 'change') return send();
    await rig.sleep(4000);
    if (hasFailed || rig.time < 15_000) return send();
    hasFailed = true;
    return storeDown();
  };
  bulk(2400);
  await finish(2400);
  expect([ends, hasFailed]).toEqual([{ created: 2400 }, true]);
});

test('the commands for one key keep their order, and a lone one takes the earlier ones past the bulk', async () => {
  const { stored, control, ends, bulk, timeOf, finish } = setUp();
  bulk(4000);
  const key = 'mail:3999';
  const commands = Promise.all([
    control.setPaused(key, true),
    stored.unschedule(key),
    stored.schedule(key, TASK),
    control.trigger(key),
    control.cancel(key),
  ]);
  await timeOf(commands);
  expect(ends.created).toBeLessThan(4000);
  const actions = (await control.records.changes(key)).map(({ action }) => action).reverse();
  expect(actions).toEqual(['schedule', 'pause', 'unschedule', 'schedule', 'trigger', 'cancel']);
  await finish(4000);
});

test("a job's own schedule calls pass a bulk, even one that it has started itself", async () => {
  const { rig, instance, stored, ends, bulk, timeOf } = setUp();
  const [bulkWaits, done] = [gate(), gate()];
  let created: number;
  const job = async () => {
    await bulkWaits.opened;
    await stored.schedule('follow-up', TASK);
    bulk(4000, TASK, (index) => `own:${index}`);
    await stored.schedule('loop', { handler: 'loop', at: TASK.at });
    created = ends.created;
    done.open();
  };
  instance.engine.addHandler({ ...resolveHandler('loop', {}, LEASE), label: 'loop', job });
  instance.engine.start();
  await timeOf(stored.schedule('loop', { handler: 'loop', at: new Date(rig.time) }));
  await rig.advance(2000);
  bulk(8000);
  bulkWaits.open();
  await timeOf(done.opened);
  expect(created).toBeLessThan(4000);
});

test('many commands for one locked key hold up no other key, and are all refused with the first', async () => {
  const { rig, instance, stored, ends, bulk, timeOf } = setUp();
  instance.intercept = async (send, method, [targets]) => {
    if (method !== 'change' || targets[0].key !== 'locked') return send();
    await rig.sleep(1000);
    return [new OneTaskError('It stayed locked.')];
  };
  bulk(1000, TASK, () => 'locked');
  await rig.advance(10);
  expect(await timeOf(stored.schedule('free', TASK))).toBe(0);
  await rig.advance(1000);
  expect(ends).toEqual({ STORE_UNAVAILABLE: 1000 });
});

test.each([
  ['refuses', 500],
  ['hangs', 5000],
])('when the store %s, all waiting calls are refused in bounded time', async (_, failsAfterMs) => {
  const { rig, instance, stored, ends, bulk, timeOf } = setUp();
  const { intercept } = instance;
  instance.intercept = () => rig.sleep(failsAfterMs).then(storeDown);
  bulk(20_000);
  await rig.advance(16_000);
  expect(ends).toEqual({ STORE_UNAVAILABLE: 20_000 });
  instance.intercept = intercept;
  await timeOf(stored.schedule('later', TASK));
});

test('a short outage refuses only the calls that met it', async () => {
  const { rig, instance, ends, bulk, finish } = setUp();
  const { intercept } = instance;
  instance.intercept = (...call) => (rig.time < 100 ? storeDown() : intercept(...call));
  bulk(2000);
  await finish(2000);
  expect(ends.STORE_UNAVAILABLE).toBeGreaterThan(0);
  expect(ends.created).toBeGreaterThan(0);
});

test.each([
  [`${MAX_WAITING_COMMANDS} commands`, MAX_WAITING_COMMANDS, undefined],
  [`${MAX_WAITING_MIB} MiB of inputs`, MAX_WAITING_MIB * 16, 'x'.repeat(64 * 1024 - 2)],
])('past %s a call is refused at once, but not an operator', async (limit, room, input) => {
  const { rig, instance, stored, control, ends, bulk } = setUp();
  instance.intercept = never;
  bulk(MAX_KEYS_UNDER_WAY + room, { ...TASK, input });
  await expect(stored.schedule('more', { ...TASK, input })).rejects.toMatchObject({
    code: 'QUEUE_FULL',
    message: expect.stringContaining(limit),
  });
  let refusal;
  control.cancel('urgent').catch((error) => (refusal = error));
  await rig.advance(0);
  expect([ends, refusal]).toEqual([{}, undefined]);
});

test('a store that answers at once still leaves the event loop its turns', async () => {
  const { instance, ends, bulk } = setUp();
  instance.intercept = (send) => send();
  bulk(5 * MAX_KEYS_UNDER_WAY);
  await new Promise((resolve) => setImmediate(resolve));
  expect(ends.created).toBeLessThanOrEqual(2 * MAX_KEYS_UNDER_WAY);
  while (ends.created < 5 * MAX_KEYS_UNDER_WAY) await new Promise((resolve) => setImmediate(resolve));
});
