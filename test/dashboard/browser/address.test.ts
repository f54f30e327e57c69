// The view lives in the address: paging, Back, reloads, and addresses that lead nowhere.
import { beforeAll, expect, test } from '@jest/globals';
import { runSql } from '../../support/servers.js';
import { waitFor } from '../../support/wait.js';
import { LEAP_DAY } from '../app.js';
import { describeSite } from './site.js';

describeSite((site, testOnce) => {
  const scroll = () => site.tab.page.evaluate(() => Math.round(scrollY));
  const seeScroll = (top: number) => waitFor(async () => (await scroll()) === top, `a scroll of ${top}`);
  const seeFirstRun = ({ id }) =>
    site.tab.page.locator(`.runs tbody tr:first-child[id="run-${id}"]`).waitFor();

  /** Declares a task with that many records, and gives them, newest first. */
  async function withHistory(key: string, count: number) {
    await site.worker.call('lock', key, count);
    await site.declare(key, 'quick');
    return site.tasks.history(key, { limit: count });
  }

  beforeAll(() =>
    Promise.all(Array.from({ length: 80 }, (_, index) => site.declare(`job-${index}`, 'quick', LEAP_DAY))),
  );

  testOnce(
    'Back and "All tasks" keep the search, the page and the scroll, and a reload keeps the zone',
    async () => {
      const { tab } = site;
      const { page } = tab;
      await tab.open({ search: 'job-' });
      await page.getByLabel('Times in').selectOption('UTC');
      await tab.link('Next').click();
      await tab.link('job-79').scrollIntoViewIfNeeded();
      const top = await scroll();
      expect(top).toBeGreaterThan(500);
      for (const goBack of [() => page.goBack(), () => tab.link('All tasks').click()]) {
        await tab.link('job-79').click();
        await tab.see('05:00:00', '.facts');
        await goBack();
        await tab.see('51–80 of 80');
        await seeScroll(top);
      }
      await page.reload();
      await seeScroll(top);
      expect(await page.getByLabel('Times in').inputValue()).toBe('UTC');
    },
  );

  for (const [page, rows] of [
    ['0', '1–50'],
    ['-3', '1–50'],
    ['two', '1–50'],
    ['2.', '51–80'],
    ['999', '51–80'],
  ]) {
    testOnce(`?page=${page} shows the nearest page`, async () => {
      await site.tab.open({ search: 'job-', page });
      expect(await site.tab.page.locator('.pages .muted').textContent()).toBe(`${rows} of 80`);
    });
  }

  test('the address of pruned records says so, and shows the oldest that are left', async () => {
    const runs = await withHistory('pruned', 40);
    const oldest = runs.slice(30).map(({ id }) => `'${id}'`);
    await runSql(site.database.url, `DELETE FROM task_run WHERE id IN (${oldest.join()})`);
    await site.tab.open({ task: 'pruned', before: runs[35].id });
    await site.tab.see('The records at this address have been pruned');
    expect(await site.tab.page.locator('.runs tbody tr').count()).toBeGreaterThan(20);

    await site.tab.open({ task: 'pruned', run: runs[35].id });
    await site.tab.see('No record of this run');
    await site.tab.leaveAfterLogging(/status of 404/);
  });

  test('a history pages both ways with no jump to the top, and keeps the focus', async () => {
    const { tab } = site;
    const runs = await withHistory('paged', 70);
    await tab.open({ task: 'paged' });
    await seeFirstRun(runs[0]);
    await tab.page.evaluate(() => scrollTo(0, 100));
    await tab.link('Older').focus();
    for (const first of [30, 60]) {
      await tab.page.keyboard.press('Enter');
      await seeFirstRun(runs[first]);
      expect([await scroll(), await tab.page.locator(':focus').allTextContents()]).toEqual([100, ['Older']]);
    }
    for (const first of [30, 0]) {
      await tab.link('Newer').click();
      await seeFirstRun(runs[first]);
    }
  });

  test('a history jumps to a date', async () => {
    const { tab } = site;
    const runs = await withHistory('dated', 70);
    // The records from the 46th on are moved to one moment, long ago.
    for (const { id, startedAt } of runs.slice(45)) {
      const moved = `REPLACE(record, '${startedAt.getTime()}', '${Date.parse('2020-06-01T10:00:30Z')}')`;
      await runSql(site.database.url, `UPDATE task_run SET record = ${moved} WHERE id = '${id}'`);
    }
    await tab.open({ task: 'dated' });
    const jumpTo = async (minute: string) => {
      await tab.page.getByLabel('Jump to a date').fill(minute);
      await tab.button('Jump').click();
    };
    await jumpTo('2020-06-01T12:00');
    await seeFirstRun(runs[45]);
    await jumpTo('2020-06-01T11:59');
    await tab.see('No record is as old as that');
  });

  test('the list stays live after Older and Newest, and an open row keeps its place on the screen', async () => {
    const { tab } = site;
    const runs = await withHistory('live', 40);
    await tab.open({ task: 'live' });
    const row = tab.page.locator(`[id="run-${runs[12].id}"]`);
    await row.getByRole('button').click();
    await tab.link('Older').click();
    await seeFirstRun(runs[30]);
    await tab.link('Newest').click();
    await seeFirstRun(await site.tasks.triggerAndWait('live'));

    await row.getByRole('button').click();
    await tab.button('Run again…').click();
    const { y } = await row.boundingBox();
    await tab.button('Run').click();
    await seeFirstRun({ id: (await site.started('live', 2)).runId });
    expect(await row.getByRole('button').getAttribute('aria-expanded')).toBe('true');
    expect(Math.abs((await row.boundingBox()).y - y)).toBeLessThan(2);
  });
});
