import { parameter } from '../database/prepared-statements.js';
import type { Table } from '../tables.js';
import {
  deleteWhereIn,
  type Dialect,
  doubleQuote,
  type FenceCheck,
  hex,
  onConflict,
  onConflictSet,
  type PooledFenceSql,
  equalsAsRange,
} from './dialect.js';
import { postgresSessions, signedColumn } from './postgres-sessions.js';

const ESCAPES: Record<string, string> = { '\\': '\\\\', "'": "''", '\0': '\\000' };

/** `E'…'` reads the same whether `standard_conforming_strings` is on or off. The server refuses a NUL. */
const literal = (text: string): string => `E'${text.replace(/[\\'\0]/g, (it) => ESCAPES[it]!)}'`;

const oid = (table: Table): string => `to_regclass(${literal(table.sql)})`;

const IDLE_LIMIT = 'idle_in_transaction_session_timeout';
/** The transaction itself can read this, and needs no right to do so. Other sessions can see only the lock. */
const MARK_SETTING = 'task_lock.fence';
const REFUSAL = 'the run has lost its task lock, or this transaction cannot see the row of its fence';

/** The cast fails with its text in the message. The locks, the mark and the limit all end with the transaction. */
function fenceStatement({ holds, idleMs, mark, signature }: FenceCheck): string {
  const callersMs = `NULLIF(date_part('epoch', CAST(current_setting('${IDLE_LIMIT}') AS interval)) * 1000, 0)`;
  return (
    `SELECT CAST(CASE WHEN ${holds} THEN '1' ELSE '${REFUSAL}' END AS int) AS task_lock_fence, ` +
    `pg_try_advisory_xact_lock_shared(${mark}) AS marked, ${signedColumn(signature)}, ` +
    `set_config('${MARK_SETTING}', '${mark}', true) AS mark, ` +
    `set_config('${IDLE_LIMIT}', CAST(CAST(LEAST(${callersMs}, ${Math.ceil(idleMs)}) AS int) AS text), true) AS idle_limit`
  );
}

/** A copy of the database may have a fence's row too, and its server has started at another time. */
const DATABASE_ID =
  "encode(convert_to(current_database(), 'UTF8'), 'hex') || '-' || " +
  "CAST(CAST(date_part('epoch', pg_postmaster_start_time()) * 1000 AS bigint) AS text)";

const pooledFence: PooledFenceSql = {
  databaseId: `SELECT ${DATABASE_ID} AS id`,
  confirm: ({ mark, databaseId, rows }) =>
    `SELECT 1 AS task_lock_fence FROM generate_series(1, ${rows}) ` +
    `WHERE ${DATABASE_ID} = '${databaseId}' AND current_setting('${MARK_SETTING}', true) = '${mark}'`,
};

const MICROSECONDS = "CAST(date_part('epoch', clock_timestamp()) * 1000000 AS bigint)";

function asciiIdentifier(name: string): string {
  const escaped = name.replace(/\W/gu, (it) => `\\+${it.codePointAt(0)!.toString(16).padStart(6, '0')}`);
  return escaped === name ? `"${name}"` : `U&"${escaped}"`;
}

export const postgresDialect: Dialect = {
  product: 'PostgreSQL',
  oldestVersion: '13',

  identifier: doubleQuote,
  literal,
  parameter,
  now: `floor(date_part('epoch', statement_timestamp()) * 1000)::bigint`,
  runningNow: `floor(date_part('epoch', clock_timestamp()) * 1000)::bigint`,

  updateByKey: (table) => `UPDATE ${table.sql}`,
  deleteByKey: deleteWhereIn,
  // With `=`, the primary key gives the same order, and stale statistics can make a walk through all of it look cheap.
  equalsForOrder: equalsAsRange,
  asExact: (column) => `CAST(${column} AS text) COLLATE "C"`,
  useIndex: () => '',
  onDuplicate: onConflict,
  ...onConflictSet,
  hasRowLocks: true,
  sleep: (seconds) => `SELECT pg_sleep(${seconds})`,
  shareLock: 'FOR SHARE',

  timeAsText: `to_char(time, 'YYYY-MM-DD HH24:MI:SS')`,
  timeAsSeconds: `date_part('epoch', time::timestamptz)`,
  timeFromSeconds: (seconds, columnType) => `to_timestamp(${seconds})::${columnType}`,

  limitIdleTime: async (ms) => ({ set: [`SET LOCAL ${IDLE_LIMIT} = ${Math.ceil(ms)}`], restore: [] }),

  fence: {
    identifier: asciiIdentifier,
    literal: (text) => `convert_from(decode('${hex(text)}', 'hex'), 'UTF8')`,
    schemaOf: (table) =>
      `SELECT nspname AS name FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace ` +
      `WHERE pg_class.oid = CAST(${literal(table.sql)} AS regclass)`,
    inboxTimes: () => ({ recordedAt: `${MICROSECONDS} / 1000`, sequence: MICROSECONDS }),
    statement: fenceStatement,
    findMark: (mark) => `SELECT (NOT pg_try_advisory_xact_lock(${mark}))::int AS found`,
    pooled: pooledFence,
    sessions: postgresSessions,
  },

  ddl: {
    // Byte order is the quickest, and an upgrade of the system's locales cannot corrupt its indexes.
    exactString: (length) => `varchar(${length}) COLLATE "C"`,
    longText: 'text',
    dateTime: 'timestamp',
    tableOptions: '',
    altersColumnsTogether: true,
    hasPartialIndexes: true,
    isPaused: `yn = '0'`,
    valueText: 'value',
    length: 'octet_length',
    describeColumns: (table) => `
      SELECT attname AS name, typname AS type,
        CASE WHEN typname = 'varchar' AND atttypmod > 0 THEN atttypmod - 4 END AS width,
        current_setting('server_encoding') AS charset, NULL AS engine,
        (SELECT count(*) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY (conkey))
          AS in_key,
        (attnotnull AND NOT atthasdef AND attidentity = '')::int AS required
      FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
      WHERE attrelid = ${oid(table)} AND attnum > 0 AND NOT attisdropped`,
    listIndexes: (table) =>
      `SELECT relname AS name FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid WHERE indrelid = ${oid(table)}`,
    // An index is in its table's schema.
    dropIndex: (table, name) => `DROP INDEX ${table.sql.replace(/"\w+"$/, doubleQuote(name))}`,
    tryLock: (table) => `SELECT pg_try_advisory_xact_lock(hashtext(${literal(table.name)}))::int AS locked`,
    unlock: () => [],
  },
};
