// A stored task and a chain's successes are nowhere but in their rows, so a repair must keep what it can.
import { expect, test } from '@jest/globals';
import { currentRun } from 'nestjs-task-lock';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { openEngine } from '../conformance/open-engine.js';
import { Site, STORES } from '../health/site.js';
import { later } from '../sql/scene.js';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';

const elsewhere = (text: string) =>
  text.replace('"sequence":', '"untrimmed":"?","sequence":').replace(/"untrimmed":\d+/, '"untrimmed":"?"');
const inField = (field: string) => (text: string) => text.replace(`"${field}":`, `"${field}":7,"was":`);

describeOn(STORES, (name) => {
  async function setUp() {
    const site = await Site.on(name);
    const app = await site.boot();
    /** Resolves to what health says of the row. */
    async function damage(key: string, edit: (text: string) => string) {
      await site.writeText(key, edit(await site.readText(key)));
      return (await app.tasks.get(key)).problems[0].message;
    }
    async function startWorker() {
      const runs = [];
      const report = ({ key, input }) => runs.push([key, input]);
      const engine = await openEngine(site.newStore(), systemClock, { pollMs: 50 }, { report });
      later(engine.close);
      return runs;
    }
    async function startFollower() {
      const inputs = [];
      const { tasks, close } = await site.boot();
      await tasks.register('transform', () => inputs.push(currentRun().input), { follows: 'export' });
      return { inputs, close, until: (input) => waitFor(() => inputs.includes(input), `input ${input}`) };
    }
    const succeed = (result: number) => app.locks.runExclusive('export', (run) => run.setResult(result));
    return { site, tasks: app.tasks, damage, startWorker, startFollower, succeed };
  }

  test('a repair keeps a stored task whose definition is sound, and does not run a reminder again', async () => {
    const { tasks, damage, startWorker } = await setUp();
    const reminder = { handler: 'report', at: new Date(), input: 1 };
    await tasks.schedule('waits', reminder);
    await tasks.schedule('ticks', { handler: 'report', cron: '0 5 29 2 *', input: 2 });
    await tasks.reschedule('ticks', { everyMs: 500 });
    for (const key of ['waits', 'ticks']) {
      expect(await damage(key, elsewhere)).toMatch(/keeps its history\.$/);
      expect(await tasks.repair(key)).toBe(true);
    }
    const runs = await startWorker();
    await waitFor(async () => (await tasks.get('waits')).lastRun, 'the reminder to run');

    await damage('waits', elsewhere);
    await tasks.repair('waits');
    expect(await tasks.schedule('waits', reminder)).toBe('finished');
    const { length } = runs;
    await waitFor(() => runs.length > length + 1, 'further ticks');
    expect(runs.filter(([key]) => key === 'waits')).toEqual([['waits', 1]]);
    expect(runs).toContainEqual(['ticks', 2]);
  });

  test('health says to schedule a task again whose definition is lost, and that works', async () => {
    const { site, tasks, damage, startWorker } = await setUp();
    const edits = { field: inField('options'), cut: (text: string) => text.slice(0, -20) };
    const reminder = { handler: 'report', at: new Date() };
    for (const [key, edit] of Object.entries(edits)) {
      await tasks.schedule(key, reminder);
      const message = await damage(key, edit);
      expect(message).toContain('schedule() it again');
      expect((await tasks.health()).problems).toContainEqual({ code: 'DAMAGED_ROW', key, message });
      await tasks.repair(key);
      expect(await tasks.schedule(key, reminder)).toBe('created');
    }
    // Where the row cannot show that the key was free, it stays taken for a lease.
    site.aheadMs = 30_000;
    const runs = await startWorker();
    await waitFor(() => runs.length === 2, 'both to run');
  });

  test('a repair of either side of a chain keeps the successes that are yet to run', async () => {
    const { tasks, damage, startFollower, succeed } = await setUp();
    await (await startFollower()).close();
    await succeed(1);
    for (const key of ['export', 'transform']) {
      expect(await damage(key, elsewhere)).toMatch(/keeps its history\.$/);
      await tasks.repair(key);
    }
    await succeed(2);
    const follower = await startFollower();
    await follower.until(2);
    expect(follower.inputs).toEqual([1, 2]);
  });

  test.each([
    ['export', 'feed'],
    ['transform', 'following'],
  ])("health says what is lost with %s's %s, and the chain goes on after a repair", async (key, field) => {
    const { site, tasks, damage, startFollower, succeed } = await setUp();
    const follower = await startFollower();
    expect(await damage(key, inField(field))).toContain('trigger() the follower');
    await tasks.repair(key);
    await waitFor(async () => (await site.readText(key)).includes(`"${field}":{`), 'the chain to be back');
    await succeed(1);
    await follower.until(1);
  });

  test('a follower misses no success of an upstream that was restored from a copy', async () => {
    const { site, startFollower, succeed } = await setUp();
    const follower = await startFollower();
    await succeed(1);
    const copy = await site.readText('export');
    for (const result of [2, 3]) await succeed(result);
    await follower.until(3);
    await site.writeText('export', copy);
    for (const result of [4, 5, 6]) await succeed(result);
    await follower.until(6);
    expect(follower.inputs).toEqual([1, 2, 3, 4, 5, 6]);
  });
});
