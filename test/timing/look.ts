// What users would see of one row under the state machine. Times are in minutes.
import { problemsOf } from '../../lib/core/views/problems.js';
import { settledDraft, toTaskInfo } from '../../lib/core/views/task-views.js';
import { MINUTE, type Row } from '../core/row.js';
import type { DataRow } from '../stored/data-row.js';

const ACTOR = { bootId: 'a', instanceId: 'a', leaseMs: 30_000, keepMs: 1000 * MINUTE, newId: () => '' };

export const time = (minute: number) => new Date(minute * MINUTE);

export const minutes = (ticks: number[]) => ticks.map((tick) => tick / MINUTE);

export const infoOf = ({ row, now }: Row) => toTaskInfo(settledDraft(row, now, ACTOR), []);

/** With no live instance. */
export function problemCodes({ row, now }: Row) {
  const nobody = { at: now, bootIds: new Set<string>() };
  return problemsOf(settledDraft(row, now, ACTOR), nobody).map(({ code }) => code);
}

/** Looks at the row only when its index asks for that, as an instance does, and gives the ticks that ran. */
export function ticksUntil(row: Row, minute: number) {
  const ticks: number[] = [];
  while (row.wake.wakeAt <= minute * MINUTE) {
    const { wakeAt } = row.wake;
    row.at(Math.max(row.now, wakeAt));
    ticks.push(...(row.state.stored ? (row as DataRow).runStored() : row.runAll()));
    if (row.wake.wakeAt === wakeAt) throw new Error(`The row stays due at ${wakeAt}.`);
  }
  row.at(minute * MINUTE);
  return minutes(ticks);
}
