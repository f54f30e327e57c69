import { LISTED_STATES, type ListedState, statusesWith } from '../row/row-index.js';
import { isFailed } from '../machine/index-row.js';
import type { KeyFilter } from '../store/task-store.js';
import { readHandlerName } from './stored-options.js';
import type { TaskFilter, TaskInfo } from '../task.types.js';
import { invalidOption, inContext, readChoice, readFields, readInteger, readKey } from './values.js';

export const MAX_PAGE_SIZE = 1000;

const IS_IN: Record<ListedState, (task: TaskInfo) => boolean> = {
  running: ({ running }) => running !== undefined,
  paused: ({ paused }) => paused,
  failed: ({ paused, lastRun, outcome, running }) =>
    isFailed(paused, outcome, lastRun?.status, running?.origin),
  pending: ({ pending }) => pending !== undefined,
};

/** Checks what a user passed to `list`. Empty text counts as left out, since that is how a form sends it. */
export function readFilter(filter: unknown): TaskFilter {
  const fields = readFields('the filter', filter, ['kind', 'handler', 'state', 'search', 'limit', 'after']);
  const given = <T>(value: unknown, read: (value: unknown) => T): T | undefined =>
    value === undefined || value === '' ? undefined : read(value);
  return {
    kind: given(fields.kind, (it) => readChoice('kind', it, ['declared', 'stored', 'lock'] as const)),
    handler: given(fields.handler, readHandlerName),
    state: given(fields.state, (it) => readChoice('state', it, LISTED_STATES)),
    search: given(fields.search, readSearch),
    limit: given(fields.limit, (it) => readInteger('limit', it, 1, MAX_PAGE_SIZE)),
    after: given(fields.after, (it) => inContext('after', () => readKey(it), 'INVALID_OPTION')),
  };
}

/** What the store can tell of the filter by each row's last write. `passes` has the last word. */
export function toKeyFilter({ kind, handler, state, search }: TaskFilter): KeyFilter {
  // A lease may have run out since the last write, which makes a lost run and perhaps a retry.
  const statuses = state && (state === 'paused' ? statusesWith(state) : statusesWith(state, 'running'));
  return handler === undefined
    ? { kind, statuses, search }
    : { kind: 'stored', owner: handler, statuses, search };
}

/**
 * Pieces of text that a key has, in this order and once its ASCII letters are in lower case, if it has `search` in any
 * case. Servers differ on the case of other letters, so those are left out.
 */
export function searchPieces(search: string): string[] {
  return search.split(/[^\P{Changes_When_Casemapped}A-Za-z]+/u).map((piece) => piece.toLowerCase());
}

export function passes(task: TaskInfo, { kind, handler, state, search }: TaskFilter): boolean {
  return (
    (kind === undefined || task.kind === kind) &&
    (handler === undefined || task.handler === handler) &&
    (state === undefined || IS_IN[state](task)) &&
    (search === undefined || task.key.toLowerCase().includes(search.toLowerCase()))
  );
}

function readSearch(search: unknown): string {
  if (typeof search === 'string') return search;
  throw invalidOption('search', search, 'text');
}
