// The statements that `inTransaction` and `run.checkpoint` send through the app's transaction. Like the fence's, they
// depend on no setting of that session, and have nothing that a library could take for a placeholder.
import type { Entry } from '../../core/row/entries.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import { type Caller, isManagerInTransaction, notATransaction } from '../app-transaction.js';
import { ENTRY_COLUMNS } from './entries.js';
import type { Layout } from './rows/layout.js';
import { asciiJson } from './rows/row-columns.js';

/** An entry whose numbers may be SQL. */
type AppEntry = Pick<Entry, 'id' | 'key' | 'status' | 'value'> &
  Record<'sequence' | 'recordedAt' | 'expiresAt', number | string>;

/** @param table With its schema or database. */
export function insertion({ dialect }: Layout, table: string, entry: AppEntry): string {
  const { literal } = dialect.fence;
  // The id and the status are ours, and need no escaping. As ASCII, the record fits a database with any encoding.
  const values = [
    `'${entry.id}'`,
    literal(entry.key),
    entry.sequence,
    `'${entry.status}'`,
    entry.recordedAt,
    entry.expiresAt,
    literal(asciiJson(JSON.stringify(entry.value))),
  ];
  return `INSERT INTO ${table} (${ENTRY_COLUMNS}) VALUES (${values.join(', ')})`;
}

/** @param transaction What the user gave, unchecked. */
export async function sendThrough(caller: Caller, transaction: unknown, sql: string): Promise<void> {
  if (isManagerInTransaction(caller, transaction)) return transaction.query<void>(sql);
  if (typeof transaction !== 'function') throw notATransaction(caller);
  // Nobody else can see an entry before its commit, so the function's result is the only sign that it was sent.
  const result = (transaction as (sql: string) => { then?: unknown; changes?: unknown } | undefined)(sql);
  // A driver for SQLite answers at once, with the number of rows.
  if (typeof result?.then !== 'function' && Number(result?.changes) !== 1) {
    throw new TaskLockError(
      'INVALID_OPTION',
      `The function given to ${caller} returned no promise, so its statement may never be sent. It must send the ` +
        'SQL through the transaction and return the promise, as (sql) => tx.$executeRawUnsafe(sql) does.',
    );
  }
  await (result as unknown);
}
