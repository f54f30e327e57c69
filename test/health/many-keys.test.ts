// What the app pays for is what is due or in trouble, however many rows there are.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, jest, test } from '@jest/globals';
import { TaskHandler } from 'nestjs-task-lock';
import { POLL_PAGE_SIZE } from '../../lib/core/store/task-store.js';
import { TaskReader } from '../../lib/engine/control/task-reader.js';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { HOUR, LEAP_DAY, Site, STORES } from './site.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

function liveHeap() {
  collectGarbage();
  return process.memoryUsage().heapUsed;
}

const KEYS = 100_000;

class Reports {
  @TaskHandler('report')
  async send() {}
}

describeOn(STORES, (name) => {
  test('100,000 one-off keys cost health no rows and no heap, and stop nothing when they expire together', async () => {
    const site = await Site.on(name);
    const maker = await site.boot();
    await maker.locks.runExclusive('once', () => {});
    await maker.register('orphan', LEAP_DAY);
    await maker.close();
    await site.copyRow('once', KEYS);

    // Its heartbeat outlasts the days that pass below. After a lapse of its own, health would not name the orphan.
    const app = await site.boot({ pollMs: 1000, leaseMs: 16 * 24 * HOUR });
    const [rowsBefore, heapBefore] = [site.rowsReceived, liveHeap()];
    let heapAfterScan: number;
    const visitKeys = Reflect.get(TaskReader.prototype, 'visitKeys');
    jest.spyOn(TaskReader.prototype, 'visitKeys').mockImplementationOnce(async function (...args) {
      await visitKeys.apply(this, args);
      heapAfterScan = liveHeap();
    });
    expect((await app.tasks.health()).problems).toMatchObject([{ code: 'NO_INSTANCE', key: 'orphan' }]);
    expect(site.rowsReceived - rowsBefore).toBeLessThan(KEYS / 100);
    // The rows' text alone has 30 MB.
    expect(heapAfterScan - heapBefore).toBeLessThan(10e6);

    site.aheadMs = 15 * 24 * HOUR;
    await app.register('job');
    await waitFor(async () => (await site.countRows()) < KEYS, 'the deleting to begin');
    for (let round = 0; round < 3; round++) {
      await app.nextRun('job');
      expect(await app.locks.runExclusive('direct', () => round)).toEqual({ ran: true, value: round });
    }
    expect((await app.tasks.health()).problems.map(({ key }) => key)).toEqual(['orphan']);
    expect(await site.countRows()).toBeGreaterThan(KEYS / 2);
    await waitFor(async () => (await site.countRows()) < KEYS - 2 * POLL_PAGE_SIZE, 'the deleting to go on');
    expect(site.logged(/^error/)).toEqual([]);
  });

  test('healthy tasks cost health no rows', async () => {
    const site = await Site.on(name);
    const [worker, observer] = [await site.boot({ pollMs: HOUR }), await site.boot({ pollMs: HOUR })];
    await worker.register('job', { ...LEAP_DAY, maxSuccessAgeMs: HOUR });
    await site.copyRow('job', 5000);
    const before = site.rowsReceived;
    expect(await observer.tasks.health()).toEqual({ ok: true, problems: [] });
    expect(site.rowsReceived - before).toBeLessThan(100);
  });

  test("the dashboard's overview costs the same calls and rows beside 100,000 stored tasks as beside one", async () => {
    const site = await Site.on(name);
    const maker = await site.boot();
    await maker.tasks.schedule('mail', { handler: 'report', ...LEAP_DAY });
    await maker.close();
    // It has the handler, so that the tasks are healthy, and it neither polls nor beats during a read.
    const settings = { pollMs: HOUR, leaseMs: HOUR };
    const view = await site.openDashboard(settings, [Reports]);
    async function costOfOverview(tasks: number) {
      const costs = [];
      // A chore in the background can add to any one read.
      for (let round = 0; round < 3; round++) {
        await view.forget();
        const [statements, rows] = [site.statementsSent, site.rowsReceived];
        expect((await view('overview')).totals).toMatchObject({ all: tasks, trouble: 0 });
        costs.push(site.statementsSent - statements + site.rowsReceived - rows);
      }
      return Math.min(...costs);
    }
    const besideOne = await costOfOverview(1);
    await site.copyRow('mail', KEYS - 1);
    expect(besideOne).toBeGreaterThan(0);
    expect(await costOfOverview(KEYS)).toBe(besideOne);
  });

  test('health lists 100 problems of a code and counts the rest, and the dashboard marks them all', async () => {
    const site = await Site.on(name);
    const [gone, app] = [await site.boot(), await site.boot()];
    await gone.register('orphan', LEAP_DAY);
    await Promise.all([app.register('sound', LEAP_DAY), app.register('torn', LEAP_DAY)]);
    await gone.close();
    // More than a page of the scan.
    await site.copyRow('orphan', 619);
    await site.writeText('torn', '{');

    const { ok, problems, counts } = await app.tasks.health();
    expect([ok, counts]).toEqual([false, { NO_INSTANCE: 620, DAMAGED_ROW: 1 }]);
    expect(problems.map(({ code }) => code).sort()).toEqual([
      'DAMAGED_ROW',
      ...Array(100).fill('NO_INSTANCE'),
    ]);

    const view = await site.openDashboard();
    const { totals, tasks } = await view('overview?filter=trouble&page=13');
    expect(totals).toMatchObject({ all: 622, trouble: 621 });
    expect(tasks.map((task) => task.problems[0].code)).toEqual([
      ...Array(20).fill('NO_INSTANCE'),
      'DAMAGED_ROW',
    ]);
  });
});
