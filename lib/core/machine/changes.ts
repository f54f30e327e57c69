// Who changed a task, and why. Each change is stored in the commit that makes it.
import { changesKey } from '../derived-keys.js';
import type { StoredChange } from '../history-entry.js';
import type { CommandOptions, TaskChange } from '../task.types.js';
import { cut } from '../text.js';
import { DAY_MS } from '../values.js';
import { type Draft, recordId } from './draft.js';

export const KEEP_CHANGES_MS = 365 * DAY_MS;
/** No run's id has it, so no release takes a change for a run. */
export const CHANGE_ID_END = '~c';

export type Change = CommandOptions & Pick<TaskChange, 'action'> & Partial<Pick<TaskChange, 'details'>>;

export function noteChange(draft: Draft, { action, by, reason, details = {} }: Change): void {
  const { state, row, now, actor } = draft;
  if (action === 'pause' && (by ?? reason) !== undefined) state.pause = { by, reason };
  if (!draft.controls.paused) state.pause = undefined;
  if (actor.trimEvery === undefined) return;
  const sequence = draft.nextToken();
  const change: StoredChange = {
    id: recordId(sequence, actor.newId()) + CHANGE_ID_END,
    key: changesKey(row.key),
    sequence,
    status: 'change',
    startedAt: now,
    finishedAt: now + KEEP_CHANGES_MS,
    action,
    by,
    reason,
    instanceId: actor.instanceId,
    details,
  };
  draft.otherEntries.push(change);
}

/** Notes what was edited in SQL. Nobody knows whose pause such an edit leaves. */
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
