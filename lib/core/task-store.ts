import type { Clock } from './clock.js';
import type { ListedState, Marks } from './row-marks.js';
import type { TaskLockError } from './task-lock.error.js';
import type { HistoryEntry, StoredRecord } from './history-entry.js';
import type { Controls, TaskRow, TaskState } from './task-row.js';

/** Where tasks are kept. Opaque: pass one of this package's stores, and do not implement it. */
export interface TaskStore {
  readonly storeKind: string;
  /**
   * Checks the server and the format. Each app gets a connection of its own.
   * @internal
   */
  connect(settings: StoreSettings): Promise<StoreConnection>;
}

export interface StoreSettings {
  /** Bounds each wait for the store, and how long a frozen client can keep a row locked. Well under a lease. */
  deadlineMs: number;
  /** The app's clock, for a store that has none of its own. */
  clock: Clock;
  warn(message: string): void;
}

/** When a row next needs looking at. */
export interface WakeTimes {
  /** By an instance that has the task, or holds it. Never after `tidyAt`. Indexed. */
  wakeAt?: number;
  /** By any instance. */
  tidyAt?: number;
}

export interface RowWrite extends WakeTimes {
  /** Stored as both `controls` and `applied`. */
  controls: Controls;
  state: TaskState;
  /** Each replaces the record with its id, or is added. No id comes twice. */
  records: HistoryEntry[];
  /**
   * Only leases differ from the row, and there are no records. `applied` then stays as it is, so that an edit in
   * SQL is still found. A store that locks no rows may put the new leases into a row that has changed otherwise.
   */
  holderOnly?: true;
}

/**
 * Pure, and leaves `row` untouched. `now` is the store's time, read during this call of `change` and no
 * earlier than the row's last write. `undefined` writes nothing. `'delete'` forgets the row, but not its history.
 */
export type Decide = (row: TaskRow, now: number) => RowWrite | 'delete' | undefined;

export interface ChangeTarget {
  key: string;
  /** Makes a `newRow` if there is none, or adopts a row that is not yet ours. Otherwise both are `'missing'`. */
  create: boolean;
}

export interface ChangeOptions {
  /** Leases depend on it, and it writes no history. It must wait behind no other call. */
  renewal?: boolean;
  /**
   * It only ends a run that this connection holds. So `now` may be an estimate, from before this call, if the write
   * then lands as `QuickRelease` demands.
   */
  release?: boolean;
  /** How long the rows may stay locked while we are silent, if our event loop has been blocked for near the deadline. */
  lockMs?: number;
  /** A store may call it to say that each later `decide` gets a time which it has yet to read. */
  beforeClockRead?: () => void;
}

/**
 * `'done'`: what `decide` last returned for the key is durable. `'busy'`: someone else is changing the row and
 * nothing was written. An error: this store cannot keep the key.
 */
export type ChangeStatus = 'done' | 'busy' | 'missing' | TaskLockError;

export interface RowsAt<Row> {
  now: number;
  rows: Row[];
}

/** Part of a list. It can be empty and still have a `next`, and a row may come in more than one page. */
export interface Page<Row> extends RowsAt<Row> {
  /** Pass it to the same call for the next page. */
  next?: string;
}

export interface DueKey {
  key: string;
  wakeAt: number;
}

export interface DueRows extends Page<WakeTimes & { key: string }> {
  /** On the first page: some of the one-off keys whose `forgetAt` has come. They are never among `rows`. */
  expired?: string[];
  /** The earliest `wakeAt` of each handler's due rows that match `awaitsHandler`. Those are never among `rows`. */
  handlers?: { handler: string; wakeAt: number }[];
  /** On the first page, for each watched key that has a feed: text that changes with that, and with its `lastSuccessAt`. */
  watched?: { key: string; version: string }[];
}

export interface ListFilter {
  /** A row must match one of these. */
  marks: Marks[];
  /** The store may leave out keys that do not have this text in any case. */
  search?: string;
}

/** How many rows of a handler match `IS_STORED`, and how many of those match each of `STATE_MARKS`. */
export type StoredCounts = Record<'tasks' | ListedState, number> & { name: string };

/** The most rows in a page of `poll`, and the most `expired` keys. */
export const POLL_PAGE_SIZE = 1000;
/** How many rows a store reads at a time for `scan`. */
export const SCAN_PAGE_SIZE = 500;
/** The most keys that `read` takes. */
export const KEYS_PER_READ = 200;

export interface ScanFilter {
  /**
   * Every row that is damaged in a way that the server can see, or in which `problemsOf` may find a problem. The server
   * leaves out most others, so that they cost the app nothing. Without `liveBootIds`, a missing host is no problem.
   */
  suspects?: { liveBootIds?: string[]; liveHandlers?: string[] };
}

export interface Fence {
  key: string;
  token: number;
  /** For an attempt at a shard. `token` is then that of the whole. */
  shard?: { index: number; token: number };
  /** Bounds how long a holder frozen inside the transaction keeps its locks. */
  leaseMs: number;
  /** Throws if the holder knows that it has lost the key. Called just before the commit. */
  assertHeld(): void;
  /** Called when the store finds that the token may not commit. */
  onRefused?(): void;
}

