import { orNone } from '../../../core/machine/draft.js';
import { awaitsHandler, FEED_MARK, LAST_SUCCESS_MARK, STORED_MARK } from '../../../core/row-marks.js';
import { MAX_HANDLER_LENGTH } from '../../../core/options/stored-options.js';
import { type DueKey, type DueRows, type Page, POLL_PAGE_SIZE } from '../../../core/store/task-store.js';
import { ask, integer, optionalNumber, type Script, type SqlRow } from '../script.js';
import type { Layout } from './layout.js';

/** The idle row of a one-off key. Users' text cannot forge this, because JSON escapes its quotes. */
export const isOneOff = (layout: Layout): string => layout.stateHas('"forgetAt":');

/** The due rows that one statement looks through. */
interface DueWindow {
  /** Goes before the statement. */
  prefix: string;
  table: string;
  /** A subquery that gives the next window's `start`, or NULL after the last. */
  nextStart: string;
}

/**
 * One statement, so that an idle instance sends little more than one a second. Each of its parts gives `kind`, `name`,
 * `handler` and two numbers. A handler has a column of its own, since `name` may have another character set.
 *
 * @param next Where the window starts, and how many of its rows have been listed.
 */
export function* pollRows(
  layout: Layout,
  withinMs: number,
  next = '0 0',
  watchedKeys: string[] = [],
): Script<DueRows> {
  const { dialect } = layout;
  const [start = 0, offset = 0] = next.split(' ').map(Number);
  const until = `${dialect.now} + ${integer(withinMs)}`;
  const { prefix, table, nextStart } = dueWindow(layout, until, start);
  const isStored = layout.stateMatches(awaitsHandler());
  const page = (kind: string, time: string, condition: string): string =>
    `SELECT '${kind}' AS kind, name, NULL AS handler, lock_wake_at, lock_tidy_at FROM ` +
    `(${selectDue(table, time, condition, POLL_PAGE_SIZE)} OFFSET ${integer(offset)}) ${kind}_rows`;
  const parts = [page('due', until, `NOT (${isOneOff(layout)}) AND NOT ${isStored}`)];
  if (offset === 0) parts.push(selectHandlers(layout, table, until, isStored));
  if (start + offset === 0)
    parts.push(page('expired', dialect.now, isOneOff(layout)), ...selectVersions(layout, watchedKeys));
  const { rows } = yield* ask(
    prefix + [...parts, `SELECT 'clock', NULL, NULL, ${dialect.now}, ${nextStart}`].join(' UNION ALL '),
  );
  const ofKind = (kind: string): SqlRow[] => rows.filter((row) => row.kind === kind);
  const due = ofKind('due');
  const clock = ofKind('clock')[0]!;
  const nextWindow = optionalNumber(clock.lock_tidy_at)?.toString();
  return {
    now: Number(clock.lock_wake_at),
    rows: due.map((row) => ({ ...toDueKey(row), tidyAt: optionalNumber(row.lock_tidy_at) })),
    next: due.length === POLL_PAGE_SIZE ? `${start} ${offset + POLL_PAGE_SIZE}` : nextWindow,
    expired: orNone(ofKind('expired').map(({ name }) => String(name))),
    handlers: orNone(
      ofKind('handler').map((row) => ({ handler: String(row.handler), wakeAt: Number(row.lock_wake_at) })),
    ),
    watched: orNone(
      ofKind('watched').map((row) => ({
        key: String(row.name),
        version: `${Number(row.lock_wake_at)} ${Number(row.lock_tidy_at)}`,
      })),
    ),
  };
}

export function* pollHandlerRows(
  layout: Layout,
  handler: string,
  withinMs: number,
  limit: number,
  start = '0',
): Script<Page<DueKey>> {
  const until = `${layout.dialect.now} + ${integer(withinMs)}`;
  const { prefix, table, nextStart } = dueWindow(layout, until, Number(start));
  const [found, clock] = yield [
    prefix + selectDue(table, until, layout.stateMatches(awaitsHandler(handler)), limit),
    `${layout.selectNow}, ${nextStart} AS next_start`,
  ];
  const end = clock!.rows[0]!;
  return {
    now: Number(end.now),
    rows: found!.rows.map(toDueKey),
    next: optionalNumber(end.next_start)?.toString(),
  };
}

/**
 * All due rows, unless the database works on our own thread. A server gets no windows: they would not lessen its work,
 * and it may order rows that are due together differently for each, so that one is left out of every poll.
 */
function dueWindow({ dialect, tables }: Layout, until: string, start: number): DueWindow {
  const size = dialect.rowsPerPoll;
  if (!size) return { prefix: '', table: tables.config.sql, nextStart: 'NULL' };
  const due = `FROM ${tables.config.sql} WHERE lock_wake_at <= ${until} ORDER BY lock_wake_at`;
  const columns = 'name, lock_state, lock_wake_at, lock_tidy_at';
  const end = integer(start + size);
  return {
    prefix: `WITH due_window AS (SELECT ${columns} ${due} LIMIT ${size} OFFSET ${integer(start)}) `,
    table: 'due_window',
    nextStart: `(SELECT ${end} ${due} LIMIT 1 OFFSET ${end})`,
  };
}

function selectDue(table: string, until: string, condition: string, limit: number): string {
  return (
    `SELECT name, lock_wake_at, lock_tidy_at FROM ${table} WHERE lock_wake_at <= ${until} AND ${condition} ` +
    `ORDER BY lock_wake_at LIMIT ${integer(limit)}`
  );
}

function selectHandlers({ dialect }: Layout, table: string, until: string, isStored: string): string {
  return (
    `SELECT 'handler', NULL, ${dialect.textAfter('lock_state', STORED_MARK, MAX_HANDLER_LENGTH)}, MIN(lock_wake_at), NULL ` +
    `FROM ${table} WHERE lock_wake_at <= ${until} AND ${isStored} GROUP BY 3`
  );
}

function selectVersions(layout: Layout, watchedKeys: string[]): string[] {
  const keys = watchedKeys.filter((key) => !layout.keyRules.misfit(key));
  if (keys.length === 0) return [];
  const numbers = [FEED_MARK, LAST_SUCCESS_MARK].map(
    (mark) => `CASE WHEN ${layout.stateHas(mark)} THEN ${layout.dialect.numberAfter('lock_state', mark)} END`,
  );
  return [
    `SELECT 'watched', name, NULL, ${numbers.join(', ')} FROM ${layout.tables.config.sql} ` +
      `WHERE name IN (${layout.list(keys)}) AND ${layout.stateHas(FEED_MARK)}`,
  ];
}

function toDueKey(row: SqlRow): DueKey {
  return { key: String(row.name), wakeAt: Number(row.lock_wake_at) };
}
