// Stored rows and records, as users see them.
import { DamagedRowError, damageOf } from '../row/damage.js';
import { fromJson } from '../options/json.js';
import { countWaiting } from '../machine/chains/following.js';
import { retryId } from '../machine/commands/commands.js';
import { versionOf } from '../machine/commands/version.js';
import { type Actor, Draft, isHeld, orNone } from '../machine/draft.js';
import { kindOf } from '../machine/index-row.js';
import { runningRecord } from '../machine/records.js';
import { earliest, markOverdue, settle, wakeTimes } from '../machine/settle.js';
import { shardedOf } from '../machine/shards/sharded-run.js';
import { outcomeOf } from '../machine/stored/one-time.js';
import { comingTickStart, lastTickBy, startOf } from '../machine/ticks/timing.js';
import { pendingWork } from '../machine/work/pending-work.js';
import { asTyped, upcomingTicks } from '../schedule/schedule.js';
import type { Entry, StoredRecord } from '../row/entries.js';
import type { PendingRun, StoredTask, TaskRow, TaskState } from '../row/task-row.js';
import type { RunRecord } from '../run.types.js';
import type { HealthProblem, PendingRunInfo, Schedule, TaskChange, TaskInfo } from '../task.types.js';

/** The row as it will be once someone settles it, so that a view is right while no instance does. Throws over damage. */
export function settledDraft(row: TaskRow, now: number, actor: Actor): Draft {
  const damage = damageOf(row);
  if (damage) throw new DamagedRowError(row.key, damage);
  const draft = new Draft(row, now, actor);
  settle(draft);
  // `TaskReader` asks the store, and takes `overdue` back if the task waits for a limit.
  draft.isFreeOfLimits = true;
  markOverdue(draft);
  return draft;
}

/** When the row is due by its last write, or infinity for never. */
export function storedWakeAt(row: TaskRow, actor: Actor): number {
  return wakeTimes(new Draft(row, 0, actor)).wakeAt ?? Infinity;
}

export function toDate(time: number | undefined): Date | undefined {
  return time === undefined ? undefined : new Date(time);
}

/** With its input, which only a record from the history may show. */
export function toWholeRecord(record: StoredRecord): RunRecord {
  const view = toRunRecord(record);
  if (record.input !== undefined) view.input = fromJson(record.input);
  return view;
}

export function toRunRecord(record: StoredRecord): RunRecord {
  const { id, key, status, attempt, instanceId, error, items, reason, count, shard } = record;
  return withoutUndefined({
    id,
    key,
    status,
    scheduledAt: toDate(record.scheduledAt),
    startedAt: new Date(record.startedAt),
    finishedAt: toDate(record.finishedAt),
    attempt,
    instanceId,
    origin: record.origin,
    handler: record.handler,
    error: error && { ...error },
    items: items && { ...items },
    progress: record.progress && withoutUndefined(record.progress),
    cancelRequested: record.cancelRequested,
    outlivedLease: record.outlivedLease,
    reason,
    count,
    until: toDate(record.until),
    retryOf: record.retryOf,
    causedBy: record.causedBy,
    result: fromJson(record.result),
    shards: record.shards && { ...record.shards },
    shard: shard && { index: shard.index, count: shard.count },
    shardOf: shard?.runId,
  });
}

