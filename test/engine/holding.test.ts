import { beforeEach, describe, expect, test } from '@jest/globals';
import { of } from 'rxjs';
import { resolveLockOptions } from '../../lib/core/options/task-options.js';
import { currentRun, tryCurrentRun } from '../../lib/engine/run/run-context.js';
import { aborted, LEASE, never, outcomeOf, Rig, storeDown } from './rig.js';

let rig: Rig, a, b;
beforeEach(() => {
  rig = new Rig();
  [a, b] = [rig.instance(), rig.instance()];
});

const HELD = { ran: false, reason: 'held' };

test('a job that is longer than its lease keeps the key', async () => {
  const result = a.run('job', () => rig.sleep(5 * LEASE).then(() => 'done'));
  await rig.advance(5 * LEASE - 1);
  expect(await b.run('job', () => {})).toEqual(HELD);
  await rig.advance(1);
  expect(await result).toEqual({ ran: true, value: 'done' });
  expect(a.warnings).toEqual([]);
});

test('a job that never ends is aborted, and its key freed, at timeoutMs', async () => {
  let signal;
  void a.run('job', (run) => ((signal = run.signal), never()), { timeoutMs: 100_000 });
  await rig.advance(99_999);
  expect(signal.reason.code).toBe('TIMED_OUT');
  expect(await b.run('job', () => {})).toEqual(HELD);
  await rig.advance(1);
  expect(await b.run('job', () => 1)).toEqual({ ran: true, value: 1 });
  expect(await b.statuses('job')).toEqual(['succeeded', 'timed-out']);
});

test('a holder that is cut off is told before anyone can take over, however late its last answer came', async () => {
  a.intercept = async (send, method) => {
    if (method !== 'change') return send();
    a.intercept = storeDown;
    const reply = await send();
    return rig.sleep(4000).then(() => reply);
  };
  const result = outcomeOf(a.run('job', aborted).finally(() => (toldAt = rig.time)));
  let toldAt;
  await rig.advance(LEASE - 1);
  expect(await b.run('job', () => {})).toEqual(HELD);
  expect(await result).toMatchObject({ error: { code: 'LOCK_LOST' } });
  expect(toldAt).toBeLessThan(LEASE);
});

test('a job that blocks the event loop past its lease learns so at once, and the log names the remedies', async () => {
  const { value } = await a.run('job', (run) => {
    rig.time += 2 * LEASE;
    return run.signal.reason.code;
  });
  expect(value).toBe('LOCK_LOST');
  expect(a.warnings).toEqual([expect.stringMatching(/event loop was blocked.*leaseMs.*thread pool/)]);
  expect(await a.statuses('job')).toEqual(['lost']);
});

test("in one process, a stale run's release leaves the next run's lock standing", async () => {
  let endFirst;
  const first = a.run('job', () => new Promise((resolve) => (endFirst = resolve)));
  await rig.advance(0);
  rig.time += 2 * LEASE;
  void a.run('job', never);
  await rig.advance(0);
  endFirst();
  await first;
  expect(await b.run('job', () => {})).toEqual(HELD);
});

test('a claim whose answer arrives two leases late starts nothing', async () => {
  let started = false;
  a.intercept = async (send) => {
    const reply = await send();
    return rig.sleep(2 * LEASE).then(() => reply);
  };
  const result = outcomeOf(a.run('job', () => (started = true)));
  await rig.advance(2 * LEASE);
  expect(await result).toMatchObject({ error: { code: 'STORE_UNAVAILABLE' } });
  expect(started).toBe(false);
});

test('a claim and a release whose answers are lost are sent again, and count once', async () => {
  let changes = 0;
  a.intercept = (send, method) =>
    method === 'change' && changes++ % 2 === 0 ? send().then(storeDown) : send();
  const result = a.run('job', () => 1);
  await rig.advance(1000);
  expect(await result).toEqual({ ran: true, value: 1 });
  expect(await b.statuses('job')).toEqual(['succeeded']);
});

test.each([
  ['down', storeDown],
  ['holding the row locked', async () => ['busy']],
])('a store that is %s gives an error, never "held" and never a run', async (_, answer) => {
  let started = false;
  a.intercept = (send, method) => (method === 'change' ? answer() : send());
  const result = outcomeOf(a.run('job', () => (started = true)));
  await rig.advance(LEASE / 2);
  expect(await result).toMatchObject({ error: { code: 'STORE_UNAVAILABLE' } });
  expect(started).toBe(false);
});

