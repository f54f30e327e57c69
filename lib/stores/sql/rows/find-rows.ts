// Reads rows, and finds keys by the columns of their `RowIndex`.
import { searchPieces } from '../../../core/options/task-filter.js';
import { ALL_STATUSES, type RowKind } from '../../../core/row/row-index.js';
import type { TaskRow } from '../../../core/row/task-row.js';
import type { KeyFilter, KeyPage, RowsAt, StoredCount } from '../../../core/store/task-store.js';
import { isEdited } from '../schema/definitions.js';
import { ask, integer, optionalNumber, type Reply, type Script, unions } from '../script.js';
import { INPUT_COLUMNS, type Layout } from './layout.js';
import { readRow } from './read-row.js';

/** The rest of a larger edit is found once these have been applied. */
const MAX_EDITED = 20_000;

export function* readRows(layout: Layout, keys: string[], withoutInputs = false): Script<RowsAt<TaskRow>> {
  const wanted = new Set(keys.filter((key) => !layout.keyRules.misfit(key)));
  const columns = withoutInputs ? layout.rowColumns : `${layout.rowColumns}, ${INPUT_COLUMNS}`;
  const condition = wanted.size > 0 ? `name IN (${layout.list([...wanted])})` : '1 = 0';
  const [found, clock] = yield [
    `SELECT ${columns} FROM ${layout.tables.config.sql} WHERE lock_data IS NOT NULL AND ${condition}`,
    layout.selectNow,
  ];
  // An adopted table's collation may match other spellings.
  const rows = found!.rows.map((stored) => readRow(layout, stored)).filter(({ key }) => wanted.has(key));
  return { now: Number(clock!.rows[0]!.now), rows };
}

export function* listKeys(layout: Layout, filter: KeyFilter, limit: number, after?: string): Script<KeyPage> {
  const { dialect, tables } = layout;
  const { kind, owner, statuses, search } = filter;
  // No key has what the column cannot keep, and the server would refuse to compare it.
  if (statuses?.length === 0 || (search && layout.keyRules.misfit(search))) return { keys: [] };
  const conditions = [
    `${statuses ? unindexed('lock_kind') : 'lock_kind'} ${kind ? `= '${kind}'` : `<> 'hidden'`}`,
  ];
  if (after !== undefined) conditions.push(`name > ${dialect.literal(after)}`);
  const end = search ? yield* endOfSearch(layout, after) : undefined;
  if (end !== undefined) conditions.push(`name <= ${dialect.literal(end)}`);
  if (search) {
    const pattern = ['', ...searchPieces(search).map((piece) => piece.replace(/[!%_]/g, '!$&')), ''].join(
      '%',
    );
    conditions.push(`LOWER(name) LIKE ${dialect.literal(pattern)} ESCAPE '!'`);
  }

  const page = `LIMIT ${integer(limit)}`;
  const select = (from: string, column: string, value: string): string => {
    const equals = dialect.equalsForOrder?.(column, value) ?? `${column} = ${value}`;
    return `SELECT name FROM ${from} WHERE ${[equals, ...conditions].join(' AND ')} ORDER BY ${column}, name ${page}`;
  };
  let query = `SELECT name FROM ${tables.config.sql} WHERE ${conditions.join(' AND ')} ORDER BY name ${page}`;
  if (statuses) {
    if (owner !== undefined) conditions.push(`${unindexed('lock_owner')} = ${dialect.literal(owner)}`);
    const pages = statuses.map(
      (it) => `SELECT name FROM (${select(layout.by('status'), 'lock_status', integer(it))}) found`,
    );
    // A pause in SQL counts from the edit on, and the status shows it only after the row's next write.
    pages.push(`SELECT name FROM (${selectEdited(layout, conditions, limit)}) found`);
    query = `${pages.join(' UNION ')} ORDER BY name ${page}`;
  } else if (owner !== undefined) query = select(layout.by('owner'), 'lock_owner', dialect.literal(owner));
  const keys = keysOf([yield* ask(query)]);
  return { keys, next: keys.length === limit ? keys.at(-1) : end };
}

export function* nextOwners(layout: Layout, kind: RowKind, after: string[]): Script<(string | undefined)[]> {
  if (after.length === 0) return [];
  const selects = after.map(
    (owner, position) =>
      `SELECT ${position} AS place, (SELECT lock_owner FROM ${layout.by('owner')} WHERE lock_kind = '${kind}' ` +
      `AND lock_owner > ${layout.dialect.literal(owner)} ORDER BY lock_owner LIMIT 1) AS lock_owner`,
  );
  const owners: (string | undefined)[] = [];
  for (const row of (yield unions(selects)).flatMap(({ rows }) => rows))
    owners[Number(row.place)] = (row.lock_owner as string | null) ?? undefined;
  return owners;
}

export function* countStored(layout: Layout): Script<StoredCount[]> {
  const statuses = ALL_STATUSES.slice(1).join(', ');
  const replies = yield [
    `SELECT lock_owner, COUNT(*) AS tasks FROM ${layout.by('owner')} WHERE lock_kind = 'stored' GROUP BY lock_owner`,
    `SELECT lock_owner, lock_status, COUNT(*) AS tasks FROM ${layout.by('status')} WHERE lock_status IN (${statuses}) ` +
      `AND ${unindexed('lock_kind')} = 'stored' GROUP BY lock_owner, lock_status`,
  ];
  return replies
    .flatMap(({ rows }) => rows)
    .map((row) => ({
      handler: String(row.lock_owner),
      status: optionalNumber(row.lock_status),
      tasks: Number(row.tasks),
    }));
}

export function* findSuspects(layout: Layout, limit: number): Script<string[]> {
  const { now } = layout.dialect;
  const page = `LIMIT ${integer(limit)}`;
  const replies = yield [
    `SELECT name FROM ${layout.by('problem')} WHERE lock_problem_at <= ${now} ORDER BY lock_problem_at ${page}`,
    `SELECT name FROM ${layout.by('passed')} WHERE lock_passed_at > ${now} ORDER BY lock_passed_at ${page}`,
  ];
  return [...new Set(keysOf(replies))];
}

export function* findEdited(layout: Layout): Script<string[]> {
  return keysOf(yield [selectEdited(layout, [], MAX_EDITED)]);
}

function selectEdited(layout: Layout, conditions: string[], limit: number): string {
  const { ddl } = layout.dialect;
  const all = [ddl.hasPartialIndexes ? isEdited(ddl) : 'lock_edited = 1', ...conditions];
  return `SELECT name FROM ${layout.by('edited')} WHERE ${all.join(' AND ')} ORDER BY name LIMIT ${integer(limit)}`;
}

/** The last key that one search may look at, where the database works on the app's own thread. */
function* endOfSearch({ dialect, tables }: Layout, after = ''): Script<string | undefined> {
  if (!dialect.rowsPerSearch) return undefined;
  return keysOf(
    yield [
      `SELECT name FROM ${tables.config.sql} WHERE name > ${dialect.literal(after)} ORDER BY name LIMIT 1 OFFSET ${dialect.rowsPerSearch}`,
    ],
  )[0];
}

/** In this form the column cannot lead PostgreSQL's planner to the index of all of a handler's tasks. */
function unindexed(column: string): string {
  return `NULLIF(${column}, '')`;
}

function keysOf(replies: Reply[]): string[] {
  return replies.flatMap(({ rows }) => rows.map(({ name }) => String(name)));
}
