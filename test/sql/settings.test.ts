// The app's options and the server's settings, which the store must not depend on.
import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { creating, historyOf, record, write } from '../conformance/harness.js';
import { describeOn, describeOnPrivate, startPrivateServer } from '../support/servers.js';
import { JavaScheduler } from './java-scheduler.js';
import { heldBy, later, put, rowOf, Scene } from './scene.js';

const AWKWARD = [`it's`, 'back\\slash\\', `\\'; --`, '"double" `tick`', '? :keys $1 $& %', '任务 😀'];

async function expectTextToSurvive(store) {
  const decide = ({ key }) =>
    write({
      controls: { paused: false, cronOverride: key },
      state: heldBy(1, { input: key, fenced: true }),
      records: [record(key, 1, { instanceId: key })],
    });
  expect(await store.change(creating(AWKWARD), decide)).toEqual(AWKWARD.map(() => 'done'));
  for (const key of AWKWARD) {
    expect(await rowOf(store, key)).toMatchObject({
      key,
      controls: { cronOverride: key },
      state: { holder: { input: key } },
    });
    expect(await historyOf(store, key, 5)).toMatchObject([{ instanceId: key }]);
  }
}

/** Without `legacyTimeZone`, on a session at +05:30. */
async function expectSessionZone(scene: Scene, store) {
  const java = new JavaScheduler(scene.operator, 5.5);
  await put(store, 'job', heldBy(1, { claimId: randomUUID() }));
  expect(await java.start('job', 60_000)).toBe(false);
  java.clockAheadMs = 120_000;
  expect(await java.start('job', 60_000)).toBe(true);
  const { now, rows } = await store.read('job');
  expect(Math.abs(now - Date.now())).toBeLessThan(60_000);
  expect(Math.round((rows[0].foreignSince - now) / 60_000)).toBe(2);
}

describeOn(['mysql', 'mariadb'], (server) => {
  test("text stays text under the app's own driver options", async () => {
    const scene = await Scene.on(server);
    const extra = {
      rowsAsArray: true,
      namedPlaceholders: true,
      typeCast: () => 'cast',
      queryFormat: () => 'SELECT 1',
    };
    await expectTextToSurvive(await scene.connect({ source: { charset: 'latin1', extra } }));
  });
});

describeOnPrivate(['mysql', 'mariadb'], (server) => {
  test('a server with statement logging, odd modes and a zone of its own changes nothing', async () => {
    const own = await startPrivateServer(server, {
      args: [
        '--log-bin=binlog',
        '--binlog-format=STATEMENT',
        `--sql-mode=NO_BACKSLASH_ESCAPES,ANSI_QUOTES,PIPES_AS_CONCAT${server === 'mariadb' ? ',ORACLE' : ''}`,
        '--default-time-zone=+05:30',
        '--character-set-server=latin1',
      ],
    });
    later(() => own.dispose());
    const scene = await Scene.on(await own.createDatabase());
    expect(await scene.sql('SELECT CAST(@@log_bin AS char) AS log_bin')).toMatchObject([
      { log_bin: expect.stringMatching(/1|ON/) },
    ]);
    await expectTextToSurvive(await scene.connect());
    await expectSessionZone(scene, await scene.connect({ source: { timezone: '-08:00' } }));
    await expectSessionZone(scene, await scene.connect({ source: { timezone: 'Z', dateStrings: true } }));

    // New York's autumn of 2025, because a new server has no zone tables.
    await scene.sql(`INSERT INTO mysql.time_zone VALUES (9000, 'N')`);
    await scene.sql(`INSERT INTO mysql.time_zone_name VALUES ('Test/Autumn', 9000)`);
    await scene.sql(
      `INSERT INTO mysql.time_zone_transition_type VALUES (9000, 0, -14400, 1, 'EDT'), (9000, 1, -18000, 0, 'EST')`,
    );
    await scene.sql(
      `INSERT INTO mysql.time_zone_transition VALUES (9000, 1741503600, 0), (9000, 1762063200, 1)`,
    );
    await scene.sql(`SET GLOBAL time_zone = 'Test/Autumn'`);
    await expectLaterInstant(scene);
  });
});

describeOn(['postgres'], (server) => {
  test('a database with backslash escapes, serializable transactions and a zone of its own changes nothing', async () => {
    const scene = await Scene.on(server);
    const set = (setting) =>
      scene.sql(`ALTER DATABASE ${String(scene.database.options.database)} SET ${setting}`);
    await set('standard_conforming_strings = off');
    await set(`default_transaction_isolation = 'serializable'`);
    await set(`timezone = 'Asia/Kolkata'`);
    await set(`datestyle = 'German'`);
    const store = await scene.connect({
      source: { extra: { types: { getTypeParser: () => () => 'parsed' } } },
    });
    await expectTextToSurvive(store);
    await expectSessionZone(scene, store);
    await set(`timezone = 'America/New_York'`);
    await expectLaterInstant(scene);
  });
});

async function expectLaterInstant(scene: Scene) {
  await scene.sql(`UPDATE task_config SET value = '1', time = '2025-11-02 01:30:00' WHERE name = 'job'`);
  expect((await rowOf(await scene.connect(), 'job')).foreignSince).toBe(Date.UTC(2025, 10, 2, 6, 30));
}
