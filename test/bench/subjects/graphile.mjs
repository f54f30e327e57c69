// Graphile Worker with its default settings, or with batching. It does not log each job.
import { Logger, makeWorkerUtils, run } from 'graphile-worker';
import { config, countJobs, serve, timeEach } from '../harness/serve.mjs';
import { range } from '../harness/stats.mjs';

const BATCHED = { worker: { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 } };

const logger = new Logger(() => (level, message) => level === 'error' && console.error(message));
const options = { connectionString: config.store.url, logger };
const [empty, jobs] = countJobs();
const utils = await makeWorkerUtils(options);
await utils.migrate();
let runner;

serve({
  addJobs: (count) =>
    timeEach(count, () => Promise.all(range(count).map((id) => utils.addJob('empty', { id })))),
  async fill(count) {
    await utils.addJobs(range(count).map((id) => ({ identifier: 'empty', payload: { id } })));
  },
  async work({ concurrency, isBatched }) {
    runner = await run({
      ...options,
      ...(isBatched && { preset: BATCHED }),
      concurrency,
      taskList: { empty },
    });
  },
  jobs,
  async close() {
    await runner?.stop();
    await utils.release();
  },
});
