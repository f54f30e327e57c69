import type { RowKind } from '../../core/row/row-index.js';
import type { Runtime } from '../runtime/runtime.js';

/**
 * Lists the owners of rows: the handlers of stored tasks, or the hosts of declared ones. It asks the store's index for
 * the next owner after each, so the cost does not grow with the rows. Asking after all the owners of last time at once
 * usually makes that one round trip.
 */
export class Owners {
  private readonly known = new Map<RowKind, string[]>();

  constructor(private readonly runtime: Runtime) {}

  async list(kind: RowKind): Promise<string[]> {
    const found = new Set<string>();
    const asked = new Set<string>();
    for (let after = ['', ...(this.known.get(kind) ?? [])]; after.length > 0;) {
      for (const owner of after) asked.add(owner);
      for (const owner of await this.runtime.store.nextOwners(kind, after)) if (owner) found.add(owner);
      after = [...found].filter((owner) => !asked.has(owner));
    }
    this.known.set(kind, [...found]);
    return [...found];
  }
}
