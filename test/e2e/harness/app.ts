// The inside of an instance: a real Nest app that uses only the package's public API, and obeys instance.mjs.
import 'reflect-metadata';
import { type INestApplicationContext, Module, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ScheduleModule } from '@nestjs/schedule';
import { TaskLockModule, TaskManager, type TaskRun } from 'nestjs-task-lock';
import { RedisTaskStore } from 'nestjs-task-lock/redis';
import { Ledger } from './ledger.mjs';

type Commands = Record<string, (...args: any[]) => unknown>;

/** What was given to `Cluster.start`. */
export const config = JSON.parse(process.argv[2]);
export const ledger = new Ledger(config.ledgerPath);

export function record(event: string, fields: object = {}) {
  ledger.append({ event, instance: config.name, ...fields });
}

export function recordRun(event: string, run: TaskRun, fields: object = {}) {
  const { key, id: runId, attempt, fencingToken: token, scheduledAt, input, causedBy } = run;
  const [tick, shard] = [scheduledAt?.getTime(), run.shard?.index];
  record(event, { key, runId, attempt, token, tick, shard, input, causedBy, ...fields });
}

export const logger = Object.fromEntries(
  ['log', 'warn', 'error', 'fatal'].map((level) => [
    level,
    (message) => record('log', { level, message: String(message) }),
  ]),
);

async function connectToRedis({ client: library, url }) {
  // Both clients report every failed reconnection, which the tests cause on purpose.
  if (library === 'ioredis') {
    const { Redis } = await import('ioredis');
    const client = new Redis(url).on('error', () => {});
    return { client, close: () => client.disconnect() };
  }
  const { createClient } = await import('redis');
  const client = createClient({ url }).on('error', () => {});
  await client.connect();
  return { client, close: () => client.destroy() };
}

async function storeSetUp() {
  if (config.redis) {
    const { client, close } = await connectToRedis(config.redis);
    const store = new RedisTaskStore(client, { prefix: config.redis.prefix });
    const providers = [{ provide: 'redis', useValue: { onApplicationShutdown: close } }];
    return { imports: [], providers, options: { store } };
  }
  const { TypeOrmModule } = await import('@nestjs/typeorm');
  return { imports: [TypeOrmModule.forRoot({ retryDelay: 200, ...config.database })], providers: [] };
}

export async function createApp(metadata: ModuleMetadata): Promise<INestApplicationContext> {
  const store = await storeSetUp();
  const lockModule = TaskLockModule.forRoot({ ...config.options, ...store.options });
  const others = [...store.imports, ScheduleModule.forRoot(), ...(metadata.imports ?? [])];

  @Module({
    imports: config.lockModuleFirst ? [lockModule, ...others] : [...others, lockModule],
    providers: [...store.providers, ...(metadata.providers ?? [])],
  })
  class AppModule {}

  return NestFactory.createApplicationContext(AppModule, { logger: logger as any, abortOnError: false });
}

type CommandsFor = (app: INestApplicationContext) => Commands | Promise<Commands>;

export function bootInstance(metadata: ModuleMetadata, commandsFor?: CommandsFor) {
  return serveApp(() => createApp(metadata), commandsFor);
}

/** Boots the app, and then serves `Instance.call` with the given commands and the built-in ones. */
export async function serveApp(boot: () => Promise<INestApplicationContext>, commandsFor?: CommandsFor) {
  // No instance outlives the test that started it.
  process.on('disconnect', () => process.exit(1));
  const app = await boot();
  app.enableShutdownHooks();
  const commands: Commands = {
    manager: (method, ...args) => app.get(TaskManager)[method](...args),
    freeze: () => void setImmediate(() => process.kill(process.pid, 'SIGSTOP')),
    async close() {
      await app.close();
      process.channel.unref();
    },
    ...(await commandsFor?.(app)),
  };
  process.on('message', (call) => void answer(commands, call));
  process.send({ id: 0 });
}

async function answer(commands: Commands, { id, command, args }: any) {
  try {
    process.send({ id, value: await commands[command](...args) });
  } catch (error) {
    process.send({ id, error: { name: error.name, code: error.code, message: error.message } });
  }
}
