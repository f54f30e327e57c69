import { plainSqlFiles } from '../../stores/sql/schema/plain-sql.js';
import { UPGRADE_FILE } from './upgrade.js';
import { upgradeStatements, usualOldSchema } from './upgrade-schema.js';

/** For each server, the DDL of the upgrade. */
export function upgradeSqlFiles(): { path: string; text: string }[] {
  return plainSqlFiles({
    name: UPGRADE_FILE,
    heading: [
      'Upgrades the tables of nestjs-task-lock from format 1 to format 2. The next boot converts their rows.',
      'Stop the instances of older releases first. This cuts off any that are left, as migrate --force does:',
      'their claims, renewals and commands fail, and a key that one of them holds stays taken until its timeout.',
    ],
    statements: (dialect, tables) => upgradeStatements(dialect, tables, usualOldSchema(tables)),
  });
}
