import { performance } from 'node:perf_hooks';
import { expect, test } from '@jest/globals';
import { READ } from '../../lib/stores/redis/redis-scripts.js';
import { ScriptRunner } from '../../lib/stores/redis/script-runner.js';
import { blockFor } from '../support/slices.js';
import { UNAVAILABLE } from './set-up.js';

const DEADLINE_MS = 50;

test('the extra time after a block is not given again to a server that has gone silent', async () => {
  // A stand-in for Redis, whose clock is the test's own.
  const server = { blockMs: 0, isSilent: false, timeLeft: 0 };
  const evaluate = async (_script, _keys, [deadline]) => {
    server.timeLeft = Number(deadline) - performance.now();
    blockFor(server.blockMs);
    return server.isSilent ? new Promise(() => {}) : [performance.now() * 1000, 'ok'];
  };
  const runner = new ScriptRunner({ bySha: evaluate, bySource: evaluate }, [], DEADLINE_MS);
  const read = () => runner.run(READ);
  await read();
  server.blockMs = 10 * DEADLINE_MS;
  await read();
  Object.assign(server, { blockMs: 0, isSilent: true });

  await expect(read()).rejects.toMatchObject(UNAVAILABLE);
  expect(server.timeLeft).toBeGreaterThan(DEADLINE_MS);
  await expect(read()).rejects.toMatchObject(UNAVAILABLE);
  expect(server.timeLeft).toBeLessThanOrEqual(DEADLINE_MS);
});
