import type { Host, TaskState } from '../../row/task-row.js';
import type { Instance, RowsAt } from '../../store/task-store.js';

/** The instances that were live at the store's time `at`. */
export interface Liveness {
  at: number;
  bootIds: ReadonlySet<string>;
  /** Those that any of them has. */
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

/** Stricter by a millisecond, or an instance would outlive its shutdown while a manual clock stands still. */
export function hasLiveHost({ hosts = [] }: TaskState, liveness: Liveness | undefined, now: number): boolean {
  return hosts.some((host) => isLive(host, liveness && { ...liveness, at: liveness.at + 1 }, now));
}
