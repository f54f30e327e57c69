import Redis from 'ioredis';
import { RedisTaskStore } from 'nestjs-task-lock/redis';

export async function openStore(url: string, prefix: string): Promise<RedisTaskStore> {
  return new RedisTaskStore(new Redis(url), { prefix });
}
