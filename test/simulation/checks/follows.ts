// What became of each success of a follower's upstream. That none is used twice is for `once-per-tick` to say.
import type { KeyLedger, RowEntry, Tenure } from '../world/ledger.js';
import { SLACK_MS } from '../world/plan.js';
import { type Check, type Evidence, isWhole, shardsOf } from './evidence.js';
import { allShards, successesOf, worksOf } from './work.js';

/** How long a follower's instance waits before it deletes what was taken, on the slowest clock. */
const TRIM_DELAY_MS = 5500;

const tickOf = ({ holder }: Tenure) => holder.scheduledAt ?? holder.startedAt;

function successesFor({ key, ledger }: Evidence) {
  return successesOf(ledger.of(ledger.plan.upstreams[key]));
}

function isOwed(following: RowEntry['following'], number: number) {
  return following?.owed?.some(([first, last]) => first <= number && number <= last);
}

/** Whether the follower had yet to take the success with this number out of the feed. */
function isNeeded({ writes }: KeyLedger, number: number, at: number) {
  const following = writes.findLast((write) => write.at <= at)?.following;
  return following?.cursor < number || isOwed(following, number);
}

export const followChecks: Record<string, Check> = {
  *'feed-kept-until-taken'({ key, seen, ledger }) {
    const { upstreams, healAt, endAt, leaseMs, pollMs } = ledger.plan;
    const followers = Object.keys(upstreams).filter((each) => upstreams[each] === key);
    const neededBy = (number: number, at: number) =>
      followers.find((each) => isNeeded(ledger.of(each), number, at));
    // A trim that fails is made up for only after the next success.
    const lastTrimAt = endAt - 2 * pollMs - TRIM_DELAY_MS;
    const trimmedTo = seen
      .stays('success')
      .findLast(({ from }) => healAt + leaseMs < from && from < lastTrimAt);
    for (const { entry, to } of seen.stays('success')) {
      const { sequence, value } = entry;
      if (to < Infinity && neededBy(sequence, to))
        yield `the success of ${value.runId} was deleted before ${neededBy(sequence, to)} had it`;
      if (to === Infinity && sequence <= trimmedTo?.entry.sequence && !neededBy(sequence, lastTrimAt))
        yield `the success of ${value.runId} was still stored, long after every follower had it`;
    }
  },

  *'every-success-accounted'(evidence) {
    const { key, seen, records, row, ledger } = evidence;
    const { upstreams, calmAt, endAt } = ledger.plan;
    if (!upstreams[key]) return;
    const since = seen.writes.find((write) => write.following)?.at ?? Infinity;
    if (since > calmAt) yield 'it never began to follow';
    // Those that were due when it was paused wait for the resume.
    const { following } = row?.state ?? {};
    const inFeed = ledger
      .of(upstreams[key])
      .stays('success')
      .map(({ entry }) => entry.value);
    const waiting = row?.controls.paused
      ? [...(following?.due ?? []), ...inFeed.filter(({ number }) => isOwed(following, number))]
      : [];
    const unused = successesFor(evidence).filter(
      ({ holder: { runId } }) =>
        !waiting.some((success) => success.runId === runId) &&
        !seen.tenures.some(({ holder }) => holder.origin === 'follow' && holder.causedBy === runId),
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
        ({ holder }) => holder.origin === 'follow' && !holder.retryOf && causeOf(holder.causedBy),
      );
      if (starts.length > 1)
        yield `it started ${starts.length} times for the shards of ${wholes[0].holder.runId}`;
      const shards = wholes.flatMap((whole) => shardsOf(upstream, whole));
      for (const { holder, from, job } of starts) {
        for (const index of allShards(causeOf(holder.causedBy).shardCount)) {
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
      else if (
        (input as { of: string })?.of !== (isWhole(cause) ? undefined : causedBy) ||
        scheduledAt !== tickOf(cause)
      )
        yield `${id} did not get the result and the tick of ${causedBy}`;
    }
  },
};
