import type { Clock } from '../clock.js';
import type { GroupCall } from '../limits/queues.js';
import type { Round } from '../limits/round.js';
import type { Usage } from '../limits/usage.js';
import type { HandlerLimits } from '../options/limit-options.js';
import type { Entry, EntryKind, NewInboxEntry } from '../row/entries.js';
import type { RowIndex, RowKind, WakeTimes } from '../row/row-index.js';
import type { TaskLockError } from '../task-lock.error.js';
import type { Controls, TaskRow, TaskState } from '../row/task-row.js';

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
  /** For data in an earlier format. */
  upgrade: UpgradeSettings;
}

export interface UpgradeSettings {
  /** How long the runs that are converted are kept. */
  keepMs: number;
  /** How long to wait for older instances, which may have just stopped. */
  waitMs: number;
  /** Cuts them off at once instead. */
  force?: boolean;
  /** Only logs what would be done. `connect` then rejects with `DryRunDone`. */
  dryRun?: boolean;
  log(message: string): void;
}

export interface RowWrite {
  /** Stored as both `controls` and `applied`. */
  controls: Controls;
  state: TaskState;
  index: RowIndex;
  /** Each replaces the entry with its kind and id, or is added. None comes twice. */
  entries: Entry[];
  /** The ids of entries in the row's `inbox`. They are deleted in the same commit. */
  taken?: string[];
  /** The ids of checkpoints, which are deleted in the same commit. */
  dropped?: string[];
  /**
   * The ids that `addCheckpoint` may have been given under the leases that this write ends. A store that has that call reads
   * them at a time when those leases' fences let no commit through. If it finds any, it does not write this, but has the
   * row decided again with them as `committed`.
   */
  checkpointsToRead?: string[];
  /** They land with the row. No group comes twice. */
  calls?: GroupCall[];
  /**
   * Only leases differ from the row, and there are no entries. `applied` then stays as it is, so that an edit in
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
  /**
   * Makes a `newRow` if there is none, or adopts a row that is not yet ours. Otherwise both are `'missing'`, unless the
   * key has entries in the inbox.
   */
  create: boolean;
}

/** Has a change also take the earliest rows of a queue that are due, and that nobody else is changing. */
export interface DueRows {
  queue: string;
  limit: number;
  /** Keys to leave out. */
  except: string[];
  /**
   * With this, `queue` is a handler's name, and the round picks among the rows of all its queues, after the targets have
   * been decided. If the round is lost before it has picked, `onFound` is not called.
   */
  round?: Round;
  /**
   * Called once, before any of the rows is decided. Each key then counts as a further target. A row may have left the
   * queue by the time it is decided, and a store that locks no rows may pass some over.
   *
   * @param hasMore More rows may be due already.
   * @param nextAt The earliest `wakeAt` in the queue that was still to come.
   */
  onFound(keys: string[], hasMore: boolean, nextAt: number | undefined): void;
}

