// Work is one tick, trigger, followed success or one-time task. This sorts a key's claims into the attempts at each.
import type { KeyLedger, RowEntry, Tenure } from '../world/ledger.js';
import { isWhole, settingsDuring, shardsOf } from './evidence.js';

export const MAX_LOSSES = 5;

/** The claims that this one follows as a retry or a rerun, the latest first. Also for the ledger of one shard. */
export function attemptsBefore(seen: KeyLedger, { holder }: Tenure): Tenure[] {
  const before = holder.retryOf && seen.tenures.find((each) => each.holder.runId === holder.retryOf);
  return before ? [before, ...attemptsBefore(seen, before)] : [];
}

/** Only for a trigger does this go by what the row says, and `trigger-joins-failed-work` checks that. */
function workOf(seen: KeyLedger, tenure: Tenure) {
  const { holder } = attemptsBefore(seen, tenure).at(-1) ?? tenure;
  return holder.workId ?? holder.runId;
}

/** Each piece of work, as its claims in order. */
export function worksOf(seen: KeyLedger) {
  const works = new Map<string, Tenure[]>();
  for (const tenure of seen.tenures) {
    const id = workOf(seen, tenure);
    works.set(id, [...(works.get(id) ?? []), tenure]);
  }
  return [...works.values()];
}

export function attemptsAtWork(seen: KeyLedger, tenure: Tenure) {
  return worksOf(seen).find((attempts) => attempts.includes(tenure));
}

/** Whether a call of `retry` that was still open at `since` can have brought the claim about. */
export function wasRetriedByHand(seen: KeyLedger, { holder, from }: Tenure, since = -Infinity) {
  return Boolean(
    holder.asked &&
    holder.retryOf &&
    seen.retries.some((call) => call.answer !== false && call.from <= from && call.to >= since),
  );
}

/** Whether the claim's lease ran out under it, or its instance was shutting down. */
export function mayBeCutOff({ holder, stored, to, life, job }: Tenure) {
  return holder.leaseUntil <= stored.to || life.stoppingAt <= to || job?.toldWhy === 'LOCK_LOST';
}

/** Whether these settings start work again by itself when it is cut off. */
export function reruns({ declaration, definition }: RowEntry, hasCheckpoint: boolean) {
  return (
    (declaration?.whenLost ?? (definition?.at !== undefined || hasCheckpoint ? 'rerun' : 'fail')) === 'rerun'
  );
}

/** The claims of the same work and, for a shard, of the same index. */
export function attemptsAtPart(seen: KeyLedger, tenure: Tenure) {
  const { shard } = tenure.holder;
  if (!shard) return attemptsAtWork(seen, tenure);
  const whole = seen.tenures.find(({ holder }) => holder.token === shard.token);
  return attemptsAtWork(seen, whole)
    .flatMap((each) => shardsOf(seen, each))
    .filter(({ holder }) => holder.shard.index === shard.index);
}

/** The checkpoints that these had stored by then, in the order of their calls. */
export function savesBefore(seen: KeyLedger, tenure: Tenure, at: number) {
  if (!seen.allJobs.some(({ saves }) => saves.length > 0) || tenure.holder.origin === 'call') return [];
  const saves = attemptsAtPart(seen, tenure).flatMap(
    ({ job }) => job?.saves.map((save) => ({ ...save, job })) ?? [],
  );
  return saves.filter(({ storedAt }) => storedAt <= at);
}

/** Whether the row had a retry at some time from `from` to `to`, which may have been of work with a checkpoint. */
export function mayWaitToGoOn(seen: KeyLedger, from: number, to: number) {
  const hasAny = seen.allJobs.some(({ saves }) => saves.some(({ storedAt }) => storedAt <= to));
  // A retry can be queued and claimed in one commit.
  const isRetried = seen.tenures.some((each) => each.holder.retryOf && from <= each.from && each.from <= to);
  return hasAny && (isRetried || settingsDuring(seen, from, to).some(({ hasRetry }) => hasRetry));
}

const hasSaved = ({ job }: Tenure) => job?.saves.some(({ storedAt }) => storedAt < Infinity);

/** How the history said at that time that the claim had ended. */
export function endingOf({ records }: KeyLedger, { holder }: Tenure, at = Infinity) {
  const record = records.findLast((each) => each.id === holder.runId && each.at <= at);
  return record?.error?.message.includes('never started') ? 'given back' : record?.status;
}

