// Where format 1 differs from format 2. It kept each row as one JSON text, and all else as records of one history.
import type { StoredChange, StoredRecord, Success } from '../core/row/entries.js';
import type { CronSchedule, Holder, Host, PendingRun, TaskState, Work } from '../core/row/task-row.js';
import type { CommandOptions } from '../core/task.types.js';
import { shortHash } from '../core/text.js';
import type { Feed } from '../core/views/chain-state.js';

export type WorkIdentity = Pick<Work, 'origin' | 'scheduledAt' | 'triggerId'>;

/** How a schedule was typed. It holds only while `stored` describes the schedule. */
export type Spelling = CronSchedule & { stored: string };

/** A follower's work had its cause in `triggerId`. */
export interface OldState extends TaskState {
  hosts?: (Host & { digest2?: string })[];
  spellings?: { declared?: Spelling; override?: Spelling };
  /** The whole of a sharded run had the origin 'call'. */
  holder?: Holder & { trueOrigin?: Work['origin'] };
  /** A trigger for chosen shards was dated far ahead, and had its true time in `since`. */
  trigger?: PendingRun & { chosen?: { since?: number } };
  /** `successAt` is the row's `lastSuccessAt` as of the last success that was listed. */
  feed?: Feed & { successes?: Omit<Success, 'number'>[]; successAt?: number };
  /** Both name work that has succeeded after its lease. */
  lateSuccess?: WorkIdentity;
  doneWork?: { claimId: string; works: WorkIdentity[] };
  /** Failures for good since the success of `successAt`. */
  failures?: { count: number; successAt?: number };
  /** It held as of the command `commandId` at `checkedAt`. */
  pause?: CommandOptions & { commandId?: string; checkedAt?: number };
}

/** A shard's record has `partsKey` as its key, and the task's key in `shard`. */
export type OldRecord = StoredRecord & { shard?: { key?: string } };

type Place = Pick<StoredRecord, 'id' | 'key' | 'sequence' | 'startedAt' | 'finishedAt'>;

/** A change has a `finishedAt` a year ahead, so that it was pruned late. */
export type OldEntry =
  OldRecord | (Place & ({ status: 'log'; lines: string } | ({ status: 'change' } & StoredChange)));

export const PARTS_PREFIX = 'task-lock:parts:';
/** The hash of the task's key follows. */
export const CHANGES_PREFIX = 'task-lock:changes:';

/** The key in the history of a task's logs and shard records. */
export function partsKey(key: string): string {
  return PARTS_PREFIX + shortHash(key);
}
