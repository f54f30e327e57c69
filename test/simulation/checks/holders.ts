// Who may hold a key, and what becomes of a holder that has died or gone stale.
import { SLACK_MS } from '../world/plan.js';
import { type Check, isRunning, isUnaware } from './evidence.js';

export const holderChecks: Record<string, Check> = {
  *'one-at-a-time'({ seen: { jobs } }) {
    for (const [index, job] of jobs.entries()) {
      const other = jobs.find((each, at) => at < index && each.to > job.from && isUnaware(each, job.from));
      if (other) yield `${job.id} started while ${other.id} ran and had not been told to stop`;
    }
  },

  *'no-run-without-lock'({ seen }) {
    for (const { id, tenure, from, token } of seen.jobs) {
      const holds = tenure?.holder.token === token && from < tenure.holder.leaseUntil;
      if (!holds) yield `${id} started without a live lease in the store`;
    }
  },

  /** Neither a stale holder's release nor a cancel, a shutdown or a rival ends a lease under a running job. */
  *'never-freed-early'({ seen, ledger }) {
    for (const { job, to, holder } of seen.tenures) {
      if (job && to < holder.leaseUntil && isRunning(job, to)) {
        yield `${job.id} lost the key at ${ledger.time(to)}, with a lease until ${ledger.time(holder.leaseUntil)}`;
      }
    }
  },

  *'min-hold'({ seen: { tenures } }) {
    for (const [index, { job, holder }] of tenures.entries()) {
      if (job && tenures[index + 1]?.from < holder.startedAt + job.terms.minHoldMs) {
        yield `the key was taken within the minHoldMs of ${job.id}`;
      }
    }
  },

  *'dead-holder-freed'({ seen, ledger }) {
    const { leaseMs, pollMs } = ledger.plan;
    for (const { holder, life, from, to, job } of seen.tenures) {
      const expiry = Math.min(life.diedAt + leaseMs, from + (job?.terms.timeoutMs ?? Infinity));
      if (holder.leaseUntil > expiry)
        yield `the lease of ${holder.runId} reached past ${ledger.time(expiry)}`;

      const dueAt = Math.max(from, expiry) + pollMs + SLACK_MS;
      const watched = ledger.lives.some(
        (each) => each.declaredAt < expiry && Math.min(each.stoppingAt, each.diedAt) > dueAt,
      );
      if (to > dueAt && watched && ledger.isQuiet(expiry - pollMs, dueAt)) {
        yield `${holder.runId} still held the key at ${ledger.time(dueAt)}`;
      }
    }
  },

  *'stale-holder-told'({ seen, ledger }) {
    for (const { job, to, holder } of seen.tenures) {
      const staleAt = Math.min(to, holder.leaseUntil);
      if (job && (isUnaware(job, staleAt) || job.wentOnAt > staleAt)) {
        yield `${job.id} went on untold after its lease ended at ${ledger.time(staleAt)}`;
      }
    }
  },

  *'stale-holder-fenced'({ seen, ledger }) {
    for (const { id, commits, tenure } of seen.jobs) {
      const late = commits.find((at) => !tenure || at > tenure.to);
      if (late) yield `${id} committed at ${ledger.time(late)}, when it no longer held the key`;
    }
  },

  *'tokens-grow'({ seen: { jobs } }) {
    for (const [index, { id, token }] of jobs.entries()) {
      if (token <= jobs[index - 1]?.token) yield `the token of ${id} is not above the one before it`;
    }
  },

  /** A lock that refused everybody would pass all of the above. */
  *'healthy-holder-unharmed'({ seen, ledger }) {
    const undisturbed = (at: number) => ledger.isQuiet(at - ledger.plan.leaseMs, at);
    for (const { id, toldAt, toldWhy, refusedCommits, from, terms } of seen.jobs) {
      if (toldWhy === 'LOCK_LOST' && undisturbed(toldAt)) yield `${id} lost its lock for no reason`;
      if (toldWhy === 'TIMED_OUT' && toldAt < from + 0.8 * terms.timeoutMs && undisturbed(from)) {
        yield `${id} was timed out early`;
      }
      if (refusedCommits.some((at) => at < toldAt && undisturbed(at))) yield `${id} could not commit`;
    }
  },
};
