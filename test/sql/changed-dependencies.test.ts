// Each test changes a part of TypeORM or a driver that we rely on and that it does not document.
import { expect, jest, test } from '@jest/globals';
import Sqlite from 'better-sqlite3';
import { DataSource, DeleteQueryBuilder, EntityManager, Repository, SelectQueryBuilder } from 'typeorm';
import { Broadcaster } from 'typeorm/subscriber/Broadcaster.js';
import { SqlTaskStore } from '../../lib/stores/sql/sql.store.js';
import { storeSettings } from '../conformance/harness.js';
import { changedDependency } from '../support/dependencies.js';
import { describeOn } from '../support/servers.js';
import { DATABASES, later, Scene, SERVERS } from './scene.js';

type Break = (classes: { runner: any; driver: any }) => unknown;

/** Replaces a method for this test. `by` also gets the original, bound. */
function replace(prototype: any, method: string, by: (self: any, original: any, ...args: any[]) => unknown) {
  const original = prototype[method];
  jest.spyOn(prototype, method).mockImplementation(function (this: any, ...args: any[]) {
    return by(this, original.bind(this), ...args);
  });
}

/** Changes each DataSource as soon as it is open. */
const onceOpen = (change: (dataSource: any) => unknown) =>
  replace(
    DataSource.prototype,
    'initialize',
    async (self, initialize) => (await initialize(), change(self), self),
  );

/** The object with one member under another name, as far as anyone but its own methods can tell. */
const hiding = (target: object, name: string) =>
  new Proxy(target, {
    get(_, key) {
      const value = key === name ? undefined : target[key];
      return typeof value === 'function' ? value.bind(target) : value;
    },
  });

/** Sends as a runner does, but not through the instance's `query`. */
const sendPast = (runner, sql: string) => Object.getPrototypeOf(runner).query.call(runner, sql);

function refuses(server, name: string, cases: [change: string, finding: string, apply: Break][]) {
  test.each(cases)(`the boot fails and names ${name} if %s`, async (_, finding, apply) => {
    const scene = await Scene.on(server);
    const { operator } = scene;
    const [runner, driver] = [operator.createQueryRunner(), operator.driver].map(Object.getPrototypeOf);
    apply({ runner, driver });
    await expect(scene.connect()).rejects.toMatchObject(changedDependency(name, finding));
  });
}

describeOn(DATABASES, (server) => {
  refuses(server, 'typeorm', [
    [
      'manager.query goes past runner.query',
      'manager.query past',
      () => replace(EntityManager.prototype, 'query', (self, _, sql) => sendPast(self.queryRunner, sql)),
    ],
    [
      'a builder sends one more statement past it',
      'a delete builder past',
      () =>
        replace(DeleteQueryBuilder.prototype, 'execute', async (self, execute) => {
          await execute();
          await sendPast(self.queryRunner, 'SELECT 1');
        }),
    ],
    [
      'a repository takes a runner of its own',
      'repository.save past',
      () => replace(Repository.prototype, 'save', (self) => self.manager.connection.query('SELECT 1')),
    ],
    [
      'a commit goes past it',
      'commitTransaction past',
      ({ runner }) => replace(runner, 'commitTransaction', (self) => sendPast(self, 'COMMIT')),
    ],
    [
      'a commit has words that the gate does not know',
      'commitTransaction begins or ends',
      ({ runner }) =>
        replace(runner, 'commitTransaction', async (self, commit) => {
          if (self.transactionDepth > 1) return commit();
          await self.query('CALL finish()');
          Object.assign(self, { isTransactionActive: false, transactionDepth: 0 });
        }),
    ],
    [
      "an entity's metadata has other names",
      "an entity's table",
      () => onceOpen(({ entityMetadatas }) => delete entityMetadatas[0].synchronize),
    ],
    [
      'a builder rewrites its placeholders',
      'for a lock on two rows',
      () =>
        replace(SelectQueryBuilder.prototype, 'getQuery', (_, getQuery) =>
          getQuery().replace(':condition', '?'),
        ),
    ],
  ]);

  test('an app that has patched TypeORM to refuse some calls still boots', async () => {
    const scene = await Scene.on(server);
    const save = jest.spyOn(Repository.prototype, 'save').mockRejectedValue(new Error('no tenant'));
    await scene.connect();
    expect(save).toHaveBeenCalled();
  });

  test("the checks reach none of the app's subscribers or its log, and open no pool of its", async () => {
    const scene = await Scene.on(server);
    const seen = jest.fn();
    const logger = new Proxy({}, { get: () => seen });
    const app = await scene.app({ logger, logging: true });
    app.subscribers.push({ beforeQuery: seen, beforeTransactionStart: seen, beforeInsert: seen } as object);
    seen.mockClear();
    await scene.connect({ app });
    expect(seen).not.toHaveBeenCalled();

    const lazy = new DataSource(scene.database.options);
    await scene.connect({ app: lazy });
    expect(lazy.isInitialized).toBe(false);
  });
});

