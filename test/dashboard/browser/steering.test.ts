// The everyday jobs, on declared tasks that both instances have.
import { expect, test } from '@jest/globals';
import { TaskLockDashboardModule } from 'nestjs-task-lock/dashboard';
import { withApp } from '../app.js';
import { faultsOf } from './chromium.js';
import { HOSTILE_KEY, MARKUP } from './hostile.js';
import { basicAuth, describeSite } from './site.js';

describeSite(
  (site, testOnce) => {
    test('runs a task with input, and shows its hostile key and error as text, with trouble first', async () => {
      const { tab } = site;
      const { page } = tab;
      await page.goto(site.proxy.url);
      await tab.link(HOSTILE_KEY).click();
      await tab.button('Run now…').click();
      const input = page.getByLabel('Input');
      for (const [text, message] of [
        ['{ id: 1 }', /not JSON/],
        ['{ "id": 12345678901234567890 }', /too large to be kept exactly/],
        [JSON.stringify('x'.repeat(70_000)), /64 KiB/],
      ] as const) {
        await input.fill(text);
        await input.blur();
        await tab.see(message, 'dialog [role=alert]');
        expect([await input.inputValue(), await input.getAttribute('aria-invalid')]).toEqual([text, 'true']);
      }
      await input.fill(JSON.stringify({ note: MARKUP }));
      await tab.button('Run').click();
      expect((await site.started(HOSTILE_KEY)).input).toEqual({ note: MARKUP });

      await tab.see(MARKUP, '.alert');
      await tab.see('3 items done', '.runs');
      await page.locator('.mark.bad').click();
      await tab.see(/at \S*Jobs\.hostile/, '.details pre');
      await tab.expectNoFaults();

      await tab.link('All tasks').click();
      await tab.see('1 of 4 tasks needs attention');
      expect(await tab.keys()).toEqual([HOSTILE_KEY, '..', 'heartbeat', 'report']);
      await tab.see('At 05:00, on day 29 of the month, only in February');
      await tab.see('Asia/Shanghai');
      await tab.expectNoFaults();
    });

    test('searches and filters, and keeps both in the URL', async () => {
      const { tab } = site;
      const { page } = tab;
      await page.goto(`${site.proxy.url}/`);
      await tab.link('report').waitFor();
      await page.keyboard.press('/');
      await page.keyboard.type('BEATS');
      await tab.link('report').waitFor({ state: 'detached' });
      await tab.link('Paused 0').click();
      await tab.see('No task matches');
      await page.goBack();
      await page.reload();
      await tab.link('heartbeat').waitFor();
      expect([await tab.keys(), await page.getByLabel('Search tasks').inputValue()]).toEqual([
        ['heartbeat'],
        'BEATS',
      ]);
    });

    test('starts a run by keyboard alone, shows its holder, refuses a third, and cancels', async () => {
      const { tab } = site;
      const { page } = tab;
      await tab.open({ task: '..' });
      await tab.button('Run now…').waitFor();
      for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
      await page.getByRole('dialog').waitFor();
      for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
      const { instance } = await site.started('..');
      await tab.see(instance === site.web.name ? 'web' : 'worker', '.facts');
      expect(await page.locator(':focus').textContent()).toMatch(/Run now/);

      await tab.button('Run now…').click();
      await tab.button('Run').click();
      await page.getByRole('dialog').waitFor({ state: 'detached' });
      await tab.see('Triggered run', '.pending');
      await tab.button('Run now…').dispatchEvent('click');
      await tab.see('A triggered run is already waiting', '.notices');

      await tab.button('Cancel run…').click();
      await tab.button('Cancel run').click();
      await tab.see('Cancelled', '.runs');
      await site.started('..', 2);
    });

    test('overrides a schedule after a preview, and resets it', async () => {
      const { tab } = site;
      const { page } = tab;
      await tab.open({ task: 'report' });
      await tab.button('Edit schedule…').click();
      await page.getByLabel('Cron expression').fill('0 0 30 2 *');
      await tab.see('never fires', 'dialog [role=alert]');
      expect(await tab.button('Save').isDisabled()).toBe(true);

      await page.getByLabel('Cron expression').fill(' 30  9 1 7 * ');
      await page.getByLabel('Time zone').fill('asia/tokyo');
      await tab.see('Asia/Tokyo', '.ticks');
      const tick = [
        expect.stringMatching(/1 Jul.* 09:30:00 GMT\+9$/),
        expect.stringMatching(/1 Jul.* 02:30:00 (CEST|GMT\+2)$/),
      ];
      expect(await page.locator('.ticks td').allTextContents()).toEqual(Array(5).fill(tick).flat());
      await tab.expectNoFaults();
      await tab.button('Save').click();
      await tab.see('only in July', '.facts');
      await tab.see('only in February', '.facts');
      expect((await site.tasks.get('report')).schedule).toEqual({
        cron: '30 9 1 7 *',
        timeZone: 'Asia/Tokyo',
      });

      await tab.button('Edit schedule…').click();
      await page.getByLabel('Interval').check();
      await page.getByLabel('Every').fill('0.5');
      await page.getByLabel('Unit').selectOption('seconds');
      await tab.button('Save').click();
      expect((await site.started('report')).tick % 500).toBe(0);

      // A reset is refused if the page still shows the version from before the change.
      await page.locator('.facts').getByText('only in July').waitFor({ state: 'detached' });
      await tab.button('Reset to this').click();
      await tab.button('Reset').click();
      await tab.button('Reset to this').waitFor({ state: 'detached' });
      expect(await site.tasks.get('report')).toMatchObject({
        overridden: false,
        schedule: { cron: '0 5 29 2 *' },
      });
    });

    test('pauses and resumes, says why ticks were skipped, runs one of them, and pages back', async () => {
      const { tab } = site;
      const { page } = tab;
      await site.started('heartbeat', 32);
      await tab.open({ task: 'heartbeat' });
      await tab.button('Pause').click();
      await tab.button('Resume').waitFor();
      expect((await site.tasks.get('heartbeat')).paused).toBe(true);

      await tab.see('Skipped: paused', '.plot');

      await page.getByRole('row').filter({ hasText: 'the task was paused' }).getByRole('button').click();
      const tick = Date.parse(await page.locator('.gap-ticks time').first().getAttribute('datetime'));
      await tab.button('Run…').first().click();
      await tab.button('Run').click();
      await site.cluster.ledger.waitFor({ key: 'heartbeat', tick });
      await tab.see('1 made up', '.runs');

      const times = () => page.locator('.expander time').evaluateAll((all) => all.map((time) => time.title));
      const newest = await times();
      await tab.link('Older').click();
      await page.locator('a.button[href]', { hasText: 'Newest' }).waitFor();
      const older = await times();
      expect(older.length).toBeGreaterThan(0);
      expect(older.filter((time) => newest.includes(time))).toEqual([]);
      await tab.link('Unsuccessful').click();
      await page.locator('.runs .badge.good').first().waitFor({ state: 'detached' });
      await tab.see('the task was paused', '.runs');

      await tab.button('Resume').click();
      await site.cluster.ledger.waitForMore({ key: 'heartbeat' });
    });

    test('works on Fastify, with a password in the URL and in UTC, and offers no action when read-only', async () => {
      const { tab } = site;
      const { page } = tab;
      await page.goto(Object.assign(new URL(site.urlOf(site.worker)), basicAuth).href);
      await tab.link(HOSTILE_KEY).click();
      await tab.button('Pause').click();
      await tab.button('Resume').click();
      await tab.button('Pause').waitFor();

      await tab.open({ task: HOSTILE_KEY }, `${site.urlOf(site.worker, 'watch')}/`);
      await tab.see('Read-only');
      expect(await page.locator('button:not(.expander)').count()).toBe(0);
      await tab.see('28 Feb', '.facts time');
      await tab.see('22:00:00', '.facts time');
      await page.getByLabel('Times in').selectOption('UTC');
      await tab.see('21:00:00', '.facts time');
    });

    testOnce('says what to do when there is no task, or no such task', () =>
      withApp(
        'express',
        { imports: [TaskLockDashboardModule.forRoot({ unprotected: true })] },
        async (app) => {
          const { tab } = site;
          const { page } = tab;
          await page.goto(`${app.url}/tasks`);
          await tab.see('@ExclusiveCron');
          expect(await faultsOf(page)).toEqual([]);
          await tab.open({ task: 'nope' }, `${app.url}/tasks`);
          await tab.see('No such task');
          await tab.leaveAfterLogging(/status of 404/);
        },
      ),
    );
  },
  { hasDeclaredJobs: true },
);
