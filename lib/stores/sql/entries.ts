// Runs, shards, logs, changes, successes, failures and the inbox. Each kind has a table, and all the tables have one shape.
import { parseObject } from '../../core/row/damage.js';
import {
  type Entry,
  ENTRY_KINDS,
  type EntryKind,
  type EntryValues,
  ROUTINE,
} from '../../core/row/entries.js';
import type { EntryPage, EntryRange } from '../../core/store/task-store.js';
import type { Layout } from './rows/layout.js';
import { ask, BEGIN, COMMIT, integer, isStorable, type Script, type SqlRow } from './script.js';

export const ENTRY_COLUMNS = 'id, name, seq, status, recorded_at, expires_at, record';

/** The columns of an entry that change when it is written again. */
const ENTRY_CHANGES = ['seq', 'status', 'recorded_at', 'expires_at', 'record'] as const;

type EntryColumns = Record<'id' | 'name' | (typeof ENTRY_CHANGES)[number], string>;

/** An entry with its values as SQL. */
export interface EntryRow {
  kind: EntryKind;
  columns: EntryColumns;
}

export function toEntryRow({ dialect: { literal } }: Layout, entry: Entry): EntryRow {
  // In the order of `ENTRY_COLUMNS`.
  const columns = {
    id: literal(entry.id),
    name: literal(entry.key),
    seq: integer(entry.sequence),
    status: literal(entry.status),
    recorded_at: integer(entry.recordedAt),
    expires_at: integer(entry.expiresAt),
    record: literal(JSON.stringify(entry.value)),
  };
  return { kind: entry.kind, columns };
}

/** A statement for each kind. */
export function upsertEntries(layout: Layout, entries: EntryRow[]): string[] {
  const { dialect, tables } = layout;
  return ENTRY_KINDS.flatMap((kind) => {
    const rows = entries.filter((entry) => entry.kind === kind).map(({ columns }) => columns);
    if (rows.length === 0) return [];
    // Sorted, so that two instances that write the same entries cannot deadlock.
    const values = (rows.length === 1 ? [layout.asParameters(rows[0]!)] : rows)
      .sort((a, b) => (a.id < b.id ? -1 : 1))
      .map((columns) => `(${Object.values(columns).join(', ')})`);
    const upsert = dialect.onDuplicate('id', ENTRY_CHANGES);
    return `INSERT INTO ${tables[kind].sql} (${ENTRY_COLUMNS}) VALUES ${values.join(', ')} ${upsert}`;
  });
}

export function writeEntries(layout: Layout, entries: Entry[]): string[] {
  return upsertEntries(
    layout,
    entries.map((entry) => toEntryRow(layout, entry)),
  );
}

export function* putEntries(layout: Layout, entries: Entry[], taken: string[] = []): Script<void> {
  yield [BEGIN, ...writeEntries(layout, entries), ...deleteEach(layout, 'inbox', taken), COMMIT];
}

export function* readEntries<Kind extends EntryKind>(
  layout: Layout,
  page: EntryPage<Kind>,
): Script<Entry<Kind>[]> {
  if (!isStorable(page.key)) return [];
  const { rows } = yield* ask(`SELECT ${ENTRY_COLUMNS} ${fromPage(layout, page)}`);
  return rows.flatMap((row) => toEntry(page.kind, row) ?? []);
}

export function* findEntry<Kind extends EntryKind>(
  { dialect, tables }: Layout,
  kinds: Kind[],
  id: string,
): Script<Entry<Kind> | undefined> {
  if (!isStorable(id)) return undefined;
  const replies = yield kinds.map(
    (kind) => `SELECT ${ENTRY_COLUMNS} FROM ${tables[kind].sql} WHERE id = ${dialect.literal(id)}`,
  );
  return kinds.flatMap((kind, position) =>
    replies[position]!.rows.flatMap((row) => toEntry(kind, row) ?? []),
  )[0];
}

