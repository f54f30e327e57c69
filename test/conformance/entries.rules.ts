import { randomUUID } from 'node:crypto';
import { describe, expect, it } from '@jest/globals';
import {
  ALL_TASKS,
  type Entry,
  ENTRY_KINDS,
  type EntryKind,
  ROUTINE,
  type StoredRecord,
} from '../../lib/core/row/entries.js';
import type { EntryPage } from '../../lib/core/store/task-store.js';
import { entry, type Harness, historyOf, newKey, range, record, toEntry } from './harness.js';

const HOUR = 3_600_000;
const TEXT = `'"\\ \\u0000 \n ? $1 :name {} é 任务 🙂`;

export function entryRules(harness: Harness) {
  async function keyWith(kind: EntryKind, sequences: number[], parts?: Partial<Entry>) {
    const key = newKey();
    const entries = sequences.map((sequence) => entry(kind, key, sequence, parts));
    await harness.put(key, { entries });
    return { key, entries };
  }

  const read = (kind: EntryKind, key: string, page: Partial<EntryPage<EntryKind>> = {}) =>
    harness.other.readEntries({ kind, key, limit: 1000, ...page });
  const sequences = async (...request: Parameters<typeof read>) =>
    (await read(...request)).map(({ sequence }) => sequence);

  it('gives back every field of a record, unknown ones included', async () => {
    const key = newKey();
    const run = record(key, 1, {
      status: 'failed',
      scheduledAt: Date.UTC(2200, 0),
      finishedAt: Date.UTC(2200, 0) + 1,
      attempt: 3,
      instanceId: TEXT,
      error: { name: '\0 \ud800', message: '任'.repeat(2000), stack: '任'.repeat(8000) },
      items: { succeeded: 2 ** 40, failed: 0 },
    });
    const gap = record(key, 2, { status: 'skipped', attempt: 0, reason: 'missed', count: 9, until: 5 });
    const future = { ...record(key, 3), fromALaterRelease: [] } as StoredRecord;
    await harness.put(key, { records: [run, gap, future] });

    expect(await historyOf(harness.other, key)).toEqual([future, gap, run]);
    expect(await harness.other.findEntry(['run'], run.id)).toEqual(toEntry(run));
  });

  it('keeps the kinds apart, even under one key, sequence and id', async () => {
    const [key, id] = [newKey(), randomUUID()];
    const entries = ENTRY_KINDS.map((kind) => entry(kind, key, 1, { id }));
    await harness.put(key, { entries });
    for (const each of entries) {
      expect(await read(each.kind, key)).toEqual([each]);
      expect(await harness.other.findEntry([each.kind], id)).toEqual(each);
      expect(await harness.store.deleteEntries({ kind: each.kind, key }, 10)).toBe(1);
    }
  });

  it('finds an entry among several kinds, and none for an unknown id of any shape', async () => {
    const [change] = (await keyWith('change', [1])).entries;
    expect(await harness.other.findEntry(['run', 'shard', 'change'], change.id)).toEqual(change);
    expect(await harness.other.findEntry(['run', 'shard'], change.id)).toBeUndefined();
    for (const id of [randomUUID(), '', '0', "' OR ''='", '%', '*', 'x'.repeat(500)])
      expect(await harness.other.findEntry(['run', 'change'], id)).toBeUndefined();
  });

  describe.each(['run', 'log'] as const)('of the kind %s', (kind) => {
    it('orders by sequence as a number, whatever the order of writing', async () => {
      const key = newKey();
      for (const sequence of [10, 9, 100, 2])
        await harness.put(key, { entries: [entry(kind, key, sequence)] });
      expect(await sequences(kind, key)).toEqual([100, 10, 9, 2]);
      expect(await sequences(kind, key, { oldestFirst: true })).toEqual([2, 9, 10, 100]);
    });

    it('pages by sequence and by offset, exactly, up to 2^53', async () => {
      const top = Number.MAX_SAFE_INTEGER;
      const { key } = await keyWith(kind, [...range(5, top - 4), 1, 0]);
      const pages = [
        [{ limit: 2 }, [top, top - 1]],
        [{ limit: 2, before: top - 1 }, [top - 2, top - 3]],
        [{ before: top - 3 }, [top - 4, 1, 0]],
        [{ before: 500 }, [1, 0]],
        [{ before: 0 }, []],
        [{ from: 1, before: top - 3 }, [top - 4, 1]],
        [{ from: 2, before: 1 }, []],
        [{ from: top }, [top]],
        [{ offset: 1, limit: 2 }, [top - 1, top - 2]],
        [{ offset: 6, limit: 2 }, [0]],
        [{ offset: 7 }, []],
        [{ oldestFirst: true, offset: 1, limit: 2 }, [1, top - 4]],
      ] as const;
      for (const [page, expected] of pages)
        expect([page, await sequences(kind, key, page)]).toEqual([page, expected]);
      expect(await sequences(kind, newKey())).toEqual([]);
    });

    it("deletes only the key's entries in the range, oldest first and a limited number at a time", async () => {
      const { key, entries } = await keyWith(kind, range(10, 1));
      const neighbour = await keyWith(kind, range(10, 1));
      const deleteSome = () => harness.store.deleteEntries({ kind, key, from: 2, before: 9 }, 4);

      expect([await deleteSome(), await sequences(kind, key)]).toEqual([4, [10, 9, 8, 7, 6, 1]]);
      expect([await deleteSome(), await deleteSome(), await sequences(kind, key)]).toEqual([
        3,
        0,
        [10, 9, 1],
      ]);
      expect(await harness.other.findEntry([kind], entries[1].id)).toBeUndefined();
      expect(await sequences(kind, neighbour.key)).toHaveLength(10);
    });
  });

  it('replaces the entry with the same id, in its place, and adds the others', async () => {
    const key = newKey();
    const running = record(key, 1, { status: 'running', error: { name: 'Old', message: 'to be dropped' } });
    const second = record(key, 2);
    await harness.put(key, { records: [running, second] });
    const finished = record(key, 1, { id: running.id, finishedAt: running.startedAt + 5 });
    const third = record(key, 3);
    await harness.put(key, { records: [third, finished] });

    expect(await read('run', key)).toEqual([third, second, finished].map(toEntry));
  });

  it('writes entries with no row, several of one sequence, and replaces them by id', async () => {
    const key = newKey();
    const chunks = [1, 2, 2, 3].map((sequence) => entry('log', key, sequence, { value: { lines: TEXT } }));
    const longer = { ...chunks[3], value: { lines: '任'.repeat(100_000) } };
    await harness.store.putEntries(chunks);
    await harness.store.putEntries([longer]);

    const second = await read('log', key, { from: 2, before: 3 });
    expect(second.map(({ id }) => id).sort()).toEqual([chunks[1].id, chunks[2].id].sort());
    expect(await read('log', key, { from: 3 })).toEqual([longer]);
    expect(await harness.row(key)).toBeUndefined();
  });

  it('reads and deletes routine changes apart from the others', async () => {
    const key = newKey();
    const changes = range(6, 1).map((at) => entry('change', key, at, at % 2 ? { status: ROUTINE } : {}));
    await harness.store.putEntries(changes);
    expect(await sequences('change', key, { isRoutine: true, offset: 1 })).toEqual([3, 1]);
    expect(await harness.store.deleteEntries({ kind: 'change', key, isRoutine: true, before: 5 }, 10)).toBe(
      2,
    );
    expect(await sequences('change', key)).toEqual([6, 5, 4, 2]);
  });

  it('deletes a whole history of 1,200 records, also once its row is gone', async () => {
    const { key } = await keyWith('run', range(1200));
    await harness.store.change([{ key, create: false }], () => 'delete');
    expect(await harness.store.deleteEntries({ kind: 'run', key }, 1000)).toBe(1000);
    expect(await harness.store.deleteEntries({ kind: 'run', key }, 1000)).toBe(200);
    expect(await harness.sequences(key)).toEqual([]);
  });

  it('prunes each kind by the expiry that an entry was last written with', async () => {
    const [key, now] = [newKey(), await harness.now()];
    for (const kind of ENTRY_KINDS) {
      const entries = [now, now + HOUR, 1, now + HOUR].map((expiresAt, at) =>
        entry(kind, key, at, { expiresAt }),
      );
      await harness.put(key, { entries });
      await harness.store.putEntries([
        { ...entries[2], expiresAt: now + HOUR },
        { ...entries[3], expiresAt: 1 },
      ]);
    }
    expect(await harness.store.pruneEntries(100)).toBe(false);
    for (const kind of ENTRY_KINDS) {
      expect([kind, await sequences(kind, key)]).toEqual([kind, [2, 1]]);
      await harness.store.deleteEntries({ kind, key }, 10);
    }
    expect(await harness.row(key)).toBeDefined();
  });

  it('prunes across keys, a limited number of each kind at a time, and says when there may be more', async () => {
    const expired = { expiresAt: 1 };
    const runs = [await keyWith('run', range(4), expired), await keyWith('run', range(6), expired)];
    const logs = await keyWith('log', range(3), expired);
    const left = async () => [
      (await Promise.all(runs.map(({ key }) => read('run', key)))).flat().length,
      (await read('log', logs.key)).length,
    ];
    expect([await harness.store.pruneEntries(7), await left()]).toEqual([true, [3, 0]]);
    expect([await harness.store.pruneEntries(7), await left()]).toEqual([false, [0, 0]]);
  });

  describe('a failure', () => {
    const firstFailure = async (failures = true) =>
      (await harness.other.poll({ withinMs: 0, failures })).firstFailure;

    it('shows in a poll that asks, by the lowest sequence, until it is moved or deleted', async () => {
      const later = ((await harness.now()) + HOUR) * 1000;
      const [first, second] = [5, 7].map((sequence) => entry('failure', ALL_TASKS, sequence));
      expect(await firstFailure()).toBeUndefined();
      await harness.put(newKey(), { entries: [second, first] });
      expect([await firstFailure(), await firstFailure(false)]).toEqual([5, undefined]);

      const moved = { ...first, sequence: later };
      expect([await harness.store.moveFailure(first, later), await firstFailure()]).toEqual([true, 7]);
      expect(await read('failure', ALL_TASKS)).toEqual([moved, second]);
      expect([await harness.store.moveFailure(second), await firstFailure()]).toEqual([true, later]);
      expect([await harness.store.moveFailure(moved), await firstFailure()]).toEqual([true, undefined]);
    });

    it('is moved by one of those who race for it, and by nobody who has it as it was', async () => {
      const failure = entry('failure', ALL_TASKS, 5);
      await harness.store.putEntries([failure]);
      const moves = await Promise.all(
        range(8).map((at) => (at % 2 ? harness.store : harness.other).moveFailure(failure, 10 + at)),
      );
      expect(moves.filter(Boolean)).toHaveLength(1);
      const held = { ...failure, sequence: 10 + moves.indexOf(true) };
      expect([await harness.other.moveFailure(failure), await read('failure', ALL_TASKS)]).toEqual([
        false,
        [held],
      ]);

      expect(await harness.store.moveFailure(held)).toBe(true);
      expect([await harness.other.moveFailure(held, 99), await read('failure', ALL_TASKS)]).toEqual([
        false,
        [],
      ]);
    });
  });
}