describeOn(['sqlite'], (server) => {
  refuses(server, 'typeorm', [
    [
      'each caller gets a runner of its own',
      'no longer share one',
      ({ driver }) =>
        replace(driver, 'createQueryRunner', (self, create) => ((self.queryRunner = undefined), create())),
    ],
    [
      'subscribers get the shared manager',
      'hands subscribers their manager',
      () =>
        replace(Broadcaster.prototype, 'broadcast', (self, broadcast, ...args) => {
          self.queryRunner = self.queryRunner.connection.createQueryRunner();
          return broadcast(...args);
        }),
    ],
    [
      "the DataSource's queries go past runner.query",
      'could join a run.transaction',
      () =>
        replace(DataSource.prototype, 'query', (self, query, sql, values, runner) =>
          runner ? query(sql, values, runner) : sendPast(self.createQueryRunner(), sql),
        ),
    ],
    [
      'a runner counts its transactions elsewhere',
      'could join a run.transaction',
      ({ runner }) => {
        const depths = new WeakMap();
        for (const method of ['startTransaction', 'commitTransaction', 'rollbackTransaction']) {
          replace(runner, method, async (self, original) => {
            self.transactionDepth = depths.get(self) ?? 0;
            await original();
            depths.set(self, self.transactionDepth);
            self.transactionDepth = 0;
          });
        }
      },
    ],
    [
      'a runner wraps its connection',
      'no longer share one',
      ({ runner }) =>
        replace(runner, 'connect', async (_, connect) => hiding(await connect(), 'inTransaction')),
    ],
  ]);
});

test("the checks leave a database open that the app's own driver hands out", async () => {
  const handle = new Sqlite(':memory:');
  const driver = function () {
    return handle;
  };
  const app = await new DataSource({ type: 'better-sqlite3', database: ':memory:', driver }).initialize();
  later(() => app.destroy());
  const store = await new SqlTaskStore(app).connect(storeSettings({ deadlineMs: 5000 }));
  await store.close();
  expect(await app.query('SELECT name FROM task_config')).toEqual([]);
});

describeOn(SERVERS, (server) => {
  const isPostgres = server === 'postgres';
  const [pool, list, settings] = isPostgres
    ? ['master', '_clients', 'options']
    : ['pool', '_allConnections', 'config'];
  const hideInPool = (name: string) => () =>
    onceOpen(({ driver }) => (driver[pool] = hiding(driver[pool], name)));
  /** TypeORM's own statements are single ones. */
  const changeResults =
    (change: (results: any[]) => unknown): Break =>
    ({ runner }) =>
      replace(runner, 'connect', async (_, connect) => {
        const raw = await connect();
        if (jest.isMockFunction(raw.query)) return raw;
        replace(raw, 'query', (__, query, sql, ...rest) => {
          if (!String(sql).includes(';')) return query(sql, ...rest);
          return query(sql, (error, results) => rest[0](error, change(results)));
        });
        return raw;
      });

  refuses(server, 'typeorm', [
    [
      'a pessimistic lock is a weaker one',
      'for a lock on two rows',
      () => replace(SelectQueryBuilder.prototype, 'setLock', (_, setLock) => setLock('pessimistic_read')),
    ],
    [
      'the lock waits for a busy row',
      'for a lock on two rows',
      () => replace(SelectQueryBuilder.prototype, 'setOnLocked', (self) => self),
    ],
    [
      'a runner keeps its connection to itself',
      "hands out the driver's connection",
      () =>
        replace(DataSource.prototype, 'createQueryRunner', (_, create, mode) => {
          const runner = create(mode);
          // Only we name a mode, and TypeORM's own queries still need the connection.
          if (mode) replace(runner, 'connect', (__, connect) => connect().then(() => {}));
          return runner;
        }),
    ],
    [
      'the pool has another name',
      "the driver's pool in another place",
      () => onceOpen((dataSource) => (dataSource.driver = hiding(dataSource.driver, pool))),
    ],
  ]);

  refuses(server, isPostgres ? 'pg' : 'mysql2', [
    ["the pool's list has another name", 'their sockets in another place', hideInPool(list)],
    ["the pool's settings have another name", 'connect timeout in another place', hideInPool(settings)],
    [
      'statements without rows give no result',
      'one result for each',
      changeResults((all) => all.slice(1, -1)),
    ],
  ]);
});

describeOn(['mysql', 'mariadb'], (server) => {
  refuses(server, 'typeorm', [
    [
      'the hint for an index is dropped',
      'for a lock on two rows',
      () => replace(SelectQueryBuilder.prototype, 'useIndex', (self) => self),
    ],
  ]);
});

describeOn(['postgres'], (server) => {
  refuses(server, 'pg', [
    [
      'the pool ignores verify',
      'no longer calls the hook',
      ({ driver }) =>
        replace(driver, 'createPool', (_, createPool, options, credentials) =>
          createPool({ ...options, extra: { ...options.extra, verify: undefined } }, credentials),
        ),
    ],
    [
      "a client's socket has another name",
      'their sockets in another place',
      () =>
        onceOpen(({ driver }) => {
          for (const client of driver.master._clients)
            client.connection = hiding(client.connection, 'stream');
        }),
    ],
  ]);

  refuses(server, 'typeorm', [
    [
      'the replicas have another name',
      'in another way',
      () => onceOpen((dataSource) => (dataSource.driver = hiding(dataSource.driver, 'slaves'))),
    ],
    [
      'a runner gets its connection another way',
      'in another way',
      ({ runner, driver }) =>
        replace(runner, 'connect', (self, connect) => {
          self.driver = Object.create(self.driver, {
            obtainMasterConnection: { value: driver.obtainMasterConnection },
          });
          return connect();
        }),
    ],
  ]);
});
