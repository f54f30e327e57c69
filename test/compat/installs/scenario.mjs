// Runs two instances of a built project on a real store, and checks what a user would see.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import Sqlite from 'better-sqlite3';
import { createDatabaseAt, runSql } from '../../support/launchers/index.mjs';
import { waitFor } from '../../support/wait-for.mjs';
import { assertEachSecondOnce, Instance, Pair } from './instances.mjs';

async function checkDashboard([instance]) {
  assert.equal((await instance.request('tasks', { headers: {} })).status, 401);
  assert.match(await (await instance.request('tasks')).text(), /<!doctype html>/i);
  const tasks = await (await instance.request('tasks/api/tasks')).json();
  assert.deepEqual(
    tasks.map(({ key }) => key),
    ['items', 'long', 'report'],
  );
}

async function checkPools(pair) {
  await pair.trigger('items');
  await pair.until(() => pair.all('item').length === 3, 'three items');
  assert.deepEqual(
    pair
      .all('item')
      .map(({ square }) => square)
      .sort(),
    [1, 4, 9],
  );
}

async function checkDrain(pair) {
  await pair.trigger('long');
  const holder = await pair.until(
    () => pair.instances.find((instance) => instance.all('long run started').length > 0),
    'the long run',
  );
  await pair.stop();
  const order = holder.events.map(({ event }) => event).filter((event) => /^long|destroyed/.test(event));
  assert.deepEqual(order, ['long run started', 'long run ended', 'destroyed']);
}

async function checkTicks(database) {
  const ticks = await database.query('SELECT tick FROM ticks');
  assert.ok(ticks.length >= 3);
  assertEachSecondOnce(ticks.map(({ tick }) => Number(tick) / 1000));
}

function sqliteIn(project) {
  const file = join(project.folder, `${randomUUID()}.sqlite`);
  const query = (sql) => {
    const connection = new Sqlite(file);
    try {
      // Two processes that switch a new file to WAL at once can get SQLITE_BUSY.
      connection.pragma('journal_mode = WAL');
      const statement = connection.prepare(sql);
      return statement.reader ? statement.all() : statement.run();
    } finally {
      connection.close();
    }
  };
  return { options: { type: 'better-sqlite3', database: file, enableWAL: true }, query };
}

async function databaseOn(type, servers) {
  const { url, options } = await createDatabaseAt(type, servers[type].url);
  return { options, query: (sql) => runSql(url, sql) };
}

/** @param store a SQL server, `sqlite`, or the package name of a Redis client, beside which the app uses MariaDB. */
export async function runScenario(project, store, servers) {
  const type = store.endsWith('redis') ? 'mariadb' : store;
  const database = type === 'sqlite' ? sqliteIn(project) : await databaseOn(type, servers);
  await database.query('CREATE TABLE ticks (tick bigint)');
  const pair = new Pair(project, {
    database: database.options,
    redis: store === type ? undefined : { client: store, url: servers.redis.url, prefix: `${randomUUID()}:` },
    worker: project.has('piscina') ? join(project.folder, 'src/worker.cjs') : undefined,
  });
  await pair.during(async () => {
    await pair.until(() => pair.all('listening').length === 2, 'the boot');
    await checkDashboard(pair.instances);
    await checkPools(pair);
    // Once is enough, since an old `cron` stops a job for good if a stall makes it miss the time of a tick.
    const bothTicked = () => pair.instances.every((instance) => instance.all('unlocked tick').length > 0);
    await pair.until(bothTicked, 'a plain @Cron beside ours to fire on every instance');
    await pair.until(() => pair.all('tick').length >= 3, 'three ticks');
    await checkDrain(pair);
    await checkTicks(database);
    pair.assertSilent();
  });
}

/** Boots with a thread pool although piscina is absent, and resolves to what the instance said as it ended. */
export async function bootWithoutPiscina(project, servers) {
  const { options } = await createDatabaseAt('postgres', servers.postgres.url);
  const instance = new Instance(project, {
    database: options,
    worker: join(project.folder, 'src/worker.cjs'),
  });
  try {
    await waitFor(() => instance.ended, 'the boot to fail');
    return instance.output;
  } finally {
    instance.child.kill('SIGKILL');
  }
}
