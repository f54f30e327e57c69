// Whether the calls of a transaction take effect once, in their order, and before anything that comes after its commit.
import { overlaps } from '../world/ledger.js';
import type { Definition, Scheduling } from '../world/scheduling.js';
import type { Check } from './evidence.js';
import { changesOf, mayShareCommit } from './stored.js';

/** The input of the task after the calls, or `null` where that takes more than the calls to tell. */
function inputAfter(before: Definition | undefined, calls: Scheduling[]) {
  let task = before;
  for (const { definition, by, isEnqueue } of calls.toSorted((a, b) => a.inbox.order - b.inbox.order)) {
    // A run's own call may be superseded, and the same `at` may have finished.
    if (by || (definition?.at !== undefined && !isEnqueue && definition.work === task?.work)) return null;
    if (!isEnqueue || !task) task = definition;
  }
  return task?.input;
}

export const inboxChecks: Record<string, Check> = {
  *'commit-applied-once'({ seen, ledger }) {
    for (const { inbox, from, to } of seen.schedulings.filter((call) => call.inbox)) {
      const what = `the call that was committed at ${ledger.time(from)}`;
      if (inbox.taken > 1) yield `${what} was applied ${inbox.taken} times`;
      if (from < ledger.plan.calmAt && to > ledger.plan.endAt) yield `${what} was not applied`;
    }
  },

  *'commit-obeyed'({ seen, ledger }) {
    for (const [index, { at, since, definition }] of seen.writes.entries()) {
      const calls = seen.schedulings.filter((call) => call.inbox && call.to === at);
      const isShared = seen.schedulings.some((call) => !call.inbox && overlaps(call, since, at));
      if (calls.length === 0 || isShared) continue;
      const expected = inputAfter(seen.writes[index - 1]?.definition, calls);
      if (expected !== null && expected !== definition?.input)
        yield `the calls applied at ${ledger.time(at)} left ${definition?.input}, and not ${expected}`;
    }
  },

  *'commit-is-seen'({ seen, ledger }) {
    for (const call of seen.schedulings.filter(({ inbox }) => inbox)) {
      const what = `missed the commit of ${ledger.time(call.from)}`;
      for (const { holder, from } of seen.tenures) {
        const { since } = seen.writes.find(({ at }) => at === from);
        if (since > call.from && from < call.to) yield `the claim of ${holder.runId} ${what}`;
      }
      for (const { inbox, from, to } of seen.schedulings)
        if (!inbox && from > call.from && to < call.to) yield `the command of ${ledger.time(from)} ${what}`;
    }
  },

  *'get-sees-commit'({ seen, ledger }) {
    for (const { from, to, input } of seen.looks) {
      const calls = seen.schedulings.filter((call) => overlaps(call, from, to));
      if (calls.some((call) => !call.inbox || call.from > from)) continue;
      const expected = inputAfter(seen.writes.findLast(({ at }) => at < from)?.definition, calls);
      if (expected !== null && expected !== input)
        yield `get at ${ledger.time(to)} gave ${input}, and not ${expected}`;
    }
  },

  *'enqueue-replaces-nothing'({ seen, ledger }) {
    const changes = changesOf(seen);
    for (const call of seen.schedulings.filter(({ isEnqueue }) => isEnqueue)) {
      const made = changes.filter(({ definition }) => definition?.input === call.definition.input);
      const what = `the enqueue of ${ledger.time(call.from)}`;
      if (made.length > 1) yield `${what} made its task twice`;
      const replaced = made[0] && changes[changes.indexOf(made[0]) - 1]?.definition;
      if (replaced && !mayShareCommit(seen, call, made[0].at)) yield `${what} replaced ${replaced.input}`;
    }
  },
};
