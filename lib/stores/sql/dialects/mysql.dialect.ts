import type { Table } from '../tables.js';
import { type Dialect, type DialectDdl, type DialectFence, hex, equalsAsRange } from './dialect.js';
import { mysqlSessions } from './mysql-sessions.js';

/** Hexadecimal, because what a backslash means between quotes depends on `sql_mode`. */
const literal = (text: string): string => `_utf8mb4 X'${hex(text)}'`;

const identifier = (name: string): string => `\`${name.replaceAll('`', '``')}\``;

// Table names hold only letters, digits and underscores.
const isTable = (table: Table): string => `table_schema = DATABASE() AND table_name = '${table.name}'`;

/** Named locks are shared by all databases on the server, and a name has at most 64 characters. */
const lockName = (table: Table): string => `LEFT(CONCAT('${table.name}.', DATABASE()), 64)`;

const now = `(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)`;
const microseconds = `TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))`;

const deleteByKey: Dialect['deleteByKey'] = ({ sql }, column, values) => [
  `DELETE ${sql} FROM ${sql} FORCE INDEX (PRIMARY) WHERE ${column} IN (${values.join(', ')})`,
];

/** MariaDB's DELETE scans a small table in spite of the hint, unless it names a single row. */
const deleteOneByOne: Dialect['deleteByKey'] = ({ sql }, column, values) =>
  values.map((value) => `DELETE FROM ${sql} WHERE ${column} = ${value}`);

/** An overflow is an error under every sql_mode. A division by zero or a bad cast is only a warning. */
const oneOrError = (holds: string): string => `EXP(CASE WHEN ${holds} THEN 0 ELSE 1000 END)`;

function fence(deleteRows: Dialect['deleteByKey'], rightToKill: string): DialectFence {
  const sessions = mysqlSessions({ literal, now, deleteByKey: deleteRows }, rightToKill);
  return {
    identifier,
    literal,
    schemaOf: () => 'SELECT DATABASE() AS name',
    inboxTimes: () => ({ recordedAt: now, sequence: microseconds }),
    statement: (check) => sessions.signedRows!.insert(check, `${oneOrError(check.holds)} = 1`),
    unsignedStatement: ({ holds }) => `SELECT ${oneOrError(holds)} AS task_lock_fence LIMIT 1`,
    sessions,
  };
}

function ddl(exactCollation: string): DialectDdl {
  const exact = `CHARACTER SET utf8mb4 COLLATE ${exactCollation}`;
  return {
    exactString: (length) => `varchar(${length}) ${exact}`,
    longText: `mediumtext ${exact}`,
    dateTime: 'datetime',
    tableOptions: 'ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4',
    altersColumnsTogether: true,
    hasPartialIndexes: false,
    // MariaDB refuses a bare `char` column here, since its padding depends on sql_mode. The NUL is a `bit` of 0.
    isPaused: `RTRIM(yn) IN ('0', X'00')`,
    valueText: 'RTRIM(value)',
    length: 'LENGTH',
    describeColumns: (table) => `
      SELECT LOWER(column_name) AS name, data_type AS type, character_maximum_length AS width,
        character_set_name AS charset,
        (SELECT engine FROM information_schema.tables WHERE ${isTable(table)}) AS engine,
        column_name IN (
          SELECT column_name FROM information_schema.statistics WHERE ${isTable(table)} AND index_name = 'PRIMARY'
        ) AS in_key,
        is_nullable = 'NO' AND column_default IS NULL
          AND COALESCE(extra, ' ') NOT REGEXP 'auto_increment|GENERATED' AS required
      FROM information_schema.columns WHERE ${isTable(table)}`,
    listIndexes: (table) =>
      `SELECT index_name AS name FROM information_schema.statistics WHERE ${isTable(table)}`,
    dropIndex: (table, name) => `DROP INDEX ${identifier(name)} ON ${table.sql}`,
    tryLock: (table) => `SELECT GET_LOCK(${lockName(table)}, 0) AS locked`,
    unlock: (table) => [`DO RELEASE_LOCK(${lockName(table)})`],
  };
}

export const mysqlDialect: Dialect = {
  product: 'MySQL',
  // The first with a collation that tells 'job' from 'job '.
  oldestVersion: '8.0.17',

  identifier,
  literal,
  parameter: (sql) => sql,
  now,

  // Without the hint a small table is scanned, and the scan locks or waits for unrelated rows.
  updateByKey: (table) => `UPDATE ${table.sql} FORCE INDEX (PRIMARY)`,
  deleteByKey,
  deleteEach: deleteOneByOne,
  onDuplicate(key, columns) {
    const assignments = columns.map((column) => `${column} = VALUES(${column})`).join(', ');
    // INSERT IGNORE would also ignore a key that does not fit, and store it cut short.
    return `ON DUPLICATE KEY UPDATE ${assignments || `${key} = ${key}`}`;
  },
  asExact: (column) => `CONVERT(${column} USING utf8mb4) COLLATE utf8mb4_0900_bin`,
  onDuplicateSet: () => 'ON DUPLICATE KEY UPDATE',
  inserted: (column) => `VALUES(${column})`,
  useIndex: (name) => `FORCE INDEX (${identifier(name)})`,
  hasRowLocks: true,
  sleep: (seconds) => `DO SLEEP(${seconds})`,
  shareLock: 'LOCK IN SHARE MODE',

  timeAsText: `DATE_FORMAT(time, '%Y-%m-%d %H:%i:%s')`,
  // UNIX_TIMESTAMP alone takes the earlier instant.
  timeAsSeconds: 'GREATEST(UNIX_TIMESTAMP(time), UNIX_TIMESTAMP(time + INTERVAL 1 HOUR) - 3600)',
  timeFromSeconds: (seconds) => `FROM_UNIXTIME(${seconds})`,

  // An `@` in a statement, or several settings in one, can make ProxySQL tie the connection to one server for good.
  async limitIdleTime(ms, query) {
    const rows = await query(`SHOW SESSION VARIABLES WHERE Variable_name IN ('autocommit', 'wait_timeout')`);
    const before = new Map(rows.map((row) => [String(row.Variable_name), String(row.Value)]));
    const settingsOf = (seconds: number | string, autocommit: number): string[] => [
      `SET wait_timeout = ${seconds}`,
      `SET autocommit = ${autocommit}`,
    ];
    return {
      // A deadlock ends the transaction. If the job catches that error and goes on, autocommit would let its further
      // writes past the fence.
      set: settingsOf(Math.ceil(ms / 1000), 0),
      restore: settingsOf(
        before.get('wait_timeout') ?? 'DEFAULT',
        before.get('autocommit') === 'OFF' ? 0 : 1,
      ),
    };
  },
  marker: { set: 'SAVEPOINT task_lock', check: 'RELEASE SAVEPOINT task_lock' },

  fence: fence(deleteByKey, 'the privilege CONNECTION_ADMIN'),

  ddl: ddl('utf8mb4_0900_bin'),
};

export const mariadbDialect: Dialect = {
  ...mysqlDialect,
  product: 'MariaDB',
  oldestVersion: '10.6',
  deleteByKey: deleteOneByOne,
  asExact: (column) => `CONVERT(${column} USING utf8mb4) COLLATE utf8mb4_nopad_bin`,
  // With `=`, it walks to an old page of a key's history from the newest record.
  equalsForRange: equalsAsRange,
  equalsForOrder: equalsAsRange,
  fence: fence(deleteOneByOne, 'the privilege CONNECTION ADMIN'),
  ddl: ddl('utf8mb4_nopad_bin'),
};
