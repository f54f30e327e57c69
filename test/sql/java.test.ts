import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { creating, write } from '../conformance/harness.js';
import { readAll } from '../support/read-all.js';
import { describeOn } from '../support/servers.js';
import { JavaScheduler, javaTable } from './java-scheduler.js';
import { DATABASES, failure, heldBy, put, rowOf, Scene, SERVERS } from './scene.js';

const MINUTE_MS = 60_000;
const LEGACY_COLUMNS = 'name, value, CAST(time AS char(19)) AS time, yn';

async function besideJava(server, table = javaTable(server)) {
  const scene = await Scene.on(server);
  await scene.sql(table);
  await scene.sql(`INSERT INTO task_config (name, value, time, yn) VALUES
    ('job', '0', '2020-01-02 03:04:05', 1), ('mail.host', 'smtp.example.com', NULL, 1),
    ('feature', '1', '2020-01-02 03:04:05', 0), ('odd', '0', NULL, 7)`);
  const store = await scene.connect({ legacyTimeZone: 'asia/shanghai' });
  const legacy = (key) => scene.sql(`SELECT ${LEGACY_COLUMNS} FROM task_config WHERE name = '${key}'`);
  return { scene, store, java: new JavaScheduler(await scene.app(), 8), legacy };
}

describeOn(DATABASES, (server) => {
  test('Java stays out while we hold the key, and gets in once we let go', async () => {
    const { store, java } = await besideJava(server);
    await put(store, 'job', heldBy(1));
    expect(await java.start('job', MINUTE_MS)).toBe(false);
    expect((await rowOf(store, 'job')).foreignSince).toBeUndefined();

    await put(store, 'job', { sequence: 1 });
    expect(await java.start('job')).toBe(true);
  });

  test("Java's mark shows with its true time, and no write of ours clears it", async () => {
    const { store, java, legacy } = await besideJava(server);
    java.clockAheadMs = -10 * MINUTE_MS;
    await java.start('job');
    const marked = await legacy('job');

    await put(store, 'job', { sequence: 1 });
    const { now, rows } = await store.read('job');
    expect(Math.floor((now - rows[0].foreignSince) / MINUTE_MS)).toBe(10);
    await store.change(creating(['job']), () => 'delete');
    expect(await legacy('job')).toEqual(marked);

    await java.end('job');
    await put(store, 'job');
    expect((await rowOf(store, 'job')).foreignSince).toBeUndefined();
  });

  test("a new claim replaces Java's expired mark, and a renewal repairs its late '0'", async () => {
    const { store, java } = await besideJava(server);
    java.clockAheadMs = -120 * MINUTE_MS;
    await java.start('job');
    java.clockAheadMs = 0;
    await put(store, 'job', heldBy(1));
    expect(await java.start('job')).toBe(false);

    await java.end('job');
    expect((await rowOf(store, 'job')).state.holder.token).toBe(1);
    await put(store, 'job', heldBy(1, { leaseUntil: 1 }));
    expect(await java.start('job')).toBe(false);
  });

  test('a renewal keeps the time fresh, so that Java does not take a long run for a dead one', async () => {
    const { scene, store, java } = await besideJava(server);
    await put(store, 'job', heldBy(1));
    await scene.sql(`UPDATE task_config SET time = '2020-01-01 00:00:00', lock_time = '2020-01-01 00:00:00'`);
    await put(store, 'job', heldBy(1, { leaseUntil: 1 }));
    expect(await java.start('job', MINUTE_MS)).toBe(false);
  });

  test('once Java has taken over from our holder, its renewal and release leave the mark alone', async () => {
    const { store, java, legacy } = await besideJava(server);
    await put(store, 'job', heldBy(1));
    java.clockAheadMs = 120 * MINUTE_MS;
    expect(await java.start('job')).toBe(true);
    const marked = await legacy('job');

    await put(store, 'job', heldBy(1, { leaseUntil: 1 }));
    await put(store, 'job', { sequence: 1 });
    expect(await legacy('job')).toEqual(marked);
  });

  test('adoption changes no row, and shows none until a task asks for it', async () => {
    const { scene, store, legacy } = await besideJava(server);
    const before = await scene.sql(`SELECT * FROM task_config WHERE name <> 'odd' ORDER BY name`);
    expect(await legacy('job')).toEqual([{ name: 'job', value: '0', time: '2020-01-02 03:04:05', yn: 1 }]);
    expect(await store.change([{ key: 'feature', create: false }], () => write())).toEqual(['missing']);
    expect([
      (await readAll(store)).rows,
      (await store.poll({ withinMs: 1e9 })).rows,
      await store.findEdited(),
    ]).toEqual([[], [], []]);

    expect(await store.change(creating(['odd']), () => undefined)).toEqual(['done']);
    const unpaused = { paused: false };
    expect((await readAll(store)).rows).toEqual([
      { key: 'odd', controls: unpaused, applied: unpaused, state: { adopted: true } },
    ]);
    await put(store, 'odd', { sequence: 1 });
    await store.change(creating(['odd']), () => 'delete');
    expect(await rowOf(store, 'odd')).toBeUndefined();
    expect(await legacy('odd')).toEqual([{ name: 'odd', value: '0', time: null, yn: 7 }]);
    expect(await scene.sql(`SELECT * FROM task_config WHERE name <> 'odd' ORDER BY name`)).toEqual(before);
    await scene.sql(`INSERT INTO task_config (name, value) VALUES ('new.setting', 'still works')`);
  });

  test('a setting is refused as a key, without its value, and stops no other key', async () => {
    const { store, legacy } = await besideJava(server);
    const statuses = await store.change(creating(['mail.host', 'job']), () => write({ state: heldBy(1) }));
    expect(statuses).toMatchObject([failure('INVALID_KEY', /"mail.host".*setting/), 'done']);
    expect(String(statuses[0])).not.toContain('smtp');
    expect(await legacy('mail.host')).toMatchObject([{ value: 'smtp.example.com', time: null }]);
  });

  test('a row that Java has disabled is adopted as paused', async () => {
    const { store } = await besideJava(server);
    await put(store, 'feature');
    expect((await rowOf(store, 'feature')).controls.paused).toBe(true);
  });

  test('a column that needs a value stops new keys only', async () => {
    const scene = await Scene.on(server);
    await scene.sql(javaTable(server, { more: ', owner varchar(9) NOT NULL' }));
    await scene.sql(`INSERT INTO task_config (name, owner) VALUES ('job', 'ops')`);
    const statuses = await (
      await scene.connect({ legacyTimeZone: 'UTC' })
    ).change(creating(['new', 'job']), () => write());
    expect(statuses).toMatchObject([failure('INVALID_KEY', /without a value for owner/), 'done']);
  });

  test('only an adopted table needs legacyTimeZone to boot', async () => {
    const { scene } = await besideJava(server);
    await scene.connect({ tablePrefix: 'own_' });
    await expect(scene.connect()).rejects.toMatchObject(
      failure('INVALID_OPTION', /task_config.*Set legacyTimeZone/),
    );
  });

  test('a time in the repeated hour reads as the later instant, and others as they are', async () => {
    const { scene } = await besideJava(server);
    const readAs = async (legacyTimeZone, time) => {
      await scene.sql(`UPDATE task_config SET value = '1', time = ${time} WHERE name = 'job'`);
      const store = await scene.connect({ legacyTimeZone });
      await put(store, 'job');
      return new Date((await rowOf(store, 'job')).foreignSince).toISOString().slice(0, 16);
    };
    expect(await readAs('America/New_York', `'2025-11-02 00:30:00'`)).toBe('2025-11-02T04:30');
    expect(await readAs('America/New_York', `'2025-11-02 01:30:00'`)).toBe('2025-11-02T06:30');
    expect(await readAs('America/New_York', `'2025-03-09 03:30:00'`)).toBe('2025-03-09T07:30');
    expect(await readAs('-03:30', `'2025-06-01 12:00:00'`)).toBe('2025-06-01T15:30');
    expect(await readAs('UTC', 'NULL')).toBe('1970-01-01T00:00');
  });
});

