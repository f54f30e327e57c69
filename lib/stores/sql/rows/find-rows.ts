import { IS_STORED, LISTED_STATES, searchPieces, STATE_MARKS, STORED_MARK } from '../../../core/row-marks.js';
import { MAX_HANDLER_LENGTH } from '../../../core/options/stored-options.js';
import type { TaskRow } from '../../../core/row/task-row.js';
import {
  type ListFilter,
  type Page,
  type RowsAt,
  SCAN_PAGE_SIZE,
  type ScanFilter,
  type StoredCounts,
} from '../../../core/store/task-store.js';
import { ask, integer, type Reply, type Script } from '../script.js';
import { IS_EDITED, type Layout } from './layout.js';
import { readRow } from './read-row.js';
import { isSuspect } from './suspects.js';

export function* readRows(layout: Layout, keys: string[]): Script<RowsAt<TaskRow>> {
  const wanted = new Set(keys.filter((key) => !layout.keyRules.misfit(key)));
  const condition = wanted.size > 0 ? `name IN (${layout.list([...wanted])})` : '1 = 0';
  const { now, rows } = toRows(
    layout,
    yield [select(layout, layout.rowColumns, condition), layout.selectNow],
  );
  // An adopted table's collation may match other spellings.
  return { now, rows: rows.filter(({ key }) => wanted.has(key)) };
}

export function scanRows(layout: Layout, { suspects }: ScanFilter, after?: string): Script<Page<TaskRow>> {
  return readPage(layout, suspects ? isSuspect(layout, suspects) : '1 = 1', SCAN_PAGE_SIZE, after);
}

export function listRows(
  layout: Layout,
  { marks, search }: ListFilter,
  limit: number,
  after?: string,
): Script<Page<TaskRow>> {
  const conditions = [layout.stateMatchesAny(marks)];
  // No key has what the column cannot keep, and the server would refuse to compare it.
  if (search)
    conditions.push(
      layout.keyRules.misfit(search) ? '1 = 0' : layout.like('LOWER(name)', searchPieces(search)),
    );
  return readPage(layout, conditions.join(' AND '), limit, after);
}

function* readPage(layout: Layout, condition: string, limit: number, after?: string): Script<Page<TaskRow>> {
  const { range, end } = yield* nextRange(layout, after);
  const page = `${select(layout, layout.rowColumns, `${range} AND (${condition})`)} ORDER BY name LIMIT ${integer(limit)}`;
  const { now, rows } = toRows(layout, yield [page, layout.selectNow]);
  return { now, rows, next: rows.length === limit ? rows.at(-1)!.key : end };
}

export function* findEditedRows(layout: Layout, after?: string): Script<{ keys: string[]; next?: string }> {
  const { range, end } = yield* nextRange(layout, after);
  const { rows } = yield* ask(select(layout, 'name', `${range} AND (${IS_EDITED})`));
  return { keys: rows.map(({ name }) => String(name)), next: end };
}

export function* countStoredRows(
  layout: Layout,
  after?: string,
): Script<{ handlers: StoredCounts[]; next?: string }> {
  const { range, end } = yield* nextRange(layout, after);
  const columns = [
    `${layout.dialect.textAfter('lock_state', STORED_MARK, MAX_HANDLER_LENGTH)} AS handler_name`,
    'COUNT(*) AS tasks',
    ...LISTED_STATES.map(
      (state) => `COUNT(CASE WHEN ${layout.stateMatchesAny(STATE_MARKS[state])} THEN 1 END) AS ${state}`,
    ),
  ];
  const { rows } = yield* ask(
    `${select(layout, columns.join(', '), `${range} AND ${layout.stateMatches(IS_STORED)}`)} GROUP BY 1`,
  );
  const handlers = rows.map((row) => ({
    name: String(row.handler_name),
    tasks: Number(row.tasks),
    running: Number(row.running),
    paused: Number(row.paused),
    failed: Number(row.failed),
    pending: Number(row.pending),
  }));
  return { handlers, next: end };
}

/** The keys that one statement may look through: all that are left, unless the database works on our own thread. */
function* nextRange({ dialect, tables }: Layout, after?: string): Script<{ range: string; end?: string }> {
  const range = after === undefined ? '1 = 1' : `name > ${dialect.literal(after)}`;
  if (!dialect.rowsPerScan) return { range };
  const { rows } = yield* ask(
    `SELECT name FROM ${tables.config.sql} WHERE ${range} ORDER BY name LIMIT 1 OFFSET ${dialect.rowsPerScan}`,
  );
  const end = rows[0]?.name as string | undefined;
  return end === undefined ? { range } : { range: `${range} AND name <= ${dialect.literal(end)}`, end };
}

function select({ tables }: Layout, columns: string, condition: string): string {
  return `SELECT ${columns} FROM ${tables.config.sql} WHERE lock_state IS NOT NULL AND ${condition}`;
}

function toRows(layout: Layout, [found, clock]: Reply[]): RowsAt<TaskRow> {
  return { now: Number(clock!.rows[0]!.now), rows: found!.rows.map((stored) => readRow(layout, stored)) };
}
