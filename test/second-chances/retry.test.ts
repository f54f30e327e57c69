// `retry` and `retryFailed`.
import { currentRun, ExclusiveCron, type TaskRun } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, MINUTE, refusal } from '../nest/app.js';
import { at, DAY, fail, runs, worker } from '../stored/workers.js';
import { ALERTING, alerts, keysIn, mail, starts, statuses } from './instances.js';

let isDown: boolean;
beforeEach(() => void (isDown = true));
const deliver = () => isDown && fail();

describe('retry', () => {
  test('runs failed work again now, with its time and input, and only until it has succeeded', async () => {
    const { manager } = await worker({}, deliver);
    await manager.schedule('mail', mail);
    await clock.advance(HOUR);
    isDown = false;
    expect(await manager.retry('mail', { by: 'ann', reason: 'SMTP is back' })).toBe(true);
    await clock.advance(0);
    expect([starts(), runs[1].scheduledAt, runs[1].input]).toEqual([[0, HOUR], mail.at, mail.input]);
    expect([await manager.retry('mail'), await manager.retry('mail', { runId: runs[0].id })]).toEqual([
      false,
      false,
    ]);
    await clock.advance(HOUR);
    expect([runs.length, await manager.schedule('mail', mail)]).toEqual([2, 'finished']);
    expect((await manager.changes('mail'))[0]).toMatchObject({
      action: 'retry',
      by: 'ann',
      reason: 'SMTP is back',
    });
  });

  test('takes the place of a retry that waits, however often it is called', async () => {
    const { manager } = await worker({ retries: 1, retryDelayMs: HOUR }, fail, ALERTING);
    await manager.schedule('mail', mail);
    await clock.advance(MINUTE);
    await Promise.all([manager.retry('mail'), manager.retry('mail')]);
    await clock.advance(DAY);
    expect([starts(), alerts.length]).toEqual([[0, MINUTE], 1]);
  });

  test('is false for work that has not run, and for work that is running', async () => {
    const { manager } = await worker({ retries: 1 }, ({ attempt }) =>
      attempt === 1 ? fail() : clock.sleep(10 * MINUTE).then(fail),
    );
    await manager.schedule('mail', { ...mail, at: at(MINUTE) });
    expect(await manager.retry('mail')).toBe(false);
    await clock.advance(5 * MINUTE);
    expect([await manager.retry('mail'), await manager.retry('mail', { runId: runs[0].id })]).toEqual([
      false,
      false,
    ]);
    await clock.advance(HOUR);
    expect(runs).toHaveLength(2);
  });

  test('takes the latest failed tick, or the one that runId names', async () => {
    const { manager } = await worker({}, deliver);
    await manager.schedule('report', { handler: 'report', everyMs: HOUR });
    await clock.advance(2.5 * HOUR);
    isDown = false;
    await clock.advance(HOUR);
    expect([await manager.retry('report'), await manager.retry('report', { runId: runs[0].id })]).toEqual([
      true,
      true,
    ]);
    await clock.advance(MINUTE);
    expect(runs.slice(3).map(({ scheduledAt }) => scheduledAt)).toEqual([at(2 * HOUR), at(HOUR)]);
    for (const { id } of runs) expect(await manager.retry('report', { runId: id })).toBe(false);
  });

  test('waits behind a run, and no newer tick drops it', async () => {
    const { manager } = await worker({}, () => deliver() || (runs.length === 2 && clock.sleep(2.5 * HOUR)));
    await manager.schedule('report', { handler: 'report', everyMs: HOUR, timeoutMs: DAY });
    await clock.advance(1.5 * HOUR);
    isDown = false;
    await clock.advance(HOUR);
    expect(await manager.retry('report')).toBe(true);
    await clock.advance(2.25 * HOUR);
    expect(runs.filter(({ attempt }) => attempt === 2).map(({ scheduledAt }) => scheduledAt)).toEqual([
      at(HOUR),
    ]);
  });

  describe('of a trigger', () => {
    let seen: TaskRun[];
    async function failTwoTriggers(options = {}) {
      seen = [];
      const providers = [jobs([ExclusiveCron('job', {})], () => (seen.push(currentRun()), deliver()))];
      const { manager } = await boot({ providers, options });
      for (const input of ['first secret', 'second secret']) {
        await manager.trigger('job', { input });
        await clock.advance(MINUTE);
      }
      isDown = false;
      return manager;
    }

    test.each([true, false])(
      'has the latest input, which nothing shows, with history: %s',
      async (history) => {
        const manager = await failTwoTriggers({ history });
        const shown = [manager.get('job'), manager.list(), manager.history('job'), manager.changes('job')];
        expect(JSON.stringify(await Promise.all([...shown, manager.getRun(seen[1].id)]))).not.toContain(
          'secret',
        );
        expect(await manager.retry('job')).toBe(true);
        await clock.advance(0);
        expect(seen[2].input).toBe('second secret');
      },
    );

    test('rejects where the input is no longer known', async () => {
      const manager = await failTwoTriggers();
      await expect(manager.retry('job', { runId: seen[0].id })).rejects.toMatchObject(
        refusal('INPUT_GONE', seen[0].id, 'trigger()'),
      );
      await clock.advance(MINUTE);
      expect(seen).toHaveLength(2);
    });

    test('finds an earlier input in a history that keeps inputs', async () => {
      const manager = await failTwoTriggers({ history: { inputs: true } });
      expect(await manager.retry('job', { runId: seen[0].id })).toBe(true);
      await clock.advance(0);
      expect(seen[2].input).toBe('first secret');
    });
  });
});

