// Converts the rows of the upgraded tables, a batch in each transaction. It needs no right to run DDL.
import { parseObject } from '../../core/row/damage.js';
import type { StoredRecord } from '../../core/row/entries.js';
import { FORMAT_VERSION } from '../../core/row/task-row.js';
import { type EntryRow, toEntryRow, upsertEntries } from '../../stores/sql/entries.js';
import type { Layout } from '../../stores/sql/rows/layout.js';
import { readRow } from '../../stores/sql/rows/read-row.js';
import { asciiJson, indexColumns, stateColumns } from '../../stores/sql/rows/row-columns.js';
import { type RowUpdate, writeUpdates } from '../../stores/sql/rows/write-rows.js';
import { ask, integer, type Script, splitBySize, type SqlRow } from '../../stores/sql/script.js';
import { convertEntry, hasFailedShards, type Relatives } from '../convert-history.js';
import { convertRow, retriedIds } from '../convert-row.js';
import { type OldEntry, type OldRecord, type OldState, PARTS_PREFIX, partsKey } from '../format-1.js';
import type { HeldKey } from '../progress.js';

const RECORDS_PER_BATCH = 500;
const ROWS_PER_BATCH = 200;

/** The default of the new column. */
const IS_UNCONVERTED = 'expires_at = 0';

/** Where the next batch starts. What has been converted is told by its columns, so any process may start anywhere before it. */
export interface Cursor {
  /** The history comes first, because a row's retries are looked up in it. */
  stage: 'records' | 'leftovers' | 'rows' | 'done';
  name?: string;
  seq?: number;
}

export interface Batch {
  next: Cursor;
  records?: number;
  rows?: number;
  held?: HeldKey[];
}

/** Call it inside a transaction, and in one process at a time. */
export function* convertBatch(layout: Layout, keepMs: number, cursor: Cursor): Script<Batch> {
  const { dialect, tables } = layout;
  const { rows } = yield* ask(`SELECT version, stamped_at, ${dialect.now} AS now FROM ${tables.format.sql}`);
  // Another process has finished, and instances may be at work by now.
  if (!rows.some(({ version }) => Number(version) === 1)) return { next: { stage: 'done' } };
  if (cursor.stage === 'records') return yield* convertRecords(layout, keepMs, cursor);
  if (cursor.stage === 'leftovers') return yield* convertLeftovers(layout, keepMs);

  const stamp = rows.find(({ version }) => Number(version) === FORMAT_VERSION)!;
  const batch = yield* convertRows(layout, cursor, {
    keepMs,
    now: Number(stamp.now),
    cutOffAt: Number(stamp.stamped_at),
  });
  if (batch.next.stage === 'done') yield [`DELETE FROM ${tables.format.sql} WHERE version = 1`];
  return batch;
}

/** Goes through each key's records oldest first. Its logs and shards go before them, since only the key leads to those. */
function* convertRecords(layout: Layout, keepMs: number, cursor: Cursor): Script<Batch> {
  const { dialect } = layout;
  const name = dialect.literal(cursor.name ?? '');
  const notParts = `NOT (name LIKE '${PARTS_PREFIX}%')`;
  const sameKey = `${dialect.equalsForRange?.('name', name) ?? `name = ${name}`} AND seq >= ${integer(cursor.seq ?? 0)}`;
  let found = yield* selectRecords(layout, sameKey);
  if (found.length < RECORDS_PER_BATCH)
    found = [
      ...found,
      ...(yield* selectRecords(layout, `name > ${name} AND ${notParts}`, RECORDS_PER_BATCH - found.length)),
    ];
  const last = found.at(-1);
  if (!last) return { next: { stage: 'leftovers' } };

  const keys = new Map(found.map((row) => [partsKey(String(row.name)), String(row.name)]));
  const parts = yield* selectRecords(layout, `name IN (${layout.list([...keys.keys()])})`);
  yield* writeRecords(layout, keepMs, parts, keys);
  if (parts.length === RECORDS_PER_BATCH) return { next: cursor, records: parts.length };
  yield* writeRecords(layout, keepMs, found, keys);
  const next: Cursor = { stage: 'records', name: String(last.name), seq: Number(last.seq) };
  return { next, records: found.length + parts.length };
}

/** The logs and shards of a key that has no run left. */
function* convertLeftovers(layout: Layout, keepMs: number): Script<Batch> {
  const { run } = layout.tables;
  const { rows } = yield* ask(
    `SELECT id, name, seq, record FROM ${run.sql} ${layout.dialect.useIndex(`${run.name}_ttl`)} ` +
      `WHERE ${IS_UNCONVERTED} ORDER BY expires_at LIMIT ${RECORDS_PER_BATCH}`,
  );
  yield* writeRecords(layout, keepMs, rows, new Map());
  return { next: { stage: rows.length > 0 ? 'leftovers' : 'rows' }, records: rows.length };
}

function* selectRecords(layout: Layout, condition: string, limit = RECORDS_PER_BATCH): Script<SqlRow[]> {
  const { run } = layout.tables;
  // In this form the expiry cannot lead the planner to its own index.
  const { rows } = yield* ask(
    `SELECT id, name, seq, record FROM ${run.sql} ${layout.dialect.useIndex(`${run.name}_name`)} ` +
      `WHERE ${condition} AND NOT (expires_at + 0 > 0) ORDER BY name, seq LIMIT ${limit}`,
  );
  return rows;
}

