import { successEntry } from '../core/machine/chains/feed.js';
import { type Actor, Draft } from '../core/machine/draft.js';
import { indexRow } from '../core/machine/index-row.js';
import { reapedRecord } from '../core/machine/records.js';
import { leasesOf, shardedOf } from '../core/machine/shards/sharded-run.js';
import { settleOutcome } from '../core/machine/stored/one-time.js';
import { noteMadeGood, workIdOf } from '../core/machine/work/work.js';
import { damageOf } from '../core/row/damage.js';
import { type Entry, recordEntry } from '../core/row/entries.js';
import { type RowIndex, STATUS_FLAGS, UNSETTLED } from '../core/row/row-index.js';
import type { Holder, ResolvedSchedule, TaskRow, TaskState, Work } from '../core/row/task-row.js';
import { describeSchedule, spelled } from '../core/schedule/schedule.js';
import { convertRecord, findWorkId, type Relatives } from './convert-history.js';
import { EARLIEST_RELEASE_STEPS } from './earliest-release.js';
import type { OldState, Spelling, WorkIdentity } from './format-1.js';

export interface RowContext {
  now: number;
  /** When older instances were cut off. */
  cutOffAt: number;
  keepMs: number;
  /** Has each of the row's `retriedIds` that is in the history. */
  workIds: Relatives['workIds'];
}

export interface ConvertedRow {
  /** Absent if the stored text is no JSON object. It then stays as it is. */
  state?: TaskState;
  index: RowIndex;
  entries: Entry[];
  /** The store must find the row again, as one that was edited by hand, once someone has mended it. */
  isDamaged: boolean;
  /** Set if a holder was cut off alive, and its timeout is still to come. */
  heldUntil?: number;
}

type OldDraft = Draft & { state: OldState };

/** The runs whose retries the row has. */
export function retriedIds({ holder, retries, lastRun }: OldState): string[] {
  const attempts = [holder, lastRun, ...(Array.isArray(retries) ? retries : [])];
  return attempts.flatMap((attempt) => (typeof attempt?.retryOf === 'string' ? [attempt.retryOf] : []));
}

/**
 * Changes only the form of the row. What time has done to it since, such as a lease that has run out, is left to the
 * instances, which report it.
 *
 * @param row With its state as format 1 has it. `undefined` in place of a state that is no JSON object.
 */
export function convertRow(
  row: Omit<TaskRow, 'state'>,
  state: OldState | undefined,
  context: RowContext,
): ConvertedRow {
  const { now, keepMs } = context;
  const actor: Actor = { bootId: '', instanceId: '', leaseMs: 0, keepMs, newId: () => '' };
  // An edit in SQL that format 1 had not noticed stays one.
  const draft: OldDraft = new Draft({ ...row, controls: row.applied, state: state ?? {} }, now, actor);
  let index: RowIndex | undefined;
  for (const step of STEPS) {
    try {
      step(draft, context);
    } catch {
      // The field that it tripped over stays as it is, and the check for damage finds it.
    }
  }
  try {
    if (state && !damageOf({ ...row, state: draft.state })) index = indexRow(draft);
  } catch {
    // Values of the right types can still make no sense together.
  }
  return {
    state: state && draft.state,
    index: index ?? indexDamaged(row, draft.state),
    entries: draft.entries,
    isDamaged: !index,
    heldUntil: index && heldUntil(draft.state, context),
  };
}

const STEPS: ((draft: OldDraft, context: RowContext) => void)[] = [
  convertSpellings,
  convertWork,
  convertLateSuccesses,
  closeEndedShards,
  markChosenShards,
  holdCutOffLeases,
  ...EARLIEST_RELEASE_STEPS,
  keepRuleForLoss,
  convertOneTimeTask,
  convertFeed,
  convertNotes,
];

function indexDamaged({ applied }: Pick<TaskRow, 'applied'>, { stored }: TaskState): RowIndex {
  const status = applied.paused ? STATUS_FLAGS.paused : 0;
  return { ...UNSETTLED, kind: stored ? 'stored' : 'declared', status, problemAt: 0 };
}

