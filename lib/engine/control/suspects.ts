// Which rows `health()` has to read. Each kind comes from an index, so healthy tasks cost nothing however many they are.
import { isGroupQueue } from '../../core/limits/queues.js';
import { LATE_MS } from '../../core/machine/ticks/catch-up.js';
import type { Liveness } from '../../core/machine/ticks/liveness.js';
import { ANY_INSTANCE, statusesWith } from '../../core/row/row-index.js';
import type { KeyFilter } from '../../core/store/task-store.js';
import type { HealthProblem } from '../../core/task.types.js';
import type { Runtime } from '../runtime/runtime.js';
import { findSlowQueues, someQueuesOf, withoutHeldBack } from '../store/limit-reader.js';
import type { Owners } from '../store/owners.js';
import type { TaskReader } from './task-reader.js';

/** The most keys that are read for one cause. */
const MAX_SUSPECTS = 20_000;
/** A handler's tasks share one problem, so beyond this many they are counted and not read. */
const MAX_PER_HANDLER = 1000;
/**
 * How many tasks are read from the front of a backlog that is not yet overdue. A task whose row is locked stays there
 * while the others pass it.
 */
const HEAD_OF_BACKLOG = 100;

export interface Suspects {
  keys: Set<string>;
  /** How many tasks of a handler have a problem, where not all of them are among `keys`. */
  totals: { code: HealthProblem['code']; handler: string; tasks: number }[];
}

export interface SuspectParts {
  runtime: Runtime;
  reader: TaskReader;
  owners: Owners;
}

export async function findSuspects(parts: SuspectParts, liveness: Liveness | undefined): Promise<Suspects> {
  const { reader, owners } = parts;
  const { store } = reader;
  const suspects: Suspects = { keys: new Set(), totals: [] };
  const add = (keys: string[]): void => keys.forEach((key) => suspects.keys.add(key));
  const addAll = async (filter: KeyFilter): Promise<void> => {
    for await (const keys of reader.keys(filter)) add(keys);
  };
  add(await store.findSuspects(MAX_SUSPECTS));
  add(await store.findEdited());
  add((await store.listQueue(ANY_INSTANCE, MAX_SUSPECTS, 0)).rows.map(({ key }) => key));
  // Running tasks are always read. If one without a schedule started while the store's clock was ahead, no index shows
  // it.
  await addAll({ statuses: statusesWith('running') });
  for (const owner of liveness ? await owners.list('declared') : [])
    if (!liveness!.bootIds.has(owner)) await addAll({ kind: 'declared', owner });
  await addBacklogs(parts, liveness, suspects);
  return suspects;
}

async function addBacklogs(
  { runtime, owners }: SuspectParts,
  liveness: Liveness | undefined,
  suspects: Suspects,
): Promise<void> {
  const { store, settings } = runtime;
  const add = async (
    handler: string,
    queues: string[],
    limit: number,
    withinMs?: number,
    code?: HealthProblem['code'],
  ): Promise<void> => {
    let found = 0;
    for (const queue of queues) {
      const { rows } = await store.listQueue(queue, Math.ceil(limit / queues.length), withinMs);
      for (const { key } of rows) suspects.keys.add(key);
      found += rows.length;
    }
    // There may be further groups.
    if (code && (found >= limit || (found > 0 && queues.some(isGroupQueue))))
      suspects.totals.push({
        code,
        handler,
        tasks: (await store.readBacklogs([handler], withinMs))[0]!.tasks,
      });
  };
  const handlers = await owners.list('stored');
  // No instance locks a row for longer than a deadline, so a task that has been due for less than two is not yet
  // suspect.
  const waitedMs = 2 * settings.deadlineMs;
  const slow = await findSlowQueues(runtime, handlers, waitedMs);
  for (const handler of handlers) {
    const queues = slow.get(handler) ?? [];
    if (liveness && !liveness.handlers?.has(handler))
      await add(handler, await someQueuesOf(runtime, handler), MAX_PER_HANDLER, undefined, 'NO_INSTANCE');
    else await add(handler, queues, HEAD_OF_BACKLOG, -waitedMs);
    await add(handler, await withoutHeldBack(runtime, queues), MAX_PER_HANDLER, -LATE_MS, 'OVERDUE');
  }
}
