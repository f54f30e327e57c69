import { inspect } from 'node:util';
import { expect } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { TaskLockModule, TaskLockService, TaskManager } from 'nestjs-task-lock';
import { later } from '../sql/scene.js';

export const typeOf = (server: string) => (server === 'sqlite' ? 'better-sqlite3' : server);

/** A Nest app with nothing but our module. */
export async function boot(options: any, logs: unknown[] = []) {
  const note = (...args: unknown[]) => void logs.push(args);
  const app = await Test.createTestingModule({
    imports: [TaskLockModule.forRootAsync({ useFactory: async () => options })],
  })
    .setLogger({ log: note, warn: note, error: note })
    .compile();
  later(() => app.close());
  await app.init();
  const locks = app.get(TaskLockService);
  const inTransaction = async (work: (manager) => Promise<any>, key = 'job'): Promise<any> => {
    let result;
    await locks.runExclusive(key, async (run) => (result = await run.transaction(work)));
    return result;
  };
  return { app, locks, manager: app.get(TaskManager), inTransaction };
}

/** The boot's error, after checking that neither it nor the log shows any of `secrets`. */
export async function bootFailure(options: any, secrets = ['s3cr', 'et99']) {
  const logs = [];
  const error = await boot(options, logs).then(
    () => Promise.reject(new Error('It booted.')),
    (error) => error,
  );
  const shown = inspect([error, logs], { depth: Infinity, showHidden: true, maxStringLength: Infinity });
  for (const secret of secrets) expect(shown).not.toContain(secret);
  return error;
}

/** Sets variables of the environment until the test ends. */
export function setEnvironment(variables: Record<string, string | number>) {
  for (const [name, value] of Object.entries(variables)) {
    const before = process.env[name];
    later(() => (before === undefined ? delete process.env[name] : (process.env[name] = before)));
    process.env[name] = String(value);
  }
}
