// TypeORM's query builder writes the statement that locks a task's row, and we edit its text.
import { dependencyChanged } from '../../../core/dependency-change.js';
import type { Layout } from '../rows/layout.js';

export function checkLockingSelects({ dialect, lockRows, lockFences }: Layout, type: string): void {
  const keys = ['a', 'b'];
  const parts = [
    ...(type === 'mysql' || type === 'mariadb' ? [' FORCE INDEX (PRIMARY) '] : []),
    ` WHERE name IN (${keys.map(dialect.literal).join(', ')})`,
    ...(dialect.hasRowLocks ? [') FOR UPDATE SKIP LOCKED'] : []),
  ];
  for (const sql of [lockRows(keys), lockFences(keys)]) {
    // TypeORM 1 quotes the name of the index, and 0.3 does not.
    const unquoted = sql.replaceAll('`', '');
    if (parts.every((part) => unquoted.includes(part)) && sql.endsWith(parts.at(-1)!)) continue;
    throw dependencyChanged(
      'typeorm',
      `its query builder gives \`${sql.slice(sql.lastIndexOf(' FROM ') + 1)}\` for a lock on two rows, so two instances ` +
        'could claim one task, or wait for each other',
    );
  }
}
