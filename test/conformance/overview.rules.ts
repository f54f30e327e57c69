import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { LISTED_STATES, type ListedState, STATUS_FLAGS, statusesWith } from '../../lib/core/row/row-index.js';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { readAll } from '../support/read-all.js';
import { waitFor } from '../support/wait.js';
import { Harness, type StoreFixture } from './harness.js';
import { type OpenEngine, openEngine } from './open-engine.js';

const PAST = new Date(Date.now() - 3_600_000);
const ODD_HANDLER = "报告 %_!'[a-z]^$/#".padEnd(50, 'x');
const NONE = { instances: 0, tasks: 0, running: 0, paused: 0, failed: 0, pending: 0, due: 0 };

function fail(): never {
  throw new Error('Out of paper');
}

/** What a dashboard asks of a store: who is live, and which tasks are in which state. */
export function overviewRules(createFixture: () => StoreFixture | Promise<StoreFixture>) {
  let harness: Harness;
  let fixture: StoreFixture;
  let engines: OpenEngine[];
  let app: OpenEngine;
  let endRuns: () => void;
  let runsEnd: Promise<void>;

  async function open(handlers = {}, options = {}) {
    const store = await fixture.createStore();
    engines.push(await openEngine(store, systemClock, { pollMs: 50, ...options }, handlers));
    return engines.at(-1);
  }
  const until = (key: string, field: string) =>
    waitFor(async () => (await app.control.get(key))?.[field], `${key} to have ${field}`);
  const byState = async (find: (state: ListedState) => Promise<{ key: string }[]>) =>
    Object.fromEntries(
      await Promise.all(
        LISTED_STATES.map(async (state) => [state, (await find(state)).map(({ key }) => key)]),
      ),
    );
  const listed = (filter = {}) => byState((state) => app.control.list({ ...filter, state }));
  /** The store's own answer, before the engine has dropped anything. */
  const marked = () =>
    byState(async (state) => (await readAll(harness.other, { statuses: statusesWith(state) })).rows);

  beforeEach(async () => {
    [harness, fixture, engines] = [new Harness(), await createFixture(), []];
    runsEnd = new Promise((resolve) => (endRuns = resolve));
    await harness.open(fixture);
    app = await open({}, { instanceId: 'app' });
  });

  afterEach(async () => {
    endRuns();
    await Promise.all(engines.map((engine) => engine.close()));
    await harness.close();
  });

  it('names each live instance, whatever its name is made of', async () => {
    const names = ['', '\u0001'.repeat(191), "pod/1#'%\\ ", '任务😀'.repeat(47)];
    for (const instanceId of names) await open({ [ODD_HANDLER]() {}, a() {} }, { instanceId });
    const named = (instanceId: string, handlers = ['a', ODD_HANDLER]) => ({
      id: expect.any(String),
      instanceId,
      startedAt: expect.any(Date),
      handlers,
    });
    expect(await app.control.cluster.instances()).toEqual([
      named(names[0]),
      named(names[1]),
      named('app', []),
      named(names[2]),
      named(names[3]),
    ]);
    await Promise.all(engines.map((engine) => engine.close()));
    expect((await harness.other.liveInstances()).rows).toEqual([]);
  });

  it('counts and lists the stored tasks in each state alike', async () => {
    const jobs = { fails: fail, hangs: () => runsEnd };
    await open({ report: ({ input }) => jobs[input]?.(), unused() {} });
    await open({ unused() {} });
    const schedule = (key: string, options: object) =>
      app.stored.schedule(key, { handler: 'report', ...options });
    await schedule('done', { at: PAST });
    await schedule('failed', { at: PAST, input: 'fails' });
    await schedule('failed-paused', { at: PAST, input: 'fails' });
    await schedule('gone', { at: PAST, input: 'fails' });
    await schedule('retried', { at: PAST, input: 'fails', retries: 1, retryDelayMs: 3_600_000 });
    await schedule('running', { at: PAST, input: 'hangs' });
    await schedule('triggered', { handler: ODD_HANDLER });
    await schedule('upper', { handler: 'Report', retries: 2 });
    await app.control.trigger('triggered');
    for (const key of ['done', 'failed', 'failed-paused', 'gone', 'retried']) await until(key, 'lastRun');
    await until('running', 'running');
    await app.control.setPaused('failed-paused', true);
    await app.stored.unschedule('gone');

    expect(await app.control.cluster.handlers()).toEqual([
      { ...NONE, name: 'Report', tasks: 1 },
      { name: 'report', instances: 1, tasks: 5, running: 1, paused: 1, failed: 2, pending: 1, due: 0 },
      { ...NONE, name: 'unused', instances: 2 },
      { ...NONE, name: ODD_HANDLER, tasks: 1, pending: 1, due: 1, dueSince: expect.any(Date) },
    ]);
    const states = { running: ['running'], paused: ['failed-paused'], failed: ['failed', 'retried'] };
    expect(await listed({ handler: 'report' })).toEqual({ ...states, pending: ['retried'] });
    expect(await listed()).toEqual({ ...states, pending: ['retried', 'triggered'] });
    expect(await app.control.list({ state: 'failed', limit: 1, after: 'failed' })).toMatchObject([
      { key: 'retried' },
    ]);
  });

  it("finds declared tasks and lock keys by state, and takes no shard's state for its task's", async () => {
    await app.host('declared', {}, fail);
    await app.host('shards', { shards: 2 }, ({ shard }) => (shard.index === 0 ? fail() : runsEnd));
    await app.host('shard-retry', { shards: 2, retries: 1, retryDelayMs: 600_000 }, fail);
    await app.call('lock', fail).catch(() => {});
    for (const key of ['declared', 'shards', 'shard-retry']) await app.control.trigger(key);
    await until('declared', 'lastRun');
    await waitFor(async () => (await harness.row('shards')).state.sharded?.failed.length, 'a shard to fail');
    await waitFor(async () => (await harness.row('shard-retry')).state.sharded?.retries.length, 'a retry');

    const expected = {
      running: ['shard-retry', 'shards'],
      paused: [],
      failed: ['declared', 'lock'],
      pending: [],
    };
    expect([await marked(), await listed()]).toEqual([expected, expected]);
    expect((await listed({ kind: 'lock' })).failed).toEqual(['lock']);
    expect(await listed({ kind: 'declared' })).toEqual({ ...expected, failed: ['declared'] });
    expect(await app.control.cluster.handlers()).toEqual([]);
  });

  it('lists a run as failed and its retry as pending once its lease is over, before anyone has written that', async () => {
    await app.stored.schedule('a', { handler: 'report', retries: 1 });
    const holder = {
      origin: 'trigger',
      attempt: 1,
      claimId: 'c',
      runId: 'r',
      token: 1,
      instanceId: 'dead',
    } as const;
    const { state } = await harness.row('a');
    const startedAt = (await harness.now()) - 2000;
    const lease = { startedAt, leaseUntil: startedAt + 1000, timeoutAt: startedAt + 600_000 };
    // With no wake time, so that no poll finds it.
    const index = { kind: 'stored', owner: 'report', status: STATUS_FLAGS.running } as const;
    await harness.put('a', { ...index, state: { ...state, holder: { ...holder, ...lease } } });
    expect((await marked()).running).toEqual(['a']);
    expect(await listed()).toEqual({ running: [], paused: [], failed: ['a'], pending: ['a'] });
  });
}