export interface ChangeOptions {
  /** At most one for each queue. The statuses of their rows follow those of the targets, in the order of `onFound`. */
  due?: DueRows[];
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

export interface DueKey {
  key: string;
  wakeAt: number;
}

export interface PollRequest {
  withinMs: number;
  /** How many rows of `ANY_INSTANCE` to pass over, for a later page. */
  offset?: number;
  /** Further queues, of which only the earliest row matters, or for `groupsOf` a handler the earliest place. */
  queues?: string[];
  /** Keys whose feed matters. */
  upstreams?: string[];
  /** Whether failures matter. */
  failures?: boolean;
  /** Whether the inbox matters. */
  inbox?: boolean;
}

/** `rows` has up to `POLL_PAGE_SIZE` of the queue `ANY_INSTANCE`, earliest first. */
export interface Poll extends RowsAt<WakeTimes & { key: string }> {
  /** The earliest `wakeAt` of each of the `queues` that has a row within the time. */
  queues: Map<string, number>;
  /** The `feedAt` of each of the `upstreams` that has one. */
  feeds: Map<string, number>;
  /** The lowest `sequence` of a failure. */
  firstFailure?: number;
  /** Whether any entry waits in the inbox. */
  hasInbox?: boolean;
}

/** A row passes if its index has all that is given. Without `kind`, any but `'hidden'`. */
export interface KeyFilter {
  kind?: RowKind;
  /** Only together with `kind`. */
  owner?: string;
  /** One of these, none of which is 0. */
  statuses?: number[];
  /** Text in the key, in any case. */
  search?: string;
}

/** Keys in the store's order. Some may not pass the filter. A page can be empty and still have a `next`. */
export interface KeyPage {
  keys: string[];
  /** The `after` of the next page. */
  next?: string;
}

/** How many stored tasks of the handler have this status or, with none, how many there are. */
export interface StoredCount {
  handler: string;
  status?: number;
  tasks: number;
}

/** The rows in a handler's queues, with the earliest `wakeAt` among them. */
export interface Backlog {
  tasks: number;
  since?: number;
}

/** Both by queue. One that has used nothing may be left out. */
export interface LimitsUsed {
  now: number;
  usages: Map<string, Usage>;
  runs: Map<string, number>;
}

/** The entries of one kind and key whose sequence is from `from` to before `before`. */
export interface EntryRange<Kind extends EntryKind = EntryKind> {
  kind: Kind;
  key: string;
  from?: number;
  before?: number;
  /** Only changes with the status `ROUTINE`. */
  isRoutine?: boolean;
}

export interface EntryPage<Kind extends EntryKind> extends EntryRange<Kind> {
  limit: number;
  /** How many to pass over first. */
  offset?: number;
  /** Default: newest first. */
  oldestFirst?: boolean;
}

export interface Instance {
  /** Its boot id. */
  id: string;
  /** Its `instanceId`. */
  name: string;
  startedAt: number;
  handlers: string[];
  /** For those of its handlers that have any. */
  limits?: (HandlerLimits & { handler: string })[];
  hasOnFailure: boolean;
}

export const POLL_PAGE_SIZE = 1000;
/** The most keys that `read` and `change` take. */
export const KEYS_PER_READ = 200;
/** The most keys that `read` takes `withoutInputs`, when the rows are small. */
export const KEYS_PER_BARE_READ = 1000;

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
 * A store decides nothing: it applies the state machine atomically, and reads. Every call but `transaction`, `fenced`,
 * `addToInbox` and `addCheckpoint` settles in bounded time, and a failure is a `TaskLockError` with the code `STORE_UNAVAILABLE`.
 */
export interface StoreConnection {
  /**
   * Reads, decides and writes each of up to 200 distinct keys, and each `due` row, atomically, together with its entries, and never
   * waits for a row. May call `decide` again for a key, but not once it has settled. Statuses come in the order of
   * `targets`. A rejection leaves the outcome unknown; a write that lands after it lands only on an unchanged row.
   */
  change(targets: ChangeTarget[], decide: Decide, options?: ChangeOptions): Promise<ChangeStatus[]>;
  /** The rows with exactly these keys. Only ours. One that cannot be read comes with its `damage`. */
  read(keys: string | string[], options?: { withoutInputs?: boolean }): Promise<RowsAt<TaskRow>>;
  /** Rejects if a claim could not be written now, with its record if `withHistory`. Leaves nothing behind. */
  checkWritable(withHistory: boolean): Promise<void>;

  // These go by each row's `RowIndex` alone, so each costs what it finds, whatever else the store holds.

  /** All that an instance looks for each second, in one round trip. */
  poll(request: PollRequest): Promise<Poll>;
  /** The queue's earliest rows whose `wakeAt` is at most `withinMs` ahead. Without that, any rows of the queue. */
  listQueue(queue: string, limit: number, withinMs?: number): Promise<RowsAt<DueKey>>;
  /** For each handler, what `listQueue` could give of all its queues. It may cost as much as its groups have rows. */
  readBacklogs(handlers: string[], withinMs?: number): Promise<Backlog[]>;
  /** The queues of the handler's first groups in line, whose place is at most `withinMs` ahead if that is given. */
  listGroups(handler: string, limit: number, withinMs?: number): Promise<string[]>;
  /** The usages of the handler and of these of its queues, and all its runs. */
  readLimits(handler: string, queues: string[]): Promise<LimitsUsed>;
  listKeys(filter: KeyFilter, limit: number, after?: string): Promise<KeyPage>;
  /** For each of the texts, the least owner above it among the rows of this kind. */
  nextOwners(kind: RowKind, after: string[]): Promise<(string | undefined)[]>;
  /** Covers at least these handlers. */
  countStored(handlers: string[]): Promise<StoredCount[]>;
  /** Up to `limit` keys each whose `problemAt` has come, and whose `passedAt` has not. */
  findSuspects(limit: number): Promise<string[]>;
  /** The keys of rows that were edited by hand since their last write. */
  findEdited(): Promise<string[]>;

