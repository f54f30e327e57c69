import { trigger } from '../../lib/core/machine/work/trigger-and-retry.js';
import { Row } from '../core/row.js';
import { boot, clock, HOUR, MINUTE, refusal, START } from '../nest/app.js';

const DAY = 24 * HOUR;
const ann = { by: 'ann@example.com', reason: 'Month-end close' };
const fail = () => Promise.reject(new Error('Out of paper'));

async function withJob(work: (run: any) => unknown = () => {}, options: object = {}, moduleOptions = {}) {
  const { manager } = await boot({ options: { instanceId: 'web-1', ...moduleOptions } });
  await manager.register('job', work, options);
  return manager;
}

describe('changes', () => {
  test('say who gave each command and why, newest first, and outlive remove for a year', async () => {
    const manager = await withJob(undefined, { everyMs: DAY });
    await manager.pause('job', ann);
    await manager.resume('job');
    await manager.reschedule('job', { cron: '0 5 * * *', timeZone: 'Asia/Tokyo' }, ann);
    await manager.resetSchedule('job', ann);
    const { id } = await manager.trigger('job', { input: 'secret', ...ann });
    await manager.cancel('job', ann);
    await manager.remove('job', ann);
    await manager.schedule('job', { handler: 'report', input: 'secret' }, ann);
    await manager.unschedule('job', { by: 42 as never, reason: ' ' });
    await clock.advance(364 * DAY);

    const changes = (await manager.changes('job')).reverse();
    const tokyo = { cron: '0 5 * * *', timeZone: 'Asia/Tokyo' };
    const common = { id: expect.any(String), at: new Date(START), instanceId: 'web-1' };
    expect(changes).toEqual(
      [
        { action: 'pause', ...ann, details: {} },
        { action: 'resume', details: {} },
        { action: 'reschedule', ...ann, details: { from: { everyMs: DAY }, to: tokyo } },
        { action: 'resetSchedule', ...ann, details: { from: tokyo, to: { everyMs: DAY } } },
        { action: 'trigger', ...ann, details: { runId: id } },
        { action: 'cancel', ...ann, details: { runId: id } },
        { action: 'remove', ...ann, details: {} },
        { action: 'schedule', ...ann, details: { result: 'created', handler: 'report' } },
        { action: 'unschedule', by: '42', details: { handler: 'report' } },
      ].map((change) => ({ ...common, ...change })),
    );
    expect(await manager.changes('job', { limit: 2, before: changes[3].id })).toEqual([
      changes[2],
      changes[1],
    ]);
    expect(await manager.getRun(changes[0].id)).toBeUndefined();
    await clock.advance(16 * DAY);
    expect(await manager.changes('job')).toEqual([]);
  });

  test('are none for a command that is refused or does nothing, and none with history off', async () => {
    const manager = await withJob();
    await manager.cancel('job', ann);
    await expect(manager.reschedule('job', { cron: 'soon' }, ann)).rejects.toThrow('soon');
    await (await withJob(undefined, {}, { history: false })).pause('job', ann);
    expect([await manager.changes('job'), (await manager.get('job')).pausedBy]).toEqual([[], ann.by]);
  });

  test('count toward no limit, and are in no history', async () => {
    const manager = await withJob(undefined, { everyMs: MINUTE }, { history: { maxPerTask: 2 } });
    for (let count = 0; count < 3; count++) await manager.resume('job');
    await clock.advance(10 * MINUTE);
    expect([(await manager.changes('job')).length, (await manager.history('job')).length]).toEqual([3, 2]);
  });

  test('a paused task says by whom and why, until it is resumed', async () => {
    const manager = await withJob(undefined, { everyMs: MINUTE });
    await manager.pause('job', ann);
    await manager.trigger('job', { by: 'bob' });
    await clock.advance(HOUR);
    expect(await manager.list()).toMatchObject([{ pausedBy: ann.by, pauseReason: ann.reason }]);
    await manager.resume('job');
    await manager.pause('job');
    expect(await manager.get('job')).not.toHaveProperty('pausedBy');
  });

  test.each([
    [{ by: 'x'.repeat(201) }, 'at most 200'],
    [{ reason: 'x'.repeat(1001) }, 'at most 1000'],
    [{ by: { email: 'ann' } }, 'by is'],
    [{ why: 'x' }, 'Unknown option "why"'],
    ['ann', 'an object'],
  ])('a bad author is refused, and the command not given: %#', async (options, cause) => {
    const manager = await withJob();
    await expect(manager.pause('job', options as never)).rejects.toMatchObject(
      refusal('INVALID_OPTION', cause),
    );
    expect((await manager.get('job')).paused).toBe(false);
  });
});

