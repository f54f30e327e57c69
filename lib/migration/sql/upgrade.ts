import type { UpgradeSettings } from '../../core/store/task-store.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import type { Database } from '../../stores/sql/database/database.js';
import type { Dialect } from '../../stores/sql/dialects/dialect.js';
import type { Layout } from '../../stores/sql/rows/layout.js';
import { type Column, describeSchema } from '../../stores/sql/schema/inspect-schema.js';
import { plainSqlPath } from '../../stores/sql/schema/plain-sql.js';
import { SchemaLock } from '../../stores/sql/schema/schema-lock.js';
import type { Script } from '../../stores/sql/script.js';
import type { Tables } from '../../stores/sql/tables.js';
import { awaitOlderInstances, type Signs } from '../older-instances.js';
import { describeCounts, DryRunDone, Progress } from '../progress.js';
import { convertBatch, type Cursor } from './convert-tables.js';
import {
  checkOldSchema,
  describeOldSchema,
  isOpenToOlder,
  needsUpgrade,
  type OldSchema,
  readSigns,
  upgradeStatements,
} from './upgrade-schema.js';

export const UPGRADE_FILE = 'format-2';

export interface SqlUpgrade {
  database: Database;
  dialect: Dialect;
  tables: Tables;
  mode: 'auto' | 'verify';
  /** Throws for options that do not fit these columns of `task_config`. */
  layOut: (columns: Column[]) => Layout;
}

/** Brings tables in format 1 to format 2. It does nothing to any others. */
export async function upgradeSql(upgrade: SqlUpgrade, settings: UpgradeSettings): Promise<void> {
  const { database, dialect, tables, mode } = upgrade;
  const howToMigrate =
    'Run TaskLockFormat2Migration, with the same tablePrefix, among your TypeORM migrations. Without those, run ' +
    `\`npx nestjs-task-lock migrate --url <database>\`, or node_modules/nestjs-task-lock/${plainSqlPath(dialect, UPGRADE_FILE)}.`;
  const lock = new SchemaLock(database, dialect, tables, howToMigrate);
  const found = await lock.without(() => inspect(dialect, tables));
  if (settings.dryRun) return dryRun(upgrade, lock, found, settings);
  if (!found) return;
  // Before any change, because a boot that is going to fail must leave the older release able to go on.
  const layout = upgrade.layOut(found.tables.config!.columns);
  const needsDdl = upgradeStatements(dialect, tables, found).length > 0;
  if (needsDdl && mode === 'verify') {
    throw new TaskLockError(
      'BAD_SCHEMA',
      `schema is 'verify', and the tables for tasks are in format 1. Stop the instances of older releases. ${howToMigrate}`,
    );
  }
  if (isOpenToOlder(found))
    await awaitOlderInstances(() => lock.under(() => look(dialect, tables)), settings);

  const progress = new Progress(settings);
  if (needsDdl) await lock.under(() => upgradeSchema(dialect, tables));
  for (let cursor: Cursor = { stage: 'records' }; cursor.stage !== 'done';) {
    const from: Cursor = cursor;
    const batch = await lock.under(() => convertBatch(layout, settings.keepMs, from));
    progress.add('rows', batch.rows ?? 0);
    progress.add('records', batch.records ?? 0);
    progress.listHeld(batch.held ?? []);
    cursor = batch.next;
  }
  progress.finish();
}

/** `undefined` if there is nothing to upgrade. */
export function* inspect(dialect: Dialect, tables: Tables): Script<OldSchema | undefined> {
  const found = yield* describeSchema(dialect, tables);
  if (!needsUpgrade(found)) return undefined;
  checkOldSchema(dialect, tables, found);
  return yield* describeOldSchema(dialect, tables, found);
}

export function* upgradeSchema(dialect: Dialect, tables: Tables): Script<void> {
  const found = yield* inspect(dialect, tables);
  for (const statement of found ? upgradeStatements(dialect, tables, found) : []) yield [statement];
}

/** Another process may have cut the older instances off meanwhile. */
export function* look(dialect: Dialect, tables: Tables): Script<Signs> {
  const found = yield* inspect(dialect, tables);
  return found && isOpenToOlder(found)
    ? yield* readSigns(dialect, tables, found)
    : { now: 0, liveIds: [], rows: [] };
}

async function dryRun(
  { dialect, tables }: SqlUpgrade,
  lock: SchemaLock,
  found: OldSchema | undefined,
  settings: UpgradeSettings,
): Promise<never> {
  if (!found) {
    settings.log('There are no tables in format 1.');
    throw new DryRunDone();
  }
  await awaitOlderInstances(() => lock.under(() => look(dialect, tables)), settings);
  for (const statement of upgradeStatements(dialect, tables, found)) settings.log(`${statement};`);
  const [rows, records] = await lock.under(function* () {
    const count = (from: string): string => `SELECT COUNT(*) AS total FROM ${from}`;
    const replies = yield [
      count(`${tables.config.sql} WHERE lock_paused IS NOT NULL`),
      count(tables.run.sql),
    ];
    return replies.map((reply) => Number(reply.rows[0]!.total));
  });
  settings.log(`This would convert ${describeCounts(rows!, records!)}.`);
  throw new DryRunDone();
}
