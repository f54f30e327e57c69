import { beforeEach, describe, expect, test } from '@jest/globals';
import { UNSETTLED } from '../../lib/core/row/row-index.js';
import { readAll } from '../support/read-all.js';
import { aborted, LEASE, never, Rig, storeDown } from './rig.js';

let rig: Rig, ticks;
const noteTick = (run) => void ticks.push(run.scheduledAt.getTime());
const keys = (count) => Array.from({ length: count }, (_, index) => `job-${index}`);
beforeEach(() => {
  rig = new Rig();
  ticks = [];
});

test('each tick starts on time, once, and a job or listener that throws stops no later one', async () => {
  const job = (run) => {
    ticks.push([run.scheduledAt.getTime(), rig.time]);
    throw new Error('job');
  };
  for (const instance of [rig.instance(), rig.instance()]) {
    instance.hooks.onEvent = () => {
      throw new Error('listener');
    };
    await instance.host('job', job, { everyMs: 700 });
  }
  await rig.advance(2100);
  expect(ticks).toEqual([700, 1400, 2100].map((tick) => [tick, tick]));
});

test('ticks resume by themselves after an outage, and the gap is recorded', async () => {
  const a = rig.instance();
  await a.host('job', noteTick, { everyMs: 10_000 });
  a.intercept = storeDown;
  await rig.advance(45_000);
  a.intercept = (send) => send();
  await rig.advance(5000);
  expect(ticks).toEqual([40_000, 50_000]);
  expect((await a.control.history('job')).at(-1)).toMatchObject({ reason: 'missed', count: 3 });
});

test('a timeoutMs that is shorter than a round trip is reported, and does not flood the store', async () => {
  const a = rig.instance();
  await a.host('job', noteTick, { timeoutMs: 1 });
  await a.control.trigger('job');
  a.intercept = (send) =>
    rig
      .sleep(5)
      .then(send)
      .finally(() => rig.sleep(5));
  await rig.advance(5000);
  expect(await rig.store.readEntries({ kind: 'run', key: 'job', limit: 99 })).toHaveLength(5);
  expect(a.events.find(({ error }) => error).error.message).toContain('timeoutMs of 1 ms');
});

test('a busy row is looked at again', async () => {
  const a = rig.instance({ pollMs: 60_000 });
  await a.host('job', noteTick, { everyMs: 10_000 });
  a.intercept = (send, method) => (method === 'change' && rig.time < 10_100 ? ['busy'] : send());
  await rig.advance(10_500);
  expect(ticks).toEqual([10_000]);
});

test.each([
  ['is reported as locked', false, true],
  ['is not, if another instance keeps running it', true, false],
])('a row that is busy at every claim %s', async (_, isRunElsewhere, isReported) => {
  const a = rig.instance();
  for (const instance of isRunElsewhere ? [a, rig.instance()] : [a])
    await instance.host('job', noteTick, { everyMs: 2000 });
  a.intercept = (send, method) => (method === 'change' ? ['busy'] : send());
  await rig.advance(60_000);
  expect(ticks).toHaveLength(isRunElsewhere ? 30 : 0);
  expect(a.events.some(({ error }) => error?.message.includes('stayed locked'))).toBe(isReported);
});

test('nor is a row that stays due, while another instance works through its shards', async () => {
  const [unlucky, other] = [rig.instance(), rig.instance()];
  for (const instance of [unlucky, other]) await instance.host('job', () => rig.sleep(500), { shards: 200 });
  unlucky.intercept = (send, method) => (method === 'change' ? ['busy'] : send());
  await other.control.trigger('job');
  await rig.advance(60_000);
  expect(await other.statuses('job')).toEqual(['running']);
  expect(unlucky.calls.filter((method) => method === 'change').length).toBeGreaterThan(30);
  expect(unlucky.events.filter(({ error }) => error)).toEqual([]);
});

