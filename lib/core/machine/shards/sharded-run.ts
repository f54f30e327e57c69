// A sharded run has no coordinator. It is the row's holder until its timeout, with no renewal, and each running
// shard has a lease of its own in the same row. The transition that ends the last shard ends the run.
import type { RunProgress } from '../../row/entries.js';
import type { Holder, ShardedRun, TaskState } from '../../row/task-row.js';
import type { ShardCounts } from '../../run.types.js';

/** The sharded run that is under way, if any. The row may still have one that has ended. */
export function shardedOf({ holder, sharded }: TaskState): ShardedRun | undefined {
  return sharded && sharded.runId === holder?.runId ? sharded : undefined;
}

/** The holder and its running shards. */
export function leasesOf(state: TaskState): Holder[] {
  return state.holder ? [state.holder, ...(shardedOf(state)?.running ?? [])] : [];
}

export function findLease(state: TaskState, claimId: string): Holder | undefined {
  return leasesOf(state).find((lease) => lease.claimId === claimId);
}

export function updateLeases(state: TaskState, update: (lease: Holder) => Holder): void {
  const sharded = shardedOf(state);
  state.holder &&= update(state.holder);
  if (sharded) state.sharded = { ...sharded, running: sharded.running.map(update) };
}

/** From when a shard could start, if any is waiting. */
export function shardReadyAt(state: TaskState): number | undefined {
  const sharded = shardedOf(state);
  if (sharded?.fresh.length) return state.holder!.startedAt;
  return sharded?.retries.length ? Math.min(...sharded.retries.map(({ notBefore }) => notBefore)) : undefined;
}

/** Since when shards have waited with none running. */
export function stalledSince(state: TaskState): number | undefined {
  const readyAt = shardReadyAt(state);
  return readyAt === undefined || state.sharded!.running.length > 0
    ? undefined
    : Math.max(readyAt, state.sharded!.movedAt);
}

export function sumProgress(parts: RunProgress[]): RunProgress {
  const sum: RunProgress = {};
  for (const { items, progress } of parts) {
    if (items) {
      const { succeeded = 0, failed = 0 } = sum.items ?? {};
      sum.items = { succeeded: succeeded + items.succeeded, failed: failed + items.failed };
    }
    if (progress) {
      const { done = 0, total } = sum.progress ?? {};
      sum.progress = {
        done: done + progress.done,
        total: progress.total === undefined ? total : (total ?? 0) + progress.total,
      };
    }
  }
  return sum;
}

export function countShards({ fresh, retries, running, succeeded, failed }: ShardedRun): ShardCounts {
  const counts: ShardCounts = {};
  const add = (state: keyof ShardCounts, count: number): void => {
    if (count > 0) counts[state] = (counts[state] ?? 0) + count;
  };
  add('waiting', fresh.length + retries.length);
  add('running', running.filter(({ shard }) => !succeeded.includes(shard!.index)).length);
  add('succeeded', succeeded.length);
  for (const { status } of failed) add(status, 1);
  return counts;
}
