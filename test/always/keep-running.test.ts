import { Cron } from '@nestjs/schedule';
import {
  currentRun,
  ExclusiveCron,
  NonRetryableError,
  RetryAfterError,
  type TaskRun,
} from 'nestjs-task-lock';
import { claimRestart } from '../../lib/core/machine/work/keep-running.js';
import { declare } from '../../lib/core/machine/ticks/declare.js';
import { transition } from '../../lib/core/machine/transition.js';
import { resolveTaskOptions } from '../../lib/core/options/task-options.js';
import { newRow } from '../../lib/core/row/task-row.js';
import { Engine } from '../../lib/engine/engine.js';
import { taskLook } from '../../lib/dashboard/words/status.js';
import { summarize } from '../../lib/dashboard/views/summaries.js';
import { boot, clock, HOUR, jobs, logs, MINUTE, refusal, START, store } from '../nest/app.js';

/** Lasts until its signal aborts. The manual clock does not wait for a job that sleeps on it. */
async function consume({ signal }: TaskRun) {
  void clock.sleep(3650 * 24 * HOUR);
  await new Promise((resolve) => signal.addEventListener('abort', resolve));
}

const fail = () => Promise.reject(new Error('The feed refused us.'));

/** Instances of one app, and what they have seen. */
function cluster(job: (run: TaskRun) => unknown = consume, task = {}) {
  const [runs, times, alerts] = [[] as TaskRun[], [] as number[], []];
  const feed = {
    job,
    runs,
    times,
    alerts,
    start(instanceId = 'a', options = {}, taskOptions: object = { keepRunning: true, ...task }) {
      const provider = jobs([ExclusiveCron('feed', taskOptions)], () => {
        runs.push(currentRun());
        times.push(clock.now() - START);
        return feed.job(currentRun());
      });
      const onFailure = (record, info) => void alerts.push({ ...record, ...info });
      return boot({ providers: [provider], options: { instanceId, onFailure, ...options } });
    },
  };
  return feed;
}

