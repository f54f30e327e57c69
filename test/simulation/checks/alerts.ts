// Whether `onFailure` hears of each failure for good, once, and in the right app.
import { type Alert, type Ledger, type Life, overlaps } from '../world/ledger.js';
import { SLACK_MS } from '../world/plan.js';
import type { Check } from './evidence.js';
import { mayBeWithdrawn, nextAfter } from './second-chances.js';
import { doneAt, wasRetriedByHand, worksOf } from './work.js';

/** For how long a heartbeat, or the taking of a failure, counts. */
const liveMs = ({ plan }: Ledger) => Math.max(plan.leaseMs, 1000);

const goneAt = ({ stoppingAt, diedAt }: Life) => Math.min(stoppingAt, diedAt);

/** Whether the caller had died by then, or could not tell the store that it lived. */
function maySeemDead(ledger: Ledger, { life, from }: Alert, at: number) {
  const renewalMs = (1.1 * liveMs(ledger)) / 3 + SLACK_MS;
  return (
    goneAt(life) <= at || !ledger.isQuiet(at - renewalMs, at) || ledger.isClockAhead(from - SLACK_MS, at)
  );
}

export const alertChecks: Record<string, Check> = {
  *'failure-is-stored'({ seen, row }) {
    const stored = seen.stays('failure').map(({ entry, from }) => ({ runId: entry.value.record.id, from }));
    for (const [index, { runId }] of stored.entries()) {
      if (stored.findIndex((each) => each.runId === runId) < index)
        yield `the failure of ${runId} was stored twice`;
      const tenure = seen.tenures.find(({ holder }) => holder.runId === runId);
      const next = tenure && nextAfter(seen, tenure);
      // A claimant that was taken for dead may wake, and give back the claim that it never started.
      if (next && tenure.job && !wasRetriedByHand(seen, next))
        yield `${runId} was stored as failed for good, and was tried again by itself`;
    }

    for (const attempts of worksOf(seen)) {
      const ids = attempts.map(({ holder }) => holder.runId);
      const { holder, from, to } = attempts.at(-1);
      const hasFailed = seen.records.every(
        ({ id, status }) => id !== holder.runId || (status !== 'succeeded' && status !== 'cancelled'),
      );
      const isOpen = to === Infinity || row?.state.retries?.some(({ retryOf }) => ids.includes(retryOf));
      if (holder.origin === 'call' || !hasFailed || isOpen || doneAt(seen, attempts) < Infinity) continue;
      if (!mayBeWithdrawn(seen, from) && !stored.some((each) => ids.includes(each.runId) && each.from >= to))
        yield `${holder.runId} failed for good, and no call of onFailure was stored`;
    }
  },

  /** Whichever instance has stored the failure, and whichever has died in the middle of the call. */
  *'failure-is-heard'({ seen, ledger }) {
    const { healAt, calmAt, endAt } = ledger.plan;
    if (!ledger.lives.some((life) => life.hasOnFailure && life.bootedAt <= healAt && goneAt(life) > endAt))
      return;
    for (const { entry, from, to } of seen.stays('failure').filter((stay) => stay.from < calmAt - SLACK_MS)) {
      const { id } = entry.value.record;
      // One that was stored or taken under a clock that was ahead waits until that time comes.
      if (entry.expiresAt < endAt || ledger.isClockAhead(from - liveMs(ledger), to)) continue;
      if (!seen.alerts.some((alert) => alert.runId === id && alert.to < Infinity))
        yield `no call of onFailure for ${id} came to its end`;
      else if (to === Infinity) yield `the failure of ${id} was still stored, long after its call`;
    }
  },

  *'alert-is-not-repeated'({ seen, ledger }) {
    for (const [index, { runId, life, from }] of seen.alerts.entries()) {
      const earlier = seen.alerts.slice(0, index).filter((each) => each.runId === runId);
      const caller = earlier.find((each) => each.life === life || !maySeemDead(ledger, each, from));
      if (caller)
        yield `onFailure heard of ${runId} again at ${ledger.time(from)}, although ${caller.life.name} lived`;
    }
  },

  *'own-app-is-alerted'({ key, seen, ledger }) {
    for (const { runId, life, from } of seen.alerts.filter((alert) => !alert.life.keys.includes(key))) {
      const since = from - 2 * liveMs(ledger);
      if (!ledger.isQuiet(since, from, key) || seen.damages.some((damage) => overlaps(damage, 0, from)))
        continue;
      const owner = ledger.lives.find(
        (each) =>
          each.hasOnFailure && each.keys.includes(key) && each.declaredAt < since && goneAt(each) > from,
      );
      if (owner)
        yield `${life.name} heard of ${runId}, although ${owner.name} had both the task and onFailure`;
    }
  },
};
