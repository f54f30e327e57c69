// MySQL and MariaDB commit the open transaction before DDL and the like. The server itself says which statements do.
import { expect, test } from '@jest/globals';
import { EntitySchema } from 'typeorm';
import { describeOn } from '../support/servers.js';
import { failure, heldBy, put, Scene } from './scene.js';

const Staged = new EntitySchema({ name: 'staged', columns: { id: { type: 'int', primary: true } } });

async function holding(server) {
  const scene = await Scene.on(server);
  await scene.sql('CREATE TABLE charges (id int PRIMARY KEY)');
  await scene.sql('CREATE TABLE staged (id int PRIMARY KEY)');
  const app = await scene.app({ multipleStatements: true, entities: [Staged] });
  const store = await scene.connect({ app });
  await put(store, 'job', heldBy(1, { fenced: true }));
  const charge = (manager) => manager.query('INSERT INTO charges VALUES (1)');
  const takeCharges = async () => {
    const { length } = await scene.sql('SELECT id FROM charges');
    await scene.sql('DELETE FROM charges');
    return length;
  };
  return {
    app,
    takeCharges,
    chargeAnd: (work) =>
      store
        .transaction({ key: 'job', token: 1, leaseMs: 60_000, assertHeld() {} }, (manager) =>
          charge(manager).then(() => work(manager)),
        )
        .catch((error) => error),
    /** In a transaction with no fence, which is then rolled back. */
    commits: async (sql: string) => {
      const runner = app.createQueryRunner();
      await runner.query('SET autocommit = 0');
      await charge(runner);
      await runner.query(sql);
      await runner.query('ROLLBACK; UNLOCK TABLES; SET autocommit = 1');
      await runner.release();
      return (await takeCharges()) > 0;
    },
  };
}

const REFUSED = failure('UNSUPPORTED', /"job".*commits.*outside run\.transaction/);

describeOn(['mysql', 'mariadb'], (server) => {
  const onMariadb = (...statements: string[]) => (server === 'mariadb' ? statements : []);

  test('a statement before which the server would commit is refused, and nothing is committed', async () => {
    const { chargeAnd, commits, takeCharges } = await holding(server);
    for (const sql of [
      'truncate staged',
      "CREATE TABLE made (note varchar(9) DEFAULT 'it\\'s')",
      'ALTER TABLE made ADD id int',
      'RENAME TABLE made TO renamed',
      'DROP TABLE renamed',
      'LOCK TABLES staged WRITE',
      'BEGIN',
      'START TRANSACTION',
      'SET autocommit = 1',
      'SET @a = 0, @@session.autocommit := ON',
      'ANALYZE LOCAL TABLE staged',
      'CHECK TABLE staged',
      'OPTIMIZE TABLE staged',
      'REPAIR TABLE staged',
      'FLUSH TABLES staged',
      ...(server === 'mysql' ? ['LOAD INDEX INTO CACHE staged'] : []),
      "# it's empty afterwards\nTRUNCATE staged",
      '/*!40000 ALTER TABLE staged DISABLE KEYS */',
      'SELECT 1--1; TRUNCATE `staged`',
      "SELECT 'a\\nb'; TRUNCATE staged",
      ...onMariadb('SET STATEMENT lock_wait_timeout = 5 FOR TRUNCATE staged', '/*M! TRUNCATE staged */'),
    ]) {
      const outcome = await chargeAnd((manager) => manager.query(sql));
      expect([sql, await takeCharges(), outcome]).toMatchObject([sql, 0, REFUSED]);
      expect([sql, await commits(sql)]).toEqual([sql, true]);
    }
  });

  test("so is a repository's clear(), even if the work catches the refusal, and a subscriber's statement", async () => {
    const { app, chargeAnd, takeCharges } = await holding(server);
    const clear = (manager) => manager.getRepository(Staged).clear();
    expect(await chargeAnd((manager) => clear(manager).catch(() => {}))).toMatchObject(REFUSED);
    app.subscribers.push({ beforeTransactionCommit: ({ manager }) => clear(manager) });
    expect(await chargeAnd(() => {})).toMatchObject(REFUSED);
    expect(await takeCharges()).toBe(0);
  });

  test('statements that only look like those are sent', async () => {
    const { chargeAnd, commits, takeCharges } = await holding(server);
    for (const sql of [
      'CREATE TEMPORARY TABLE scratch (id int); DROP TEMPORARY TABLE scratch',
      "PREPARE one FROM 'SELECT 1'; DROP PREPARE one",
      "SELECT TRUNCATE(1.5, 0), '; DROP TABLE staged' /* ; TRUNCATE staged */ # ; TRUNCATE staged",
      "SELECT 'it\\'s; TRUNCATE staged; '",
      'SELECT id FROM staged LOCK IN SHARE MODE',
      'SET @autocommit = 1, @was = @@autocommit',
      'CHECKSUM TABLE staged',
      'UNLOCK TABLES',
      ...onMariadb('ANALYZE SELECT 1', 'CREATE OR REPLACE TEMPORARY TABLE other (id int)'),
    ]) {
      expect([sql, await commits(sql)]).toEqual([sql, false]);
      const outcome = await chargeAnd((manager) => manager.query(sql).then(() => 'sent'));
      expect([sql, outcome, await takeCharges()]).toEqual([sql, 'sent', 1]);
    }
  });
});

describeOn(['postgres', 'sqlite'], (server) => {
  test('DDL is part of the transaction, and is sent', async () => {
    const { chargeAnd, takeCharges } = await holding(server);
    const outcome = await chargeAnd((manager) => manager.query('DROP TABLE staged').then(() => 'sent'));
    expect([outcome, await takeCharges()]).toEqual(['sent', 1]);
  });
});
