import type { TaskStore } from 'nestjs-task-lock';

export const DUMPS = 'test/compat/formats/dumps';

export const DUMP_FILES = {
  mysql: 'mysql.sql',
  mariadb: 'mariadb.sql',
  postgres: 'postgres.sql',
  sqlite: 'sqlite.sql',
  redis: 'redis.jsonl',
};

/** An empty place on a server, and the library's store over it. */
export interface Dumpable {
  store: TaskStore;
  /** The tables and indexes, or the keys and their types. */
  schema(): Promise<string[]>;
  dump(): Promise<string>;
  load(dump: string): Promise<void>;
  close(): Promise<void>;
}
