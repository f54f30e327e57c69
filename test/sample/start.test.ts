import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { freePort } from '../support/launchers/index.mjs';
import { createDatabase, isAvailable, runSql } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { buildCopy, Launcher } from './launcher.js';

const SUMMARY = /Ticks: (\d+)\. Mails in the outbox: (\d+)\. Sent twice: (\d+)\. Not sent: (\d+)\./;

let folder: string;
const launchers: Launcher[] = [];

function start(env?: Record<string, string>): Launcher {
  launchers.push(new Launcher(folder, env));
  return launchers.at(-1);
}

beforeAll(async () => {
  folder = await buildCopy();
});

afterAll(async () => {
  await Promise.all(launchers.map((launcher) => launcher.dispose()));
  if (folder) rmSync(folder, { recursive: true, force: true });
});

async function expectTakeover(launcher: Launcher) {
  const [, tick, killed] = await launcher.says(/^(\S+) +daily-mail +(\w) holds the lock: SIGKILL/m);
  const [, heir] = await launcher.says(
    new RegExp(`^${tick} +daily-mail +(\\w) took over and sent the mail`, 'm'),
  );
  expect(heir).not.toBe(killed);
  const [, pid] = await launcher.says(new RegExp(`${killed} \\(pid (\\d+)\\)`));
  expect(await launcher.processes()).not.toContain(Number(pid));
  const [, period] = await launcher.says(new RegExp(`^(\\S+) +billing +${killed} was running shard`, 'm'));
  await launcher.says(new RegExp(`^${period} +billing +shards billed by .* customers 30, invoices 30$`, 'm'));
  await launcher.says(/shards billed by (\w)( \1)* (?!\1)\w/);

  const [, exporter] = await launcher.says(/export +(\w) has written \d+ pages: SIGKILL/);
  await launcher.says(new RegExp(`export +(?!${exporter})\\w goes on from the checkpoint`));
  await launcher.says(/export +\w finished it +pages 20, rows 20$/m);
}

async function expectOneMailPerTick(launcher: Launcher): Promise<number> {
  const [ticks, mails, doubled, unsent] = (await launcher.says(SUMMARY)).slice(1).map(Number);
  expect(ticks).toBeGreaterThanOrEqual(3);
  expect({ mails, doubled, unsent }).toEqual({ mails: ticks, doubled: 0, unsent: 0 });
  return mails;
}

async function signIn(launcher: Launcher) {
  const [, origin] = await launcher.says(/Dashboard +(http:\/\/127\.0\.0\.1:\d+)\/tasks/);
  const [, user, password] = await launcher.says(/Sign in +(\w+) \/ (\S+)/);
  return { origin, headers: { authorization: `Basic ${btoa(`${user}:${password}`)}` } };
}

/** Leaves two reports and a finished reminder in the store. */
async function expectTenantTasks(launcher: Launcher) {
  const { origin, headers } = await signIn(launcher);
  const send = async (method: string, path: string, body?: object) => {
    const request = {
      method,
      headers: { ...headers, 'content-type': 'application/json' },
      body: JSON.stringify(body),
    };
    return (await fetch(origin + path, request)).json();
  };
  // Half a day off, so that no tick comes during the test.
  const hour = (new Date().getUTCHours() + 12) % 24;
  for (const id of [41, 42, 43])
    expect(await send('PUT', `/tenants/${id}/report`, { hour, timeZone: 'UTC' })).toEqual({
      result: 'created',
    });
  expect(await send('DELETE', '/tenants/43/report')).toEqual({ stopped: true });
  for (const [what, body, cause] of [
    ['report', { hour: 25 }, '25'],
    ['report', { hour, timeZone: 'Mars/Base' }, 'Mars/Base'],
    ['reminder', { at: '2030-01-01T09:00' }, 'zone'],
    ['reminder', { at: '2020-01-01T09:00Z' }, '2020-01-01'],
    ['reminder', {}, 'at is undefined'],
  ] as const) {
    expect(await send('PUT', `/tenants/42/${what}`, body)).toMatchObject({
      statusCode: 400,
      message: expect.stringContaining(cause),
    });
  }
  expect(await send('GET', '/tasks/api/tasks?handler=tenant-report')).toMatchObject([
    { key: 'report:41', schedule: { cron: `0 ${hour} * * *` }, jitterMs: 900_000 },
    { key: 'report:42', schedule: { cron: `0 ${hour} * * *` }, jitterMs: 900_000 },
  ]);

  const [at, scheduledAt] = [new Date(Date.now() - 60_000).toISOString(), '2020-01-02T08:42:00.000Z'];
  expect(await send('PUT', '/tenants/42/reminder', { at })).toEqual({ result: 'created' });
  await send('POST', '/tasks/api/tasks/report:42/trigger', { scheduledAt });
  const priced = await waitFor(
    async () =>
      (await send('GET', '/tasks/api/tasks/usage-price/runs')).find(({ result }) => result?.cents === 10),
    'both messages to be priced',
  );
  expect(await send('GET', '/tasks/api/tasks/usage-count/runs')).toContainEqual(
    expect.objectContaining({ id: priced.causedBy, result: { messages: 2 } }),
  );
  expect(await send('PUT', '/tenants/42/reminder', { at })).toEqual({ result: 'finished' });
  const subjects = (await send('GET', '/tenants/42/messages')).map(({ subject }) => subject);
  expect(subjects.sort()).toEqual([`Reminder of ${at}`, `Report of ${scheduledAt}`]);
  await launcher.says(/usage-price +\w priced/);
}

