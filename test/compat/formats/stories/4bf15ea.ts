// What is in the dumps of 4bf15ea: twelve hours of a cluster, whose last instance then dies with work of every kind under
// way. Only that commit's code plays this.
import { once } from 'node:events';
import { Test, type TestingModule } from '@nestjs/testing';
import {
  TaskLockError,
  TaskLockModule,
  TaskLockService,
  TaskManager,
  type TaskRun,
  type TaskStore,
  WorkerPool,
} from 'nestjs-task-lock';
import { ManualClock, TASK_LOCK_CLOCK, TASK_LOCK_STORE } from 'nestjs-task-lock/testing';
import type { Dumpable } from '../dumpable.js';
import { report } from './4bf15ea-report.js';
import {
  ANN,
  at,
  BACKFILL,
  HANDLERS,
  HELD,
  HISTORY,
  HOUR_MS,
  INPUT,
  OVERRIDE,
  SQL_OVERRIDE,
  SQL_TASKS,
  STORED,
  TASKS,
  TEN_YEARS_MS,
} from './4bf15ea-tasks.js';
import { handlerProviders } from './handlers.js';
import { recordedStore, replay } from './recorded-store.js';

export { expectedFile } from './4bf15ea-report.js';

const MOVED = { handler: 'remind', at: at('13:00'), input: 'moved' };

/** Long, so that a run of some hours is not thousands of renewals. */
const LEASE_MS = 600_000;

function fail(): never {
  const withStack = (error: Error) =>
    Object.assign(error, { stack: `${error}\n    at charge (bill.js:10:5)` });
  const cause = withStack(Object.assign(new Error('connect refused'), { code: 'ECONNREFUSED' }));
  throw withStack(new RangeError(`The bank said: ${INPUT.note}`, { cause }));
}

function succeed(run: TaskRun) {
  run.log(`Did ${run.key}`);
  run.setResult({ done: run.key, shard: run.shard.index });
}

/** Gets some way, and is still there when its instance ends. */
async function hang(run: TaskRun) {
  run.progress(3, 10);
  run.log(`Began ${run.key}: ${INPUT.note}`);
  await once(run.signal, 'abort');
  run.signal.throwIfAborted();
}

/** The job of every task and handler. It notes each run's fencing token. */
function createJob(clock: ManualClock, isSql: boolean, tokens: Record<string, number>) {
  async function hangFenced(run: TaskRun) {
    if (isSql) await run.transaction(async () => {});
    await hang(run);
  }
  const jobs: Record<string, (run: TaskRun, app: TestingModule) => unknown> = {
    async daily(run, app) {
      await app.get(WorkerPool).forEach([1, 2, 3], (item) => run.progress(item, 3));
      // More than one stored chunk of a log holds.
      for (let page = 1; page <= 10; page++) run.log(`Page ${page} `.padEnd(1900, '.'));
      run.setResult(INPUT);
    },
    backlog: hang,
    'retrying-tick': fail,
    'retrying-trigger': fail,
    [HELD]: hang,
    fenced: hangFenced,
    // The first attempt outlives its timeout and then succeeds, while its retry holds the key.
    'late-success': (run) => (run.attempt === 1 ? clock.sleep(61_000) : hang(run)),
    cancelling: () => new Promise(() => {}),
    endings: hang,
    export: (run) => (run.input ? run.setResult({ file: `${run.input as string}.csv` }) : hang(run)),
    transform: hang,
    'shards-midway': (run) => [succeed, fail, hangFenced, hang][run.shard.index](run),
    'shards-failed': (run) => (run.shard.index === 1 ? fail() : succeed(run)),
    'shards-chosen': (run) => (run.shard.index % 2 === 1 ? fail() : succeed(run)),
    'one-off:held': hang,
    'at:failed': fail,
    'at:retrying': fail,
    'at:running': hang,
    'at:running-with-retries': hang,
    'at:loop': (run, app) => app.get(TaskManager).schedule(run.key, MOVED),
    'at:replaced': hang,
    'at:lost': hang,
    'at:interrupted': hang,
  };
  return (run: TaskRun, app?: TestingModule) => {
    tokens[run.key] = run.fencingToken;
    return (jobs[run.key] ?? succeed)(run, app);
  };
}

