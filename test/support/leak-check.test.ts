import { spawnSync } from 'node:child_process';
import { expect, test } from '@jest/globals';
import { PROGRAM_TIMEOUT_MS } from './timeouts.mjs';

test('a file fails for each thing that it leaves open, and for nothing else', () => {
  const jest = ['--experimental-vm-modules', 'node_modules/jest/bin/jest.js', '--forceExit', '--no-color'];
  // The default reporter keeps setting timers in the same process, which this short a grace would take for leaks.
  const output = ['--reporters=summary', '--json'];
  const { status, stdout } = spawnSync(
    process.execPath,
    [...jest, ...output, '--testMatch=**/leaks.fixture.ts', '--testEnvironmentOptions={"graceMs":100}'],
    {
      env: { ...process.env, TASK_LOCK_TEST_SERVERS: 'none', TASK_LOCK_TEST_NO_SKIPS: '' },
      encoding: 'utf8',
      timeout: PROGRAM_TIMEOUT_MS,
    },
  );

  const [{ message }] = JSON.parse(stdout).testResults;
  expect(message.match(/(?<=left something open: )\w+/g)).toEqual(['Timeout', 'TCPSERVERWRAP']);
  expect(message).toContain('leaks.fixture.ts:5:');
  expect(status).toBe(1);
});
