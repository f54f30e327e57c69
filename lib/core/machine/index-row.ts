import { indexedSlot, queueOf } from '../limits/queues.js';
import { ANY_INSTANCE, EXPIRED, type RowIndex, STATUS_FLAGS } from '../row/row-index.js';
import type { TaskState } from '../row/task-row.js';
import type { RunOrigin, RunStatus } from '../run.types.js';
import type { OneTimeOutcome, TaskKind } from '../task.types.js';
import { problemAt } from '../views/problems.js';
import { isKnown } from './commands/commands.js';
import type { Draft } from './draft.js';
import { wakeTimes } from './settle.js';

const FAILED_STATUSES: readonly RunStatus[] = ['failed', 'timed-out', 'lost', 'interrupted'];

/** It must not depend on `now`, because a store keeps the index until the row is next written. */
export function indexRow(draft: Draft): RowIndex {
  const { state, schedule } = draft;
  const { wakeAt, tidyAt } = wakeTimes(draft);
  return {
    kind: (isKnown(state) && kindOf(state)) || 'hidden',
    owner: state.stored?.handler ?? state.hosts?.at(-1)?.bootId ?? '',
    status: statusOf(draft),
    queue: state.forgetAt === undefined ? (waitingQueue(state) ?? ANY_INSTANCE) : EXPIRED,
    slot: indexedSlot(state),
    wakeAt,
    tidyAt,
    problemAt: problemAt(draft),
    passedAt: schedule && Math.floor((state.sequence ?? 0) / 1000),
    feedAt: state.feed?.last,
  };
}

export function kindOf({ stored, declaration, holder, lastRun }: TaskState): TaskKind | undefined {
  if (stored) return 'stored';
  if (declaration) return 'declared';
  return (holder ?? lastRun) && 'lock';
}

/** @param running The origin of the run under way. One that keeps running may never end, and so never clear a failure. */
export function isFailed(
  paused: boolean,
  outcome?: OneTimeOutcome,
  lastStatus?: RunStatus,
  running?: RunOrigin,
): boolean {
  if (running === 'keep-running') return false;
  return (
    !paused && (outcome === 'failed' || (lastStatus !== undefined && FAILED_STATUSES.includes(lastStatus)))
  );
}

/** A stored task that is unfinished and free matters only to the instances that have its handler. */
export function waitingQueue({ stored, declaration, holder }: TaskState): string | undefined {
  return declaration && !holder && stored ? queueOf(stored.handler, stored.options.group) : undefined;
}

function statusOf({ state, controls: { paused } }: Draft): number {
  const { holder, trigger, retries, stored, lastRun } = state;
  return (
    (holder ? STATUS_FLAGS.running : 0) +
    ((trigger ?? retries) ? STATUS_FLAGS.pending : 0) +
    (isFailed(paused, stored?.outcome, lastRun?.status, holder?.origin) ? STATUS_FLAGS.failed : 0) +
    (paused ? STATUS_FLAGS.paused : 0)
  );
}
