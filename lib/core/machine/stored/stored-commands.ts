// `schedule` and `unschedule`. As with other commands, a refusal is returned and not thrown.
import { isDeepStrictEqual } from 'node:util';
import { fromJson } from '../../options/json.js';
import { DAY_MS } from '../../options/values.js';
import type { StoredDefinition, StoredTask, TaskState } from '../../row/task-row.js';
import { describeSchedule } from '../../schedule/schedule.js';
import { nextTick } from '../../schedule/ticks.js';
import { TaskLockError } from '../../task-lock.error.js';
import type { ScheduleResult } from '../../task.types.js';
import { quote } from '../../text.js';
import { stopFollowing } from '../chains/following.js';
import { withdrawTrigger } from '../commands/commands.js';
import type { Draft } from '../draft.js';
import { adoptRetention } from '../retention.js';
import { LATE_MS } from '../ticks/catch-up.js';
import { changeSchedule } from '../ticks/declare.js';
import { hasLiveHost, type Liveness } from '../ticks/liveness.js';
import { isFinished } from '../ticks/timing.js';
import { dropRetries, forgetFailed } from '../work/failures.js';
import { isAt } from '../work/work.js';
import { outcomeOf, tickOfAt } from './one-time.js';
import { BEFORE_FIRST_CLAIM, declarationOf, type TickOptions } from './stored-task.js';

export interface ScheduleRequest {
  definition: StoredDefinition;
  /** See `StoredTask.changeId`. */
  changeId?: string;
  /** The fencing token of the handler's run that asks, if it asks for its own key. */
  ownToken?: number;
  /** Without it, every listed host counts as live. */
  liveness?: Liveness;
}

/** Answers `'declared'`, and changes nothing, if a live instance has the key in its code. */
export function schedule(
  draft: Draft,
  request: ScheduleRequest,
): ScheduleResult | 'declared' | TaskLockError {
  const { definition, ownToken, liveness } = request;
  const { state } = draft;
  const { stored: before, declaration } = state;
  if (ownToken !== undefined && hasChangedSince(ownToken, before)) return 'superseded';
  if (hasLiveHost(state, liveness, draft.now)) return 'declared';
  const { at } = definition;
  if (at !== undefined && at !== before?.at && at <= draft.now - draft.keepMs) return mayHaveRun(draft, at);
  if (before?.handler !== definition.handler || whenOf(before) !== whenOf(definition)) {
    replace(draft, request);
    if (!before && !declaration) keepFirstTick(draft);
    return (before ?? declaration) ? 'replaced' : 'created';
  }

  if (outcomeOf(state) === 'succeeded') return 'finished';
  const isSameInput = isSameJson(before.input, definition.input);
  const isSame =
    isSameInput && isSameJson(JSON.stringify(before.options), JSON.stringify(definition.options));
  if (!isSame) replace(draft, request, before);
  const outcome = outcomeOf(state);
  if (outcome === 'failed' || outcome === 'cancelled') return outcome;
  if (!isSameInput && before.workId !== undefined && isAt(before.workId)(state.holder)) return 'running';
  if (!isSame) return 'replaced';
  return isFinished(state) ? 'finished' : 'unchanged';
}

/**
 * Whether someone else has changed the task since the claim of the run with this token, in a way that it must not undo.
 */
function hasChangedSince(token: number, stored: StoredTask | undefined): boolean {
  if (!stored) return true;
  // A one-time task that books itself has no other tick, so a mere edit must not end that loop.
  const changedAt = stored.at === undefined ? stored.changedAt : (stored.since ?? stored.changedAt);
  return changedAt >= token && stored.changedBy !== token;
}

/** @param edited The task as it stands, if the definition keeps its handler and its schedule or `at`. */
function replace(
  draft: Draft,
  { definition, changeId, ownToken }: ScheduleRequest,
  edited?: StoredTask,
): void {
  const { state } = draft;
  const { stored: before, declaration } = state;
  // A task that moves from code to data with its schedule loses no tick on the way.
  const keepsItsTicks = before
    ? edited !== undefined && edited.options.enabled === definition.options.enabled
    : declaration?.schedule !== undefined && describeSchedule(declaration.schedule) === whenOf(definition);
  const isRebooked = !edited && rebook(state, definition, ownToken);
  const kept = keepsItsTicks ? edited : undefined;
  state.sequence = Math.max(state.sequence ?? 0, draft.now * 1000 - 1);
  const stored: StoredTask = {
    ...definition,
    changedAt: state.sequence,
    since: kept && (kept.since ?? kept.changedAt),
    changedBy: kept?.at === undefined ? ownToken : kept.changedBy,
    changeId,
    claimed: edited?.claimed,
    workId: edited?.workId,
    retiredRunId: keepsItsTicks ? before?.retiredRunId : isRebooked ? undefined : lastClaimedRun(state),
  };
  const next = declarationOf(stored, inheritedBy(definition, state));
  if (!keepsItsTicks) dropWork(draft, stored.workId);
  stopFollowing(draft);
  changeSchedule(draft, () => (state.declaration = next));
  state.stored = stored;
  state.hosts = state.unscheduled = undefined;
  state.declaredAt ??= draft.now;
  if (!state.retention) adoptRetention(draft);
  if (!keepsItsTicks && stored.at !== undefined) {
    state.dueTicks = tickOfAt(stored);
    // A time in the past has been waiting only since now, and is not overdue.
    state.recheckAt = draft.now;
  }
}

