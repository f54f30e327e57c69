// What `schedule` answers for a task with `at`, and how long that task is kept.
import { clock, HOUR, MINUTE, refusal } from '../nest/app.js';
import { at, DAY, fail, runs, worker } from '../stored/workers.js';
import { hang, keysIn, mail, mortalWorker, starts } from './instances.js';

describe('a task that failed for good', () => {
  test('is kept with its input beyond keepDays, until retry delivers it', async () => {
    const { manager } = await worker({}, () => runs.length === 1 && fail());
    await manager.schedule('mail', mail);
    await clock.advance(40 * DAY);
    expect(await manager.schedule('mail', mail)).toBe('failed');
    expect(await manager.get('mail')).toMatchObject({ outcome: 'failed', input: mail.input });
    expect([await keysIn(manager, 'failed'), runs.length]).toEqual([['mail'], 1]);

    expect(await manager.retry('mail')).toBe(true);
    await clock.advance(MINUTE);
    expect([runs[1].input, await manager.schedule('mail', mail)]).toEqual([mail.input, 'finished']);
    await clock.advance(15 * DAY);
    expect(await manager.get('mail')).toBeUndefined();
  });

  test('is retried with an input that has been corrected', async () => {
    const { manager } = await worker({}, fail);
    await manager.schedule('mail', mail);
    await clock.advance(MINUTE);
    expect(await manager.schedule('mail', { ...mail, input: 'corrected' })).toBe('failed');
    await manager.retry('mail');
    await clock.advance(MINUTE);
    expect(runs.map(({ input }) => input)).toEqual([mail.input, 'corrected']);
  });

  test('stays failed although a trigger with another input has succeeded', async () => {
    const { manager } = await worker({}, () => runs.length === 1 && fail());
    await manager.schedule('mail', mail);
    await clock.advance(MINUTE);
    await manager.trigger('mail', { input: 'other' });
    await clock.advance(20 * DAY);
    expect([await keysIn(manager, 'failed'), await manager.retryFailed({ handler: 'report' })]).toEqual([
      ['mail'],
      1,
    ]);
    await clock.advance(MINUTE);
    expect(runs.map(({ input }) => input)).toEqual([mail.input, 'other', mail.input]);
  });

  test('goes with unschedule', async () => {
    const { manager } = await worker({}, fail);
    await manager.schedule('mail', mail);
    await clock.advance(MINUTE);
    expect([await manager.unschedule('mail'), await manager.list()]).toEqual([true, []]);
    await expect(manager.retry('mail')).rejects.toMatchObject({ code: 'UNKNOWN_TASK' });
  });
});

describe('a task that has been forgotten', () => {
  test('does not run again for the same schedule call, made daily for 45 days', async () => {
    const { manager } = await worker();
    const answers = new Set();
    for (let day = 0; day < 45; day++) {
      answers.add(await manager.schedule('mail', mail).catch(({ code }) => code));
      await clock.advance(DAY);
    }
    expect([runs.length, [...answers]]).toEqual([1, ['created', 'finished', 'INVALID_SCHEDULE']]);
    expect(await manager.get('mail')).toBeUndefined();
  });

  test('cannot be told from a new one, so an at before keepDays is refused', async () => {
    const { manager } = await worker({}, undefined, { options: { history: { keepDays: 2 } } });
    await expect(manager.schedule('old', { ...mail, at: at(-2 * DAY) })).rejects.toMatchObject(
      refusal('INVALID_SCHEDULE', '"old"', at(-2 * DAY).toISOString(), '2 days', 'keepDays'),
    );
    expect(await manager.schedule('recent', { ...mail, at: at(-DAY) })).toBe('created');
    await clock.advance(MINUTE);
    expect([runs.length, await manager.list()]).toMatchObject([1, [{ key: 'recent' }]]);
  });
});

describe('an edit during a run', () => {
  const book = (manager, run) =>
    manager.schedule('loop', { handler: 'report', at: new Date(+run.scheduledAt + HOUR) });

  async function editLoop(edit: object) {
    const { manager } = await worker({}, (run) => clock.sleep(10 * MINUTE).then(() => book(manager, run)));
    await manager.schedule('loop', { handler: 'report', at: at(0) });
    await clock.advance(MINUTE);
    await manager.schedule('loop', { handler: 'report', at: at(0), ...edit });
    await clock.advance(3.5 * HOUR);
  }

  test.each([{ retries: 3 }, { input: 'new' }])(
    'of %j does not end a loop that books itself',
    async (edit) => {
      await editLoop(edit);
      expect(starts()).toEqual([0, HOUR, 2 * HOUR, 3 * HOUR]);
    },
  );

  test.each([{ enabled: false }, { handler: 'other' }, { at: at(DAY) }])(
    'of %j supersedes it',
    async (edit) => {
      await editLoop(edit);
      expect(starts()).toEqual([0]);
    },
  );

  test("of the input is not answered with 'replaced', and reaches a retry", async () => {
    const { manager } = await worker(
      { retries: 1 },
      ({ attempt }) => attempt === 1 && clock.sleep(10 * MINUTE).then(fail),
    );
    await manager.schedule('mail', mail);
    await clock.advance(MINUTE);
    expect(await manager.schedule('mail', { ...mail, input: 'new' })).toBe('running');
    await clock.advance(HOUR);
    expect(runs.map(({ input }) => input)).toEqual([mail.input, 'new']);
  });

  test('by a run that books its next time and is then killed loses neither piece of work', async () => {
    const victim = await mortalWorker({}, () =>
      victim.manager.schedule('mail', { ...mail, at: at(HOUR), input: 'next' }).then(hang),
    );
    await victim.manager.schedule('mail', mail);
    await clock.advance(1000);
    await victim.kill();
    await worker();
    await clock.advance(DAY);
    expect(runs.map(({ input, scheduledAt }) => [input, scheduledAt])).toEqual([
      [mail.input, mail.at],
      [mail.input, mail.at],
      ['next', at(HOUR)],
    ]);
  });
});
