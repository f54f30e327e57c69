// What is in the dumps of d00a857: two days in the life of one instance, which then dies in the middle of some runs. Only
// that commit's code plays this.
import { once } from 'node:events';
import { Test } from '@nestjs/testing';
import {
  TaskLockModule,
  TaskManager,
  type TaskOptions,
  type TaskRun,
  type TaskStore,
  WorkerPool,
} from 'nestjs-task-lock';
import { ManualClock, TASK_LOCK_CLOCK, TASK_LOCK_STORE } from 'nestjs-task-lock/testing';
import type { Dumpable } from '../dumpable.js';
import { recordedStore, replay } from './recorded-store.js';

/** In the past, so that every lease has expired and every retry is due by the time that a dump is loaded. */
export const START = new Date('2024-12-31T12:00:00Z');
const HOUR_MS = 3_600_000;

export const INPUT = { month: '2024-12', note: `it's "quoted" \\ 账单 🧾` };

/** The first run outlives its timeout and then succeeds, while the run after it holds the key. */
const LATE = { timeoutMs: 60_000, retries: 3, retryDelayMs: 0 };
export const LATE_TICK = new Date('2025-01-02T12:00:00Z');
export const BACKFILL = { input: INPUT, scheduledAt: new Date('2024-11-30T00:00:00Z') };

export const TASKS = {
  scheduled: { cron: '0 0 5 * * ?', timeZone: 'Asia/Shanghai', catchUp: 'latest', description: 'Daily mail' },
  overridden: { cron: '0 0 3 * * *', timeZone: 'Europe/Berlin', catchUp: 'latest' },
  paused: { everyMs: 8 * HOUR_MS, catchUp: 'latest', maxSuccessAgeMs: 9 * HOUR_MS },
  retrying: { cron: '@yearly', timeZone: 'UTC', catchUp: 'all', retries: 2, retryDelayMs: 100 * HOUR_MS },
  triggered: {},
  'retrying-trigger': { retries: 1, retryDelayMs: HOUR_MS },
  'late-tick': { ...LATE, cron: '0 0 12 2,3 1 *', timeZone: 'UTC', catchUp: 'all' },
  'late-trigger': LATE,
  'late-other-trigger': LATE,
  '账单 {held}': { retries: 1, retryDelayMs: 0 },
} satisfies Record<string, TaskOptions>;

export const HELD = '账单 {held}';
export const OVERRIDE = { cron: '0 30 4 * * *', timeZone: 'America/New_York' };

async function retryingJob(): Promise<void> {
  const error = new RangeError(`The bank said: ${INPUT.note}`);
  throw Object.assign(error, { stack: `${error.name}: ${error.message}\n    at charge (billing.js:10:5)` });
}

function lateJob(clock: ManualClock) {
  let runs = 0;
  return (run: TaskRun) => (++runs === 1 ? clock.sleep(LATE.timeoutMs + 1000) : once(run.signal, 'abort'));
}

/** What an operator sees of the tasks, as JSON, leaving out what depends on the time of asking. */
export async function describeTasks(tasks: TaskManager) {
  const described = {};
  for (const {
    key,
    description,
    schedule,
    declaredSchedule,
    overridden,
    paused,
    lastSuccessAt,
  } of await tasks.list()) {
    const history = await tasks.history(key);
    described[key] = { description, schedule, declaredSchedule, overridden, paused, lastSuccessAt, history };
  }
  return JSON.parse(JSON.stringify(described));
}

export const expectedFile = () => 'expected.json';

export async function playStory() {
  const clock = new ManualClock(START, { patienceMs: 10 });
  const { store, writes } = await recordedStore(clock);
  const app = await Test.createTestingModule({ imports: [TaskLockModule.forRoot({ instanceId: 'web-1' })] })
    .overrideProvider(TASK_LOCK_STORE)
    .useValue(store)
    .overrideProvider(TASK_LOCK_CLOCK)
    .useValue(clock)
    .compile();
  app.useLogger(false);
  const tasks = (await app.init()).get(TaskManager);

  let fencingToken = 0;
  const jobs = {
    scheduled: () => app.get(WorkerPool).forEach([1, 2, 3], () => {}),
    retrying: retryingJob,
    'retrying-trigger': retryingJob,
    'late-tick': lateJob(clock),
    'late-trigger': lateJob(clock),
    'late-other-trigger': lateJob(clock),
    async [HELD](run: TaskRun) {
      fencingToken = run.fencingToken;
      await run.transaction(async () => {});
      await once(run.signal, 'abort');
    },
  };
  for (const [key, options] of Object.entries(TASKS))
    await tasks.register(key, jobs[key] ?? (() => {}), options);
  await tasks.reschedule('overridden', OVERRIDE);
  await clock.advance(14 * HOUR_MS);
  await tasks.pause('paused');
  await clock.advance(34 * HOUR_MS);
  await tasks.pause('retrying-trigger');
  await tasks.trigger('retrying-trigger', BACKFILL);
  await tasks.trigger('late-trigger');
  await tasks.trigger('late-other-trigger', { input: 'first' });
  await clock.advance(2000);
  await tasks.trigger('late-other-trigger', { input: 'second' });
  await clock.advance(LATE.timeoutMs + 2000);
  await tasks.trigger(HELD);
  await clock.advance(2000);
  const trigger = await tasks.trigger('triggered', { input: INPUT });

  const untilDeath = [...writes, (connection) => connection.heartbeat('an-instance-that-died', 1)];
  const expected = { triggerId: trigger.id, fencingToken, tasks: await describeTasks(tasks) };
  await app.close();
  return async function fill(_place: Dumpable, realStore: TaskStore) {
    await replay(untilDeath, realStore);
    return expected;
  };
}
