import { randomUUID } from 'node:crypto';
import { expect, it } from '@jest/globals';
import { partsKey } from '../../lib/core/derived-keys.js';
import type { StoredRecord } from '../../lib/core/row/entries.js';
import { type Harness, newKey, range, record } from './harness.js';

export function historyRules(harness: Harness) {
  async function keyWith(sequences: number[]) {
    const key = newKey();
    const records = sequences.map((sequence) => record(key, sequence));
    await harness.put(key, { records });
    return { key, records };
  }

  it('gives back every field of a record, unknown ones included', async () => {
    const key = newKey();
    const text = `'"\\ \n ? $1 :name {} é 任务 🙂`;
    const run = record(key, 1, {
      status: 'failed',
      scheduledAt: Date.UTC(2200, 0),
      finishedAt: Date.UTC(2200, 0) + 1,
      attempt: 3,
      instanceId: text,
      error: { name: text, message: '任'.repeat(2000), stack: '任'.repeat(8000) },
      items: { succeeded: 2 ** 40, failed: 0 },
    });
    const gap = record(key, 2, { status: 'skipped', attempt: 0, reason: 'missed', count: 9, until: 5 });
    const future = { ...record(key, 3), fromALaterRelease: [] } as StoredRecord;
    await harness.put(key, { records: [run, gap, future] });

    expect(await harness.other.history(key, 10)).toEqual([future, gap, run]);
    expect(await harness.other.findRecord(run.id)).toEqual(run);
  });

  it('finds no record for an unknown id of any shape', async () => {
    await keyWith([1]);
    for (const id of [randomUUID(), '', '0', "' OR ''='", '%', '*', '任务🙂', 'x'.repeat(500)]) {
      expect(await harness.other.findRecord(id)).toBeUndefined();
    }
  });

  it('orders by sequence as a number, whatever the order of writing or the times', async () => {
    const key = newKey();
    for (const sequence of [10, 9, 100, 2]) {
      await harness.put(key, {
        records: [record(key, sequence, { startedAt: Date.UTC(2030, 0) - sequence })],
      });
    }
    expect(await harness.sequences(key)).toEqual([100, 10, 9, 2]);
  });

  it('pages from before a sequence, exactly, up to 2^53', async () => {
    const top = Number.MAX_SAFE_INTEGER;
    const { key } = await keyWith([...range(5, top - 4), 1, 0]);
    expect(await harness.sequences(key, 2)).toEqual([top, top - 1]);
    expect(await harness.sequences(key, 2, top - 1)).toEqual([top - 2, top - 3]);
    expect(await harness.sequences(key, 9, top - 3)).toEqual([top - 4, 1, 0]);
    expect(await harness.sequences(key, 9, 500)).toEqual([1, 0]);
    expect(await harness.sequences(key, 9, 0)).toEqual([]);
    expect(await harness.sequences(newKey())).toEqual([]);
  });

  it('replaces the record with the same id, in its place, and adds the others', async () => {
    const key = newKey();
    const running = record(key, 1, { status: 'running', error: { name: 'Old', message: 'to be dropped' } });
    const second = record(key, 2);
    await harness.put(key, { records: [running, second] });
    const finished = record(key, 1, { id: running.id, finishedAt: running.startedAt + 5 });
    const third = record(key, 3);
    await harness.put(key, { records: [third, finished] });

    expect(await harness.other.history(key, 10)).toEqual([third, second, finished]);
    expect(await harness.other.findRecord(running.id)).toEqual(finished);
  });

  it("trims only the key's records beyond its newest, a limited number at a time", async () => {
    const { key, records } = await keyWith(range(10, 1));
    const neighbour = await keyWith(range(10, 1));

    expect(await harness.store.trimHistory(key, 3, 4)).toBe(4);
    const left = await harness.sequences(key);
    expect([left.length, left.slice(0, 3)]).toEqual([6, [10, 9, 8]]);
    expect(await harness.store.trimHistory(key, 3, 4)).toBe(3);
    expect(await harness.store.trimHistory(key, 3, 4)).toBe(0);
    expect(await harness.store.trimHistory(key, 50, 4)).toBe(0);

    expect(await harness.sequences(key)).toEqual([10, 9, 8]);
    expect(await harness.other.findRecord(records[0].id)).toBeUndefined();
    expect(await harness.sequences(neighbour.key)).toHaveLength(10);
  });

  it("trims the records of a run's parts with the run's own, and counts none among those to keep", async () => {
    const { key } = await keyWith([10, 20, 30]);
    const records = [10, 20, 30].flatMap((sequence) => range(3).map(() => record(partsKey(key), sequence)));
    await harness.put(key, { records });

    expect([await harness.store.trimHistory(key, 2, 2), await harness.store.trimHistory(key, 2, 2)]).toEqual([
      2, 1,
    ]);
    expect([await harness.sequences(key), await harness.sequences(partsKey(key))]).toEqual([
      [30, 20],
      [30, 30, 30, 20, 20, 20],
    ]);
    expect(await harness.store.trimHistory(key, 0, 100)).toBe(8);
    expect(await harness.sequences(partsKey(key))).toEqual([]);
  });

  it('writes records with no row, replaces them by id, and reads those from a sequence on', async () => {
    const key = newKey();
    const records = [1, 2, 2, 3].map((sequence) =>
      record(key, sequence, { instanceId: "\u0000 \ud800 ' \\" }),
    );
    await harness.store.putRecords(records);
    await harness.store.putRecords([{ ...records[3], status: 'failed' }]);
    const second = await harness.other.history(key, 10, 3, 2);
    expect(second.map(({ id }) => id).sort()).toEqual([records[1].id, records[2].id].sort());
    expect(await harness.other.history(key, 10, undefined, 3)).toEqual([{ ...records[3], status: 'failed' }]);
    expect(await harness.row(key)).toBeUndefined();
  });

  it('trims a whole history of 1,200 records, also once its row is gone', async () => {
    const { key } = await keyWith(range(1200));
    await harness.store.change([{ key, create: false }], () => 'delete');
    expect(await harness.store.trimHistory(key, 0, 1000)).toBe(1000);
    expect(await harness.store.trimHistory(key, 0, 1000)).toBe(200);
    expect(await harness.sequences(key)).toEqual([]);
  });

  it('prunes by the finish, or else the start, strictly before the time', async () => {
    const key = newKey();
    const finishedLater = record(key, 5, { status: 'running', startedAt: 10 });
    const records = [
      record(key, 1, { startedAt: 10, finishedAt: 999 }),
      record(key, 2, { startedAt: 999 }),
      record(key, 3, { startedAt: 10, finishedAt: 1000 }),
      record(key, 4, { startedAt: 1000 }),
    ];
    await harness.put(key, { records: [...records, finishedLater] });
    await harness.put(key, { records: [{ ...finishedLater, finishedAt: 1000 }] });

    expect(await harness.store.pruneHistory(1000, 100)).toBe(2);
    expect(await harness.sequences(key)).toEqual([5, 4, 3]);
    expect(await harness.other.findRecord(records[0].id)).toBeUndefined();
    expect(await harness.store.pruneHistory(1001, 100)).toBe(3);
    expect(await harness.row(key)).toBeDefined();
  });

  it('prunes across keys, a limited number at a time, and does not count what was trimmed', async () => {
    const keys = [newKey(), newKey('{a}:🙂 '), newKey()];
    for (const key of keys) {
      await harness.put(key, { records: range(4).map((at) => record(key, at, { startedAt: 100 + at })) });
    }
    await harness.store.trimHistory(keys[0], 2, 100);
    await harness.store.change([{ key: keys[2], create: false }], () => 'delete');

    expect(await harness.store.pruneHistory(500, 7)).toBe(7);
    expect(await harness.store.pruneHistory(500, 7)).toBe(3);
    expect(await harness.store.pruneHistory(500, 7)).toBe(0);
    for (const key of keys) expect(await harness.sequences(key)).toEqual([]);
  });
}
