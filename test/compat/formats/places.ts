// Stores and apps for the tests in this folder.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Provider } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { TaskLockModule, type TaskLockOptions, TaskManager } from 'nestjs-task-lock';
import { createDatabase, redisUrl } from '../../support/servers.js';
import { DUMP_FILES, type Dumpable, DUMPS, type StoreName } from './dumpable.js';
import { openRedis } from './redis-dump.js';
import { openSql } from './sql-dump.js';

export const STORES = Object.keys(DUMP_FILES) as StoreName[];

const cleanUps: (() => Promise<unknown>)[] = [];

/** Closes all that this file's functions have opened. Give it to `afterEach` or `afterAll`. */
export async function closeAll() {
  while (cleanUps.length > 0) await cleanUps.pop()();
}

export const readDumpFile = (release: string, file: string) =>
  readFileSync(join(DUMPS, release, file), 'utf8');

export async function openEmpty(name: StoreName): Promise<Dumpable> {
  const database = name === 'redis' ? undefined : await createDatabase(name);
  const place = database ? await openSql(database.options) : openRedis(redisUrl());
  cleanUps.push(() => place.close().then(() => database?.drop()));
  return place;
}

export async function openDump(name: StoreName, release: string): Promise<Dumpable> {
  const place = await openEmpty(name);
  await place.load(readDumpFile(release, DUMP_FILES[name]));
  return place;
}

/** An app that is connected to the store, but not started. */
export async function connect(place: Dumpable, options: TaskLockOptions = {}, providers: Provider[] = []) {
  const imports = [TaskLockModule.forRoot({ ...place.options, pollMs: 100, ...options })];
  const app = await Test.createTestingModule({ imports, providers }).compile();
  app.useLogger(false);
  cleanUps.push(() => app.close());
  return { app, tasks: app.get(TaskManager) };
}
