import type { DueRows } from '../../core/store/task-store.js';
import type { Backend, Scan } from './backend.js';
import { aheadUnder, BY, dueUnder, toQueued } from './layout.js';

/** After a lost race, an instance picks one of this many pages at the head of a queue. */
const PAGES_AFTER_RACE = 32;

/**
 * Finds the due rows of queues. Nothing keeps two instances from finding the same ones, and the slower then works in vain.
 * So one that has lost a race turns to a random page near the head, and comes back to the head as long as it loses none.
 */
export class DueRowFinder {
  private pages = 1;

  constructor(private readonly backend: Backend) {}

  /** Calls each `onFound`, and gives all the keys. */
  async find(due: DueRows[], targets: string[]): Promise<string[]> {
    // A backend in this process decides at once, so it has no races, and tests on it stay repeatable.
    const page = this.backend.arrivalTime ? Math.floor(Math.random() * this.pages) : 0;
    if (this.pages > 1) this.pages--;
    const scans = due.flatMap(({ queue, limit, except }): Scan[] => {
      const head = { ...dueUnder([BY.queue, queue], 0), limit: limit + except.length };
      const next = { ...aheadUnder(BY.queue, queue), limit: 1 };
      return [{ ...head, offset: page * limit, limit: page && head.limit }, head, next];
    });
    const { results } = await this.backend.scan(scans);
    return due.flatMap((each, position) => {
      const [near, head, [next]] = results.slice(3 * position, 3 * position + 3) as [
        string[],
        string[],
        string[],
      ];
      const keys = new Set([...near, ...head].map((entry) => toQueued(entry).key));
      for (const key of [...each.except, ...targets]) keys.delete(key);
      const found = [...keys].slice(0, each.limit);
      const hasMore = keys.size > each.limit || head.length === each.limit + each.except.length;
      each.onFound(found, hasMore, next === undefined ? undefined : toQueued(next).wakeAt);
      return found;
    });
  }

  noteLostRace(): void {
    this.pages = PAGES_AFTER_RACE;
  }
}
