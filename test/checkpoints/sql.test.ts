// Checkpoints that are part of the job's own commit.
import { expect, test } from '@jest/globals';
import type { TaskRun } from '../../lib/engine/run/task-run.js';
import { setUp } from '../sql/fenced-scene.js';
import { DATABASES, failure, SERVERS, tripsOf } from '../sql/scene.js';
import { describeOn, type SqlServerName } from '../support/servers.js';
import { gate } from '../nest/app.js';
import { waitFor } from '../support/wait.js';

const TEXT = `'"\\ \\' \0 \n ? $1 :name @x %s -- ; é 任务 🙂`;
const KEY = `o'clock ? $1 :x \\ 任务`;

function fail(): never {
  throw new Error('Out of paper');
}

async function setUpJob(server: SqlServerName) {
  const parts = await setUp(server);
  const { engine, scene } = parts;
  const stored = () => scene.sql('SELECT status FROM task_lock_checkpoint');
  /** Runs `job`, which fails in the end, and gives the `lastCheckpoint` of its retry. */
  const resumedFrom = async (job: (run: TaskRun) => Promise<unknown>, task = {}) => {
    let [error, last]: unknown[] = [];
    await engine.host(KEY, { retries: 1, retryDelayMs: 0, ...task }, (run) =>
      run.attempt === 1
        ? job(run).then(fail, (thrown) => ((error = thrown), fail()))
        : (last = run.lastCheckpoint),
    );
    const { status } = await engine.waiting.triggerAndWait(KEY);
    if (error) throw error;
    expect([status, await stored()]).toEqual(['succeeded', []]);
    return last;
  };
  return { ...parts, stored, resumedFrom };
}

describeOn(DATABASES, (server: SqlServerName) => {
  test('with a manager it follows the commit, a rollback and a savepoint, and its text stays text', async () => {
    const { resumedFrom } = await setUpJob(server);
    const large = TEXT.padEnd(5000, '任');
    const last = await resumedFrom(async (run) => {
      await run.transaction((manager) => run.checkpoint('earlier', manager));
      await run.transaction(async (manager) => {
        await manager.transaction((inner) => run.checkpoint(large, inner));
        await manager.transaction((inner) => run.checkpoint('undone', inner).then(fail)).catch(() => {});
      });
      await run.transaction((manager) => run.checkpoint('rolled back', manager).then(fail)).catch(() => {});
    });
    expect(last).toBe(large);
  });

  test.each(['query', 'prepared'])('with a function it follows the commit, sent as %s', async (how) => {
    const { resumedFrom, raw } = await setUpJob(server);
    const last = await resumedFrom(async (run) => {
      if (server === 'postgres') await raw.query('SET search_path = pg_catalog');
      const save = (value: unknown, then: () => unknown) =>
        run.fenced((fence) =>
          raw.transaction(async () => {
            await run.checkpoint(value, raw[how]);
            await fence(raw[how]);
            then();
          }),
        );
      await save({ [TEXT]: TEXT }, () => {});
      await save('rolled back', fail).catch(() => {});
    });
    expect(last).toEqual({ [TEXT]: TEXT });
  });

  test('the last shard goes on from its first one, and can still commit', async () => {
    const { engine, scene } = await setUpJob(server);
    const seen: unknown[] = [];
    await engine.host(KEY, { shards: 1 }, async (run) => {
      seen.push(run.lastCheckpoint);
      await run.transaction((manager) => run.checkpoint(seen.length, manager));
      if (seen.length > 1) return;
      // It loses only its own lease. Without the checkpoint, that would end the whole run and move the key's fence.
      await scene.sql(`UPDATE task_fence SET token = 0 WHERE name LIKE 'task-lock:shard:%'`);
      await run.transaction(async () => {});
    });
    const { status } = await engine.waiting.triggerAndWait(KEY);
    expect([status, seen]).toEqual(['succeeded', [undefined, 1]]);
  });

  test('a refusal leaves the transaction usable', async () => {
    const { resumedFrom, app, charges } = await setUpJob(server);
    const last = await resumedFrom((run) =>
      run.transaction(async (manager) => {
        await run.checkpoint('good', manager);
        const refused = (value: unknown, given: any, message: RegExp, code = 'INVALID_OPTION') =>
          expect(run.checkpoint(value, given)).rejects.toMatchObject(failure(code, message));
        await refused('x'.repeat(20_000), manager, /16 KiB/, 'INPUT_TOO_LARGE');
        await refused(1, app.manager, /not a fenced transaction/);
        await refused(1, () => {}, /run.checkpoint returned no promise/);
        await manager.query('INSERT INTO charges VALUES (1)');
      }),
    );
    expect([last, await charges()]).toEqual(['good', [1]]);
  });
});

describeOn(SERVERS, (server: SqlServerName) => {
  test('an open transaction with one holds up neither renewals nor a checkpoint by itself', async () => {
    const { resumedFrom, scene } = await setUpJob(server);
    const leaseEnd = async () =>
      Number((await scene.sql('SELECT lock_tidy_at FROM task_config'))[0].lock_tidy_at);
    const job = (run: TaskRun) =>
      run.transaction(async (manager) => {
        await run.checkpoint(1, manager);
        const before = await leaseEnd();
        await waitFor(async () => (await leaseEnd()) > before, 'a renewal');
        await run.checkpoint(2);
      });
    expect(await resumedFrom(job, { leaseMs: 6000 })).toBe(2);
  });

  test('a holder whose fence has moved commits none', async () => {
    const { resumedFrom, moveFence } = await setUpJob(server);
    const last = await resumedFrom(
      async (run) => {
        await run.transaction((manager) => run.checkpoint('good', manager));
        const stale = run.transaction((manager) => run.checkpoint('stale', manager).then(moveFence));
        await expect(stale).rejects.toMatchObject({ code: 'LOCK_LOST' });
      },
      { retries: 1, whenLost: 'fail' },
    );
    expect(last).toBe('good');
  });

  test('a stale transaction that keeps its entry locked holds up no successor, and its commit changes nothing', async () => {
    const { engine, raw, stored } = await setUpJob(server);
    const { work, finish } = gate();
    const seen: unknown[] = [];
    let stale: Promise<unknown>;
    await engine.host(KEY, { timeoutMs: 3000, retries: 2, retryDelayMs: 0 }, async (run) => {
      seen.push(run.lastCheckpoint);
      if (run.attempt === 3) return;
      await run.transaction((manager) => run.checkpoint(run.attempt, manager));
      // It commits with no fence, as only a job that ignores the manual would.
      if (run.attempt === 1)
        await (stale = run.fenced(() =>
          raw.transaction(() => run.checkpoint('stale', raw.query).then(work)),
        ));
      finish();
      await stale.catch(fail);
    });
    await engine.control.trigger(KEY);
    await waitFor(async () => (await engine.control.get(KEY)).lastSuccessAt, 'the third attempt');
    expect([seen, await stored()]).toEqual([[undefined, 1, 2], [{ status: 'running' }]]);
  });

  test('a job that makes none sends no statement about them, even if it commits, fails and is retried', async () => {
    const { resumedFrom } = await setUpJob(server);
    const trips = await tripsOf(server, () => resumedFrom((run) => run.transaction(async () => {})));
    const statements = trips.flat().filter((sql) => !sql.includes('expires_at <='));
    expect(statements.filter((sql) => sql.includes('task_fence'))).not.toEqual([]);
    expect(statements.filter((sql) => sql.includes('task_lock_checkpoint'))).toEqual([]);
  });
});
