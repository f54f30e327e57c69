// BullMQ on PostgreSQL, with its default settings. It keeps finished jobs.
import { createPostgresBackend, Queue, Worker } from 'bullmq';
import { config, countJobs, serve } from '../harness/serve.mjs';
import { range } from '../harness/stats.mjs';

const connection = { connectionString: config.store.url, migrate: true };
const [empty, jobs] = countJobs();
const queue = new Queue('empty', { connection }, createPostgresBackend);
await queue.waitUntilReady();
let worker;

serve({
  async fill(count) {
    await queue.addBulk(range(count).map((id) => ({ name: 'empty', data: { id } })));
  },
  work({ concurrency }) {
    worker = new Worker('empty', empty, { connection, concurrency }, createPostgresBackend);
  },
  jobs,
  async close() {
    await worker?.close();
    await queue.close();
  },
});
