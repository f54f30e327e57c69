import { isRepair } from '../../../core/machine/commands/repair.js';
import type { HistoryEntry } from '../../../core/row/entries.js';
import type { TaskRow, TaskState } from '../../../core/row/task-row.js';
import type { RowWrite } from '../../../core/store/task-store.js';
import { type Assignments, RECORD_CHANGES, type RecordColumns, settings } from '../dialects/dialect.js';
import { integer } from '../script.js';
import type { Layout } from './layout.js';

/** Far below MariaDB's default `max_allowed_packet` of 16 MiB, and enough for 200 ordinary rows. */
const MAX_TRIP_LENGTH = 1_000_000;

export interface Decision {
  row: TaskRow;
  write: RowWrite | 'delete';
}

interface RowUpdate {
  name: string;
  assignments: Assignments;
  records: RecordColumns[];
}

const DISOWNED: Assignments = {
  cron_override: 'NULL',
  lock_state: 'NULL',
  lock_wake_at: 'NULL',
  lock_tidy_at: 'NULL',
  lock_paused: 'NULL',
  lock_cron: 'NULL',
  lock_time: 'NULL',
};

/** The statements for all the decisions, as round trips: one, unless the rows are very large. */
export function writeRows(layout: Layout, decisions: Decision[], now: number): string[][] {
  const { dialect, tables } = layout;
  const time = layout.time.write(now);
  const updates: RowUpdate[] = [];
  const deleted: string[] = [];
  for (const { row, write } of decisions) {
    const name = dialect.literal(row.key);
    if (write !== 'delete') {
      updates.push({
        name,
        assignments: rowAssignments(layout, row, write, time),
        records: write.records.map((record) => recordColumns(layout, record)),
      });
    } else if (row.state.adopted || row.foreignSince !== undefined) {
      // The Java scheduler uses this row too, so only our part of it goes.
      updates.push({ name, assignments: { ...mark(row, {}, time), ...DISOWNED }, records: [] });
    } else deleted.push(name);
  }
  const trips = splitBySize(updates).map((part) => [
    updateRows(layout, part),
    ...upsertRecords(
      layout,
      part.flatMap(({ records }) => records),
    ),
  ]);
  if (deleted.length > 0) trips.push(dialect.deleteByKey(tables.config, 'name', deleted));
  return trips;
}

/** @param time SQL for now, as the `time` column takes it. */
export function rowAssignments(layout: Layout, row: TaskRow, write: RowWrite, time: string): Assignments {
  return Object.assign(assign(layout, row, write), mark(row, write.state, time));
}

function assign(layout: Layout, row: TaskRow, write: RowWrite): Assignments {
  const { paused, cronOverride } = write.controls;
  const assignments: Assignments = {
    lock_state: layout.dialect.literal(JSON.stringify(write.state)),
    lock_wake_at: integer(write.wakeAt),
    lock_tidy_at: integer(write.tidyAt),
  };
  if (write.holderOnly) return assignments;
  assignments.lock_paused = paused ? '1' : '0';
  if (paused !== row.controls.paused) assignments.yn = paused ? `'0'` : `'1'`;
  if (cronOverride !== row.controls.cronOverride)
    assignments.cron_override = layout.optionalText(cronOverride);
  if (cronOverride !== row.applied.cronOverride) assignments.lock_cron = layout.optionalText(cronOverride);
  return assignments;
}

/** Keeps `value` and `time` true for the Java scheduler, and leaves its own mark alone unless we take over. */
function mark(row: TaskRow, next: TaskState, time: string): Assignments {
  const isForeign = row.foreignSince !== undefined;
  const isNewClaim = next.holder?.claimId !== row.state.holder?.claimId;
  if (next.holder && (isNewClaim || !isForeign)) return { value: `'1'`, time, lock_time: time };
  if (!next.holder && (row.state.holder || isRepair(row, next)) && !isForeign)
    return { value: `'0'`, time, lock_time: time };
  // Said outright, or a column with ON UPDATE CURRENT_TIMESTAMP would move.
  return { time: 'time' };
}

function updateRows(layout: Layout, updates: RowUpdate[]): string {
  const { dialect, tables } = layout;
  const [assignments, names] =
    updates.length === 1
      ? [asParameters(layout, updates[0]!.assignments), dialect.parameter(updates[0]!.name)]
      : [mergeAssignments(updates), updates.map(({ name }) => name).join(', ')];
  return `${dialect.updateByKey(tables.config)} SET ${settings(assignments)} WHERE name IN (${names})`;
}

export function asParameters<Columns extends Assignments>({ dialect }: Layout, columns: Columns): Columns {
  const parameters: Assignments = {};
  for (const [column, value] of Object.entries(columns))
    parameters[column] = value === column ? value : dialect.parameter(value);
  return parameters as Columns;
}

function mergeAssignments(updates: RowUpdate[]): Assignments {
  const merged: Assignments = {};
  for (const { assignments } of updates) {
    for (const column in assignments) merged[column] ??= valueByRow(column, updates);
  }
  return merged;
}

function valueByRow(column: string, updates: RowUpdate[]): string {
  const first = updates[0]!.assignments[column];
  if (first !== undefined && updates.every(({ assignments }) => assignments[column] === first)) return first;
  const cases = updates
    .filter(({ assignments }) => column in assignments)
    .map(({ name, assignments }) => `WHEN ${name} THEN ${assignments[column]}`);
  return `CASE name ${cases.join(' ')} ELSE ${column} END`;
}

export function recordColumns({ dialect: { literal } }: Layout, record: HistoryEntry): RecordColumns {
  return {
    id: literal(record.id),
    name: literal(record.key),
    seq: integer(record.sequence),
    status: literal(record.status),
    recorded_at: integer(record.finishedAt ?? record.startedAt),
    record: literal(JSON.stringify(record)),
  };
}

/** The statements that would write the records alone. */
export function writeRecords(layout: Layout, records: HistoryEntry[]): string[] {
  return upsertRecords(
    layout,
    records.map((record) => recordColumns(layout, record)),
  );
}

function upsertRecords(layout: Layout, records: RecordColumns[]): string[] {
  const { dialect, tables } = layout;
  if (records.length === 0) return [];
  // Sorted, so that two instances that try the same records cannot deadlock.
  const sorted = records.toSorted((a, b) => (a.id < b.id ? -1 : 1));
  const rows = (records.length === 1 ? [asParameters(layout, records[0]!)] : sorted)
    .map((it) => `(${it.id}, ${it.name}, ${it.seq}, ${it.status}, ${it.recorded_at}, ${it.record})`)
    .join(', ');
  return [
    `INSERT INTO ${tables.run.sql} (id, name, seq, status, recorded_at, record) VALUES ${rows} ` +
      dialect.onDuplicate('id', RECORD_CHANGES),
  ];
}

function splitBySize(updates: RowUpdate[]): RowUpdate[][] {
  const parts: RowUpdate[][] = [];
  let length = Infinity;
  for (const update of updates) {
    if (length > MAX_TRIP_LENGTH) {
      parts.push([]);
      length = 0;
    }
    parts.at(-1)!.push(update);
    for (const text of Object.values(update.assignments)) length += text.length;
    for (const { name, record } of update.records) length += name.length + record.length;
  }
  return parts;
}
