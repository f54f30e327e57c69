// The store's own side of the inbox. Nothing here locks an entry before deleting it by its id, so nothing waits for a
// transaction of the app's, and none of those waits for us.
import type { Entry, InboxEntry } from '../../../core/row/entries.js';
import { INBOX_ENTRIES_PER_CHANGE, inboxesOf, REFUSED_ID_PREFIX } from '../../../core/row/inbox.js';
import type { KeyInbox } from '../../../core/row/task-row.js';
import { deleteEach, ENTRY_COLUMNS, toEntry } from '../entries.js';
import type { Layout } from '../rows/layout.js';
import { ask, integer, type Script, type SqlRow } from '../script.js';

/** The entries that wait, by id. This is the part of a SELECT from its FROM on. */
export function fromWaiting({ dialect, tables }: Layout, limit: number, afterId?: string): string {
  const after = afterId === undefined ? '' : ` AND id > ${dialect.literal(afterId)}`;
  return `FROM ${tables.inbox.sql} WHERE id < '${REFUSED_ID_PREFIX}'${after} ORDER BY id LIMIT ${integer(limit)}`;
}

export function* listInbox(
  layout: Layout,
  limit: number,
  afterId?: string,
): Script<Pick<Entry, 'id' | 'key'>[]> {
  const { rows } = yield* ask(`SELECT id, name ${fromWaiting(layout, limit, afterId)}`);
  return rows.map(({ id, name }) => ({ id: String(id), key: String(name) }));
}

/** Gives the `name` of each of the keys that has entries. */
export function selectKeysWithEntries(layout: Layout, keys: string[]): string {
  return `SELECT DISTINCT name FROM ${layout.inboxByKey} WHERE name IN (${layout.list(keys)})`;
}

/** Takes a round trip only if the statement that locked the rows has seen an entry for one of them. */
export function* readInboxes(
  layout: Layout,
  locked: Map<string, SqlRow>,
): Script<Map<string, KeyInbox> | undefined> {
  const keys = [];
  for (const [key, row] of locked) if (Number(row.in_inbox) === 1) keys.push(key);
  if (keys.length === 0) return undefined;
  const { rows } = yield* ask(
    `SELECT ${ENTRY_COLUMNS} FROM ${layout.inboxByKey} WHERE name IN (${layout.list(keys)}) ` +
      `ORDER BY name, seq LIMIT ${INBOX_ENTRIES_PER_CHANGE}`,
  );
  return inboxesOf(keys, rows.map(toInboxEntry), rows.length === INBOX_ENTRIES_PER_CHANGE);
}

/**
 * Deletes the entries, and says whether all were still there. Where a server that logs statements forces REPEATABLE READ
 * on us, a read can show an entry that another instance has applied since, and it must not be applied twice.
 */
export function* takeEntries(layout: Layout, ids: string[]): Script<boolean> {
  const replies = yield deleteEach(layout, 'inbox', ids);
  return replies.reduce((sum, { affected }) => sum + affected, 0) === ids.length;
}

/** One that cannot be read keeps its text, and is refused like any other that makes no sense. */
function toInboxEntry(row: SqlRow): InboxEntry {
  return toEntry('inbox', row) ?? toEntry('inbox', { ...row, record: JSON.stringify({ text: row.record }) })!;
}
