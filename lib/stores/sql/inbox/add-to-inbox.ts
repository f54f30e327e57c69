import type { NewInboxEntry } from '../../../core/row/entries.js';
import { WAITING } from '../../../core/row/inbox.js';
import { insertion, sendThrough } from '../app-statement.js';
import type { Layout } from '../rows/layout.js';

/**
 * The one INSERT that `inTransaction` sends through the app's transaction.
 *
 * @param table The inbox, with its schema or database.
 */
export async function addToInbox(
  layout: Layout,
  table: string,
  transaction: unknown,
  entry: NewInboxEntry,
): Promise<void> {
  const misfit = layout.keyRules.misfit(entry.key);
  if (misfit) throw misfit;
  const { literal, inboxTimes } = layout.dialect.fence;
  const times = inboxTimes(table, literal(entry.key));
  await sendThrough(
    'inTransaction',
    transaction,
    insertion(layout, table, { ...entry, ...WAITING, ...times }),
  );
}