test('a job that throws while the store is down reports its own error, which is stored later', async () => {
  const own = new Error('own');
  const result = outcomeOf(
    a.run('job', () => {
      a.intercept = storeDown;
      throw own;
    }),
  );
  await rig.advance(2 * LEASE);
  expect((await result).error).toBe(own);
  a.intercept = (send) => send();
  await rig.advance(2000);
  expect(await b.control.history('job')).toMatchObject([{ status: 'failed', error: { message: 'own' } }]);
});

test.each([undefined, 'text'])('a job that rejects with %p has failed', async (thrown) => {
  await expect(a.run('job', () => Promise.reject(thrown))).rejects.toBe(thrown);
  expect(await a.statuses('job')).toEqual(['failed']);
});

test('a job that returns an Observable gets a clear error', async () => {
  await expect(a.run('job', () => of(1))).rejects.toThrow('lastValueFrom');
});

test('a cancel from another instance aborts the signal within a poll, and frees nothing early', async () => {
  let signal;
  void a.run('job', (run) => ((signal = run.signal), never()));
  await rig.advance(1);
  expect(await b.control.cancel('job')).toBe(true);
  await rig.advance(1000);
  expect(signal.reason.code).toBe('CANCELLED');
  await rig.advance(2 * LEASE);
  expect(await b.run('job', () => {})).toEqual(HELD);
});

test('startTask holds the key until endTask', async () => {
  const terms = resolveLockOptions({}, LEASE);
  const run = await a.engine.startTask('job', terms);
  await rig.advance(2 * LEASE);
  expect(await b.engine.startTask('job', terms)).toBeUndefined();
  await expect(b.engine.endTask(run)).rejects.toMatchObject({ code: 'INVALID_OPTION' });
  await a.engine.endTask(run, new Error('bad'));
  await a.engine.endTask(run);
  expect(await b.statuses('job')).toEqual(['failed']);
});

describe('a nested call on the same key', () => {
  test('runs through, also from inside another key, but not in another app', async () => {
    const { value } = await a.run('job', async (outer) => [
      (await a.run('other', () => a.run('job', () => currentRun() === outer))).value,
      await b.run('job', () => {}),
    ]);
    expect(value).toEqual([{ ran: true, value: true }, HELD]);
  });

  test('keeps the key until it ends, even if nobody awaits it', async () => {
    void a.run('job', () => void a.run('job', () => rig.sleep(1000)));
    await rig.advance(999);
    expect(await b.run('job', () => {})).toEqual(HELD);
  });

  test('acquires normally once the run has ended', async () => {
    let later;
    await a.run('job', () => void (later = rig.sleep(1).then(() => a.run('job', () => {}))));
    await rig.advance(1);
    await later;
    expect(await a.statuses('job')).toEqual(['succeeded', 'succeeded']);
  });

  test('rejects after an abort', async () => {
    const job = () => {
      rig.time += 2 * LEASE;
      return a.run('job', () => {});
    };
    await expect(a.run('job', job)).rejects.toMatchObject({ code: 'LOCK_LOST' });
  });
});

test("the store is never called in a caller's async context", async () => {
  const seen = new Set();
  a.intercept = (send) => (seen.add(tryCurrentRun()), send());
  const result = a.run('outer', () => a.run('inner', () => rig.sleep(LEASE)));
  await rig.advance(LEASE);
  await result;
  expect([...seen]).toEqual([undefined]);
});

test('a renewal that finds the row busy waits for no timer once its answer has been slow to come', async () => {
  void outcomeOf(a.run('job', never));
  await rig.advance(0);
  const timersAtSending = [];
  let timersFired = 0;
  const { setTimer } = rig.clock;
  rig.clock.setTimer = (ms, callback) => setTimer(ms, () => (timersFired++, callback()));
  a.intercept = (send, method, [, , options]) => {
    if (method !== 'change' || !options.renewal) return send();
    if (timersAtSending.push(timersFired) > 1) return send();
    rig.time += 100;
    return ['busy'];
  };
  await rig.advance(LEASE / 2);
  expect(timersAtSending[1]).toBe(timersAtSending[0]);
  expect(timersAtSending[0]).toBeGreaterThan(0);
});
