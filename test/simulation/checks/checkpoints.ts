// Whether work goes on from its last checkpoint, and from no other.
import type { JobEntry } from '../world/ledger.js';
import { awakeAt, type Check, isRunning, same } from './evidence.js';
import { mayBeWithdrawn } from './second-chances.js';
import { attemptsAtPart, attemptsAtWork, doneAt, isLastLoss, savesBefore } from './work.js';

const basisOf = ({ handler, input, shard }: JobEntry) => [handler, input, shard?.count];

export const checkpointChecks: Record<string, Check> = {
  *'goes-on-from-checkpoint'({ seen }) {
    for (const job of seen.allJobs.filter(({ tenure }) => tenure)) {
      const { tenure, lastCheckpoint, id } = job;
      const last = savesBefore(seen, tenure, tenure.from).findLast((save) => save.job !== job);
      const expected = last && same(basisOf(last.job), basisOf(job)) ? last.value : undefined;
      const mayBeGone =
        last &&
        (mayBeWithdrawn(seen, last.job.from, job.from) ||
          attemptsAtPart(seen, tenure).some(({ succeededAt }) => succeededAt <= tenure.from));
      if (lastCheckpoint !== expected && !(mayBeGone && lastCheckpoint === undefined))
        yield `${id} started from the checkpoint ${lastCheckpoint}, and not from ${expected}`;
    }
  },

  *'only-the-holder-checkpoints'({ seen, ledger }) {
    for (const { id, saves, tenure } of seen.allJobs) {
      if (tenure?.holder.origin === 'call') continue;
      for (const { value, storedAt, isConfirmed } of saves) {
        if (isConfirmed && storedAt === Infinity)
          yield `${id} was told that ${value} is stored, and it is not`;
        if (storedAt < Infinity && storedAt > tenure?.to)
          yield `${id} stored ${value} at ${ledger.time(storedAt)}, when it no longer held the key`;
      }
    }
  },

  /** That of a run is for `cut-off-work-is-rerun` to say. */
  *'shard-goes-on'({ seen, ledger }) {
    if (seen.writes.some(({ declaration }) => declaration?.whenLost === 'fail')) return;
    for (const tenure of seen.shardTenures) {
      const { holder, to } = tenure;
      const whole = seen.tenures.find((each) => each.holder.runId === holder.shard.runId);
      const endings = seen.records.filter(({ id, status }) => id === holder.runId && status !== 'running');
      const isOwed =
        savesBefore(seen, tenure, to).length > 0 &&
        !mayBeWithdrawn(seen, whole.from) &&
        whole.to + ledger.plan.leaseMs < Math.min(holder.timeoutAt, ledger.plan.endAt) &&
        endings.every(({ status }) => /lost|interrupted/.test(status)) &&
        !isLastLoss(seen, tenure, seen.shard(holder.shard.index));
      const wasServed = (each: typeof tenure) =>
        each.holder.token > holder.token || each.succeededAt < Infinity;
      if (isOwed && !attemptsAtPart(seen, tenure).some(wasServed))
        yield `the shard ${holder.runId} had a checkpoint, was cut off, and was never rerun`;
    }
  },

  *'success-deletes-checkpoint'({ seen }) {
    for (const { entry } of seen.stays('checkpoint').filter(({ to }) => to === Infinity)) {
      const claims = [...seen.tenures, ...seen.shardTenures];
      const tenure = claims.find(({ holder }) => holder.token === entry.sequence);
      const whole = seen.tenures.find(({ holder }) => holder.runId === tenure?.holder.shard?.runId) ?? tenure;
      const attempts = whole ? attemptsAtWork(seen, whole) : [];
      if (attempts.every(({ to }) => to < Infinity) && doneAt(seen, attempts) < Infinity)
        yield `the checkpoint ${entry.value.json} outlived the success of its work`;
    }
  },

  *'half-done-is-no-success'({ seen }) {
    for (const job of seen.allJobs.filter(({ stoppingAt }) => stoppingAt !== undefined)) {
      const { id, life, stoppingAt, toldAt, readStoppingAt: from, to } = job;
      if (stoppingAt < to && seen.records.some((each) => each.id === id && each.status === 'succeeded'))
        yield `${id} ended after stopping had aborted, and is called a success`;
      // A timer of no delay starts the shutdown.
      const dueAt = awakeAt(life, Math.max(from, awakeAt(life, life.stoppingAt)) + 2);
      if (stoppingAt > Math.max(from, toldAt) || (isRunning(job, dueAt) && stoppingAt > dueAt))
        yield `stopping of ${id} did not abort in time`;
    }
  },
};
