// The inbox holds the calls that `inTransaction` has put into the app's own commits. Each is an entry, which waits under
// its task's key until a change of that row applies it and deletes it.
import { createHash } from 'node:crypto';
import type { EntryRange } from '../store/task-store.js';
import type { InboxEntry, NewInboxEntry } from './entries.js';
import type { KeyInbox } from './task-row.js';

/** The most entries that one change reads. Each can have an input of 64 KiB. */
export const INBOX_ENTRIES_PER_CHANGE = 400;

/** What a store gives every new entry. It is work that somebody is owed, so it never expires. */
export const WAITING = { kind: 'inbox', status: 'waiting', expiresAt: Number.MAX_SAFE_INTEGER } as const;

/** The id of a refused entry starts with this, and so sorts after that of every entry which waits. */
export const REFUSED_ID_PREFIX = '~';

/** Refused entries are filed under a key that no task can have, so that no claim has to pass over them. */
export const REFUSED_ENTRIES: EntryRange<'inbox'> = { kind: 'inbox', key: '' };

/** The refused entries of one task. They share a sequence, which is a hash of its key. */
export function refusedEntriesOf(key: string): EntryRange<'inbox'> & { from: number } {
  const from = Number.parseInt(createHash('sha256').update(key).digest('hex').slice(0, 13), 16);
  return { ...REFUSED_ENTRIES, from, before: from + 1 };
}

/** The entry that takes the place of one which cannot be applied. */
export function toRefused(entry: InboxEntry, cause: string): InboxEntry {
  const { id, key, value } = entry;
  return {
    ...entry,
    id: REFUSED_ID_PREFIX + id,
    key: REFUSED_ENTRIES.key,
    sequence: refusedEntriesOf(key).from,
    status: 'refused',
    value: { ...value, refusal: { key, cause } },
  };
}

/** For a store that works out the time itself. `lastSequence` keeps entries of one millisecond in order. */
export function toWaiting(entry: NewInboxEntry, now: number, lastSequence = 0): InboxEntry {
  return { ...entry, ...WAITING, recordedAt: now, sequence: Math.max(now * 1000, lastSequence + 1) };
}

/**
 * Shares out what one read has found among the keys that may have entries.
 *
 * @param entries Each key's are together and in order.
 * @param isCut The read stopped at its limit, so the last key and those that it did not reach may have more.
 */
export function inboxesOf(keys: string[], entries: InboxEntry[], isCut: boolean): Map<string, KeyInbox> {
  const inboxes = new Map(keys.map((key): [string, KeyInbox] => [key, { entries: [], hasMore: isCut }]));
  for (const entry of entries) {
    const inbox = inboxes.get(entry.key)!;
    inbox.entries.push(entry);
    inbox.hasMore = isCut && entry.key === entries.at(-1)!.key;
  }
  return inboxes;
}
