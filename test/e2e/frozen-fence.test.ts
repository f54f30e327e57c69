// A process gets SIGSTOP between its fence and its commit. The instances have a user with no right but to read and write.
import { expect, test } from '@jest/globals';
import { later, Scene } from '../sql/scene.js';
import { userWithoutDdl } from '../sql/user-without-ddl.js';
import { describeOn, startPgBouncer } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { Cluster } from './harness/cluster.mjs';
import { fixture } from './harness/fenced-steps.js';

async function setUp(server, options = {}) {
  const scene = await Scene.on(server === 'pgbouncer' ? 'postgres' : server);
  const user = await userWithoutDdl(scene);
  await scene.sql('CREATE TABLE charges (id int, instance varchar(40))');
  await (await scene.connect()).close();
  const database: any = { ...scene.database.options, ...user };
  if (server === 'pgbouncer') {
    const bouncer = await startPgBouncer({ url: Object.assign(new URL(scene.database.url), user).href });
    later(() => bouncer.stop());
    database.port = bouncer.port;
  }
  const cluster = new Cluster({ fixture, database, options });
  later(() => cluster.dispose());
  const [frozen, other] = await cluster.startAll(2);
  const charges = async () =>
    (await scene.sql('SELECT id, instance FROM charges ORDER BY id')).map(
      (row) => `${row.id} ${row.instance}`,
    );
  return { scene, ledger: cluster.ledger, frozen, other, charges };
}

describeOn(['mysql', 'mariadb', 'postgres', 'pgbouncer'], (server) => {
  test('the next run starts while the holder is frozen, and that cannot commit', async () => {
    const { ledger, frozen, other, charges } = await setUp(server);
    const stale = frozen.call('bill', { ids: [1], options: { leaseMs: 2000 }, freezeAt: 'commit' });
    await ledger.waitFor({ event: 'stop' });
    await other.call('register', { ids: [2], options: {} });
    await other.manager.trigger('billing');
    await waitFor(async () => (await charges()).length > 0, 'the next run');
    frozen.wake();
    await stale;
    expect(await charges()).toEqual([`2 ${other.name}`]);
    expect(ledger.all({ event: 'outcome', instance: frozen.name })).toMatchObject([{ outcome: 'failed' }]);
  });

  test('pause and cancel work all the while, and health() has nothing to report', async () => {
    const { ledger, frozen, other } = await setUp(server);
    await other.call('register', { ids: [2], options: {} });
    void frozen.call('bill', { ids: [1], options: { leaseMs: 2000 }, freezeAt: 'commit' }).catch(() => {});
    await ledger.waitFor({ event: 'stop' });
    await waitFor(async () => {
      await other.manager.pause('billing');
      await other.manager.cancel('billing');
      expect(await other.manager.health()).toEqual({ ok: true, problems: [] });
      await other.manager.resume('billing');
      return (await other.manager.history('billing')).some(({ status }) => status !== 'running');
    }, 'the end of the frozen run');
  });

  test('a frozen shard is run again elsewhere', async () => {
    const { ledger, frozen, other, charges } = await setUp(server, { pollMs: 100 });
    const options = { shards: 2, maxPerInstance: 1, leaseMs: 2000, retries: 1, retryDelayMs: 1 };
    await frozen.call('register', { ids: [10], options, freezeAt: 'commit' });
    await frozen.manager.trigger('billing').catch(() => {});
    await ledger.waitFor({ event: 'stop' });
    await other.call('register', { ids: [10], options });
    await waitFor(async () => (await charges()).length === 2, 'both shards');
    expect(await charges()).toEqual([`10 ${other.name}`, `11 ${other.name}`]);
  });
});

describeOn(['mysql', 'mariadb'], (server) => {
  test('health() names the session of another user once the lease is over', async () => {
    const { scene, ledger, frozen, other, charges } = await setUp(server);
    const connection = await userWithoutDdl(scene);
    const billing = { ids: [1], options: { leaseMs: 2000 }, freezeAt: 'commit', connection };
    void frozen.call('bill', billing).catch(() => {});
    await ledger.waitFor({ event: 'stop' });
    const problem = await waitFor(async () => (await other.manager.health()).problems[0], 'a problem');
    expect(problem).toMatchObject({ code: 'OVERDUE', key: 'billing' });
    await scene.sql(/KILL \d+/.exec(problem.message)[0]);
    await other.call('bill', { ids: [2], options: {} });
    expect(await charges()).toEqual([`2 ${other.name}`]);
  });
});
