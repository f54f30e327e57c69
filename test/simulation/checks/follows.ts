// What became of each success of a follower's upstream. That none is used twice is for `once-per-tick` to say.
import type { Tenure } from '../world/ledger.js';
import { SLACK_MS } from '../world/plan.js';
import { type Check, type Evidence, isWhole, same, shardsOf } from './evidence.js';
import { allShards, successesOf, worksOf } from './work.js';

const tickOf = ({ holder }: Tenure) => holder.scheduledAt ?? holder.startedAt;

function successesFor({ key, ledger }: Evidence) {
  return successesOf(ledger.of(ledger.plan.upstreams[key]));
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

  *'follower-waits-for-all-shards'({ key, seen, ledger }) {
    if (!ledger.plan.upstreams[key]) return;
    const upstream = ledger.of(ledger.plan.upstreams[key]);
    for (const wholes of worksOf(upstream).filter((attempts) => attempts.every(isWhole))) {
      const causeOf = (id?: string) => wholes.find(({ holder }) => holder.runId === id);
      const starts = seen.tenures.filter(
        ({ holder }) => holder.origin === 'follow' && !holder.retryOf && causeOf(holder.triggerId),
      );
      if (starts.length > 1)
        yield `it started ${starts.length} times for the shards of ${wholes[0].holder.runId}`;
      const shards = wholes.flatMap((whole) => shardsOf(upstream, whole));
      for (const { holder, from, job } of starts) {
        for (const index of allShards(causeOf(holder.triggerId).shardCount)) {
          if (!shards.some((each) => each.holder.shard.index === index && each.succeededAt < from))
            yield `${holder.runId} started before shard ${index} had succeeded`;
          if (job?.shardsSeen?.includes(index) === false)
            yield `getShards showed ${holder.runId} no success of shard ${index}`;
        }
      }
    }
  },

  *'follower-gets-result'(evidence) {
    for (const { id, causedBy, input, scheduledAt, from } of evidence.seen.jobs.filter(
      (job) => job.causedBy,
    )) {
      const cause = successesFor(evidence).find(({ holder }) => holder.runId === causedBy);
      if (!(cause?.succeededAt < from))
        yield `${id} ran for ${causedBy}, which was not the first success of its work`;
      else if (!same(input, isWhole(cause) ? undefined : { of: causedBy }) || scheduledAt !== tickOf(cause))
        yield `${id} did not get the result and the tick of ${causedBy}`;
    }
  },
};
