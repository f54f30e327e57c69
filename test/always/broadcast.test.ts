import { currentRun, TaskHandler, TaskManager, type TaskRun } from 'nestjs-task-lock';
import { Engine } from '../../lib/engine/engine.js';
import { outcomeOf } from '../engine/rig.js';
import { boot, clock, jobs, logs, MINUTE, refusal, store } from '../nest/app.js';

let runs: { name: string; input: unknown; key: string }[];
let alerts: unknown[];

beforeEach(() => void ([runs, alerts] = [[], []]));

function start(name: string, job: (run: TaskRun) => unknown = () => {}, handler = {}, options = {}) {
  const provider = jobs([TaskHandler('refresh', handler)], () => {
    const run = currentRun();
    runs.push({ name, input: run.input, key: run.key });
    run.setResult(name);
    return job(run);
  });
  const onFailure = (record) => void alerts.push(record);
  return boot({ providers: [provider], options: { instanceId: name, onFailure, ...options } });
}

async function within<T>(ms: number, promise: Promise<T>): Promise<T> {
  let answer: any = 'no answer';
  void outcomeOf(promise).then((outcome) => (answer = outcome));
  await clock.advance(ms);
  return answer;
}

/** It is listed as live, and never takes anything. */
async function startDeaf(name: string) {
  const { app } = await start(name);
  app.get(Engine)['scheduler'].stopClaiming();
  return app;
}

