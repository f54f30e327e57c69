// The commands that ask for a run. `retry` runs failed work again. `trigger` makes new work, unless it joins failed
// work.
import type { FailedWork, PendingRun, TaskState, Work } from '../../row/task-row.js';
import { TaskLockError } from '../../task-lock.error.js';
import { quote } from '../../text.js';
import { type CommandResult, notDeclared } from '../commands/commands.js';
import { type Draft, orNone } from '../draft.js';
import { shardedOf } from '../shards/sharded-run.js';
import { forgetFailed } from './failures.js';
import { startNow } from './keep-running.js';
import { isAt, isMadeGood, workAfter, workIdOf } from './work.js';

const MAX_PENDING_RETRIES = 10;

/**
 * Unfinished work that was read from the history. The row keeps only its latest failed work, and is more up to date on
 * that.
 */
export interface PastWork {
  /** Its next attempt. */
  next: FailedWork;
  /** Of its last attempt's record. */
  sequence: number;
  /** It had an input of its own, which the history has not kept. */
  isInputGone: boolean;
}

/** The row does not know the work of this run, so the command has to come again with its `PastWork`. */
export interface LookUp {
  lookUp: string;
}

export interface TriggerCommand {
  runId: string;
  input?: string;
  scheduledAt?: number;
  shards?: number[];
}

export function trigger(
  draft: Draft,
  { shards, ...request }: TriggerCommand,
  past?: PastWork,
): CommandResult {
  const { state, row, now } = draft;
  if (!state.declaration && !state.stored) return notDeclared(draft);
  if (state.declaration?.keepRunning) return takesNoTrigger(row.key);
  const count = state.declaration?.shards ?? 0;
  if (shards?.some((index) => index >= count)) return noSuchShard(row.key, count);
  if (state.trigger) return tooManyPending(row.key, 'already has a triggered run that has not started');
  const refusal = whyNoRoom(draft);
  if (refusal) return refusal;
  const chosen = shards && { indexes: shards, count };
  const pending: PendingRun = {
    ...request,
    origin: 'trigger',
    attempt: 1,
    notBefore: now,
    asked: true,
    chosen,
  };
  state.trigger = joinFailedWork(state, pending, past);
  return true;
}

export function retry(draft: Draft, runId: string | undefined, past?: PastWork): CommandResult | LookUp {
  const { state, row, now } = draft;
  if (!state.declaration && !state.stored) return notDeclared(draft);
  if (state.restart) return startNow(draft);
  const isNamed = (work: Work): boolean =>
    past
      ? workIdOf(work) === past.next.workId
      : runId === undefined || [work.retryOf, work.workId].includes(runId);
  const known = unfinishedWork(state).findLast(isNamed);
  const work = known ?? past?.next;
  if (!work) {
    const { lastRun } = state;
    // The row forgets failed work after a while, and the history may still have it.
    const lookUp = runId ?? (lastRun?.status !== 'succeeded' && lastRun?.origin !== 'call' && lastRun?.id);
    return typeof lookUp === 'string' ? { lookUp } : false;
  }
  const workId = workIdOf(work);
  if (isAt(workId)(state.holder) || isMadeGood(state, workId)) return false;
  if (!known && !canRunAgain(state, past!)) return inputGone(row.key, work.retryOf!);
  if (work.shardsToDo && state.declaration?.shards === undefined) return noShards(row.key);
  const others = state.retries?.filter((each) => !isAt(workId)(each)) ?? [];
  const refusal = others.length === state.retries?.length && whyNoRoom(draft);
  if (refusal) return refusal;
  const { cancelled: _cancelled, ...next } = work as FailedWork;
  const asked = { ...next, workId, losses: undefined, asked: true as const, notBefore: now };
  state.retries = [...others, { ...asked, chosen: chosenOf(asked) }];
  forgetFailed(state, isAt(workId));
  return true;
}

/**
 * Makes the trigger an attempt at the failed work that it asks for, if there is any. Whichever attempt then succeeds
 * first withdraws the others.
 */
function joinFailedWork(state: TaskState, pending: PendingRun, past?: PastWork): PendingRun {
  const isPastUsable =
    past && canRunAgain(state, { ...past, isInputGone: past.isInputGone && pending.input === undefined });
  const all = [...(isPastUsable ? [past.next] : []), ...unfinishedWork(state)];
  const candidates = all
    .filter((work) => isAskedFor(work, pending, state) && !isMadeGood(state, workIdOf(work)))
    .sort((a, b) => (a.failedAt ?? 0) - (b.failedAt ?? 0));
  const workId = candidates.length > 0 && workIdOf(candidates.at(-1)!);
  const work = workId && all.findLast(isAt(workId));
  if (!work) return pending;
  const { scheduledAt, input, rebooked, shardsToDo, failedAt } = work;
  const inherited = { scheduledAt, rebooked, shardsToDo, failedAt, causedBy: work.causedBy };
  return { ...pending, ...inherited, workId, input: pending.input ?? input };
}