/** @param keys The tasks' keys, by their `partsKey`. */
function* writeRecords(
  layout: Layout,
  keepMs: number,
  rows: SqlRow[],
  keys: Map<string, string>,
): Script<void> {
  const { dialect, tables } = layout;
  const olds = rows.map((row) => readOldEntry(row));
  const relatives = yield* findRelatives(layout, olds as (OldRecord | undefined)[]);
  const [kept, moved, entries]: [string[], string[], EntryRow[]] = [[], [], []];
  for (const [position, row] of rows.entries()) {
    const [old, name, id] = [olds[position], String(row.name), dialect.literal(String(row.id))];
    const entry = old && convertEntry(old, keys.get(name) ?? name, keepMs, relatives);
    // A record that cannot be read stays as it is too.
    if (!entry || entry.value === old) kept.push(id);
    else entries.push(toEntryRow(layout, entry));
    if (entry && entry.kind !== 'run') moved.push(id);
  }
  for (const part of splitBySize(entries, ({ columns }) => columns.record.length))
    yield upsertEntries(layout, part);
  // No entry may keep the expiry that marks it as unconverted.
  const expiry = `CASE WHEN recorded_at > 0 THEN recorded_at ELSE 0 END + ${integer(keepMs)}`;
  if (kept.length > 0)
    yield [`${dialect.updateByKey(tables.run)} SET expires_at = ${expiry} WHERE id IN (${kept.join(', ')})`];
  if (moved.length > 0) yield dialect.deleteByKey(tables.run, 'id', moved);
}

/** `undefined` if someone has edited it so that it no longer fits its columns. */
function readOldEntry({ id, name, seq, record }: SqlRow): OldEntry | undefined {
  const old = parseObject<OldEntry>(record as string);
  const fits =
    old &&
    old.id === id &&
    old.key === name &&
    old.sequence === Number(seq) &&
    typeof old.status === 'string';
  return fits && old.startedAt > 0 && (old.finishedAt ?? 1) > 0 ? old : undefined;
}

function* findRelatives(layout: Layout, records: (OldRecord | undefined)[]): Script<Relatives> {
  const { dialect, tables } = layout;
  const retried = records.flatMap((record) =>
    record?.retryOf && !record.shard ? [String(record.retryOf)] : [],
  );
  const workIds = yield* findWorkIds(layout, retried);
  const sharded = records.filter(
    (record): record is OldRecord => record !== undefined && hasFailedShards(record),
  );
  const shardCounts = new Map<string, number>();
  if (sharded.length === 0) return { workIds, shardCounts };
  const replies = yield sharded.map(
    ({ key, sequence }) =>
      `SELECT record FROM ${tables.shard.sql} WHERE name = ${dialect.literal(key)} AND seq = ${integer(sequence)} LIMIT 1`,
  );
  for (const { record } of replies.flatMap(({ rows }) => rows)) {
    const { runId, count } = parseObject<StoredRecord>(record as string)!.shard!;
    shardCounts.set(runId, count);
  }
  return { workIds, shardCounts };
}

function* findWorkIds(layout: Layout, ids: string[]): Script<Relatives['workIds']> {
  const workIds = new Map<string, string>();
  if (ids.length === 0) return workIds;
  const { rows } = yield* ask(
    `SELECT id, record FROM ${layout.tables.run.sql} WHERE id IN (${layout.list(ids)})`,
  );
  for (const { id, record } of rows) {
    const workId = parseObject<StoredRecord>(record as string)?.workId;
    if (workId !== undefined) workIds.set(String(id), workId);
  }
  return workIds;
}

function* convertRows(
  layout: Layout,
  cursor: Cursor,
  times: Record<'keepMs' | 'now' | 'cutOffAt', number>,
): Script<Batch> {
  const { dialect, tables } = layout;
  // The page is of all rows, so that it goes by the primary key whatever the statistics say.
  const after = cursor.name === undefined ? '' : `WHERE name > ${dialect.literal(cursor.name)}`;
  const page = yield* ask(
    `SELECT ${layout.rowColumns}, lock_kind FROM ${tables.config.sql} ${after} ORDER BY name LIMIT ${ROWS_PER_BATCH}`,
  );
  const olds = page.rows
    .filter((stored) => stored.lock_data !== null && stored.lock_kind === null)
    .map((stored) => ({
      row: readRow(layout, stored),
      state: parseObject<OldState>(stored.lock_data as string),
    }));
  const workIds = yield* findWorkIds(
    layout,
    olds.flatMap(({ state }) => (state ? retriedIds(state) : [])),
  );
  const held: HeldKey[] = [];
  const updates = olds.map(({ row, state: old }): RowUpdate => {
    const { state, index, entries, isDamaged, heldUntil } = convertRow(row, old, { ...times, workIds });
    if (heldUntil !== undefined) held.push({ key: row.key, timeoutAt: heldUntil });
    const assignments = isDamaged
      ? indexColumns(layout, index)
      : stateColumns(layout, { state: state!, index });
    // The inputs of a damaged row may be anything, so they stay in its state.
    if (isDamaged && state) assignments.lock_data = dialect.literal(asciiJson(JSON.stringify(state)));
    // No text has this length, so the row counts as edited until the state machine has written it.
    if (isDamaged) assignments.lock_size = '-1';
    // Said outright, or a column with ON UPDATE CURRENT_TIMESTAMP would move.
    assignments.time = 'time';
    return {
      name: dialect.literal(row.key),
      assignments,
      entries: entries.map((it) => toEntryRow(layout, it)),
    };
  });
  for (const trip of writeUpdates(layout, updates)) yield trip;
  const last = page.rows[ROWS_PER_BATCH - 1];
  return {
    next: last ? { stage: 'rows', name: String(last.name) } : { stage: 'done' },
    rows: updates.length,
    held,
  };
}