describe('a task with keepRunning', () => {
  test('starts on one instance, outlasts any timeout, and keeps its record', async () => {
    const feed = cluster();
    const options = { history: { keepDays: 0.01, maxPerTask: 1 } };
    const [{ manager }] = [await feed.start('a', options), await feed.start('b', options)];
    await clock.advance(3 * HOUR);

    expect(feed.runs.map(({ signal }) => signal.aborted)).toEqual([false]);
    const running = { status: 'running', origin: 'keep-running', instanceId: 'a' };
    expect(await manager.history('feed')).toMatchObject([running]);
    const task = await manager.get('feed');
    expect(task).toMatchObject({ keepRunning: true, running, overdue: false });
    expect([task.nextRunAt, task.pending, logs]).toEqual([undefined, undefined, []]);
  });

  test('is handed over as a shutdown begins, which is no failure however often it happens', async () => {
    const feed = cluster();
    let current = await feed.start();
    for (const name of 'bcdefgh') {
      await clock.advance(0);
      const next = await feed.start(name);
      await current.app.close();
      expect(await next.manager.list({ state: 'failed' })).toEqual([]);
      await clock.advance(1000);
      expect((await next.manager.get('feed')).running).toMatchObject({ instanceId: name, attempt: 1 });
      current = next;
    }

    expect(feed.runs[0].signal.reason).toMatchObject(refusal('SHUTTING_DOWN', 'hands task "feed" over'));
    expect((await current.manager.get('feed')).recentStatuses).toEqual(Array(7).fill('cancelled'));
    expect([feed.alerts, logs, (await current.manager.health()).problems]).toEqual([[], [], []]);
  });

  test('keeps its key at a shutdown for as long as its job takes to stop', async () => {
    const feed = cluster((run) => consume(run).then(() => feed.runs.length === 1 && clock.sleep(5000)));
    const { app } = await feed.start();
    await clock.advance(0);
    await feed.start('b');
    await Promise.all([app.close(), clock.advance(7000)]);
    expect(feed.times).toHaveLength(2);
    expect(feed.times[1]).toBeGreaterThanOrEqual(5000);
  });

  test('does not start a job whose claim was answered after the shutdown had begun', async () => {
    const feed = cluster();
    const { app, manager } = await feed.start();
    await manager.pause('feed');
    await clock.advance(1000);
    const before = feed.runs.length;
    await manager.resume('feed');
    let closing;
    store.afterCall = (name) => name === 'change' && (closing ??= app.get(Engine).drain());
    await clock.advance(1000);
    await closing;
    expect(feed.runs).toHaveLength(before);
    expect((await manager.history('feed'))[0].error.code).toBe('SHUTTING_DOWN');
  });

  test('stops at a pause from any instance, and starts at the resume', async () => {
    const feed = cluster();
    await feed.start();
    const { manager } = await boot();
    await clock.advance(0);
    await manager.pause('feed');
    await clock.advance(10 * MINUTE);
    expect(feed.runs.map(({ signal }) => signal.reason.code)).toEqual(['PAUSED']);
    expect(await manager.get('feed')).toMatchObject({ lastRun: { status: 'cancelled' }, overdue: false });

    await manager.resume('feed');
    await clock.advance(1000);
    expect([feed.runs.length, feed.alerts, logs, (await manager.health()).ok]).toEqual([2, [], [], true]);
  });

  test('is restarted by a cancel, and takes no trigger, schedule or direct call', async () => {
    const feed = cluster();
    const { manager, locks } = await feed.start();
    await clock.advance(0);
    await expect(manager.trigger('feed')).rejects.toMatchObject(
      refusal('INVALID_OPTION', 'keepRunning', 'cancel()'),
    );
    await expect(manager.reschedule('feed', { everyMs: 1000 })).rejects.toMatchObject(
      refusal('INVALID_SCHEDULE', 'keepRunning'),
    );
    expect(await locks.runExclusive('feed', () => {})).toEqual({ ran: false, reason: 'held' });
    expect(await manager.retry('feed')).toBe(false);

    expect(await manager.cancel('feed')).toBe(true);
    await clock.advance(0);
    expect(feed.runs.map(({ signal }) => signal.reason?.code)).toEqual(['CANCELLED', undefined]);
  });

  test('backs off while it fails quickly, with one alert and a problem that goes once a run lasts', async () => {
    const feed = cluster(fail);
    const { manager } = await feed.start();
    await clock.advance(14_999);
    expect([feed.alerts, (await manager.health()).ok]).toEqual([[], true]);
    expect(await manager.list({ state: 'failed' })).toMatchObject([{ nextRunAt: new Date(START + 15_000) }]);

    await clock.advance(170_001);
    expect(feed.times).toEqual([0, 1, 3, 7, 15, 31, 63, 123, 183].map((seconds) => seconds * 1000));
    expect(feed.alerts).toMatchObject([
      { attempt: 5, failuresInARow: 5, error: { message: 'The feed refused us.' } },
    ]);
    const problem = {
      code: 'KEEPS_FAILING',
      key: 'feed',
      message: expect.stringMatching(/9 times in a row.*refused us/),
    };
    expect((await manager.health()).problems).toEqual([problem]);

    feed.job = () => clock.sleep(2 * MINUTE).then(fail);
    expect(await manager.retry('feed')).toBe(true);
    await clock.advance(50_000);
    expect((await manager.health()).ok).toBe(false);
    await clock.advance(20_000);
    expect([(await manager.health()).ok, await manager.list({ state: 'failed' })]).toEqual([true, []]);

    // A failure after a long run is no quick one, so five more are needed for the next alert.
    feed.job = fail;
    await clock.advance(50_000 + 14_999);
    expect([feed.times[10], feed.alerts.length]).toEqual([305_000, 1]);
    await clock.advance(1);
    expect(feed.alerts).toHaveLength(2);
  });

  test('obeys the retry errors, but never stays stopped', async () => {
    const errors = [new RetryAfterError(5000), new NonRetryableError('The key is revoked.')];
    const feed = cluster((run) => (errors.length > 0 ? Promise.reject(errors.shift()) : consume(run)), {
      maxRetryDelayMs: 20_000,
    });
    await feed.start();
    await clock.advance(MINUTE);
    expect(feed.times).toEqual([0, 5000, 25_000]);
    expect(feed.alerts).toMatchObject([{ error: { message: 'The key is revoked.' } }]);
  });

  test('starts again when it returns, a second apart at the least, and warns once of a job that does not wait', async () => {
    const feed = cluster(() => {});
    await feed.start();
    await clock.advance(9000);
    expect([feed.times.length, feed.alerts]).toEqual([10, []]);
    expect(logs).toEqual([expect.stringContaining('its job returned after 0 ms')]);
  });

  test('hands its checkpoint on through a failure, a long pause and a deploy', async () => {
    const options = { history: { keepDays: 0.001 } };
    const feed = cluster(async (run) => {
      await run.checkpoint(feed.runs.length);
      await (feed.runs.length === 1 ? fail() : consume(run));
    });
    const { app, manager } = await feed.start('a', options);
    await clock.advance(2000);
    await manager.pause('feed');
    await clock.advance(10 * MINUTE);
    await manager.resume('feed');
    await clock.advance(1000);
    await feed.start('b', options);
    await app.close();
    await clock.advance(1000);
    expect(feed.runs.map(({ lastCheckpoint }) => lastCheckpoint)).toEqual([undefined, 1, 2, 3]);
  });

  test('is not claimed without pause while its checkpoint cannot be read', async () => {
    const feed = cluster((run) => (feed.runs.length === 1 ? run.checkpoint(5).then(fail) : consume(run)));
    await feed.start();
    await clock.advance(0);
    const connection = (store as any).inner;
    let reads = 0;
    const findEntry = connection.findEntry.bind(connection);
    connection.findEntry = (...args) =>
      ++reads < 50 ? Promise.reject(new Error('The table is locked.')) : findEntry(...args);
    await clock.advance(10_000);
    expect(reads).toBeLessThan(10);
    delete connection.findEntry;
    await clock.advance(MINUTE);
    expect(feed.runs.map(({ lastCheckpoint }) => lastCheckpoint)).toEqual([undefined, 5]);
  });

  test('starts again after it has lost its lease', async () => {
    const feed = cluster();
    const { manager } = await feed.start();
    await clock.advance(2 * MINUTE);
    store.down = true;
    await clock.advance(MINUTE);
    store.down = false;
    await clock.advance(10_000);
    expect(feed.runs.map(({ signal }) => signal.reason?.code)).toEqual(['LOCK_LOST', undefined]);
    expect([await manager.list({ state: 'failed' }), feed.alerts]).toEqual([[], []]);
    const shown = summarize(await manager.get('feed'));
    expect([shown.lastRun.status, shown.inTrouble, taskLook(shown).label]).toEqual([
      'lost',
      false,
      'Running',
    ]);
  });

  test('neither takes room under maxConcurrentRuns nor waits for it', async () => {
    const { manager } = await boot({ options: { maxConcurrentRuns: 1 } });
    await manager.register('first', consume, { keepRunning: true });
    await manager.register('slow', () => clock.sleep(5000), { everyMs: 10_000 });
    await clock.advance(11_000);
    await manager.register('second', consume, { keepRunning: true });
    await clock.advance(0);
    expect((await manager.list({ state: 'running' })).map(({ key }) => key)).toEqual([
      'first',
      'second',
      'slow',
    ]);
    await clock.advance(5000);
  });

  test('goes on with the new job after register, and elsewhere after unregister', async () => {
    const feed = cluster();
    const { manager } = await feed.start();
    await clock.advance(0);
    let replaced: TaskRun;
    await manager.register('feed', (run) => consume((replaced = run)), { keepRunning: true });
    await clock.advance(1000);
    expect([feed.runs[0].signal.aborted, replaced.signal.aborted]).toEqual([true, false]);

    await feed.start('b');
    await manager.unregister('feed');
    await clock.advance(1000);
    expect((await manager.get('feed')).running.instanceId).toBe('b');
  });

  test('runs each kind of code only under its own declaration, while a deploy adds or removes the option', async () => {
    const feed = cluster((run) => run.scheduledAt ?? consume(run));
    const ticking = await feed.start('ticking', {}, { everyMs: 1000 });
    const kept = await feed.start('kept');
    await clock.advance(5000);
    await ticking.app.close();
    await clock.advance(5000);
    const { manager } = await feed.start('ticking', {}, { everyMs: 1000 });
    await manager.cancel('feed');
    await clock.advance(5000);
    await kept.app.close();
    await clock.advance(5000);

    const runs = (await manager.history('feed'))
      .filter(({ status }) => status !== 'skipped')
      .map(({ instanceId, origin }) => `${instanceId} ${origin}`);
    expect(runs.filter((run, index) => run !== runs[index - 1])).toEqual([
      'ticking tick',
      'kept keep-running',
      'ticking tick',
    ]);
  });

  test('waits for a mark of the Java scheduler for the default timeout, and not for ever', () => {
    const { declaration, terms } = resolveTaskOptions({ keepRunning: true }, 30_000);
    const actor = { bootId: 'a', instanceId: 'a', leaseMs: 30_000, keepMs: HOUR, newId: () => 'id' };
    const declared = transition(newRow('feed'), [(draft) => declare(draft, declaration)], START, actor);
    const row = { ...newRow('feed'), state: (declared.write as any).state, foreignSince: START };
    const claimAt = (now: number) =>
      transition(row, [(draft) => claimRestart(draft, 'claim', terms)], now, actor).answers[0];
    expect(claimAt(START + 50 * MINUTE - 1)).toBeUndefined();
    expect(claimAt(START + 50 * MINUTE)).toMatchObject({ holder: { origin: 'keep-running' } });
  });
});

