// redlock on one server, through `acquire` and `release`: its cheapest use, with no renewal and no signal.
import { Redis } from 'ioredis';
import Redlock from 'redlock';
import { config, lockCommands, serve } from '../harness/serve.mjs';

const client = new Redis(config.store.url);
const redlock = new Redlock([client], { retryCount: 0 });

async function takeAndRelease(key) {
  const lock = await redlock.acquire([key], 30_000);
  await lock.release();
}

serve({ ...lockCommands(takeAndRelease), close: () => client.quit() });
