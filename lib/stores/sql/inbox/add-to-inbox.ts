// The one INSERT that `inTransaction` sends through the app's transaction. Like the fence's statement, it depends on no
// setting of that session, and has nothing that a library could take for a placeholder.
import type { NewInboxEntry } from '../../../core/row/entries.js';
import { WAITING } from '../../../core/row/inbox.js';
import { TaskLockError } from '../../../core/task-lock.error.js';
import { isManagerInTransaction, notATransaction } from '../../app-transaction.js';
import { ENTRY_COLUMNS } from '../entries.js';
import type { Layout } from '../rows/layout.js';
import { asciiJson } from '../rows/row-columns.js';

/** @param table The inbox, with its schema or database. */
export async function addToInbox(
  layout: Layout,
  table: string,
  transaction: unknown,
  entry: NewInboxEntry,
): Promise<void> {
  const misfit = layout.keyRules.misfit(entry.key);
  if (misfit) throw misfit;
  const sql = insertion(layout, table, entry);
  if (isManagerInTransaction(transaction)) await transaction.query(sql);
  else if (typeof transaction === 'function') await sendThrough(transaction as (sql: string) => unknown, sql);
  else throw notATransaction();
}

function insertion({ dialect }: Layout, table: string, { id, key, value }: NewInboxEntry): string {
  const { literal, inboxTimes } = dialect.fence;
  const name = literal(key);
  const { sequence, recordedAt } = inboxTimes(table, name);
  // An id has only letters and digits. As ASCII, the record fits a database with any encoding.
  const values = [
    `'${id}'`,
    name,
    sequence,
    `'${WAITING.status}'`,
    recordedAt,
    WAITING.expiresAt,
    literal(asciiJson(JSON.stringify(value))),
  ];
  return `INSERT INTO ${table} (${ENTRY_COLUMNS}) VALUES (${values.join(', ')})`;
}

/** Nobody else can see an entry before its commit, so the function's result is the only sign that it was sent. */
async function sendThrough(send: (sql: string) => unknown, sql: string): Promise<void> {
  const result = send(sql) as { then?: unknown; changes?: unknown } | undefined;
  // A driver for SQLite answers at once, with the number of rows.
  if (typeof result?.then !== 'function' && Number(result?.changes) !== 1) {
    throw new TaskLockError(
      'INVALID_OPTION',
      'The function given to inTransaction returned no promise, so its statement may never be sent. It must send the ' +
        'SQL through the transaction and return the promise, as (sql) => tx.$executeRawUnsafe(sql) does.',
    );
  }
  await (result as unknown);
}
