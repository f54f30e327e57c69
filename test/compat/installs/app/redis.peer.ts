import { RedisTaskStore } from 'nestjs-task-lock/redis';
import { createClient } from 'redis';

export async function openStore(url: string, prefix: string): Promise<RedisTaskStore> {
  const client = createClient({ url });
  await client.connect();
  return new RedisTaskStore(client, { prefix });
}
