// The inbox of a backend that can take part in the app's transactions. To add an entry, such a store commits
// `entryWrite(toWaiting(…))` inside the app's transaction. All the rest is here.
import { INBOX_ENTRIES_PER_CHANGE, inboxesOf } from '../../core/row/inbox.js';
import type { KeyInbox } from '../../core/row/task-row.js';
import type { Answer, Backend, Commit } from './backend.js';
import { BY, decodeEntry, entryId, lastPart, under } from './layout.js';

export interface Inboxes {
  /** Only for the keys that have entries. */
  byKey: Map<string, KeyInbox>;
  /** What a commit has to expect to take these entries, so that nobody else has taken one since it was read. */
  expect(taken: string[]): Commit['expected'];
}

/** Call it before reading the rows. In the other order, an entry that is applied in between would be in neither. */
export function readInboxes(backend: Backend, keys: string[]): Answer<Inboxes | undefined> {
  const scans = keys.map((key) => ({ ...under(BY.sequence, 'inbox', key), limit: INBOX_ENTRIES_PER_CHANGE }));
  return then(backend.scan(scans), ({ results: lists }) => {
    const ids = lists.flat().slice(0, INBOX_ENTRIES_PER_CHANGE).map(lastPart);
    if (ids.length === 0) return undefined;
    const itemIds = ids.map((id) => entryId('inbox', id));
    return then(backend.read(itemIds, true), ({ results: items }): Inboxes => {
      const entries = ids.flatMap((id, at) => decodeEntry('inbox', id, items[at]?.value) ?? []);
      const waiting = keys.filter((_, at) => lists[at]!.length > 0);
      return {
        byKey: inboxesOf(waiting, entries, ids.length === INBOX_ENTRIES_PER_CHANGE),
        expect: (taken) =>
          taken.map((id) => ({ id: entryId('inbox', id), version: items[ids.indexOf(id)]!.version })),
      };
    });
  });
}

/** Without a pause, if the backend has answered at once. */
function then<T extends object, Result>(
  answer: Answer<T>,
  goOn: (value: T) => Answer<Result>,
): Answer<Result> {
  return answer instanceof Promise ? answer.then(goOn) : goOn(answer);
}
