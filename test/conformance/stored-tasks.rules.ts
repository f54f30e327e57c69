import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { systemClock } from '../../lib/engine/runtime/system-clock.js';
import { waitFor } from '../support/wait.js';
import { Harness, range, type StoreFixture } from './harness.js';
import { type OpenEngine, openEngine } from './open-engine.js';

const PAST = new Date(Date.now() - 3_600_000);
const FAR = new Date('2999-01-01T00:00:00Z');
/** As long as a name may be, and full of what SQL, LIKE and Lua patterns give a meaning to. */
const ODD_HANDLER = "报告 %_!'[a-z]^$/.".padEnd(50, 'x');

/** The rows are written by real engines, so these also check the index that the state machine gives them. */
export function storedTaskRules(createFixture: () => StoreFixture | Promise<StoreFixture>) {
  let harness: Harness;
  let fixture: StoreFixture;
  let engines: OpenEngine[];
  let app: OpenEngine;

  async function open(handlers = {}) {
    engines.push(await openEngine(await fixture.createStore(), systemClock, { pollMs: 50 }, handlers));
    return engines.at(-1);
  }
  const keys = async (filter: object) => (await app.control.list(filter)).map(({ key }) => key);

  beforeEach(async () => {
    [harness, fixture, engines] = [new Harness(), await createFixture(), []];
    await harness.open(fixture);
    app = await open();
  });

  afterEach(async () => {
    await Promise.all(engines.map((engine) => engine.close()));
    await harness.close();
  });

  it("polls a handler's due tasks as one entry, and gives them a page at a time, earliest first", async () => {
    const times = { report: [3, 1, 2], Report: [5], 'report-2': [6], [ODD_HANDLER]: [4] };
    const start = (await harness.now()) + 3_600_000;
    for (const [handler, offsets] of Object.entries(times)) {
      for (const ms of offsets) await app.stored.schedule(`k${ms}`, { handler, at: new Date(start + ms) });
    }
    await app.stored.schedule('later', { handler: 'report', at: FAR });
    await app.stored.schedule('idle', { handler: 'idle' });

    const names = [...Object.keys(times), 'idle', 'rep_rt'];
    const { rows, queues } = await harness.other.poll({ withinMs: 7_200_000, queues: names });
    expect(rows).toEqual([]);
    expect(Object.fromEntries([...queues].map(([handler, wakeAt]) => [handler, wakeAt - start]))).toEqual({
      report: 1,
      Report: 5,
      'report-2': 6,
      [ODD_HANDLER]: 4,
    });
    const page = async (handler: string, limit: number) =>
      (await harness.other.listQueue(handler, limit, 7_200_000)).rows.map(({ key, wakeAt }) => [
        key,
        wakeAt - start,
      ]);
    expect(await page('report', 2)).toEqual([
      ['k1', 1],
      ['k2', 2],
    ]);
    expect(await page('report', 9)).toHaveLength(3);
    expect([await page(ODD_HANDLER, 9), await page('idle', 9), await page('rep_rt', 9)]).toEqual([
      [['k4', 4]],
      [],
      [],
    ]);
    expect((await harness.other.poll({ withinMs: 0, queues: names })).queues.size).toBe(0);
  });

  it('runs each of several pages of due tasks once, over two instances', async () => {
    const ran: string[] = [];
    await Promise.all(
      range(700).map((id) => app.stored.schedule(`k${id}`, { handler: ODD_HANDLER, at: PAST })),
    );
    await Promise.all(range(2).map(() => open({ [ODD_HANDLER]: ({ key }) => ran.push(key) })));
    await waitFor(
      async () => (await harness.other.listQueue(ODD_HANDLER, 1, 0)).rows.length === 0 && ran.length >= 700,
      'the backlog to end',
    );
    expect([ran.length, new Set(ran).size]).toEqual([700, 700]);
  });

  it('runs each enqueued task once, and one whose key is given twice at once too', async () => {
    const ran: unknown[] = [];
    const worker = await open({ mail: ({ input }) => ran.push(input) });
    const calls = range(20).flatMap((id) => [
      app.stored.enqueue('mail', `random ${id}`, {}),
      ...[app, worker].map(({ stored }) => stored.enqueue('mail', `given ${id}`, { key: `k${id}` })),
    ]);
    const enqueued = new Set((await Promise.all(calls)).map(({ key }) => key));
    const hasEnded = async () => (await app.control.list({})).every(({ outcome }) => outcome);
    await waitFor(hasEnded, 'all to end');
    expect([enqueued.size, ran.length, new Set(ran).size]).toEqual([40, 40, 40]);
  });

  it('knows which handlers are live', async () => {
    for (const handler of [ODD_HANDLER, 'report', 'Report'])
      await app.stored.schedule(handler, { handler, at: FAR });
    const missing = async () =>
      (await app.control.health()).problems.map(({ code, handler }) => `${code} ${handler}`).sort();
    const worker = await open({ [ODD_HANDLER]() {}, report() {} });
    expect(await missing()).toEqual(['NO_INSTANCE Report']);
    await worker.close();
    expect(await missing()).toHaveLength(3);
  });

  it('lists by kind and handler, in pages', async () => {
    await app.host('declared', {}, () => {});
    await app.call('lock', () => {});
    for (const id of range(7))
      await app.stored.schedule(`s${id}`, { handler: id % 2 ? 'odd' : 'Odd', at: FAR });
    await app.stored.unschedule('s1');
    expect([await keys({ kind: 'declared' }), await keys({ kind: 'lock' })]).toEqual([
      ['declared'],
      ['lock'],
    ]);
    expect(await keys({ handler: 'odd' })).toEqual(['s3', 's5']);
    expect(await keys({ handler: 'odd', kind: 'lock' })).toEqual([]);
    expect(await keys({ kind: 'stored', limit: 2 })).toEqual(['s0', 's2']);
    expect(await keys({ limit: 3, after: 'lock' })).toEqual(['s0', 's2', 's3']);
    expect([await keys({ limit: 3, after: 's5' }), await keys({ after: 's6' })]).toEqual([['s6'], []]);
    expect(await app.control.list({})).toEqual(await app.control.list());
  });

  it('searches keys for text, in any case', async () => {
    const all = ['100%', '100x', 'a!b', "a'b", 'a.b', 'a\\b', 'a_b', 'Änderung', 'endung', '任务 😀'];
    for (const key of all) await app.stored.schedule(key, { handler: 'report' });
    for (const text of ['%', '!', "'", '.', '\\', '_', '😀', ' '])
      expect(await keys({ search: text })).toEqual(all.filter((key) => key.includes(text)));
    expect([await keys({ search: 'äND', limit: 1 }), await keys({ search: '0X' })]).toEqual([
      ['Änderung'],
      ['100x'],
    ]);
    for (const search of ['report', '\0', '\ud83d', 'x'.repeat(100_000)])
      expect(await keys({ search })).toEqual([]);
  });

  it("carries each success to another instance's follower, and waits for a run there", async () => {
    const inputs: unknown[] = [];
    await (await open()).host('transform', { follows: '出口 %' }, ({ input }) => inputs.push(input));
    for (const result of range(5)) {
      await app.call('出口 %', (run) => run.setResult(result));
      if (result % 2 === 0) await waitFor(() => inputs.length > result, 'the follower to run');
    }
    expect(await app.waiting.triggerAndWait('transform', { input: 'by hand' })).toMatchObject({
      status: 'succeeded',
    });
    expect(inputs).toEqual([0, 1, 2, 3, 4, 'by hand']);
  });
}
