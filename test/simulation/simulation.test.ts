// The simulation runs in a process of its own, where it alone hears of unhandled rejections.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { PROGRAM_TIMEOUT_MS } from '../support/timeouts.mjs';

function run(script, ...args) {
  const path = fileURLToPath(new URL(script, import.meta.url));
  const { status, stdout, stderr, error } = spawnSync(process.execPath, [path, ...args], {
    encoding: 'utf8',
    timeout: PROGRAM_TIMEOUT_MS,
  });
  if (error) throw error;
  return { status, stdout, stderr };
}

test('every promise holds for 800 seeds, which between them reach every hard case', () => {
  const { status, stdout, stderr } = run('main.mjs', '--seeds', '800');

  expect(stdout + stderr).toMatch(/^seeds: 800\nfailed seeds: 0\n/);
  expect(stdout.match(/^.*: 0$/gm)).toEqual(['failed seeds: 0']);
  expect(status).toBe(0);
});

test.each([
  'stored',
  'follows',
  'waiting',
  'shards',
  'edits',
  'oneTime',
  'retries',
  'shardRetries',
  'retention',
  'alerts',
  'inbox',
  'limits',
  'bounds',
  'storedBounds',
  'checkpoints',
])('the same goes for 120 seeds of the theme %s', (theme) => {
  const { status, stdout, stderr } = run('main.mjs', '--theme', theme, '--seeds', '120');

  expect(stdout + stderr).toMatch(/^seeds: 120\nfailed seeds: 0\n/);
  // The counters that every theme has come first, and are for the test above to judge.
  const [, ownCounters] = stdout.split(/^reports of no room: .*$/m);
  expect(ownCounters).not.toMatch(/: 0$/m);
  expect(status).toBe(0);
});

test('a seed plays the same every time, with or without a trace and whatever was played before it', () => {
  const events = (...args) => Number(/^events: (\d+)$/m.exec(run('main.mjs', ...args).stdout)[1]);
  const { stdout } = run('main.mjs', '--replay', '4');

  expect(stdout).toMatch(/host\d starts/);
  expect(run('main.mjs', '--replay', '4').stdout).toBe(stdout);
  expect(stdout).toContain(`\nevents: ${events('--seeds', '4') - events('--seeds', '3')}\n`);
});

test('every planted fault is caught', () => {
  const { status, stdout, stderr } = run('faults.mjs');

  expect(stdout + stderr).toMatch(/^(\d+) of \1 faults were caught\.$/m);
  expect(status).toBe(0);
});

test('a count that is not a number is refused', () => {
  expect(run('main.mjs', '--seeds', 'many')).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('--seeds must be a whole number'),
  });
});
