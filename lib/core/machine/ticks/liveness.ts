// Which of the hosts that a row lists are live. The list of live instances is read before the row, and so is a little
// old.
import type { Host, TaskState } from '../../row/task-row.js';
import type { Instance, RowsAt } from '../../store/task-store.js';

/** The instances that were live at the store's time `at`. */
export interface Liveness {
  at: number;
  bootIds: ReadonlySet<string>;
  /** The names of the handlers that any of them has. */
  handlers?: ReadonlySet<string>;
}

export function toLiveness({ now, rows }: RowsAt<Instance>): Liveness {
  return {
    at: now,
    bootIds: new Set(rows.map(({ id }) => id)),
    handlers: new Set(rows.flatMap(({ handlers }) => handlers)),
  };
}

/** A host that declared after the list was read is live too. A time in the future is from a clock that was ahead. */
export function isLive({ bootId, since }: Host, liveness: Liveness | undefined, now: number): boolean {
  return !liveness || liveness.bootIds.has(bootId) || (since >= liveness.at && since <= now);
}

/**
 * Here a host that declared in the very millisecond of the list must be on it. Under a manual clock that stands still,
 * it would otherwise count as live after its shutdown.
 */
export function hasLiveHost({ hosts = [] }: TaskState, liveness: Liveness | undefined, now: number): boolean {
  return hosts.some((host) => isLive(host, liveness && { ...liveness, at: liveness.at + 1 }, now));
}
