import { groupsOf, handlerOf } from '../../core/limits/queues.js';
import { PASSED_OVER_WAIT_MS } from '../../core/limits/round.js';
import { Budget } from '../../core/limits/usage.js';
import type { Runtime } from '../runtime/runtime.js';

/** Groups take turns, so if a handler's tasks are late for any other cause than a limit, those first in line show it. */
const GROUPS_TO_READ = 10;

/**
 * Of these queues, those whose due tasks wait for a limit. Heartbeats name each instance's limits, so an app that lacks
 * the handler gets the same answer, and a limit that a deploy has taken away excuses nothing.
 */
export async function findHeldBack({ store }: Runtime, queues: Iterable<string>): Promise<Set<string>> {
  const heldBack = new Set<string>();
  const all = [...new Set(queues)];
  if (all.length === 0) return heldBack;
  const instances = (await store.liveInstances()).rows;
  for (const handler of new Set(all.map(handlerOf))) {
    const limitsInUse = instances.flatMap(({ limits = [] }) => limits).filter((it) => it.handler === handler);
    if (limitsInUse.length === 0) continue;
    const own = all.filter((queue) => handlerOf(queue) === handler);
    const { now, usages, runs } = await store.readLimits(handler, own);
    const allRuns = [...runs.values()].reduce((sum, count) => sum + count, 0);
    for (const { concurrency, rate, perGroup } of limitsInUse) {
      const budget = new Budget(
        (concurrency ?? rate) ? { concurrency, rate } : undefined,
        usages.get(handler) ?? {},
        allRuns,
      );
      const isGroupFull = (queue: string): boolean =>
        queue !== handler &&
        new Budget(perGroup, usages.get(queue) ?? {}, runs.get(queue) ?? 0).holdsBack(now);
      for (const queue of budget.holdsBack(now) ? own : own.filter(isGroupFull)) heldBack.add(queue);
    }
  }
  return heldBack;
}

/** By handler, the queues in which tasks may have been due for this long. */
export async function findSlowQueues(
  { store }: Runtime,
  handlers: string[],
  waitedMs: number,
): Promise<Map<string, string[]>> {
  const slow = new Map<string, string[]>();
  if (handlers.length === 0) return slow;
  // A group has a recent place while it is being served, however long its backlog has waited. One whose tasks cannot be
  // claimed has a place that is just ahead.
  const withinMs = PASSED_OVER_WAIT_MS;
  const poll = await store.poll({ withinMs, queues: handlers.flatMap((it) => [it, groupsOf(it)]) });
  for (const handler of handlers) {
    const queues = (poll.queues.get(handler) ?? Infinity) <= poll.now - waitedMs ? [handler] : [];
    if (poll.queues.has(groupsOf(handler)))
      queues.push(...(await store.listGroups(handler, GROUPS_TO_READ, withinMs)));
    slow.set(handler, queues);
  }
  return slow;
}

export async function withoutHeldBack(runtime: Runtime, queues: string[]): Promise<string[]> {
  const heldBack = await findHeldBack(runtime, queues);
  return queues.filter((queue) => !heldBack.has(queue));
}

/** Some of the queues in which the handler has tasks. */
export async function someQueuesOf({ store }: Runtime, handler: string): Promise<string[]> {
  return [handler, ...(await store.listGroups(handler, GROUPS_TO_READ))];
}
