import { expect, jest, test } from '@jest/globals';
import type { Decide } from '../../lib/core/store/task-store.js';
import type { Driver } from '../../lib/stores/sql/database/driver.js';
import { mysqlDriver } from '../../lib/stores/sql/database/mysql.driver.js';
import { postgresDriver } from '../../lib/stores/sql/database/postgres.driver.js';
import { creating, historyOf, instance, range, record, write } from '../conformance/harness.js';
import { readAll } from '../support/read-all.js';
import { describeOn } from '../support/servers.js';
import { DATABASES, failure, heldBy, put, rowOf, Scene, SERVERS, tripsOf } from './scene.js';

describeOn(DATABASES, (server) => {
  test('an edit of yn or cron_override is found, and passed on as typed until it is applied', async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect();
    const edits = {
      paused: 'yn = 0',
      typed: `cron_override = ' 0  5 * * MON '`,
      blank: `cron_override = ''`,
    };
    const overrides = {
      cased: `cron_override = '@DAILY'`,
      padded: `cron_override = '@daily '`,
      cleared: 'cron_override = NULL',
    };
    for (const key of [...Object.keys(edits), 'untouched']) await put(store, key);
    for (const key of Object.keys(overrides))
      await put(store, key, {}, { controls: { paused: false, cronOverride: '@daily' } });
    expect(await store.findEdited()).toEqual([]);

    const all = { ...edits, ...overrides };
    for (const [key, edit] of Object.entries(all))
      await scene.sql(`UPDATE task_config SET ${edit} WHERE name = '${key}'`);
    expect((await store.findEdited()).sort()).toEqual(Object.keys(all).sort());
    expect(await rowOf(store, 'paused')).toMatchObject({
      controls: { paused: true },
      applied: { paused: false },
    });
    expect((await rowOf(store, 'typed')).controls.cronOverride).toBe(' 0  5 * * MON ');

    await store.change(creating(Object.keys(all)), ({ controls }) => write({ controls }));
    expect(await store.findEdited()).toEqual([]);
    expect(await scene.sql('SELECT name FROM task_config WHERE yn = 0')).toEqual([{ name: 'paused' }]);
  });

  test('a state that was damaged by hand comes with its damage, and leaves the other rows readable', async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect();
    await store.change(creating(['damaged', 'sound']), () => write());
    await scene.sql(`UPDATE task_config SET lock_data = '{oops' WHERE name = 'damaged'`);
    const seen = {};
    await store.change(creating(['damaged', 'sound']), ({ key, damage }) => void (seen[key] = damage?.code));
    expect(seen).toEqual({ damaged: 'BAD_SCHEMA', sound: undefined });
    expect((await readAll(store)).rows.map(({ key, damage }) => [key, damage?.code])).toEqual(
      Object.entries(seen),
    );
  });

  test('a row is not written without its records', async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect();
    await put(store, 'job', { sequence: 1 });
    await scene.sql('DROP TABLE task_run');
    await expect(put(store, 'job', heldBy(2), { records: [record('job', 2)] })).rejects.toMatchObject({
      ...failure('STORE_UNAVAILABLE', /task_run/),
      cause: expect.anything(),
    });
    expect((await rowOf(store, 'job')).state).toEqual({ sequence: 1 });
  });
});

