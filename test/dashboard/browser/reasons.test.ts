// The words on the page: why a task is in trouble, what a search finds, and what a schedule means.
import { expect, test } from '@jest/globals';
import { LEAP_DAY } from '../app.js';
import { describeSite } from './site.js';

describeSite((site, testOnce) => {
  test('a task that fails and is also stale shows both reasons whole, however long its key', async () => {
    const { tab } = site;
    const key = 'billing/'.padEnd(191, 'x');
    await site.declare(key, 'failing', { ...LEAP_DAY, maxSuccessAgeMs: 2000 });
    await site.tasks.triggerAndWait(key);
    await tab.open();
    const reasons = tab.row(key).locator('.trouble');
    await reasons.getByText('Stale').waitFor();
    const texts = await reasons.allTextContents();
    expect(texts).toEqual([
      'Failed on worker: Error: The mail server refused',
      expect.stringMatching(/^Stale: It .*\b2 s\b/),
    ]);
    expect(texts.join()).not.toMatch(/xxx|\d ms/);
    const isCut = (all: Element[]) => all.some((each) => each.scrollHeight > each.clientHeight + 1);
    expect(await reasons.evaluateAll(isCut)).toBe(false);
    expect(await tab.row(key).locator('.state').textContent()).toBe('Failed');
    await tab.expectNoFaults();
  });

  test('a lost run names the instance that lost it, and its retry the one that has it now', async () => {
    const { tab } = site;
    const options = { retries: 1, retryDelayMs: 10, leaseMs: 3000 };
    const doomed = await site.cluster.start({ options: { instanceId: 'doomed' } });
    await doomed.call('declare', 'orphaned', 'held', options);
    await site.startRun('orphaned');
    await doomed.kill();
    await site.declare('orphaned', 'held', options);
    await site.started('orphaned', 2);
    await tab.open({ search: 'orphaned' });
    await tab.see(/Lost on doomed:.*\(attempt 2 is running on worker\)/, '.tasks');
  });

  test('a search matches the state and the error that a row shows', async () => {
    const { tab } = site;
    await site.declare('found-bad', 'failing');
    await site.declare('found-good', 'quick');
    for (const key of ['found-bad', 'found-good']) await site.tasks.triggerAndWait(key);
    for (const [words, keys] of [
      ['found failed', ['found-bad']],
      ['found  MAIL SERVER refused ', ['found-bad']],
      ['found ok', ['found-good']],
    ] as const) {
      await tab.open({ search: 'found' });
      await tab.link('All 2').waitFor();
      await tab.page.getByLabel('Search tasks').fill(words);
      await tab.link('All 1').waitFor();
      expect(await tab.keys()).toEqual(keys);
    }
  });

  async function editSchedule(key: string) {
    await site.declare(key, 'quick', LEAP_DAY);
    await site.tab.open({ task: key });
    await site.tab.button('Edit schedule…').click();
    return site.tab;
  }

  testOnce(
    'a preview tells the two hours of a clock change apart, and its words agree with its ticks',
    async () => {
      const tab = await editSchedule('previewed');
      const cron = tab.page.getByLabel('Cron expression');
      // Berlin's clocks go back at 01:00 UTC on the last Sunday of October.
      const lastDay = new Date(Date.UTC(new Date().getUTCFullYear() + 1, 9, 31));
      await cron.fill(`0 0,1 ${31 - lastDay.getUTCDay()} 10 *`);
      await tab.see('only in October', '.ticks');
      const inBerlin = await tab.page.locator('.ticks td:last-child').allTextContents();
      expect(inBerlin.join('|')).toMatch(/02:00:00 (CEST|GMT\+2)\|[^|]*02:00:00 (CET|GMT\+1)/);

      await cron.fill('*/45 * * * *');
      await tab.see('At 0 and 45 minutes past the hour', '.ticks');
    },
  );

  testOnce("a dialog's errors are in the page's own words", async () => {
    const tab = await editSchedule('mistyped');
    const problem = tab.page.locator('dialog [role=alert]');
    await tab.page.getByLabel('Time zone').fill('Mars/Base');
    await problem.getByText('Mars/Base').waitFor();
    expect(await problem.textContent()).not.toContain('timeZone');
    await tab.page.getByLabel('Interval').check();
    for (const [text, words] of [
      ['0', 'The interval must be from 10 milliseconds to ten years.'],
      ['1,5', 'Give the interval in digits, such as 15 or 1.5.'],
    ]) {
      await tab.page.getByLabel('Every').fill(text);
      await problem.getByText(words).waitFor();
    }
    expect(await tab.button('Save').isDisabled()).toBe(true);
  });
});
