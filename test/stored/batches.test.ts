// What a backlog costs in calls to the store, on one instance and on several.
import { expect, test } from '@jest/globals';
import { range } from '../conformance/harness.js';
import { boot, clock, MINUTE, store } from '../nest/app.js';
import { at, runs, worker } from './workers.js';

const COUNT = 300;

test.each([1, 3])(
  'on %i instances, each change releases ten runs and claims the next ten',
  async (instances) => {
    const { manager } = await boot();
    await Promise.all(
      range(COUNT).map((id) => manager.schedule(`r:${id}`, { handler: 'report', at: at(MINUTE) })),
    );
    for (const _ of range(instances)) await worker({ maxPerInstance: 10 });
    await clock.advance(MINUTE - 1);
    const before = store.calls.length;
    await clock.advance(1);
    expect([runs.length, new Set(runs.map(({ key }) => key)).size]).toEqual([COUNT, COUNT]);
    const changes = store.calls.slice(before).filter((call) => call === 'change');
    expect(changes.length).toBeGreaterThanOrEqual(COUNT / 10);
    expect(changes.length).toBeLessThanOrEqual(COUNT / 10 + 3 * instances);
  },
);

test('a backlog goes on between polls, also when two searches are under way at once', async () => {
  const { manager } = await boot();
  await Promise.all(
    range(400).map((id) => manager.schedule(`r:${id}`, { handler: 'report', at: at(MINUTE + 100) })),
  );
  await worker({ maxPerInstance: 500 });
  await clock.advance(MINUTE + 600);
  expect(runs).toHaveLength(400);
});

test('a schedule that changes nothing does not hide its due task', async () => {
  const { manager } = await worker({ maxPerInstance: 1 }, () => runs.length === 1 && clock.sleep(100));
  const scheduleAll = () =>
    Promise.all(range(120).map((id) => manager.schedule(`r:${id}`, { handler: 'report', at: at(0) })));
  await scheduleAll();
  await clock.advance(10);
  expect(await scheduleAll()).toContain('unchanged');
  await clock.advance(200);
  expect(runs).toHaveLength(120);
});
