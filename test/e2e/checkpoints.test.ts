// An export of 200,000 rows with no retries, through a deploy, kills and a freeze.
import { expect, test } from '@jest/globals';
import { DataSource } from 'typeorm';
import { waitFor } from '../support/wait.js';
import type { Cluster } from './harness/cluster.mjs';
import { describeOnStores, type StoreName, withCluster } from './harness/stores.js';

const ROWS = 200_000;
const PAGE = 2000;

async function runSql(options, sql: string) {
  const source = await new DataSource(options).initialize();
  return source.query(sql).finally(() => source.destroy());
}

function withExport(name: StoreName, form: string, task: object, body: (cluster: Cluster) => Promise<void>) {
  const options = { pollMs: 100, leaseMs: 3000, shutdownTimeoutMs: 600_000 };
  const app = { fixture: 'test/e2e/fixtures/export.app.ts', options, rows: ROWS, pageSize: PAGE, form, task };
  return withCluster(name, app, async (cluster, { database }) => {
    if (form !== 'alone') await runSql(database, 'CREATE TABLE exported (id int)');
    await body(cluster);
    for (const instance of cluster.running) await instance.call('allow', Infinity);
    const { manager } = cluster.running[0];
    await waitFor(async () => (await manager.get('export')).lastSuccessAt, 'the export to succeed');

    const pages = cluster.ledger.all({ event: 'page' }).map(({ from }) => from);
    expect(pages.toSorted((a, b) => a - b)).toEqual(
      Array.from({ length: ROWS / PAGE }, (_, at) => at * PAGE),
    );
    expect(await manager.health()).toEqual({ ok: true, problems: [] });
    if (form === 'alone') return;
    const [counts] = await runSql(
      database,
      'SELECT count(*) AS total, count(DISTINCT id) AS ids FROM exported',
    );
    expect([Number(counts.total), Number(counts.ids)]).toEqual([ROWS, ROWS]);
  });
}

/** Waits for the nth start of the job, and has it write ten pages. Gives its instance. */
async function tenPagesOf(cluster: Cluster, attempt: number) {
  const { ledger } = cluster;
  const holder = cluster.instanceOf(await ledger.waitFor({ event: 'start' }, attempt));
  const written = ledger.waitForMore({ event: 'page' }, 10);
  await holder.call('allow', 10);
  await written;
  return holder;
}

const FORMS: [StoreName, string][] = [
  ['mysql', 'manager'],
  ['mariadb', 'function'],
  ['postgres', 'manager'],
  ['postgres', 'function'],
  ['sqlite', 'manager'],
  ['ioredis', 'alone'],
];

for (const [store, form] of FORMS) {
  describeOnStores([store], (name) => {
    test(`writes each row once, with checkpoints in the form "${form}"`, () =>
      withExport(name, form, {}, async (cluster) => {
        const { ledger } = cluster;
        const [first] = await cluster.startAll(5);
        await first.manager.trigger('export');
        await (await tenPagesOf(cluster, 1)).terminate();

        // With no transaction, and on SQLite, which a frozen writer locks for all, these come between two pages.
        const inTransaction = { at: 'before commit', signal: 'SIGKILL' };
        const killed = await tenPagesOf(cluster, 2);
        await (form === 'alone' ? killed.kill() : killed.call('allow', 1, inTransaction).catch(() => {}));
        const committed = await tenPagesOf(cluster, 3);
        await committed.call('allow', 1, { at: 'after commit', signal: 'SIGKILL' }).catch(() => {});

        const frozen = await tenPagesOf(cluster, 4);
        const isIdle = form === 'alone' || name === 'sqlite';
        const freezeInTransaction = { ...inTransaction, signal: 'SIGSTOP' };
        await (isIdle ? frozen.freezeWhenIdle() : frozen.call('allow', 1, freezeInTransaction));
        const last = await tenPagesOf(cluster, 5);
        frozen.wake();
        if (!isIdle) await ledger.waitFor({ event: 'refused', instance: frozen.name });
        await last.terminate();

        await ledger.waitFor({ event: 'start' }, 6);
        const starts = ledger.all({ event: 'start' });
        expect(starts.map(({ from }) => from / PAGE)).toEqual([0, 10, 20, 31, 41, 51]);
        expect(new Set(starts.map(({ attempt }) => attempt))).toEqual(new Set([1]));
      }));
  });
}

describeOnStores(['mysql', 'postgres'], (name) => {
  test('each shard goes on from its own checkpoint', () =>
    withExport(name, 'manager', { shards: 2, maxPerInstance: 1 }, async (cluster) => {
      const [first] = await cluster.startAll(4);
      await first.manager.trigger('export');
      const [killed, deployed] = [await tenPagesOf(cluster, 1), await tenPagesOf(cluster, 2)];
      await Promise.all([killed.kill(), deployed.terminate()]);
      await cluster.ledger.waitFor({ event: 'start' }, 4);
      const resumed = cluster.ledger.all({ event: 'start' }).slice(2);
      expect(resumed.map(({ shard, from }) => [shard, from / PAGE]).sort((a, b) => a[0] - b[0])).toEqual([
        [0, 10],
        [1, 60],
      ]);
    }));
});
