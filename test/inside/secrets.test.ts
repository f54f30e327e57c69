// Under default settings, no field of a user's object reaches what is stored, logged or emitted.
import { inspect } from 'node:util';
import { Logger } from '@nestjs/common';
import { type TaskManager, type TaskRun, withRunLog, WorkerPool } from 'nestjs-task-lock';
import { boot, clock, logs, MINUTE, stacks } from '../nest/app.js';

const password = 'hunter2';
const login = { password };
const failure = Object.assign(new Error('Refused', { cause: login }), login);

class Account {
  password = password;
  toString() {
    return this.password;
  }
}

test.each<[string, unknown[], string]>([
  ['an object', [login], '[object]'],
  ['an object with a message', [{ password, message: 'Signed in' }], 'Signed in'],
  ['a message that is an object', [{ message: login, msg: { msg: password } }], '[object]'],
  ['an array', [[password, login]], '[object]'],
  ['a Map', [new Map([['password', password]])], '[object]'],
  ['an instance', [new Account()], '[object]'],
  ['a function', [Object.assign(() => 'hunter2', login)], '[object]'],
  ['an error with fields and a cause', [failure], 'Error: Refused'],
  ['an error whose message is an object', [Object.assign(new Error(), { message: login })], 'Error'],
  ['an error among fields', [{ err: failure }, 'Failed'], 'Failed'],
  ['further parameters', ['Signed in', login, [password], password], 'Signed in'],
  [
    '%s',
    ['%s %s %s', [password], new Account(), new URL(`db://u:${password}@h`)],
    '[object] [object] [object]',
  ],
  ['%o', ['%o at %s', failure, new Date(0)], 'Error: Refused at 1970-01-01T00:00:00.000Z'],
  ['a getter that throws', [new Proxy(login, { get: () => JSON.parse(password) })], '[object]'],
])('withRunLog copies nothing but the message of %s', async (_, [first, ...rest], message) => {
  const { app, locks, manager } = await boot();
  const passed = [];
  app.useLogger(withRunLog({ log: (value) => passed.push(value), warn() {}, error() {} }));
  await locks.runExclusive('job', () => new Logger('Login').log(first, ...rest));
  const { lines } = await manager.getRunLog((await manager.history('job'))[0].id);
  expect(lines.map((line) => line.message)).toEqual([message]);
  expect(passed[0] === first).toBe(true);
});

const reject = (thrown: unknown) => () => Promise.reject(thrown);

test.each<[string, (run: TaskRun<any>, tasks: TaskManager) => unknown, string]>([
  ['throws a response', reject({ status: 401, config: login }), '[Object] with status: 401'],
  ['throws an object with a message', reject({ message: 'Refused', password }), 'Refused'],
  ["throws a validator's list", reject([{ property: 'pin', value: password, target: login }]), 'pin'],
  ['throws an error with fields and a cause', reject(failure), 'Refused'],
  [
    'throws an error whose message is an object',
    reject(Object.assign(new Error(), { message: [password] })),
    '[Array(1)]',
  ],
  ['takes its input for a list', (run) => new WorkerPool().forEach(run.input, () => {}), 'items is [Object]'],
  ['takes its input for a key', (run, tasks) => tasks.trigger(run.input), 'key [Object]'],
  [
    'takes its input for a reason',
    (run, tasks) => tasks.pause('job', { reason: run.input }),
    'reason is [Object]',
  ],
  [
    'passes a list as the options',
    (run, tasks) => tasks.trigger('job', [run.input] as never),
    'is [Array(1)]',
  ],
  ['passes text as the options', (_, tasks) => tasks.trigger('job', password as never), 'is text'],
  ['takes its input for its progress', (run) => run.progress(run.input), 'progress([Object]'],
])('a job that %s leaves no trace of a field', async (_, job, telling) => {
  const alerts = [];
  const { manager } = await boot({ options: { onFailure: (record) => void alerts.push(record) } });
  const events = [];
  manager.events.subscribe((event) => events.push(event));
  await manager.register('job', (run) => job(run, manager), { retries: 1 });
  await manager.trigger('job', { input: login });
  const waiting = await manager.get('job');
  await clock.advance(MINUTE);
  const stored = [await manager.history('job'), await manager.changes('job'), await manager.list()];
  const all = inspect([stored, waiting, events, alerts, logs, stacks], { depth: null });
  expect(all).toContain(telling);
  expect(all).not.toContain(password);
});
