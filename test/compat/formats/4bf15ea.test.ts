// What 4bf15ea left in its users' stores must open whole, and its work must go on. This uses only the public API, so
// that it holds for any later format.
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { TaskLockService, type TaskManager, type TaskRun } from 'nestjs-task-lock';
import { describeOn } from '../../support/servers.js';
import { waitFor } from '../../support/wait.js';
import type { Dumpable } from './dumpable.js';
import { closeAll, connect, openDump, readDumpFile, STORES } from './places.js';
import { expectedFile, report } from './stories/4bf15ea-report.js';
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
  SQL_TASKS,
  STORED,
  TASKS,
} from './stories/4bf15ea-tasks.js';
import { handlerProviders } from './stories/handlers.js';

const JAVA_ROWS = `SELECT name, value, time, yn FROM task_config WHERE name IN ('java-job', 'java-setting') ORDER BY name`;

const keysOf = (tasks: { key: string }[]) => tasks.map(({ key }) => key);

const timeOf = ({ scheduledAt }: { scheduledAt?: Date }, timeZone = 'UTC') =>
  scheduledAt.toLocaleString('en-GB', { timeZone, weekday: 'short', hour: '2-digit', minute: '2-digit' });

describeOn(STORES, (name) => {
  const isSql = name !== 'redis';
  const itOnSql = isSql ? it : () => {};
  const expected = JSON.parse(readDumpFile('4bf15ea', expectedFile(isSql)));
  // The retry of a trigger now waits during a pause, so this task has no next run.
  delete expected.keys['retrying-trigger'].task.nextRunAt;
  delete expected.list.find(({ key }) => key === 'retrying-trigger').nextRunAt;

  describe('an app that only looks at the dump of 4bf15ea', () => {
    let tasks: TaskManager;
    beforeAll(async () => {
      ({ tasks } = await connect(await openDump(name, '4bf15ea'), { history: HISTORY }));
    });
    afterAll(closeAll);

    it('shows every task, record, shard, log and change as 4bf15ea did', async () => {
      const { list, keys } = await report(tasks);
      expect(keysOf(list)).toEqual(keysOf(expected.list));
      expect(list).toMatchObject(expected.list);
      for (const key of Object.keys(expected.keys))
        expect({ [key]: keys[key] }).toMatchObject({ [key]: expected.keys[key] });
    });

    it('finds each record by its id', async () => {
      for (const { history, shards } of Object.values<any>(expected.keys)) {
        for (const record of [...history, ...shards])
          expect(JSON.parse(JSON.stringify(await tasks.getRun(record.id)))).toMatchObject(record);
      }
    });

    it('finds the tasks by kind, handler and state', async () => {
      const keysWhere = (test: (task: any) => boolean) => keysOf(expected.list.filter(test));
      const find = async (filter: object) => keysOf(await tasks.list(filter));
      for (const kind of ['stored', 'lock'])
        expect(await find({ kind })).toEqual(keysWhere((task) => task.kind === kind));
      for (const handler of Object.keys(HANDLERS))
        expect(await find({ handler })).toEqual(keysWhere((task) => task.handler === handler));
      expect(await find({ state: 'paused' })).toEqual(keysWhere((task) => task.paused));
      expect(await find({ state: 'running' })).toEqual(['shards-midway']);
      expect(await find({ state: 'pending' })).toEqual(
        expect.arrayContaining(keysWhere((task) => task.pending)),
      );
      expect(await find({ state: 'failed' })).toEqual(expect.arrayContaining(['at:failed', 'shards-failed']));
    });

    it("counts each handler's tasks, and takes no lapsed heartbeat for an instance", async () => {
      expect((await tasks.instances()).map(({ instanceId }) => instanceId)).not.toContain('web-1');
      expect(await tasks.handlers()).toMatchObject([
        { name: 'import', instances: 0, tasks: 2, paused: 0 },
        { name: 'remind', instances: 0, tasks: 10, paused: 1 },
        { name: 'report', instances: 0, tasks: 5, paused: 1 },
      ]);
    });
  });

  // One app serves all of these, and no test steers a key that another looks at.
  describe('an app that starts on the dump of 4bf15ea', () => {
    const runs: TaskRun[] = [];
    let place: Dumpable;
    let tasks: TaskManager;
    let locks: TaskLockService;
    let javaRows: object[];

    const readJavaRows = () => place.query(JAVA_ROWS);
    const runsOf = (key: string) => runs.filter((run) => run.key === key);
    const oldRecord = (key: string) => expected.keys[key].history[0];
    const waitForStatus = (id: string, status: string) =>
      waitFor(async () => (await tasks.getRun(id))?.status === status, `run ${id} to be ${status}`);

    /** The key's first `count` runs here, once each is recorded as a success. */
    async function successes(key: string, count = 1) {
      await waitFor(() => runsOf(key).length >= count, `${count} runs of ${key}`);
      const first = runsOf(key).slice(0, count);
      for (const { id } of first) await waitForStatus(id, 'succeeded');
      return first;
    }
    const success = async (key: string) => (await successes(key))[0];

    /** Shows that a key has no work of its own. What was due would start before a new trigger, or still be waiting after it. */
    async function expectOnlyTriggerRuns(key: string, earlierRuns = 0) {
      const { id, status } = await tasks.triggerAndWait(key, { input: 'probe' });
      expect(status).toBe('succeeded');
      const { pending, running, nextRunAt } = await tasks.get(key);
      expect([pending, running, nextRunAt <= new Date()]).toEqual([undefined, undefined, false]);
      expect(runsOf(key).slice(earlierRuns)).toMatchObject([{ id }]);
    }

    beforeAll(async () => {
      place = await openDump(name, '4bf15ea');
      if (isSql) javaRows = await readJavaRows();
      async function job(run: TaskRun) {
        if (isSql && ['fenced', 'shards-midway'].includes(run.key)) await run.transaction(async () => {});
        runs.push(run);
      }
      const started = await connect(place, { history: HISTORY }, handlerProviders(HANDLERS, job));
      ({ tasks } = started);
      locks = started.app.get(TaskLockService);
      for (const [key, options] of Object.entries({ ...TASKS, ...(isSql && SQL_TASKS) }))
        await tasks.register(key, job, options);
      await started.app.init();
    });
    afterAll(closeAll);

    it('goes on with each schedule, in its own time zone', async () => {
      const daily = await success('daily');
      expect(timeOf(daily, TASKS.daily.timeZone)).toMatch(/09:00$/);
      expect(daily.lastSuccessAt).toEqual(at('01:00'));
      expect(timeOf(await success('spelled'))).toMatch(/^Wed.*06:00$/);
      expect(+(await success('interval')).scheduledAt % TASKS.interval.everyMs).toBe(0);
      await success('orphan');
    });

    it('keeps overrides in force, and can take one back by its version', async () => {
      for (const key of ['overridden', 'report:overridden'])
        expect(timeOf(await success(key), OVERRIDE.timeZone)).toMatch(/^Wed.*04:30$/);
      expect(+(await success('overridden-interval')).scheduledAt % (7 * HOUR_MS)).toBe(0);

      const { version, declaredSchedule } = expected.keys['report:overridden'].task;
      await tasks.resetSchedule('report:overridden', { ifVersion: version });
      expect((await tasks.get('report:overridden')).schedule).toEqual(declaredSchedule);
    });

    it('works off a backlog in order, and does not repeat the tick that was lost', async () => {
      const ticks = (await successes('backlog', 3)).map(({ scheduledAt }) => scheduledAt);
      expect(ticks).toEqual([at('09:00'), at('10:00'), at('11:00')]);
      await waitForStatus(oldRecord('backlog').id, 'lost');
    });

    it.each(['paused', 'report:paused', 'at:paused'])('keeps %s paused until it is resumed', async (key) => {
      await expectOnlyTriggerRuns(key);
      expect(await tasks.get(key)).toMatchObject({ paused: true, pausedBy: ANN.by, pauseReason: ANN.reason });
      await tasks.resume(key);
      expect((await tasks.get(key)).paused).toBe(false);
      if (key === 'at:paused') expect((await successes(key, 2))[1].scheduledAt).toEqual(STORED[key].at);
    });

    it('runs a waiting trigger under its id, with its input', async () => {
      const [{ id }] = expected.keys.triggered.task.pending;
      expect(await success('triggered')).toMatchObject({ id, input: INPUT });
    });

    it.each([
      ['retrying-tick', { scheduledAt: at('11:00') }],
      ['retrying-trigger', BACKFILL],
      ['at:retrying', { scheduledAt: STORED['at:retrying'].at, input: STORED['at:retrying'].input }],
    ])('runs the waiting retry of %s', async (key, work) => {
      if (expected.keys[key].task.paused) await tasks.resume(key);
      const retry = await success(key);
      expect(retry).toMatchObject({ attempt: 2, ...work });
      expect((await tasks.getRun(retry.id)).retryOf).toBe(oldRecord(key).id);
    });

    it.each([HELD, ...(isSql ? ['fenced'] : [])])('takes %s over from its dead holder', async (key) => {
      const retry = await success(key);
      expect(retry).toMatchObject({ attempt: 2, ...BACKFILL });
      expect(retry.fencingToken).toBeGreaterThan(expected.tokens[key]);
      const { id, progress } = oldRecord(key);
      expect(await tasks.getRun(id)).toMatchObject({ status: 'lost', progress });
      expect((await tasks.getRunLog(id)).lines).toHaveLength(1);
    });

    it.each([
      ['late-success', 'lost'],
      ['cancelling', 'cancelled'],
    ])("does not retry the dead holder's run of %s", async (key, status) => {
      await waitForStatus(oldRecord(key).id, status);
      await expectOnlyTriggerRuns(key);
    });

    it('keeps a key for the rest of its minHoldMs', async () => {
      expect(await locks.runExclusive('one-off:min-hold', () => {})).toEqual({ ran: false, reason: 'held' });
      expect(await locks.runExclusive('min-hold', () => {})).toEqual({ ran: false, reason: 'held' });
      expect(await tasks.get('min-hold')).toMatchObject({
        pending: [{ id: expected.keys['min-hold'].task.pending[0].id }],
        nextRunAt: new Date(expected.keys['min-hold'].task.nextRunAt),
      });
    });

    it.each(['one-off:done', 'one-off:held'])(
      'gives %s to the next caller, with a higher token',
      async (key) => {
        const result: any = await locks.runExclusive(key, (run) => run.fencingToken, { waitMs: 10_000 });
        expect(result.value).toBeGreaterThan(expected.tokens[key]);
      },
    );

    it('runs stored tasks with their inputs', async () => {
      for (const key of ['report:cron', 'report:interval', 'at:due', 'at:running-with-retries'])
        expect((await success(key)).input).toEqual(STORED[key].input);
      expect(timeOf(await success('report:cron'), 'Asia/Tokyo')).toMatch(/17:00$/);
      expect((await success('at:due')).scheduledAt).toEqual(STORED['at:due'].at);
      await waitForStatus(oldRecord('at:running').id, 'lost');
    });

    it.each(['at:loop', 'at:replaced'])('runs %s once, at the time that it was moved to', async (key) => {
      expect(await success(key)).toMatchObject({ scheduledAt: at('13:00'), input: 'moved', attempt: 1 });
      await expectOnlyTriggerRuns(key, 1);
    });

    it('knows a stored definition again, and a one-time task that has succeeded', async () => {
      for (const key of ['report:cron', 'report:disabled', 'at:future'])
        expect([key, await tasks.schedule(key, STORED[key])]).toEqual([key, 'unchanged']);
      expect(await tasks.schedule('at:succeeded', STORED['at:succeeded'])).toBe('finished');
    });

    it.each(['at:future', 'at:succeeded', 'at:failed', 'report:disabled'])(
      'does not start %s by itself',
      (key) => expectOnlyTriggerRuns(key),
    );

    it('does not bring back what was unscheduled or removed', async () => {
      for (const key of ['report:unscheduled', 'removed']) {
        await expect(tasks.trigger(key)).rejects.toMatchObject({ code: 'UNKNOWN_TASK' });
        expect(runsOf(key)).toEqual([]);
      }
    });

    // The successes wait in the row of the first, behind a run that was lost, and for the second in the upstream's feed.
    it('gives each follower every success that waited, once, and then the next', async () => {
      const waited = expected.keys.export.history.filter(({ status }) => status === 'succeeded').reverse();
      const causes = waited.map(({ id, result }) => ({ causedBy: id, input: result }));
      expect(causes).toHaveLength(3);
      const byTick = (a: TaskRun, b: TaskRun) => +a.scheduledAt - +b.scheduledAt;
      for (const key of ['transform', 'archive'])
        expect((await successes(key, 3)).sort(byTick)).toMatchObject(causes);

      const { id } = await tasks.triggerAndWait('export');
      for (const key of ['transform', 'archive']) expect((await successes(key, 4))[3].causedBy).toBe(id);
    });

    it('finishes a sharded run, and repeats no shard that had succeeded', async () => {
      const { id } = oldRecord('shards-midway');
      await waitForStatus(id, 'succeeded');
      const attempts = (await tasks.getShards(id)).map(({ shard, status }) => `${shard.index} ${status}`);
      expect(attempts.join(', ')).toBe(
        '0 succeeded, 1 failed, 1 succeeded, 2 lost, 2 succeeded, 3 lost, 3 succeeded, 4 succeeded',
      );
      expect(runsOf('shards-midway')).toMatchObject(Array(4).fill(BACKFILL));
    });

    it('runs only the chosen shards of a waiting trigger', async () => {
      await waitForStatus(expected.keys['shards-chosen'].task.pending[0].id, 'succeeded');
      expect(runsOf('shards-chosen')).toMatchObject(
        [1, 3].map((index) => ({ ...BACKFILL, shard: { index, count: 4 } })),
      );
    });

    it('can run the failed shard of a sharded run again', async () => {
      const record = await tasks.triggerAndWait('shards-failed', { ...BACKFILL, shards: [1] });
      expect(record.status).toBe('succeeded');
      expect(runsOf('shards-failed')).toMatchObject([{ shard: { index: 1, count: 3 } }]);
    });

    it.each(['damaged-text', 'damaged-field'])('leaves %s damaged until it is repaired', async (key) => {
      await expect(tasks.trigger(key)).rejects.toThrow('is damaged');
      expect((await tasks.get(key)).problems).toMatchObject([{ code: 'DAMAGED_ROW' }]);
      expect(await tasks.repair(key)).toBe(true);
      expect((await tasks.get(key))?.problems).toBeUndefined();
      expect((await tasks.history(key)).at(-1).id).toBe(oldRecord(key).id);
    });

    itOnSql('obeys edits in SQL, whether or not 4bf15ea had noticed them', async () => {
      expect(timeOf(await success('edited'))).toMatch(/07:15$/);
      expect(timeOf(await success('edited-badly'))).toMatch(/03:00$/);
      expect((await tasks.get('edited-badly')).problems).toMatchObject([{ code: 'BAD_OVERRIDE' }]);
      for (const key of ['paused-in-sql', 'paused-unnoticed']) await expectOnlyTriggerRuns(key);

      const actionsOf = async (key: string) => (await tasks.changes(key)).map(({ action }) => action);
      await waitFor(async () => (await actionsOf('edited-unnoticed')).length > 0, 'the edit to be noticed');
      for (const key of ['edited', 'edited-unnoticed']) {
        expect(await actionsOf(key)).toEqual(['reschedule']);
        expect(timeOf({ scheduledAt: (await tasks.get(key)).nextRunAt })).toMatch(/07:15$/);
      }
    });

    itOnSql(
      "leaves the Java scheduler's rows as they are, and never deletes one that it adopted",
      async () => {
        await success('java-adopted');
        await tasks.unregister('java-adopted');
        await tasks.remove('java-adopted');
        expect(await place.query(`SELECT value FROM task_config WHERE name = 'java-adopted'`)).toEqual([
          { value: '0' },
        ]);
        expect(javaRows).toHaveLength(2);
        expect(await readJavaRows()).toEqual(javaRows);
      },
    );
  });
});
