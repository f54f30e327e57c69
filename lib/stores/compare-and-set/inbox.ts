// The inbox of a backend that can take part in the app's transactions. To add an entry, such a store commits
// `entryWrite(toWaiting(…))` inside the app's transaction. All the rest is here.
import type { InboxEntry } from '../../core/row/entries.js';
import { INBOX_ENTRIES_PER_CHANGE, inboxesOf } from '../../core/row/inbox.js';
import type { KeyInbox } from '../../core/row/task-row.js';
import type { Answer, Backend } from './backend.js';
import { BY, decodeEntry, entryId, lastPart, under } from './layout.js';

/**
 * The entries of those keys that have any. Call it after reading their rows. A commit that takes an entry also writes
 * its row, so a decision on an entry that someone else has taken meanwhile cannot land.
 */
export function readInboxes(backend: Backend, keys: string[]): Answer<Map<string, KeyInbox>> {
  const scans = keys.map((key) => ({ ...under(BY.sequence, 'inbox', key), limit: INBOX_ENTRIES_PER_CHANGE }));
  return then(backend.scan(scans), ({ results: lists }) => {
    const ids = lists.flat().slice(0, INBOX_ENTRIES_PER_CHANGE).map(lastPart);
    if (ids.length === 0) return new Map();
    return then(
      backend.read(
        ids.map((id) => entryId('inbox', id)),
        true,
      ),
      ({ results }) => {
        const entries = ids.flatMap(
          (id, at): InboxEntry | [] => decodeEntry('inbox', id, results[at]?.value) ?? [],
        );
        const waiting = keys.filter((_, at) => lists[at]!.length > 0);
        return inboxesOf(waiting, entries, ids.length === INBOX_ENTRIES_PER_CHANGE);
      },
    );
  });
}

/** Without a pause, if the backend has answered at once. */
function then<T extends object, Result>(
  answer: Answer<T>,
  next: (value: T) => Answer<Result>,
): Answer<Result> {
  return answer instanceof Promise ? answer.then(next) : next(answer);
}
