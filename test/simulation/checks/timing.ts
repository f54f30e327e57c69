// Whether `startAt`, `endAt` and `jitterMs` are obeyed. That each tick inside the bounds runs on time, and none outside
// them runs or is counted, is for the checks of ticks to say.
import { overlaps } from '../world/ledger.js';
import { type Check, settingsDuring, steadySettings } from './evidence.js';
import { arrivalsOf, nextTickAfter } from './schedule.js';

export const timingChecks: Record<string, Check> = {
  *'jitter-obeyed'({ seen, ledger }) {
    for (const { holder, from } of seen.tenures) {
      if (holder.origin !== 'tick' || holder.retryOf) continue;
      const delayMs = Math.min(...settingsDuring(seen, holder.startedAt, from).map((each) => each.delayMs));
      if (delayMs > 0 && delayMs < Infinity && holder.startedAt < holder.scheduledAt + delayMs)
        yield `tick ${ledger.time(holder.scheduledAt)} did not wait for its delay of ${delayMs} ms`;
    }
  },

  *'no-problem-outside-bounds'({ key, seen, ledger }) {
    for (const { from, to, problems } of ledger.probes) {
      const problem = problems.find((each) => each.key === key);
      const settings = problem && steadySettings(seen, from, to);
      if (!settings || settings.dueTicks || seen.triggersAskedAt <= to) continue;
      const mayHaveWork =
        seen.tenures.some((each) => overlaps(each, from, to)) ||
        settingsDuring(seen, from, to).some((each) => each.hasRetry) ||
        arrivalsOf(seen, to).some(({ at }) => at >= settings.since);
      const { startAt, endAt } = settings.declaration;
      if (!mayHaveWork && (to < startAt || from > endAt + settings.delayMs))
        yield `health at ${ledger.time(to)} said ${problem.code} of a task outside its bounds`;
    }
  },

  *'ended-task-is-finished'({ seen, row, ledger }) {
    const { calmAt, endAt } = ledger.plan;
    const settings = steadySettings(seen, calmAt, endAt);
    if (!settings?.definition || settings.definition.at !== undefined) return;
    const isForgotten = row.state.forgetAt !== undefined;
    if (isForgotten && nextTickAfter(settings, endAt) < Infinity)
      yield 'it has ticks left, and will be forgotten';
    const isOver = settings.declaration.endAt + settings.delayMs < ledger.plan.healAt;
    if (isOver && !settings.paused && !isForgotten) yield 'it has ended, and will never be forgotten';
  },
};