export function toTaskInfo(draft: Draft, problems: HealthProblem[]): TaskInfo {
  const { state, controls, row } = draft;
  const { gap, trigger, retries = [] } = state;
  // A disabled stored task has its schedule only in its definition.
  const declared = state.declaration?.schedule ?? state.stored?.schedule;
  const timing = state.stored?.options ?? state.declaration;
  return withoutUndefined({
    key: row.key,
    kind: kindOf(state),
    version: versionOf(draft),
    description: (state.stored?.options ?? state.declaration)?.description,
    handler: state.stored?.handler,
    at: toDate(state.stored?.at),
    outcome: outcomeOf(state),
    follows: state.declaration?.follows,
    keepRunning: state.declaration?.keepRunning,
    shards: state.declaration?.shards,
    schedule: scheduleOf(state),
    declaredSchedule: declared && asTyped(declared),
    startAt: toDate(timing?.startAt),
    endAt: toDate(timing?.endAt),
    jitterMs: timing?.jitterMs,
    ended: state.ended,
    overridden: state.override !== undefined,
    paused: controls.paused,
    pausedBy: state.pause?.by,
    pauseReason: state.pause?.reason,
    pending: orNone(trigger ? [trigger, ...retries] : retries)?.map(toPendingInfo),
    nextRunAt: toDate(nextRunAt(draft)),
    running: state.holder && toRunRecord(runningRecord(row.key, state.holder, shardedOf(state))),
    lastRun: state.lastRun && toRunRecord(state.lastRun),
    recentStatuses: state.recentStatuses ?? [],
    lastSuccessAt: toDate(state.lastSuccessAt),
    overdue: state.overdue === true,
    skippedTicks: gap?.reason && {
      reason: gap.reason,
      count: gap.count ?? 1,
      since: new Date(gap.scheduledAt ?? gap.startedAt),
    },
    waitingTicks: isHeld(draft) || controls.paused ? waitingTicks(draft) : undefined,
    problems: orNone(problems),
  });
}

/** In the form that `schedule` takes. */
export function toStoredOptions({ options }: StoredTask): TaskInfo['options'] {
  return withoutUndefined({ ...options, startAt: toDate(options.startAt), endAt: toDate(options.endAt) });
}

export function toTaskChange({ id, recordedAt, value }: Entry<'change'>): TaskChange {
  const { action, by, reason, instanceId, details } = value;
  return withoutUndefined({ id, at: new Date(recordedAt), action, by, reason, instanceId, details });
}

/** An override, or else the task's own. */
export function scheduleOf(state: TaskState): Schedule | undefined {
  const schedule = state.override ?? state.declaration?.schedule;
  return schedule && asTyped(schedule);
}

function toPendingInfo(work: PendingRun): PendingRunInfo {
  const { runId, origin, attempt, scheduledAt, notBefore, retryOf } = work;
  return withoutUndefined({
    id: runId ?? retryId(work) ?? '',
    origin,
    attempt,
    scheduledAt: toDate(scheduledAt),
    dueAt: new Date(notBefore),
    retryOf,
  });
}

/** The instant of a one-time task is among the due ticks before it has come. */
function waitingTicks(draft: Draft): number | undefined {
  const { state, now } = draft;
  const isOneTime = state.stored?.at !== undefined;
  const ticks = state.dueTicks?.filter((tick) => !isOneTime || tick <= lastTickBy(draft, now));
  return ticks?.length || countWaiting(state) || undefined;
}

function nextRunAt(draft: Draft): number | undefined {
  const { state, controls, schedule, catchUp } = draft;
  const { holder, gap, minHoldUntil = 0 } = state;
  if (holder && (gap?.reason === 'overlap' || waitingTicks(draft))) return undefined;
  let tickAt = controls.paused ? undefined : comingTickStart(draft);
  // Under 'none', a tick that finds the key held is skipped.
  const freeAt = Math.max(minHoldUntil, holder?.minHoldUntil ?? 0);
  if (schedule && tickAt !== undefined && tickAt < freeAt && catchUp === 'none') {
    const [tick] = upcomingTicks(schedule, lastTickBy(draft, freeAt - 1), 1);
    tickAt = tick && startOf(draft, tick);
  }
  const dueAt = earliest(tickAt, ...pendingWork(draft).map((work) => work.notBefore));
  return dueAt === undefined ? undefined : Math.max(dueAt, freeAt);
}

function withoutUndefined<T extends object>(value: T): T {
  const result: Partial<T> = {};
  for (const field in value) if (value[field] !== undefined) result[field] = value[field];
  return result as T;
}
