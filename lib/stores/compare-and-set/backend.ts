// All that a server has to offer for tasks to be kept in it without row locks. It holds items of text, each under an id,
// and one ordered index of texts, in which each entry belongs to an item. It knows nothing of what they mean.

export interface Item {
  /** That of the commit which last wrote it. */
  version: string;
  value: string;
}

export interface Write {
  id: string;
  /** Absent to delete the item. */
  value?: string;
  /** These take the place of all index entries that the item had. */
  index?: string[];
  /** `value` is a number. If the item has one that is no higher, it keeps that and its entries, and only gets the version. */
  ifLower?: true;
}

/** Lands whole or not at all. */
export interface Commit {
  /** Each item that is written gets this. It is never used twice, and has no space in it. */
  version: string;
  /** It lands only if each of these items has this version or, where none is given, does not exist. */
  expected: { id: string; version?: string }[];
  /** No id comes twice. */
  writes: Write[];
  /** It lands only while the server's time is from `from` to before `until`. See `arrivalTime`. */
  during?: { from: number; until: number };
  /** What to try if an item is not as expected. A backend may ignore it, and refuse the commit. */
  otherwise?: Patch;
}

/** Replaces pieces of an item's value, if it has them all and the server's time is before `until`. Its index entries stay. */
export interface Patch {
  id: string;
  version: string;
  pieces: { from: string; to: string }[];
  until: number;
}

/** A place in the index. The second form stands for `prefix` and the `sortable` server's time plus `inMs`. */
export type Bound = string | { prefix: string; inMs: number };

/** The index entries from `from` to before `before`, in the order of their bytes in UTF-8. */
export interface Range {
  from: Bound;
  before: Bound;
}

export interface Scan extends Range {
  /** Default: all. */
  limit?: number;
  offset?: number;
  backwards?: boolean;
}

/** One result for each thing that was asked for, and the server's time, which is no earlier than any write that they show. */
export interface Found<Result> {
  now: number;
  results: Result[];
}

/** A backend in this process answers at once, so that nothing can come between a read and its commit. */
export type Answer<T> = T | Promise<T>;

/**
 * Each call is one round trip, and settles in bounded time. It fails with `STORE_UNAVAILABLE`, as it must if the server
 * holds another format. A commit that has failed must not land later.
 */
export interface Backend {
  /** The app's transactions can add items to it, so each change has to look for entries in the inbox. */
  readonly hasInbox?: boolean;
  /**
   * The server's time when a request that is sent now could arrive, which is no earlier than its time now. Only a backend
   * that can keep a commit's `during` has this. It saves a read for a row that this connection wrote last.
   */
  arrivalTime?(): number;
  /**
   * The items as they all stood at one moment.
   * @param isForChange A copy that may be stale must not answer, even though no commit may follow.
   */
  read(ids: string[], isForChange?: boolean): Answer<Found<Item | undefined>>;
  /** Tries each in turn, and says whether it landed. */
  commit(commits: Commit[]): Answer<boolean[]>;
  scan(scans: Scan[]): Answer<Found<string[]>>;
  count(ranges: Range[]): Answer<number[]>;
  /** Waits for the calls that are under way. */
  close(): Answer<void>;
}

export const SORTABLE_DIGITS = String(Number.MAX_SAFE_INTEGER).length;

/** Text that sorts as the number does. */
export function sortable(number: number): string {
  const whole = Math.min(Math.max(0, Math.ceil(number)), Number.MAX_SAFE_INTEGER);
  return String(whole).padStart(SORTABLE_DIGITS, '0');
}

export function boundAt(bound: Bound, now: number): string {
  return typeof bound === 'string' ? bound : bound.prefix + sortable(now + bound.inMs);
}
