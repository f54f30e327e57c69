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
}

async function expectOneMailPerTick(launcher: Launcher): Promise<number> {
  const [ticks, mails, doubled, unsent] = (await launcher.says(SUMMARY)).slice(1).map(Number);
  expect(ticks).toBeGreaterThanOrEqual(3);
  expect({ mails, doubled, unsent }).toEqual({ mails: ticks, doubled: 0, unsent: 0 });
  return mails;
}

// Side by side, since they mostly wait for ticks.
describe('npm start', () => {
  it.concurrent(
    'shows a takeover on SQLite, keeps its dashboard up, and leaves nothing after Ctrl-C',
    async () => {
      const launcher = start();
      await expectTakeover(launcher);
      await launcher.says(/blacklist-expiry +\w unblocked [1-9]/);

      const [, origin] = await launcher.says(/Dashboard +(http:\/\/127\.0\.0\.1:\d+)\/tasks/);
      const [, user, password] = await launcher.says(/Sign in +(\w+) \/ (\S+)/);
      const headers = { authorization: `Basic ${btoa(`${user}:${password}`)}` };
      expect((await fetch(`${origin}/tasks`)).status).toBe(401);
      const tasks = await (await fetch(`${origin}/tasks/api/tasks`, { headers })).json();
      expect(tasks.map(({ key }) => key)).toEqual(['blacklist-expiry', 'daily-mail']);
      expect(await (await fetch(`${origin}/health`)).json()).toMatchObject({
        info: { tasks: { status: 'up' } },
      });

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
