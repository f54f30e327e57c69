// Whether and when work is tried again by itself. Runs and shards have the same rule.
import { DAY_MS } from '../../options/values.js';
import type { RetryAdvice } from '../../retry-errors.js';
import type { Holder, TaskState } from '../../row/task-row.js';
import type { RunStatus } from '../../run.types.js';
import type { WhenLost } from '../../task.types.js';
import { type Draft, shareOf } from '../draft.js';
import { isTick } from '../ticks/catch-up.js';
import { comingTickStart } from '../ticks/timing.js';
import { checkpointOf, lossesBefore } from './checkpoints.js';

/** This many lost attempts in a row fail work for good, since it may be what kills the process. */
export const MAX_LOSSES = 5;
/** After this many, work is a suspect. An instance reruns one suspect at a time, so that the guilty one dies alone. */
export const SUSPECT_LOSSES = 2;
/** A suspect's rerun waits for a random time of up to this share of a lease. */
const SUSPECT_DELAY = 1 / 3;

export interface NextAttempt {
  attempt: number;
  delayMs: number;
  losses?: number;
  /** See `Work.asked`. */
  asked?: true;
}

export function nextAttempt(
  draft: Draft,
  holder: Holder,
  status: RunStatus,
  advice?: RetryAdvice,
): NextAttempt | undefined {
  const { state } = draft;
  if (holder.cancel || status === 'succeeded' || advice === 'never') return undefined;
  // A shard's timeout is that of its sharded run, which its holder reaches a little before the store does.
  if (holder.shard && status === 'timed-out') return undefined;
  if (isCutOff(status) && whenLost(state, holder) === 'rerun') return rerun(draft, holder, status);
  const { retries = 0, retryDelayMs = 0, maxRetryDelayMs } = state.declaration ?? {};
  // A run that has booked its task's next time has said for itself how to go on.
  if (retries === 0 || holder.rebooked) return undefined;
  // A shutdown is no fault of the job's, so it uses up no retry.
  if (status === 'interrupted') return { attempt: holder.attempt, delayMs: 0 };
  if (holder.attempt > retries) return undefined;
  const doubledMs = retryDelayMs * 2 ** Math.min(holder.attempt - 1, 64);
  const delayMs = advice ?? Math.min(doubledMs, maxRetryDelayMs ?? Math.max(DAY_MS, retryDelayMs));
  return { attempt: holder.attempt + 1, delayMs: delayMs + retryJitterMs(draft, holder, delayMs) };
}

/**
 * A random share of `jitterMs`. A retry is dropped if it is due after its sharded run's timeout, or after a tick that
 * takes its place. Jitter must not bring that about, so it takes at most half of the time that is left.
 */
function retryJitterMs(draft: Draft, holder: Holder, delayMs: number): number {
  const jitterMs = draft.state.declaration?.jitterMs;
  if (!jitterMs) return 0;
  const givesWayAt = isTick(holder) && draft.catchUp !== 'all' ? comingTickStart(draft) : undefined;
  const leftMs = (holder.shard ? holder.timeoutAt : (givesWayAt ?? Infinity)) - draft.now - delayMs;
  return Math.floor(shareOf(holder.claimId) * Math.max(0, Math.min(jitterMs, leftMs / 2)));
}

/** The run ended through no fault that the job reported. */
export function isCutOff(status: RunStatus): boolean {
  return status === 'lost' || status === 'interrupted';
}

/** A one-time task has no next tick that would make up for a loss, and work with a checkpoint is made to go on. */
function whenLost(state: TaskState, holder: Holder): WhenLost {
  const { declaration, stored } = state;
  return (
    declaration?.whenLost ?? (stored?.at !== undefined || checkpointOf(state, holder) ? 'rerun' : 'fail')
  );
}

function rerun({ state, actor }: Draft, holder: Holder, status: RunStatus): NextAttempt | undefined {
  const { attempt, claimId } = holder;
  const before = lossesBefore(state, holder);
  if (status === 'interrupted') return { attempt, delayMs: 0, losses: before };
  const losses = (before ?? 0) + 1;
  if (losses >= MAX_LOSSES) return undefined;
  const delayMs = losses < SUSPECT_LOSSES ? 0 : Math.ceil(shareOf(claimId) * SUSPECT_DELAY * actor.leaseMs);
  return { attempt, delayMs, losses };
}
