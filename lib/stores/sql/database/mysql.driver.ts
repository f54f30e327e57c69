import type { Duplex } from 'node:stream';
import type { DataSource } from 'typeorm';
import { type Reply, ROLLBACK, type SqlRow } from '../script.js';
import { type Refusal, statementLimitMs } from './database.js';
import { type Driver, type Guards, LAST_RESORT_CONNECT_MS } from './driver.js';

type Result = SqlRow[] | { affectedRows: number };

interface MysqlConnection {
  stream: Duplex;
  query(sql: string, callback: (error: Error | null, results: unknown) => void): void;
  ping(callback: () => void): void;
  on(event: 'error', listener: () => void): void;
  destroy(): void;
}

/** Under TypeORM 0.3, the connection of a `run.transaction` may be one of the package mysql. */
interface LegacyConnection {
  _socket?: Duplex;
}

interface MysqlPool {
  config: { connectionConfig: { connectTimeout: number } };
  _allConnections?: { toArray(): MysqlConnection[] };
}

/** These would change our statements, their results or our session. */
const APP_ONLY_OPTIONS = [
  'namedPlaceholders',
  'queryFormat',
  'typeCast',
  'rowsAsArray',
  'nestTables',
  'resetOnRelease',
];

/** mysql2 reads options from the parameters of `uri` too. */
function withoutAppOnlyOptions({ uri, ...extra }: Record<string, unknown>): object {
  const kept = Object.entries(extra).filter(([name]) => !APP_ONLY_OPTIONS.includes(name));
  if (typeof uri !== 'string') return Object.fromEntries(kept);
  const [address, ...query] = uri.split('?');
  const parameters = new URLSearchParams(query.join('?'));
  for (const name of APP_ONLY_OPTIONS) parameters.delete(name);
  return { ...Object.fromEntries(kept), uri: `${address}?${parameters.toString()}` };
}

/** We send several statements at once, and count the rows that an UPDATE found, changed or not. */
const NEEDED_FLAGS = ['MULTI_STATEMENTS', 'MULTI_RESULTS', 'FOUND_ROWS'];

/** mysql2 takes them as a list or as text, and a minus turns one off. We name ours, and rely on no default. */
function withNeededFlags(flags: string | string[] = []): string[] {
  const list = Array.isArray(flags) ? flags : String(flags).toUpperCase().split(',');
  const others = list
    .map((flag) => flag.trim())
    .filter((flag) => !NEEDED_FLAGS.includes(flag.replace(/^-/, '')));
  return [...others, ...NEEDED_FLAGS];
}

const REFUSALS: Record<number, Refusal> = {
  1205: 'locked', // ER_LOCK_WAIT_TIMEOUT
  1213: 'deadlock', // ER_LOCK_DEADLOCK
  1290: 'read-only', // ER_OPTION_PREVENTS_STATEMENT
  1792: 'read-only', // ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION
  1836: 'read-only', // ER_READ_ONLY_MODE
  1047: 'read-only', // ER_UNKNOWN_COM_ERROR, from a Galera node that has left its cluster
};

const poolOf = (own: DataSource): MysqlPool | undefined => (own.driver as { pool?: MysqlPool }).pool;

type Setting = [variable: string, value: number, afterwards: number | 'DEFAULT'];

function setInTransaction(settings: Setting[]): Guards {
  return {
    afterBegin: settings.map(([variable, value]) => `SET ${variable} = ${value}`),
    afterEnd: settings.map(([variable, , afterwards]) => `SET ${variable} = ${afterwards}`),
  };
}

function send(connection: MysqlConnection, statements: string[]): Promise<Reply[]> {
  return new Promise((resolve, reject) => {
    connection.query(statements.join(';\n'), (error, results) => {
      if (error) return reject(error);
      resolve(((statements.length === 1 ? [results] : results) as Result[]).map(toReply));
    });
  });
}

function toReply(result: Result): Reply {
  return Array.isArray(result) ? { rows: result, affected: 0 } : { rows: [], affected: result.affectedRows };
}