function convertSpellings({ state }: OldDraft): void {
  const { spellings, declaration, override } = state;
  const spell = (
    schedule: ResolvedSchedule | undefined,
    spelling?: Spelling,
  ): ResolvedSchedule | undefined =>
    schedule && 'cron' in schedule && spelling?.stored === describeSchedule(schedule)
      ? spelled(schedule, spelling)
      : schedule;
  if (!spellings) return;
  state.spellings = undefined;
  if (declaration)
    state.declaration = { ...declaration, schedule: spell(declaration.schedule, spellings.declared) };
  state.override = spell(override, spellings.override);
}

function convertWork({ state }: OldDraft, { workIds }: RowContext): void {
  const { holder, trigger, retries, lastRun, sharded, stored, lateSuccess, doneWork } = state;
  const convert = <T extends WorkIdentity & Pick<Work, 'retryOf'>>(work: T): T => {
    const cause = work.origin === 'follow' && { causedBy: work.triggerId, triggerId: undefined };
    return { ...work, ...cause, workId: findWorkId(work, workIds) };
  };
  if (lastRun) state.lastRun = convertRecord(lastRun, { workIds, shardCounts: new Map() });
  if (holder) {
    const { trueOrigin: origin = holder.origin, ...rest } = holder;
    const handler = holder.handler ?? (origin === 'call' ? undefined : stored?.handler);
    state.holder = convert({ ...rest, origin, handler });
    if (state.holder.workId) workIds.set(holder.runId, state.holder.workId);
  }
  if (sharded) {
    const running = sharded.running.map((shard) => ({ ...convert(shard), workId: undefined }));
    state.sharded = { ...sharded, running };
  }
  // Format 1 dropped the retry of a superseded run only at the row's next change.
  const kept = retries?.filter(({ retryOf }) => !retryOf || retryOf !== stored?.retiredRunId);
  state.retries = kept?.length ? kept.map(convert) : undefined;
  if (trigger?.chosen) {
    const { since = trigger.notBefore, ...chosen } = trigger.chosen;
    state.trigger = { ...trigger, notBefore: since, chosen };
  }
  state.lateSuccess = lateSuccess && convert(lateSuccess);
  state.doneWork = doneWork && { ...doneWork, works: doneWork.works.map(convert) };
}

/** An attempt at work that has succeeded meanwhile may still be running, and must not be retried. */
function convertLateSuccesses({ state }: OldDraft): void {
  const { holder, lateSuccess, doneWork } = state;
  const done: (Partial<Work> | undefined)[] = [
    lateSuccess,
    ...(doneWork?.claimId === holder?.claimId ? (doneWork?.works ?? []) : []),
  ];
  const fields = ['origin', 'scheduledAt', 'triggerId', 'causedBy'] as const;
  if (holder && done.some((work) => work && fields.every((field) => work[field] === holder[field])))
    noteMadeGood(state, workIdOf(holder));
  state.lateSuccess = state.doneWork = undefined;
}

/** A release that knew no shards may have ended a sharded run at its timeout, and left them open. */
function closeEndedShards({ state, row, entries }: OldDraft, { now, keepMs }: RowContext): void {
  const { sharded, lastRun } = state;
  if (!sharded || shardedOf(state)) return;
  const { fresh, retries, running, succeeded } = sharded;
  entries.push(...running.map((shard) => recordEntry(reapedRecord(row.key, shard), now + keepMs)));
  const open = [...running.map(({ shard }) => shard!.index), ...retries.map(({ index }) => index), ...fresh];
  const timedOut = open
    .filter((index) => !succeeded.includes(index))
    .map((index) => ({ index, status: 'timed-out' as const }));
  const closed = {
    ...sharded,
    fresh: [],
    retries: [],
    running: [],
    failed: [...sharded.failed, ...timedOut],
  };
  state.sharded = lastRun?.id === sharded.runId ? closed : undefined;
}

