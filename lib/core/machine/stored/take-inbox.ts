// Applies a row's entries in the inbox. Every transition does this before its requests, so no claim or command can act on
// a task as it was before a transaction that has committed.
import { damageOf } from '../../row/damage.js';
import type { InboxCall, InboxEntry } from '../../row/entries.js';
import { toRefused } from '../../row/inbox.js';
import { newRow, type StoredDefinition } from '../../row/task-row.js';
import { TaskLockError } from '../../task-lock.error.js';
import { applyCommand } from '../commands/once.js';
import type { Draft } from '../draft.js';
import type { Liveness } from '../ticks/liveness.js';
import { enqueue, scheduleCommand, unscheduleCommand } from './stored-calls.js';
import { cannotSchedule } from './stored-commands.js';

/**
 * Gives the ids of the entries that are dealt with. One that cannot be applied is stored again as refused.
 *
 * @param liveness Without it nobody can tell whether a declared key may be taken over. Such an entry then goes on
 * waiting, and so do those behind it.
 */
export function takeInbox(draft: Draft, entries: InboxEntry[], liveness?: Liveness): string[] {
  const taken: string[] = [];
  for (const entry of entries) {
    const answer = apply(draft, entry, liveness);
    if (answer === 'declared' && !liveness) break;
    const refusal = answer === 'declared' ? cannotSchedule(entry.key) : answer;
    if (refusal instanceof TaskLockError) draft.entries.push(toRefused(entry, refusal.message));
    taken.push(entry.id);
  }
  // The row was made only for its entries, and they have come to nothing, as an `unschedule` of no task does.
  const { state, damage } = draft.row;
  if (Object.keys(state).length === 0 && !damage && !draft.state.stored) draft.deleted = true;
  return taken;
}

function apply(draft: Draft, { id, recordedAt, value: call }: InboxEntry, liveness?: Liveness): unknown {
  if (!isSound(call))
    return new TaskLockError('BAD_SCHEMA', 'Its entry in the inbox is not what this library writes.');
  const { action, by, reason, instanceId, ownToken, delayMs = 0 } = call;
  const author = { by, reason, instanceId };
  if (action === 'unschedule') return applyCommand(draft, unscheduleCommand(author)).answer;
  const request = { definition: call.definition as StoredDefinition, changeId: id, ownToken, liveness };
  if (action === 'enqueue') return enqueue(draft, request, recordedAt + delayMs);
  return applyCommand(draft, scheduleCommand(request, author)).answer;
}

/** An entry that was edited by hand must not damage its task's row. */
function isSound({ action, definition, delayMs = 0 }: InboxCall): boolean {
  if (action === 'unschedule') return true;
  if ((action !== 'enqueue' && action !== 'schedule') || !Number.isSafeInteger(delayMs)) return false;
  return !damageOf({
    ...newRow(''),
    state: { stored: { ...(definition as StoredDefinition), changedAt: 0 } },
  });
}
