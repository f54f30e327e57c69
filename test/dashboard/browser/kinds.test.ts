// What the page says and offers for each kind of task, in Chromium.
import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { TaskLockDashboardModule } from 'nestjs-task-lock/dashboard';
import type { Browser, Page } from 'playwright-core';
import { describeOn } from '../../support/servers.js';
import { bootApp, LEAP_DAY, type TestApp } from '../app.js';
import { faultsOf, launchChromium, watchForComplaints } from './chromium.js';
import { EchoHandler } from '../echo.handler.js';

describeOn(['chromium'], () => {
  let app: TestApp, browser: Browser, page: Page, complaints: string[];

  beforeAll(async () => {
    app = await bootApp('express', {
      providers: [EchoHandler],
      imports: [{}, { path: 'edit', editStoredTasks: true }].map((options) =>
        TaskLockDashboardModule.forRoot({ unprotected: true, ...options }),
      ),
    });
    // The page has a field of its own by this name.
    const input = { ticks: 3 };
    await app.tasks.schedule('report', { handler: 'echo', ...LEAP_DAY, input });
    await app.tasks.triggerAndWait('report');
    await app.tasks.reschedule('report', { cron: '0 6 29 2 *' });
    await app.tasks.schedule('reminder', { handler: 'echo', at: '2999-03-01T08:00:00Z' });
    await app.tasks.register('follower', () => {}, { follows: 'report' });
    await app.tasks.register('orphan', () => {}, { follows: 'misspelt' });
    await app.locks.runExclusive('lock', () => {});
    browser = await launchChromium();
    page = await browser.newPage({ timezoneId: 'UTC' });
    complaints = watchForComplaints(page);
  });
  afterAll(() => Promise.all([browser?.close(), app?.close()]));
  afterEach(() => expect(complaints.splice(0)).toEqual([]));

  async function open(path: string, task: string) {
    await page.goto(`${app.url}/${path}?task=${task}`);
    const facts = await page.locator('.facts').first().innerText();
    const buttons = await page.locator('.actions button, .facts button').allInnerTexts();
    return { facts, buttons: buttons.map((text) => text.trim()).join() };
  }

  test.each([
    ['tasks', 'report', /At 06:00[^]*As stored[^]*At 05:00[^]*echo/i, 'Run now…,Pause'],
    ['edit', 'report', /Override/, 'Run now…,Pause,Override schedule…,Edit task…,Delete…,Reset to this'],
    ['edit', 'reminder', /Once\s+1 Mar 2999, 08:00:00/, 'Run now…,Pause,Edit task…,Delete…'],
    ['edit', 'follower', /After each success of\s+report[^]*After its upstream/, 'Run now…,Pause'],
    ['edit', 'lock', /No schedule/, 'Pause'],
  ])('/%s says what starts %s, and offers only what can work', async (path, task, facts, buttons) => {
    expect(await open(path, task)).toEqual({ facts: expect.stringMatching(facts), buttons });
  });

  test.each([
    ['tasks', 0],
    ['edit', 1],
  ])('/%s runs a stored task, and has %i fields for its input', async (path, fields) => {
    await open(path, 'report');
    await page.getByRole('button', { name: 'Run now…' }).click();
    await page.getByText('It gets the stored input').waitFor();
    expect(await page.locator('dialog textarea').count()).toBe(fields);
    await page.getByRole('button', { name: 'Run', exact: true }).click();
    await page.getByText('Run requested').waitFor();
  });

  test('shows bounds and jitter, previews by them, and keeps them through an edit', async () => {
    const [startAt, endAt] = [new Date('2999-03-01T08:07:00.250Z'), new Date('2999-03-01T10:30:00Z')];
    const timing = { startAt, endAt, jitterMs: 60_000 };
    await app.tasks.schedule('trial', { handler: 'echo', everyMs: 3_600_000, ...timing });
    const edit = async (change: () => Promise<void>) => {
      const { facts } = await open('edit', 'trial');
      await page.getByRole('button', { name: 'Edit task…' }).click();
      await change();
      await page.getByRole('button', { name: 'Save' }).click();
      await page.getByText('Saved.').waitFor();
      return facts;
    };

    const facts = await edit(async () => {
      await page.getByLabel('Every').fill('2');
      await page.locator('.preview', { hasText: /2 hours[^]*08:07:00[^]*10:07:00[^:]*$/i }).waitFor();
    });
    expect(facts).toMatch(/From\s+1 Mar 2999, 08:07:00\s+Until\s+1 Mar 2999, 10:30:00\s+Jitter\s+Up to 1/i);
    expect(await app.tasks.get('trial')).toMatchObject({ schedule: { everyMs: 7_200_000 }, options: timing });

    await edit(() => page.getByRole('radio', { name: 'Only when triggered' }).check());
    expect((await app.tasks.get('trial')).options).toEqual({ jitterMs: 60_000 });
  });

  test('the overview names a missing upstream', async () => {
    await page.goto(`${app.url}/tasks`);
    expect(await page.locator('tr.in-trouble').innerText()).toMatch(/No upstream[^]*"misspelt"/);
    expect(await faultsOf(page)).toEqual([]);
  });
});