describe('retryFailed', () => {
  test("retries each of a handler's failed tasks once, over several batches", async () => {
    const { manager } = await worker({}, ({ key }) => key !== 'sent' && deliver());
    const keys = Array.from({ length: 250 }, (_, index) => `mail:${index}`);
    await Promise.all([...keys, 'sent'].map((key) => manager.schedule(key, mail)));
    await clock.advance(MINUTE);
    runs.length = 0;
    isDown = false;
    expect(await manager.retryFailed({ handler: 'other' })).toBe(0);
    expect(await manager.retryFailed({ handler: 'report' })).toBe(250);
    await clock.advance(MINUTE);
    expect(runs.map(({ key }) => key).sort()).toEqual(keys.sort());
    expect([await keysIn(manager, 'failed'), await manager.retryFailed({ handler: 'report' })]).toEqual([
      [],
      0,
    ]);
  });

  test('leaves out what failed before since, and what is paused', async () => {
    const { manager } = await worker({}, deliver);
    await manager.schedule('early', mail);
    for (const key of ['late', 'paused']) await manager.schedule(key, { ...mail, at: at(HOUR) });
    await clock.advance(2 * HOUR);
    await manager.pause('paused');
    isDown = false;
    expect(await manager.retryFailed({ handler: 'report', since: at(HOUR) })).toBe(1);
    await clock.advance(MINUTE);
    expect(runs.slice(3).map(({ key }) => key)).toEqual(['late']);
  });
});

describe('a pause', () => {
  test('holds back the retry of a trigger until resume', async () => {
    const { manager } = await worker({ retries: 1, retryDelayMs: MINUTE }, deliver);
    await manager.schedule('job', { handler: 'report' });
    await manager.trigger('job', { input: 7 });
    await clock.advance(1000);
    await manager.pause('job');
    await clock.advance(HOUR);
    expect([runs.length, (await manager.health()).ok]).toEqual([1, true]);
    isDown = false;
    await manager.resume('job');
    await clock.advance(1000);
    expect([await statuses(manager, 'job'), runs[1].input]).toEqual([['failed', 'succeeded'], 7]);
  });

  test('lets the attempt that retry asks for start, but not the one after it', async () => {
    const { manager } = await worker({ retries: 5, retryDelayMs: MINUTE }, fail);
    await manager.schedule('mail', mail);
    await clock.advance(1000);
    await manager.pause('mail');
    expect(await manager.retry('mail')).toBe(true);
    await clock.advance(HOUR);
    expect(starts()).toEqual([0, 1000]);
  });
});
