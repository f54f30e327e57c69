// A checkpoint says how far a piece of work, or one shard of it, has got. Its value is an entry beside the row, and the
// row has a note of it. Only transitions write that entry, so a run that has lost its lease cannot.
//
// A job's own transaction must not lock the task's row, which renewals need. It writes an entry that belongs to its
// lease alone. The transition that ends the lease takes that entry over, once the fence lets no further commit through.
// So nothing that a frozen holder keeps locked is ever written by its successor, or by the state machine.
import type { Checkpoint } from '../../row/entries.js';
import type { CheckpointNote, Holder, TaskState, Work } from '../../row/task-row.js';
import { shortHash } from '../../text.js';
import { type Draft, orNone, recordId } from '../draft.js';
import { findLease, leasesOf } from '../shards/sharded-run.js';
import { isAt, isMadeGood, isOpen, workIdOf } from './work.js';

/** How many checkpoints a row keeps of failed work that only the history still knows. */
const MAX_OF_PAST_WORK = 256;

/** The id of the entry that the transactions of this lease write. */
export function leaseCheckpointId({ token, claimId }: Holder): string {
  return recordId(token, claimId);
}

/** The id of the entry that has the note's value. */
export function checkpointId(key: string, { workId, shard }: CheckpointNote): string {
  return `work-${shortHash(`${key}\0${workId}\0${shard ?? ''}`)}`;
}

/** The checkpoint of the lease's work, or of its shard. */
export function checkpointOf(state: TaskState, lease: Holder): CheckpointNote | undefined {
  return state.checkpoints?.find(isFor(state, lease));
}

export function hasCheckpoint({ checkpoints }: TaskState, work: Work): boolean {
  return checkpoints?.some(({ workId }) => workId === workIdOf(work)) ?? false;
}

/** Whether work waits to go on from its checkpoint. Newer ticks then wait or are skipped, as if it were running. */
export function waitsToGoOn(state: TaskState): boolean {
  return state.retries?.some((retry) => hasCheckpoint(state, retry)) ?? false;
}

/** The losses in a row before this attempt. They no longer count once it has moved the checkpoint. */
export function lossesBefore({ checkpoints }: TaskState, { token, losses }: Holder): number | undefined {
  return checkpoints?.some((note) => note.token === token && note.hasMoved) ? undefined : losses;
}

/** Stores a checkpoint that is part of no transaction. Says whether the claim still has its lease. */
export function saveCheckpoint(draft: Draft, claimId: string, checkpoint: Checkpoint): boolean {
  const lease = findLease(draft.state, claimId);
  if (!lease || draft.row.foreignSince !== undefined) return false;
  keep(draft, lease, checkpoint);
  return true;
}

/**
 * Call it before the end of a lease is decided, if its transactions may have committed a checkpoint. The store looks
 * only when a write asks it to, and then has the row decided again.
 */
export function takeOverCheckpoint(draft: Draft, lease: Holder): void {
  if (!lease.fenced) return;
  const id = leaseCheckpointId(lease);
  (draft.checkpointsToRead ??= []).push(id);
  const committed = draft.row.committed?.find((entry) => entry.id === id);
  if (committed) keep(draft, lease, committed.value);
}

/** For a success of the work or, with `shard`, of that shard alone. */
export function finishCheckpoints(state: TaskState, workId: string, shard?: number): void {
  state.checkpoints &&= state.checkpoints.map((note) =>
    note.workId === workId && (shard === undefined || note.shard === shard)
      ? { ...note, isDone: true }
      : note,
  );
}

/** Call it last in a transition. Forgets the checkpoints that no attempt can get, and gives the entries to delete. */
export function dropCheckpoints(draft: Draft): string[] | undefined {
  const { state, row, entries } = draft;
  if (!state.checkpoints && !row.state.checkpoints) return undefined;
  const before = [...(row.state.checkpoints ?? []), ...(state.checkpoints ?? [])];
  const notes = draft.deleted ? [] : (state.checkpoints ?? []).flatMap((note) => review(draft, note) ?? []);
  const past = notes.filter(({ leftAt }) => leftAt !== undefined).sort((a, b) => b.leftAt! - a.leftAt!);
  const tooOld = new Set(past.slice(MAX_OF_PAST_WORK));
  state.checkpoints = orNone(notes.filter((note) => !tooOld.has(note)));

  const nameOf = ({ workId, shard }: CheckpointNote): string => `${workId} ${shard}`;
  const kept = new Set(state.checkpoints?.map(nameOf));
  const gone = new Set(before.filter((it) => !kept.has(nameOf(it))).map((it) => checkpointId(row.key, it)));
  removeEntries(entries, (id) => gone.has(id));
  return orNone([...gone, ...(row.committed ?? []).map(({ id }) => id)]);
}

/** The note as it is to be kept, if at all. */
function review({ state, now, keepMs }: Draft, note: CheckpointNote): CheckpointNote | undefined {
  const { workId, leftAt = now } = note;
  // After a late success a rerun may have been claimed already, and it must not start from the beginning.
  if (leasesOf(state).some((lease) => isFor(state, lease)(note))) return { ...note, leftAt: undefined };
  if (note.isDone || isMadeGood(state, workId) || !(state.declaration ?? state.stored)) return undefined;
  if (isOpen(state, workId) || state.failedWork?.some(isAt(workId))) return { ...note, leftAt: undefined };
  // `retry` can still find this work in the history.
  return now < leftAt + keepMs ? { ...note, leftAt } : undefined;
}

function keep(draft: Draft, lease: Holder, checkpoint: Checkpoint): void {
  const { state, row, now, entries } = draft;
  const { number, hasMoved } = checkpoint;
  const { token } = lease;
  const before = checkpointOf(state, lease);
  // The run's latest call counts, whichever of the two ways it took and however late a request arrives.
  if (before?.token === token && before.number >= number) return;
  const workId = workOf(state, lease);
  const note = { ...before, workId, shard: lease.shard?.index, token, number, hasMoved };
  state.checkpoints = [...(state.checkpoints ?? []).filter((each) => each !== before), note];

  const id = checkpointId(row.key, note);
  removeEntries(entries, (each) => each === id);
  // Failed work can be kept for ever, so the entry goes with its note and not by age.
  const times = { recordedAt: now, expiresAt: Number.MAX_SAFE_INTEGER };
  entries.push({
    kind: 'checkpoint',
    id,
    key: row.key,
    sequence: token,
    status: 'kept',
    ...times,
    value: checkpoint,
  });
}

function removeEntries(entries: Draft['entries'], isRemoved: (id: string) => boolean): void {
  const others = entries.filter(({ kind, id }) => kind !== 'checkpoint' || !isRemoved(id));
  entries.splice(0, Infinity, ...others);
}

function isFor(state: TaskState, lease: Holder): (note: CheckpointNote) => boolean {
  return ({ workId, shard }) => shard === lease.shard?.index && workId === workOf(state, lease);
}

/** A shard's work is that of its sharded run, which is the holder or else has just ended. */
export function workOf({ holder, lastRun }: TaskState, lease: Holder): string {
  return workIdOf(lease.shard ? (holder ?? lastRun ?? lease) : lease);
}