/** A transaction keeps a task's fence locked past the end of its lease. */
export interface LockedFence {
  /** The transaction has been told to end, so nobody needs to act. */
  isEnding: boolean;
  /** Names the task, the cause and the remedy. */
  message: string;
}

/** Gives `send` a statement for the caller's open transaction, and resolves once that is certain to guard its commit. */
export type PassFence = (send: (sql: string) => unknown) => Promise<void>;

/**
 * A store decides nothing: it applies the state machine atomically, and reads. Every call but `transaction` and `fenced`
 * settles in bounded time, and a failure is a `TaskLockError` with the code `STORE_UNAVAILABLE`.
 */
export interface StoreConnection {
  /**
   * Reads, decides and writes each of up to 200 distinct keys atomically, together with its records, and never
   * waits for a row. May call `decide` again for a key, but not once it has settled. Statuses come in the order of
   * `targets`. A rejection leaves the outcome unknown; a write that lands after it lands only on an unchanged row.
   */
  change(targets: ChangeTarget[], decide: Decide, options?: ChangeOptions): Promise<ChangeStatus[]>;
  /** In one round trip, a page of the rows whose `wakeAt` is at most `withinMs` ahead. */
  poll(withinMs: number, next?: string, watchedKeys?: string[]): Promise<DueRows>;
  /** The earliest `limit` of the handler's rows that `poll` leaves out. */
  pollHandler(handler: string, withinMs: number, limit: number): Promise<RowsAt<DueKey>>;
  /** The keys whose `controls` differ from `applied`. One round trip to a server. */
  findEdited(): Promise<string[]>;
  /** The rows with exactly these keys, up to 200. Only ours. One that cannot be read comes with its `damage`. */
  read(keys: string | string[]): Promise<RowsAt<TaskRow>>;
  /** As `read`, for all rows that pass the filter. */
  scan(filter: ScanFilter, next?: string): Promise<Page<TaskRow>>;
  /** As `read`, for up to `limit` rows whose keys come after `after`, in the store's order of keys. `next` is a key. */
  list(filter: ListFilter, limit: number, after?: string): Promise<Page<TaskRow>>;
  /** The counts of all pages add up. A handler without rows is left out. */
  countStored(next?: string): Promise<{ handlers: StoredCounts[]; next?: string }>;
  /** Rejects if a claim could not be written now, with its record if `withHistory`. Leaves nothing behind. */
  checkWritable(withHistory: boolean): Promise<void>;

  /** Newest first, by `sequence`, down to `fromSequence`. A record that cannot be read is left out. */
  history<Entry extends HistoryEntry = StoredRecord>(
    key: string,
    limit: number,
    beforeSequence?: number,
    fromSequence?: number,
  ): Promise<Entry[]>;
  findRecord(id: string): Promise<StoredRecord | undefined>;
  /** Writes them all or none, as a change would, but with no row. */
  putRecords(records: HistoryEntry[]): Promise<void>;
  /**
   * Deletes up to `limit` of the key's records beyond its newest `keep`, and up to as many under its `partsKey` that are
   * older than those. Says how many in all, but no more than `limit`.
   */
  trimHistory(key: string, keep: number, limit: number): Promise<number>;
  /** Deletes up to `limit` records whose `finishedAt`, or else `startedAt`, is before `time`, and says how many. */
  pruneHistory(time: number, limit: number): Promise<number>;

  /** Marks an instance's ids live for `forMs`. False if any was not live until now. Usually one round trip. */
  heartbeat(ids: string | string[], forMs: number): Promise<boolean>;
  /** Forgets these ids, and any other that is no longer live. */
  leave(ids?: string | string[]): Promise<void>;
  /** The live ids. `now` is read no later than they are. */
  liveInstances(): Promise<RowsAt<string>>;

  /**
   * Commits only while `fenceTokens` of the key's state has the `requiredTokens`, and otherwise rejects with
   * `LOCK_LOST`. A change of one of them is `'busy'` between the check and the commit. Absent where the store
   * cannot give this. The `manager` is the store's own kind of handle on the transaction.
   */
  transaction?<T>(fence: Fence, work: (manager: unknown) => Promise<T>): Promise<T>;
  /** The same for a transaction that `work` opens itself, from when `pass` resolves. A run always gives the same `fence`. */
  fenced?<T>(fence: Fence, work: (pass: PassFence) => Promise<T>): Promise<T>;
  /**
   * Ends the transactions that lock the `staleFences` of up to 200 keys, as a `change` that meets one has the store do
   * too. Gives the keys that had such a lock. Absent where a store cannot end a transaction.
   */
  freeFences?(keys: string[]): Promise<Map<string, LockedFence>>;
  /** The `message` of a locked fence that has lately made this key `'busy'`. */
  whyLocked?(key: string): string | undefined;

  /** Leaves no timer and no connection of its own. */
  close(): Promise<void>;
}
