import type { TaskRow } from '../../../core/row/task-row.js';
import type { RowWrite } from '../../../core/store/task-store.js';
import { type Assignments, settings } from '../dialects/dialect.js';
import { deleteEach, type EntryRow, toEntryRow, upsertEntries } from '../entries.js';
import { splitBySize } from '../script.js';
import type { Layout } from './layout.js';
import { disown, rowAssignments } from './row-columns.js';

/** For each row, the server walks through a CASE with a branch for every row of the statement. */
const ROWS_PER_UPDATE = 50;

export interface Decision {
  row: TaskRow;
  write: RowWrite | 'delete';
}

export interface RowUpdate {
  /** The key, as SQL. */
  name: string;
  assignments: Assignments;
  entries: EntryRow[];
}

/** The statements for all the decisions, as round trips: one, unless the rows are very large. */
export function writeRows(layout: Layout, decisions: Decision[], now: number): string[][] {
  const { dialect, tables } = layout;
  const time = layout.time.write(now);
  const updates: RowUpdate[] = [];
  const deleted: string[] = [];
  for (const { row, write } of decisions) {
    const name = dialect.literal(row.key);
    if (write !== 'delete') {
      const entries = write.entries.map((entry) => toEntryRow(layout, entry));
      updates.push({ name, assignments: rowAssignments(layout, row, write, time), entries });
    } else if (row.state.adopted || row.foreignSince !== undefined) {
      updates.push({ name, assignments: disown(layout, row, time), entries: [] });
    } else deleted.push(name);
  }
  const trips = writeUpdates(layout, updates);
  if (deleted.length > 0) trips.push(dialect.deleteByKey(tables.config, 'name', deleted));
  const dropped = decisions.flatMap(({ write }) => (write === 'delete' ? [] : (write.dropped ?? [])));
  if (dropped.length > 0) trips.at(-1)!.push(...deleteEach(layout, 'checkpoint', dropped));
  return trips;
}

export function writeUpdates(layout: Layout, updates: RowUpdate[]): string[][] {
  return splitBySize(updates, lengthOf).map((part) => [
    ...groupAlike(part).map((group) => updateRows(layout, group)),
    ...upsertEntries(
      layout,
      part.flatMap(({ entries }) => entries),
    ),
  ]);
}

/** Claims that come together differ in little but their state, and so do releases. */
function groupAlike(updates: RowUpdate[]): RowUpdate[][] {
  const groups: RowUpdate[][] = [];
  const open = new Map<string | undefined, RowUpdate[]>();
  for (const update of updates) {
    const { value } = update.assignments;
    let group = open.get(value);
    if (!group || group.length === ROWS_PER_UPDATE) {
      open.set(value, (group = []));
      groups.push(group);
    }
    group.push(update);
  }
  return groups;
}

function updateRows(layout: Layout, updates: RowUpdate[]): string {
  const { dialect, tables } = layout;
  const [assignments, names] =
    updates.length === 1
      ? [layout.asParameters(updates[0]!.assignments), dialect.parameter(updates[0]!.name)]
      : [mergeAssignments(updates), updates.map(({ name }) => name).join(', ')];
  return `${dialect.updateByKey(tables.config)} SET ${settings(assignments)} WHERE name IN (${names})`;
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

function lengthOf({ assignments, entries }: RowUpdate): number {
  let length = 0;
  for (const text of Object.values(assignments)) length += text.length;
  for (const { columns } of entries) length += columns.name.length + columns.record.length;
  return length;
}
