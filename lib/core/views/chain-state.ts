// What a row stores for a chain. As in `task-row.ts`, a field may be added but never renamed or given a new meaning.
import type { Success } from '../row/entries.js';

/** The successes of a task that has followers. They are entries, numbered one by one from after `base` up to `last`. */
export interface Feed {
  last: number;
  base: number;
  /** The latest `at` of any success. */
  lastAt?: number;
  followers: string[];
  /** The latest claims whose run has not reported its end, and so may yet report a success. */
  open?: string[];
}

/** A follower's place in the feed of `key`. */
export interface Following {
  key: string;
  /** The number of the last success that is owed, due, started or skipped. */
  cursor: number;
  /** The feed's `lastAt` at that point. A feed that was restored from a copy uses its numbers again. */
  cursorAt?: number;
  /** The first and last numbers of the successes that wait in the feed, because `due` has no room for them yet. */
  owed?: [first: number, last: number][];
  /** The next few to run, oldest first. */
  due?: Success[];
}
