// Whether each claim kept the limits of the instance that made it, and whether groups took turns.
import type { TaskLimits } from '../../../lib/core/task.types.js';
import { type Ledger, overlaps, type Tenure } from '../world/ledger.js';
import { SLACK_MS } from '../world/plan.js';
import type { Definition } from '../world/scheduling.js';
import type { Check } from './evidence.js';

/** A round gives a group as many claims as the instance has room for, and two rounds can come before a newcomer's. */
const MAX_CLAIMS_AHEAD = 4;

const groupIn = ({ input }: Definition): string | undefined => JSON.parse(input).group;

/** As its task was defined at the claim. */
export function groupOf({ found, holder }: Tenure) {
  return found?.definition ? groupIn(found.definition) : holder.group;
}

export function claimsOf(ledger: Ledger, handler: string) {
  return [...ledger.keys.values()]
    .flatMap(({ tenures }) => tenures)
    .filter(({ holder }) => holder.handler === handler);
}

/** Each set of limits that the claim was under, with the claims that share it and the limits of each of those. */
export function* scopesOf(ledger: Ledger, tenure: Tenure) {
  const { handler } = tenure.holder;
  if (handler === undefined) return;
  const [claims, group] = [claimsOf(ledger, handler), groupOf(tenure)];
  const ofHandler = ({ life }: Tenure): TaskLimits => life.limits[handler] ?? {};
  const ofGroup = ({ life }: Tenure): TaskLimits => life.limits[handler]?.perGroup ?? {};
  yield { name: handler, claims, limitsOf: ofHandler };
  if (group !== undefined)
    yield {
      name: `${handler}'s ${group}`,
      claims: claims.filter((each) => groupOf(each) === group),
      limitsOf: ofGroup,
    };
}

export function runsBeside(tenure: Tenure, claims: Tenure[]) {
  return claims.filter((each) => each !== tenure && each.from <= tenure.from && tenure.from < each.to);
}

/** Whether the runs or the claims of that time were enough to fill a limit that some instance has for the task. */
export function mayWaitForLimit(
  ledger: Ledger,
  definition: Definition | undefined,
  from: number,
  to: number,
) {
  if (!definition) return false;
  const [all, group] = [claimsOf(ledger, definition.handler), groupIn(definition)];
  const fills = (claims: Tenure[], { concurrency, rate }: TaskLimits = {}) =>
    claims.filter((each) => overlaps(each, from, to)).length >= concurrency ||
    claims.filter((each) => from - rate?.perMs <= each.from && each.from <= to).length >= rate?.max;
  const ofGroup = group === undefined ? [] : all.filter((each) => groupOf(each) === group);
  return ledger.lives.some(
    ({ limits: { [definition.handler]: limits } }) => fills(all, limits) || fills(ofGroup, limits?.perGroup),
  );
}

export const limitChecks: Record<string, Check> = {
  *'within-concurrency'({ seen, ledger }) {
    for (const tenure of seen.tenures) {
      // An instance with no limit does not wait for a round, so its claim can come between one's count and its commit.
      const wasCounted = (each: Tenure) => {
        const { concurrency, rate } = each.life.limits[each.holder.handler] ?? {};
        const isInRound = (concurrency ?? rate ?? groupOf(each)) !== undefined;
        return isInRound || (each.from < tenure.from - SLACK_MS && ledger.isQuiet(each.from, tenure.from));
      };
      for (const { name, claims, limitsOf } of scopesOf(ledger, tenure)) {
        const others = runsBeside(tenure, claims).filter(wasCounted);
        if (others.length >= limitsOf(tenure).concurrency)
          yield `${tenure.holder.runId} of ${name} was claimed beside ${others.map((each) => each.holder.runId).join(' and ')}`;
      }
    }
  },

  *'within-rate'({ seen, ledger }) {
    for (const tenure of seen.tenures) {
      for (const { name, claims, limitsOf } of scopesOf(ledger, tenure)) {
        const { max, perMs } = limitsOf(tenure).rate ?? {};
        const recent = claims.filter(
          (each) =>
            limitsOf(each).rate?.perMs >= perMs &&
            each.from <= tenure.from &&
            each.startedAt > tenure.startedAt - perMs,
        );
        if (recent.length > max)
          yield `${tenure.holder.runId} was claim ${recent.length} of ${name} within ${perMs} ms`;
      }
    }
  },

  *'groups-take-turns'({ key, seen, ledger }) {
    if (!ledger.plan.groups) return;
    for (const [index, { definition, dueTicks, paused, hasRetry, at }] of seen.writes.entries()) {
      if (!definition || !dueTicks || paused || hasRetry) continue;
      const [{ handler }, group] = [definition, groupIn(definition)];
      // An instance hears of a group with its next poll.
      const from = Math.max(at, dueTicks[0]) + ledger.plan.pollMs + SLACK_MS;
      const to = seen.writes[index + 1]?.at ?? ledger.plan.endAt;
      const mayBeFull = group !== undefined && ledger.lives.some((life) => life.limits[handler]?.perGroup);
      if (mayBeFull || seen.tenures.some((each) => each.from <= to && each.to > at && overlaps(each, at, at)))
        continue;
      const ahead = new Map<string | undefined, number>();
      for (const claim of claimsOf(ledger, handler).sort((a, b) => a.from - b.from)) {
        if (claim.from <= from || claim.from >= to) continue;
        const other = groupOf(claim);
        if (other === group || !ledger.isQuiet(claim.from - ledger.plan.pollMs - SLACK_MS, claim.from, key))
          ahead.clear();
        else ahead.set(other, (ahead.get(other) ?? 0) + 1);
        if (ahead.get(other) > MAX_CLAIMS_AHEAD)
          yield `it waited in the group ${group} while ${other} got claim after claim, up to ${claim.holder.runId}`;
      }
    }
  },
};
