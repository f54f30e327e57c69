// A broadcast is one hidden row for each instance that is to run it. The caller writes an offer into the row: a lease in
// that instance's name, which nobody renews. The instance swaps it for a lease of its own and runs the handler. Either
// lease is reaped like any other, so an instance that dies gives `lost`, whether or not the caller is still there.
import type { HandlerSettings } from '../../options/stored-options.js';
import type { StoredRecord } from '../../row/entries.js';
import type { TaskState } from '../../row/task-row.js';
import type { Draft } from '../draft.js';
import { type Grant, grantOf, newLease, start } from '../leases/claim.js';
import { freeKey } from '../leases/end-run.js';
import type { LeaseKind } from '../leases/lease-kind.js';
import { adoptRetention } from '../retention.js';

/** For how long the row keeps the record of its run for the caller. */
export const KEEP_ANSWER_MS = 5 * 60_000;

const NOT_TAKEN =
  'The instance never took the broadcast: it shut down, died, was frozen or could not reach the store.';

export interface Offer {
  handler: string;
  /** JSON text. */
  input?: string;
  /** The `instanceId` of the instance that is to run it. */
  instanceId: string;
  /** How long that instance has to take it. */
  forMs: number;
}

/** The start of the key of each row that is for this instance. A poll gives only keys, and this is how it finds its own. */
export function broadcastPrefix(bootId: string): string {
  return `broadcast:${bootId}:`;
}

export function offer(draft: Draft, { handler, input, instanceId, forMs }: Offer): void {
  const { state, actor, now } = draft;
  // The request may have been sent twice.
  if (state.broadcast) return;
  adoptRetention(draft);
  const work = { origin: 'broadcast', attempt: 1, input } as const;
  const lease = newLease(draft, work, actor.newId(), draft.nextToken(), forMs, now + 2 * forMs);
  state.holder = { ...lease, handler, instanceId };
  state.broadcast = { isOffered: true };
  draft.notices.push({ type: 'commanded' });
}

/** Ends an offer whose instance is known to be gone, unless it has been taken. */
export function expireOffer({ state, now }: Draft): void {
  if (state.broadcast?.isOffered) state.holder = { ...state.holder!, leaseUntil: now };
}

export function claimOffer(
  draft: Draft,
  claimId: string,
  handlerOf: (name: string) => HandlerSettings | undefined,
): Grant | undefined {
  const { state } = draft;
  const { holder } = state;
  const handler = holder?.handler === undefined ? undefined : handlerOf(holder.handler);
  if (!holder || !handler) return undefined;
  const terms = { timeoutMs: handler.defaults.timeoutMs, leaseMs: handler.defaults.leaseMs, minHoldMs: 0 };
  if (state.broadcast?.isOffered) {
    state.broadcast = {};
    start(draft, claimId, terms, holder, undefined, handler.name);
  }
  const grant = grantOf(draft, claimId);
  return grant && { ...grant, terms };
}

/** Since when the row has waited for its instance, if it does. */
export function offeredSince({ broadcast, holder }: TaskState): number | undefined {
  return broadcast?.isOffered && holder?.startedAt;
}

/** Nothing follows the one attempt, and its caller hears of a failure in place of `onFailure`. */
export const BROADCAST_LEASE: LeaseKind = {
  free(draft, lease, record, endedAt) {
    if (draft.state.broadcast?.isOffered) {
      const error = { name: 'TaskLockError', message: NOT_TAKEN };
      Object.assign(record, { error, neverStarted: true });
    }
    freeKey(draft, lease, record, endedAt);
    keepAnswer(draft, record);
  },
  succeed: (draft, _lease, record) => keepAnswer(draft, record),
  queueRetry: () => false,
  giveUp: () => {},
  retries: () => undefined,
  removeRetry: () => {},
  canReplace: () => false,
};

function keepAnswer({ state, now }: Draft, record: StoredRecord): void {
  state.broadcast = { answer: { ...record, input: undefined } };
  state.forgetAt = now + KEEP_ANSWER_MS;
}
