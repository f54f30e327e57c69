import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { redisKeys } from '../../lib/stores/redis/redis-scripts.js';
import { newPrefix } from '../redis/clients.js';
import { useCleanUp } from '../redis/set-up.js';
import { bundle } from '../support/bundle.mjs';
import { createDatabase, describeOn, redisUrl, runRedis } from '../support/servers.js';
import { PROGRAM_TIMEOUT_MS } from '../support/timeouts.mjs';

const cleanUp = useCleanUp();
const TASK = { text: 'task job' };
const underTask = (text: string) => ({ text, parent: TASK.text });

/** In a process of its own, because the instrumentation hooks into Node's `require` and not into jest's. */
async function spansOfRun(driver: string, target: object) {
  const args = [await bundle('test/nest/driver-spans.fixture.ts'), JSON.stringify({ driver, target })];
  const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: PROGRAM_TIMEOUT_MS });
  const { idle, status, busy } = JSON.parse(stdout);
  expect({ idle, status }).toEqual({ idle: [], status: 'succeeded' });
  expect(busy.filter(({ parent }) => !parent)).toEqual([TASK]);
  return busy;
}

describeOn(['postgres', 'mysql'], (server) => {
  test("the store starts no trace, and the job's queries keep their spans, also in run.transaction", async () => {
    const database = await createDatabase(server);
    cleanUp(() => database.drop());
    const spans = await spansOfRun('sql', database.options);
    expect(spans).toContainEqual(underTask(expect.stringContaining('AS plain') as never));
    expect(spans).toContainEqual(underTask(expect.stringContaining('AS fenced') as never));
    expect(spans.filter(({ text }) => text.includes('task_config'))).toEqual([]);
  });
});

describeOn(['redis'], () => {
  test.each(['ioredis', 'node-redis'])(
    "on a shared %s client, only the job's commands have spans",
    async (name) => {
      const prefix = newPrefix();
      cleanUp(() => runRedis(redisUrl(), 'DEL', ...redisKeys(prefix)));
      expect(await spansOfRun(name, { url: redisUrl(), prefix })).toEqual([
        underTask(expect.stringMatching(/^get plain$/i) as never),
        TASK,
      ]);
    },
  );
});
