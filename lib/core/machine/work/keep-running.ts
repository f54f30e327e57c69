// A task with `keepRunning` always has work: `state.restart` stands in its row for as long as it is declared so, and is
// claimed whenever the key is free. The end of each run only says from when.
import { DAY_MS } from '../../options/values.js';
import type { RetryAdvice } from '../../retry-errors.js';
import type { StoredRecord } from '../../row/entries.js';
import type { Holder, Restart, TaskState } from '../../row/task-row.js';
import { withdrawTrigger } from '../commands/commands.js';
import { type Draft, isHeld } from '../draft.js';
import { type ClaimStep, grantOf, start, takePendingWork } from '../leases/claim.js';
import { freeKey, RUN_LEASE } from '../leases/end-run.js';
import type { LeaseKind } from '../leases/lease-kind.js';
import { LATE_MS, skipReason, skipTicks } from '../ticks/catch-up.js';
import { dropRetries } from './failures.js';
import { workIdOf } from './work.js';

/** A run that fails sooner than this has failed quickly. */
export const STEADY_MS = 60_000;
const MAX_QUICK_FAILURES = 5;
const DEFAULT_MAX_DELAY_MS = 60_000;
/** Even with a `retryDelayMs` of 0, a job that ends at once must not keep the store busy. */
const MIN_DELAY_MS = 100;
/** Stands for no timeout. The record of a run under way expires only after its timeout, so it is never pruned either. */
const NO_TIMEOUT_MS = 365_000 * DAY_MS;

/**
 * Brings the row in line with its declaration and its pause. A request can change both, so call it after the requests
 * too.
 */
export function settleRestart(draft: Draft): void {
  const { state, controls, now } = draft;
  if (!state.declaration?.keepRunning) {
    if (!state.restart) return;
    state.restart = undefined;
    return askToStop(state);
  }
  const restart = (state.restart ??= firstAttempt(now));
  // An end that lies in the future dates from a clock that was ahead.
  if (controls.paused || (restart.failedAt ?? now) > now + LATE_MS) startNow(draft);
  if (controls.paused) askToStop(state, true);
  // What an earlier declaration has left waiting would never get the key.
  withdrawTrigger(draft);
  if (state.retries) dropRetries(draft, () => true);
  skipTicks(draft, state.dueTicks, skipReason(draft, isHeld(draft)));
  state.dueTicks = undefined;
}

/** Ends the back-off, and says whether there was one. */
export function startNow({ state, now }: Draft): boolean {
  const { restart } = state;
  if (!restart || restart.notBefore <= now) return false;
  state.restart = { ...restart, notBefore: now, failedAt: undefined };
  return true;
}

/** `terms.timeoutMs` only says for how long a mark of the Java scheduler counts. */
export const claimRestart: ClaimStep = (draft, claimId, terms) => {
  const { state } = draft;
  const endless = { ...terms, timeoutMs: NO_TIMEOUT_MS };
  const work = !isHeld(draft) && takePendingWork(draft, terms, (each) => each === state.restart);
  if (work) start(draft, claimId, endless, work).holder.leaseMs = terms.leaseMs;
  const grant = grantOf(draft, claimId);
  return grant && { ...grant, terms: endless };
};

/** Whether the task has failed quickly too often, and no run has lasted since. */
export function keepsFailing({ restart, holder }: TaskState): boolean {
  return restart?.isFailing === true && !(holder?.origin === 'keep-running' && provenMs(holder) >= STEADY_MS);
}

export const RESTART_LEASE: LeaseKind = {
  free: freeKey,

  succeed(draft, lease, record, isLate) {
    const { state } = draft;
    // After a reaping, the work has gone on in another run, and must not count as done.
    if (isLate) return;
    RUN_LEASE.succeed(draft, lease, record, isLate);
    if (!state.restart) return;
    const notBefore = Math.max(draft.now, lease.startedAt + delayAfter(state, 1));
    state.restart = { ...firstAttempt(notBefore), failedAt: draft.now };
  },

  // Only a claim that is given back comes with a delay to keep. `giveUp` decides what follows a run.
  queueRetry({ state, records }, lease, { delayMs }, endedAt) {
    if (!state.restart || !records.get(lease.runId)?.neverStarted) return false;
    const next = { workId: workIdOf(lease), retryOf: lease.runId, failedAt: endedAt };
    state.restart = { ...state.restart, ...next, notBefore: endedAt + delayMs };
    return true;
  },

  giveUp(draft, lease, record, advice) {
    const { state } = draft;
    if (!state.restart) return;
    const ranMs = record.status === 'lost' ? provenMs(lease) : record.finishedAt! - lease.startedAt;
    const before = ranMs >= STEADY_MS ? firstAttempt(0) : state.restart;
    const endedAt = Math.min(draft.now, lease.leaseUntil);
    const next = { ...before, workId: workIdOf(lease), retryOf: lease.runId, failedAt: endedAt };
    const isHandOver = record.status === 'cancelled' || lease.cancel;
    if (isHandOver || (ranMs >= STEADY_MS && advice === undefined))
      state.restart = { ...next, notBefore: endedAt };
    else backOff(draft, next, record, advice);
  },

  // `asked` keeps a holder's late report from changing what its reaping has decided.
  retries: ({ restart }) => restart && [{ retryOf: restart.retryOf, asked: true }],
  removeRetry: () => {},
  canReplace: () => false,
};

function backOff(draft: Draft, next: Restart, record: StoredRecord, advice?: RetryAdvice): void {
  const { state } = draft;
  const failuresInARow = next.attempt;
  const isFailing = next.isFailing || failuresInARow >= MAX_QUICK_FAILURES || advice === 'never' || undefined;
  const delayMs =
    typeof advice === 'number'
      ? Math.max(advice, MIN_DELAY_MS)
      : delayAfter(state, advice === 'never' ? Infinity : failuresInARow);
  state.restart = { ...next, attempt: failuresInARow + 1, isFailing, notBefore: next.failedAt! + delayMs };
  if (isFailing && !next.isFailing)
    draft.notices.push({ type: 'failed', record: draft.records.get(record.id)!, failuresInARow });
}

function delayAfter({ declaration }: TaskState, failures: number): number {
  const firstMs = Math.max(declaration?.retryDelayMs ?? 0, MIN_DELAY_MS);
  const longestMs = declaration?.maxRetryDelayMs ?? Math.max(DEFAULT_MAX_DELAY_MS, firstMs);
  return Math.max(MIN_DELAY_MS, Math.min(firstMs * 2 ** (failures - 1), longestMs));
}

/** For how long the holder is known to have lived: up to its last renewal. */
function provenMs({ startedAt, leaseUntil, leaseMs = 0 }: Holder): number {
  return leaseUntil - leaseMs - startedAt;
}

function firstAttempt(notBefore: number): Restart {
  return { origin: 'keep-running', attempt: 1, notBefore };
}

function askToStop(state: TaskState, isPaused?: true): void {
  const { holder } = state;
  if (holder?.origin === 'keep-running' && !holder.cancel)
    state.holder = { ...holder, cancel: 'asked', isPaused };
}