/**
 * A `startAt` of "now" has just passed when it reaches the store. A new task still gets that tick, or its first run
 * would depend on whose clock is ahead.
 */
function keepFirstTick({ state, schedule: ticks, now }: Draft): void {
  if (ticks?.startAt === undefined || state.lastRun || state.holder) return;
  const first = nextTick(ticks, 0)!;
  if (now - first < LATE_MS && nextTick(ticks, first) === state.nextTickAt) state.nextTickAt = first;
}

/**
 * A run that books its own task's next `at` may not have done its own work yet. So it takes the input that it has over
 * from the task, and is still rerun if it is cut off. Says whether this is such a call.
 */
function rebook(state: TaskState, { handler, at }: StoredDefinition, ownToken: number | undefined): boolean {
  const { holder, stored } = state;
  if (!holder || holder.token !== ownToken || stored?.handler !== handler) return false;
  if (stored.at === undefined || at === undefined) return false;
  if (!holder.rebooked) state.holder = { ...holder, rebooked: true, input: holder.input ?? stored.input };
  return true;
}

/** The row stays for as long as a one-off key's, since a run may hold it and its history is still shown. */
export function unschedule(draft: Draft): boolean | TaskLockError {
  const { state, row } = draft;
  if (!state.stored) return state.declaration ? cannotUnschedule(row.key) : false;
  withdrawTrigger(draft);
  dropWork(draft);
  state.stored = state.declaredAt = undefined;
  state.unscheduled = true;
  draft.controls.paused = false;
  return true;
}

export function cannotSchedule(key: string): TaskLockError {
  return new TaskLockError(
    'INVALID_KEY',
    `Task ${quote(key)} is declared in the code of a live instance, and a key is declared or stored, not both. ` +
      'Choose another key, or take the task out of the code on every instance first.',
  );
}

export function cannotUnschedule(key: string): TaskLockError {
  return new TaskLockError(
    'INVALID_KEY',
    `Task ${quote(key)} is declared in code, so unschedule() cannot stop it. Pause it, or take it out of the code and ` +
      'remove() it.',
  );
}

/** Leaves a row with no schedule, no override, nothing waiting but a trigger, and no failed work but `keptWorkId`. */
function dropWork(draft: Draft, keptWorkId?: string): void {
  const { state } = draft;
  changeSchedule(draft, () => (state.declaration = state.override = undefined));
  dropRetries(draft, () => true);
  forgetFailed(state, ({ workId }) => workId !== keptWorkId);
  state.dueTicks = state.overrideProblem = state.gap = undefined;
  draft.controls.cronOverride = undefined;
}

/** The id of the only run that could still queue a retry: the holder, or a reaped claim that may yet be abandoned. */
function lastClaimedRun({ holder, lastRun, reapedClaimId }: TaskState): string | undefined {
  return holder?.runId ?? (reapedClaimId && lastRun?.id);
}

/** The handler's options as an earlier claim wrote them into the row, if the task keeps its handler. */
function inheritedBy({ handler }: StoredDefinition, { stored, declaration }: TaskState): TickOptions {
  if (stored?.handler !== handler || !declaration) return BEFORE_FIRST_CLAIM;
  const inherited = Object.entries(declaration).filter(([name]) => !(name in stored.options));
  return { ...BEFORE_FIRST_CLAIM, ...Object.fromEntries(inherited) };
}

function whenOf({ at, schedule: ticks }: StoredDefinition): string {
  return at === undefined ? describeSchedule(ticks) : `at ${at}`;
}

/** The order of an object's keys does not count. */
function isSameJson(a: string | undefined, b: string | undefined): boolean {
  return a === b || isDeepStrictEqual(fromJson(a), fromJson(b));
}

function mayHaveRun({ row, keepMs }: Draft, at: number): TaskLockError {
  const days = Number((keepMs / DAY_MS).toPrecision(3));
  return new TaskLockError(
    'INVALID_SCHEDULE',
    `Task ${quote(row.key)}: at is ${new Date(at).toISOString()}, and a finished task is forgotten after the ${days} ` +
      'days of history.keepDays, so nobody can tell whether this one has run. To run it now, pass the present time.',
  );
}
