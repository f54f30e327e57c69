import { leasesOf } from '../machine/shards/sharded-run.js';
import { TaskLockError } from '../task-lock.error.js';
import type { Holder, TaskRow, TaskState } from './task-row.js';
import type { Fence } from '../store/task-store.js';
import { quote, shortHash } from '../text.js';

/** A commit that was under way as its lease ended gets this long to finish. */
const COMMIT_GRACE_MS = 250;

/** The fence of a lease that is over, and that the row still names. */
export interface StaleFence {
  name: string;
  token: number;
}

const fenceName = (key: string, { shard }: Holder): string => (shard ? shardFenceKey(key, shard.index) : key);

/** By the name of each fence of the task: the only token under which `run.transaction` may commit. Others have none. */
export function fenceTokens(key: string, state: TaskState): Map<string, number> {
  const fenced = leasesOf(state).filter((lease) => lease.fenced);
  return new Map(fenced.map((lease) => [fenceName(key, lease), lease.token]));
}

/** Any change of the row moves these, unless a transaction keeps one of them locked. */
export function staleFences({ key, state }: TaskRow, now: number): StaleFence[] {
  return leasesOf(state)
    .filter(({ fenced, leaseUntil }) => fenced && leaseUntil + COMMIT_GRACE_MS <= now)
    .map((lease) => ({ name: fenceName(key, lease), token: lease.token }));
}

/** It is hashed, because the key may have the full length already. */
export function shardFenceKey(key: string, index: number): string {
  return `task-lock:shard:${shortHash(key)}:${index}`;
}

/** What a commit needs. A shard also needs the key's fence, which is the only one that a repair knows to move. */
export function requiredTokens({ key, token, shard }: Fence): [name: string, token: number][] {
  return shard
    ? [
        [key, token],
        [shardFenceKey(key, shard.index), shard.token],
      ]
    : [[key, token]];
}

/** For a store that finds another token than the run's. Tells the run to stop, and gives the error to throw. */
export function refuseFence(fence: Fence, cause?: unknown): TaskLockError {
  fence.onRefused?.();
  return new TaskLockError(
    'LOCK_LOST',
    `This run no longer holds task ${quote(fence.key)}, so the fence refused its transaction. Let the job ` +
      'end: the next holder does the work.',
    cause === undefined ? undefined : { cause },
  );
}
