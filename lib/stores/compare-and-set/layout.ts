// How rows, entries and instances are kept as items, and what the index has for each. This is stored data. An id or an
// index entry is a list of parts joined by NUL, which no key can hold, and its first part says what it is.
import { randomBytes } from 'node:crypto';
import { type GroupCall, groupsOf, handlerOf, isGroupQueue } from '../../core/limits/queues.js';
import type { Move } from '../../core/limits/round.js';
import { isObject, parseObject } from '../../core/row/damage.js';
import { type Entry, type EntryKind, ROUTINE } from '../../core/row/entries.js';
import { WAITING } from '../../core/row/inbox.js';
import { decodeState, encodeState, type Inputs, type INPUTS_NOT_READ } from '../../core/row/row-codec.js';
import type { RowIndex, WakeTimes } from '../../core/row/row-index.js';
import { type Controls, newRow, type TaskRow } from '../../core/row/task-row.js';
import type { DueKey, RowWrite } from '../../core/store/task-store.js';
import { type Commit, type Range, sortable, type Write } from './backend.js';

/** The first parts of index entries, each with the parts that follow it. They are short, because there are millions. */
export const BY = {
  /** Kind, status, key. */
  kind: 'k',
  /** Kind, owner, status, key. Only for a row that has an owner. */
  owner: 'o',
  /** Queue, `wakeAt`, key, `tidyAt`. For a row with no `wakeAt`, the time is `NEVER`. A group's is also under `groupsOf`. */
  queue: 'q',
  /** Handler, key, `slot`. For the handler of that slot, and for the row's owner. */
  slot: 'h',
  /** A place's handler, `at`, `turn`, queue. */
  line: 'l',
  /** When a group's usage expires, its queue. */
  usage: 'u',
  /** `problemAt`, key. */
  problem: 'p',
  /** `passedAt`, key. */
  passed: 't',
  /** Key, `feedAt`. */
  feed: 'f',
  /** An entry's kind, key, sequence, id. */
  sequence: 's',
  /** The same, for a change with the status `ROUTINE`. */
  routine: 'r',
  /** An entry's kind, `expiresAt`, id. */
  expiry: 'x',
  /** The id and the key of an entry that waits in the inbox. */
  inbox: 'w',
  /** An instance's id. */
  instance: 'i',
} as const;

const NEVER = Number.MAX_SAFE_INTEGER;

type Part = string | number;

export const join = (...parts: Part[]): string => parts.join('\0');
export const partsOf = (text: string): string[] => text.split('\0');
export const lastPart = (text: string): string => text.slice(text.lastIndexOf('\0') + 1);

/** Sorts after every index entry that starts with these parts, and before any whose last such part is greater. */
export const past = (...parts: Part[]): string => `${join(...parts)}\x01`;

/** The index entries that start with these parts. */
export function under(...parts: Part[]): Range {
  return { from: join(...parts, ''), before: past(...parts) };
}

/** Those of them whose next part is a time that is at most `withinMs` ahead of the server's. */
export function dueUnder(parts: Part[], withinMs: number): Range {
  const prefix = join(...parts, '');
  return { from: prefix, before: { prefix, inMs: Math.floor(withinMs) + 1 } };
}

/** Those whose time is still to come. */
export function aheadUnder(...parts: Part[]): Range {
  return { from: { prefix: join(...parts, ''), inMs: 1 }, before: past(...parts) };
}

// Versions are not counted by item, because a count would repeat after a deletion or a failover that lost writes.
const VERSION_PREFIX = randomBytes(9).toString('base64url');
let versions = 0;

export function newVersion(): string {
  return VERSION_PREFIX + (versions++).toString(36);
}

export function newCommit(writes: Write[], expected: Commit['expected'] = []): Commit {
  return { version: newVersion(), expected, writes };
}

export const INPUT_NAMES = ['input', 'workInputs'] as const;

export const rowId = (key: string): string => join('row', key);
export const inputId = (name: keyof Inputs, key: string): string => join(name, key);
export const entryId = (kind: EntryKind, id: string): string => join(kind, id);
export const placeId = (queue: string): string => join('place', queue);
export const instanceId = (id: string): string => join('instance', id);

/**
 * Written by each deletion of a row, and expected by each creation. Otherwise a row that came and went would look
 * unchanged, and a decision made before it could hand out a lower fencing token than it did.
 */
export const LAST_DELETION = 'last-deletion';