/**
 * How many attempts in a row had been lost when this one was claimed. A shutdown neither counts nor ends the row.
 *
 * @param own The ledger of the claim's shard, if it is a shard's.
 */
export function lossesBefore(seen: KeyLedger, tenure: Tenure, own = seen): number {
  const [before] = attemptsBefore(own, tenure);
  if (before?.holder.attempt !== tenure.holder.attempt || wasRetriedByHand(seen, tenure)) return 0;
  return (
    (hasSaved(before) ? 0 : lossesBefore(seen, before, own)) +
    (endingOf(seen, before, tenure.from) === 'lost' ? 1 : 0)
  );
}

export function isLastLoss(seen: KeyLedger, tenure: Tenure, own = seen) {
  return (
    !hasSaved(tenure) &&
    endingOf(seen, tenure, tenure.to) === 'lost' &&
    lossesBefore(seen, tenure, own) === MAX_LOSSES - 1
  );
}

/** Whether the run booked its own one-time task's next `at`, with the same handler, while it held the key. */
export function hasRebooked({ schedulings }: KeyLedger, { job, found, to }: Tenure) {
  return schedulings.some(
    ({ by, definition, from, answer }) =>
      by &&
      by === job &&
      from < to &&
      answer !== 'superseded' &&
      definition.at !== undefined &&
      definition.handler === job.handler &&
      (!found || found.definition.at !== undefined),
  );
}

/**
 * The shards that a trigger asked for, if the whole is its run. A later run at the same work inherits only its input.
 */
export function chosenFor({ tenures, triggers }: KeyLedger, whole: Tenure) {
  const { input } = whole.holder;
  if (input === undefined || tenures.find(({ holder }) => holder.input === input) !== whole) return undefined;
  return triggers.find((call) => JSON.stringify(call.input) === input)?.shards;
}

/** Until then, a success of one of its shards counts for the whole. */
export function nextClaimAt({ tenures }: KeyLedger, whole: Tenure) {
  return tenures[tenures.indexOf(whole) + 1]?.from ?? Infinity;
}

export function allShards(count = 0) {
  return Array.from({ length: count }, (_, index) => index);
}

/** For each whole at one piece of work: the shards that it has to run, and what it leaves of the work. */
export function shardProgress(seen: KeyLedger, attempts: Tenure[]) {
  let [left, isPartial] = [[] as number[], false];
  return attempts.filter(isWhole).map((whole, position) => {
    const chosen = chosenFor(seen, whole);
    const isRetry = whole.holder.retryOf !== undefined;
    const indexes = chosen ?? (isRetry ? left : allShards(whole.shardCount));
    const done = shardsOf(seen, whole)
      .filter(({ succeededAt }) => succeededAt < Infinity && succeededAt <= nextClaimAt(seen, whole))
      .map(({ holder }) => holder.shard.index);
    if (position === 0 || !(chosen || isRetry)) [left, isPartial] = [[], indexes.length < whole.shardCount];
    left = [...new Set([...left, ...indexes])].filter((index) => !done.includes(index));
    return { whole, indexes, isDone: left.length === 0, isPartial };
  });
}

/** When a success of the work was first stored. */
export function doneAt(seen: KeyLedger, attempts: Tenure[]) {
  const wholes = shardProgress(seen, attempts).flatMap(({ whole, isDone }) => (isDone ? whole : []));
  const successes = [...wholes, ...attempts.filter((each) => !isWhole(each))];
  return Math.min(...successes.map(({ succeededAt }) => succeededAt));
}

/** The runs that a follower has to use: the first success of each work. Chosen shards must complete a run of all. */
export function successesOf(seen: KeyLedger) {
  const successes = seen.records.filter(({ status }) => status === 'succeeded');
  return worksOf(seen).flatMap((attempts) => {
    const wholes = shardProgress(seen, attempts).flatMap(({ whole, isDone, isPartial }) =>
      isDone && !isPartial ? whole : [],
    );
    const runs = [...wholes, ...attempts.filter((each) => !isWhole(each))];
    const first = successes.find(({ id }) => runs.some(({ holder }) => holder.runId === id));
    return runs.filter(({ holder }) => holder.runId === first?.id);
  });
}
