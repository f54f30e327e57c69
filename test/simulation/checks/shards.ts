// How the shards of a run add up. Each shard also has to pass the checks of `holders.ts`, as if it were a key.
import type { KeyLedger, Tenure } from '../world/ledger.js';
import { type Check, type Evidence, isUnaware, isWhole, settingsDuring, shardsOf } from './evidence.js';
import { objectionToRepeat } from './ticks.js';
import { attemptsAtWork, isLastLoss, nextClaimAt, shardProgress } from './work.js';

function indexesOf(seen: KeyLedger, whole: Tenure) {
  return shardProgress(seen, attemptsAtWork(seen, whole)).find((each) => each.whole === whole).indexes;
}

function attemptsAt(seen: KeyLedger, whole: Tenure, index: number) {
  return shardsOf(seen, whole).filter(({ holder }) => holder.shard.index === index);
}

/** The last shutdown may leave one under way. */
function wholesOf({ seen, ledger }: Evidence) {
  return seen.tenures.filter(
    (each) => isWhole(each) && (each.to < Infinity || each.from < ledger.plan.endAt),
  );
}

export const shardChecks: Record<string, Check> = {
  *'ticks-never-overlap'({ seen }) {
    const jobs = seen.shards.length > 0 ? seen.allJobs : [];
    const runOf = ({ tenure, id }: (typeof jobs)[number]) => tenure?.holder.shard?.runId ?? id;
    for (const job of jobs) {
      const other = jobs.find(
        (each) => runOf(each) !== runOf(job) && each.from < job.from && isUnaware(each, job.from),
      );
      if (other) yield `${job.id} started while ${other.id}, of another run, had not been told to stop`;
    }
  },

  *'shard-runs-once'({ seen }) {
    for (const whole of seen.tenures.filter(isWhole)) {
      const indexes = indexesOf(seen, whole);
      for (const { holder, from, job } of shardsOf(seen, whole)) {
        const { index } = holder.shard;
        if (!indexes.includes(index)) yield `${holder.runId} is shard ${index}, which was not asked for`;
        const earlier = attemptsAt(seen, whole, index).filter((each) => each.holder.token < holder.token);
        const done = earlier.find(({ succeededAt }) => succeededAt < from);
        if (done) yield `${holder.runId} repeated ${done.holder.runId} although its success was stored`;
        const previous = earlier.findLast((each) => each.job)?.job;
        const objection = job && previous && objectionToRepeat(seen, previous, job);
        if (objection) yield `${job.id} repeated ${previous.id} ${objection}`;
      }
    }
  },

  *'no-shard-lost'(evidence) {
    const { seen, ledger } = evidence;
    const { calmAt, healAt, leaseMs } = ledger.plan;
    for (const whole of wholesOf(evidence)) {
      const { holder, from, to, cancelledAt } = whole;
      if (to === Infinity || (from < healAt && to > calmAt))
        yield `${holder.runId} did not end once the faults had stopped`;
      if (to === Infinity) continue;
      const retries = Math.min(
        ...settingsDuring(seen, from, to).map(({ declaration }) => declaration.retries),
      );
      for (const index of indexesOf(seen, whole)) {
        const name = `shard ${index} of ${holder.runId}`;
        const records = seen.records.filter(
          ({ shard }) => shard?.runId === holder.runId && shard.index === index,
        );
        if (records.length === 0) yield `${name} has no record`;
        if (cancelledAt <= to || holder.timeoutAt <= to) continue;
        const last = attemptsAt(seen, whole, index).at(-1);
        // No retry waits for as long as a lease.
        const isOwedRetry = last?.holder.attempt <= retries && to + leaseMs < holder.timeoutAt;
        const isFinal = last && (last.job?.advice === 'never' || isLastLoss(seen, last, seen.shard(index)));
        if (!last) yield `${name} was never claimed`;
        else if (
          isOwedRetry &&
          !isFinal &&
          !records.some(({ status }) => status === 'succeeded' || status === 'cancelled')
        )
          yield `${name} was not retried`;
      }
    }
  },

  *'whole-agrees-with-shards'(evidence) {
    const { seen, records } = evidence;
    for (const whole of wholesOf(evidence).filter(({ to }) => to < Infinity)) {
      const { runId } = whole.holder;
      const { status, shards = {} } = records.find(({ id }) => id === runId) ?? {};
      const indexes = indexesOf(seen, whole);
      const countDone = (isDone: (attempt: Tenure) => boolean) =>
        indexes.filter((index) => attemptsAt(seen, whole, index).some(isDone)).length;
      const least = countDone(({ succeededAt }) => succeededAt < nextClaimAt(seen, whole));
      const most = countDone(({ job }) => job?.to < Infinity && !job.threw);
      const { succeeded = 0, waiting, running } = shards;
      const total = Object.values(shards).reduce((sum, count) => sum + count, 0);
      if (total !== indexes.length || waiting || running || succeeded < least || succeeded > most)
        yield `${runId} counts ${JSON.stringify(shards)}, and ${least} to ${most} of ${indexes.length} succeeded`;
      const causes = [
        ...seen.records.filter(({ shard }) => shard?.runId === runId).map((record) => record.status),
        // A late release can replace the record of a shard's reaping within one commit.
        ...shardsOf(seen, whole)
          .filter(({ holder, to }) => holder.leaseUntil <= to)
          .map(({ holder }) => (holder.leaseUntil < holder.timeoutAt ? 'lost' : 'timed-out')),
        ...(whole.cancelledAt <= whole.to ? ['cancelled'] : []),
      ].filter((each) => each !== 'running' && each !== 'succeeded');
      const isTrue = succeeded === total ? status === 'succeeded' : causes.includes(status);
      if (!isTrue) yield `${runId} is ${status}, with the shards ${JSON.stringify(shards)}`;
    }
    for (const { holder } of seen.shardTenures)
      if (records.some(({ id }) => id === holder.runId))
        yield `the shard ${holder.runId} shows in the history`;
  },
};