/** The row's own item comes first. It has the controls on one line, and the state on the next. */
export function rowWrites(key: string, write: RowWrite, before: Inputs): { writes: Write[]; inputs: Inputs } {
  const { data, ...inputs } = encodeState(write.state);
  const writes = [
    rowWrite(key, write.controls, data, write.index),
    ...inputWrites(key, before, inputs),
    ...entryWrites(write.entries, write.taken),
    ...(write.dropped ?? []).map((id) => ({ id: entryId('checkpoint', id) })),
    ...(write.calls?.map(callWrite) ?? []),
  ];
  return { writes, inputs };
}

export function rowWrite(key: string, controls: Controls, data: string, index: RowIndex): Write {
  return { id: rowId(key), value: `${JSON.stringify(controls)}\n${data}`, index: indexOfRow(key, index) };
}

export function placeWrite({ queue, at, turn }: Move): Write {
  if (at === undefined) return { id: placeId(queue) };
  return {
    id: placeId(queue),
    value: String(at),
    index: [join(BY.line, handlerOf(queue), sortable(at), sortable(turn), queue)],
  };
}

/** It expects nothing, so that those who add tasks to one group lose no race against each other or against its claims. */
export function callWrite(call: GroupCall): Write {
  return { ...placeWrite(call), ifLower: true };
}

export function inputWrites(key: string, before: Inputs, after: Inputs): Write[] {
  const changed = INPUT_NAMES.filter((name) => after[name] !== before[name]);
  return changed.map((name) => ({ id: inputId(name, key), value: after[name] }));
}

function indexOfRow(key: string, index: RowIndex): string[] {
  const { kind, owner, status, queue, slot, wakeAt, tidyAt, problemAt, passedAt, feedAt } = index;
  const entries = [join(BY.kind, kind, status, key)];
  if (owner) entries.push(join(BY.owner, kind, owner, status, key));
  entries.push(join(BY.queue, queue, sortable(wakeAt ?? NEVER), key, tidyAt ?? ''));
  if (isGroupQueue(queue))
    entries.push(join(BY.queue, groupsOf(handlerOf(queue)), sortable(wakeAt ?? NEVER), key));
  if (slot !== undefined)
    for (const handler of new Set([handlerOf(slot), owner]))
      if (handler) entries.push(join(BY.slot, handler, key, slot));
  if (problemAt !== undefined) entries.push(join(BY.problem, sortable(problemAt), key));
  if (passedAt !== undefined) entries.push(join(BY.passed, sortable(passedAt), key));
  if (feedAt !== undefined) entries.push(join(BY.feed, key, feedAt));
  return entries;
}

export function toQueued(indexEntry: string): DueKey & WakeTimes {
  const [, , wakeAt, key = '', tidyAt] = partsOf(indexEntry);
  return { key, wakeAt: Number(wakeAt), tidyAt: tidyAt ? Number(tidyAt) : undefined };
}

export function decodeRow(key: string, value: string, inputs: Inputs | typeof INPUTS_NOT_READ): TaskRow {
  const [firstLine = ''] = value.split('\n', 1);
  const controls = parseObject(firstLine);
  const state = decodeState(value.slice(firstLine.length + 1), inputs);
  // Nobody edits the controls behind the state machine's back, as in SQL. Those of a damaged row are kept, so that a
  // repair does not start a task that was paused.
  const row = areControls(controls) ? { key, controls, applied: controls, state: {} } : newRow(key);
  if (state && row.controls === controls) return { ...row, state };
  const problem = 'its item in the store is not two lines that each hold a JSON object';
  return { ...row, damage: { code: 'STORE_UNAVAILABLE', problem, intact: 'nothing' } };
}

export function areControls(value: unknown): value is Controls {
  if (!isObject(value)) return false;
  return typeof value.paused === 'boolean' && ['string', 'undefined'].includes(typeof value.cronOverride);
}

export function entryWrites(entries: Entry[], taken: string[] = []): Write[] {
  return [...entries.map(entryWrite), ...taken.map((id) => ({ id: entryId('inbox', id) }))];
}

export function entryWrite({ kind, id, ...rest }: Entry): Write {
  const place = join(kind, rest.key, sortable(rest.sequence), id);
  const index = [join(BY.sequence, place), join(BY.expiry, kind, sortable(rest.expiresAt), id)];
  if (rest.status === ROUTINE) index.push(join(BY.routine, place));
  if (rest.status === WAITING.status) index.push(join(BY.inbox, id, rest.key));
  return { id: entryId(kind, id), value: JSON.stringify(rest), index };
}

export function decodeEntry<Kind extends EntryKind>(
  kind: Kind,
  id: string,
  value = '',
): Entry<Kind> | undefined {
  const rest = parseObject<Omit<Entry<Kind>, 'kind' | 'id'>>(value);
  return isObject(rest?.value) ? { kind, id, ...rest! } : undefined;
}