describeOn(SERVERS, (server) => {
  test('two Java hosts and two of ours never run together', async () => {
    const { scene, store, java } = await besideJava(server);
    const other = await scene.connect({ legacyTimeZone: 'Asia/Shanghai' });
    const runs = { java: 0, ours: 0 };
    let [inside, overlaps, token] = [0, 0, 0];
    const contend = async (side, start, end) => {
      while (Math.min(runs.java, runs.ours) < 20) {
        if (!(await start())) continue;
        if (++inside > 1) overlaps++;
        await scene.sql('SELECT 1');
        inside--;
        runs[side]++;
        await end();
        // Long enough for the other side to get a turn.
        await scene.sql('SELECT 1');
      }
    };
    const claim = async (connection) => {
      let won = false;
      await connection.change(creating(['job']), (row) => {
        won = !row.state.holder && row.foreignSince === undefined;
        return won ? write({ state: heldBy(++token) }) : undefined;
      });
      return won;
    };
    const release = async (connection) => {
      while ((await put(connection, 'job', { sequence: token })) === 'busy') await nextTurn();
    };
    await Promise.all([
      ...[java, java].map((host) =>
        contend(
          'java',
          () => host.start('job'),
          () => host.end('job'),
        ),
      ),
      ...[store, other].map((host) =>
        contend(
          'ours',
          () => claim(host),
          () => release(host),
        ),
      ),
    ]);
    expect(overlaps).toBe(0);
  });

  test('a key that is too long for the column is refused, not cut short', async () => {
    const { scene, store } = await besideJava(server);
    const statuses = await store.change(creating(['x'.repeat(51), '任'.repeat(50)]), () => write());
    expect(statuses).toMatchObject([failure('INVALID_KEY', /longer than the 50 characters/), 'done']);
    expect(await scene.sql(`SELECT name FROM task_config WHERE name LIKE 'x%'`)).toEqual([]);
  });
});

