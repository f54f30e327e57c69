import { expect, it } from '@jest/globals';
import { newRow, type TaskRow, type TaskState } from '../../lib/core/row/task-row.js';
import { readAll } from '../support/read-all.js';
import { waitFor } from '../support/wait.js';
import { creating, type Harness, historyOf, newKey, range, record, write } from './harness.js';

/** Neighbours are what a collation, an escape or a separator would confuse. */
const AWKWARD_KEYS = [
  ['job', 'JOB', 'job ', ' job', 'jöb', 'jo\u0308b', 'straße', 'strasse', '任务', '🙂', '🙃', '?'],
  ["it's", 'a"b', '`a`', "'; DROP TABLE task_config; --", 'a\\b', 'a\\\\b', 'a\\', '%', '_', 'a*', '$1'],
  ['{a}', '{b}', '{}', '}{', ':a', 'a:', 'a:b', 'a::b', ':...keys', ']]', 'a/b', 'a,b'],
  ['0', '1', '01', '1.0', '1e0', 'null', 'true', '__proto__', 'constructor'],
  ['k'.repeat(191), `${'k'.repeat(190)}x`, '任'.repeat(191), '🙂'.repeat(191)],
].flat();

const HOSTILE_TEXT = `'"\\ \\u0000 \0 \n\r\t ? $1 :name %s {} [] / </script> é 任务 🙂 \u2028`;