/** The launcher has sent two signups, of which one is rolled back, and 58 events. */
async function expectCustomersServed(launcher: Launcher) {
  const { origin, headers } = await signIn(launcher);
  const get = async (path: string) => (await fetch(origin + path, { headers })).json();
  await launcher.says(/welcome +ada@example.com got the mail/);
  const webhooks = await waitFor(async () => {
    const tasks = await get('/tasks/api/tasks?handler=webhook');
    return tasks.filter(({ outcome }) => outcome === 'succeeded').length === 58 && tasks;
  }, 'all webhooks to be delivered');
  expect(await get('/signups/mails')).toMatchObject([{ recipient: 'ada@example.com' }]);
  expect(await get('/tasks/api/tasks?handler=welcome')).toHaveLength(1);

  const starts = webhooks.map(({ lastRun }) => Date.parse(lastRun.startedAt)).sort((a, b) => a - b);
  expect(starts.filter((start, index) => start - starts[index - 20] < 1000)).toEqual([]);
  const retried = webhooks.find(({ lastRun }) => lastRun.attempt === 2);
  expect(await get(`/tasks/api/tasks/${retried.key}/runs`)).toMatchObject([
    { status: 'succeeded' },
    { status: 'failed', error: { name: 'RetryAfterError' } },
  ]);
  await launcher.says(/delivered, \d after a 429, at most [1-4] at once and [12] for one tenant/);
  expect(launcher.output).not.toMatch(/at most ([5-9]|\d\d) at once|([3-9]|\d\d) for one tenant/);
}

async function expectOneAlert(launcher: Launcher) {
  const { origin } = await signIn(launcher);
  const request = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: '{"failAtPage":2}',
  };
  const { id } = await (await fetch(`${origin}/exports`, request)).json();
  await launcher.says(/alert +"Run \S+ of export ended as failed: Page 2 is unreadable/);
  expect(await (await fetch(`${origin}/exports/${id}`)).json()).toMatchObject({
    run: { status: 'failed', progress: { done: 1, total: 20 } },
    lines: [{ message: 'Attempt 1 starts at page 1' }, { message: 'Wrote page 1' }],
  });
  // The first attempt was retried.
  expect(launcher.output).not.toContain(`"Run ${id}`);
}

// Side by side, since they mostly wait for ticks.
describe('npm start', () => {
  it.concurrent(
    'shows a takeover on SQLite, keeps its dashboard up, and leaves nothing after Ctrl-C',
    async () => {
      const launcher = start();
      await expectTakeover(launcher);
      await launcher.says(/blacklist-expiry +\w unblocked [1-9]/);

      const { origin, headers } = await signIn(launcher);
      expect((await fetch(`${origin}/tasks`)).status).toBe(401);
      const tasks = await (await fetch(`${origin}/tasks/api/tasks?kind=declared`, { headers })).json();
      expect(tasks.map(({ key }) => key)).toEqual([
        'billing',
        'blacklist-expiry',
        'daily-mail',
        'export',
        'usage-count',
        'usage-price',
      ]);
      expect(await (await fetch(`${origin}/health`)).json()).toMatchObject({
        info: { tasks: { status: 'up' } },
      });

      await expectCustomersServed(launcher);
      await expectTenantTasks(launcher);
      await expectOneAlert(launcher);

      const [, database] = await launcher.says(/Database +sqlite:.*\/(task-lock-sample-\w+)\//);
      expect(readdirSync(join(folder, 'tmp'))).toContain(database);
      launcher.pressCtrlC();
      expect(await launcher.ended()).toBe(0);
      await expectOneMailPerTick(launcher);
      expect(await launcher.processes()).toEqual([]);
      expect(readdirSync(join(folder, 'tmp'))).not.toContain(database);
    },
  );

  const onPostgres = isAvailable('postgres') ? it.concurrent : it.skip;
  onPostgres('shows the same on DATABASE_URL, and starts afresh there the next time', async () => {
    const { url } = await createDatabase('postgres');
    const first = start({ DATABASE_URL: ` ${url}\n` });
    await expectTakeover(first);
    await expectCustomersServed(first);
    await expectTenantTasks(first);
    first.signal('SIGTERM');
    expect(await first.ended()).toBe(0);
    expect(await runSql(url, 'SELECT id FROM lock_sample_outbox')).toHaveLength(
      await expectOneMailPerTick(first),
    );
    expect(await first.processes()).toEqual([]);

    const second = start({ DATABASE_URL: url });
    await second.says(/sent the mail +ticks 1, mails 1/);
    expect(await second.processes()).toHaveLength(4);
    second.signal('SIGKILL');
    await waitFor(
      async () => (await second.processes()).length === 0,
      'the instances to end with the launcher',
    );
  });

  it.concurrent('says why it cannot reach DATABASE_URL, and keeps the password to itself', async () => {
    const address = `127.0.0.1:${await freePort()}`;
    const launcher = start({ DATABASE_URL: `mysql://me:hunter2@${address}/shop` });
    expect(await launcher.ended()).toBe(1);
    expect(launcher.output).toContain(`Could not use mysql://${address}/shop: connect ECONNREFUSED`);
    expect(launcher.output).not.toMatch(/hunter2|\n +at /);
  });
});