  /** An entry that cannot be read is left out. */
  readEntries<Kind extends EntryKind>(page: EntryPage<Kind>): Promise<Entry<Kind>[]>;
  /** The entry with this id, of any of the kinds. */
  findEntry<Kind extends EntryKind>(kinds: Kind[], id: string): Promise<Entry<Kind> | undefined>;
  /** Writes them all or none, as a change would, but with no row. For `taken`, see `RowWrite`. */
  putEntries(entries: Entry[], taken?: string[]): Promise<void>;
  /** Gives a failure a higher sequence, or with none deletes it. Says whether it did: only if it was still as given. */
  moveFailure(failure: Entry<'failure'>, sequence?: number): Promise<boolean>;
  /** Deletes up to `limit` entries, oldest first, and says how many. */
  deleteEntries(range: EntryRange, limit: number): Promise<number>;
  /** Deletes up to `limit` entries of each kind whose `expiresAt` has come. Says whether there may be more. */
  pruneEntries(limit: number): Promise<boolean>;
  /** Applies `reviewPlace` to about `limit` groups, and forgets expired usages. Gives the `after` of the next call, if any. */
  pruneGroups(limit: number, after?: string): Promise<string | undefined>;

  /**
   * Adds an entry to the inbox as part of the caller's open transaction, and locks no task's row. `transaction` is what the
   * user gave to `inTransaction`, unchecked. A refusal of ours leaves it usable. Absent where the store shares no
   * transaction with the app. A store that has it gives each row of a `change` its `inbox`. Each entry that
   * was committed before that call is either there or has been applied to the row.
   *
   * @param onCommit Called by a store that can tell when the entry has been committed.
   */
  addToInbox?(transaction: unknown, entry: NewInboxEntry, onCommit: () => void): Promise<void>;
  /** The entries that wait in the inbox, in the order of their ids. */
  listInbox(limit: number, afterId?: string): Promise<Pick<Entry, 'id' | 'key'>[]>;

  /** Marks the instance live for `forMs`. False if it was not live until now. Rejects if the store has another format. */
  heartbeat(instance: Instance, forMs: number): Promise<boolean>;
  /** Forgets the instance with this id, and any other that is no longer live. */
  leave(id?: string): Promise<void>;
  /** `now` is read no later than they are. */
  liveInstances(): Promise<RowsAt<Instance>>;

  /**
   * Commits only while `fenceTokens` of the key's state has the `requiredTokens`, and otherwise rejects with
   * `LOCK_LOST`. A change of one of them is `'busy'` between the check and the commit. Absent where the store
   * cannot give this. The `manager` is the store's own kind of handle on the transaction.
   */
  transaction?<T>(fence: Fence, work: (manager: unknown) => Promise<T>): Promise<T>;
  /** The same for a transaction that `work` opens itself, from when `pass` resolves. A run always gives the same `fence`. */
  fenced?<T>(fence: Fence, work: (pass: PassFence) => Promise<T>): Promise<T>;
  /**
   * Adds or replaces the entry as part of the caller's open transaction, and locks no other row. `transaction` is what the
   * user gave to `run.checkpoint`, unchecked. Present wherever `transaction` or `fenced` is.
   */
  addCheckpoint?(transaction: unknown, entry: Entry<'checkpoint'>): Promise<void>;
  /**
   * Ends the transactions that lock the `staleFences` of up to 200 keys, as a `change` that meets one has the store do
   * too. Gives the keys that had such a lock. Absent where a store cannot end a transaction.
   */
  freeFences?(keys: string[]): Promise<Map<string, LockedFence>>;
  /** The `message` of a locked fence that has lately made this key `'busy'`. */
  whyLocked?(key: string): string | undefined;

  // A hint says only that a poll may now find something new, so any of them may be lost. Both calls are absent where a
  // store cannot push.

  /** Tells every connection that listens, this one too. It is never part of a commit. */
  sendHint?(senderId: string): Promise<void>;
  /**
   * Listens until `close`, and begins again by itself after any failure. Each time that it begins, `onHint` is called
   * without a sender, in place of the hints that were missed. Call it once.
   */
  listenForHints?(onHint: (senderId?: string) => void): void;

  /** Leaves no timer and no connection of its own. */
  close(): Promise<void>;
}
