// Whether deploys and operators get what they asked for, and nothing else.
import { overlaps } from '../world/ledger.js';
import { SLACK_MS } from '../world/plan.js';
import { type Check, isUnaware, same, wasWiped } from './evidence.js';
import { attemptsBefore, wasRetriedByHand } from './work.js';

export const controlChecks: Record<string, Check> = {
  *'deploy-stands'({ key, seen, ledger }) {
    const { writes } = seen;
    for (const [index, { at, declaration }] of writes.entries()) {
      const standing = writes[index - 1]?.declaration;
      if (!standing || same(standing, declaration) || wasWiped(seen, at, at)) continue;
      // A clock that jumps makes a live instance look lapsed for a moment.
      if (ledger.isClockAhead(at - ledger.plan.leaseMs, at)) continue;
      const backer = ledger.lives.find(
        (life) =>
          life.declaredAt < at &&
          // A boot goes on past a damaged row, with its task undeclared.
          !seen.damages.some((damage) => overlaps(damage, life.bootedAt, life.declaredAt)) &&
          // A repair forgets who stood by the task, and one that finds it declared again may be slow to notice.
          !seen.damages.some(({ overwritten, to }) => overwritten && life.declaredAt < to && to < at) &&
          at < Math.min(life.lapsesAt, life.stoppingAt) &&
          same(life.code[key], standing),
      );
      if (backer)
        yield `the declaration was replaced at ${ledger.time(at)}, while ${backer.name} stood by it`;
    }
  },

  *'deploy-completes'({ key, seen, ledger }) {
    const { calmAt } = ledger.plan;
    const row = seen.writes.findLast((write) => write.at < calmAt);
    // The last heartbeat of one that crashed while the clock was ahead lasts longer by as much.
    const seemsLive = ledger.lives.some(
      ({ bootedAt, diedAt }) =>
        diedAt < calmAt &&
        ledger.jumps.some((jump) =>
          overlaps(jump, Math.max(bootedAt, diedAt - 2 * ledger.plan.leaseMs), diedAt),
        ),
    );
    for (const { name, code, bootId, stoppingAt, diedAt } of ledger.lives) {
      if (!code[key] || Math.min(stoppingAt, diedAt) < calmAt) continue;
      // So does the place in the row of one that declared the task then.
      const isDatedAhead = row?.hosts?.some((host) => host.since > row.now);
      if (!same(code[key], row?.declaration) && !seemsLive && !isDatedAhead)
        yield `the declaration is not ${name}'s, but that of code that is gone`;
      // Otherwise the next old pod to boot would find nobody standing by it.
      if (!row?.hosts?.some((host) => host.bootId === bootId))
        yield `${name} is live, and not listed as a host`;
    }
  },

  *'commands-obeyed'({ key, seen, ledger }) {
    const { writes, commands, tenures } = seen;
    for (const setting of ['paused', 'override'] as const) {
      const asked = commands.filter((command) => command.setting === setting);
      for (const { from, to, value } of asked.filter((command) => command.to < Infinity)) {
        const during = writes.filter(
          ({ at }, index) => at <= to && (writes[index + 1]?.at ?? Infinity) >= from,
        );
        const overtaken = asked.some(
          (other) => other.from <= to && other.to >= from && !same(other.value, value),
        );
        if (!overtaken && !during.some((write) => write.dropsWork || same(write[setting], value)))
          yield `${setting} was not set as acknowledged`;
      }
      // A command explains one change. Spending the one that ends first leaves the most for later changes.
      const unspent = asked.toSorted((a, b) => Math.sign(a.to - b.to) || 0);
      for (const [index, { at, [setting]: value }] of writes.entries()) {
        if (index === 0 || same(value, writes[index - 1][setting])) continue;
        // A repair drops the override with the declaration, and the next declaration reads it again.
        if (setting === 'override' && !(writes[index].declaration && writes[index - 1].declaration)) continue;
        // Both can be one commit, and then the override's own zone is all that goes.
        if (setting === 'override' && seen.damages.some(({ overwritten, to }) => overwritten && to === at))
          continue;
        // A new schedule drops the override, and `unschedule` also the pause.
        const mayDrop =
          setting === 'override' ||
          !writes[index].definition ||
          seen.schedulings.some((each) => !each.definition && overlaps(each, at, at));
        if (!value && writes[index].dropsWork && mayDrop) continue;
        const cause = unspent.findIndex(
          (each) => each.from <= at && at <= each.to && same(each.value, value),
        );
        if (cause < 0) yield `${setting} changed at ${ledger.time(at)}, and nobody had asked`;
        else unspent.splice(cause, 1);
      }
    }
    for (const tenure of [...tenures, ...seen.shardTenures]) {
      const { job, from, cancelledAt } = tenure;
      if (!job) continue;
      const resuming = commands.some((each) => each.value === false && each.from <= from && from <= each.to);
      // An `unschedule` drops the pause, and can share its commit with a new task and that one's claim.
      const unscheduled = writes.some(({ at, paused, dropsWork }) => at === from && dropsWork && !paused);
      const paused = writes.findLast(({ at }) => at < from)?.paused && !resuming && !unscheduled;
      // A trigger starts during a pause. Its retries wait, unless its claim was only given back.
      const isTrigger = job.trigger !== undefined && attemptsBefore(seen, tenure).every((each) => !each.job);
      if (paused && !isTrigger && !wasRetriedByHand(seen, tenure) && !job.shard)
        yield `${job.id} started while the task was paused`;
      const dueAt = cancelledAt + 1.1 * ledger.plan.pollMs + SLACK_MS;
      if (isUnaware(job, dueAt) && ledger.isQuiet(cancelledAt, dueAt, key))
        yield `${job.id} never heard of its cancel`;
    }
  },
};
