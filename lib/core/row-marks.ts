// Text by which a server can tell rows apart without parsing their state. Users' text cannot forge any of it, because
// JSON escapes its quotes. Columns or indexes would go stale, since an old instance would not keep them up.
import type { RunStatus } from './run.types.js';
import type { TaskFilter } from './task.types.js';

/** The handler's name follows, up to the next quote. */
export const STORED_MARK = '"stored":{"handler":"';
/** The number of the feed's last success follows. */
export const FEED_MARK = '"feed":{"last":';
export const LAST_SUCCESS_MARK = '"lastSuccessAt":';

const DECLARED_MARK = '"declaration":';
const HOSTS_MARK = '"hosts":';
const HOLDER_MARK = '"holder":';
const UNSCHEDULED_MARK = '"unscheduled":';

/** A row matches if its state's JSON has all of `has` and none of `lacks`. */
export interface Marks {
  has: string[];
  lacks: string[];
  /** If given, its `controls` must agree too. */
  paused?: boolean;
}

export type ListedState = NonNullable<TaskFilter['state']>;

export const FAILED_STATUSES: readonly RunStatus[] = ['failed', 'timed-out', 'lost', 'interrupted'];

/** A row that was in this state at its last write matches one of these. Every release has this order of fields. */
export const STATE_MARKS: Record<ListedState, Marks[]> = {
  running: [{ has: [HOLDER_MARK], lacks: [] }],
  paused: [{ has: [], lacks: [], paused: true }],
  // Only in a record does `scheduledAt` or `startedAt` follow the status. A shard's failure also has a status.
  failed: [...FAILED_STATUSES.map((status) => `"status":"${status}","s`), '"outcome":"failed"'].map(
    (mark) => ({ has: [mark], lacks: [], paused: false }),
  ),
  // The `retries` of a declaration is a number, and those of shards start with `index`.
  pending: ['"trigger":{', '"retries":[{"origin":'].map((mark) => ({ has: [mark], lacks: [] })),
};
export const LISTED_STATES = Object.keys(STATE_MARKS) as ListedState[];

/** An old instance that takes a stored key over leaves `stored` in the row. */
export const IS_STORED: Marks = { has: [STORED_MARK], lacks: [HOSTS_MARK] };

export function handlerMark(handler: string): string {
  return `${STORED_MARK}${handler}"`;
}

/** A stored task that only an instance with its handler need look at. */
export function awaitsHandler(handler?: string): Marks {
  const mark = handler === undefined ? STORED_MARK : handlerMark(handler);
  return { has: [mark], lacks: [HOLDER_MARK, '"forgetAt":', HOSTS_MARK] };
}

/** The rows that may pass the filter match one of these. */
export function marksOfFilter({ kind, handler, state }: TaskFilter): Marks[] {
  const ofKind = marksOfKind(kind, handler);
  if (state === undefined) return ofKind;
  // A lease may have run out since the last write, which makes a lost run and perhaps a retry.
  const mayLapse = state === 'failed' || state === 'pending' ? STATE_MARKS.running : [];
  return [...STATE_MARKS[state], ...mayLapse].flatMap((marks) =>
    ofKind.map(({ has, lacks }) => ({
      ...marks,
      has: [...marks.has, ...has],
      lacks: [...marks.lacks, ...lacks],
    })),
  );
}

export function marksOfKind(kind: 'declared' | 'stored' | 'lock' | undefined, handler?: string): Marks[] {
  if (handler !== undefined) return [{ has: [handlerMark(handler)], lacks: [] }];
  if (kind === 'stored') return [{ has: [STORED_MARK], lacks: [] }];
  if (kind !== 'declared') {
    const others = kind === 'lock' ? [STORED_MARK, DECLARED_MARK] : [];
    // What is left of an unscheduled task is shown only while it is in use.
    return [
      { has: [], lacks: [...others, UNSCHEDULED_MARK] },
      { has: [HOLDER_MARK], lacks: others },
      { has: [HOSTS_MARK], lacks: others },
    ];
  }
  // An old instance that takes a stored key over leaves `stored` in the row.
  return [
    { has: [DECLARED_MARK], lacks: [STORED_MARK] },
    { has: [HOSTS_MARK], lacks: [] },
  ];
}

export function matches(json: string, isPaused: boolean, { has, lacks, paused = isPaused }: Marks): boolean {
  return (
    paused === isPaused &&
    has.every((mark) => json.includes(mark)) &&
    !lacks.some((mark) => json.includes(mark))
  );
}

/**
 * Pieces of text that a key has, in this order and once its ASCII letters are in lower case, if it has `search` in any
 * case. Servers differ on the case of other letters, so those are left out.
 */
export function searchPieces(search: string): string[] {
  return search.split(/[^\P{Changes_When_Casemapped}A-Za-z]+/u).map((piece) => piece.toLowerCase());
}
