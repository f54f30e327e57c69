// How limits are kept as items. A group in line has a place, and a handler or a group that has claimed has a usage.
import { type GroupCall, groupsOf, handlerOf, isGroupQueue } from '../../core/limits/queues.js';
import { reviewPlace } from '../../core/limits/round.js';
import { decodeUsage, expiryOf, type Usage } from '../../core/limits/usage.js';
import { statusesWith } from '../../core/row/row-index.js';
import type { Backlog, LimitsUsed } from '../../core/store/task-store.js';
import { type Backend, type Range, type Scan, sortable, type Write } from './backend.js';
import {
  BY,
  callWrite,
  dueUnder,
  join,
  lastPart,
  newCommit,
  partsOf,
  placeId,
  toQueued,
  under,
} from './layout.js';

export const usageId = (queue: string): string => join('usage', queue);

/** A handler's own never expires, since its version is what keeps two rounds apart. */
export function usageWrite(queue: string, usage: Usage): Write {
  const index = isGroupQueue(queue) ? [join(BY.usage, sortable(expiryOf(usage)), queue)] : [];
  return { id: usageId(queue), value: JSON.stringify(usage), index };
}

export function toPlace(indexEntry: string): GroupCall {
  const [, , at, turn, queue = ''] = partsOf(indexEntry);
  return { queue, at: Number(at), turn: Number(turn) };
}

/** The rows of the queue that have a `wakeAt`, which is at most `withinMs` ahead if that is given. */
export function waitingIn(queue: string, withinMs?: number): Range {
  if (withinMs !== undefined) return dueUnder([BY.queue, queue], withinMs);
  return { ...under(BY.queue, queue), before: join(BY.queue, queue, sortable(Infinity)) };
}

export function runScans(handler: string): Scan[] {
  return [
    ...statusesWith('running').map((status) => under(BY.owner, 'stored', handler, status)),
    under(BY.slot, handler),
  ];
}

/** @param results Of `runScans`. */
export function toRuns(handler: string, results: string[][]): Map<string, number> {
  const slots = new Map<string, string>();
  for (const entry of results.flat()) {
    const [by, , key, slot] = partsOf(entry);
    if (by === BY.slot) slots.set(key!, slot!);
    else slots.set(lastPart(entry), handler);
  }
  const runs = new Map<string, number>();
  for (const slot of slots.values())
    if (handlerOf(slot) === handler) runs.set(slot, (runs.get(slot) ?? 0) + 1);
  return runs;
}

export async function listGroups(
  backend: Backend,
  handler: string,
  limit: number,
  withinMs?: number,
): Promise<string[]> {
  const range = withinMs === undefined ? under(BY.line, handler) : dueUnder([BY.line, handler], withinMs);
  return (await backend.scan([{ ...range, limit }])).results[0]!.map(lastPart);
}

export async function readLimits(backend: Backend, handler: string, queues: string[]): Promise<LimitsUsed> {
  const all = [handler, ...queues];
  const { results } = await backend.read(all.map(usageId));
  const runs = await backend.scan(runScans(handler));
  const usages = new Map(all.map((queue, at) => [queue, decodeUsage(results[at]?.value)]));
  return { now: runs.now, usages, runs: toRuns(handler, runs.results) };
}

export async function readBacklogs(
  backend: Backend,
  handlers: string[],
  withinMs?: number,
): Promise<Backlog[]> {
  const queues = handlers.flatMap((handler) => [handler, groupsOf(handler)]);
  const ranges = queues.map((queue) =>
    withinMs === undefined ? under(BY.queue, queue) : waitingIn(queue, withinMs),
  );
  const counts = await backend.count(ranges);
  const { results } = await backend.scan(
    queues.map((queue) => ({ ...waitingIn(queue, withinMs), limit: 1 })),
  );
  return handlers.map((_, at) => {
    const times = results
      .slice(2 * at, 2 * at + 2)
      .flat()
      .map((entry) => toQueued(entry).wakeAt);
    return {
      tasks: counts[2 * at]! + counts[2 * at + 1]!,
      ...(times.length > 0 && { since: Math.min(...times) }),
    };
  });
}

/** See `StoreConnection.pruneGroups`. */
export async function pruneGroups(backend: Backend, limit: number, after = ''): Promise<string | undefined> {
  if (after === '' && (await pruneUsages(backend, limit))) return '';
  const range = { ...under(BY.line), ...(after && { from: `${after}\0` }), limit };
  const entries = (await backend.scan([range])).results[0]!;
  if (entries.length === 0) return undefined;
  const queues = entries.map(lastPart);
  // A task that joins a group after this changes the version of its place.
  const places = (await backend.read(queues.map(placeId))).results;
  const { now, results } = await backend.scan(queues.map((queue) => ({ ...waitingIn(queue), limit: 1 })));
  const commits = queues.flatMap((queue, at) => {
    const [id, place, [first]] = [placeId(queue), places[at], results[at]!];
    const verdict = reviewPlace(
      place && Number(place.value),
      first === undefined ? undefined : toQueued(first).wakeAt,
      now,
    );
    if (verdict === 'call') return [newCommit([callWrite({ queue, at: now, turn: 0 })])];
    return verdict ? [newCommit([{ id }], [{ id, version: place?.version }])] : [];
  });
  if (commits.length > 0) await backend.commit(commits);
  return entries.length === limit ? entries.at(-1) : undefined;
}

/** Says whether there may be more. */
async function pruneUsages(backend: Backend, limit: number): Promise<boolean> {
  const { now, results } = await backend.scan([{ ...dueUnder([BY.usage], 0), limit }]);
  const ids = results[0]!.map((entry) => usageId(lastPart(entry)));
  if (ids.length === 0) return false;
  const commits = (await backend.read(ids)).results.flatMap((item, at) =>
    expiryOf(decodeUsage(item?.value)) > now
      ? []
      : [newCommit([{ id: ids[at]! }], [{ id: ids[at]!, version: item?.version }])],
  );
  if (commits.length > 0) await backend.commit(commits);
  return ids.length === limit;
}