export function* moveFailure(
  { dialect, tables }: Layout,
  { id, sequence: current }: Entry<'failure'>,
  sequence?: number,
): Script<boolean> {
  const change =
    sequence === undefined
      ? `DELETE FROM ${tables.failure.sql}`
      : `${dialect.updateByKey(tables.failure)} SET seq = ${integer(sequence)}`;
  const { affected } = yield* ask(
    `${change} WHERE id = ${dialect.literal(id)} AND seq = ${integer(current)}`,
  );
  return affected > 0;
}

export function* deleteEntries(layout: Layout, range: EntryRange, limit: number): Script<number> {
  if (!isStorable(range.key)) return 0;
  const { rows } = yield* ask(`SELECT id ${fromPage(layout, { ...range, limit, oldestFirst: true })}`);
  return yield* deleteFound(layout, range.kind, rows);
}

export function* pruneEntries(layout: Layout, limit: number): Script<boolean> {
  const { dialect, tables } = layout;
  const replies = yield ENTRY_KINDS.map(
    (kind) =>
      `SELECT id FROM ${tables[kind].sql} WHERE expires_at <= ${dialect.now} ORDER BY expires_at LIMIT ${integer(limit)}`,
  );
  let hasMore = false;
  for (const [position, kind] of ENTRY_KINDS.entries()) {
    // Where another instance has deleted them first, the rest is left to it.
    const { rows } = replies[position]!;
    if ((yield* deleteFound(layout, kind, rows)) > 0 && rows.length === limit) hasMore = true;
  }
  return hasMore;
}

/** The part of a SELECT from its FROM on. */
export function fromPage({ dialect, tables }: Layout, page: EntryPage<EntryKind>): string {
  const table = tables[page.kind];
  const name = dialect.literal(page.key);
  const conditions = [dialect.equalsForRange?.('name', name) ?? `name = ${name}`];
  if (page.from !== undefined) conditions.push(`seq >= ${integer(page.from)}`);
  if (page.before !== undefined) conditions.push(`seq < ${integer(page.before)}`);
  if (page.isRoutine) conditions.push(`status = '${ROUTINE}'`);
  return (
    `FROM ${table.sql} ${dialect.useIndex(`${table.name}_name`)} WHERE ${conditions.join(' AND ')} ` +
    `ORDER BY ${page.oldestFirst ? 'name, seq' : 'name DESC, seq DESC'} ` +
    `LIMIT ${integer(page.limit)} OFFSET ${integer(page.offset ?? 0)}`
  );
}

/** Entries are found without a lock and deleted by id, because a ranged DELETE would lock where claims insert. */
function* deleteFound(layout: Layout, kind: EntryKind, rows: SqlRow[]): Script<number> {
  if (rows.length === 0) return 0;
  const { dialect, tables } = layout;
  // Sorted, so that two instances that delete together cannot deadlock.
  const ids = rows.map(({ id }) => String(id)).toSorted();
  const deletions =
    kind === 'inbox' || kind === 'checkpoint'
      ? deleteEach(layout, kind, ids)
      : dialect.deleteByKey(tables[kind], 'id', ids.map(dialect.literal));
  const replies = yield [BEGIN, ...deletions, COMMIT];
  return replies.slice(1, -1).reduce((sum, { affected }) => sum + affected, 0);
}

/**
 * For the tables that the app's own transactions write.
 *
 * For a list of ids that covers most of a small table, MySQL scans it in spite of the hint, and then waits for each entry
 * of a transaction that is still open. So there each id gets a statement of its own.
 */
export function deleteEach(
  { dialect, tables }: Layout,
  kind: 'inbox' | 'checkpoint',
  ids: string[],
): string[] {
  if (ids.length === 0) return [];
  return (dialect.deleteEach ?? dialect.deleteByKey)(tables[kind], 'id', ids.toSorted().map(dialect.literal));
}

export function toEntry<Kind extends EntryKind>(kind: Kind, row: SqlRow): Entry<Kind> | undefined {
  const value = parseObject<EntryValues[Kind]>(row.record as string);
  return (
    value && {
      kind,
      id: String(row.id),
      key: String(row.name),
      sequence: Number(row.seq),
      status: String(row.status),
      recordedAt: Number(row.recorded_at),
      expiresAt: Number(row.expires_at),
      value,
    }
  );
}
