// What the SQL store's tests share: a database for each test, and rows as the state machine would write them.
import { afterEach, expect, jest } from '@jest/globals';
import { DataSource, type DataSourceOptions } from 'typeorm';
import type { Holder, TaskState } from '../../lib/core/row/task-row.js';
import type { StoreConnection } from '../../lib/core/store/task-store.js';
import { mysqlDriver } from '../../lib/stores/sql/database/mysql.driver.js';
import { postgresDriver } from '../../lib/stores/sql/database/postgres.driver.js';
import type { Driver } from '../../lib/stores/sql/database/driver.js';
import { type SqlStoreOptions, SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { storeSettings, write, type WriteParts } from '../conformance/harness.js';
import { createDatabase, type SqlServerName, type TestDatabase } from '../support/servers.js';
import { TcpProxy } from '../support/tcp-proxy.js';

export const SERVERS = ['mysql', 'mariadb', 'postgres'] as const;
export const DATABASES = [...SERVERS, 'sqlite'] as const;

const cleanUps: (() => unknown)[] = [];

/** Runs when the test ends, newest first. */
export const later = (cleanUp: () => unknown) => void cleanUps.push(cleanUp);

afterEach(async () => {
  jest.restoreAllMocks();
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

interface ConnectOptions extends SqlStoreOptions {
  app?: DataSource;
  /** Over the database's own DataSource options. */
  source?: object;
  deadlineMs?: number;
}

export class Scene {
  readonly warnings: string[] = [];
  /** Someone with a SQL console. */
  operator: DataSource;

  private constructor(readonly database: TestDatabase) {}

  static async on(server: SqlServerName | TestDatabase) {
    const scene = new Scene(typeof server === 'string' ? await createDatabase(server) : server);
    later(() => scene.database.drop());
    scene.operator = await scene.app();
    return scene;
  }

  sql(statement: string): Promise<any[]> {
    return this.operator.query(statement);
  }

  async app(source: object = {}) {
    const app = await new DataSource(this.options(source)).initialize();
    later(() => app.isInitialized && app.destroy());
    return app;
  }

  async connect({ app, source, deadlineMs = 20_000, ...options }: ConnectOptions = {}) {
    const store = new SqlTaskStore(app ?? new DataSource(this.options(source)), options);
    const warn = (message: string) => void this.warnings.push(message);
    const connection = await store.connect(storeSettings({ deadlineMs, warn }));
    later(() => connection.close());
    return connection;
  }

  async proxy() {
    const proxy = await TcpProxy.start(this.database.url);
    later(() => proxy.close());
    return proxy;
  }

  /** Another session, in an open transaction that has run `statement`. Gives what ends it. */
  async openTransaction(statement: string) {
    const runner = (await this.app()).createQueryRunner();
    await runner.startTransaction();
    await runner.query(statement);
    const end = async () => {
      if (runner.isTransactionActive) await runner.rollbackTransaction();
      await runner.release();
    };
    later(end);
    return end;
  }

  private options(source: object = {}) {
    return { ...this.database.options, ...source } as DataSourceOptions;
  }
}

export const holder = (token: number, parts: Partial<Holder> = {}): Holder => ({
  origin: 'call',
  attempt: 1,
  claimId: `claim-${token}`,
  runId: `run-${token}`,
  token,
  instanceId: 'test',
  startedAt: 0,
  leaseUntil: 0,
  timeoutAt: 0,
  ...parts,
});

export const heldBy = (token: number, parts?: Partial<Holder>): TaskState => ({
  sequence: token,
  holder: holder(token, parts),
});

/** Writes the state, keeping the controls, and gives the status. */
export async function put(store: StoreConnection, key: string, state: TaskState = {}, parts?: WriteParts) {
  const [status] = await store.change([{ key, create: true }], (row) =>
    write({ controls: row.controls, state: { adopted: row.state.adopted, ...state }, ...parts }),
  );
  return status;
}

export const rowOf = async (store: StoreConnection, key: string) => (await store.read(key)).rows[0];

export const failure = (code: string, message: RegExp) => ({ code, message: expect.stringMatching(message) });

const driverOf = (server: SqlServerName) => (server === 'postgres' ? postgresDriver : mysqlDriver) as Driver;

/** The statements of each round trip that the store's own pool makes during `action`. */
export async function tripsOf(server: SqlServerName, action: () => Promise<unknown>) {
  const send = jest.spyOn(driverOf(server), 'send');
  await action();
  const trips = send.mock.calls.map(([, statements]) => statements);
  send.mockRestore();
  return trips;
}

/** How many rows or index entries the server reads for the store's own pool during `action`, by its own count. */
export async function rowsReadBy(server: SqlServerName, action: () => Promise<unknown>) {
  const counter =
    server === 'postgres'
      ? `SELECT pg_stat_get_xact_tuples_returned(oid) AS "Value" FROM pg_class WHERE relnamespace = current_schema()::regnamespace`
      : `SHOW SESSION STATUS LIKE 'Handler_read%'`;
  const total = ({ rows }) => rows.reduce((sum, row) => sum + Number(row.Value), 0);
  const driver = driverOf(server);
  const send = driver.send.bind(driver);
  let read = 0;
  // All in one round trip, since PostgreSQL resets its count between them. Reading the counter can itself count as
  // reading rows, and the first two readings tell how many.
  const spy = jest.spyOn(driver, 'send').mockImplementation(async (raw, statements) => {
    const [first, before, ...replies] = await send(raw, [counter, counter, ...statements, counter]);
    read += total(replies.pop()) - total(before) - (total(before) - total(first));
    return replies;
  });
  await action();
  spy.mockRestore();
  return read;
}
