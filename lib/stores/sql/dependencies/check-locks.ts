// TypeORM's query builder writes the statement that locks a task's row, and we edit its text.
import { dependencyChanged } from '../../../core/dependency-change.js';
import type { Layout } from '../rows/layout.js';

export function checkLockingSelects(layout: Layout, type: string): void {
  const { dialect, tables, lockRows, lockFences, lockDue } = layout;
  const keys = ['a', 'b'];
  const list = keys.map(dialect.literal).join(', ');
  const selects = [
    [lockRows(keys), 'PRIMARY', ` WHERE name IN (${list})`],
    [lockFences(keys), 'PRIMARY', ` WHERE name IN (${list})`],
    [lockDue({ queue: 'a', limit: 2, except: [] }), `${tables.config.name}_queue`, ' LIMIT 2'],
  ] as const;
  for (const [sql, index, end] of selects) {
    const parts = [
      ...(type === 'mysql' || type === 'mariadb' ? [` FORCE INDEX (${index}) `] : []),
      dialect.hasRowLocks ? `${end} FOR UPDATE SKIP LOCKED` : end,
    ];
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
