import { expect, jest, test } from '@jest/globals';
import type { DataSource, EntityManager } from 'typeorm';
import { INBOX_ENTRIES_PER_CHANGE, toRefused, toWaiting } from '../../lib/core/row/inbox.js';
import type { TransactionTasks } from '../../lib/core/task.types.js';
import type { Job } from '../../lib/engine/run/run.js';
import { Inbox } from '../../lib/engine/store/inbox.js';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { mysqlDriver } from '../../lib/stores/sql/database/mysql.driver.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { creating, range, write } from '../conformance/harness.js';
import { openEngine } from '../conformance/open-engine.js';
import { DATABASES, failure, later, rowsReadBy, Scene, SERVERS, tripsOf } from '../sql/scene.js';
import { describeOn, describeOnPrivate, type SqlServerName, startPrivateServer } from '../support/servers.js';
import { waitFor } from '../support/wait.js';

const FAR = new Date('2999-01-01T00:00:00Z');
const TEXT = `'"\\ \\' \0 \n ? $1 :name @x %s -- ; é 任务 🙂`;

async function setUp(server: Parameters<typeof Scene.on>[0], before: string[] = []) {
  const scene = await Scene.on(server);
  for (const statement of before) await scene.sql(statement);
  const app = await scene.app();
  const ran: unknown[] = [];
  const open = async (handlers: Record<string, Job> = {}, options = {}) => {
    const store = new SqlTaskStore(app, { legacyTimeZone: 'UTC' });
    const engine = await openEngine(store, systemClock, { pollMs: 50, ...options }, handlers);
    later(() => engine.close());
    return engine;
  };
  const web = await open();
  return {
    scene,
    app,
    web,
    ran,
    open,
    work: () => open({ mail: ({ input }) => ran.push(input) }),
    commit: <T>(work: (tasks: TransactionTasks, manager: EntityManager) => Promise<T>) =>
      app.transaction((manager) => work(web.inTransaction(manager), manager)),
    waitForRuns: (count: number) => waitFor(() => ran.length >= count, `${count} runs`),
    entries: () => scene.sql('SELECT status FROM task_lock_inbox'),
    problems: async () => (await web.control.health()).problems.filter(({ code }) => code !== 'NO_INSTANCE'),
  };
}

/** From now on, entries are applied only by the claims and commands for their keys. */
const stopLookingForEntries = () => jest.spyOn(Inbox.prototype as any, 'applyAll').mockReturnValue(undefined);

async function begin(app: DataSource) {
  const runner = app.createQueryRunner();
  await runner.startTransaction();
  later(async () => {
    if (runner.isTransactionActive) await runner.rollbackTransaction();
    await runner.release();
  });
  return runner;
}