test.each([10, 1000])('an idle instance with %d tasks makes under 1.5 calls a second', async (count) => {
  const a = rig.instance();
  await Promise.all(keys(count).map((key) => a.host(key, noteTick, { cron: '@yearly' })));
  a.calls.length = 0;
  await rig.advance(120_000);
  expect(a.calls.length).toBeLessThan(180);
});

test('claims, renewals and releases that come together share their changes', async () => {
  const a = rig.instance();
  const done = rig.sleep(LEASE / 5);
  const results = Promise.all(keys(1000).map((key) => a.run(key, () => done)));
  await rig.advance(LEASE / 5);
  expect((await results).filter(({ ran }) => ran)).toHaveLength(1000);
  expect(a.calls.filter((method) => method === 'change')).toHaveLength(15);
});

test('a row that cannot be read fails its own key only', async () => {
  const a = rig.instance();
  const broken = {
    controls: { paused: false },
    state: { retries: 5, holder: { leaseUntil: 0 } },
    index: UNSETTLED,
    entries: [],
  };
  await rig.store.change([{ key: 'broken', create: true }], () => broken as any);
  const results = await Promise.allSettled([a.run('broken', () => {}), a.run('sound', () => {})]);
  expect(results).toMatchObject([{ reason: { code: 'STORE_UNAVAILABLE' } }, { value: { ran: true } }]);
});

test('maxConcurrentRuns makes ticks wait their turn', async () => {
  const a = rig.instance({ maxConcurrentRuns: 2 });
  const job = () => (ticks.push(rig.time), rig.sleep(100));
  await Promise.all(keys(5).map((key) => a.host(key, job, { everyMs: 10_000 })));
  await rig.advance(11_000);
  expect(ticks).toEqual([10_000, 10_000, 10_100, 10_100, 10_200]);
});

test.each([false, true])(
  'a deleted row is declared again (made anew by a direct call: %p)',
  async (called) => {
    const [a, b] = [rig.instance(), rig.instance()];
    await a.host('job', noteTick, { everyMs: 1000 });
    await b.control.remove('job');
    if (called) await b.run('job', () => {});
    await rig.advance(2000);
    expect(ticks).toEqual([2000]);
  },
);

test('the instance that removes a task stops hosting it', async () => {
  const a = rig.instance();
  await a.host('job', noteTick, { everyMs: 1000 });
  await a.control.remove('job');
  await rig.advance(2 * LEASE);
  expect(await a.control.list()).toEqual([]);
});

test('new code warns once, and takes over when the old instance has died', async () => {
  const [old, fresh] = [rig.instance(), rig.instance()];
  await old.host('job', noteTick, { everyMs: 1000 });
  await fresh.host('job', noteTick, { everyMs: 5000 });
  await rig.advance(2 * LEASE);
  expect((await fresh.control.get('job')).schedule).toEqual({ everyMs: 1000 });
  old.intercept = storeDown;
  await rig.advance(LEASE + 1000);
  expect((await fresh.control.get('job')).schedule).toEqual({ everyMs: 5000 });
  expect(fresh.warnings).toEqual([
    expect.stringContaining('every 1000 ms, where this code has every 5000 ms'),
  ]);
});

test('an outage that silences everyone does not let old code undo a deploy', async () => {
  const [fresh, old] = [rig.instance(), rig.instance()];
  await fresh.host('job', noteTick, { everyMs: 5000 });
  await old.host('job', noteTick, { everyMs: 1000 });
  fresh.intercept = old.intercept = storeDown;
  await rig.advance(2 * LEASE);
  old.intercept = (send) => send();
  await rig.advance(LEASE / 2);
  fresh.intercept = old.intercept;
  await rig.advance(2 * LEASE);
  expect((await fresh.control.get('job')).schedule).toEqual({ everyMs: 5000 });
});

