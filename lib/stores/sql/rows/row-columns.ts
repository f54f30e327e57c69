// What a write of the state machine makes of the columns of `task_config`.
import { isRepair } from '../../../core/machine/commands/repair.js';
import { encodeState, inputsOf } from '../../../core/row/row-codec.js';
import type { RowIndex } from '../../../core/row/row-index.js';
import type { TaskRow, TaskState } from '../../../core/row/task-row.js';
import type { RowWrite } from '../../../core/store/task-store.js';
import type { Assignments } from '../dialects/dialect.js';
import { defineTables } from '../schema/definitions.js';
import { integer } from '../script.js';
import type { Layout } from './layout.js';

/** Escapes all but ASCII, so that the text has the same length in every character set. An edit mostly changes that. */
export function asciiJson(json: string): string {
  return json.replace(/[\u0080-\uffff]/g, (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** @param time SQL for now, as the `time` column takes it. */
export function rowAssignments(layout: Layout, row: TaskRow, write: RowWrite, time: string): Assignments {
  const assignments = Object.assign(stateColumns(layout, write, row), javaMark(row, write.state, time));
  if (write.holderOnly) return assignments;

  const { paused, cronOverride } = write.controls;
  assignments.lock_paused = paused ? '1' : '0';
  if (paused !== row.controls.paused) assignments.yn = paused ? `'0'` : `'1'`;
  if (cronOverride !== row.controls.cronOverride)
    assignments.cron_override = layout.optionalText(cronOverride);
  if (cronOverride !== row.applied.cronOverride) assignments.lock_cron = layout.optionalText(cronOverride);
  return assignments;
}

/** Leaves out each input that `row` has already. */
export function stateColumns(
  layout: Layout,
  { state, index }: Pick<RowWrite, 'state' | 'index'>,
  row?: TaskRow,
): Assignments {
  const { data, input, workInputs } = encodeState(state);
  const text = asciiJson(data);
  const columns = indexColumns(layout, index);
  columns.lock_data = layout.dialect.literal(text);
  columns.lock_size = integer(text.length);
  // After an edit by hand, the columns of inputs may hold other text than the state refers to.
  const before = row && !row.isEdited && !row.damage ? inputsOf(row.state) : undefined;
  if (!before || before.input !== input) columns.lock_input = layout.optionalText(input);
  if (!before || before.workInputs !== workInputs) columns.lock_work_inputs = layout.optionalText(workInputs);
  return columns;
}

export function indexColumns({ dialect: { literal } }: Layout, index: RowIndex): Assignments {
  return {
    lock_kind: `'${index.kind}'`,
    lock_owner: literal(index.owner),
    // NULL keeps the many idle rows out of a partial index.
    lock_status: integer(index.status || undefined),
    lock_queue: literal(index.queue),
    lock_slot: index.slot === undefined ? 'NULL' : literal(index.slot),
    lock_wake_at: integer(index.wakeAt),
    lock_tidy_at: integer(index.tidyAt),
    lock_problem_at: integer(index.problemAt),
    lock_passed_at: integer(index.passedAt),
    lock_feed_at: integer(index.feedAt),
  };
}

/** Empties all that is ours, in a row that the Java scheduler goes on using. */
export function disown({ dialect }: Layout, row: TaskRow, time: string): Assignments {
  const ours = Object.keys(defineTables(dialect.ddl).config.addedColumns!).filter(
    (it) => it !== 'lock_edited',
  );
  return { ...javaMark(row, {}, time), ...Object.fromEntries(ours.map((column) => [column, 'NULL'])) };
}

/** Keeps `value` and `time` true for the Java scheduler, and leaves its own mark alone unless we take over. */
function javaMark(row: TaskRow, next: TaskState, time: string): Assignments {
  const isForeign = row.foreignSince !== undefined;
  const isNewClaim = next.holder?.claimId !== row.state.holder?.claimId;
  if (next.holder && (isNewClaim || !isForeign)) return { value: `'1'`, time, lock_time: time };
  if (!next.holder && (row.state.holder || isRepair(row, next)) && !isForeign)
    return { value: `'0'`, time, lock_time: time };
  // Said outright, or a column with ON UPDATE CURRENT_TIMESTAMP would move.
  return { time: 'time' };
}
