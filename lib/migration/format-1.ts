// Two things that format 1 stored in another way. Each is converted at the row's first change.
import type { Holder, PendingRun, TaskState } from '../core/row/task-row.js';
import { noteMadeGood, workIdOf } from '../core/machine/work/work.js';

type WorkIdentity = Pick<Holder, 'origin' | 'scheduledAt' | 'triggerId'>;

/** Where format 1 noted work that had succeeded after its lease, so that an attempt under way got no retry. */
interface LateSuccesses {
  lateSuccess?: WorkIdentity;
  doneWork?: { claimId: string; works: WorkIdentity[] };
}

export function convertWorkOfFormat1(state: TaskState & LateSuccesses): void {
  const { holder, trigger, lateSuccess, doneWork } = state;
  if (lateSuccess ?? doneWork) {
    const done = [lateSuccess, ...(doneWork?.claimId === holder?.claimId ? (doneWork?.works ?? []) : [])];
    if (holder && done.some((work) => work && isSameWork(work, holder)))
      noteMadeGood(state, workIdOf(holder));
    state.lateSuccess = state.doneWork = undefined;
  }
  // A trigger for chosen shards was dated far ahead, and kept its true time beside the shards.
  const chosen: (PendingRun['chosen'] & { since?: number }) | undefined = trigger?.chosen;
  if (trigger && chosen?.since !== undefined) {
    const { since, ...shards } = chosen;
    state.trigger = { ...trigger, notBefore: since, chosen: shards };
  }
}

function isSameWork(a: WorkIdentity, b: WorkIdentity): boolean {
  return a.origin === b.origin && a.scheduledAt === b.scheduledAt && a.triggerId === b.triggerId;
}
