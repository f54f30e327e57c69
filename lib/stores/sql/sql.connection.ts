import { FORMAT_VERSION } from '../../core/row/task-row.js';
import type { StoreConnection } from '../../core/store/task-store.js';
import { TaskLockError } from '../../core/task-lock.error.js';
import { Changes } from './changes.js';
import { checkWritable } from './check-writable.js';
import { addCheckpoint } from './checkpoints.js';
import { type Database, SCAN_DEADLINE_MS } from './database/database.js';
import { deleteEntries, findEntry, moveFailure, pruneEntries, putEntries, readEntries } from './entries.js';
import { addToInbox } from './inbox/add-to-inbox.js';
import { listInbox } from './inbox/read-inbox.js';
import { heartbeat, leave, liveInstances } from './instances.js';
import { listGroups, pruneGroups, readBacklogs, readLimits } from './limits/limit-table.js';
import type { PostgresHints } from './postgres-hints.js';
import { countStored, findEdited, findSuspects, listKeys, nextOwners, readRows } from './rows/find-rows.js';
import type { Layout } from './rows/layout.js';
import { listQueue, pollRows } from './rows/poll-rows.js';
import type { Script } from './script.js';
import type { FencedTransactions } from './transactions/fenced-transactions.js';

/** The tables that the app's own transactions write, each with its schema or database. */
export type AppTablePaths = Record<'inbox' | 'checkpoint', string>;

/** Runs the script of each call on the store's own connections. */
export function sqlConnection(
  database: Database,
  layout: Layout,
  paths: AppTablePaths,
  transactions: FencedTransactions,
  hints?: PostgresHints,
): StoreConnection {
  const { staleSessions } = transactions;
  const changes = new Changes(database, layout, staleSessions);
  const inBackground = <T>(start: () => Script<T>, deadlineMs?: number): Promise<T> =>
    database.run(start, deadlineMs, { priority: 'background' });
  let otherVersion: number | undefined;
  const refuseFormat = (): TaskLockError =>
    new TaskLockError(
      'STORE_UNAVAILABLE',
      `The table ${layout.tables.format.name} now says that the tasks are kept in format ${otherVersion}, and this ` +
        `release of nestjs-task-lock writes format ${FORMAT_VERSION}. So this instance claims nothing. Restart it ` +
        'with the release that the other instances have.',
    );

  return {
    change: (targets, decide, options) =>
      otherVersion === undefined ? changes.change(targets, decide, options) : Promise.reject(refuseFormat()),
    read: (keys, options) => inBackground(() => readRows(layout, [keys].flat(), options?.withoutInputs)),
    checkWritable: (withHistory) => checkWritable(database, layout, withHistory),

    poll: (request) => database.run(() => pollRows(layout, request)),
    listQueue: (queue, limit, withinMs) => database.run(() => listQueue(layout, queue, limit, withinMs)),
    readBacklogs: (handlers, withinMs) =>
      inBackground(() => readBacklogs(layout, handlers, withinMs), SCAN_DEADLINE_MS),
    listGroups: (handler, limit, withinMs) =>
      inBackground(() => listGroups(layout, handler, limit, withinMs)),
    readLimits: (handler, queues) => inBackground(() => readLimits(layout, handler, queues)),
    async listKeys(filter, limit, after) {
      // The server would refuse to compare it, which would look like an outage.
      const misfit = after === undefined ? undefined : layout.keyRules.misfit(after);
      if (misfit) throw misfit;
      return inBackground(() => listKeys(layout, filter, limit, after), SCAN_DEADLINE_MS);
    },
    nextOwners: (kind, after) => inBackground(() => nextOwners(layout, kind, after)),
    countStored: () => inBackground(() => countStored(layout), SCAN_DEADLINE_MS),
    findSuspects: (limit) => inBackground(() => findSuspects(layout, limit)),
    findEdited: () => inBackground(() => findEdited(layout)),

    readEntries: (page) => inBackground(() => readEntries(layout, page)),
    findEntry: (kinds, id) => inBackground(() => findEntry(layout, kinds, id)),
    putEntries: (entries, taken) => inBackground(() => putEntries(layout, entries, taken)),
    moveFailure: (failure, sequence) => database.run(() => moveFailure(layout, failure, sequence)),
    deleteEntries: (range, limit) => inBackground(() => deleteEntries(layout, range, limit)),
    pruneEntries: (limit) => inBackground(() => pruneEntries(layout, limit)),
    pruneGroups: (limit, after) => inBackground(() => pruneGroups(layout, limit, after)),

    addToInbox: (transaction, entry) => addToInbox(layout, paths.inbox, transaction, entry),
    listInbox: (limit, afterId) => database.run(() => listInbox(layout, limit, afterId)),

    async heartbeat(instance, forMs) {
      const beat = await database.run(() => heartbeat(layout, instance, forMs));
      otherVersion = beat.otherVersion;
      if (otherVersion !== undefined) throw refuseFormat();
      return beat.wasLive;
    },
    leave: (id) => database.run(() => leave(layout, id)),
    liveInstances: () => database.run(() => liveInstances(layout)),

    transaction: (fence, work) => transactions.run(fence, work),
    fenced: (fence, work) => transactions.guard(fence, work),
    addCheckpoint: (transaction, entry) => addCheckpoint(layout, paths.checkpoint, transaction, entry),
    freeFences: staleSessions && ((keys) => staleSessions.free(keys)),
    whyLocked: staleSessions && ((key) => staleSessions.whyLocked(key)),
    sendHint: hints && ((senderId) => hints.send(senderId)),
    listenForHints: hints && ((onHint) => hints.listen(onHint)),

    close() {
      hints?.close();
      transactions.close?.();
      return database.close();
    },
  };
}
