// No app, but a process that upgrades the store as `migrate --force` does, and gives up after a chosen number of writes.
import { Redis } from 'ioredis';
import { DataSource } from 'typeorm';
import type { TaskStore } from '../../lib/core/store/task-store.js';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { RedisTaskStore } from '../../lib/stores/redis/index.js';
import { ServerDatabase } from '../../lib/stores/sql/database/server.database.js';
import { SqliteDatabase } from '../../lib/stores/sql/database/sqlite.database.js';
import type { Script } from '../../lib/stores/sql/script.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { config, serveApp } from '../e2e/harness/app.js';

let writesLeft = 0;

function noteWrite() {
  if (--writesLeft === 0) throw new Error('The upgrade was killed');
}

/** After the error, the transaction is rolled back and the lock given up, as when a process dies. */
function* mortal<T>(script: Script<T>): Script<T> {
  let step = script.next([]);
  while (!step.done) {
    const replies = yield step.value;
    if (step.value.some((sql) => /^(ALTER|CREATE|DROP|INSERT|UPDATE|DELETE)/.test(sql))) noteWrite();
    step = script.next(replies);
  }
  return step.value;
}

async function mortalSql(): Promise<TaskStore> {
  for (const { prototype } of [ServerDatabase, SqliteDatabase]) {
    const run: any = Reflect.get(prototype, 'run');
    prototype.run = function (start, ...rest) {
      return run.call(this, () => mortal(start()), ...rest);
    };
  }
  return new SqlTaskStore(await new DataSource(config.database).initialize());
}

function mortalRedis({ url, prefix }): TaskStore {
  const client = new Redis(url);
  const readStep = () => client.hget(`${prefix}{task-lock}:meta`, 'step');
  const sender =
    (command: string) =>
    async (...args: string[]) => {
      const before = await readStep();
      const reply = await client.call(command, ...args);
      if ((await readStep()) !== before) noteWrite();
      return reply;
    };
  return new RedisTaskStore({ eval: sender('EVAL'), evalsha: sender('EVALSHA') } as any, { prefix });
}

const store = config.redis ? mortalRedis(config.redis) : await mortalSql();

/** Says whether it got through. */
async function upgrade(writes: number): Promise<boolean> {
  writesLeft = writes;
  const settings = { keepMs: 3_600_000, waitMs: 0, force: true, log() {} };
  try {
    await (
      await store.connect({ deadlineMs: 5000, clock: systemClock, warn() {}, upgrade: settings })
    ).close();
    return true;
  } catch (error) {
    if (writesLeft === 0) return false;
    throw error;
  }
}

await serveApp(
  async () => ({ enableShutdownHooks() {} }) as any,
  () => ({ upgrade }),
);
