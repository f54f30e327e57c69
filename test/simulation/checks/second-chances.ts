// Whether work that did not succeed is tried again exactly when it should be.
import { type KeyLedger, overlaps, type Tenure } from '../world/ledger.js';
import { type Check, type Evidence, isUnaware, isWhole, settingsDuring, wasWiped } from './evidence.js';
import {
  attemptsAtWork,
  attemptsBefore,
  doneAt,
  endingOf,
  isLastLoss,
  lossesBefore,
  MAX_LOSSES,
  reruns,
  savesBefore,
  wasRetriedByHand,
  worksOf,
} from './work.js';

const SUSPECT_LOSSES = 2;

export const nextAfter = ({ tenures }: KeyLedger, { holder }: Tenure) =>
  tenures.find((each) => each.holder.retryOf === holder.runId);

/** Whether somebody may have withdrawn what was waiting, by a cancel or a new schedule, or a repair threw it away. */
export function mayBeWithdrawn(seen: KeyLedger, from: number, to = Infinity) {
  return (
    seen.cancels.some((call) => overlaps(call, from, to)) ||
    seen.writes.some(({ at, dropsWork }) => dropsWork && from <= at && at <= to) ||
    wasWiped(seen, from, to)
  );
}

/** Whether the history has only ever called it lost or interrupted, and the settings since then all ask for a rerun. */
function isOwedRerun(seen: KeyLedger, tenure: Tenure) {
  const { holder, from, to } = tenure;
  const versions = seen.records.filter(({ id, status }) => id === holder.runId && status !== 'running');
  const isCutOff = versions.length > 0 && versions.every(({ status }) => /lost|interrupted/.test(status));
  // A late release can replace the record of a timeout within the commit that reaps it.
  const hasTimedOut = holder.timeoutAt <= to && holder.leaseUntil >= holder.timeoutAt && !holder.lostAt;
  return (
    isCutOff &&
    !hasTimedOut &&
    !isWhole(tenure) &&
    holder.origin !== 'call' &&
    settingsDuring(seen, from, to).every((write) =>
      reruns(write, savesBefore(seen, tenure, to).length > 0),
    ) &&
    !mayBeWithdrawn(seen, from) &&
    doneAt(seen, attemptsAtWork(seen, tenure)) === Infinity
  );
}

/** The attempts at the key's one-time task, as it was last scheduled before `until`. */
function oneTimeWork(seen: KeyLedger, until: number) {
  const writes = seen.writes.filter(({ at }) => at <= until);
  const at = writes.at(-1)?.definition?.at;
  const since = writes.findLast(({ dropsWork }) => dropsWork)?.at;
  const first = seen.tenures.findLast(
    ({ holder, from, found }) =>
      (from > since || (from === since && found?.at === since)) &&
      from <= until &&
      holder.origin === 'tick' &&
      holder.scheduledAt === at &&
      !holder.retryOf,
  );
  return first && attemptsAtWork(seen, first);
}

/** Whether the work had failed at least once before the call began, and had not succeeded when it was answered. */
function hadFailed({ seen }: Evidence, attempts: Tenure[], { from, to }: { from: number; to: number }) {
  return (
    attempts[0].to < from && attempts.every(({ succeededAt }) => succeededAt > to) && !wasWiped(seen, 0, to)
  );
}

