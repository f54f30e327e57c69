// What the history tells of work: which records are attempts at the same work, and how that work stands.
import type { StoredRecord } from '../row/entries.js';
import type { PastWork } from '../machine/work/trigger-and-retry.js';
import { workIdOf } from '../machine/work/work.js';
import type { TaskState } from '../row/task-row.js';

/** Whether an attempt at the trigger is under way or still to come. */
export function isUnfinished({ trigger, holder, retries = [] }: TaskState, triggerId: string): boolean {
  return trigger?.runId === triggerId || [holder, ...retries].some((work) => work?.triggerId === triggerId);
}

/** A run that was cancelled has an error, which says so. */
export function isWithdrawn({ status, error }: StoredRecord): boolean {
  return status === 'cancelled' && error === undefined;
}

/** A run of chosen shards can succeed and leave its work unfinished. */
export function finishesWork({ status, shardsToDo }: StoredRecord): boolean {
  return status === 'succeeded' && !shardsToDo;
}

/** An attempt that has ended without success, and so could have been made good by another. */
export function isUnsuccessful({ status, origin }: StoredRecord): boolean {
  return origin !== 'call' && status !== 'succeeded' && status !== 'running' && status !== 'skipped';
}

/**
 * By each record's id: all the attempts at its work, oldest first.
 *
 * @param records Of one task, newest first.
 */
export function groupAttempts(records: StoredRecord[]): Map<string, StoredRecord[]> {
  const groups = new Map<string, StoredRecord[]>();
  for (const record of records.toReversed()) {
    const workId = workIdOf(record);
    const attempts = groups.get(workId) ?? [];
    attempts.push(record);
    groups.set(workId, attempts).set(record.id, attempts);
  }
  return groups;
}

/** A filter for the attempts at the work of any of these records. Give it the task's records oldest first. */
export function attemptsLike(records: StoredRecord[]): (record: StoredRecord) => boolean {
  const ids = new Set(records.flatMap((record) => [record.id, workIdOf(record)]));
  return (record) => {
    const isAttempt = ids.has(workIdOf(record));
    if (isAttempt) ids.add(record.id);
    return isAttempt;
  };
}

/**
 * By the id of each of `attempts` whose work has succeeded: the id of the run that did it.
 *
 * @param records Of one task, newest first. They include `attempts`.
 */
export function successesOf(attempts: StoredRecord[], records: StoredRecord[]): Map<string, string> {
  const groups = groupAttempts(records);
  return new Map(
    attempts.flatMap(({ id }) => {
      const success = groups.get(id)!.find(finishesWork);
      return success ? [[id, success.id] as const] : [];
    }),
  );
}

/** The record that answers a wait for the trigger: its last attempt, unless another attempt has done its work. */
export function answerTo(triggerId: string, attempts: StoredRecord[]): StoredRecord | undefined {
  const last = attempts.findLast((record) => record.id === triggerId || record.triggerId === triggerId);
  return last?.status === 'succeeded' ? last : (attempts.findLast(finishesWork) ?? last);
}

/** `undefined` if the work has succeeded. */
export function toPastWork(attempts: StoredRecord[]): PastWork | undefined {
  if (attempts.some(finishesWork)) return undefined;
  const last = attempts.findLast((record) => !isWithdrawn(record)) ?? attempts.at(-1)!;
  const { origin = 'tick', scheduledAt, causedBy, hasOwnInput = origin !== 'tick' } = last;
  return {
    next: {
      origin,
      attempt: last.attempt + 1,
      scheduledAt,
      input: hasOwnInput ? last.input : undefined,
      triggerId: last.triggerId,
      causedBy,
      shardsToDo: last.shardsToDo,
      retryOf: last.id,
      workId: workIdOf(last),
      failedAt: last.finishedAt ?? last.startedAt,
    },
    sequence: last.sequence,
    isInputGone: hasOwnInput && last.input === undefined,
  };
}
