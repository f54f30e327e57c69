import { isTaskLockError, type TaskLockError } from '../../../core/task-lock.error.js';
import type { TaskRow } from '../../../core/task-row.js';
import type { RowsAt, WakeTimes } from '../../../core/task-store.js';
import { ask, integer, optionalNumber, type Script } from '../script.js';
import { IS_PAUSED, type Layout } from './layout.js';
import { readRow } from './read-row.js';

export function* pollRows(
  { dialect, tables }: Layout,
  withinMs: number,
): Script<RowsAt<WakeTimes & { key: string }>> {
  // The row without a name carries the clock, which keeps an idle instance to one statement a poll.
  const { rows } = yield* ask(
    `SELECT name, lock_wake_at, lock_tidy_at FROM ${tables.config.sql} ` +
      `WHERE lock_wake_at <= ${dialect.now} + ${integer(withinMs)} AND lock_state IS NOT NULL ` +
      `UNION ALL SELECT NULL, ${dialect.now}, NULL`,
  );
  return {
    now: Number(rows.find(({ name }) => name === null)!.lock_wake_at),
    rows: rows
      .filter(({ name }) => name !== null)
      .map((row) => ({
        key: String(row.name),
        wakeAt: Number(row.lock_wake_at),
        tidyAt: optionalNumber(row.lock_tidy_at),
      })),
  };
}

export function* findEditedRows({ tables }: Layout): Script<string[]> {
  const { rows } = yield* ask(
    `SELECT name FROM ${tables.config.sql} WHERE lock_state IS NOT NULL AND (` +
      `${IS_PAUSED} <> COALESCE(lock_paused, 0) OR cron_override <> lock_cron ` +
      'OR (cron_override IS NULL) <> (lock_cron IS NULL))',
  );
  return rows.map(({ name }) => String(name));
}

/** A row that cannot be read goes to `onUnreadable`, so that it does not hide the others. */
export function* readRows(
  layout: Layout,
  key: string | undefined,
  onUnreadable: (error: TaskLockError) => void,
): Script<RowsAt<TaskRow>> {
  let condition = 'lock_state IS NOT NULL';
  if (key !== undefined) {
    condition += layout.keyRules.misfit(key) ? ' AND 1 = 0' : ` AND name = ${layout.dialect.literal(key)}`;
  }
  const [found, clock] = yield [
    `SELECT ${layout.rowColumns} FROM ${layout.tables.config.sql} WHERE ${condition}`,
    layout.selectNow,
  ];
  const rows = [];
  for (const stored of found!.rows) {
    // An adopted table's collation may match other spellings.
    if (key !== undefined && stored.name !== key) continue;
    const row = readRow(layout, stored);
    if (isTaskLockError(row)) onUnreadable(row);
    else rows.push(row);
  }
  return { now: Number(clock!.rows[0]!.now), rows };
}