export const secondChanceChecks: Record<string, Check> = {
  *'nothing-after-success'({ seen }) {
    for (const attempts of worksOf(seen)) {
      const at = doneAt(seen, attempts);
      for (const { holder } of attempts.filter(({ from }) => from > at))
        yield `${holder.runId} was claimed although a success of its work was stored`;
    }
  },

  *'cut-off-work-is-rerun'({ seen, row, ledger }) {
    if (row?.controls.paused) return;
    for (const tenure of seen.tenures.filter(({ to }) => to < ledger.plan.calmAt)) {
      if (nextAfter(seen, tenure) || !isOwedRerun(seen, tenure) || isLastLoss(seen, tenure)) continue;
      // Unless every tick is to run, a newer one takes the place of a rerun.
      const keepsItsPlace =
        tenure.holder.origin === 'trigger' ||
        savesBefore(seen, tenure, tenure.to).length > 0 ||
        settingsDuring(seen, tenure.from, Infinity).every(
          ({ declaration }) => (declaration?.catchUp ?? 'all') === 'all',
        );
      const hasOtherAttempt = attemptsAtWork(seen, tenure).some(({ from }) => from >= tenure.to);
      if (keepsItsPlace && !hasOtherAttempt) yield `${tenure.holder.runId} was cut off, and never rerun`;
    }
  },

  *'reruns-end'({ seen }) {
    for (const own of [seen, ...seen.shards.filter(Boolean)]) {
      for (const tenure of own.tenures) {
        if (lossesBefore(seen, tenure, own) >= MAX_LOSSES)
          yield `${tenure.holder.runId} was claimed after ${MAX_LOSSES} losses in a row`;
      }
    }
  },

  *'suspects-run-alone'({ seen, ledger }) {
    const suspectsOf = (of: KeyLedger) =>
      of.tenures.filter((each) => each.job && lossesBefore(of, each) >= SUSPECT_LOSSES).map(({ job }) => job);
    for (const job of suspectsOf(seen)) {
      const other = [...ledger.keys.values()]
        .flatMap(suspectsOf)
        .find((each) => each !== job && each.life === job.life && isUnaware(each, job.from));
      if (other) yield `${job.id} started beside ${other.id}, and both had been lost twice`;
    }
  },

  /** That none outlives `unschedule` is for `no-retry-of-old-schedule` to say. */
  *'cancelled-stays-cancelled'({ seen, ledger }) {
    for (const call of seen.cancels.filter(({ answer }) => answer)) {
      for (const tenure of seen.tenures.filter(({ from }) => from > call.to)) {
        const [before] = attemptsBefore(seen, tenure);
        if (before?.from < call.from && !wasRetriedByHand(seen, tenure, call.from))
          yield `${tenure.holder.runId} repeated ${before.holder.runId} after the cancel of ${ledger.time(call.to)}`;
      }
    }
  },

  *'retry-errors-obeyed'({ seen }) {
    for (const own of [seen, ...seen.shards.filter(Boolean)]) {
      for (const tenure of own.tenures.filter(({ job }) => job?.advice !== undefined)) {
        const { job, to } = tenure;
        const next = nextAfter(own, tenure);
        if (!next || wasRetriedByHand(seen, next)) continue;
        // The advice of a run that has outlived its lease can come after the next attempt was queued.
        if (job.advice === 'never' && endingOf(seen, tenure, next.from - 0.001) === 'failed')
          yield `${job.id} threw a NonRetryableError, and was tried again`;
        const isInTime = to < tenure.holder.leaseUntil && endingOf(seen, tenure, to) === 'failed';
        if (job.advice !== 'never' && isInTime && next.from < Math.floor(job.to) + job.advice)
          yield `${job.id} asked for ${job.advice} ms, and was tried again sooner`;
      }
    }
  },

  *'retry-obeyed'(evidence) {
    const { seen, ledger } = evidence;
    for (const call of seen.retries.filter(({ answer }) => answer !== undefined)) {
      const { from, to, runId, answer } = call;
      const what = `the retry of ${ledger.time(to)}`;
      const named = seen.tenures.find(({ holder }) => holder.runId === runId);
      const attempts = runId ? named && attemptsAtWork(seen, named) : oneTimeWork(seen, from);
      if (!answer && attempts && hadFailed(evidence, attempts, call) && !mayBeWithdrawn(seen, from, to)) {
        // Without a run id, it is about the latest failed work, which may be another that is running.
        if (!(runId ? attempts : seen.tenures).some((each) => overlaps(each, from, to)))
          yield `${what} was refused, although ${attempts[0].holder.runId} had failed`;
      }
      if (!answer || mayBeWithdrawn(seen, from)) continue;
      const candidates = named
        ? [attempts]
        : worksOf(seen).filter((each) => each.length > 1 || each[0].to < each[0].succeededAt);
      const wasServed = (work: Tenure[]) =>
        work.some((each) => each.from >= from && each.holder.asked) ||
        (doneAt(seen, work) >= from && doneAt(seen, work) < Infinity);
      if (!candidates.some(wasServed)) yield `${what} was accepted, and nothing ran`;
    }
  },

  *'trigger-joins-failed-work'(evidence) {
    const { seen } = evidence;
    for (const call of seen.triggers) {
      const tenure = seen.tenures.find(({ holder }) => holder.runId === call.runId);
      if (!tenure) continue;
      const { input, scheduledAt, shards, from, to, runId } = call;
      const { workId } = tenure.holder;
      const joined = seen.tenures.find(({ holder }) => holder.runId === workId);
      const isOneTime = scheduledAt === undefined && !shards && seen.schedulings.length > 0;
      if (
        joined &&
        ((input !== undefined && !shards) || (!isOneTime && joined.holder.scheduledAt !== scheduledAt))
      )
        yield `the trigger ${runId} joined ${workId}, which it had not asked for`;
      if (workId || (input !== undefined && !shards)) continue;
      const isAskedFor = ([first]: Tenure[]) =>
        first.holder.origin === 'tick' &&
        first.holder.scheduledAt === scheduledAt &&
        !seen.writes.some(({ at, dropsWork }) => dropsWork && first.from <= at && at <= to);
      const attempts = isOneTime ? oneTimeWork(seen, from) : worksOf(seen).find(isAskedFor);
      // Chosen shards join only a run that has as many as the task has now.
      if (!attempts || (shards && attempts.some(({ shardCount }) => shardCount !== tenure.shardCount)))
        continue;
      // The row keeps only the input of the latest failed work, and without it there is nothing to join.
      if (input === undefined && attempts.some(({ holder }) => holder.input !== undefined)) continue;
      if (hadFailed(evidence, attempts, call) && !mayBeWithdrawn(seen, from, to))
        yield `the trigger ${runId} ran as new work, although ${attempts[0].holder.runId} had failed`;
    }
  },

  /** That it has started is for `at-runs` to say. */
  *'one-time-task-ends'({ key, seen, row, ledger }) {
    const { from, to, tasks } = ledger.probes.findLast((probe) => probe.tasks) ?? {};
    const attempts = from >= ledger.plan.calmAt && oneTimeWork(seen, Infinity);
    if (
      !attempts ||
      attempts.some((each) => each.to >= from) ||
      doneAt(seen, attempts) < to !== doneAt(seen, attempts) < from
    )
      return;
    const { outcome, paused } = tasks.find((task) => task.key === key) ?? {};
    const hasSucceeded = doneAt(seen, attempts) < from;
    const isTrue = {
      succeeded: hasSucceeded,
      failed: !hasSucceeded,
      cancelled: !hasSucceeded && attempts.some(({ cancelledAt }) => cancelledAt < Infinity),
      open: paused && !hasSucceeded,
    }[outcome ?? 'open'];
    if (!isTrue)
      yield `the one-time task ended as ${outcome}, and ${hasSucceeded ? 'has' : 'has not'} succeeded`;
    if (outcome === 'failed' && row?.state.forgetAt !== undefined)
      yield 'it has failed, and will be forgotten';
    const unreported = attempts.find(
      ({ job, life }) =>
        job?.to < ledger.plan.healAt &&
        !job.threw &&
        job.toldAt > job.to &&
        life.stoppingAt > from &&
        life.diedAt > from,
    );
    if (unreported && !hasSucceeded)
      yield `${unreported.job.id} succeeded on a live instance, and that was never stored`;
  },
};
