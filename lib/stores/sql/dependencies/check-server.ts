// The store sends its statements on the driver's own connections, and closes the socket of one that has fallen silent.
// No API leads to either, so each step of the way is tried at boot, on the store's own pool.
import type { DataSource } from 'typeorm';
import { dependencyChanged } from '../../../core/dependency-change.js';
import { driverPackageOf } from '../database/data-sources.js';
import type { Driver } from '../database/driver.js';
import { ignoreError, type Pools } from '../database/postgres-errors.js';
import { checkEntityMetadata, checkRunner } from './check-runner.js';

interface RawConnection {
  query?: unknown;
  listeners?(event: string): unknown[];
  /** pg-native keeps its socket to itself. */
  native?: unknown;
}

/** @param own The store's DataSource, with the probe's entity, before its connect timeout is lifted. */
export async function checkServer(own: DataSource, driver: Driver): Promise<void> {
  checkEntityMetadata(own);
  await checkRunner(own, own.createQueryRunner('master'));
  const runner = own.createQueryRunner('master');
  const asked = countCalls(own.driver, 'obtainMasterConnection');
  const raw = (await runner.connect().finally(asked.stop)) as RawConnection | undefined;
  try {
    if (typeof raw?.query !== 'function' || typeof raw.listeners !== 'function') {
      throw dependencyChanged(
        'typeorm',
        "its query runner no longer hands out the driver's connection, so the store could send nothing",
      );
    }
    checkPool(own, driver, raw);
    if (own.options.type === 'postgres') checkErrorListeners(own, raw, asked.count);
    await checkReplies(own, driver, raw);
  } finally {
    await runner.release();
  }
}

function checkPool(own: DataSource, driver: Driver, raw: RawConnection): void {
  if (!driver.hasPool(own)) {
    throw dependencyChanged(
      'typeorm',
      "it keeps the driver's pool in another place, so a connection that hangs as it opens could not be closed",
    );
  }
  const name = driverPackageOf(own.options);
  const [listed, socket] = driver.sockets(own).find(([each]) => each === raw) ?? [];
  if (!listed || !(raw.native || typeof socket?.destroy === 'function')) {
    throw dependencyChanged(
      name,
      'it keeps its connections or their sockets in another place, so one that has fallen silent could not be closed',
    );
  }
  if (typeof driver.connectTimeout(own) !== 'number') {
    throw dependencyChanged(
      name,
      'its pool keeps the connect timeout in another place, so a blocked event loop would be taken for an outage',
    );
  }
}

function checkErrorListeners(own: DataSource, raw: RawConnection, timesAsked: number): void {
  const consequence = 'so a connection that breaks as it opens could end the process';
  if (!raw.listeners!('error').includes(ignoreError))
    throw dependencyChanged('pg', `its pool no longer calls the hook \`verify\`, ${consequence}`);
  const { slaves } = own.driver as Pools;
  if (timesAsked === 0 || !Array.isArray(slaves) || typeof own.driver.obtainSlaveConnection !== 'function')
    throw dependencyChanged('typeorm', `it gets its connections from pg in another way, ${consequence}`);
}

async function checkReplies(own: DataSource, driver: Driver, raw: unknown): Promise<void> {
  // The session is not set up yet, and a server's defaults can change what BEGIN, ROLLBACK or a SELECT with no LIMIT does.
  const noRows = own.options.type === 'postgres' ? 'SET LOCAL lock_timeout = 0' : 'DO 1';
  const statements = [noRows, `SELECT 'a' AS it LIMIT 1`, `SELECT 'b' AS it LIMIT 1`, noRows];
  const replies = await driver.send(raw, statements);
  const found = replies.map(({ rows }) => (Array.isArray(rows) ? rows.map(({ it }) => it) : rows));
  if (JSON.stringify(found) === '[[],["a"],["b"],[]]' && replies[0]!.affected === 0) return;
  throw dependencyChanged(
    driverPackageOf(own.options),
    'it no longer gives one result for each of several statements, so the store would misread its rows',
  );
}

function countCalls(
  driver: DataSource['driver'],
  method: 'obtainMasterConnection',
): { count: number; stop: () => void } {
  const calls = { count: 0, stop: () => void Reflect.deleteProperty(driver, method) };
  const original = driver[method]?.bind(driver);
  driver[method] = () => {
    calls.count++;
    return original();
  };
  return calls;
}
