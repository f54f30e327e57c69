// How long a task's history is kept. Apps that share a store also end each other's lost runs and record each other's
// gaps, so the row says what its own app keeps.
import { type Entry, recordEntry } from '../row/entries.js';
import type { Draft } from './draft.js';

/**
 * Call it when the actor shows that the task is its own: as it declares it, creates it or claims it.
 *
 * @param isGuest The actor only borrows the key for a direct call, so it may raise the limits but not lower them.
 */
export function adoptRetention({ state, now, actor }: Draft, isGuest = false): void {
  const before = state.retention;
  // Several apps may have the key. The run under way may be another's, and its record has yet to be written in full.
  const keepMs = isGuest || state.holder ? Math.max(actor.keepMs, before?.keepMs ?? 0) : actor.keepMs;
  state.retention = { keepMs, maxRuns: actor.maxRuns };
  if (!before || (before.maxRuns ?? 0) <= (actor.maxRuns ?? 0)) return;
  // A higher limit stands until the runs that were recorded under it would have expired.
  const lowerFrom = before.lowerFrom ?? now + before.keepMs;
  if (isGuest) state.retention = { ...before, keepMs };
  else if (now < lowerFrom) state.retention = { keepMs, maxRuns: before.maxRuns, lowerFrom };
}

/** All that the transition has to store beside the row. */
export function entriesOf(draft: Draft): Entry[] {
  const { records, entries, actor, state, row } = draft;
  if (actor.maxRuns === undefined) return entries;
  // A record may be that of the app which last had the key, or the actor's own late report. Neither app must lose it
  // early.
  const keepMs = Math.max(row.state.retention?.keepMs ?? 0, actor.keepMs);
  const kept = Array.from(records.values(), (record) => {
    // A run may take longer than its record is kept.
    const endsAt = record.finishedAt ?? state.holder?.timeoutAt ?? record.startedAt;
    return recordEntry(record, endsAt + keepMs);
  });
  return [...kept, ...entries];
}
