// BullMQ's job scheduler with one worker, both on their default settings.
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { config, preciseNow, serve } from '../harness/serve.mjs';

const connection = new Redis(config.store.url, { maxRetriesPerRequest: null });
const queue = new Queue('ticks', { connection });
const delays = [];

// The id of a scheduler's job ends in its tick.
const noteDelay = async (job) => void delays.push(preciseNow() - Number(job.id.split(':').at(-1)));
const worker = new Worker('ticks', noteDelay, { connection });

serve({
  async schedule(everyMs) {
    await queue.upsertJobScheduler('tick', { every: everyMs });
  },
  delays: () => delays,
  async close() {
    await Promise.all([worker.close(), queue.close()]);
    await connection.quit();
  },
});