/** Whether a trigger asks for this work. One with an input of its own is new work, unless it chooses shards. */
export function isAskedFor(
  work: Work,
  { chosen, input, scheduledAt }: Pick<PendingRun, 'chosen' | 'input' | 'scheduledAt'>,
  { stored }: TaskState = {},
): boolean {
  if (chosen) return work.shardsToDo?.count === chosen.count && work.scheduledAt === scheduledAt;
  if (input !== undefined) return false;
  return scheduledAt === undefined ? workIdOf(work) === stored?.workId : work.scheduledAt === scheduledAt;
}

/** Brings the attempts that wait at sharded work up to date, so that none repeats a shard which has succeeded since. */
export function updateShardsToDo(state: TaskState, workId: string, shardsToDo: Work['shardsToDo']): void {
  const update = <T extends Work>(work: T): T => (isAt(workId)(work) ? { ...work, shardsToDo } : work);
  state.trigger &&= update(state.trigger);
  state.failedWork &&= state.failedWork.map(update);
  state.retries = orNone(
    state.retries?.map(update).map((each) => (each.chosen ? { ...each, chosen: chosenOf(each) } : each)),
  );
}

function chosenOf({ shardsToDo }: Work): PendingRun['chosen'] {
  return shardsToDo && { indexes: shardsToDo.indexes, count: shardsToDo.count };
}

/** The work that has failed or is being retried, by when it last failed. */
function unfinishedWork(state: TaskState): Work[] {
  const all: Work[] = [
    ...(state.failedWork ?? []),
    ...(state.retries ?? []),
    ...unfinishedWorkUnderWay(state),
  ];
  return all.sort((a, b) => (a.failedAt ?? 0) - (b.failedAt ?? 0));
}

/**
 * The run under way, if it is not its work's first attempt, or is a sharded one in which a shard has failed for good.
 */
function unfinishedWorkUnderWay(state: TaskState): Work[] {
  const { holder } = state;
  const sharded = shardedOf(state);
  if (!holder || (workIdOf(holder) === holder.runId && !sharded?.failed.length)) return [];
  const work = workAfter(holder, holder.failedAt ?? holder.startedAt);
  if (!sharded) return [work];
  // Which shards are left is not known yet. `updateShardsToDo` fills that in when the run ends.
  return [
    {
      ...work,
      shardsToDo: sharded.toDo ?? { count: sharded.count, indexes: [], startedAt: holder.startedAt },
    },
  ];
}

/** Work needs its input. If that was a stored task's, it is gone once the task has another schedule or handler. */
function canRunAgain({ stored }: TaskState, { sequence, isInputGone }: PastWork): boolean {
  return !isInputGone && (!stored || sequence > (stored.since ?? stored.changedAt));
}

function whyNoRoom({ state, row }: Draft): TaskLockError | undefined {
  const isFull = (state.retries?.length ?? 0) >= MAX_PENDING_RETRIES;
  return isFull ? tooManyPending(row.key, `has ${MAX_PENDING_RETRIES} retries pending`) : undefined;
}

function tooManyPending(key: string, why: string): TaskLockError {
  return new TaskLockError('TRIGGER_PENDING', `Task ${quote(key)} ${why}. Wait, or cancel the task.`);
}

function takesNoTrigger(key: string): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `Task ${quote(key)} has keepRunning, so it starts by itself and takes no trigger. cancel() restarts it, retry() ` +
      'ends its back-off, and resume() its pause.',
  );
}

function noSuchShard(key: string, count: number): TaskLockError {
  const has =
    count === 0
      ? 'no shards, so trigger it without them'
      : `${count} shards, so their indexes go from 0 to ${count - 1}`;
  return new TaskLockError('INVALID_OPTION', `Task ${quote(key)} has ${has}.`);
}

function inputGone(key: string, runId: string): TaskLockError {
  return new TaskLockError(
    'INPUT_GONE',
    `The input of run ${quote(runId)} of task ${quote(key)} is no longer known, so it was not retried. A task keeps ` +
      'only that of its latest failed work, until its schedule or handler changes. Call trigger() with the input.',
  );
}

function noShards(key: string): TaskLockError {
  return new TaskLockError(
    'INVALID_OPTION',
    `Task ${quote(key)} no longer has shards, so its failed shards cannot run alone. Call trigger() to run all of it.`,
  );
}