describe('the option keepRunning', () => {
  test.each([
    [{ cron: '@daily' }, 'INVALID_SCHEDULE'],
    [{ everyMs: 1000 }, 'INVALID_SCHEDULE'],
    [{ follows: 'other' }, 'INVALID_SCHEDULE'],
    [{ shards: 2 }, 'INVALID_OPTION'],
    [{ timeoutMs: 1000 }, 'INVALID_OPTION'],
    [{ endAt: '2031-01-01T00:00:00Z' }, 'INVALID_OPTION'],
    [{ retries: 1 }, 'INVALID_OPTION'],
    [{ maxSuccessAgeMs: 1000 }, 'INVALID_OPTION'],
    [{ keepRunning: 'always' }, 'INVALID_OPTION'],
  ])('fails the boot with %j', async (options, code) => {
    await expect(cluster(consume, options).start()).rejects.toMatchObject(
      refusal(code, 'Jobs.run', Object.keys(options)[0]),
    );
  });

  test('fails the boot beside @Cron, and is refused for a stored task', async () => {
    const provider = jobs([Cron('* * * * *'), ExclusiveCron('feed', { keepRunning: true })]);
    await expect(boot({ providers: [provider] })).rejects.toMatchObject(
      refusal('INVALID_SCHEDULE', 'keepRunning', 'cron'),
    );
    const { manager } = await boot();
    await expect(
      manager.schedule('feed', { handler: 'feed', keepRunning: true } as any),
    ).rejects.toMatchObject(refusal('INVALID_OPTION', 'cannot have keepRunning'));
  });

  test.each([
    [{ everyMs: 1000 }, { keepRunning: ' TRUE' }, true],
    [{ keepRunning: true }, { everyMs: 1000 }, undefined],
    [{ everyMs: 1000 }, { keepRunning: 'false' }, undefined],
  ])('in the code %j under the configuration %j', async (code, configured, keepRunning) => {
    const { manager } = await cluster().start('a', { tasks: { feed: configured } }, code);
    const task = await manager.get('feed');
    expect([task.keepRunning, task.schedule]).toEqual([
      keepRunning,
      keepRunning ? undefined : { everyMs: 1000 },
    ]);
  });
});