describe('broadcast', () => {
  test.each([{}, { history: false }])(
    'runs once on each instance that has the handler, under %j',
    async (options) => {
      await start('b', () => Promise.reject(new Error('No cache.')), { retries: 3 }, options);
      await start('a', undefined, {}, options);
      await start('off', undefined, { enabled: false }, options);
      const { manager } = await boot({ options });

      const common = { origin: 'broadcast', handler: 'refresh', attempt: 1 };
      expect(await within(2000, manager.broadcast('refresh', { id: 1 }))).toMatchObject([
        { ...common, instanceId: 'a', status: 'succeeded', result: 'a' },
        { ...common, instanceId: 'b', status: 'failed', error: { message: 'No cache.' } },
      ]);
      await clock.advance(10 * MINUTE);
      expect(runs.map(({ name, input }) => [name, input]).sort()).toEqual([
        ['a', { id: 1 }],
        ['b', { id: 1 }],
      ]);
      expect(alerts).toEqual([]);
    },
  );

  test('shows in no list, count or problem, and leaves only records that expire', async () => {
    const options = { history: { keepDays: 0.01 } };
    const { app } = await start('a', () => clock.sleep(5000), {}, options);
    const { manager } = await boot({ options });
    const records = manager.broadcast('refresh');
    await clock.advance(2000);
    const [{ key }] = runs;
    expect(key.length).toBeLessThanOrEqual(50);
    expect([await manager.list(), await manager.list({ state: 'running' }), await manager.get(key)]).toEqual([
      [],
      [],
      undefined,
    ]);
    expect(await manager.handlers()).toMatchObject([{ tasks: 0, running: 0 }]);

    const [record] = await within(5000, records);
    expect(await manager.getRun(record.id)).toEqual(record);
    await app.close();
    await clock.advance(6 * MINUTE);
    expect([store.sizeOf(key), await manager.health(), logs]).toEqual([0, { ok: true, problems: [] }, []]);
    await clock.advance(20 * MINUTE);
    expect([store.entries('run'), store.entries('change')]).toEqual([[], []]);
  });

  test('gives lost for an instance that never takes it, and runs that part nowhere else', async () => {
    const { manager } = await start('a');
    await startDeaf('b');
    expect(await within(33_000, manager.broadcast('refresh'))).toMatchObject([
      { instanceId: 'a', status: 'succeeded' },
      { instanceId: 'b', status: 'lost', error: { message: expect.stringContaining('never took') } },
    ]);
    expect([runs.length, alerts, (await manager.health()).ok]).toEqual([1, [], true]);
  });

  test('does not wait a lease for an instance that has shut down', async () => {
    const { manager } = await boot();
    const leaving = await startDeaf('b');
    const records = manager.broadcast('refresh');
    await clock.advance(0);
    await leaving.close();
    expect(await within(2000, records)).toMatchObject([{ instanceId: 'b', status: 'lost' }]);
  });

  test.each(['aborts', 'shuts down'])(
    'still runs everywhere, and is cleared away, if its caller %s',
    async (how) => {
      const { manager: other } = await start('a', () => clock.sleep(5000));
      await startDeaf('b');
      const [{ app, manager }, controller] = [await boot(), new AbortController()];
      const outcome = outcomeOf(manager.broadcast('refresh', 1, { signal: controller.signal }));
      await clock.advance(0);
      if (how === 'aborts') controller.abort(new Error('Enough.'));
      else await app.close();
      expect((await outcome).error).toMatchObject(
        how === 'aborts' ? { message: 'Enough.' } : refusal('SHUTTING_DOWN'),
      );

      await clock.advance(6 * MINUTE);
      const records = store.entries('run');
      expect(records.map(({ status }) => status).sort()).toEqual(['lost', 'succeeded']);
      expect([records.map(({ key }) => store.sizeOf(key)), (await other.health()).ok]).toEqual([
        [0, 0],
        true,
      ]);
    },
  );

  test('shares maxPerInstance with stored tasks, and goes ahead of their backlog', async () => {
    let [active, most] = [0, 0];
    const job = async () => {
      most = Math.max(most, ++active);
      await clock.sleep(MINUTE);
      active--;
    };
    const { manager } = await start('a', job, { maxPerInstance: 1 });
    for (const input of ['x', 'y'])
      await manager.schedule(input, { handler: 'refresh', at: new Date(clock.now()), input });
    await clock.advance(1000);
    const all = Promise.all([manager.broadcast('refresh', 1), manager.broadcast('refresh', 2)]);
    expect(await within(5 * MINUTE, all)).toMatchObject([
      [{ status: 'succeeded' }],
      [{ status: 'succeeded' }],
    ]);
    expect([most, runs.map(({ input }) => input)]).toEqual([1, ['x', 1, 2, 'y']]);
  });

  test('neither waits for the limits of the cluster nor uses them up', async () => {
    const job = () => clock.sleep(MINUTE);
    const { manager } = await start('a', job, { concurrency: 1 });
    await start('b', job, { concurrency: 1 });
    const records = manager.broadcast('refresh', 'all');
    await clock.advance(2000);
    await manager.enqueue('refresh', 'stored');
    await clock.advance(2000);
    expect(runs.map(({ input }) => input)).toEqual(['all', 'all', 'stored']);
    expect(await within(MINUTE, records)).toHaveLength(2);
  });

  test("ends at the handler's timeoutMs, also for a job that ignores it", async () => {
    const { manager } = await start('a', ({ input }) => input && clock.sleep(MINUTE), {
      timeoutMs: 5000,
      maxPerInstance: 1,
    });
    expect(await within(7000, manager.broadcast('refresh', 'hangs'))).toMatchObject([
      { status: 'timed-out' },
    ]);
    expect(await within(0, manager.broadcast('refresh'))).toMatchObject([{ status: 'succeeded' }]);
    await clock.advance(MINUTE);
  });

  test('can be awaited by a job that has the last of maxConcurrentRuns', async () => {
    const { manager } = await start('a', undefined, {}, { maxConcurrentRuns: 1 });
    await manager.register('sender', async (run) =>
      run.setResult((await manager.broadcast('refresh')).length),
    );
    expect(await within(1000, manager.triggerAndWait('sender'))).toMatchObject({
      status: 'succeeded',
      result: 1,
    });
  });

  test('can be awaited in a start-up hook', async () => {
    let records;
    const warmUp = {
      provide: 'warm-up',
      inject: [TaskManager],
      useFactory: (tasks: TaskManager) => ({
        onApplicationBootstrap: async () => (records = await tasks.broadcast('refresh')),
      }),
    };
    await boot({ providers: [jobs([TaskHandler('refresh')]), warmUp] });
    expect(records).toMatchObject([{ status: 'succeeded' }]);
  });

  test('rejects after an outage, for as long as live instances may be missing from the list', async () => {
    const { manager } = await start('a');
    store.down = true;
    await clock.advance(MINUTE);
    store.down = false;
    await expect(manager.broadcast('refresh')).rejects.toMatchObject(
      refusal('STORE_UNAVAILABLE', 'not sent', 'heartbeat'),
    );
    await clock.advance(41_000);
    expect(await manager.broadcast('refresh')).toMatchObject([{ status: 'succeeded' }]);
  });

  test.each([
    [['refesh'], 'NO_INSTANCE', '"refesh"'],
    [[''], 'INVALID_OPTION', "handler's name"],
    [['refresh', { ids: new Set([1]) }], 'INVALID_OPTION', 'ids'],
    [['refresh', 'x'.repeat(70_000)], 'INPUT_TOO_LARGE', '64'],
    [['refresh', 1, { signal: 5000 }], 'INVALID_OPTION', 'AbortSignal'],
    [['refresh', 1, { timeoutMs: 5000 }], 'INVALID_OPTION', 'timeoutMs'],
  ])('refuses bad input %#, and writes nothing', async (args, code, words) => {
    const { manager } = await start('a');
    const { written } = store;
    await expect(manager.broadcast(...(args as [string]))).rejects.toMatchObject(refusal(code, words));
    expect(store.written).toBe(written);
  });
});