describeOn(SERVERS, (server) => {
  test('a locked row is busy, whether or not it may be created, and holds up no other', async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect();
    await store.change(creating(['a', 'b', 'c']), () => write());
    await scene.openTransaction(`SELECT * FROM task_config WHERE name = 'b' FOR UPDATE`);
    const statuses = await store.change(creating(['a', 'b', 'c', 'new']), () => write({ state: heldBy(1) }));
    expect(statuses).toEqual(['done', 'busy', 'done', 'done']);
    const existing = ['a', 'b', 'c', 'none'].map((key) => ({ key, create: false }));
    expect(await store.change(existing, () => 'delete')).toEqual(['done', 'busy', 'done', 'missing']);
  });

  test('a batch that covers most of a small table locks only its own rows', async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect();
    await store.change(creating(['a', 'b', 'c', 'd']), () => write());
    const trips = await tripsOf(server, () => store.change(creating(['a', 'c', 'd']), () => undefined));
    await scene.openTransaction(trips.flat().find((statement) => statement.includes('FOR UPDATE')));
    expect(await store.change(creating(['a', 'b']), () => write())).toEqual(['busy', 'done']);
  });

  test('a change is two round trips, for 200 keys too, and has as many statements for 50 keys as for one', async () => {
    const store = await (await Scene.on(server)).connect();
    const keys = range(200).map((index) => `job-${index}`);
    await store.change(creating(keys), () => write({ state: { sequence: 1 } }));
    const claim = (some: string[], token: number) =>
      tripsOf(server, () =>
        store.change(creating(some), ({ key }) =>
          write({ state: heldBy(token, { runId: key }), records: [record(key, token)] }),
        ),
      );
    const [one, fifty] = [await claim(keys.slice(0, 1), 2), await claim(keys.slice(0, 50), 3)];
    expect(one).toHaveLength(2);
    expect(fifty.map((trip) => trip.length)).toEqual(one.map((trip) => trip.length));
    // Each further 50 rows take an UPDATE of their own.
    expect((await claim(keys, 4)).map((trip) => trip.length)).toEqual([one[0].length, one[1].length + 3]);
    expect(one[0]).toContainEqual(expect.stringMatching(/FOR UPDATE SKIP LOCKED$/));
    expect(one.join()).not.toContain('task_fence');
  });

  test("a record under someone's run costs one more round trip, and no trip passes without the row", async () => {
    const store = await (await Scene.on(server)).connect();
    await put(store, 'job', heldBy(1));
    const trips = await tripsOf(server, () => put(store, 'job', heldBy(1), { records: [record('job', 2)] }));
    expect(trips).toHaveLength(3);
    // The history is tried while the row is free, and the row is asked for again before the answer travels back.
    expect(trips[1].join()).toMatch(/ROLLBACK.*task_run.*ROLLBACK.*FOR UPDATE SKIP LOCKED/s);
    expect(await historyOf(store, 'job', 9)).toHaveLength(1);
  });

  test('the clock is read after the rows are locked, although in the same round trip', async () => {
    const store = await (await Scene.on(server)).connect();
    await put(store, 'job', { sequence: 1 });
    const driver: Driver = server === 'postgres' ? postgresDriver : mysqlDriver;
    const send = driver.send.bind(driver);
    const pause = server === 'postgres' ? 'SELECT pg_sleep(0.3)' : 'SELECT SLEEP(0.3)';
    const { now: before } = await store.read('job');
    jest
      .spyOn(driver, 'send')
      .mockImplementationOnce(async (raw, all) => (await send(raw, [pause, ...all])).slice(1));
    const decide = jest.fn<Decide>();
    await store.change(creating(['job']), decide);
    expect(decide.mock.calls[0][1] - before).toBeGreaterThan(290);
  });

  test('a poll, a heartbeat and a look for edits are one statement each', async () => {
    const store = await (await Scene.on(server)).connect();
    await store.heartbeat(instance('boot'), 600_000);
    for (const call of [
      () => store.poll({ withinMs: 1000 }),
      () => store.heartbeat(instance('boot'), 600_000),
      () => store.findEdited(),
    ]) {
      expect((await tripsOf(server, call)).flat()).toHaveLength(1);
    }
  });
});

describeOn(['mariadb'], (server) => {
  test("a batch may be larger than the server's largest packet", async () => {
    const store = await (await Scene.on(server)).connect();
    const keys = range(40).map((index) => `job-${index}`);
    const padding = 'x'.repeat(300_000);
    const statuses = await store.change(creating(keys), ({ key }) =>
      write({ state: { commandIds: [key, padding] } }),
    );
    expect(new Set(statuses)).toEqual(new Set(['done']));
    expect((await readAll(store)).rows.filter(({ key, state }) => state.commandIds[0] === key)).toHaveLength(
      40,
    );
  });
});