describe('cancel by id', () => {
  /** A retry waits, a run is under way, and a trigger is queued behind it. */
  async function busy() {
    const manager = await withJob(
      ({ input, attempt }) => (input === 'fails' && attempt === 1 ? fail() : clock.sleep(MINUTE)),
      { retries: 1, retryDelayMs: HOUR },
    );
    const ids = [];
    for (const input of ['fails', 'runs', 'waits']) {
      ids.push((await manager.trigger('job', { input })).id);
      await clock.advance(0);
    }
    return { manager, ids, task: await manager.get('job') };
  }

  test('pending lists the trigger and the retries', async () => {
    const { task, ids } = await busy();
    expect(task.pending).toEqual([
      { id: ids[2], origin: 'trigger', attempt: 1, dueAt: new Date(START) },
      {
        id: expect.any(String),
        origin: 'trigger',
        attempt: 2,
        dueAt: new Date(START + HOUR),
        retryOf: ids[0],
      },
    ]);
  });

  test.each([0, 1])('withdraws pending run %i alone', async (index) => {
    const { manager, task } = await busy();
    expect(await manager.cancel('job', { runId: task.pending[index].id })).toBe(true);
    expect(await manager.get('job')).toMatchObject({
      running: task.running,
      pending: [task.pending[1 - index]],
    });
    expect((await manager.get('job')).running.cancelRequested).toBeUndefined();
  });

  test('stops the running one alone, which shows as requested while the job ignores it', async () => {
    const { manager, task, ids } = await busy();
    await manager.cancel('job', { runId: ids[1] });
    expect(await manager.getRun(ids[1])).toMatchObject({ status: 'running', cancelRequested: true });
    expect((await manager.get('job')).pending).toEqual(task.pending);
    await clock.advance(MINUTE);
    expect(await manager.getRun(ids[1])).toMatchObject({ status: 'succeeded', cancelRequested: true });
  });

  test('never hits the next run, and still finds a retry that has started', async () => {
    const { manager, task, ids } = await busy();
    await clock.advance(HOUR);
    expect(await manager.cancel('job', { runId: ids[1] })).toBe(false);
    await expect(manager.cancel('job', { runId: undefined })).rejects.toMatchObject(
      refusal('INVALID_OPTION', 'runId'),
    );
    expect((await manager.get('job')).running.cancelRequested).toBeUndefined();
    expect(await manager.cancel('job', { runId: task.pending[1].id })).toBe(true);
  });

  test('stops one shard, and no other', async () => {
    const work = ({ signal }) =>
      Promise.race([
        clock.sleep(MINUTE),
        new Promise((resolve) => signal.addEventListener('abort', resolve)),
      ]);
    const manager = await withJob(work, { shards: 3, maxPerInstance: 2, retries: 1 });
    const { id } = await manager.trigger('job');
    await clock.advance(0);
    await manager.cancel('job', { runId: (await manager.getShards(id))[1].id });
    await clock.advance(5 * MINUTE);
    expect((await manager.getRun(id)).shards).toEqual({ succeeded: 2, cancelled: 1 });
  });
});

test.each([true, false])(
  'a record has its input only under history.inputs (%s), and lists never do',
  async (inputs) => {
    const manager = await withJob(
      () => clock.sleep(MINUTE).then(() => 'returned'),
      {},
      { history: { inputs } },
    );
    const { id } = await manager.trigger('job', { input: { card: 4242 } });
    const seen = [];
    for (const ms of [0, MINUTE]) {
      await clock.advance(ms);
      seen.push((await manager.getRun(id)).input, (await manager.history('job'))[0].input);
      expect(JSON.stringify(await manager.list())).not.toMatch(/card|returned/);
    }
    expect(seen).toEqual(Array(4).fill(inputs ? { card: 4242 } : undefined));
  },
);

test("a task's row keeps no input once its run has ended", () => {
  const row = new Row({});
  row.command((draft) => trigger(draft, { runId: 'run', input: '"secret"' }));
  expect(row.runAll()).toEqual(['trigger']);
  expect(JSON.stringify(row.state)).not.toContain('secret');
});
