// Runs two instances of a built project on a real store, and checks what a user would see.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { createDatabaseAt, runSql } from '../../support/launchers/index.mjs';
import { waitFor } from '../../support/wait-for.mjs';
import { USER_ENV } from './command.mjs';

const AUTHORIZATION = `Basic ${btoa('admin:secret')}`;

class Instance {
  events = [];
  output = '';
  ended = false;

  constructor(project, settings) {
    const env = { ...USER_ENV, SETTINGS: JSON.stringify(settings) };
    this.child = fork('dist/main.js', { cwd: project.folder, env, execArgv: [], silent: true });
    this.child.on('message', (message) => this.events.push(message));
    this.child.on('close', () => (this.ended = true));
    for (const stream of [this.child.stdout, this.child.stderr])
      stream.on('data', (text) => (this.output += text));
  }

  all(name) {
    return this.events.filter(({ event }) => event === name);
  }

  request(path, init = {}) {
    const headers = { authorization: AUTHORIZATION, 'content-type': 'application/json' };
    return fetch(`http://127.0.0.1:${this.all('listening')[0].port}/${path}`, { headers, ...init });
  }
}

class Pair {
  constructor(project, settings) {
    this.instances = [new Instance(project, settings), new Instance(project, settings)];
  }

  all(name) {
    return this.instances.flatMap((instance) => instance.all(name));
  }

  /** Fails at once if an instance ends meanwhile. */
  until(condition, what) {
    return waitFor(() => {
      assert.ok(!this.instances.some(({ ended }) => ended), `An instance ended before ${what}`);
      return condition();
    }, what);
  }

  async trigger(key) {
    const response = await this.instances[0].request(`tasks/api/tasks/${key}/trigger`, {
      method: 'POST',
      body: '{}',
    });
    assert.ok(response.ok, await response.text());
  }
}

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
  for (const { child } of pair.instances) child.kill('SIGTERM');
  await waitFor(() => pair.instances.every(({ ended }) => ended), 'both instances to exit');
  const order = holder.events.map(({ event }) => event).filter((event) => /^long|destroyed/.test(event));
  assert.deepEqual(order, ['long run started', 'long run ended', 'destroyed']);
}

async function checkTicks(url) {
  const ticks = (await runSql(url, 'SELECT tick FROM ticks ORDER BY tick')).map(({ tick }) => Number(tick));
  assert.ok(ticks.length >= 3);
  assert.deepEqual(
    ticks,
    ticks.map((_, index) => ticks[0] + index * 1000),
    'A tick is doubled or missing',
  );
}

/** @param store `mariadb`, `postgres`, or the package name of a Redis client, beside which the app uses MariaDB. */
export async function runScenario(project, store, servers) {
  const type = store === 'postgres' ? store : 'mariadb';
  const database = await createDatabaseAt(type, servers[type].url);
  await runSql(database.url, 'CREATE TABLE ticks (tick bigint)');
  const pair = new Pair(project, {
    database: database.options,
    redis: store === type ? undefined : { client: store, url: servers.redis.url, prefix: `${randomUUID()}:` },
    worker: project.has('piscina') ? join(project.folder, 'src/worker.cjs') : undefined,
  });
  try {
    await pair.until(() => pair.all('listening').length === 2, 'the boot');
    await checkDashboard(pair.instances);
    await checkPools(pair);
    // A plain @Cron beside ours still fires on every instance.
    const bothTicked = () => pair.instances.every((instance) => instance.all('unlocked tick').length >= 3);
    await pair.until(() => bothTicked() && pair.all('tick').length >= 3, 'three ticks');
    await checkDrain(pair);
    await checkTicks(database.url);
    assert.deepEqual(
      pair.instances.map(({ output }) => output),
      ['', ''],
      'The instances warned',
    );
  } catch (cause) {
    const logs = pair.instances.map(({ output }) => output).join('\n');
    throw new Error(`${cause.message}\nThe instances said:\n${logs}`, { cause });
  } finally {
    for (const { child } of pair.instances) child.kill('SIGKILL');
  }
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
