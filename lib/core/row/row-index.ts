// What a store must find or count about a row. The state machine works it out at each write, and a store keeps it in
// columns or index entries, so that nothing ever searches inside a row's state.
import type { TaskFilter, TaskKind } from '../task.types.js';

/** When a row next needs looking at. */
export interface WakeTimes {
  /** By an instance that has the task, or holds it. Never after `tidyAt`. */
  wakeAt?: number;
  /** By any instance. */
  tidyAt?: number;
}

/** `'hidden'`: there is nothing to show, as after `unschedule`. */
export type RowKind = TaskKind | 'hidden';

export interface RowIndex extends WakeTimes {
  kind: RowKind;
  /** Who has the code: a stored task's handler, or the boot id of the instance that declared the task last. Else empty. */
  owner: string;
  /** The sum of its `STATUS_FLAGS`. */
  status: number;
  /** Who looks at the row at `wakeAt`: `ANY_INSTANCE`, `EXPIRED`, or those that have its handler. See `queueOf`. */
  queue: string;
  /**
   * The queue whose limits the row's run counts toward, or empty for none. Absent if there is no run, and in the usual case
   * that this is the `owner` of a stored task, or none for any other kind.
   */
  slot?: string;
  /** From when `health()` may find a problem in the row, other than that it is due or that its owner is not live. */
  problemAt?: number;
  /** Up to when its schedule has passed. That is in the future only if the store's clock was ahead. */
  passedAt?: number;
  /** The number of the last success in its feed. */
  feedAt?: number;
}

export const ANY_INSTANCE = '';
/** The queue of rows that only wait to be deleted. No handler's name has a double quote. */
export const EXPIRED = '"expired"';

/** For a row that the state machine has yet to see. It is due at once, so that any instance settles it. */
export const UNSETTLED: RowIndex = {
  kind: 'hidden',
  owner: '',
  status: 0,
  queue: ANY_INSTANCE,
  wakeAt: 0,
  tidyAt: 0,
};

export type ListedState = NonNullable<TaskFilter['state']>;

export const STATUS_FLAGS: Record<ListedState, number> = { running: 1, pending: 2, failed: 4, paused: 8 };
export const LISTED_STATES: ListedState[] = ['running', 'paused', 'failed', 'pending'];

/** Every status that a row can have. A paused task does not count as failed, so the sums from 12 on never occur. */
export const ALL_STATUSES: number[] = Array.from({ length: 12 }, (_, status) => status);

export function statusesWith(...states: ListedState[]): number[] {
  return ALL_STATUSES.filter((status) => states.some((state) => status & STATUS_FLAGS[state]));
}
