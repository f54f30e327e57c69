import type { TaskLockOptions } from 'nestjs-task-lock';

export const DUMPS = 'test/compat/formats/dumps';

export type StoreName = keyof typeof DUMP_FILES;

export const DUMP_FILES = {
  mysql: 'mysql.sql',
  mariadb: 'mariadb.sql',
  postgres: 'postgres.sql',
  sqlite: 'sqlite.sql',
  redis: 'redis.jsonl',
};

/** An empty place on a server. */
export interface Dumpable {
  /** Has an app keep its tasks there. */
  options: Pick<TaskLockOptions, 'store' | 'dataSource'>;
  /** The tables and indexes, or the keys and their types. */
  schema(): Promise<string[]>;
  dump(): Promise<string>;
  load(dump: string): Promise<void>;
  /** Only on SQL. */
  query?(sql: string): Promise<object[]>;
  close(): Promise<void>;
}
