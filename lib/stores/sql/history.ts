import { parseObject } from '../../core/row/damage.js';
import { partsKey } from '../../core/derived-keys.js';
import type { HistoryEntry, StoredRecord } from '../../core/row/entries.js';
import type { Layout } from './rows/layout.js';
import { writeRecords } from './rows/write-rows.js';
import { ask, BEGIN, COMMIT, integer, isStorable, type Script } from './script.js';

export function* readHistory<Entry extends HistoryEntry>(
  layout: Layout,
  key: string,
  limit: number,
  before?: number,
  from?: number,
): Script<Entry[]> {
  if (!isStorable(key)) return [];
  const older = before === undefined ? '' : ` AND seq < ${integer(before)}`;
  const newer = from === undefined ? '' : ` AND seq >= ${integer(from)}`;
  const name = layout.dialect.literal(key);
  const named = layout.dialect.equalsForRange?.('name', name) ?? `name = ${name}`;
  const page = `${named}${older}${newer} ORDER BY name DESC, seq DESC LIMIT ${integer(limit)}`;
  return yield* selectRecords<Entry>(layout, page);
}

export function* findRecord(layout: Layout, id: string): Script<StoredRecord | undefined> {
  if (!isStorable(id)) return undefined;
  return (yield* selectRecords<StoredRecord>(layout, `id = ${layout.dialect.literal(id)}`))[0];
}

export function* putRecords(layout: Layout, records: HistoryEntry[]): Script<void> {
  yield [BEGIN, ...writeRecords(layout, records), COMMIT];
}

export function* trimHistory(layout: Layout, key: string, keep: number, limit: number): Script<number> {
  if (!isStorable(key)) return 0;
  const named = (name: string): string => `name = ${layout.dialect.literal(name)}`;
  let older = '';
  if (keep > 0) {
    const { rows } = yield* ask(
      `SELECT seq FROM ${layout.tables.run.sql} WHERE ${named(key)} ORDER BY seq DESC LIMIT 1 OFFSET ${integer(keep - 1)}`,
    );
    if (rows.length === 0) return 0;
    older = ` AND seq < ${integer(Number(rows[0]!.seq))}`;
  }
  const conditions = [key, partsKey(key)].map((name) => named(name) + older);
  return Math.min(limit, yield* deleteOldest(layout, conditions, 'seq', limit));
}

export function pruneHistory(layout: Layout, time: number, limit: number): Script<number> {
  return deleteOldest(layout, [`recorded_at < ${integer(Math.ceil(time))}`], 'recorded_at', limit);
}

function* selectRecords<Entry extends HistoryEntry>({ tables }: Layout, condition: string): Script<Entry[]> {
  const { rows } = yield* ask(`SELECT record FROM ${tables.run.sql} WHERE ${condition}`);
  return rows.flatMap(({ record }) => parseObject<Entry>(record as string) ?? []);
}

/** Finds the rows without a lock and deletes them by id, because a ranged DELETE would lock where claims insert. */
function* deleteOldest(layout: Layout, conditions: string[], order: string, limit: number): Script<number> {
  const { dialect, tables } = layout;
  const found = yield conditions.map(
    (condition) =>
      `SELECT id FROM ${tables.run.sql} WHERE ${condition} ORDER BY ${order} LIMIT ${integer(limit)}`,
  );
  const rows = found.flatMap((reply) => reply.rows);
  if (rows.length === 0) return 0;
  // Sorted, so that two instances that prune together cannot deadlock.
  const ids = rows.map(({ id }) => String(id)).toSorted();
  const replies = yield [BEGIN, ...dialect.deleteByKey(tables.run, 'id', ids.map(dialect.literal)), COMMIT];
  return replies.slice(1, -1).reduce((sum, { affected }) => sum + affected, 0);
}