/** The success of only some shards must start no follower. */
function markChosenShards({ state }: OldDraft): void {
  const sharded = shardedOf(state);
  if (!sharded) return;
  const { count, fresh, retries, running, succeeded, failed } = sharded;
  const others = [...retries, ...failed, ...running.map(({ shard }) => shard!)].map(({ index }) => index);
  const indexes = [...new Set([...fresh, ...succeeded, ...others])].sort((a, b) => a - b);
  if (indexes.length < count)
    state.sharded = {
      ...sharded,
      toDo: { count, indexes, startedAt: state.holder!.startedAt, isPartial: true },
    };
}

/** A holder that was cut off alive cannot release its key, and its job may go on until its timeout. */
function holdCutOffLeases({ state }: OldDraft, { cutOffAt }: RowContext): void {
  if (!leasesOf(state).some(({ leaseUntil }) => leaseUntil > cutOffAt)) return;
  const hold = (lease: Holder): Holder =>
    lease.leaseUntil > cutOffAt && lease.leaseUntil < lease.timeoutAt
      ? { ...lease, leaseUntil: lease.timeoutAt, lostAt: lease.timeoutAt }
      : lease;
  const sharded = shardedOf(state);
  if (sharded) state.sharded = { ...sharded, running: sharded.running.map(hold) };
  else state.holder = hold(state.holder!);
}

function heldUntil(state: TaskState, { cutOffAt, now }: RowContext): number | undefined {
  const leases = shardedOf(state)?.running ?? leasesOf(state);
  return leases.find(({ leaseUntil }) => leaseUntil > Math.max(cutOffAt, now))?.timeoutAt;
}

/**
 * A lost one-time task is now rerun by default. But a run that an older release has started may well finish its work
 * with no way to say so, and its handler could not yet opt out. The next claim brings the handler's own rule.
 */
function keepRuleForLoss({ state }: OldDraft): void {
  if (state.holder && state.declaration && state.stored?.at !== undefined)
    state.declaration = { ...state.declaration, whenLost: 'fail' };
}

/** Format 1 noted only that `at` was claimed. Its attempts, or else its last run, tell the rest. */
function convertOneTimeTask(draft: OldDraft): void {
  const { state } = draft;
  const { stored, holder, retries = [], lastRun, lastSuccessAt = -Infinity } = state;
  if (!stored?.claimed) return;
  const open = [holder, ...retries].find((attempt) => attempt?.origin === 'tick');
  const last = lastRun?.origin === 'tick' ? lastRun : undefined;
  const workId = (open ?? last) ? workIdOf((open ?? last)!) : `at-${stored.at}`;
  // A trigger that succeeded after a failure has done the task's work.
  const hasSucceeded = open
    ? state.madeGood?.includes(workId)
    : last
      ? last.status === 'succeeded'
      : lastSuccessAt >= stored.at!;
  state.stored = { ...stored, workId, outcome: hasSucceeded ? 'succeeded' : undefined };
  settleOutcome(draft);
  if (state.stored.outcome === 'failed') state.forgetAt = undefined;
}

function convertFeed({ state, row, entries }: OldDraft, { now, keepMs }: RowContext): void {
  const { feed, following } = state;
  if (feed) {
    const { successes = [], successAt: _, ...rest } = feed;
    const first = feed.last + 1 - successes.length;
    // A follower that has yet to take one gets the whole of `keepMs` for that.
    for (const [position, success] of successes.entries()) {
      const entry = successEntry(row.key, { ...success, number: first + position }, keepMs);
      entries.push({ ...entry, expiresAt: now + keepMs });
    }
    state.feed = {
      ...rest,
      lastAt: successes.length > 0 ? Math.max(...successes.map(({ at }) => at)) : undefined,
    };
  }
  if (following?.due) {
    const first = following.cursor + 1 - following.due.length;
    state.following = {
      ...following,
      due: following.due.map((it, position) => ({ ...it, number: first + position })),
    };
  }
}

function convertNotes({ state }: OldDraft): void {
  const { failures, pause, hosts, lastSuccessAt } = state;
  state.failures = undefined;
  if (failures && failures.successAt === lastSuccessAt) state.failuresInARow = failures.count;
  if (pause) state.pause = { by: pause.by, reason: pause.reason };
  state.hosts = hosts?.map(({ bootId, since, digest }) => ({ bootId, since, digest }));
}
