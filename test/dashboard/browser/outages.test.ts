// What the page says while the app, the store or a proxy fails it.
import { beforeAll, expect, test } from '@jest/globals';
import type { Page } from 'playwright-core';
import { LEAP_DAY } from '../app.js';
import { faultsOf } from './chromium.js';
import { basicAuth, describeSite } from './site.js';
import { Visit } from './visit.js';

const watchAuth = { username: 'guest', password: 'only looking' };
const THREE_REFRESHES_MS = 6000;

/** Stops the page's clock that much later, so that no slowness of the machine can age the page any further. */
async function skipAhead(page: Page, ms: number) {
  const effectsMs = 500;
  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + ms - effectsMs);
  await page.clock.runFor(effectsMs);
}

const setHidden = (page: Page, value: boolean) =>
  page.evaluate((isHidden) => {
    Object.defineProperty(document, 'hidden', { value: isHidden, configurable: true });
    document.dispatchEvent(new Event('visibilitychange'));
  }, value);

describeSite(
  (site, testOnce) => {
    beforeAll(() =>
      Promise.all(Array.from({ length: 30 }, (_, index) => site.declare(`job-${index}`, 'quick', LEAP_DAY))),
    );

    async function openOverview() {
      await site.tab.open();
      await site.tab.see('30 tasks, none in trouble');
    }

    testOnce(
      'marks a frozen app as old within three refreshes, in the title and in sight when scrolled down',
      async () => {
        const { tab } = site;
        const { page } = tab;
        await page.clock.install();
        await openOverview();
        await tab.link('job-29').scrollIntoViewIfNeeded();
        site.web.freeze();
        await skipAhead(page, THREE_REFRESHES_MS);
        await tab.see('This page is out of date');
        expect(await page.title()).toBe('Out of date · Tasks');
        expect(await page.locator('h1').textContent()).toBe('Tasks');
        expect(await page.evaluate(() => scrollY)).toBeGreaterThan(500);
        expect((await page.getByRole('alert').boundingBox()).y).toBeGreaterThanOrEqual(0);

        site.web.wake();
        await page.clock.resume();
        await tab.see('30 tasks, none in trouble');
      },
    );

    testOnce('a tab that was hidden is old until its next answer', async () => {
      const { tab } = site;
      const { page } = tab;
      await openOverview();
      await setHidden(page, true);
      await tab.see('Not updated since');
      site.web.freeze();
      await Promise.all([page.waitForRequest(/view\/overview/), setHidden(page, false)]);
      expect(await page.getByRole('alert').textContent()).toMatch(/out of date.*What you see is from/);
      site.web.wake();
      await tab.seeNo('[role=alert]');
    });

    testOnce("names each of a proxy's answers, and recovers from it", async () => {
      const { tab, proxy } = site;
      await openOverview();
      for (const [status, cause] of [
        [302, 'The request was redirected'],
        [403, 'Access was refused'],
        [429, 'There were too many requests'],
        [500, 'The answer was HTTP 500'],
        [200, 'Something other than the dashboard answered'],
      ] as const) {
        proxy.intercept = (_, answer) =>
          answer.writeHead(status, { location: '/login' }).end('<h1>Proxy</h1>');
        await tab.see(cause, '[role=alert]');
        proxy.intercept = undefined;
        await tab.seeNo('[role=alert]');
      }
      await tab.leaveAfterLogging(/status of (403|429|500)/);
    });

    test('keeps what it knew while the store is cut off, but shows no old rows under another filter', async () => {
      const { tab } = site;
      await openOverview();
      await site.tasks.pause('job-7');
      await tab.link('Paused 1').waitFor();
      site.wire.cut();
      await tab.see('The store is unreachable');
      expect(await tab.keys()).toHaveLength(30);
      expect(await faultsOf(tab.page)).toEqual([]);

      await tab.link('Paused 1').click();
      await tab.see('This has not been loaded');
      expect(await tab.keys()).toEqual([]);
      expect(await tab.link('Paused').getAttribute('aria-current')).toBe('true');

      site.wire.restore();
      await tab.link('job-7').waitFor();
      expect(await tab.keys()).toEqual(['job-7']);
      await site.tasks.resume('job-7');
      await tab.leaveAfterLogging(/status of 503/);
    });

    testOnce('says when the app does not answer', async () => {
      await openOverview();
      site.proxy.intercept = (_, answer) => answer.destroy();
      await site.tab.see('The app is not answering');
      await site.tab.leaveAfterLogging(/net::ERR_/);
    });

    testOnce('shows the error of a request whose dialog was closed, until it is dismissed', async () => {
      const { tab, proxy } = site;
      await tab.open({ task: 'job-1' });
      const waiting = new Promise<any>((resolve) => {
        proxy.intercept = ({ method }, answer) => method === 'POST' && (resolve(answer), true);
      });
      await tab.button('Run now…').click();
      await tab.button('Run').click();
      const answer = await waiting;
      await tab.button('Close').click();
      await tab.link('All tasks').click();
      answer.writeHead(502).end();
      await tab.see(/Run now \(job-1\): .*may have been made all the same/, '.notices');
      await tab.button('Dismiss').click();
      await tab.seeNo('.notices .alert');
      await tab.leaveAfterLogging(/status of 502/);
    });

    testOnce('keeps a dialog and its text when a proxy finds the request too large', async () => {
      const { tab, proxy } = site;
      await tab.open({ task: 'job-1' });
      proxy.intercept = ({ method }, answer) =>
        method === 'POST' &&
        answer.writeHead(413).end('{"statusCode":413,"message":"request entity too large"}');
      await tab.button('Run now…').click();
      await tab.page.getByLabel('Input').fill('[1]');
      await tab.button('Run').click();
      await tab.see('This is too large to send', 'dialog');
      expect(await tab.page.getByLabel('Input').inputValue()).toBe('[1]');
      await tab.leaveAfterLogging(/status of 413/);
    });

    testOnce('two dashboards with different passwords stay signed in, in one browser', async () => {
      const first = await site.newTab({});
      const second = new Visit(await first.page.context().newPage(), '');
      const signIn = ({ page }: Visit, url: string, login: object) =>
        page.goto(Object.assign(new URL(`${url}/`), login).href);
      await signIn(first, site.urlOf(site.web), basicAuth);
      await signIn(second, site.urlOf(site.web, 'watch'), watchAuth);
      for (const { page } of [first, second, first])
        expect((await page.waitForResponse(/view\/overview/)).status()).toBe(200);
      await first.page.context().close();
    });

    testOnce('a refused sign-in gets a page in words', async () => {
      const tab = await site.newTab({ httpCredentials: { ...basicAuth, password: 'wrong' } });
      expect((await tab.open()).status()).toBe(401);
      await tab.see('You are not signed in');
      expect(await faultsOf(tab.page)).toEqual([]);
      await tab.page.context().close();
    });
  },
  // With a short lease, the app gives up sooner on a store that is cut off.
  { watchAuth, webOptions: { leaseMs: 6000 } },
);