describeOn(['mysql', 'mariadb', 'sqlite'], (server) => {
  test('keys that the collation cannot tell apart are refused, not merged', async () => {
    const { store } = await besideJava(server);
    const lookAlikes = server === 'sqlite' ? ['JOB'] : ['JOB', 'job ', 'jöb'];
    const statuses = await store.change(creating(['job', ...lookAlikes]), ({ key }) =>
      write({ state: { commandIds: [key] } }),
    );
    expect(statuses).toMatchObject([
      'done',
      ...lookAlikes.map(() => failure('INVALID_KEY', /the row "job"/)),
    ]);
    expect((await rowOf(store, 'job')).state.commandIds).toEqual(['job']);
    expect(await rowOf(store, 'JOB')).toBeUndefined();
    expect(await store.change([{ key: 'JOB', create: false }], () => 'delete')).toEqual(['missing']);

    const together = await store.change(creating(['Fresh', 'fresh']), () => write());
    expect(together).toMatchObject(['done', failure('INVALID_KEY', /the row "Fresh"/)]);
  });
});

describeOn(['mysql', 'mariadb'], (server) => {
  test.each([
    ['utf8', 'job-😀'],
    ['latin1', 'job-任'],
  ])('a key that %s cannot hold is refused, and reads as missing', async (charset, key) => {
    const { store } = await besideJava(server, javaTable(server, { charset }));
    const statuses = await store.change(creating([key, 'job', 'new']), ({ key }) =>
      write({ wakeAt: key.charCodeAt(0) }),
    );
    expect(statuses).toMatchObject([failure('INVALID_KEY', /convert the column to utf8mb4/), 'done', 'done']);
    expect(await rowOf(store, key)).toBeUndefined();
  });

  test("a time column that updates itself does not prolong Java's mark", async () => {
    const table = javaTable(server).replace('datetime NULL', 'datetime NULL ON UPDATE CURRENT_TIMESTAMP');
    const { store, legacy } = await besideJava(server, table);
    await put(store, 'feature', { sequence: 1 });
    expect(await legacy('feature')).toMatchObject([{ time: '2020-01-02 03:04:05' }]);
  });
});

describeOn(['postgres'], (server) => {
  test('a timestamptz column holds the true instant, and a boolean yn pauses', async () => {
    const scene = await Scene.on(server);
    await scene.sql(
      javaTable(server).replace('timestamp', 'timestamptz').replace('int DEFAULT 1', 'boolean'),
    );
    const store = await scene.connect({ legacyTimeZone: 'Asia/Shanghai' });
    await put(store, 'job', heldBy(1), { controls: { paused: true } });
    const stored = await scene.sql(
      `SELECT yn, now() - time BETWEEN '0' AND '1 minute' AS fresh FROM task_config`,
    );
    expect(stored).toEqual([{ yn: false, fresh: true }]);
    expect((await rowOf(store, 'job')).foreignSince).toBeUndefined();
  });
});
