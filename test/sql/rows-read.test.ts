// What a call costs must not grow with the history, the tasks or the backlog. Cost is rows read, which a busy machine
// does not change.
import { expect, jest, test } from '@jest/globals';
import Sqlite from 'better-sqlite3';
import type { StoreConnection } from '../../lib/core/store/task-store.js';
import { range, record } from '../conformance/harness.js';
import { describeOn, type SqlServerName } from '../support/servers.js';
import { heldBy, put, rowsReadBy, Scene, SERVERS } from './scene.js';

const RECORDS = 200_000;
const TASKS = 40_000;
/** How many tasks there are of each rare sort. */
const FEW = 5;
const LIMIT = 50;
/** For the read that finds the end of a range, and the planner's own looks at an index. */
const SLACK = 20;

const FAR = 4_000_000_000_000;

/**
 * Half the records belong to one key. Half the tasks are the backlog of the handler 'misspelt', and nearly all the others
 * wait for 'report'. The rare sorts come last by key, so that a walk in the order of keys would read everything.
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
  await scene.sql(`INSERT INTO task_run (id, name, seq, status, recorded_at, expires_at, record)
    SELECT CONCAT('r', ${RECORDS} + n), ${key}, n, 'succeeded', n, ${FAR} + n, '{}' FROM ${numbers(RECORDS)}`);

  const insert = (name: string, count: number, columns: Record<string, string | number>) => {
    const all = { lock_data: `'{}'`, lock_size: 2, lock_paused: 0, lock_kind: `'stored'`, ...columns };
    return scene.sql(`INSERT INTO task_config (name, ${Object.keys(all).join()})
      SELECT CONCAT('${name}-', n), ${Object.values(all).join()} FROM ${numbers(Math.max(count, 1000))} WHERE n < ${count}`);
  };
  const waiting = (handler: string, wakeAt: string) => ({
    lock_owner: `'${handler}'`,
    lock_queue: `'${handler}'`,
    lock_wake_at: wakeAt,
  });
  const later = waiting('report', `${FAR} + n`);
  await insert('backlog', TASKS / 2, waiting('misspelt', 'n'));
  await insert('job', TASKS / 2, { ...later, lock_problem_at: FAR, lock_passed_at: 1 });
  await insert('z-declared', FEW, { ...waiting('', '0'), lock_kind: `'declared'`, lock_owner: `'boot'` });
  await insert('z-due', FEW, waiting('rare', '0'));
  await insert('z-edited', FEW, { ...later, yn: 0 });
  await insert('z-failed', FEW, { ...later, lock_status: 4 });
  await insert('z-suspect', FEW, { ...later, lock_problem_at: 0 });
  // MySQL reads its own dictionary when it first opens a table.
  await put(store, 'job-701', heldBy(RECORDS), { records: [record('job-701', RECORDS)] });
  await Promise.all([store.pruneEntries(1), store.findEdited()]);
  const analyze = () =>
    Promise.all(
      ['task_run', 'task_config'].map((table) => scene.sql(`ANALYZE ${isMysql ? 'TABLE' : ''} ${table}`)),
    );
  return { scene, store, analyze };
}

const few = (name: string) => range(FEW).map((n) => `z-${name}-${n}`);
const keysOf = ({ rows }) => rows.map(({ key }) => key).sort();
const pageFrom = (newest: number) => range(LIMIT).map((index) => newest - index);
const runs = (key: string, before?: number) => async (store: StoreConnection) =>
  (await store.readEntries({ kind: 'run', key, limit: LIMIT, before })).map(({ sequence }) => sequence);
const keys = (filter: object, after?: string) => async (store: StoreConnection) =>
  (await store.listKeys(filter, LIMIT, after)).keys;
const page = Array(LIMIT).fill(expect.anything());

type Call = [
  call: (store: StoreConnection) => Promise<unknown>,
  result: unknown,
  rowsNeeded: number,
  most?: number,
];

/** MySQL reads the result of a subquery again. */
const READS: Record<string, Call> = {
  'the first page of runs': [runs('busy'), pageFrom(RECORDS / 2 - 1), LIMIT],
  'a deep page': [runs('busy', 50_000), pageFrom(49_999), LIMIT],
  "a small key's page": [runs('job-170'), pageFrom(170_999), LIMIT],
  "an unknown key's page": [runs('none'), [], 0],
  'a record': [
    (store) => store.findEntry(['run', 'shard'], 'r300000'),
    expect.objectContaining({ sequence: 100_000 }),
    1,
  ],
  'a task': [(store) => store.read(['job-700']).then(keysOf), ['job-700'], 1],
  'a poll': [
    async (store) => {
      const poll = await store.poll({
        withinMs: 1000,
        queues: ['misspelt', 'report', 'rare'],
        failures: true,
      });
      return [keysOf(poll), [...poll.queues.keys()].sort()];
    },
    [few('declared'), ['misspelt', 'rare']],
    FEW,
    3 * FEW,
  ],
  'the head of a backlog': [async (store) => (await store.listQueue('misspelt', LIMIT, 0)).rows, page, LIMIT],
  'a queue beside a backlog': [(store) => store.listQueue('rare', LIMIT, 0).then(keysOf), few('due'), FEW],
  'a queue with nothing due': [(store) => store.listQueue('report', LIMIT, 0).then(keysOf), [], 0],
  'a page of all keys': [keys({}, 'job-5'), page, LIMIT],
  "a page of a large handler's keys": [keys({ kind: 'stored', owner: 'report' }, 'job-5'), page, LIMIT],
  "a small handler's keys": [keys({ kind: 'stored', owner: 'rare' }), few('due'), FEW],
  'the keys of a rare kind': [keys({ kind: 'declared' }), few('declared'), FEW, 2 * FEW],
  'the keys in a state': [keys({ statuses: [4, 5, 6] }), [...few('edited'), ...few('failed')], FEW, 10 * FEW],
  "a large handler's keys in a state": [
    keys({ kind: 'stored', owner: 'report', statuses: [4] }),
    [...few('edited'), ...few('failed')],
    FEW,
    10 * FEW,
  ],
  'the handlers': [
    (store) => store.nextOwners('stored', ['', 'misspelt', 'rare', 'report']),
    ['misspelt', 'rare', 'report', undefined],
    3,
  ],
  'the suspects': [async (store) => (await store.findSuspects(20_000)).sort(), few('suspect'), FEW],
  'the search for edits': [(store) => store.findEdited(), few('edited'), FEW],
  'a prune with nothing to do': [(store) => store.pruneEntries(1000), false, 0],
};

