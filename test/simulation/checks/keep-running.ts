// A task with `keepRunning` has no ticks and no retries. These checks take the place of theirs.
import { type KeyLedger, overlaps, type Tenure } from '../world/ledger.js';
import { SLACK_MS } from '../world/plan.js';
import { alertChecks } from './alerts.js';
import { type Check, type Evidence, isUnaware, settingsDuring } from './evidence.js';
import { holderChecks } from './holders.js';

const STEADY_MS = 60_000;

const keptOf = ({ tenures }: KeyLedger) => tenures.filter(({ holder }) => holder.origin === 'keep-running');

/** The first record of its end, on which the restart was decided. */
const endOf = ({ records }: KeyLedger, { holder }: Tenure) =>
  records.find(({ id, status }) => id === holder.runId && status !== 'running');

/** Each run that has ended, with the attempt that followed it. */
function restartsOf({ seen, row }: Pick<Evidence, 'seen' | 'row'>) {
  const kept = keptOf(seen);
  return kept
    .map((tenure, index) => ({
      tenure,
      end: endOf(seen, tenure),
      next: kept[index + 1],
      nextAttempt: (kept[index + 1]?.holder ?? row?.state.restart)?.attempt,
    }))
    .filter(({ end }) => end);
}

const failedQuickly = ({
  tenure: { job, cancelledAt, from, to },
  end,
}: ReturnType<typeof restartsOf>[number]) =>
  job?.threw &&
  end.status === 'failed' &&
  cancelledAt === Infinity &&
  !end.cancelRequested &&
  to - from < STEADY_MS - SLACK_MS;

export const keepRunningChecks: Record<string, Check> = {
  ...holderChecks,
  'failure-is-heard': alertChecks['failure-is-heard'],
  'alert-is-not-repeated': alertChecks['alert-is-not-repeated'],

  /** However busy the instances are. */
  *'starts-again'({ key, seen, ledger }) {
    const { leaseMs, pollMs, endAt } = ledger.plan;
    for (const [index, tenure] of seen.tenures.entries()) {
      const { to } = tenure;
      // No release backs off for more than half a lease.
      const dueAt = to + (endOf(seen, tenure)?.status === 'cancelled' ? 0 : leaseMs / 2) + pollMs + SLACK_MS;
      const isWanted = settingsDuring(seen, to, dueAt).every(
        ({ paused, declaration }) => declaration && !paused,
      );
      const canStart = ledger.lives.some(
        (life) =>
          life.keys.includes(key) && life.declaredAt < to && Math.min(life.stoppingAt, life.diedAt) > dueAt,
      );
      if (
        !(seen.tenures[index + 1]?.from <= dueAt) &&
        dueAt < endAt &&
        isWanted &&
        canStart &&
        ledger.isQuiet(to - pollMs, dueAt, key)
      )
        yield `nothing had started by ${ledger.time(dueAt)}, after ${tenure.holder.runId}`;
    }
  },

  *'backs-off'(evidence) {
    const { seen, ledger } = evidence;
    for (const { tenure, next, nextAttempt, end } of restartsOf(evidence).filter(failedQuickly)) {
      const { attempt, runId } = tenure.holder;
      if (nextAttempt !== attempt + 1) yield `the quick failure of ${runId} was not counted`;
      if (!next || seen.retries.some((call) => overlaps(call, tenure.from, next.from))) continue;
      if (settingsDuring(seen, tenure.from, next.from).some(({ paused }) => paused)) continue;
      if (seen.commands.some((command) => overlaps(command, tenure.from, next.from))) continue;
      const leastMs = Math.min(100 * 2 ** (attempt - 1), ledger.plan.leaseMs / 4);
      if (next.startedAt < Math.min(tenure.job.to, end.finishedAt) + leastMs - 1)
        yield `${runId} was followed within ${leastMs} ms`;
    }
  },

  *'hands-over'({ key, seen, ledger }) {
    const { pollMs } = ledger.plan;
    for (const { job, holder, from } of keptOf(seen).filter((each) => each.job)) {
      if (
        isUnaware(job, Math.max(job.from, job.life.stoppingAt) + 1) &&
        ledger.isQuiet(job.life.stoppingAt, job.life.stoppingAt + 1)
      )
        yield `${holder.runId} was not told as its instance began to shut down`;
      const pausedAt = seen.writes.find(({ paused, at }) => paused && at >= from)?.at ?? Infinity;
      const toldBy = pausedAt + pollMs + SLACK_MS;
      if (isUnaware(job, toldBy) && ledger.isQuiet(pausedAt - pollMs, toldBy, key))
        yield `${holder.runId} was not told of a pause`;
    }
  },

  *'hand-over-is-no-failure'(evidence) {
    for (const { tenure, end, nextAttempt } of restartsOf(evidence)) {
      const { runId, attempt } = tenure.holder;
      if (end.status === 'interrupted' || (end.status === 'cancelled' && nextAttempt > attempt))
        yield `the hand-over of ${runId} counted as a failure`;
    }
  },

  *'fifth-failure-alerts'(evidence) {
    const fifths = restartsOf(evidence).filter(
      ({ tenure, nextAttempt }) => tenure.holder.attempt === 5 && nextAttempt === 6,
    );
    const due = fifths.map(({ tenure }) => tenure.holder.runId).join();
    const stored = evidence.seen
      .stays('failure')
      .map(({ entry }) => entry.value.record.id)
      .join();
    if (due !== stored) yield `onFailure is to hear of [${due}], and hears of [${stored}]`;
  },

  *'failing-is-reported'({ key, seen, ledger }) {
    for (const { from, to, problems } of ledger.probes) {
      const isReported = problems.some((problem) => problem.key === key && problem.code === 'KEEPS_FAILING');
      const hasFailed = seen.stays('failure').some((stay) => stay.from <= to);
      if (
        isReported &&
        !hasFailed &&
        ledger.isQuiet(from - ledger.plan.leaseMs, to) &&
        !keptOf(seen).some(({ holder, from: at }) => holder.attempt >= 5 && at <= to)
      )
        yield `health() called it failing at ${ledger.time(to)}, before a fifth run`;
      const kept = keptOf(seen);
      const index = kept.findLastIndex((each) => each.from < from);
      const [last, next] = [kept[index], kept.find((each) => each.from > to)];
      const between = kept.filter((each) => each.from >= from && each.from <= to);
      const isFailing =
        [last, ...between, next].every((each) => each?.holder.attempt > 5) && to - last.from < STEADY_MS / 2;
      const isJudged =
        !problems.some(({ code }) => code === 'STORE_UNAVAILABLE') &&
        !settingsDuring(seen, from, to).some(({ paused }) => paused);
      if (isFailing && isJudged && !isReported)
        yield `health() did not call it failing at ${ledger.time(to)}`;
    }
  },
};

export function countRestarts(keys: KeyLedger[]) {
  const kept = keys.flatMap(keptOf);
  const toldOf = (code: string) => kept.filter(({ job }) => job?.toldWhy === code).length;
  return {
    restarts: kept.length,
    handOversAtAShutdown: toldOf('SHUTTING_DOWN'),
    handOversAtAPause: toldOf('PAUSED'),
    restartsAfterAQuickFailure: kept.filter(({ holder }) => holder.attempt > 1).length,
    fifthFailures: keys.flatMap((seen) => seen.stays('failure')).length,
  };
}
