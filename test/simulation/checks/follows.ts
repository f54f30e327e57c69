// What became of each success of a follower's upstream. That none is used twice is for `once-per-tick` to say.
import type { Tenure } from '../world/ledger.js';
import { SLACK_MS } from '../world/plan.js';
import { type Check, chosenFor, type Evidence, isWhole, same, shardsOf } from './evidence.js';

const tickOf = ({ holder }: Tenure) => holder.scheduledAt ?? holder.startedAt;

function successesFor({ key, ledger }: Evidence) {
  const upstream = ledger.of(ledger.plan.upstreams[key]);
  const isPartial = (whole: Tenure) =>
    chosenFor(upstream, whole)?.length < shardsOf(upstream, whole)[0].holder.shard.count;
  // Chosen shards count only if they complete an earlier run.
  return upstream.tenures.filter(
    (each) => each.succeededAt < Infinity && !(isWhole(each) && isPartial(each) && !each.holder.shardsToDo),
  );
}

export const followChecks: Record<string, Check> = {
  *'every-success-accounted'(evidence) {
    const { key, seen, records, row, ledger } = evidence;
    const { upstreams, calmAt, endAt } = ledger.plan;
    if (!upstreams[key]) return;
    const since = seen.writes.find((write) => write.isFollowing)?.at ?? Infinity;
    if (since > calmAt) yield 'it never began to follow';
    // Those that were due when it was paused wait for the resume.
    const waiting = (row?.controls.paused && row.state.following?.due) || [];
    const unused = successesFor(evidence).filter(
      ({ holder: { runId } }) =>
        !waiting.some((success) => success.runId === runId) &&
        !seen.tenures.some(({ holder }) => holder.origin === 'follow' && holder.triggerId === runId),
    );
    // A new follower starts from now, and the last successes come too late.
    const owed = unused.filter(({ to, succeededAt }) => to > since && succeededAt < endAt - SLACK_MS);
    const gaps = records.filter(({ status }) => status === 'skipped');
    for (const success of owed) {
      if (!gaps.some((gap) => gap.scheduledAt <= tickOf(success) && tickOf(success) <= gap.until))
        yield `the success of ${success.holder.runId} was not used, and is in no gap`;
    }
    const counted = gaps.reduce((sum, gap) => sum + gap.count, 0);
    if (counted < owed.length || counted > unused.length)
      yield `the gaps count ${counted} successes, and ${owed.length} to ${unused.length} were not used`;
  },

  *'follower-gets-result'(evidence) {
    for (const { id, causedBy, input, scheduledAt, from } of evidence.seen.jobs.filter(
      (job) => job.causedBy,
    )) {
      const cause = successesFor(evidence).find(({ holder }) => holder.runId === causedBy);
      if (!(cause?.succeededAt < from)) yield `${id} ran for ${causedBy}, which had not succeeded`;
      else if (!same(input, isWhole(cause) ? undefined : { of: causedBy }) || scheduledAt !== tickOf(cause))
        yield `${id} did not get the result and the tick of ${causedBy}`;
    }
  },
};
