import { expect, test } from '@jest/globals';
import { range } from '../conformance/harness.js';
import { waitFor } from '../support/wait.js';
import type { Cluster } from './harness/cluster.mjs';
import type { Instance } from './harness/instance.mjs';
import { describeOnStores, withCluster } from './harness/stores.js';

const APP = { fixture: 'test/e2e/fixtures/signups.app.ts', options: { pollMs: 100, leaseMs: 3000 } };
const WEB = { hasHandler: false };

async function signUp(web: Instance, id: number, how = 'commit', delayMs?: number) {
  await web.call('begin', id, delayMs);
  await web.call('end', id, how);
}

const byNumber = (a: number, b: number) => a - b;
const mailed = ({ ledger }: Cluster) =>
  ledger
    .all({ event: 'mail' })
    .map(({ input }) => input)
    .toSorted(byNumber);

describeOnStores(['mysql', 'mariadb', 'postgres', 'sqlite'], (name) => {
  test('a rollback or a kill before the commit sends nothing, and a kill right after it loses nothing', () =>
    withCluster(name, APP, async (cluster) => {
      const [web, other] = await cluster.startAll([WEB, { ...WEB, clockOffsetMs: 400_000 }]);
      await signUp(web, 1, 'rollback');
      await web.call('begin', 2);
      await web.kill();
      await expect(signUp(other, 3, 'commit and die')).rejects.toThrow('SIGKILL');

      const [worker] = await cluster.startAll(2);
      await cluster.ledger.waitFor({ event: 'mail', input: 3 });
      await signUp(worker, 4);
      await cluster.ledger.waitFor({ event: 'mail', input: 4 });
      const users = await worker.call('users');
      expect([mailed(cluster), users.map(({ id }) => id)]).toEqual([
        [3, 4],
        [3, 4],
      ]);
    }));

  test('an unschedule right after a commit wins, and so does a commit that withdraws a task', () =>
    withCluster(name, APP, async (cluster) => {
      const [web, other] = await cluster.startAll([WEB, WEB]);
      for (const id of range(20)) {
        await signUp(web, id);
        if (id % 2 === 0) expect(await other.manager.unschedule(`welcome:${id}`)).toBe(true);
        else await other.call('withdraw', `welcome:${id}`);
      }
      await Promise.all([web.kill(), other.kill()]);
      const worker = await cluster.start();
      await signUp(worker, 20);
      await cluster.ledger.waitFor({ event: 'mail', input: 20 });
      expect([mailed(cluster), await worker.manager.list()]).toMatchObject([[20], [{ key: 'welcome:20' }]]);
    }));
});

// On SQLite an open transaction keeps every other writer out.
describeOnStores(['mysql', 'mariadb', 'postgres'], (name) => {
  test('a transaction that stays open, in a frozen process, delays no run and is not passed over', () =>
    withCluster(name, APP, async (cluster) => {
      const [slow, web, worker] = await cluster.startAll([{}, WEB, {}]);
      await slow.call('begin', 0);
      await slow.freezeWhenIdle();
      for (const id of range(30, 1)) await signUp(web, id);
      await cluster.ledger.waitFor({ event: 'mail' }, 30);
      // Every time limit of the library is a share of the lease, so the transaction outlasts them all.
      const isLive = async () =>
        (await worker.manager.instances()).some(({ instanceId }) => instanceId === slow.name);
      await waitFor(async () => !(await isLive()), 'its lease to end');
      expect(await worker.manager.get('welcome:0')).toBeUndefined();

      slow.wake();
      await expect(slow.call('end', 0, 'commit and die')).rejects.toThrow('SIGKILL');
      await cluster.ledger.waitFor({ event: 'mail', input: 0 });
      expect(mailed(cluster)).toEqual(range(31));
    }));
});

describeOnStores(['ioredis'], (name) => {
  test('inTransaction is refused with its cause, and enqueue works', () =>
    withCluster(name, APP, async (cluster) => {
      const app = await cluster.start();
      await expect(app.call('enqueueThroughFunction')).rejects.toMatchObject({
        code: 'UNSUPPORTED',
        message: expect.stringContaining('needs the SQL store'),
      });
      const { key } = await app.manager.enqueue('welcome', 1);
      expect(await cluster.ledger.waitFor({ event: 'mail' })).toMatchObject({ key, input: 1 });
    }));
});
