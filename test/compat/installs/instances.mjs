// Processes of a built project, and what they report.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { waitFor } from '../../support/wait-for.mjs';
import { USER_ENV } from './command.mjs';

const AUTHORIZATION = `Basic ${btoa('admin:secret')}`;

/** What Nest 10 says of any module, and the cron package of a plain `@Cron`, when the machine is busy. */
const SLOW_MACHINE = /The module "\w+" is taking [\d.]+ms to serialize|^\[Cron\] Missed execution deadline/;

export class Instance {
  events = [];
  output = '';
  ended = false;

  constructor(project, settings, { main = 'dist/main.js', env: variables } = {}) {
    const env = { ...USER_ENV, ...variables, SETTINGS: JSON.stringify(settings) };
    // The advanced serialization keeps dates, which a task's history has.
    this.child = fork(main, {
      cwd: project.folder,
      env,
      execArgv: [],
      silent: true,
      serialization: 'advanced',
    });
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

  /** The methods of the instance's `TaskManager` that example/main.ts serves. */
  remote() {
    const call = async (method, ...args) => {
      const id = randomUUID();
      this.child.send({ id, method, args });
      const { result, error } = await waitFor(() => this.all('answer').find((it) => it.id === id), method);
      if (error) throw Object.assign(new Error(error.message), { code: error.code });
      return result;
    };
    return Object.fromEntries(['pause', 'get', 'history'].map((name) => [name, call.bind(null, name)]));
  }
}

export class Group {
  constructor(instances) {
    this.instances = instances;
  }

  /** Ends the instances afterwards. A failure shows what they printed. */
  async during(check) {
    try {
      await check(this);
    } catch (cause) {
      const logs = this.instances.map(({ output }) => output).join('\n');
      throw new Error(`${cause.message}\nThe instances said:\n${logs}`, { cause });
    } finally {
      for (const { child } of this.instances) child.kill('SIGKILL');
    }
  }

  async stop() {
    for (const { child } of this.instances) child.kill('SIGTERM');
    await waitFor(() => this.instances.every(({ ended }) => ended), 'the instances to exit');
  }

  assertSilent({ except } = {}) {
    const lines = this.instances.flatMap(({ output }) => output.split('\n'));
    assert.deepEqual(
      lines.filter((line) => line && !SLOW_MACHINE.test(line) && !except?.test(line)),
      [],
      'The instances warned',
    );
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

export class Pair extends Group {
  constructor(project, settings, start) {
    super([new Instance(project, settings, start), new Instance(project, settings, start)]);
  }
}

export function assertEachSecondOnce(seconds) {
  const sorted = seconds.toSorted((a, b) => a - b);
  assert.ok(sorted.length >= 2);
  assert.deepEqual(
    sorted,
    sorted.map((_, index) => sorted[0] + index),
    'A tick is doubled or missing',
  );
}
