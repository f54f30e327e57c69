// The keys under a prefix as commands, one JSON array a line, and back.
import { randomUUID } from 'node:crypto';
import { Redis } from 'ioredis';
import { RedisTaskStore } from 'nestjs-task-lock/redis';
import type { Dumpable } from './dumpable.js';

export function openRedis(url: string): Dumpable {
  const client = new Redis(url);
  const prefix = `format-${randomUUID()}:`;
  const names = async () => (await client.keys(`${prefix}*`)).map((key) => key.slice(prefix.length)).sort();

  async function commandsFor(name: string): Promise<string[][]> {
    const type = await client.type(prefix + name);
    if (type === 'hash') {
      const fields = Object.entries(await client.hgetall(prefix + name));
      return fields.sort(([a], [b]) => (a < b ? -1 : 1)).map((field) => ['HSET', name, ...field]);
    }
    if (type !== 'zset') throw new Error(`${name} is a ${type}, which this file cannot dump yet.`);
    const members = await client.zrange(prefix + name, '0', '-1');
    return Promise.all(
      members.map(async (member) => ['ZADD', name, await client.zscore(prefix + name, member), member]),
    );
  }

  return {
    options: { store: new RedisTaskStore(client, { prefix }) },
    schema: async () =>
      Promise.all((await names()).map(async (name) => `${name} ${await client.type(prefix + name)}`)),
    async dump() {
      const commands = await Promise.all((await names()).map(commandsFor));
      return commands
        .flat()
        .map((command) => `${JSON.stringify(command)}\n`)
        .join('');
    },
    async load(text) {
      for (const line of text.trim().split('\n')) {
        const [command, name, ...values] = JSON.parse(line);
        await client.call(command, prefix + name, ...values);
      }
    },
    async close() {
      for (const name of await names()) await client.del(prefix + name);
      await client.quit();
    },
  };
}