describeOn(DATABASES, (server: SqlServerName) => {
  test('commands and get see a commit at once, with its calls in their order', async () => {
    stopLookingForEntries();
    const { web, commit, entries } = await setUp(server);
    const book = (tasks: TransactionTasks, key: string, input = 0) =>
      tasks.schedule(key, { handler: 'mail', at: FAR, input });
    await commit(async (tasks) => {
      for (const input of range(20)) await book(tasks, 'ordered', input);
      for (const key of ['paused', 'withdrawn', 'replaced', 'triggered']) await book(tasks, key);
      await tasks.enqueue('mail', 'first', { key: 'twice', delayMs: 60_000 });
      await tasks.enqueue('mail', 'second', { key: 'twice' });
    });
    const { input, version } = await web.control.get('ordered');
    const twice = await web.control.get('twice');
    expect([input, twice.input]).toEqual([19, 'first']);
    expect(Math.abs(+twice.at - 60_000 - Date.now())).toBeLessThan(30_000);
    expect(await web.stored.schedule('ordered', { handler: 'mail' }, { ifVersion: version })).toBe(
      'replaced',
    );
    expect(await web.stored.unschedule('withdrawn')).toBe(true);
    expect(await web.stored.schedule('replaced', { handler: 'mail', at: FAR, input: 1 })).toBe('replaced');
    await web.control.setPaused('paused', true);
    await web.control.trigger('triggered');
    await web.stored.enqueue('mail', 'third', { key: 'twice' });
    expect(await web.control.get('twice')).toEqual(twice);
    expect(await entries()).toEqual([]);

    await commit((tasks) => tasks.unschedule('replaced'));
    expect([await web.control.get('replaced'), await web.control.get('withdrawn')]).toEqual([
      undefined,
      undefined,
    ]);
  });

  test('a task that was withdrawn does not run, even behind more entries than one change takes', async () => {
    stopLookingForEntries();
    const { web, commit, work, ran, entries } = await setUp(server);
    for (const key of ['a', 'b', 'c']) await web.stored.enqueue('mail', key, { key });
    await commit(async (tasks) => {
      for (const _ of range(2 * INBOX_ENTRIES_PER_CHANGE)) await tasks.enqueue('mail', 'again', { key: 'a' });
      for (const key of ['a', 'b']) await tasks.unschedule(key);
    });
    await work();
    await waitFor(async () => (await entries()).length === 0 && ran.length > 0, 'the claims to apply them');
    expect([ran, await web.control.list({})]).toMatchObject([['c'], [{ key: 'c' }]]);
  });

  test('two instances work off a backlog, and run each task once', async () => {
    const { commit, work, ran, waitForRuns, entries } = await setUp(server);
    await Promise.all([work(), work()]);
    await commit(async (tasks) => {
      for (const id of range(700)) await tasks.enqueue('mail', id);
    });
    await waitForRuns(700);
    expect([ran.length, new Set(ran).size, await entries()]).toEqual([700, 700, []]);
  });

  test('it is part of run.transaction, and of a savepoint', async () => {
    const { web, work, ran, waitForRuns } = await setUp(server);
    const enqueue = (manager: EntityManager, input: string) =>
      web.inTransaction(manager).enqueue('mail', input);
    const undo = () => Promise.reject(new Error('Undo'));
    await web.call('job', async (run) => {
      await run.transaction((manager) => enqueue(manager, 'rolled back').then(undo)).catch(() => {});
      await run.transaction(async (manager) => {
        await manager.transaction((inner) => enqueue(inner, 'undone').then(undo)).catch(() => {});
        await enqueue(manager, 'committed');
      });
    });
    await work();
    await waitForRuns(1);
    expect([ran, (await web.control.list({ kind: 'stored' })).length]).toEqual([['committed'], 1]);
  });

  test('a refusal leaves the transaction usable', async () => {
    const { app, web, commit, work, ran, waitForRuns } = await setUp(server);
    const refused = (call: Promise<unknown>, code: string, message: RegExp) =>
      expect(call).rejects.toMatchObject(failure(code, message));
    const through = (transaction: unknown) => web.inTransaction(transaction).enqueue('mail', 'refused');
    const ended = await commit(async (tasks, manager) => {
      await refused(through(app.manager), 'INVALID_OPTION', /no open transaction/);
      for (const wrong of [app, undefined, manager.queryRunner])
        await refused(through(wrong), 'INVALID_OPTION', /takes the manager/);
      await refused(
        through(() => {}),
        'INVALID_OPTION',
        /returned no promise/,
      );
      await refused(tasks.schedule('k', { handler: 'mail', cron: '61 * * * *' }), 'INVALID_SCHEDULE', /61/);
      await refused(tasks.unschedule('a\0'), 'INVALID_KEY', /NUL/);
      await refused(tasks.enqueue('mail', 'x'.repeat(70_000)), 'INPUT_TOO_LARGE', /64 KiB/);
      await tasks.enqueue('mail', 'sent');
      return manager;
    });
    await refused(through(ended), 'INVALID_OPTION', /no open transaction/);
    await work();
    await waitForRuns(1);
    expect(ran).toEqual(['sent']);
  });

  test('text stays text whatever the session is set to, and the statement has no placeholder', async () => {
    const { web, commit, open } = await setUp(server);
    const settings = {
      mysql: ["SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'", 'SET NAMES gbk', 'USE information_schema'],
      mariadb: ["SET sql_mode = 'ORACLE,NO_BACKSLASH_ESCAPES,EMPTY_STRING_IS_NULL'", 'SET NAMES latin1'],
      postgres: [
        'SET standard_conforming_strings = off',
        "SET client_encoding = 'SJIS'",
        "SET search_path = ''",
      ],
      sqlite: [],
    }[server];
    const key = TEXT.replace('\0', '');
    const input = { TEXT, lone: '\ud800', long: '"任'.repeat(12_000) };
    const got = [];
    await commit(async (_, manager) => {
      for (const statement of settings) await manager.query(statement);
      const send = (sql: string) => {
        expect(sql).toMatch(/^[ -~]+$/);
        expect(sql).not.toMatch(/[?$:@%;\\]/);
        return manager.query(sql);
      };
      await web.inTransaction(send).enqueue('报告 ?', input, { key, description: key });
    });
    await open({ '报告 ?': (run) => got.push([run.key, run.input]) });
    await waitFor(() => got.length > 0, 'the run');
    expect([got, (await web.control.get(key)).description]).toEqual([[[key, input]], key]);
  });

  test('calls that cannot be applied are kept, show in health() until a repair, and block no other', async () => {
    const { scene, web, commit, work, ran, waitForRuns, entries, problems } = await setUp(server);
    await web.host('declared', {}, () => {});
    await scene.sql(`INSERT INTO task_config (name, value) VALUES ('setting', 'secret')`);
    for (const [id, record] of ['not JSON', '{"action":"schedule"}'].entries()) {
      await scene.sql(
        `INSERT INTO task_lock_inbox (id, name, seq, status, recorded_at, expires_at, record) ` +
          `VALUES ('0${id}', 'edited', ${id}, 'waiting', 0, 9007199254740991, '${record}')`,
      );
    }
    await commit(async (tasks) => {
      for (const id of range(250)) await tasks.enqueue('mail', id, { key: 'declared' });
      await tasks.unschedule('declared');
      for (const key of ['setting', 'edited']) await tasks.enqueue('mail', key, { key });
    });
    await work();
    await waitForRuns(1);
    await waitFor(async () => (await entries()).every(({ status }) => status === 'refused'), 'the refusals');
    expect([ran, (await entries()).length]).toEqual([['edited'], 254]);
    expect((await problems()).toSorted((a, b) => a.key.localeCompare(b.key))).toMatchObject([
      { key: 'declared', ...failure('NOT_APPLIED', /is declared in/) },
      { key: 'edited', ...failure('NOT_APPLIED', /not what this library writes/) },
      { key: 'setting', ...failure('NOT_APPLIED', /another program's setting/) },
    ]);
    for (const key of ['declared', 'edited', 'setting']) expect(await web.control.repair(key)).toBe(true);
    expect([await problems(), await entries()]).toEqual([[], []]);
  });

  test("a damaged row's calls wait for its repair", async () => {
    const { scene, web, commit, work, waitForRuns, entries, problems } = await setUp(server);
    await web.stored.schedule('damaged', { handler: 'mail', at: FAR });
    await scene.sql(`UPDATE task_config SET value = 'x'`);
    await commit(async (tasks) => [await tasks.unschedule('damaged'), await tasks.enqueue('mail')]);
    await work();
    await waitForRuns(1);
    expect([await entries(), await problems()]).toMatchObject([
      [{ status: 'waiting' }],
      [{ code: 'DAMAGED_ROW' }],
    ]);
    await web.control.repair('damaged');
    expect([await entries(), await web.control.get('damaged')]).toEqual([[], undefined]);
  });
});

describeOn(SERVERS, (server) => {
  test('an open transaction delays no claim or command for its keys, and waits for no locked row', async () => {
    const { scene, app, web, commit, work, ran, waitForRuns, entries } = await setUp(server);
    await web.stored.enqueue('mail', 'due', { key: 'due' });
    await web.stored.schedule('locked', { handler: 'mail', at: FAR });
    const unlock = await scene.openTransaction(
      `SELECT name FROM task_config WHERE name = 'locked' FOR UPDATE`,
    );
    const runner = await begin(app);
    for (const key of ['due', 'locked', 'new']) await web.inTransaction(runner.manager).unschedule(key);
    await work();
    await web.stored.enqueue('mail', 'new', { key: 'new' });
    await waitForRuns(2);
    expect(ran.toSorted()).toEqual(['due', 'new']);
    // A batch that takes nearly the whole table must not scan it, and so wait for the open transaction's entries.
    await commit(async (tasks) => {
      for (const id of range(100)) await tasks.unschedule(`other-${id}`);
    });
    await waitFor(async () => (await entries()).length === 0, 'the committed entries to be applied');
    await runner.commitTransaction();
    await unlock();
    await waitFor(async () => (await entries()).length === 0, 'the entries to be applied');
    expect(await web.control.list({})).toEqual([]);
  });

  test('pages of calls for locked rows block no other, and show in health()', async () => {
    const { scene, commit, open, work, waitForRuns, entries } = await setUp(server);
    const web = await open({}, { leaseMs: 1500 });
    const keys = range(450).map((id) => `k${id}`);
    await Promise.all(keys.map((key) => web.stored.schedule(key, { handler: 'mail' })));
    const unlock = await scene.openTransaction(`SELECT name FROM task_config WHERE name < 'k98' FOR UPDATE`);
    await commit(async (tasks) => {
      for (const key of keys) await tasks.unschedule(key);
      await tasks.enqueue('mail', 1, { key: 'z' });
    });
    await work();
    await waitForRuns(1);
    const { message } = await waitFor(
      async () => (await web.control.health()).problems.find(({ code }) => code === 'NOT_APPLIED'),
      'the problem',
    );
    expect(message).toMatch(/transaction that was left open/);
    await unlock();
    await waitFor(async () => (await entries()).length === 0, 'the entries to be applied');
    await waitFor(async () => (await web.control.health()).ok, 'the problem to go');
  });

  test('a poll, a page and a claim read little of a large inbox', async () => {
    const scene = await Scene.on(server);
    const store = await scene.connect();
    await store.change(creating(['a', 'b']), () => write());
    const value = { action: 'unschedule', instanceId: '' } as const;
    const entries = range(3000).map((id) => toWaiting({ id: `${id}`, key: `k${id}`, value }, 0));
    await store.putEntries([...entries, ...entries.map((entry) => toRefused(entry, 'No.'))]);
    expect(await rowsReadBy(server, () => store.poll({ withinMs: 0, inbox: true }))).toBeLessThan(30);
    expect(await rowsReadBy(server, () => store.listInbox(100, '2'))).toBeLessThan(300);
    expect(await rowsReadBy(server, () => store.change(creating(['a', 'b']), () => undefined))).toBeLessThan(
      30,
    );
  });

  test('a poll is one statement, and a claim two round trips while its keys have no entries', async () => {
    const { scene, web, commit } = await setUp(server);
    await web.stored.enqueue('mail', 1, {});
    await web.close();
    await commit((tasks) => tasks.enqueue('mail'));
    const store = await scene.connect();
    const due = [{ queue: 'mail', limit: 5, except: [], onFound() {} }];
    const poll = () => store.poll({ withinMs: 0, queues: ['mail'], failures: true, inbox: true });
    expect((await tripsOf(server, poll)).flat().filter((sql) => sql.startsWith('SELECT'))).toHaveLength(1);
    expect(await tripsOf(server, () => store.change([], () => write(), { due }))).toHaveLength(2);
  });
});

describeOn(['mysql', 'mariadb'], (server) => {
  test('with an adopted table, a key that does not fit is refused at once, and one that collides later', async () => {
    const { commit, work, ran, waitForRuns, problems } = await setUp(server, [
      'CREATE TABLE task_config (name varchar(30) PRIMARY KEY, value varchar(50), time datetime, yn int) CHARSET latin1',
    ]);
    await commit(async (tasks) => {
      for (const key of ['任务', 'x'.repeat(31)])
        await expect(tasks.enqueue('mail', 1, { key })).rejects.toMatchObject({ code: 'INVALID_KEY' });
      await tasks.enqueue('mail', 'random');
      await tasks.enqueue('mail', 'job', { key: 'job' });
    });
    await work();
    await waitForRuns(2);
    await commit((tasks) => tasks.enqueue('mail', 'JOB', { key: 'JOB' }));
    expect(await waitFor(async () => (await problems())[0], 'the problem')).toMatchObject(
      failure('NOT_APPLIED', /cannot be told from the row "job"/),
    );
    expect(ran.toSorted()).toEqual(['job', 'random']);
  });
});

describeOnPrivate(['mysql'], (name) => {
  test('under REPEATABLE READ, an entry that a snapshot still shows is not applied twice', async () => {
    const server = await startPrivateServer(name, {
      args: ['--log-bin=binlog', '--binlog-format=STATEMENT'],
    });
    later(() => server.dispose());
    const { scene, web, commit } = await setUp(await server.createDatabase());
    await web.stored.schedule('k', { handler: 'mail', at: FAR });
    await web.close();
    await commit((tasks) => tasks.unschedule('k'));
    const store = await scene.connect();
    const send = mysqlDriver.send.bind(mysqlDriver);
    // Stands for another instance, whose commit comes between this change's snapshot and its lock.
    jest.spyOn(mysqlDriver, 'send').mockImplementationOnce(async (raw, statements) => {
      const replies = await send(raw, statements);
      await scene.sql('DELETE FROM task_lock_inbox');
      return replies;
    });
    const statuses = await store.change([{ key: 'k', create: false }], ({ inbox }) =>
      write({ state: { sequence: 1 }, taken: inbox.entries.map(({ id }) => id) }),
    );
    expect([statuses, (await store.read('k')).rows[0].state.stored.handler]).toEqual([['busy'], 'mail']);
  });
});
