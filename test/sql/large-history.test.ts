// What a call costs must not grow with the history. Cost is rows read, which a busy machine does not change.
import { expect, jest, test } from '@jest/globals';
import Sqlite from 'better-sqlite3';
import type { StoreConnection } from '../../lib/core/store/task-store.js';
import { range, record } from '../conformance/harness.js';
import { readAll } from '../support/read-all.js';
import { describeOn, type SqlServerName } from '../support/servers.js';
import { heldBy, put, rowsReadBy, Scene, SERVERS } from './scene.js';

const RECORDS = 1_000_000;
const TASKS = 10_000;
const DUE = 5;
const LIMIT = 50;
/** For the read that finds the end of a range, and the planner's own looks at an index. */
const SLACK = 10;

/**
 * Half the records belong to one key, and the other half are older, so that a trim and a prune do not step over each
 * other's dead rows. They come in the order of the indexes, which loads fastest.
 */
async function connectToFullStore(server: SqlServerName) {
  const scene = await Scene.on(server);
  const store = await scene.connect();
  const isMysql = server === 'mysql' || server === 'mariadb';
  await scene.sql('CREATE TABLE thousand (n int PRIMARY KEY)');
  await scene.sql(`INSERT INTO thousand VALUES (${range(1000).join('), (')})`);
  const numbers = (count: number) =>
    `(SELECT a.n * 1000 + b.n AS n, a.n AS thousands FROM thousand a ${isMysql ? 'STRAIGHT_JOIN' : 'CROSS JOIN'} thousand b
      WHERE a.n < ${count / 1000}) AS numbers`;
  const key = `CASE WHEN n < ${RECORDS / 2} THEN 'busy' ELSE CONCAT('job-', thousands) END`;
  await scene.sql(`INSERT INTO task_run (id, name, seq, status, recorded_at, record)
    SELECT CONCAT('r', ${RECORDS} + n), ${key}, n, 'succeeded', (n + ${RECORDS / 2}) % ${RECORDS},
      CONCAT('{"sequence":', n, '}') FROM ${numbers(RECORDS)}`);
  await scene.sql(`INSERT INTO task_config (name, lock_state, lock_wake_at)
    SELECT CONCAT('job-', n), '{}', CASE WHEN n < ${DUE} THEN 0 ELSE 4000000000000 + n END FROM ${numbers(TASKS)}`);
  for (const table of ['task_run', 'task_config'])
    await scene.sql(`ANALYZE ${isMysql ? 'TABLE' : ''} ${table}`);
  // MySQL reads its own dictionary when it first opens a table.
  await put(store, 'job-701', heldBy(RECORDS));
  return { scene, store };
}

const pageFrom = (newest: number) => range(LIMIT).map((index) => ({ sequence: newest - index }));
const keysOf = ({ rows }) => rows.map(({ key }) => key).sort();

type Call = [
  call: (store: StoreConnection) => Promise<unknown>,
  result: unknown,
  rowsNeeded: number,
  most?: number,
];

/** A deletion reads each row twice, to find it and to delete it. A trim first counts past those that it keeps. */
const CALLS: Record<string, Call> = {
  'the first page': [(store) => store.history('busy', LIMIT), pageFrom(RECORDS / 2 - 1), LIMIT],
  'a deep page': [(store) => store.history('busy', LIMIT, 250_000), pageFrom(249_999), LIMIT],
  "a small key's page": [(store) => store.history('job-700', LIMIT), pageFrom(700_999), LIMIT],
  "an unknown key's page": [(store) => store.history('none', LIMIT), [], 0],
  'a record': [(store) => store.findRecord('r1500000'), { sequence: 500_000 }, 1],
  'a task': [(store) => store.read(['job-700']).then(keysOf), ['job-700'], 1],
  // Each part of its statement goes through the due rows, and MySQL reads a part's result again.
  'a poll': [(store) => store.poll(1000).then(keysOf), range(DUE).map((n) => `job-${n}`), DUE, 5 * DUE],
  'a claim': [
    (store) => put(store, 'job-700', heldBy(RECORDS), { records: [record('job-700', RECORDS)] }),
    'done',
    2,
  ],
  // Before any deletion, whose dead rows PostgreSQL's planner would step over.
  'a prune with nothing to do': [(store) => store.pruneHistory(0, LIMIT), 0, 0],
  'a trim': [(store) => store.trimHistory('busy', LIMIT, LIMIT), LIMIT, 3 * LIMIT],
  'a prune': [(store) => store.pruneHistory(RECORDS / 2, LIMIT), LIMIT, 2 * LIMIT],
};

/** These go through every task by design. */
const LISTINGS: Record<string, Call> = {
  'all tasks': [async (store) => (await readAll(store)).rows.length, TASKS, TASKS],
  'the search for edits': [(store) => store.findEdited(), [], TASKS],
};

describeOn(SERVERS, (server) => {
  test('with a million records and 10,000 tasks, each call reads about as many rows as it needs', async () => {
    const { store } = await connectToFullStore(server);

    const surprises = [];
    for (const [name, [call, result, needed, most = needed]] of Object.entries({ ...CALLS, ...LISTINGS })) {
      const read = await rowsReadBy(server, async () => expect(await call(store)).toEqual(result));
      // Too few would mean that the counter is blind.
      if (read < needed || read > most + SLACK) surprises.push({ name, needed, read });
    }
    expect(surprises).toEqual([]);
  });
});

// Its driver cannot count the rows that a statement reads.
test('with a million records and 10,000 tasks, SQLite plans no sort, and no scan but to list the tasks', async () => {
  const { scene, store } = await connectToFullStore('sqlite');

  for (const [name, [call, result]] of Object.entries({ ...CALLS, ...LISTINGS })) {
    const prepare = jest.spyOn(Sqlite.prototype, 'prepare');
    expect(await call(store)).toEqual(result);
    const statements = prepare.mock.calls.map(([sql]) => sql);
    prepare.mockRestore();

    const plans = await Promise.all(statements.map((sql) => scene.sql(`EXPLAIN QUERY PLAN ${sql}`)));
    const steps = plans.flat().map(({ detail }) => detail);
    expect(steps).not.toEqual([]);
    expect([name, steps.filter((step) => /^SCAN .*task_|TEMP B-TREE FOR ORDER/.test(step))]).toEqual([
      name,
      name in LISTINGS ? [expect.stringContaining('task_config')] : [],
    ]);
  }
});