test('an instance without the code records missed ticks, and health names what is wrong', async () => {
  const [host, observer] = [rig.instance(), rig.instance()];
  await host.host('job', noteTick, { everyMs: 100_000, maxSuccessAgeMs: 150_000 });
  expect(await observer.control.health()).toEqual({ ok: true, problems: [] });
  await host.engine.close();
  await rig.advance(160_000);
  const codes = async () => (await observer.control.health()).problems.map(({ code }) => code);
  expect(await codes()).toEqual(['OVERDUE', 'NO_INSTANCE', 'STALE_SUCCESS']);
  expect(observer.events.map(({ type }) => type)).toEqual(['skipped', 'overdue']);
  observer.intercept = storeDown;
  expect(await codes()).toEqual(['STORE_UNAVAILABLE']);
});

describe('history', () => {
  test('is kept to maxPerTask and keepDays', async () => {
    const a = rig.instance({ pollMs: 60_000, history: { maxPerTask: 5, keepDays: 0.001 } });
    await a.host('job', noteTick, { everyMs: 1000 });
    await rig.advance(20_000);
    expect(await a.statuses('job')).toHaveLength(5);
    await a.control.reschedule('job', { cron: '@yearly' });
    await rig.advance(100_000);
    expect(await a.statuses('job')).toEqual([]);
  });

  test('can be off, and the rows of one-off keys are pruned all the same', async () => {
    const a = rig.instance({ pollMs: 86_400_000, history: false });
    await a.run('once', () => {});
    expect(await a.statuses('once')).toEqual([]);
    rig.time += 14 * 86_400_000;
    await rig.advance(0);
    expect((await readAll(rig.store)).rows).toEqual([]);
  });
});

test('a poll that finds a row due during its claim opens no second change as the job starts', async () => {
  const a = rig.instance();
  // On SQL a new key's row is inserted ahead of its first claim, and is due until that has been written.
  await rig.store.change([{ key: 'job', create: true }], (row) => ({
    ...row,
    index: UNSETTLED,
    entries: [],
  }));
  a.intercept = (send, method) => (method === 'change' ? rig.sleep(1500).then(send) : send());
  void a.run('job', never);
  await rig.advance(2000);
  expect(await a.statuses('job')).toEqual(['running']);
  expect(a.calls.filter((method) => method === 'change')).toHaveLength(1);
});

describe('shutdown', () => {
  test('lets a run finish while renewing, starts no tick, and leaves no timer', async () => {
    const a = rig.instance({ shutdownTimeoutMs: 10 * LEASE });
    await a.host('long', () => rig.sleep(3 * LEASE), { everyMs: 1000 });
    await a.host('short', noteTick, { everyMs: 1000 });
    await rig.advance(1000);
    const closed = a.engine.close();
    await rig.advance(3 * LEASE);
    await closed;
    expect([ticks, rig.timers.size]).toEqual([[1000], 0]);
    expect((await rig.store.readEntries({ kind: 'run', key: 'long', limit: 9 })).at(-1).status).toBe(
      'succeeded',
    );
    await expect(a.run('late', () => {})).rejects.toMatchObject({ code: 'SHUTTING_DOWN' });
  });

  test('runs a claim that commits meanwhile', async () => {
    const a = rig.instance();
    await a.host('job', noteTick, { everyMs: 1000 });
    a.intercept = (send) => rig.sleep(100).then(send);
    await rig.advance(1050);
    const closed = a.engine.close();
    await rig.advance(1000);
    await closed;
    expect(ticks).toEqual([1000]);
  });

  test('aborts after shutdownTimeoutMs, and five seconds later leaves a stubborn run to its lease', async () => {
    const [a, b] = [rig.instance(), rig.instance()];
    await a.host('polite', aborted, { everyMs: 100_000 });
    await a.host('stubborn', never, { everyMs: 100_000 });
    await rig.advance(100_000);
    const closedAt = a.engine.close().then(() => rig.time);
    await rig.advance(25_000);
    expect(await closedAt).toBe(125_000);
    expect([await b.statuses('polite'), await b.statuses('stubborn')]).toEqual([
      ['interrupted'],
      ['running'],
    ]);
    expect(a.warnings).toEqual([expect.stringContaining('"stubborn" is still running')]);
    await rig.advance(LEASE);
    expect(await b.statuses('stubborn')).toEqual(['interrupted']);
  });
});
