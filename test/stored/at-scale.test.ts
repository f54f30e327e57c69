// What many stored tasks cost, in calls to the store and in what those return. Nothing here depends on the machine's speed.
import { expect, test } from '@jest/globals';
import type { TaskManager } from 'nestjs-task-lock';
import { range } from '../conformance/harness.js';
import { bootWith } from '../inside/mortal.js';
import { clock, MINUTE, store } from '../nest/app.js';
import { DAY, runs, worker } from './workers.js';

function scheduleMany(manager: TaskManager, handler: string, numbers: number[]) {
  const task = { handler, at: new Date(clock.now()) };
  return Promise.all(numbers.map((number) => manager.schedule(`${handler}:${number}`, task)));
}

async function costOf(action: () => Promise<unknown>) {
  const [calls, found] = [store.calls.length, store.found];
  await action();
  return { calls: store.calls.length - calls, found: store.found - found };
}

test('due tasks of a handler that nobody has cost an instance nothing, and delay no other task', async () => {
  const { manager } = await worker();
  await manager.schedule('steady', { handler: 'report', everyMs: 10_000 });
  // The manual clock makes every poll for two minutes after each call of `advance`.
  const twoMinutes = () => costOf(() => clock.advance(2 * MINUTE));
  const costs = [];
  for (const numbers of [range(20), range(3000, 20)]) {
    await scheduleMany(manager, 'misspelt', numbers);
    await twoMinutes();
    costs.push(await twoMinutes());
  }
  expect(costs[0].calls).toBeGreaterThan(120);
  expect(costs[1]).toEqual(costs[0]);
  expect(runs.map(({ after }) => after)).toEqual(range(48, 1).map((tick) => tick * 10_000));
  expect((await manager.health()).problems).toMatchObject([
    { code: 'NO_INSTANCE', message: expect.stringMatching(/^3020 tasks/) },
  ]);
});

test('finished tasks that expire together are deleted in bulk, and delay no other task', async () => {
  const [count, roundTripMs] = [5000, 20];
  const first = await worker();
  await scheduleMany(first.manager, 'report', range(count));
  await clock.advance(MINUTE);
  expect(runs).toHaveLength(count);
  await first.app.close();
  await clock.advance(14 * DAY - MINUTE - 2000);

  let isSlow = false;
  const { manager } = await bootWith(() => isSlow && clock.sleep(roundTripMs));
  const delays = [];
  await manager.register('steady', (run) => delays.push(clock.now() - +run.scheduledAt), { everyMs: 100 });
  const left = async () => (await manager.handlers())[0]?.tasks;
  expect(await left()).toBe(count);
  isSlow = true;
  const before = store.calls.length;
  await clock.advance(5000);
  isSlow = false;
  await clock.advance(roundTripMs);

  expect([await left(), await manager.get('report:0')]).toEqual([undefined, undefined]);
  expect(delays.length).toBeGreaterThanOrEqual(49);
  expect(Math.max(...delays)).toBeLessThanOrEqual(2 * roundTripMs);
  const changes = store.calls.slice(before).filter((name) => name === 'change').length;
  expect(changes - 2 * delays.length).toBeLessThanOrEqual(count / 100);
});
