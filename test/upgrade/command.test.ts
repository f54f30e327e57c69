import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { query } from '../e2e/harness/fenced-steps.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import {
  addressOf,
  holdKey,
  HOUR_MS,
  layoutOf,
  logsOf,
  migrate,
  OLD,
  OLD_HOST,
  runCommand,
  SQL_STORES,
  STORES,
  testUpgrade,
} from './steps.js';

const DONE = { code: 0, stderr: '' };
const PASSWORD = `secret-${randomUUID()}`;

async function expectRefusal(args: string[], message: string | RegExp) {
  const { code, stdout, stderr } = await runCommand(args);
  expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
  expect(stderr).not.toContain(PASSWORD);
  expect(stderr).not.toMatch(/^\s+at /m);
}

testUpgrade(
  'beside a live older instance, --dry-run tells and the command fails, and neither changes anything',
  STORES,
  async (cluster, store) => {
    const old = await cluster.start(OLD_HOST);
    await holdKey(cluster, old, 'export', { timeoutMs: HOUR_MS });
    const before = await layoutOf(store);

    const [plain, dry, dryForced] = await Promise.all([
      migrate(store),
      migrate(store, '--dry-run'),
      migrate(store, '--dry-run', '--force'),
    ]);
    const live = 'Live instances: "released-1". Keys that a run holds: "export".';
    expect(plain).toMatchObject({ code: 2, stdout: expect.stringContaining('Waiting up to 30 s') });
    expect(plain.stderr).toContain(`${live} Nothing has been changed.`);
    expect([dry, dryForced]).toMatchObject([DONE, DONE]);
    expect(dry.stdout).toContain(
      `Without --force, this would wait and then fail for an older release. ${live}`,
    );
    expect(dry.stdout).toContain('This would convert 2 rows of tasks and 1 records.');
    expect(dry.stdout.includes('RENAME COLUMN lock_state TO lock_data;')).toBe(!store.redis);
    expect(dryForced.stdout).toContain('The key "export" would stay taken until');
    expect(await layoutOf(store)).toEqual(before);
    expect(await old.call('runExclusive', 'other')).toMatchObject({ ran: true });
  },
);

testUpgrade(
  'the command leaves nothing for the boot to do, and can be repeated',
  STORES,
  async (cluster, store) => {
    const old = await cluster.start(OLD);
    await old.call('runExclusive', 'export');
    await old.terminate();

    const [, url, ...prefix] = addressOf(store);
    const first = await runCommand(['migrate', ...prefix], { env: { DATABASE_URL: url } });
    expect(first).toMatchObject({
      ...DONE,
      stdout: expect.stringContaining('converted 1 rows of tasks and 1 records'),
    });
    expect(await migrate(store)).toMatchObject({
      ...DONE,
      stdout: expect.stringContaining('nothing in format 1'),
    });
    expect(await migrate(store, '--dry-run')).toMatchObject({
      ...DONE,
      stdout: expect.stringMatching(/no \w+ in format 1/),
    });

    const app = await cluster.start({ options: store.database && { schema: 'verify' } });
    expect(logsOf(cluster, app).join()).not.toContain('format');
    expect(await app.manager.history('export')).toMatchObject([{ status: 'succeeded' }]);
  },
);

testUpgrade('the command goes by --prefix and --keep-days', SQL_STORES, async (cluster, store) => {
  const olds = await cluster.startAll([OLD, { ...OLD, options: { tablePrefix: 'billing_' } }]);
  await olds[1].call('runExclusive', 'export');
  await olds[1].terminate();

  expect(await migrate(store, '--prefix', 'billing_', '--keep-days', '2')).toMatchObject(DONE);
  const [{ kept }] = await query(store, 'SELECT expires_at - recorded_at AS kept FROM billing_task_run');
  expect(Number(kept)).toBe(48 * HOUR_MS);
  expect(await olds[0].call('runExclusive', 'export')).toMatchObject({ ran: true });
});

testUpgrade(
  'a server that refuses or is out of reach gives the code 2, and no password is printed',
  ['mysql', 'mariadb', 'postgres', 'ioredis'],
  async (_, store) => {
    const stranger = Object.assign(new URL(store.url), { username: 'stranger', password: PASSWORD }).href;
    // MySQL answers a user that it does not know with a random way to log in.
    await expectRefusal(
      ['migrate', '--url', stranger],
      /stranger|WRONGPASS|allowPublicKeyRetrieval|password/,
    );
    const proxy = await TcpProxy.start(store.url);
    proxy.cut();
    await expectRefusal(
      ['migrate', '--url', proxy.reroute(stranger)],
      /connection|ECONNRESET|EPIPE/i,
    ).finally(() => proxy.close());
    if (store.database)
      await expectRefusal(['migrate', '--url', `${stranger}?pasword=${PASSWORD}`], 'is not supported');
  },
);

test.concurrent.each([
  ['no command', [], /^Usage: /],
  ['a URL with no --url', ['migrate', `oracle://app:${PASSWORD}@db/app`], /^Usage: /],
  ['no URL', ['migrate'], 'There is no --url, and DATABASE_URL is not set'],
  ['an unknown scheme', ['migrate', '--url', `oracle://app:${PASSWORD}@db/app`], 'unknown scheme'],
  ['an unknown option', ['migrate', `--uri=oracle://app:${PASSWORD}@db/app`], "Unknown option '--uri'"],
  ['a bad --keep-days', ['migrate', '--url', 'file::memory:', '--keep-days', 'many'], 'keepDays is "many"'],
  ['a bad --prefix', ['migrate', '--url', 'file::memory:', '--prefix', 'a-b'], '"a-b"'],
])('%s gives the code 2 and the cause', (_, args, message) => expectRefusal(args, message));

test('--help gives the code 0', async () => {
  expect(await runCommand(['--help'])).toMatchObject({
    ...DONE,
    stdout: expect.stringContaining('--dry-run'),
  });
});
