// Rounds that share their change with other writes, as they do on an instance that also books tasks.
import { randomUUID } from 'node:crypto';
import { expect, jest, test } from '@jest/globals';
import { queueOf } from '../../lib/core/limits/queues.js';
import { Round } from '../../lib/core/limits/round.js';
import { schedule, unschedule } from '../../lib/core/machine/stored/stored-commands.js';
import { type Step, transition } from '../../lib/core/machine/transition.js';
import type { StoreConnection } from '../../lib/core/store/task-store.js';
import { mysqlDriver } from '../../lib/stores/sql/database/mysql.driver.js';
import { postgresDriver } from '../../lib/stores/sql/database/postgres.driver.js';
import type { Driver } from '../../lib/stores/sql/database/driver.js';
import { creating } from '../conformance/harness.js';
import { Scene, SERVERS } from '../sql/scene.js';
import { describeOn, type SqlServerName } from '../support/servers.js';

const HOUR = 3_600_000;
const ACTOR = { bootId: 'boot', instanceId: 'test', leaseMs: HOUR, keepMs: HOUR, newId: randomUUID };

const book: Step<unknown> = (draft) =>
  schedule(draft, { definition: { handler: 'hook', at: draft.now, options: { group: 'a' } } });

const newRound = () => new Round('hook', undefined, 1, []);

/** The round claims nothing of what it picks. */
function change(store: StoreConnection, keys: string[], step: Step<unknown>, round?: Round) {
  return store.change(
    creating(keys),
    (row, now) => (keys.includes(row.key) ? transition(row, [step], now, ACTOR).write : undefined),
    { due: round && [{ queue: 'hook', limit: 1, except: [], round, onFound() {} }] },
  );
}

describeOn(SERVERS, (server: SqlServerName) => {
  test("a handler's rounds get going although each shares its change with a booking", async () => {
    const store = await (await Scene.on(server)).connect();
    const rounds = [newRound(), newRound()];
    for (const round of rounds) await change(store, [randomUUID()], book, round);
    expect(rounds.map(({ isLost }) => isLost)).toEqual([true, false]);
  });

  test('pruning keeps a group that has just got a task in the change of a round', async () => {
    const scene = await Scene.on(server);
    const [store, pruner] = [await scene.connect(), await scene.connect()];
    await change(store, [], book, newRound());
    await change(store, ['withdrawn'], book);
    await change(store, ['withdrawn'], unschedule);

    const round = newRound();
    const driver = (server === 'postgres' ? postgresDriver : mysqlDriver) as Driver;
    const send = driver.send.bind(driver);
    jest.spyOn(driver, 'send').mockImplementation(async (raw, statements) => {
      if (statements.some((sql) => /^DELETE FROM .*task_lock_limit/.test(sql)))
        await change(store, ['new'], book, round);
      return send(raw, statements);
    });
    await pruner.pruneGroups(10);
    expect(round.hasWritten).toBe(true);
    expect(await store.listGroups('hook', 10, 0)).toEqual([queueOf('hook', 'a')]);
  });
});