/** A deletion reads each row twice, to find it and to delete it. */
const WRITES: Record<string, Call> = {
  'a claim': [
    (store) => put(store, 'job-700', heldBy(RECORDS), { records: [record('job-700', RECORDS)] }),
    'done',
    2,
  ],
  'a trim': [
    (store) => store.deleteEntries({ kind: 'run', key: 'busy', before: 90_000 }, LIMIT),
    LIMIT,
    2 * LIMIT,
  ],
};

describeOn(SERVERS, (server) => {
  test('each call reads about as many rows as it needs, whether or not the statistics are up to date', async () => {
    const { store, analyze } = await connectToFullStore(server);

    const surprises = [];
    async function measure(calls: Record<string, Call>, statistics: string) {
      for (const [name, [call, result, needed, most = needed]] of Object.entries(calls)) {
        const read = await rowsReadBy(server, async () =>
          expect([name, await call(store)]).toEqual([name, result]),
        );
        // Too few would mean that the counter is blind.
        if (read < needed || read > most + SLACK) surprises.push({ name, statistics, needed, read });
      }
    }
    await measure(READS, 'stale');
    await analyze();
    await measure({ ...READS, ...WRITES }, 'fresh');
    expect(surprises).toEqual([]);
  });
});

// Its driver cannot count the rows that a statement reads.
test('SQLite reads no whole table for any call', async () => {
  const { scene, store } = await connectToFullStore('sqlite');

  for (const [name, [call, result]] of Object.entries({ ...READS, ...WRITES })) {
    const prepare = jest.spyOn(Sqlite.prototype, 'prepare');
    expect([name, await call(store)]).toEqual([name, result]);
    const statements = prepare.mock.calls.map(([sql]) => sql);
    prepare.mockRestore();

    const plans = await Promise.all(statements.map((sql) => scene.sql(`EXPLAIN QUERY PLAN ${sql}`)));
    const steps = plans.flat().map(({ detail }) => detail);
    expect(steps).not.toEqual([]);
    // The index of edits is partial, so all of it is what the call finds.
    expect([name, steps.filter((step) => /^SCAN .*task_/.test(step) && !step.endsWith('_edited'))]).toEqual([
      name,
      [],
    ]);
  }
});
