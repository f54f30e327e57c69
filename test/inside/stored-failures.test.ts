// A failure is stored in its own commit, so `onFailure` is called whichever instance records it, and whichever dies.
import { beforeEach, describe, expect, test } from '@jest/globals';
import type { RunRecord, TaskManager } from 'nestjs-task-lock';
import { boot, clock, HOUR, logs, MINUTE, store } from '../nest/app.js';
import { hang, LEASE, mortal } from '../second-chances/instances.js';
import { at, DAY, fail, worker } from '../stored/workers.js';

/** Each call of `onFailure`, as `app: key`. */
let heard: string[];
beforeEach(() => void (heard = []));

const hookOf = (app: string, work: (record: RunRecord) => unknown = () => {}) => ({
  onFailure: (record: RunRecord) => (heard.push(`${app}: ${record.key}`), work(record)),
});

async function failOnce(manager: TaskManager, key = 'job') {
  await manager.register(key, fail);
  await manager.trigger(key);
  await clock.advance(0);
}

test.each([true, false])(
  'an instance with the hook is called for one that has none (history: %s)',
  async (history) => {
    const records = [];
    await boot({ options: { history, ...hookOf('alerts', (record) => records.push(record)) } });
    await failOnce((await boot({ options: { history } })).manager);
    await clock.advance(2000);
    expect(records).toMatchObject([
      { key: 'job', status: 'failed', error: { stack: expect.stringContaining('Out of paper') } },
    ]);
    await clock.advance(HOUR);
    expect([heard, store.entries('failure')]).toEqual([['alerts: job'], []]);
  },
);

test('another is called if the instance dies right after the commit that records the failure', async () => {
  await boot({ options: hookOf('survivor') });
  const doomed = await mortal(boot, hookOf('doomed'));
  // The release gets through, and nothing after it.
  store.afterCall = () => void (doomed.link.isCut ||= store.entries('failure').length > 0);
  await failOnce(doomed.manager);
  expect([doomed.link.isCut, heard]).toEqual([true, []]);
  await clock.advance(2 * LEASE);
  expect(heard).toEqual(['survivor: job']);
});

test('of several instances with the task and the hook, one is called', async () => {
  const apps = await Promise.all(['a', 'b', 'c'].map((name) => boot({ options: hookOf(name) })));
  for (const { manager } of apps) await manager.register('job', fail, { everyMs: HOUR });
  await clock.advance(3.5 * HOUR);
  expect(heard).toHaveLength(3);
});

describe('of two apps on one store', () => {
  test('each hears of its own task, although the other has recorded the loss', async () => {
    await boot({ options: hookOf('shop') });
    const [runner, spare] = [await mortal(boot, hookOf('runner')), await mortal(boot, hookOf('billing'))];
    await runner.manager.register('job', hang, { whenLost: 'fail' });
    await runner.manager.trigger('job');
    await clock.advance(0);
    await spare.manager.register('job', hang, { whenLost: 'fail' });
    await runner.kill();
    await clock.advance(LEASE - 2000);
    // Too briefly for its heartbeat to lapse.
    spare.link.isCut = true;
    await clock.advance(8000);
    expect([store.entries('failure').length, heard]).toEqual([1, []]);
    spare.link.isCut = false;
    await clock.advance(MINUTE);
    expect(heard).toEqual(['billing: job']);
  });

  test('each hears of its own handler, although the other has recorded the failure', async () => {
    const shop = await boot({ options: hookOf('shop') });
    await worker({ retries: 1, retryDelayMs: HOUR }, fail, { options: hookOf('billing') });
    await shop.manager.schedule('mail', { handler: 'report', at: at(0) });
    await clock.advance(MINUTE);
    // This drops the retry, which makes the failure final.
    await shop.manager.unschedule('mail');
    await clock.advance(MINUTE);
    expect(heard).toEqual(['billing: mail']);
  });

  test("failures that wait for one app's instance do not hide the other's", async () => {
    const [shop, billing] = [await boot({ options: hookOf('shop') }), await mortal(boot, hookOf('billing'))];
    const { manager } = await boot();
    const keys = Array.from({ length: 250 }, (_, index) => `bill-${index}`);
    for (const app of [billing.manager, manager])
      await Promise.all(keys.map((key) => app.register(key, fail)));
    billing.link.isCut = true;
    await Promise.all(keys.map((key) => manager.trigger(key)));
    await clock.advance(2000);
    await failOnce(shop.manager);
    expect(heard).toEqual(['shop: job']);
    billing.link.isCut = false;
    await clock.advance(5000);
    expect(heard.slice(1).sort()).toEqual(keys.map((key) => `billing: ${key}`).sort());
  });
});

describe('a call', () => {
  async function whileOneIsCalled(work: () => unknown) {
    const first = await mortal(boot, hookOf('first', work));
    await failOnce(first.manager);
    await (await boot({ options: hookOf('second') })).manager.register('job', fail);
    return first;
  }

  test('is repeated if its caller dies, once its lease has ended', async () => {
    (await whileOneIsCalled(hang)).link.isCut = true;
    await clock.advance(LEASE - 1000);
    expect(heard).toEqual(['first: job']);
    await clock.advance(HOUR);
    expect([heard, store.entries('failure')]).toEqual([['first: job', 'second: job'], []]);
  });

  test('is not repeated if it throws', async () => {
    await whileOneIsCalled(fail);
    await clock.advance(HOUR);
    expect([heard, store.entries('failure')]).toEqual([['first: job'], []]);
    expect(logs).toContainEqual(expect.stringMatching(/onFailure for task "job" threw: Out of paper/));
  });

  test('is not repeated if it takes longer than a lease', async () => {
    for (const name of ['a', 'b'])
      await boot({ options: { leaseMs: 3000, ...hookOf(name, () => clock.sleep(20_000)) } });
    await failOnce((await boot()).manager);
    await clock.advance(HOUR);
    expect([heard.length, store.entries('failure')]).toEqual([1, []]);
  });
});

test.each([
  [2, ['late: job']],
  [4, []],
])(
  'a failure that nobody takes waits for keepDays: a hook that comes after %d of 3 hears %j',
  async (days, calls) => {
    await failOnce((await boot({ options: { history: { keepDays: 3 } } })).manager);
    await clock.advance(days * DAY);
    expect(store.entries('failure')).toHaveLength(calls.length);
    await boot({ options: hookOf('late') });
    await clock.advance(MINUTE);
    expect(heard).toEqual(calls);
  },
);
