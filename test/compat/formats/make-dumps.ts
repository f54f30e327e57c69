// Bundled by write-dumps.mjs, with the library of the release whose dumps it makes.
import type { TaskStore } from 'nestjs-task-lock';
import type { DataSource, DataSourceOptions } from 'typeorm';
import { SqlTaskStore } from '../../../lib/stores/sql/sql.store.js';
import { createDatabaseAt, createSqliteDatabase, startServer } from '../../support/launchers/index.mjs';
import { DUMP_FILES, type Dumpable } from './dumpable.js';
import { openRedis } from './redis-dump.js';
import { openSql } from './sql-dump.js';

/** Puts what a story left into an empty place, and gives what a test should expect to find there. */
type Fill = (place: Dumpable, store: TaskStore) => Promise<object>;

/** The exports of a file in ./stories that is named after a release. */
interface Story {
  /** Stores that have the same file share one playing of the story. */
  expectedFile(isSql: boolean): string;
  playStory(isSql: boolean): Promise<Fill>;
}

async function fillAndDump(place: Dumpable, fill: Fill) {
  try {
    const { store, dataSource } = place.options;
    const expected = await fill(place, store ?? new SqlTaskStore(dataSource as DataSource));
    return { dump: await place.dump(), expected: `${JSON.stringify(expected, null, 2)}\n` };
  } finally {
    await place.close();
  }
}

async function dumpOn(name: string, fill: Fill) {
  if (name === 'sqlite') {
    const { options, drop } = createSqliteDatabase();
    return fillAndDump(await openSql(options as DataSourceOptions), fill).finally(drop);
  }
  const server = await startServer(name as 'mysql');
  try {
    if (name === 'redis') return await fillAndDump(openRedis(server.url), fill);
    const { options } = await createDatabaseAt(name, server.url);
    return await fillAndDump(await openSql(options as DataSourceOptions), fill);
  } finally {
    await server.dispose();
  }
}

/** The text of each file, by its name. */
export async function makeDumps(story: Story, stores = Object.keys(DUMP_FILES)) {
  const files: Record<string, string> = {};
  const fills: Record<string, Fill> = {};
  for (const name of stores) {
    const isSql = name !== 'redis';
    const file = story.expectedFile(isSql);
    fills[file] ??= await story.playStory(isSql);
    const { dump, expected } = await dumpOn(name, fills[file]);
    files[DUMP_FILES[name]] = dump;
    files[file] ??= expected;
    if (files[file] !== expected) throw new Error(`${name} reports something else than ${stores[0]} does.`);
  }
  return files;
}