export function rowRules(harness: Harness) {
  it('hands decide a new row for a key that it creates', async () => {
    const key = newKey();
    let seen: TaskRow;
    await harness.store.change(creating([key]), (row) => {
      seen = structuredClone(row);
      return write();
    });
    // A store may start the sequence above that of the rows which it has deleted.
    delete seen.state.sequence;
    expect(seen).toEqual(newRow(key));
  });

  it('answers missing, without deciding or creating, for an unknown key that it may not create', async () => {
    const key = newKey();
    const decided = [];
    const statuses = await harness.store.change([{ key, create: false }], (row) => void decided.push(row));
    expect(statuses).toEqual(['missing']);
    expect(decided).toEqual([]);
    expect(await harness.row(key)).toBeUndefined();
  });

  it('shows a write to the next decide on any connection, whether or not that may create', async () => {
    const key = newKey();
    await harness.put(key, { state: { sequence: 1 } });
    for (const [index, connection] of [harness.other, harness.store, harness.other].entries()) {
      const statuses = await connection.change([{ key, create: index % 2 === 0 }], (row) =>
        write({ state: { sequence: row.state.sequence + 1 } }),
      );
      expect(statuses).toEqual(['done']);
    }
    expect((await harness.row(key)).state).toEqual({ sequence: 4 });
  });

  it('stores controls as applied too, and so reports no edit', async () => {
    const key = newKey();
    for (const controls of [{ paused: true, cronOverride: '0 0/5 * * * ?' }, { paused: false }]) {
      await harness.put(key, { controls });
      expect(await harness.row(key)).toEqual({ key, controls, applied: controls, state: {} });
      expect(await harness.other.findEdited()).toEqual([]);
    }
  });

  it('writes nothing when decide returns undefined', async () => {
    const key = newKey();
    await harness.put(key, { controls: { paused: true }, state: { sequence: 7 }, wakeAt: 1, tidyAt: 2 });
    const before = await harness.row(key);
    expect(await harness.store.change(creating([key]), () => undefined)).toEqual(['done']);
    expect(await harness.row(key)).toEqual(before);
    expect(await harness.polled()).toContainEqual({ key, wakeAt: 1, tidyAt: 2 });
  });

  it('forgets a deleted row and its wake time, but not its history', async () => {
    const key = newKey();
    const records = [record(key, 1)];
    await harness.put(key, { controls: { paused: true }, state: { usedAt: 5 }, records, wakeAt: 1 });
    expect(await harness.store.change([{ key, create: false }], () => 'delete')).toEqual(['done']);

    expect(await harness.row(key)).toBeUndefined();
    expect((await readAll(harness.other)).rows.map((row) => row.key)).not.toContain(key);
    expect((await harness.polled()).map((row) => row.key)).not.toContain(key);
    expect(await harness.other.change([{ key, create: false }], () => write())).toEqual(['missing']);
    expect(await historyOf(harness.other, key, 10)).toEqual(records);

    await harness.other.change(creating([key]), ({ controls, state }) => write({ controls, state }));
    const reborn = await harness.row(key);
    expect([reborn.controls.paused, reborn.state.usedAt]).toEqual([false, undefined]);
  });

  it('keeps keys exactly, and apart from their look-alikes', async () => {
    const statuses = await harness.store.change(creating(AWKWARD_KEYS), ({ key }) => {
      const sequence = AWKWARD_KEYS.indexOf(key);
      return write({ state: { sequence }, records: [record(key, sequence)], wakeAt: sequence + 1 });
    });
    expect(statuses).toEqual(AWKWARD_KEYS.map(() => 'done'));

    const polled = await harness.polled();
    const listed = (await readAll(harness.other)).rows.map((row) => row.key);
    for (const [sequence, key] of AWKWARD_KEYS.entries()) {
      expect(await harness.row(key)).toMatchObject({ key, state: { sequence } });
      expect(await historyOf(harness.other, key, 10)).toMatchObject([{ key, sequence }]);
      expect(polled).toContainEqual({ key, wakeAt: sequence + 1 });
      expect(listed).toContain(key);
    }
  });

  it('does not take a look-alike of a stored key for that key', async () => {
    const key = newKey('resume');
    await harness.put(key, { records: [record(key, 1)] });
    for (const lookAlike of [key.toUpperCase(), `${key} `, key.replace('e', 'é'), 'resume%', 'resume*']) {
      expect(await harness.row(lookAlike)).toBeUndefined();
      expect(await historyOf(harness.other, lookAlike, 10)).toEqual([]);
      expect(await harness.other.deleteEntries({ kind: 'run', key: lookAlike }, 10)).toBe(0);
      expect(await harness.other.change([{ key: lookAlike, create: false }], () => 'delete')).toEqual([
        'missing',
      ]);
    }
    expect(await harness.sequences(key)).toEqual([1]);
  });

  it('keeps the state whole: unknown fields, empty lists, large numbers and any text', async () => {
    const key = newKey();
    const state = {
      sequence: Number.MAX_SAFE_INTEGER,
      dueTicks: [],
      overrideProblem: HOSTILE_TEXT,
      fromALaterRelease: { list: [1.5, null, {}, []], [HOSTILE_TEXT]: false },
    } as TaskState;
    await harness.put(key, { state });
    expect((await harness.row(key)).state).toEqual(state);
  });

  it('replaces the state and does not merge it', async () => {
    const key = newKey();
    await harness.put(key, { state: { sequence: 1, overdue: true } });
    await harness.put(key, { state: { sequence: 2 } });
    expect((await harness.row(key)).state).toEqual({ sequence: 2 });
  });

  it('keeps a state of half a megabyte', async () => {
    const key = newKey();
    const input = JSON.stringify('任"'.repeat(13_000));
    const retries = range(6).map(() => ({ origin: 'trigger' as const, attempt: 2, notBefore: 0, input }));
    const state = { retries, dueTicks: range(1000, Date.UTC(2030, 0)) };
    await harness.put(key, { state });
    expect((await harness.row(key)).state).toEqual(state);
  });

  it('keeps inputs as they are written, replaced and dropped, and can read a row without them', async () => {
    const key = newKey();
    const stateWith = (input?: string, workInput?: string): TaskState => ({
      stored: { handler: 'report', options: {}, changedAt: 0, input },
      trigger: { origin: 'trigger', attempt: 1, notBefore: 0, input: workInput },
    });
    const hostile = JSON.stringify(HOSTILE_TEXT);
    const steps = [[hostile, '1'], [hostile, hostile], ['2'], [undefined, '3'], [], ['4', '5']];
    for (const inputs of steps) {
      await harness.put(key, { state: stateWith(...inputs) });
      let seen: TaskState;
      await harness.other.change(creating([key]), ({ state }) => void (seen = state));
      expect([seen, (await harness.row(key)).state]).toEqual([stateWith(...inputs), stateWith(...inputs)]);
    }
    const { rows } = await harness.other.read([key], { withoutInputs: true });
    expect(rows.map(({ state }) => state)).toEqual([stateWith('null', 'null')]);
  });

  it('shares no object with its caller', async () => {
    const key = newKey();
    const state = { dueTicks: [1] };
    await harness.put(key, { state });
    state.dueTicks.push(2);
    (await harness.store.read(key)).rows[0].state.dueTicks.push(3);
    expect((await harness.store.read(key)).rows[0].state).toEqual({ dueTicks: [1] });
  });

  it('answers a batch of 200 in the order of its targets', async () => {
    const batch = newKey('batch');
    // Not in sorted order, in case a store sorts the keys before it locks them.
    const keys = range(200).map((index) => `${batch}-${(index * 77) % 200}`);
    const [kept, deleted, created, absent] = range(4).map((kind) => keys.filter((_, at) => at % 4 === kind));
    await harness.store.change(creating([...kept, ...deleted]), () => write({ state: { sequence: 1 } }));

    const targets = keys.map((key) => ({ key, create: created.includes(key) }));
    const statuses = await harness.store.change(targets, ({ key }) => {
      if (deleted.includes(key)) return 'delete';
      return created.includes(key) ? write({ state: { sequence: 2 } }) : undefined;
    });

    expect(statuses).toEqual(keys.map((key) => (absent.includes(key) ? 'missing' : 'done')));
    const rows = (await readAll(harness.other)).rows.filter(({ key }) => key.startsWith(batch));
    expect(Object.fromEntries(rows.map(({ key, state }) => [key, state.sequence]))).toEqual(
      Object.fromEntries([...kept.map((key) => [key, 1]), ...created.map((key) => [key, 2])]),
    );
    expect(rows).toHaveLength(100);
  });

  it('writes 200 rows and their records in one call', async () => {
    const keys = range(200).map(() => newKey('full'));
    const statuses = await harness.store.change(creating(keys), ({ key }) =>
      write({ records: range(3).map((sequence) => record(key, sequence)), wakeAt: 1 }),
    );
    expect(statuses).toEqual(keys.map(() => 'done'));
    expect((await harness.polled()).filter(({ key }) => keys.includes(key))).toHaveLength(200);
    for (const key of [keys[0], keys[99], keys[199]]) expect(await harness.sequences(key)).toEqual([2, 1, 0]);
  });

  it('gives decide a time in whole epoch milliseconds, read during the call', async () => {
    const key = newKey();
    await harness.put(key);
    const stale = await harness.now();
    await waitFor(async () => (await harness.now()) > stale + 5, "the store's clock to move");

    const before = await harness.now();
    let now: number;
    await harness.store.change(creating([key]), (_, time) => void (now = time));
    const later = [
      await harness.other.poll({ withinMs: 0 }),
      await harness.other.liveInstances(),
      await readAll(harness.other),
    ];

    const times = [before, now, ...later.map((reply) => reply.now)];
    expect(times).toEqual(times.toSorted((a, b) => a - b));
    expect(times.filter(Number.isSafeInteger)).toEqual(times);
    // Near enough to rule out seconds, microseconds and a time zone.
    expect(Math.abs(now - Date.now())).toBeLessThan(10 * 60_000);
  });

  it('polls the rows that wake within the span, with their wake times', async () => {
    const label = newKey('poll');
    const now = await harness.now();
    const hour = 3_600_000;
    const past = { key: `${label}-past`, wakeAt: now - hour, tidyAt: now + 9 * hour };
    const due = { key: `${label}-due`, wakeAt: now };
    const soon = { key: `${label}-soon`, wakeAt: now + hour, tidyAt: now + hour };
    const far = { key: `${label}-far`, wakeAt: Date.UTC(2200, 0) };
    for (const { key, ...times } of [past, due, soon, far, { key: `${label}-never` }]) {
      await harness.put(key, times);
    }
    const poll = async (withinMs: number) => {
      const rows = await harness.polled(withinMs);
      return rows.filter(({ key }) => key.startsWith(label));
    };
    expect(await poll(0)).toEqual([past, due]);
    expect(await poll(hour)).toEqual([past, due, soon]);
    expect(await poll(far.wakeAt - now)).toEqual([past, due, soon, far]);

    await harness.put(past.key, { wakeAt: past.wakeAt });
    await harness.put(due.key, { wakeAt: far.wakeAt });
    await harness.put(soon.key);
    expect(await poll(hour)).toEqual([{ key: past.key, wakeAt: past.wakeAt }]);
  });

  it('keeps the data, and serves other apps, when one app closes', async () => {
    const key = newKey();
    const leaving = await harness.connect();
    await leaving.change(creating([key]), () => write({ state: { sequence: 3 } }));
    await harness.disconnect(leaving);
    expect((await harness.row(key)).state).toEqual({ sequence: 3 });
  });
}
