import type { DataSourceOptions } from 'typeorm';
import { ENTRY_KINDS } from '../../core/row/entries.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import { quote } from '../../core/text.js';

export const TABLE_ROLES = ['config', ...ENTRY_KINDS, 'fence', 'limit', 'instance', 'format'] as const;

/** The others start with `task_lock_`, because apps have tables such as `task_log` of their own. */
const SHORT_NAMED: readonly TableRole[] = ['config', 'run', 'fence', 'format'];
export type TableRole = (typeof TABLE_ROLES)[number];

export interface Table {
  name: string;
  /** With its schema, as TypeORM's query builder takes it. */
  path: string;
  /** Quoted, for use in a statement. */
  sql: string;
}

export type Tables = Record<TableRole, Table>;

/** Leaves room for the longest index name within PostgreSQL's 63 bytes. */
const MAX_PREFIX_LENGTH = 40;

export function checkTablePrefix(prefix: unknown = ''): string {
  if (typeof prefix === 'string' && /^\w*$/.test(prefix) && prefix.length <= MAX_PREFIX_LENGTH) return prefix;
  throw new TaskLockError(
    'INVALID_OPTION',
    `tablePrefix is ${quote(prefix)}. It must be at most ${MAX_PREFIX_LENGTH} letters (a to z), digits and ` +
      `underscores, such as "billing_".`,
  );
}

export function nameTables(
  identifier: (name: string) => string,
  options: DataSourceOptions,
  prefix: string,
): Tables {
  const schema = options.type === 'postgres' && options.schema ? [options.schema] : [];
  const entries = TABLE_ROLES.map((role) => {
    const name = `${prefix}task_${SHORT_NAMED.includes(role) ? '' : 'lock_'}${role}`;
    const parts = [...schema, name];
    return [role, { name, path: parts.join('.'), sql: parts.map(identifier).join('.') }];
  });
  return Object.fromEntries(entries) as Tables;
}
