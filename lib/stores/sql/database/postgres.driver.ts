import type { Duplex } from 'node:stream';
import type { DataSource } from 'typeorm';
import { type Reply, ROLLBACK, type SqlRow } from '../script.js';
import { type CallOptions, type Refusal, statementLimitMs } from './database.js';
import { type Driver, LAST_RESORT_CONNECT_MS } from './driver.js';
import { ignoreErrorEvents, shieldAppPools } from './postgres-errors.js';
import { queueQueries } from './postgres-queue.js';

interface Result {
  rows: SqlRow[];
  rowCount: number | null;
}

/** With pg-native there is no `processID` or `connection`. */
interface PostgresClient {
  processID?: number;
  connection?: { stream: Duplex };
  query(sql: string): Promise<unknown>;
  query(sql: string, callback: (error: Error | null, results: Result | Result[]) => void): void;
  once(event: 'end', listener: () => void): void;
  on(event: 'error', listener: () => void): void;
  end(): Promise<void>;
}

/** The pool's hook for a new connection. */
type Verify = (client: PostgresClient, done: () => void) => void;

interface PostgresPool {
  options: { connectionTimeoutMillis?: number };
  _clients?: PostgresClient[];
}

const REFUSALS: Record<string, Refusal> = {
  '55P03': 'locked', // lock_not_available
  '40P01': 'deadlock', // deadlock_detected
  '25006': 'read-only', // read_only_sql_transaction
};

/** By the type's OID: int2, int4, float4, float8, then bool. */
const PARSERS: Record<number, (text: string) => unknown> = {
  21: Number,
  23: Number,
  700: Number,
  701: Number,
  16: (text) => text === 't',
};

/** Without them pg uses the parsers that the app has set for the whole process. All other types stay text. */
const OWN_TYPES = { getTypeParser: (oid: number) => PARSERS[oid] ?? String };

const poolOf = (own: DataSource): PostgresPool | undefined =>
  (own.driver as { master?: PostgresPool }).master;

const idleLimit = (ms: number): string => `idle_in_transaction_session_timeout = ${Math.ceil(ms)}`;

/** The callback that pg makes for a promise keeps each statement and its rows alive until the next full collection. */
function send(client: PostgresClient, statements: string[]): Promise<Reply[]> {
  return new Promise((resolve, reject) => {
    client.query(statements.join(';\n'), (error, results) => {
      if (error) reject(error);
      else resolve([results].flat().map(({ rows, rowCount }) => ({ rows, affected: rowCount ?? 0 })));
    });
  });
}

function listenFirst(verify: Verify = (_, done) => done()): Verify {
  return (client, done) => {
    ignoreErrorEvents(client);
    verify(client, done);
  };
}

export const postgresDriver: Driver<PostgresClient> = {
  poolOptions: ({ extra = {} }, size, connectTimeoutMs) => ({
    logNotifications: false,
    // A connection that breaks while idle is replaced, and a call that fails is reported by the store.
    poolErrorHandler: () => {},
    extra: {
      ...extra,
      max: size,
      min: 0,
      connectionTimeoutMillis: connectTimeoutMs,
      types: OWN_TYPES,
      verify: listenFirst(extra.verify as Verify | undefined),
    },
  }),

  shieldAppPool: shieldAppPools,

  hasPool: (own) => !!poolOf(own),
  connectTimeout: (own) => poolOf(own)?.options?.connectionTimeoutMillis,
  liftConnectTimeout(own) {
    poolOf(own)!.options.connectionTimeoutMillis = LAST_RESORT_CONNECT_MS;
  },
  sockets: (own) => (poolOf(own)?._clients ?? []).map((client) => [client, client.connection?.stream]),

  async setUp(client, deadlineMs, pooler) {
    const lockWaitMs = Math.ceil(deadlineMs / 2);
    await pooler.examine(client.processID, async (sql) => (await send(client, [sql]))[0]!.rows);
    const settings = [
      idleLimit(deadlineMs),
      `lock_timeout = ${lockWaitMs}`,
      `statement_timeout = ${statementLimitMs(deadlineMs)}`,
      // While its statistics lag behind a new backlog, the planner would read and sort all of it to give one page.
      'enable_bitmapscan = off',
      'enable_seqscan = off',
      // A scan that cannot be avoided now looks so costly that the server would compile it first.
      'jit = off',
    ];
    const asLocal = (each: string): string => `SET LOCAL ${each}`;
    const forCall = ({ lockMs, isSlow }: CallOptions = {}): string[] =>
      [...(lockMs ? [idleLimit(lockMs)] : []), ...(isSlow ? ['statement_timeout = 0'] : [])].map(asLocal);
    // The session is then shared with the app, so every setting has to end with its transaction.
    if (pooler.isPooled) {
      return {
        lockWaitMs,
        guards(options) {
          const local = [
            'SET TRANSACTION ISOLATION LEVEL READ COMMITTED',
            ...settings.map(asLocal),
            ...forCall(options),
          ];
          return { beforeTrip: local, afterBegin: local };
        },
      };
    }
    await send(
      client,
      [`default_transaction_isolation = 'read committed'`, ...settings].map((each) => `SET ${each}`),
    );
    return { lockWaitMs, guards: (options) => ({ afterBegin: forCall(options) }) };
  },

  send,
  reset: [ROLLBACK],
  queueQueries,
  ping: (client) => client.query(';'),
  onClose: (client, listener) => client.once('end', listener),

  destroy(client) {
    client.end().catch(() => {});
    client.connection?.stream.destroy();
  },

  refusal: ({ code = '' }) => REFUSALS[code],
};
