// On SQLite the whole app shares one query runner, and we work on the better-sqlite3 connection behind it.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { DataSource } from 'typeorm';
import { dependencyChanged } from '../../../core/dependency-change.js';
import { cloneDataSource, withProbeEntity } from '../database/data-sources.js';
import { unavailable } from '../database/database.js';
import type { SqliteHandle } from '../database/sqlite.database.js';
import { privateView } from '../transactions/private-view.js';
import { SharedRunner } from '../transactions/shared-runner.js';
import { checkEntityMetadata, checkRunner } from './check-runner.js';

/** An empty database that calls nothing of the app's. */
const SCRATCH = {
  database: ':memory:',
  enableWAL: false,
  readonly: false,
  fileMustExist: false,
  key: undefined,
  prepareDatabase: undefined,
  verbose: undefined,
  // A statement from the cache needs no connection, so `checkRunner` would not see it go past.
  statementCacheSize: 0,
};

export async function checkSqlite(app: DataSource): Promise<void> {
  let scratch: DataSource | undefined;
  try {
    scratch = await cloneDataSource(app, { ...SCRATCH, ...(await withProbeEntity(app)) });
    await scratch.initialize();
    checkEntityMetadata(scratch);
    await checkSharedRunner(scratch);
    await checkSubscribers(scratch);
    await checkReservation(scratch);
    await checkRunner(scratch, privateView(scratch, scratch.createQueryRunner()));
  } catch (error) {
    throw unavailable(error);
  } finally {
    // The app's own `driver` may have handed us the app's database.
    const isOurs = !(app.options as { driver?: unknown }).driver;
    if (scratch?.isInitialized && isOurs) await scratch.destroy();
  }
}

async function checkSharedRunner(scratch: DataSource): Promise<void> {
  const runner = scratch.createQueryRunner();
  const handle = (await scratch.createQueryRunner().connect()) as Partial<SqliteHandle> | undefined;
  const isOpen = (): unknown[] => [handle?.inTransaction, scratch.createQueryRunner().isTransactionActive];
  const before = isOpen();
  await runner.startTransaction();
  const during = isOpen();
  await runner.rollbackTransaction();
  if (before.every((it) => it === false) && during.every((it) => it === true)) return;
  throw dependencyChanged(
    'typeorm',
    "its query runners no longer share one better-sqlite3 connection and hand that out, so we could not see the app's " +
      'transactions, and their rollback could undo a lock',
  );
}

async function checkReservation(scratch: DataSource): Promise<void> {
  const shared = SharedRunner.of(scratch);
  const handle = (await shared.runner.connect()) as SqliteHandle;
  const reservation = shared.reserve({ key: 'check', leaseMs: 60_000, handle, letStoreIn: () => {} });
  let hasPassed = false;
  const other = Promise.allSettled([scratch.query('SELECT 1').then(() => (hasPassed = true))]);
  const isSound = await reservation.use(async () => {
    await nextTurn();
    if (hasPassed) return false;
    await shared.runner.startTransaction();
    const { depth } = shared;
    await shared.runner.rollbackTransaction();
    return depth === 1 && reservation.hasEnded;
  });
  await other;
  if (isSound) return;
  throw dependencyChanged(
    'typeorm',
    "its SQLite query runner sends statements or counts transactions in another way, so the app's other queries could " +
      'join a run.transaction, and be lost with its rollback',
  );
}

async function checkSubscribers(scratch: DataSource): Promise<void> {
  const view = privateView(scratch, scratch.createQueryRunner());
  let handed: unknown;
  scratch.subscribers.push({ beforeTransactionStart: ({ manager }) => void (handed = manager) });
  await view.startTransaction();
  await view.rollbackTransaction();
  if (handed === view.manager) return;
  throw dependencyChanged(
    'typeorm',
    'it hands subscribers their manager in another way, so what they write in run.transaction could commit with no fence',
  );
}
