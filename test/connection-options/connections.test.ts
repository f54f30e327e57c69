// The option `connections`, at its least.
import { expect, jest, test } from '@jest/globals';
import { mysqlDriver } from '../../lib/stores/sql/database/mysql.driver.js';
import { postgresDriver } from '../../lib/stores/sql/database/postgres.driver.js';
import { creating, range, write } from '../conformance/harness.js';
import { heldBy, later, put, Scene, SERVERS } from '../sql/scene.js';
import { gate } from '../support/gate.js';
import { describeOn } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { boot } from './app.js';

const renew = (store) =>
  store.change(creating(['job']), () => write({ state: heldBy(1), holderOnly: true }), { renewal: true });

describeOn(SERVERS, (server) => {
  test.each([2, '3'])('with connections: %j, a crowd of calls opens no more', async (connections) => {
    const scene = await Scene.on(server);
    const proxy = await scene.proxy();
    const dataSource = await scene.app({ port: proxy.port });
    const before = proxy.attempts;
    const { locks, manager } = await boot({ dataSource, connections });
    const calls = range(30).flatMap((_, index) => [
      locks.runExclusive(`job-${index}`, () => {}),
      manager.health(),
      manager.list(),
    ]);
    await Promise.all(calls);
    await waitFor(() => proxy.attempts - before >= Number(connections));
    expect(proxy.attempts - before).toBe(Number(connections));
  });

  test('of two connections, one renews while calls wait in the server for a locked table', async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect({ connections: 2, deadlineMs: 60_000 });
    await put(store, 'job', heldBy(1));
    const isPostgres = server === 'postgres';
    const other = await scene.app();
    const locker = other.createQueryRunner();
    await locker.startTransaction();
    await locker.query(isPostgres ? 'LOCK TABLE task_lock_instance' : 'LOCK TABLES task_lock_instance WRITE');
    let settled = 0;
    const stuck = range(4).map(() => store.liveInstances().finally(() => settled++));
    const waiting = isPostgres
      ? `SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`
      : `SELECT 1 FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE '%metadata lock'`;
    await waitFor(async () => (await scene.sql(waiting)).length > 0, 'a call to wait for the table');

    for (const _ of range(3)) expect(await renew(store)).toEqual(['done']);
    expect([settled, (await scene.sql(waiting)).length]).toEqual([0, 1]);
    await other.destroy();
    await Promise.all(stuck);
  });

  test('and also when one has fallen silent, and the next call hangs on the other', async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect({ connections: 2, deadlineMs: 1500 });
    await waitFor(() => put(store, 'job', heldBy(1)).catch(() => false));
    const driver: any = server === 'postgres' ? postgresDriver : mysqlDriver;
    const { send } = driver;
    const answer = gate();
    later(answer.open);
    let pings = 0;
    jest.spyOn(driver, 'send').mockImplementation(async (raw, statements: string[]) => {
      if (statements.some((statement) => statement.includes('task_lock_instance'))) await answer.opened;
      const replies = await send(raw, statements);
      if (statements[0] === 'SELECT 1') pings++;
      return replies;
    });
    await expect(store.liveInstances()).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    await waitFor(() => pings > 0, 'the idle connection to prove alive');

    let hasEnded = false;
    const hanging = store.liveInstances().catch(() => (hasEnded = true));
    expect(await renew(store)).toEqual(['done']);
    expect(hasEnded).toBe(false);
    answer.open();
    await hanging;
  });
});
