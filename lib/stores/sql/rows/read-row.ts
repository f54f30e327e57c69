import { decodeState, type Inputs, INPUTS_NOT_READ } from '../../../core/row/row-codec.js';
import type { Controls, Damage, TaskRow, TaskState } from '../../../core/row/task-row.js';
import type { SqlRow } from '../script.js';
import type { Layout } from './layout.js';

/** A row becomes ours when it gets a state. */
export function isOurs(stored: SqlRow): boolean {
  return stored.lock_data !== null;
}

/** Any other `value` is a setting of another program, or on a row of ours, damage. */
export function hasFlag(stored: SqlRow): boolean {
  return ['0', '1'].includes(String(stored.value));
}

/** A row that is not yet ours reads as it will once adopted. */
export function readRow(layout: Layout, stored: SqlRow): TaskRow {
  const json = stored.lock_data as string;
  const state = isOurs(stored) ? decodeState(json, inputsOf(stored)) : { adopted: true as const };
  const row: TaskRow = {
    key: String(stored.name),
    controls: toControls(stored.paused, stored.cron_override),
    applied: toControls(stored.lock_paused, stored.lock_cron),
    // Even of a damaged state, since a row that was there before us must never be deleted.
    state: state ?? (json.includes('"adopted":true') ? { adopted: true } : {}),
  };
  if (isOurs(stored) && json.length !== Number(stored.lock_size)) row.isEdited = true;
  if (!state || !hasFlag(stored)) row.damage = describeDamage(layout, stored, state);
  const isOwnMark = (!state || state.holder !== undefined) && Number(stored.own_time) === 1;
  // The Java scheduler always writes a time, so a mark without one counts as long past.
  if (String(stored.value) === '1' && !isOwnMark) row.foreignSince = layout.time.read(stored.marked_at) || 0;
  return row;
}

function inputsOf(stored: SqlRow): Inputs | typeof INPUTS_NOT_READ {
  const { lock_input: input, lock_work_inputs: workInputs } = stored as Record<string, string | null>;
  return input === undefined
    ? INPUTS_NOT_READ
    : { input: input ?? undefined, workInputs: workInputs ?? undefined };
}

function describeDamage({ tables }: Layout, stored: SqlRow, state: TaskState | undefined): Damage {
  const table = tables.config.name;
  // The value itself stays out of the message, because a setting can be a secret.
  if (state)
    return { code: 'INVALID_KEY', problem: `its value in ${table} is neither '0' nor '1'`, intact: 'state' };
  const intact = String(stored.value) === '0' ? 'was-free' : 'nothing';
  return { code: 'BAD_SCHEMA', problem: `its lock_data in ${table} is not a JSON object`, intact };
}

function toControls(paused: unknown, cron: unknown): Controls {
  const controls: Controls = { paused: Number(paused) === 1 };
  if (typeof cron === 'string') controls.cronOverride = cron;
  return controls;
}