/** An instance with these handlers. After `kill`, nothing that it does reaches the store. */
async function boot(instanceId: string, handlers: Partial<typeof HANDLERS>, { clock, memory, job }) {
  let isDead = false;
  const refuse = async () => {
    throw new TaskLockError('STORE_UNAVAILABLE', `${instanceId} is dead.`);
  };
  const connection = new Proxy(memory, {
    get: (target, name) => (isDead && name !== 'close' && target[name] ? refuse : target[name]?.bind(target)),
  });
  const app = await Test.createTestingModule({
    imports: [TaskLockModule.forRoot({ instanceId, history: HISTORY, leaseMs: LEASE_MS })],
    providers: handlerProviders(handlers, (run) => job(run, app)),
  })
    .overrideProvider(TASK_LOCK_STORE)
    .useValue({ storeKind: 'memory', connect: async () => connection })
    .overrideProvider(TASK_LOCK_CLOCK)
    .useValue(clock)
    .compile();
  app.useLogger(false);
  const tasks = (await app.init()).get(TaskManager);
  return {
    tasks,
    locks: app.get(TaskLockService),
    register: (key: string, options = {}) => tasks.register(key, (run) => job(run, app), options),
    close: () => app.close(),
    kill() {
      isDead = true;
      return app.close();
    },
  };
}

/** The memory store has no columns. This stands in for them, so that an instance notices an edit as it does in SQL. */
function allowEdits(memory: any) {
  const differs = ({ row }) => JSON.stringify(row.controls) !== JSON.stringify(row.applied);
  memory.findEdited = async () => [...memory.rows.values()].filter(differs).map(({ row }) => row.key);
  return (key: string, controls: object) => {
    const { row } = memory.rows.get(key);
    row.controls = { ...row.controls, ...controls };
  };
}

async function play(isSql: boolean) {
  const clock = new ManualClock(at('00:00:01'), { patienceMs: 10 });
  const until = (time: string) => clock.advance(+at(time) - clock.now());
  const { memory, writes } = await recordedStore(clock);
  const edit = allowEdits(memory);
  const tokens: Record<string, number> = {};
  const cluster = { clock, memory, job: createJob(clock, isSql, tokens) };

  const { import: importing, ...handlers } = HANDLERS;
  const web = await boot('web-1', handlers, cluster);
  const { tasks, locks } = web;
  const { archive, orphan, ...declared } = { ...TASKS, ...(isSql && SQL_TASKS) };
  // This is how the SQL store reads a row of the Java scheduler's.
  if (isSql) memory.createRow('java-adopted').state.adopted = true;
  for (const [key, options] of Object.entries(declared)) await web.register(key, options);
  const { 'at:due': due, ...stored } = STORED;
  for (const [key, options] of Object.entries(stored)) await tasks.schedule(key, options, { by: 'signup' });

  // One worker dies in a run, and leaves two tasks with no instance. The next is shut down in a run.
  const killed = await boot('worker-1', { import: importing }, cluster);
  await killed.register('archive', archive);
  await killed.register('orphan', orphan);
  await until('00:15');
  await killed.kill();
  const stopped = await boot('worker-2', { import: importing }, cluster);
  await until('00:45');
  await stopped.close();

  await web.register('removed', { everyMs: HOUR_MS });
  await until('02:30');
  await tasks.pause('removed', ANN);
  await tasks.unregister('removed');
  await tasks.remove('removed', ANN);
  await tasks.unschedule('report:unscheduled', ANN);
  for (const key of ['paused', 'report:paused', 'at:paused']) await tasks.pause(key, ANN);
  await tasks.pause('interval');
  await tasks.resume('interval', { by: 'bob' });
  await tasks.reschedule('daily', OVERRIDE);
  await tasks.resetSchedule('daily');
  await tasks.reschedule('overridden', OVERRIDE, ANN);
  await tasks.reschedule('overridden-interval', { everyMs: 7 * HOUR_MS });
  await tasks.reschedule('report:overridden', OVERRIDE);
  if (isSql) {
    edit('edited', { cronOverride: SQL_OVERRIDE });
    edit('edited-badly', { cronOverride: 'every day' });
    edit('paused-in-sql', { paused: true });
  }

  await tasks.trigger('endings', { input: 'times out' });
  await until('03:00');
  await tasks.trigger('endings', { input: 'is cancelled' });
  await until('03:00:30');
  await tasks.cancel('endings', ANN);
  for (const key of ['min-hold', 'shards-failed', 'shards-chosen']) await tasks.trigger(key, BACKFILL);
  await locks.runExclusive('one-off:done', cluster.job);
  await locks.runExclusive('one-off:min-hold', cluster.job, {
    timeoutMs: TEN_YEARS_MS,
    minHoldMs: TEN_YEARS_MS,
  });
  for (const hour of ['09', '10', '11']) {
    await until(`${hour}:00`);
    await tasks.trigger('export', { input: `orders-${hour}` });
  }

  await until('11:55');
  await tasks.pause('retrying-trigger');
  for (const key of ['retrying-trigger', HELD, 'cancelling', 'shards-midway', 'min-hold'])
    await tasks.trigger(key, { ...BACKFILL, ...ANN });
  if (isSql) await tasks.trigger('fenced', BACKFILL);
  await tasks.trigger('export');
  await tasks.schedule('at:replaced', { ...STORED['at:replaced'], ...MOVED });
  const call = locks.runExclusive('one-off:held', cluster.job, { timeoutMs: TEN_YEARS_MS }).catch(() => {});
  await until('11:58:30');
  await tasks.trigger('late-success');
  await until('12:00');

  // The clock stands still from here, so nothing acts on these.
  await tasks.cancel('cancelling', ANN);
  await tasks.trigger('triggered', { input: INPUT, ...ANN });
  await tasks.trigger('shards-chosen', { ...BACKFILL, shards: [1, 3] });
  await tasks.schedule('at:due', due);
  const { rows: heartbeats } = await memory.liveInstances();
  await web.kill();
  await call;
  // Tasks that are due together start in a random order.
  return { writes, heartbeats, tokens: Object.fromEntries(Object.entries(tokens).sort()) };
}

