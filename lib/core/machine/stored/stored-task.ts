// A stored task is data, and has no hosts. Its row still has a declaration, made from `state.stored` and the options of
// its handler, so that an instance without that handler can settle the row like any other.
import { queueOf } from '../../limits/queues.js';
import type { Permit } from '../../limits/round.js';
import type { HandlerSettings } from '../../options/stored-options.js';
import type { Declaration, InheritedOptions, StoredTask } from '../../row/task-row.js';
import { type Draft, isHeld, orNone } from '../draft.js';
import { claimPending, type ClaimStep, type Grant, type MayStart } from '../leases/claim.js';
import { runningRecord } from '../records.js';
import { admitTicks } from '../ticks/catch-up.js';
import { skipLateTicks } from '../work/pending-work.js';

/** The options that hold until a claim brings the handler's own. They lose no tick, whatever those turn out to be. */
export const BEFORE_FIRST_CLAIM = { catchUp: 'all', retries: 0, retryDelayMs: 10_000 } as const;

export type TickOptions = Omit<InheritedOptions, 'timeoutMs' | 'leaseMs'>;

export function declarationOf(stored: StoredTask, inherited: TickOptions): Declaration {
  const { options, at } = stored;
  return {
    schedule: options.enabled === false ? undefined : stored.schedule,
    startAt: options.startAt,
    endAt: options.endAt,
    jitterMs: options.jitterMs,
    // The instant of `at` waits in `dueTicks`, and only 'all' keeps it there however late it gets.
    catchUp: at === undefined ? (options.catchUp ?? inherited.catchUp) : 'all',
    retries: options.retries ?? inherited.retries,
    retryDelayMs: options.retryDelayMs ?? inherited.retryDelayMs,
    maxRetryDelayMs: options.maxRetryDelayMs ?? inherited.maxRetryDelayMs,
    whenLost: options.whenLost ?? inherited.whenLost,
    maxSuccessAgeMs: options.maxSuccessAgeMs,
    description: options.description,
  };
}

/** A declaration in code wins over data, so that data never fails a boot. */
export function takeOver(draft: Draft): void {
  const { state } = draft;
  if (!state.stored) return;
  const { handler, at } = state.stored;
  if (at !== undefined) state.dueTicks = orNone(state.dueTicks?.filter((tick) => tick !== at));
  state.stored = state.failedWork = undefined;
  draft.notices.push({ type: 'taken-over', handler });
}

/**
 * Makes one claim on a stored task for its handler. It gives a grant if work can start now. Every run of a stored task
 * starts here, so none can get around the `permit`. The default is for a task with no group, under no limits.
 */
export function storedClaim(
  handler: HandlerSettings,
  permit = (): Permit | undefined => ({ queue: handler.name }),
): ClaimStep {
  // A claim that is sent again may find that it has landed, and that the task has been replaced since. It must then
  // still get the terms and the input that it was first granted, so they are remembered by token.
  const offered = new Map<number, Grant>();
  return (draft, claimId, _terms, mayStart) => {
    const { holder } = draft.state;
    if (holder?.claimId === claimId) return { ...offered.get(holder.token), holder };
    const grant = claimStored(draft, claimId, handler, permit(), mayStart);
    if (grant) offered.set(grant.holder.token, grant);
    return grant;
  };
}

/** The handler's options go into the row first, so that an instance without the handler can reap and retry the run. */
function claimStored(
  draft: Draft,
  claimId: string,
  { name, defaults }: HandlerSettings,
  permit: Permit | undefined,
  mayStart?: MayStart,
): Grant | undefined {
  const { state } = draft;
  const { stored, declaration } = state;
  if (stored?.handler !== name || !declaration || isHeld(draft)) return undefined;
  const { group } = stored.options;
  if (permit?.queue !== queueOf(name, group)) return undefined;
  draft.isFreeOfLimits = true;
  state.declaration = { ...declarationOf(stored, defaults), schedule: declaration.schedule };
  // The ticks so far have waited under another `catchUp` than this handler's.
  if (draft.catchUp !== 'all') state.dueTicks = admitTicks(draft, state.dueTicks, [], 'missed');
  skipLateTicks(draft);
  const { timeoutMs = defaults.timeoutMs, leaseMs = defaults.leaseMs, minHoldMs = 0 } = stored.options;
  const terms = { timeoutMs, leaseMs, minHoldMs };
  const grant = claimPending(draft, claimId, terms, mayStart, name);
  if (!grant) return undefined;
  if (group !== undefined) Object.assign(grant.holder, { group, turn: permit.turn });
  const { origin, retryOf, runId } = grant.holder;
  // The tick of a one-time task is claimed only once. Any further attempt is a retry of that work.
  if (stored.at !== undefined && origin === 'tick' && retryOf === undefined)
    state.stored = { ...state.stored!, claimed: true, workId: runId };

  // The stored input stays out of the holder, or a retry would inherit it and miss a newer one.
  const input = grant.holder.input ?? (grant.holder.rebooked ? undefined : stored.input);
  if (draft.actor.keepsInputs) draft.record({ ...runningRecord(draft.row.key, grant.holder), input });
  return Object.assign(grant, { terms, input });
}
