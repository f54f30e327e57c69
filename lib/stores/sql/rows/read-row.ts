import { TaskLockError } from '../../../core/task-lock.error.js';
import type { Controls, TaskRow, TaskState } from '../../../core/task-row.js';
import { quote } from '../../../core/text.js';
import type { SqlRow } from '../script.js';
import type { Layout } from './layout.js';

/** A row becomes ours when it gets a state. */
export function isOurs(stored: SqlRow): boolean {
  return stored.lock_state !== null;
}

/** A row that is not yet ours reads as it will once adopted. */
export function readRow(layout: Layout, stored: SqlRow): TaskRow | TaskLockError {
  const key = String(stored.name);
  const state = isOurs(stored) ? parseState(stored.lock_state as string) : { adopted: true as const };
  if (!state) {
    return new TaskLockError(
      'BAD_SCHEMA',
      `The row of task ${quote(key)} in ${layout.tables.config.name} has a lock_state that is not a JSON object. ` +
        `Restore it, or set it to '{}' to start the task afresh.`,
    );
  }
  const row: TaskRow = {
    key,
    controls: toControls(stored.paused, stored.cron_override),
    applied: toControls(stored.lock_paused, stored.lock_cron),
    state,
  };
  const isOwnMark = state.holder !== undefined && Number(stored.own_time) === 1;
  // The Java scheduler always writes a time, so a mark without one counts as long past.
  if (String(stored.value) === '1' && !isOwnMark) row.foreignSince = layout.time.read(stored.marked_at) || 0;
  return row;
}

function toControls(paused: unknown, cron: unknown): Controls {
  const controls: Controls = { paused: Number(paused) === 1 };
  if (typeof cron === 'string') controls.cronOverride = cron;
  return controls;
}

function parseState(json: string): TaskState | undefined {
  try {
    const state: unknown = JSON.parse(json);
    return typeof state === 'object' && state !== null && !Array.isArray(state) ? state : undefined;
  } catch {
    return undefined;
  }
}
