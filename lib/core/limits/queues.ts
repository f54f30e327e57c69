// Each group of a handler has a queue of its own, so that a claim reaches one group's tasks without passing another's.
// The tasks with no group wait in the queue that has the handler's name.
import { createHash } from 'node:crypto';
import type { RowIndex } from '../row/row-index.js';
import type { TaskState } from '../row/task-row.js';

/** No handler's name has it. */
const SEPARATOR = '"';
/** Any other name is hashed, so that every store can keep it. No such hash is itself a plain name. */
const PLAIN_NAME = /^[\w.:@-]{1,44}$/;

/** How much longer than its handler's name a queue's can be. */
export const GROUP_SUFFIX_LENGTH = 45;

/** A group's place in its handler's line. The lowest `at` that has come goes first, and among equals the lowest `turn`. */
export interface Place {
  at: number;
  /** The number of the handler's last claim for the group, or 0. It orders the turns within one millisecond. */
  turn: number;
}

/** Says that a group may have work from `at` on. It takes this place, unless it has one that is as early. */
export interface GroupCall extends Place {
  queue: string;
}

export function queueOf(handler: string, group: string | undefined): string {
  if (group === undefined) return handler;
  const name = PLAIN_NAME.test(group) ? group : `#${createHash('sha256').update(group).digest('base64url')}`;
  return groupsOf(handler) + name;
}

/** What the queues of all the handler's groups start with. In a poll it stands for the earliest of their places. */
export function groupsOf(handler: string): string {
  return handler + SEPARATOR;
}

export function isGroupQueue(queue: string): boolean {
  return queue.indexOf(SEPARATOR) > 0;
}

export function handlerOf(queue: string): string {
  return isGroupQueue(queue) ? queue.slice(0, queue.indexOf(SEPARATOR)) : queue;
}

/** The queue that the row's run came from. It counts toward those limits to its end, whatever becomes of its task. */
function slotOf({ holder }: TaskState): string | undefined {
  // A broadcast has to run on each instance, so it comes from no queue and counts toward no limit of the cluster.
  return holder?.handler === undefined || holder.origin === 'broadcast'
    ? undefined
    : queueOf(holder.handler, holder.group);
}

/** See `RowIndex.slot`. */
export function indexedSlot(state: TaskState): string | undefined {
  const slot = slotOf(state);
  return !state.holder || slot === state.stored?.handler ? undefined : (slot ?? '');
}

/** The queue whose run a write ends, if it ends one. */
export function freedSlot(before: TaskState, after: TaskState): string | undefined {
  return before.holder?.claimId === after.holder?.claimId ? undefined : slotOf(before);
}

/**
 * A write calls the group in whose queue it leaves the row, and the one in which it frees a slot. A call is never for
 * earlier than now, or a group could pass the others by adding tasks.
 */
export function callsOf(
  before: TaskState,
  after: TaskState,
  { queue, wakeAt }: RowIndex,
  now: number,
): GroupCall[] | undefined {
  const turn = before.holder?.turn;
  const freed = turn === undefined ? undefined : freedSlot(before, after);
  const isWaiting = wakeAt !== undefined && isGroupQueue(queue);
  if (freed === undefined && !isWaiting) return undefined;
  return earliestCalls([
    ...(freed === undefined ? [] : [{ queue: freed, at: now, turn: turn! }]),
    ...(isWaiting ? [{ queue, at: Math.max(wakeAt, now), turn: 0 }] : []),
  ]);
}

/** One for each group, with the effect that all of them would have in turn. */
export function earliestCalls(calls: GroupCall[]): GroupCall[] {
  const earliest = new Map<string, GroupCall>();
  for (const call of calls)
    if (call.at < (earliest.get(call.queue)?.at ?? Infinity)) earliest.set(call.queue, call);
  return [...earliest.values()];
}
