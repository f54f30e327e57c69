// What `health()` says of calls that the app has committed, and that have not taken effect.
import { REFUSED_ENTRIES, refusedEntriesOf } from '../../core/row/inbox.js';
import type { StoreConnection } from '../../core/store/task-store.js';
import type { HealthProblem } from '../../core/task.types.js';
import { quote } from '../../core/text.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Inbox } from '../store/inbox.js';

/** An entry can have a large input, and one key can have many entries. */
const ENTRIES_PER_READ = 20;
const DELETE_BATCH = 1000;

/** One problem for each key, for up to about `limit` keys with refused calls. */
export async function findRefusedCalls(store: StoreConnection, limit: number): Promise<HealthProblem[]> {
  const problems = new Map<number, HealthProblem>();
  for (let from = 0; store.addToInbox && problems.size <= limit;) {
    const page = { ...REFUSED_ENTRIES, from, limit: ENTRIES_PER_READ, oldestFirst: true };
    const entries = await store.readEntries(page);
    for (const { sequence, recordedAt, value } of entries) {
      const { key = '', cause } = value.refusal ?? {};
      const message =
        `A call of inTransaction for task ${quote(key)}, made at ${new Date(recordedAt).toISOString()}, was ` +
        `committed and could not be applied. ${cause} Make the call again if it is still wanted, and then ` +
        `discard this one with TaskManager.repair(${quote(key)}).`;
      problems.set(sequence, { code: 'NOT_APPLIED', key, message });
      from = sequence + 1;
    }
    if (entries.length < ENTRIES_PER_READ) break;
  }
  return [...problems.values()];
}

/** Says whether the key had any. */
export async function discardRefusedCalls(store: StoreConnection, key: string): Promise<boolean> {
  if (!store.addToInbox) return false;
  const deleted = await store.deleteEntries(refusedEntriesOf(key), DELETE_BATCH);
  if (deleted === DELETE_BATCH) await discardRefusedCalls(store, key);
  return deleted > 0;
}

/** The keys with an entry that has stayed for longer than any instance locks a row. */
export async function findStuckCalls({ store, settings }: Runtime, inbox: Inbox): Promise<string[]> {
  const keys = [];
  for (const [key, { id, since, until }] of inbox.stuck) {
    if (until < since + 2 * settings.deadlineMs) continue;
    if (await store.findEntry(['inbox'], id)) keys.push(key);
    else inbox.stuck.delete(key);
  }
  return keys;
}
