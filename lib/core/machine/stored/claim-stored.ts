import type { HandlerSettings } from '../../options/stored-options.js';
import { Draft, isHeld } from '../draft.js';
import { claimPending, type ClaimStep, type Grant, type MayStart } from '../leases/claim.js';
import { runningRecord } from '../records.js';
import { admitTicks } from '../ticks/catch-up.js';
import { skipLateTicks } from '../work/pending-work.js';
import { noteClaim } from './one-time.js';
import { declarationOf } from './stored-task.js';

/** Makes one claim on a stored task for its handler. It gives a grant if work can start now. */
export function storedClaim(handler: HandlerSettings): ClaimStep {
  // A claim that is sent again may find that it has landed, and that the task has been replaced since.
  const offered = new Map<number, Grant>();
  return (draft, claimId, _terms, mayStart) => {
    const { holder } = draft.state;
    if (holder?.claimId === claimId) return { ...offered.get(holder.token), holder };
    const grant = claimStored(draft, claimId, handler, mayStart);
    if (grant) offered.set(grant.holder.token, grant);
    return grant;
  };
}

/** The handler's options go into the row first, so that whoever reaps the run retries it rightly. */
function claimStored(
  draft: Draft,
  claimId: string,
  { name, defaults }: HandlerSettings,
  mayStart?: MayStart,
): Grant | undefined {
  const { state } = draft;
  const { stored, declaration } = state;
  if (stored?.handler !== name || !declaration || isHeld(draft)) return undefined;
  state.declaration = { ...declarationOf(stored, defaults), schedule: declaration.schedule };
  // The ticks so far have waited under another `catchUp` than this handler's.
  if (draft.catchUp !== 'all') state.dueTicks = admitTicks(draft, state.dueTicks, [], 'missed');
  skipLateTicks(draft);
  const { timeoutMs = defaults.timeoutMs, leaseMs = defaults.leaseMs, minHoldMs = 0 } = stored.options;
  const terms = { timeoutMs, leaseMs, minHoldMs };
  const grant = claimPending(draft, claimId, terms, mayStart, name);
  if (!grant) return undefined;
  noteClaim(state, grant.holder);
  // The stored input stays out of the holder, or a retry would inherit it and miss a newer one.
  const input = grant.holder.input ?? (grant.holder.rebooked ? undefined : stored.input);
  if (draft.actor.keepsInputs) draft.record({ ...runningRecord(draft.row.key, grant.holder), input });
  return Object.assign(grant, { terms, input });
}
