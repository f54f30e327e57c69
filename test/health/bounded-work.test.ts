// How much the engine does at a time. The clock is the test's, so nothing depends on the machine's speed.
import { beforeEach, expect, jest, test } from '@jest/globals';
import { CronTicks } from '../../lib/core/schedule/cron/cron-ticks.js';
import { WallTimes } from '../../lib/core/schedule/cron/wall-times.js';
import { range } from '../conformance/harness.js';
import { Rig } from '../engine/rig.js';
import { later } from '../sql/scene.js';
import { mostPerTurn } from './turns.js';

const DAY = 86_400_000;

let rig: Rig;
beforeEach(() => void (rig = new Rig()));

async function leaveTasksADayBehind() {
  const gone = rig.instance();
  const task = { cron: '* * * * *', timeZone: 'Europe/Berlin' };
  await Promise.all(range(400).map((index) => gone.host(`job-${index}`, () => {}, task)));
  await gone.engine.close();
  rig.time += DAY;
}

test('health counts the ticks of 400 tasks that are a day behind without walking them', async () => {
  await leaveTasksADayBehind();
  const steps = (['from', 'before'] as const).map((step) => jest.spyOn(WallTimes.prototype, step));
  const { control } = rig.instance();
  expect((await control.health()).counts).toEqual({ OVERDUE: 400, NO_INSTANCE: 400 });
  expect(steps.flatMap(({ mock }) => mock.calls).length).toBeLessThan(400 * 20);
  expect((await control.get('job-0')).skippedTicks.count).toBe(1439);
});

test.each([
  ['health', ({ control }) => control.health()],
  ['list', ({ control }) => control.list()],
  ['recording the gaps', () => rig.advance(3000)],
])('%s lets the event loop turn when each of 400 tasks takes a millisecond', async (_, action) => {
  await leaveTasksADayBehind();
  let counted = 0;
  const count = Reflect.get(CronTicks.prototype, 'count');
  const spy = jest.spyOn(CronTicks.prototype, 'count').mockImplementation(function (start, end) {
    counted++;
    rig.time++;
    return count.call(this, start, end);
  });
  later(() => spy.mockRestore());
  const instance = rig.instance();
  // As a server would, the store answers in a later turn.
  instance.intercept = (send) => new Promise(setImmediate).then(send);
  const most = await mostPerTurn(
    () => counted,
    () => action(instance),
  );
  expect(counted).toBeGreaterThanOrEqual(400);
  expect(most).toBeLessThan(100);
});

/** When many tasks fall due together: the most keys that are asked for at once, and how long until all have started. */
async function startTogether(count: number, roundTripMs: number) {
  const a = rig.instance({ history: false });
  const starts = [];
  const job = () => (starts.push(rig.time), rig.sleep(4000));
  await Promise.all(range(count).map((index) => a.host(`job-${index}`, job, { everyMs: 20_000 })));
  let [open, mostOpen] = [0, 0];
  a.intercept = async (send, method, [targets]) => {
    const keys = method === 'change' && rig.time < 24_000 ? targets.length : 0;
    mostOpen = Math.max(mostOpen, (open += keys));
    // A change on SQL takes four round trips.
    await rig.sleep(roundTripMs * (method === 'change' ? 4 : 1));
    open -= keys;
    return send();
  };
  await rig.advance(39_000);
  expect(starts).toHaveLength(count);
  return { mostOpen, tookMs: starts.at(-1) - 20_000 };
}

test('on a quick link few claims are open at once, which leaves some tasks to other instances', async () => {
  const { mostOpen } = await startTogether(700, 1);
  // Fair placement lets them go one by one, so a few may be waiting for their turn.
  expect([mostOpen > 40, mostOpen <= 50]).toEqual([true, true]);
});

test('on a 200 ms link more claims are open at once, and 5,000 tasks start within 15 s', async () => {
  const { mostOpen, tookMs } = await startTogether(5000, 200);
  expect([mostOpen > 550, mostOpen <= 600]).toEqual([true, true]);
  expect(tookMs).toBeLessThan(15_000);
});

test('expired keys are deleted 200 at a time, and in at most half of the time', async () => {
  const a = rig.instance({ history: { keepDays: 0.001 } });
  await Promise.all(range(3000).map((index) => a.run(`once-${index}`, () => {})));
  await rig.advance(86_000);
  let [open, mostOpen, busyMs] = [0, 0, 0];
  a.intercept = async (send, method, [targets]) => {
    if (method !== 'change') return send();
    mostOpen = Math.max(mostOpen, (open += targets.length));
    await rig.sleep(100);
    busyMs += 100;
    open -= targets.length;
    return send();
  };
  await rig.advance(5000);
  expect(mostOpen).toBe(200);
  expect(busyMs).toBeLessThanOrEqual(2500);
  await rig.advance(5000);
  expect(await a.control.list()).toEqual([]);
});
