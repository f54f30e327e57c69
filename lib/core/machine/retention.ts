// How long a task's history is kept. Apps that share a store also end each other's lost runs and record each other's
// gaps, so the row says what its own app keeps.
import { type Entry, recordEntry } from '../row/entries.js';
import type { Draft } from './draft.js';

/** Call it when the actor shows that the task is its own: as it declares it, creates it or claims it. */
export function adoptRetention({ state, now, actor }: Draft): void {
  const { keepMs, maxRuns = 0 } = actor;
  const before = state.retention;
  // Another app may have the key too. Its higher limit stands until the runs that it has recorded would have expired.
  const lowerFrom = before && (before.lowerFrom ?? now + before.keepMs);
  if (before && maxRuns < (before.maxRuns ?? 0) && now < lowerFrom!)
    state.retention = { ...before, keepMs, lowerFrom };
  else state.retention = { keepMs, maxRuns: actor.maxRuns };
}

/** All that the change has to store beside the row. */
export function entriesOf(draft: Draft): Entry[] {
  const { records, entries, actor, keepMs, state } = draft;
  if (actor.maxRuns === undefined) return entries;
  const kept = Array.from(records.values(), (record) => {
    // A run may take longer than its record is kept.
    const endsAt = record.finishedAt ?? state.holder?.timeoutAt ?? record.startedAt;
    return recordEntry(record, endsAt + keepMs);
  });
  return [...kept, ...entries];
}