export const mysqlDriver: Driver<MysqlConnection> = {
  poolOptions: ({ extra = {}, flags }, size, connectTimeoutMs) => ({
    extra: {
      ...withoutAppOnlyOptions(extra),
      flags: withNeededFlags((extra.flags as typeof flags) ?? flags),
      connectionLimit: size,
      waitForConnections: true,
      queueLimit: 0,
      connectTimeout: connectTimeoutMs,
      multipleStatements: true,
      charset: 'utf8mb4',
      // Saves capturing a stack for every query.
      trace: false,
    },
  }),

  hasPool: (own) => !!poolOf(own),
  connectTimeout: (own) => poolOf(own)?.config?.connectionConfig?.connectTimeout,
  liftConnectTimeout(own) {
    poolOf(own)!.config.connectionConfig.connectTimeout = LAST_RESORT_CONNECT_MS;
  },
  sockets: (own) => (poolOf(own)?._allConnections?.toArray?.() ?? []).map((each) => [each, each.stream]),

  async setUp(connection, deadlineMs) {
    const [about] = await send(connection, [
      'SELECT VERSION() AS version, @@log_bin AS log_bin, @@binlog_format AS binlog_format',
    ]);
    const server = about!.rows[0]!;
    // READ COMMITTED takes no gap locks, but a server that logs statements refuses writes under it.
    const logsStatements = Number(server.log_bin) === 1 && server.binlog_format === 'STATEMENT';
    const idleSeconds = Math.ceil(deadlineMs / 1000);
    const lockSeconds = Math.max(1, Math.floor(deadlineMs / 2000));
    const isMariadb = String(server.version).includes('MariaDB');
    const limitMs = statementLimitMs(deadlineMs);
    const noLimit: Setting = isMariadb
      ? ['max_statement_time', 0, limitMs / 1000]
      : ['max_execution_time', 0, limitMs];
    await send(connection, [
      'SET NAMES utf8mb4',
      `SET SESSION TRANSACTION ISOLATION LEVEL ${logsStatements ? 'REPEATABLE READ' : 'READ COMMITTED'}`,
      // Only MariaDB reads what stands in /*M! … */.
      `SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', autocommit = 1, completion_type = 0,
        sql_safe_updates = 0, sql_select_limit = 18446744073709551615,
        innodb_lock_wait_timeout = ${lockSeconds}, lock_wait_timeout = ${lockSeconds},
        net_read_timeout = ${idleSeconds}, net_write_timeout = ${idleSeconds}, ${noLimit[0]} = ${noLimit[2]}
        /*M!100300 , idle_transaction_timeout = ${idleSeconds} */`,
    ]);
    return {
      lockWaitMs: lockSeconds * 1000,
      guards({ lockMs, isSlow } = {}) {
        const settings = isSlow ? [noLimit] : [];
        const seconds = Math.ceil((lockMs ?? deadlineMs) / 1000);
        // MySQL's only idle timeout would also end the connection while it rests in the pool.
        // A slow call needs it on MariaDB too, since DDL ends the transaction and leaves the schema's lock held.
        if (!isMariadb || isSlow) settings.push(['wait_timeout', seconds, 'DEFAULT']);
        if (isMariadb && lockMs) settings.push(['idle_transaction_timeout', seconds, idleSeconds]);
        return setInTransaction(settings);
      },
    };
  },

  send,
  // The named lock is the one under which the tables are set up.
  reset: [ROLLBACK, 'DO RELEASE_ALL_LOCKS()'],
  ping: (connection) => new Promise<void>((resolve) => connection.ping(() => resolve())),
  onClose: (connection, listener) => void connection.stream.once('close', listener),

  destroy(connection) {
    connection.on('error', () => {});
    // Without an error, the statements under way would never settle.
    ((connection as LegacyConnection)._socket ?? connection.stream).destroy(
      new Error('The connection was given up.'),
    );
    connection.destroy();
  },

  refusal: ({ errno = 0 }) => REFUSALS[errno],
};
