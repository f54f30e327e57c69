import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import type { Browser, BrowserContextOptions } from 'playwright-core';
import { Cluster } from '../../e2e/harness/cluster.mjs';
import type { Instance } from '../../e2e/harness/instance.mjs';
import { createDatabase, describeOn, isAvailable, type TestDatabase } from '../../support/servers.js';
import { TcpProxy } from '../../support/tcp-proxy.js';
import { launchChromium } from './chromium.js';
import { ReverseProxy } from './reverse-proxy.js';
import { Visit } from './visit.js';

export const basicAuth = { username: 'ops', password: 'open sesame' };

/**
 * Chromium and two processes on one database. The browser talks to `web`, on Express, through a proxy's sub-path, and `web`
 * reaches the database through `wire`. `worker` is on Fastify, and has the tasks that a test declares.
 */
export class Site {
  browser: Browser;
  database: TestDatabase;
  wire: TcpProxy;
  proxy: ReverseProxy;
  cluster: Cluster;
  web: Instance;
  worker: Instance;
  /** A new one for each test. */
  tab: Visit;

  async start(server: 'mysql' | 'postgres', { webOptions, ...config }: { webOptions?: object }) {
    this.database = await createDatabase(server);
    this.wire = await TcpProxy.start(this.database.url);
    const { options: database } = this.database;
    const fixture = 'test/dashboard/browser/dashboard.app.ts';
    const options = { pollMs: 200, history: { inputs: true } };
    this.cluster = new Cluster({ fixture, basicAuth, database, options, ...config });
    this.browser = await launchChromium();
    [this.web, this.worker] = await this.cluster.startAll([
      { database: { ...database, port: this.wire.port }, options: { instanceId: 'web', ...webOptions } },
      { adapter: 'fastify', options: { instanceId: 'worker' } },
    ]);
    this.proxy = await new ReverseProxy('/ops/jobs', this.urlOf(this.web)).listen();
  }

  async stop() {
    this.proxy?.close();
    await Promise.all([this.browser?.close(), this.cluster?.dispose(), this.wire?.close()]);
    await this.database?.drop();
  }

  /** As the instance that the browser is not talking to has it. */
  get tasks() {
    return this.worker.manager;
  }

  urlOf({ name }: Instance, path: 'tasks' | 'edit' | 'watch' = 'tasks') {
    return `${this.cluster.ledger.all({ event: 'listening', instance: name })[0].url}/api/${path}`;
  }

  async newTab(options: BrowserContextOptions = { httpCredentials: basicAuth }) {
    const context = await this.browser.newContext({ timezoneId: 'Europe/Berlin', ...options });
    return new Visit(await context.newPage(), this.proxy.url);
  }

  declare(key: string, job: 'quick' | 'failing' | 'held' | 'deaf', options: object = {}) {
    return this.worker.call('declare', key, job, options);
  }

  started(key: string, count = 1) {
    return this.cluster.ledger.waitFor({ event: 'start', key }, count);
  }

  /** Resolves to the id of the run, once its job has started. */
  async startRun(key: string, options?: object): Promise<string> {
    const { id } = await this.tasks.trigger(key, options);
    await this.cluster.ledger.waitFor({ event: 'start', runId: id });
    return id;
  }

  /** With messages, the held run fails. */
  endRun(id: string, ...messages: string[]) {
    return this.worker.call('end', id, ...messages);
  }
}

const SERVERS = ['postgres', 'mysql'] as const;

/** As `test`, but on only one of the servers: for what the page does whatever the store is. */
type TestOnce = (title: string, body: () => Promise<void>) => void;

/** One site for all tests in `body`, on each of MySQL and PostgreSQL. `config` is for dashboard.app.ts, but for `webOptions`. */
export function describeSite(body: (site: Site, testOnce: TestOnce) => void, config: object = {}) {
  const onlyServer = SERVERS.find(isAvailable) ?? SERVERS[0];
  describeOn(SERVERS, (server) =>
    (isAvailable('chromium') ? describe : describe.skip)('in Chromium', () => {
      const site = new Site();
      beforeAll(() => site.start(server, config));
      afterAll(() => site.stop());
      beforeEach(async () => {
        site.tab = await site.newTab();
      });
      afterEach(async () => {
        await site.tab.page.context().close();
        site.proxy.intercept = undefined;
        site.wire.restore();
        site.web.wake();
        expect(site.tab.complaints).toEqual([]);
      });
      body(site, server === onlyServer ? test : () => {});
    }),
  );
}
