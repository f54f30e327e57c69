import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from '@jest/globals';
import type { StoredRecord } from '../../lib/core/row/entries.js';
import type { TaskRow } from '../../lib/core/row/task-row.js';
import type { Decide, RowWrite, StoreConnection, TaskStore } from '../../lib/core/store/task-store.js';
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
    const connection = await store.connect({ deadlineMs: DEADLINE_MS, clock: systemClock, warn: () => {} });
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
  async put(key: string, parts: Partial<RowWrite> = {}) {
    expect(await this.store.change([{ key, create: true }], () => write(parts))).toEqual(['done']);
  }

  /** Read through the other connection, so that a cache cannot pass for a write. */
  async row(key: string): Promise<TaskRow | undefined> {
    const { rows } = await this.other.read(key);
    expect(rows.length).toBeLessThanOrEqual(1);
    return rows[0];
  }

  async now() {
    return (await this.store.read('no such key')).now;
  }

  async sequences(key: string, limit = 1000, beforeSequence?: number) {
    return (await this.other.history(key, limit, beforeSequence)).map(({ sequence }) => sequence);
  }
}

export const newKey = (label = 'key') => `${label}-${randomUUID().slice(0, 8)}`;

export const creating = (keys: string[]) => keys.map((key) => ({ key, create: true }));

export const range = (length: number, first = 0) => Array.from({ length }, (_, index) => first + index);

export const write = (parts: Partial<RowWrite> = {}): RowWrite => ({
  controls: { paused: false },
  state: {},
  records: [],
  ...parts,
});

/** Recent by default, so that the pruning rules, which work on the year 1970, leave it alone. */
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
