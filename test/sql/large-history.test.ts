import { expect, test } from '@jest/globals';
import { range } from '../conformance/harness.js';
import { describeOn } from '../support/servers.js';
import { later, Scene, tripsOf } from './scene.js';

const RECORDS = 1_000_000;
const TASKS = 10_000;
const LIMIT = 50;

/** Half the records belong to one key. They come in the order of every index, which loads fastest. */
async function fill(scene: Scene, server: string) {
  const isPostgres = server === 'postgres';
  await scene.sql('CREATE TABLE thousand (n int PRIMARY KEY)');
  await scene.sql(
    `INSERT INTO thousand VALUES ${range(1000)
      .map((n) => `(${n})`)
      .join()}`,
  );
  const numbers = (count: number) =>
    isPostgres
      ? `generate_series(0, ${count - 1}) AS n`
      : `(SELECT STRAIGHT_JOIN a.n * 1000 + b.n AS n FROM thousand a, thousand b WHERE a.n < ${count / 1000}) AS numbers`;
  const key = `CASE WHEN n < ${RECORDS / 2} THEN 'busy' ELSE CONCAT('job-', FLOOR(n / 1000)) END`;
  await scene.sql(`INSERT INTO task_run (id, name, seq, status, recorded_at, record)
    SELECT CONCAT('r', ${RECORDS} + n), ${key}, n, 'succeeded', n, '{}' FROM ${numbers(RECORDS)}`);
  await scene.sql(`INSERT INTO task_config (name, lock_state, lock_wake_at)
    SELECT CONCAT('job-', n), '{}', CASE WHEN n < 5 THEN 0 ELSE 4000000000000 + n END FROM ${numbers(TASKS)}`);
  await scene.sql(`ANALYZE ${isPostgres ? '' : 'TABLE'} task_run, task_config`);
}

async function postgresCost(runner, statement: string) {
  const [
    {
      'QUERY PLAN': [{ Plan }],
    },
  ] = await runner.query(`EXPLAIN (ANALYZE, FORMAT JSON) ${statement}`);
  const flatten = (node) => [node, ...(node.Plans ?? []).flatMap(flatten)];
  const scans = flatten(Plan).filter((node) => node['Node Type'].endsWith('Scan') && node['Relation Name']);
  return {
    usesIndex: scans.every((node) => node['Node Type'] !== 'Seq Scan'),
    examined: scans.reduce(
      (sum, node) => sum + node['Actual Rows'] + (node['Rows Removed by Filter'] ?? 0),
      0,
    ),
  };
}

async function mysqlCost(runner, statement: string) {
  const reads = async () =>
    (await runner.query(`SHOW SESSION STATUS LIKE 'Handler_read%'`)).reduce(
      (sum, row) => sum + Number(row.Value),
      0,
    );
  const plan = (await runner.query(`EXPLAIN FORMAT=TRADITIONAL ${statement}`)).filter((step) => step.table);
  const before = await reads();
  await runner.query(statement);
  return { usesIndex: plan.every((step) => step.key), examined: (await reads()) - before };
}

describeOn(['mysql', 'postgres'], (server) => {
  test('with a million records and 10,000 tasks, each call reads by index about as many rows as it needs', async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect();
    await fill(scene, server);
    const runner = scene.operator.createQueryRunner();
    later(() => runner.release());

    const calls: Record<string, [call: () => Promise<unknown>, result: unknown]> = {
      'the first page': [async () => (await store.history('busy', LIMIT)).length, LIMIT],
      'a deep page': [async () => (await store.history('busy', LIMIT, 1000)).length, LIMIT],
      "a small key's page": [async () => (await store.history('job-700', LIMIT)).length, LIMIT],
      "an unknown key's page": [() => store.history('none', LIMIT), []],
      'a record': [() => store.findRecord('r1500000'), {}],
      'a trim': [() => store.trimHistory('busy', LIMIT, LIMIT), LIMIT],
      'a prune': [() => store.pruneHistory(RECORDS / 2, LIMIT), LIMIT],
      'a prune with nothing to do': [() => store.pruneHistory(0, LIMIT), 0],
      'a poll': [async () => (await store.poll(1000)).rows.length, 5],
    };
    for (const [name, [call, result]] of Object.entries(calls)) {
      const trips = await tripsOf(server, async () => expect(await call()).toEqual(result));
      expect(trips.length).toBeGreaterThan(0);
      for (const statement of trips.flat().filter((sql) => !/^(BEGIN|COMMIT|SET)/.test(sql))) {
        const { usesIndex, examined } = await (server === 'postgres' ? postgresCost : mysqlCost)(
          runner,
          statement,
        );
        expect({ name, usesIndex, tooMany: examined > 2 * LIMIT && examined }).toEqual({
          name,
          usesIndex: true,
          tooMany: false,
        });
      }
    }
    expect((await tripsOf(server, () => store.read())).join()).not.toContain('task_run');
  }, 300_000);
});
