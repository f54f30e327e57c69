import { TaskLockError } from '../../../core/task-lock.error.js';
import { quote } from '../../../core/text.js';
import { ask, type Script } from '../script.js';
import type { Dialect } from './dialect.js';
import { mariadbDialect, mysqlDialect } from './mysql.dialect.js';
import { postgresDialect } from './postgres.dialect.js';
import { sqliteDialect } from './sqlite.dialect.js';

const MYSQL_QUERY = 'SELECT VERSION() AS version';

const VERSION_QUERIES = {
  mysql: MYSQL_QUERY,
  mariadb: MYSQL_QUERY,
  postgres: `SELECT current_setting('server_version') AS version, current_setting('server_encoding') AS encoding`,
  'better-sqlite3': 'SELECT sqlite_version() AS version',
};

export type DriverType = keyof typeof VERSION_QUERIES;

export function checkDriverType(type: string): DriverType {
  if (Object.hasOwn(VERSION_QUERIES, type)) return type as DriverType;
  throw new TaskLockError(
    'UNSUPPORTED',
    `The DataSource has the type ${quote(type)}. Tasks can be kept with the types ` +
      `${Object.keys(VERSION_QUERIES).join(', ')}. Pass such a DataSource as \`dataSource\`, or a RedisTaskStore ` +
      'as `store`.',
  );
}

/** Asks the server, because apps often reach MariaDB with the type `mysql`. */
export function* detectDialect(type: DriverType): Script<Dialect> {
  const { rows } = yield* ask(VERSION_QUERIES[type]);
  const { version, encoding } = rows[0] as { version: string; encoding?: string };
  const dialect = dialectOf(type, version);
  if (isOlder(version, dialect.oldestVersion)) {
    throw new TaskLockError(
      'UNSUPPORTED',
      `The database is ${dialect.product} ${version}. Tasks need ${dialect.product} ${dialect.oldestVersion} or ` +
        'newer: upgrade it, or pass another `dataSource` or `store`.',
    );
  }
  if (encoding !== undefined && encoding !== 'UTF8' && encoding !== 'SQL_ASCII') {
    throw new TaskLockError(
      'UNSUPPORTED',
      `The database has the encoding ${encoding}, which cannot hold every key and error message. Pass as ` +
        "`dataSource` one that was created with ENCODING 'UTF8'.",
    );
  }
  return dialect;
}

function dialectOf(type: DriverType, version: string): Dialect {
  if (type === 'postgres') return postgresDialect;
  if (type === 'better-sqlite3') return sqliteDialect;
  return version.includes('MariaDB') ? mariadbDialect : mysqlDialect;
}

function isOlder(version: string, oldest: string): boolean {
  return version.localeCompare(oldest, 'en', { numeric: true }) < 0;
}