const JAVA_ROWS = `INSERT INTO task_config (name, value, time, yn) VALUES
  ('java-adopted', '0', '2024-12-31 03:00:00', 1),
  ('java-job', '1', '2025-01-01 11:59:00', 1),
  ('java-setting', 'smtp.example.com', NULL, 1);\n`;

const LAPSED_AT = +at('12:00') + LEASE_MS;

/** What happens to the tables once no instance is left to notice it. */
const LAST_EDITS = `UPDATE task_instance SET live_until = ${LAPSED_AT};
UPDATE task_config SET cron_override = '${SQL_OVERRIDE}' WHERE name = 'edited-unnoticed';
UPDATE task_config SET yn = 0 WHERE name = 'paused-unnoticed';
UPDATE task_config SET value = '1', time = '2025-01-01 12:01:00' WHERE name = 'java-adopted';
UPDATE task_config SET lock_state = substr(lock_state, 1, 80) WHERE name = 'damaged-text';
UPDATE task_config SET lock_state = replace(lock_state, '"retries":0', '"retries":"none"') WHERE name = 'damaged-field';\n`;

/** The same for Redis, as a change to each command of its dump. */
function editRedis(line: string): string {
  const [command, name, ...values] = JSON.parse(line);
  if (name.endsWith(':instances')) values[0] = String(LAPSED_AT);
  if (name.endsWith(':rows') && values[0] === 'damaged-text') values[1] = values[1].slice(0, 80);
  if (name.endsWith(':rows') && values[0] === 'damaged-field')
    values[1] = values[1].replace('"retries":0', '"retries":"none"');
  return JSON.stringify([command, name, ...values]);
}

export async function playStory(isSql: boolean) {
  const { writes, heartbeats, tokens } = await play(isSql);
  return async function fill(place: Dumpable, store: TaskStore) {
    // Connecting makes the tables.
    await replay([], store);
    if (isSql) await place.load(JAVA_ROWS);
    await replay([...writes, (connection) => connection.heartbeat(heartbeats, LEASE_MS)], store);
    await place.load(isSql ? LAST_EDITS : (await place.dump()).trim().split('\n').map(editRedis).join('\n'));

    const reader = await Test.createTestingModule({
      imports: [TaskLockModule.forRoot({ ...place.options, history: HISTORY })],
    }).compile();
    reader.useLogger(false);
    try {
      return { tokens, ...(await report(reader.get(TaskManager))) };
    } finally {
      await reader.close();
    }
  };
}
