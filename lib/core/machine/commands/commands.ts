// What an operator can ask of a row. A refusal is returned, not thrown: the rest of the batch goes on.
import type { Holder, ResolvedSchedule, TaskState, Work } from '../../row/task-row.js';
import { inZoneOf, toOverrideText } from '../../schedule/schedule.js';
import { TaskLockError } from '../../task-lock.error.js';
import { quote } from '../../text.js';
import { stopFollowing } from '../chains/following.js';
import type { Draft } from '../draft.js';
import { shardedOf, updateLeases } from '../shards/sharded-run.js';
import { rewindHolder } from '../ticks/clock-jump.js';
import { changeSchedule, whyNoOverride, zonedSchedule } from '../ticks/declare.js';
import { withdrawRetries } from '../work/failures.js';

/** Whether the command did anything, or why it was refused. */
export type CommandResult = boolean | TaskLockError;

/** A row can exist with nothing to show, as when its first claim failed or an adopted task was removed. */
export function isKnown(state: TaskState): boolean {
  if (state.broadcast) return false;
  return Boolean(state.declaration ?? state.holder ?? (!state.unscheduled && state.lastRun));
}

/** An unscheduled task is not shown, but still has its history. */
export function hasHistory(state: TaskState): boolean {
  return isKnown(state) || state.unscheduled === true;
}

export function unknownTask(key: string): TaskLockError {
  return new TaskLockError(
    'UNKNOWN_TASK',
    `There is no task ${quote(key)}. TaskManager.list() shows the keys.`,
  );
}

export function setPaused(draft: Draft, paused: boolean): CommandResult {
  if (draft.controls.paused && !paused) draft.state.recheckAt = draft.now;
  if (!paused) rewindHolder(draft);
  draft.controls.paused = paused;
  return true;
}

/** Asks the holder to stop, or with no holder withdraws a pending trigger. Drops all retries. */
export function cancel(draft: Draft): CommandResult {
  const { state } = draft;
  const { holder, trigger: pending, retries } = state;
  cancelRetries(draft, () => true);
  if (holder) updateLeases(state, askedToStop);
  else withdrawTrigger(draft);
  return Boolean(holder ?? pending ?? retries);
}

/** Cancels only the run or the shard with this id, whether it is running or pending. */
export function cancelRun(draft: Draft, runId: string): CommandResult {
  const { state } = draft;
  const { holder, retries } = state;
  const sharded = shardedOf(state);
  const isIt = (work: Work & { runId?: string }): boolean => work.runId === runId || retryId(work) === runId;
  if (holder && isIt(holder)) updateLeases(state, askedToStop);
  else if (state.trigger && isIt(state.trigger)) withdrawTrigger(draft);
  else if (retries?.some(isIt)) cancelRetries(draft, isIt);
  else if (sharded?.running.some(isIt))
    updateLeases(state, (lease) => (isIt(lease) ? askedToStop(lease) : lease));
  else return false;
  return true;
}

function cancelRetries(draft: Draft, isCancelled: (retry: Work) => boolean): void {
  const { state } = draft;
  // A claim that was taken for lost could otherwise be given back, which would queue its work again.
  if (withdrawRetries(draft, isCancelled).some(({ retryOf }) => retryOf === state.lastRun?.id))
    state.reapedClaimId = undefined;
}

/**
 * The id by which a retry can be cancelled, both while it waits and while it runs. It has no run id until its claim.
 */
export function retryId({ retryOf }: Work): string | undefined {
  return retryOf && `${retryOf}-retry`;
}

function askedToStop(holder: Holder): Holder {
  return { ...holder, cancel: holder.cancel ?? 'asked' };
}

/** The trigger's caller has its id, so it gets a record. That has no error, unlike the record of a cancelled run. */
export function withdrawTrigger(draft: Draft): void {
  const { state, now } = draft;
  const pending = state.trigger;
  if (!pending?.runId) return;
  state.trigger = undefined;
  draft.record({
    id: pending.runId,
    key: draft.row.key,
    sequence: draft.nextSequence(),
    status: 'cancelled',
    scheduledAt: pending.scheduledAt,
    startedAt: now,
    finishedAt: now,
    attempt: 1,
    instanceId: draft.actor.instanceId,
    origin: 'trigger',
    input: pending.input,
    workId: pending.workId,
    hasOwnInput: pending.input !== undefined,
  });
}

/** With `keepZone`, a cron override takes the zone that the task already has, if it has one. */
export function setOverride(
  draft: Draft,
  schedule: ResolvedSchedule | undefined,
  keepZone = false,
): CommandResult {
  const { state } = draft;
  const refusal = schedule && whyNoOverride(state);
  if (refusal) return new TaskLockError('INVALID_SCHEDULE', `Task ${quote(draft.row.key)}: ${refusal}`);
  if (!state.declaration && !state.stored) return notDeclared(draft);
  changeSchedule(draft, () => {
    state.override = schedule && keepZone ? inZoneOf(schedule, zonedSchedule(draft)) : schedule;
    state.overrideProblem = undefined;
    draft.controls.cronOverride = schedule && toOverrideText(schedule);
  });
  return true;
}

/** @param comesBack Another live instance has the task, and will declare it again. */
export function remove(draft: Draft, comesBack = false): CommandResult {
  const { holder, adopted, sequence, feed } = draft.state;
  if (holder || draft.row.foreignSince !== undefined) {
    return new TaskLockError(
      'HELD',
      `Task ${quote(draft.row.key)} is running, so it cannot be removed. Cancel it, or wait until it ends.`,
    );
  }
  if (comesBack && (draft.controls.paused || draft.controls.cronOverride)) {
    return new TaskLockError(
      'INVALID_KEY',
      `Task ${quote(draft.row.key)} was not removed: another live instance has it, and would start it again without its ` +
        `${draft.controls.paused ? 'pause' : 'override'}. Take it out of the code on every instance first.`,
    );
  }
  stopFollowing(draft);
  // The Java scheduler may still need a row that was there before us, and followers the successes in its feed.
  draft.state = { adopted, sequence, feed };
  draft.controls.cronOverride = undefined;
  draft.controls.paused &&= adopted === true;
  // A new row takes its tokens from the clock, so one whose tokens are ahead of that is only emptied.
  draft.deleted = !adopted && (sequence ?? 0) < (draft.now + 1) * 1000;
  draft.records.clear();
  draft.notices.push({ type: 'removed' });
  return true;
}

export function notDeclared({ row }: Draft): TaskLockError {
  return new TaskLockError(
    'UNKNOWN_TASK',
    `The key ${quote(row.key)} is only locked by direct calls, so there is no job to start. ` +
      'Declare it with @ExclusiveCron or TaskManager.register().',
  );
}
