// The oldest ioredis has no named export, and an ESM app cannot construct the default one. This compiles in both.
import ioredis = require('ioredis');
import { RedisTaskStore } from 'nestjs-task-lock/redis';

export async function openStore(url: string, prefix: string): Promise<RedisTaskStore> {
  return new RedisTaskStore(new ioredis.default(url), { prefix });
}
