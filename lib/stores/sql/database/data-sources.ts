// TypeORM is an optional peer. This is the one file that loads it: all others import only its types.
import type { DataSource, DataSourceOptions } from 'typeorm';
import { withDeadline } from '../../../core/store/deadline.js';
import { TaskLockError } from '../../../core/task-lock.error.js';

const DRIVER_PACKAGES: Record<string, string> = {
  mysql: 'mysql2',
  mariadb: 'mysql2',
  postgres: 'pg',
  'better-sqlite3': 'better-sqlite3',
};

/** With `replication`, TypeORM takes these from `master` alone, and all else from the options around it. */
const ADDRESS = ['url', 'host', 'port', 'username', 'password', 'database'];
const FROM_MASTER = { postgres: [...ADDRESS, 'ssl'], mysql: [...ADDRESS, 'socketPath'] };

/** Options that would change the database as the DataSource opens. */
export const NO_DDL = {
  synchronize: false,
  migrationsRun: false,
  dropSchema: false,
  installExtensions: false,
};

/** An entity that has no table, and for which no statement is ever sent. */
export const PROBE_ENTITY = 'task_lock_probe';

export const driverPackageOf = ({ type }: DataSourceOptions): string => DRIVER_PACKAGES[type]!;

/** @param remedy What to do if it is not installed. */
export async function loadDataSourceClass(remedy: string): Promise<typeof DataSource> {
  return (await loadTypeorm(remedy)).DataSource;
}

async function loadTypeorm(remedy: string): Promise<typeof import('typeorm')> {
  // Bundlers let a package be missing only if its import is inside `try`.
  try {
    return await import('typeorm');
  } catch (cause) {
    const message = `Keeping tasks in SQL needs the package typeorm, which did not load. ${remedy}`;
    throw new TaskLockError('UNSUPPORTED', message, { cause });
  }
}

/** It is not yet open. */
export async function createDataSource(options: DataSourceOptions): Promise<DataSource> {
  const driver = driverPackageOf(options);
  const DataSourceClass = await loadDataSourceClass(`Run: npm install typeorm ${driver}`);
  try {
    // TypeORM 0.3 would prefer the package mysql.
    const preference = driver === 'mysql2' && { connectorPackage: driver };
    return refuseOldMysql(new DataSourceClass({ ...options, ...preference } as DataSourceOptions));
  } catch (cause) {
    if ((cause as Error).name !== 'DriverPackageNotInstalledError') throw cause;
    const message = `Keeping tasks in ${options.type} needs the package ${driver}, which did not load. Run: npm install ${driver}`;
    throw new TaskLockError('UNSUPPORTED', message, { cause });
  }
}

/** TypeORM still takes the package mysql if mysql2 is missing, or if the app hands it over as `driver`. */
function refuseOldMysql(dataSource: DataSource): DataSource {
  const { mysql } = dataSource.driver as { mysql?: object };
  if (!mysql || !('createQuery' in mysql) || 'createPoolPromise' in mysql) return dataSource;
  throw new TaskLockError(
    'UNSUPPORTED',
    'Keeping tasks in MySQL needs the package mysql2, but TypeORM has loaded mysql. Run `npm install mysql2`, and ' +
      "remove the DataSource's driver option if it has one.",
  );
}

/** Reaches the same primary as the app's, and has none of its entities, hooks, cache or logging. */
export function cloneDataSource(app: DataSource, overrides: object): Promise<DataSource> {
  return createDataSource({
    ...withoutReplicas(app.options),
    ...NO_DDL,
    entities: [],
    subscribers: [],
    migrations: [],
    cache: false,
    logging: false,
    logger: undefined,
    ...overrides,
  } as DataSourceOptions);
}

/** Overrides for a clone on which the checks at boot can try a repository. */
export async function withProbeEntity({ options }: DataSource): Promise<object> {
  const { EntitySchema } = await loadTypeorm(`Run: npm install typeorm ${driverPackageOf(options)}`);
  const probe = new EntitySchema({
    name: PROBE_ENTITY,
    // TypeORM refuses an entity on MySQL that is in no database, and the URL may name none.
    database: driverPackageOf(options) === 'mysql2' ? PROBE_ENTITY : undefined,
    columns: { id: { type: 'int', primary: true } },
  });
  return { entities: [probe], namingStrategy: undefined };
}

export function withoutReplicas(options: DataSourceOptions): DataSourceOptions {
  const { replication, applicationName } = options as {
    replication?: { master: Record<string, unknown> };
    applicationName?: string;
  };
  if (!replication) return options;
  const { master } = replication;
  const names = FROM_MASTER[options.type === 'postgres' ? 'postgres' : 'mysql'];
  return {
    ...options,
    ...Object.fromEntries(names.map((name) => [name, master[name]])),
    applicationName: applicationName ?? master.applicationName,
    replication: undefined,
  } as DataSourceOptions;
}

/** Leaves nothing open if it fails, even if the server answers later. */
export async function initializeWithin(dataSource: DataSource, ms: number): Promise<void> {
  const opening = dataSource.initialize();
  try {
    await withDeadline(opening, ms);
  } catch (error) {
    dataSource.driver.disconnect().catch(() => {});
    opening.then(() => dataSource.destroy()).catch(() => {});
    // Node keeps the URL in this error, password and all.
    const isBadUrl = (error as { code?: string }).code === 'ERR_INVALID_URL';
    throw isBadUrl
      ? new Error('its URL is malformed. Percent-encode each / ? # and @ in the password.')
      : error;
  }
}
