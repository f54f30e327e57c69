// The audit trail that `TaskManager.changes` reads: who gave which command, and why. An entry is stored in the same
// commit as the command's effect.
import { DAY_MS } from '../../options/values.js';
import { changesKey, type Entry, ROUTINE, type StoredChange } from '../../row/entries.js';
import type { CommandOptions, TaskChange } from '../../task.types.js';
import { cut } from '../../text.js';
import { type Draft, recordId } from '../draft.js';

const KEEP_CHANGES_MS = 365 * DAY_MS;
/** An app's own code may give these commands thousands of times a day. */
const ROUTINE_ACTIONS: readonly string[] = ['schedule', 'unschedule', 'trigger'];

export type Change = CommandOptions &
  Pick<TaskChange, 'action'> &
  Partial<Pick<TaskChange, 'details' | 'instanceId'>>;

export function noteChange(draft: Draft, { action, by, reason, instanceId, details = {} }: Change): void {
  const { state, row, now, actor } = draft;
  if (action === 'pause' && (by ?? reason) !== undefined) state.pause = { by, reason };
  if (!draft.controls.paused) state.pause = undefined;
  if (actor.maxRuns === undefined) return;
  const change = { action, by, reason, instanceId: instanceId ?? actor.instanceId, details };
  const sequence = isRoutine(change) ? draft.nextSequence() : draft.nextToken();
  const place = {
    id: recordId(sequence, actor.newId()),
    key: changesKey(row.key),
    sequence,
    recordedAt: now,
  };
  draft.entries.push(changeEntry(place, change, draft.keepMs));
}

/** @param keepMs How long the task's runs are kept. */
export function changeEntry(
  place: Pick<Entry, 'id' | 'key' | 'sequence' | 'recordedAt'>,
  value: StoredChange,
  keepMs: number,
): Entry<'change'> {
  const [status, keptMs] = isRoutine(value) ? [ROUTINE, keepMs] : ['change', KEEP_CHANGES_MS];
  return { kind: 'change', ...place, status, expiresAt: place.recordedAt + keptMs, value };
}

/** A routine command has no name or reason to it, so its entry is kept as runs are, and not for a year. */
function isRoutine({ action, by, reason }: StoredChange): boolean {
  return ROUTINE_ACTIONS.includes(action) && (by ?? reason) === undefined;
}

/** Adds edits of `yn` and `cron_override` to the audit trail. A pause that was edited in SQL has no known author. */
export function noticeEdits(draft: Draft): void {
  const { state, row } = draft;
  const { paused, cronOverride } = row.controls;
  const isEdited = paused !== row.applied.paused;
  if (isEdited) state.pause = undefined;
  if (isEdited) noteChange(draft, { action: paused ? 'pause' : 'resume', details: { editedInSql: true } });
  if (cronOverride === row.applied.cronOverride) return;
  const details = { editedInSql: true, cronOverride: cronOverride && cut(cronOverride, 1000) };
  noteChange(draft, { action: cronOverride ? 'reschedule' : 'resetSchedule', details });
}
