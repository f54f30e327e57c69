// Whether those who wait get a true answer. That their runs never overlap is for `one-at-a-time` to say.
import { SLACK_MS } from '../world/plan.js';
import { type Check, heldDuring, settingsDuring } from './evidence.js';

/** A waiter reads the row at least this often. */
const READ_PAUSE_MS = 250;

export const waitingChecks: Record<string, Check> = {
  *'wait-gives-last-attempt'({ seen }) {
    for (const { input, record, refusal, to } of seen.triggerWaits) {
      const attempts = seen.tenures.filter(({ holder }) => holder.input === JSON.stringify(input));
      if ((refusal === 'CANCELLED' || refusal === 'UNKNOWN_TASK') && attempts.length > 0)
        yield `the wait for ${input} ended with ${refusal}, although it ran`;
      if (!record) continue;
      const { id, status } = record;
      // A claimant that was taken for dead may wake, and give back the claim that it never started.
      const given = attempts.findIndex(({ holder }) => holder.runId === id);
      const { job, holder, to: endedAt } = attempts[given] ?? {};
      const wasGivenBack =
        !job && holder?.leaseUntil <= endedAt && attempts[given + 1]?.holder.attempt === holder.attempt;
      // An attempt that succeeds late has done the work, whatever became of those after it.
      const hasDoneIt = given >= 0 && status === 'succeeded';
      if (id !== attempts.at(-1)?.holder.runId && !wasGivenBack && !hasDoneIt)
        yield `the wait for ${input} gave ${id}, which is not its last attempt`;
      if (
        status === 'running' ||
        !seen.records.some((each) => each.id === id && each.status === status && each.at <= to)
      )
        yield `the wait for ${input} gave ${id} as ${status}, which is not how it had ended`;
    }
  },

  *'waiter-gets-its-time'({ key, seen, ledger }) {
    for (const { from, to, life, waitMs, ran } of seen.callWaits.filter(
      (each) => each.to < each.life.stoppingAt,
    )) {
      // A host's clock may be 4.5% fast.
      if (!ran && to < from + 0.95 * waitMs - 1)
        yield `${life.name} gave up at ${ledger.time(to)}, before its waitMs`;
      for (const freeAt of [from, ...seen.tenures.map((each) => each.to + 1)]) {
        const dueAt = freeAt + 1.1 * READ_PAUSE_MS + SLACK_MS;
        if (freeAt < from || dueAt > to || heldDuring(seen, freeAt, dueAt)) continue;
        if (
          ledger.isQuiet(from, dueAt, key) &&
          !settingsDuring(seen, from, dueAt).some(({ paused }) => paused)
        )
          yield `${life.name} went on waiting, although the key was free from ${ledger.time(freeAt)}`;
      }
    }
  },
};
