// What is stored in Redis. The set of keys is fixed, however many tasks there are: every script can name all of
// them, as Redis Cluster asks, and a task's key is only ever a field or a member.
import { isObject, parseObject } from '../../core/row/damage.js';
import type { HistoryEntry } from '../../core/row/entries.js';
import { type Controls, newRow, type TaskRow } from '../../core/row/task-row.js';
import type { RowWrite } from '../../core/store/task-store.js';

export const KEY_NAMES = [
  /** Hash: `format`, `createdAt`, `deletions`, which counts the rows ever deleted, and two counts that check `names`. */
  'meta',
  /** Hash: task key → a version, a space, and the JSON of controls and state. */
  'rows',
  /** Sorted set: task key by `wakeAt`. */
  'wake',
  /** Hash: task key → `tidyAt`. */
  'tidy',
  /** Hash: record id → the record's JSON. */
  'records',
  /** Sorted set, all of score 0 and so in text order: one entry for each record. See `historyEntry`. */
  'history',
  /** Sorted set: the same entries, by the time that pruning goes by. */
  'ages',
  /** Sorted set: an instance's ids by the time until which it is live. */
  'instances',
  /** Sorted set, all of score 0: the task keys, for `list`. Only an index, which is repaired from `rows`. */
  'names',
] as const;

const SEQUENCE_DIGITS = String(Number.MAX_SAFE_INTEGER).length;

/** The braces put all the keys in one cluster slot. */
export function redisKeys(prefix: string): string[] {
  return KEY_NAMES.map((name) => `${prefix}{task-lock}:${name}`);
}

export function encodeRow(version: string, { controls, state }: RowWrite): string {
  return `${version} ${JSON.stringify({ controls, state })}`;
}

export function versionOf(stored: string): string {
  return /^\S*/.exec(stored)![0];
}

/** A missing row comes as an empty string, or as a version of its own kind. */
export function decodeRow(key: string, stored: string): TaskRow | undefined {
  if (stored === '' || stored.startsWith('missing-')) return undefined;
  const { controls, state } = parseObject<Partial<RowWrite>>(stored.slice(stored.indexOf(' ') + 1)) ?? {};
  // Unlike in SQL, nobody edits the controls behind the state machine's back.
  if (areControls(controls) && isObject(state)) return { key, controls, applied: controls, state };
  const problem = 'its entry in Redis is not a version and a JSON object';
  // So that a repair does not start a task that was paused.
  const kept = parseObject(/"controls":(\{.*?\}),"state"/.exec(stored)?.[1] ?? '');
  return {
    ...newRow(key),
    ...(areControls(kept) && { controls: kept, applied: kept }),
    damage: { code: 'STORE_UNAVAILABLE', problem, intact: 'nothing' },
  };
}

function areControls(value: unknown): value is Controls {
  if (!isObject(value)) return false;
  return typeof value.paused === 'boolean' && ['string', 'undefined'].includes(typeof value.cronOverride);
}

export interface EncodedRecord {
  id: string;
  entry: string;
  age: number;
  json: string;
}

export function encodeRecord(record: HistoryEntry): EncodedRecord {
  const { id, finishedAt, startedAt } = record;
  return { id, entry: historyEntry(record), age: finishedAt ?? startedAt, json: JSON.stringify(record) };
}

/** Three lines: key, sequence and id. The key is quoted, so that it holds no line break of its own. */
function historyEntry({ key, sequence, id }: HistoryEntry): string {
  return `${positionOf(key, sequence)}\n${id}`;
}

/** The bounds, lower first, of a key's entries for `ZRANGEBYLEX`. */
export function historyRange(key: string, beforeSequence?: number, fromSequence = 0): [string, string] {
  // A colon sorts just after the digits.
  const end = beforeSequence === undefined ? `${entryPrefix(key)}:` : positionOf(key, beforeSequence);
  return [`[${positionOf(key, fromSequence)}`, `(${end}`];
}

/** What each of a key's entries starts with. Its sequence follows. */
export function entryPrefix(key: string): string {
  return `${JSON.stringify(key)}\n`;
}

function positionOf(key: string, sequence: number): string {
  return entryPrefix(key) + String(sequence).padStart(SEQUENCE_DIGITS, '0');
}
