// The instances poll once an hour, so what one does for another in these tests it does because of a hint.
import { once } from 'node:events';
import { expect, test } from '@jest/globals';
import { later } from '../sql/scene.js';
import { gate } from '../support/gate.js';
import { describeOn, runSql, startPgBouncer } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { instance, newDatabase, newStore, sqlStore } from './places.js';

const YEARLY = { cron: '0 0 1 7 *' };

function recorder(body: (run: any) => unknown = () => {}) {
  const runs: any[] = [];
  const job = (run: any) => (runs.push(run), body(run));
  const started = (count = 1) =>
    waitFor(() => runs.length >= count, `${count} runs to start`, { timeoutMs: 20_000 });
  return { runs, job, started };
}

describeOn(['postgres', 'redis'], (server) => {
  async function pair(handlers = {}) {
    const store = await newStore(server);
    return { store, worker: await instance(store, { handlers }), web: await instance(store) };
  }

  test.each([
    ['is due now', () => undefined],
    ['is due before the next poll', () => new Date(Date.now() + 300)],
  ])('a stored task that %s starts on another instance', async (_, at) => {
    const { job, started } = recorder();
    const { web } = await pair({ mail: job });
    await web.stored.schedule('welcome', { handler: 'mail', at: at() ?? new Date() });
    await started();
    expect(web.counts.hintsSent).toBe(1);
  });

  test('a trigger, and then a retry of its failed run, start on another instance', async () => {
    const { job, started } = recorder(() => Promise.reject(new Error('Out of paper')));
    const { web, worker } = await pair();
    await worker.host('report', YEARLY, job);
    await web.control.trigger('report');
    await started();
    await waitFor(async () => (await web.control.get('report')).lastRun?.status === 'failed', 'the failure');
    expect(await web.control.retries.retry('report')).toBe(true);
    await started(2);
    expect(web.counts.hintsSent).toBe(2);
  });

  test('a task that was paused when it fell due starts on another instance once it is resumed', async () => {
    const { job, started, runs } = recorder();
    const store = await newStore(server);
    const web = await instance(store);
    await web.stored.schedule('welcome', { handler: 'mail', at: new Date() });
    await web.control.setPaused('welcome', true);
    await instance(store, { handlers: { mail: job } });
    expect(runs).toEqual([]);
    await web.control.setPaused('welcome', false);
    await started();
  });

  test('a cancel reaches the instance that has the run', async () => {
    const { job, started, runs } = recorder(({ signal }) => once(signal, 'abort'));
    const { web, worker } = await pair();
    await worker.host('report', { ...YEARLY, leaseMs: 3_600_000, timeoutMs: 7_200_000 }, job);
    await worker.control.trigger('report');
    await started();
    expect(await web.control.cancel('report')).toBe(true);
    await waitFor(() => runs[0].signal.aborted, 'the abort', { timeoutMs: 20_000 });
  });

  test('the shards that one instance has no room for start on another', async () => {
    const end = gate();
    const [first, second] = [recorder(() => end.opened), recorder(() => end.opened)];
    const { store, worker, web: other } = await pair();
    later(end.open);
    const options = { ...YEARLY, shards: 2, maxPerInstance: 1 };
    await other.host('report', options, second.job);
    // The trigger itself sends no hint, and only its sender knows of it.
    const quiet = await instance(store, { losesHints: true });
    await quiet.control.trigger('report');
    await worker.host('report', options, first.job);
    await Promise.all([first.started(), second.started()]);
    expect(worker.counts.hintsSent).toBe(1);
    end.open();
  });

  test("an upstream's success starts its follower on another instance", async () => {
    const end = gate();
    const [upstream, follower] = [recorder(() => end.opened), recorder()];
    const { worker, web: other } = await pair();
    await other.host('send', { follows: 'report' }, follower.job);
    await worker.host('report', YEARLY, upstream.job);
    const polls = other.counts.pollsSinceBeginning;
    await worker.control.trigger('report');
    await waitFor(() => other.counts.pollsSinceBeginning > polls, "the poll for the trigger's hint");
    end.open();
    await follower.started();
  });

  test('a trigger that waited behind a direct call starts on the instance that has the task', async () => {
    const { job, started } = recorder();
    const { store, worker, web } = await pair();
    const quiet = await instance(store, { losesHints: true });
    await worker.host('report', YEARLY, job);
    await web.call('report', () => quiet.control.trigger('report'), {
      leaseMs: 3_600_000,
      timeoutMs: 7_200_000,
    });
    await started();
  });

  test('the last tasks of a script that exits at once start too', async () => {
    const { job, started } = recorder();
    const { web } = await pair({ mail: job });
    for (const key of ['a', 'b', 'c']) await web.stored.schedule(key, { handler: 'mail', at: new Date() });
    await web.close();
    await started(3);
  });

  test('with every hint lost, the poll finds all work and nothing is reported', async () => {
    const { job, started, runs } = recorder();
    const store = await newStore(server);
    const worker = await instance(store, { handlers: { mail: job }, pollMs: 100, losesHints: true });
    const web = await instance(store, { losesHints: true });
    await worker.host('report', YEARLY, job);
    await web.stored.schedule('welcome', { handler: 'mail', at: new Date() });
    await web.control.trigger('report');
    await started(2);
    expect(runs.map(({ key }) => key).sort()).toEqual(['report', 'welcome']);
    expect(web.counts.hintsSent).toBeGreaterThan(0);
    expect([...web.events, ...web.warnings, ...worker.warnings]).toEqual([]);
  });

  test('an instance that works off a backlog, runs ticks and takes locks sends no hint', async () => {
    const [backlog, ticks, storedTicks] = [recorder(), recorder(), recorder()];
    const store = await newStore(server);
    const web = await instance(store);
    const keys = Array.from({ length: 50 }, (_, index) => `mail-${index}`);
    await Promise.all(keys.map((key) => web.stored.schedule(key, { handler: 'mail', at: new Date() })));
    await web.stored.schedule('sync', { handler: 'sync', everyMs: 1000 });
    const worker = await instance(store, { handlers: { mail: backlog.job, sync: storedTicks.job } });
    await worker.host('report', { everyMs: 1000 }, ticks.job);
    await worker.call('order-1', () => {});
    await Promise.all([backlog.started(50), ticks.started(2), storedTicks.started(2)]);
    expect(worker.counts.hintsSent).toBe(0);
  });
});

describeOn(['pgbouncer'], () => {
  test('behind a pooler nothing listens and the poll finds the work, but hints still get out', async () => {
    const [pooled, direct] = [recorder(), recorder()];
    const database = await newDatabase();
    const bouncer = await startPgBouncer(database, { poolSize: 1 });
    later(() => bouncer.stop());
    const options = { handlers: { mail: pooled.job }, pollMs: 100, listens: false };
    await instance(sqlStore(database.options), { handlers: { print: direct.job } });
    const worker = await instance(sqlStore(bouncer.options), options);
    const web = await instance(sqlStore(bouncer.options), { listens: false });

    await web.stored.schedule('welcome', { handler: 'mail', at: new Date() });
    await web.stored.schedule('invoice', { handler: 'print', at: new Date() });
    await Promise.all([pooled.started(), direct.started()]);

    // The pooler has a single session, which the app shares.
    expect(await runSql(bouncer.url, 'SELECT pg_listening_channels()')).toEqual([]);
    expect([worker.counts.beginnings, web.counts.beginnings]).toEqual([0, 0]);
    expect([...web.events, ...web.warnings, ...worker.warnings]).toEqual([]);
  });
});
