import { setImmediate as nextTurn } from 'node:timers/promises';
import type { DueKey, StoreConnection } from '../../core/store/task-store.js';
import { Changes } from './changes.js';
import { checkWritable } from './check-writable.js';
import type { Database } from './database/database.js';
import { findRecord, pruneHistory, putRecords, readHistory, trimHistory } from './history.js';
import { heartbeat, leave, liveInstances } from './instances.js';
import { countStoredRows, findEditedRows, listRows, readRows, scanRows } from './rows/find-rows.js';
import type { Layout } from './rows/layout.js';
import { pollHandlerRows, pollRows } from './rows/poll-rows.js';
import type { Script } from './script.js';
import type { FencedTransactions } from './transactions/fenced-transactions.js';

/** For statements that may look through every row. No lease waits for them, so a short one need not cut them off. */
const SCAN_DEADLINE_MS = 10_000;

/** Runs the script of each call on the store's own connections. */
export function sqlConnection(
  database: Database,
  layout: Layout,
  transactions: FencedTransactions,
): StoreConnection {
  const { staleSessions } = transactions;
  const changes = new Changes(database, layout, staleSessions);
  const inBackground = <T>(start: () => Script<T>, deadlineMs?: number): Promise<T> =>
    database.run(start, deadlineMs, { priority: 'background' });
  return {
    change: (targets, decide, options) => changes.change(targets, decide, options),
    poll: (withinMs, next, watchedKeys) => database.run(() => pollRows(layout, withinMs, next, watchedKeys)),
    async pollHandler(handler, withinMs, limit) {
      const rows: DueKey[] = [];
      for (let next: string | undefined; ;) {
        const start = next;
        const page = await database.run(() =>
          pollHandlerRows(layout, handler, withinMs, limit - rows.length, start),
        );
        rows.push(...page.rows);
        next = page.next;
        if (next === undefined || rows.length === limit) return { now: page.now, rows };
      }
    },
    async findEdited() {
      const pages = [await inBackground(() => findEditedRows(layout), SCAN_DEADLINE_MS)];
      for (let next; (next = pages.at(-1)!.next) !== undefined;) {
        const after = next;
        await nextTurn();
        pages.push(await inBackground(() => findEditedRows(layout, after), SCAN_DEADLINE_MS));
      }
      return pages.flatMap(({ keys }) => keys);
    },
    read: (keys) => inBackground(() => readRows(layout, [keys].flat())),
    scan: (filter, next) =>
      inBackground(() => scanRows(layout, filter, next), filter.suspects && SCAN_DEADLINE_MS),
    async list(filter, limit, after) {
      // The server would refuse to compare it, which would look like an outage.
      const misfit = after === undefined ? undefined : layout.keyRules.misfit(after);
      if (misfit) throw misfit;
      return inBackground(() => listRows(layout, filter, limit, after), SCAN_DEADLINE_MS);
    },
    countStored: (next) => inBackground(() => countStoredRows(layout, next), SCAN_DEADLINE_MS),
    checkWritable: (withHistory) => checkWritable(database, layout, withHistory),
    history: (key, limit, before, from) => inBackground(() => readHistory(layout, key, limit, before, from)),
    findRecord: (id) => inBackground(() => findRecord(layout, id)),
    putRecords: (records) => inBackground(() => putRecords(layout, records)),
    trimHistory: (key, keep, limit) => inBackground(() => trimHistory(layout, key, keep, limit)),
    pruneHistory: (time, limit) => inBackground(() => pruneHistory(layout, time, limit)),
    heartbeat: (ids, forMs) => database.run(() => heartbeat(layout, [ids].flat(), forMs)),
    leave: (ids = []) => database.run(() => leave(layout, [ids].flat())),
    liveInstances: () => database.run(() => liveInstances(layout)),
    transaction: (fence, work) => transactions.run(fence, work),
    fenced: (fence, work) => transactions.guard(fence, work),
    freeFences: staleSessions && ((keys) => staleSessions.free(keys)),
    whyLocked: staleSessions && ((key) => staleSessions.whyLocked(key)),
    close() {
      transactions.close?.();
      return database.close();
    },
  };
}
