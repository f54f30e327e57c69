import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { type Entry, type EntryKind, recordEntry, type StoredRecord } from '../../lib/core/row/entries.js';
import { ANY_INSTANCE, type RowIndex } from '../../lib/core/row/row-index.js';
import type { TaskRow } from '../../lib/core/row/task-row.js';
import type {
  Decide,
  Instance,
  RowWrite,
  StoreConnection,
  StoreSettings,
  TaskStore,
} from '../../lib/core/store/task-store.js';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';

/** An empty place to keep tasks, such as a new database or a new prefix. */
export interface StoreFixture {
  /** A store on that place, as one more app would have it. */
  createStore(): TaskStore | Promise<TaskStore>;
  /** Called after every connection has been closed. */
  dispose?(): unknown;
}

/** Generous, because nothing here tests a failure and the machine may be busy. */
const DEADLINE_MS = 20_000;

/** Far enough ahead that no rule on pruning touches an entry that expires then. */
const FAR = Date.UTC(2300, 0);

export const storeSettings = (parts: Partial<StoreSettings> = {}): StoreSettings => ({
  deadlineMs: DEADLINE_MS,
  clock: systemClock,
  warn: () => {},
  upgrade: { keepMs: 30 * 86_400_000, waitMs: 0, log: () => {} },
  ...parts,
});

/** The rules share one fixture, so each of them works on keys of its own. */
export class Harness {
  private readonly connections: StoreConnection[] = [];
  private fixture: StoreFixture;
  store: StoreConnection;
  /** Another app's connection to the same data. */
  other: StoreConnection;

  async open(fixture: StoreFixture) {
    this.fixture = fixture;
    this.store = await this.connect();
    this.other = await this.connect();
  }

  async connect() {
    const store = await this.fixture.createStore();
    const connection = await store.connect(storeSettings());
    this.connections.push(connection);
    return connection;
  }

  async disconnect(connection: StoreConnection) {
    this.connections.splice(this.connections.indexOf(connection), 1);
    await connection.close();
  }

  async close() {
    await Promise.all(this.connections.map((connection) => connection.close()));
    await this.fixture?.dispose?.();
  }

  /** Creates the row if need be, and writes `parts` over the defaults. */
  async put(key: string, parts: WriteParts = {}) {
    expect(await this.store.change([{ key, create: true }], () => write(parts))).toEqual(['done']);
  }

  /** Read through the other connection, so that a cache cannot pass for a write. */
  async row(key: string): Promise<TaskRow | undefined> {
    const { rows } = await this.other.read(key);
    expect(rows.length).toBeLessThanOrEqual(1);
    return rows[0];
  }

  /** As `put`, for more keys than one change takes. */
  async putMany(keys: string[], partsOf: (key: string) => WriteParts) {
    for (let from = 0; from < keys.length; from += 200)
      await changeUntilDone(this.store, keys.slice(from, from + 200), ({ key }) => write(partsOf(key)));
  }

  async now() {
    return (await this.store.read('no such key')).now;
  }

  async sequences(key: string, limit = 1000, before?: number) {
    const entries = await this.other.readEntries({ kind: 'run', key, limit, before });
    return entries.map(({ sequence }) => sequence);
  }

  /** The rows that any instance would find due. */
  async polled(withinMs = 0) {
    return (await this.other.poll({ withinMs })).rows;
  }
}

export const newKey = (label = 'key') => `${label}-${randomUUID().slice(0, 8)}`;

export const creating = (keys: string[]) => keys.map((key) => ({ key, create: true }));

export const range = (length: number, first = 0) => Array.from({ length }, (_, index) => first + index);

/** The fields of the index stand beside the others, and `records` become entries. */
export type WriteParts = Partial<Omit<RowWrite, 'index'> & RowIndex> & { records?: StoredRecord[] };

export function write(parts: WriteParts = {}): RowWrite {
  const {
    controls = { paused: false },
    state = {},
    entries = [],
    records = [],
    holderOnly,
    taken,
    ...index
  } = parts;
  return {
    controls,
    state,
    index: { kind: 'lock', owner: '', status: 0, queue: ANY_INSTANCE, ...index },
    entries: [...records.map(toEntry), ...entries],
    ...(taken && { taken }),
    ...(holderOnly && { holderOnly }),
  };
}

export const toEntry = (stored: StoredRecord) => recordEntry(stored, FAR);

/** An entry of any kind. A store makes nothing of the value, unless it is a record. */
export function entry(
  kind: EntryKind,
  key: string,
  sequence: number,
  parts: Partial<Entry> = {},
): Entry<any> {
  if (kind === 'run' || kind === 'shard') {
    const shard = kind === 'shard' ? { index: 0, count: 2, runId: randomUUID(), token: sequence } : undefined;
    return { ...toEntry(record(key, sequence, { shard, ...(parts.id && { id: parts.id }) })), ...parts };
  }
  const times = { recordedAt: Date.UTC(2030, 0), expiresAt: FAR };
  return { kind, id: randomUUID(), key, sequence, status: kind, ...times, value: { sequence }, ...parts };
}

/** A key's records, newest first. */
export const historyOf = async (store: StoreConnection, key: string, limit = 1000) =>
  (await store.readEntries({ kind: 'run', key, limit })).map(({ value }) => value);

export const instance = (id: string = randomUUID(), parts: Partial<Instance> = {}): Instance => ({
  id,
  name: 'conformance',
  startedAt: Date.UTC(2030, 0),
  handlers: [],
  hasOnFailure: false,
  ...parts,
});

export const record = (key: string, sequence: number, parts: Partial<StoredRecord> = {}): StoredRecord => ({
  id: randomUUID(),
  key,
  sequence,
  status: 'succeeded',
  startedAt: Date.UTC(2030, 0),
  attempt: 1,
  instanceId: 'conformance',
  ...parts,
});

/** Asks again for the keys that were busy, as the engine does. */
export async function changeUntilDone(connection: StoreConnection, keys: string[], decide: Decide) {
  for (let left = keys; left.length > 0; await nextTurn()) {
    const statuses = await connection.change(creating(left), decide);
    expect(statuses.filter((status) => status !== 'done' && status !== 'busy')).toEqual([]);
    left = left.filter((_, index) => statuses[index] === 'busy');
  }
}
