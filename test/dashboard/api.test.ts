import { once } from 'node:events';
import { afterAll, beforeAll, describe, expect, jest, test } from '@jest/globals';
import { TaskLockError } from 'nestjs-task-lock';
import { TaskLockDashboardModule } from 'nestjs-task-lock/dashboard';
import { MemoryConnection } from '../../lib/stores/memory/memory.connection.js';
import { waitFor } from '../support/wait.js';
import { ADAPTERS, bootApp, LEAP_DAY, type TestApp } from './app.js';

const API = '/tasks/api/tasks';
const AWKWARD_KEYS = [
  'reports/2030/q1',
  '/',
  '.',
  '..',
  '-',
  'runs',
  'api/tasks',
  '100%',
  '%2F%25',
  'what?a=b&key=c#d',
  'a+b c;d\\e',
  ' padded ',
  'two\nlines',
  '__proto__',
  '日报 ✉️',
  'k'.repeat(191),
  '😀'.repeat(191),
];

describe.each(ADAPTERS)('the API on %s', (adapter) => {
  let app: TestApp;
  beforeAll(async () => {
    app = await bootApp(adapter, { imports: [TaskLockDashboardModule.forRoot({ unprotected: true })] });
  });
  afterAll(() => app.close());

  const declare = (key: string, work: (run) => unknown = () => {}) => app.tasks.register(key, work, LEAP_DAY);
  const ended = (id: string) =>
    waitFor(async () => {
      const run = await app.tasks.getRun(id);
      return run?.finishedAt && run;
    }, 'the run to end');

  test('lists and gets what TaskManager has, with times in ISO 8601', async () => {
    await declare('listed');
    const task = await app.tasks.get('listed');
    const expected = { ...task, nextRunAt: task.nextRunAt.toISOString() };
    expect((await app.get(API)).body).toContainEqual(expected);
    expect(await app.get(`${API}/listed`)).toMatchObject({ status: 200, body: expected });
  });

  test('pauses and resumes', async () => {
    await declare('paused');
    expect((await app.send('POST', `${API}/paused/pause`)).status).toBe(204);
    expect((await app.tasks.get('paused')).paused).toBe(true);
    expect((await app.send('POST', `${API}/paused/resume`)).status).toBe(204);
    expect((await app.tasks.get('paused')).paused).toBe(false);
  });

  test('a trigger hands its input and tick to the job, and answers with the id of the run', async () => {
    const seen = [];
    await declare('triggered', ({ input, scheduledAt }) =>
      seen.push({ input, tick: scheduledAt.toISOString() }),
    );
    const input = { ids: [1, 2], note: '<b>é</b>' };
    const { status, body } = await app.send('POST', `${API}/triggered/trigger`, {
      input,
      scheduledAt: '2020-01-31T13:00+08:00',
    });
    expect(status).toBe(202);
    expect((await ended(body.id)).status).toBe('succeeded');
    expect(seen).toEqual([{ input, tick: '2020-01-31T05:00:00.000Z' }]);
  });

  test('a trigger runs the shards that it names', async () => {
    const seen = [];
    await app.tasks.register('sharded', ({ shard }) => seen.push(shard.index), { shards: 4 });
    const { body } = await app.send('POST', `${API}/sharded/trigger`, { shards: [1, 3] });
    expect([(await ended(body.id)).shards, seen]).toEqual([{ succeeded: 2 }, [1, 3]]);
  });

  test('a second waiting trigger is a conflict, and cancel says whether there was anything to cancel', async () => {
    await declare('endless', (run) => once(run.signal, 'abort'));
    const cancel = async () => (await app.send('POST', `${API}/endless/cancel`)).body;
    expect(await cancel()).toEqual({ cancelled: false });
    const first = await app.send('POST', `${API}/endless/trigger`);
    await waitFor(async () => (await app.tasks.get('endless')).running, 'the run to start');
    const second = await app.send('POST', `${API}/endless/trigger`);
    expect(await app.send('POST', `${API}/endless/trigger`)).toMatchObject({
      status: 409,
      body: { code: 'TRIGGER_PENDING' },
    });
    for (const { body } of [first, second]) {
      expect(await cancel()).toEqual({ cancelled: true });
      expect((await ended(body.id)).status).toBe('cancelled');
    }
  });

  test('overrides a schedule and resets it', async () => {
    await declare('moved');
    const schedule = { cron: '0 6 29 2 *', timeZone: 'Asia/Shanghai' };
    expect((await app.send('PUT', `${API}/moved/schedule`, schedule)).status).toBe(204);
    expect(await app.tasks.get('moved')).toMatchObject({ schedule, declaredSchedule: LEAP_DAY });
    expect((await app.send('DELETE', `${API}/moved/schedule`)).status).toBe(204);
    expect(await app.tasks.get('moved')).toMatchObject({ schedule: LEAP_DAY, overridden: false });
  });

  test('pages through the history, newest first', async () => {
    await declare('paged');
    const ids = [];
    for (let count = 0; count < 3; count++)
      ids.unshift((await ended((await app.tasks.trigger('paged')).id)).id);
    const page = async (query: string) =>
      (await app.get(`${API}/paged/runs?${query}`)).body.map(({ id }) => id);
    expect(await page('')).toEqual(ids);
    expect(await page('limit=2')).toEqual(ids.slice(0, 2));
    expect(await page(`limit=2&before=${ids[1]}`)).toEqual(ids.slice(2));
  });

  test.each(AWKWARD_KEYS)('the key %j works in the path and in the query', async (key) => {
    await declare(key);
    const encoded = encodeURIComponent(key);
    expect((await app.send('POST', `${API}/${encoded}/pause`)).status).toBe(204);
    expect((await app.get(`${API}/${encoded}`)).body).toMatchObject({ key, paused: true });
    expect((await app.get(`${API}/${encoded}/runs`)).body).toEqual([]);
    expect((await app.send('POST', `${API}/-/resume?key=${encoded}`)).status).toBe(204);
    expect((await app.get(`${API}/-?key=${encoded}`)).body).toMatchObject({ key, paused: false });
  });

  test.each<[string, string, unknown, number, RegExp]>([
    ['GET', 'nope', undefined, 404, /no task "nope"/],
    ['GET', 'nope/runs', undefined, 404, /no task "nope"/],
    ['POST', 'nope/pause', {}, 404, /no task "nope"/],
    ['POST', 'nope/trigger', {}, 404, /no task "nope"/],
    ['GET', 'strict/pause', undefined, 404, /no such route/],
    ['POST', 'strict/explode', {}, 404, /no such route/],
    ['GET', '-?key=', undefined, 400, /empty/],
    ['GET', `-?key=${'k'.repeat(192)}`, undefined, 400, /191/],
    ['GET', '%E0%A4%A', undefined, 400, /%E0%A4%A/],
    ['POST', 'other/pause?key=strict', {}, 400, /both the path and the query/],
    ['GET', 'strict/runs?limit=ten', undefined, 400, /limit is "ten"/],
    ['GET', 'strict/runs?limit=1001', undefined, 400, /1000/],
    ['PUT', 'strict/schedule', { cron: '61 * * * *' }, 400, /"61 \* \* \* \*"/],
    ['PUT', 'strict/schedule', { cron: '0 0 30 2 *' }, 400, /never fires/],
    ['PUT', 'strict/schedule', { cron: '@daily', timeZone: 'Mars/Base' }, 400, /Mars\/Base/],
    ['PUT', 'strict/schedule', { everyMs: -5 }, 400, /everyMs is -5/],
    ['PUT', 'strict/schedule', { cron: '@daily', timezone: 'UTC' }, 400, /"timezone".*timeZone/],
    ['PUT', 'strict/schedule', {}, 400, /needs cron/],
    ['POST', 'strict/trigger', { customerId: 7 }, 400, /"customerId".*input/],
    ['POST', 'strict/trigger', [1], 400, /JSON object/],
    ['POST', 'strict/trigger', { shards: '1' }, 400, /a list of/],
    ['POST', 'strict/trigger', '{"input":', 400, /JSON/],
    ['POST', 'strict/trigger', { scheduledAt: '2020-01-31T05:00' }, 400, /with its zone/],
    ['POST', 'strict/trigger', { scheduledAt: '2020-02-30T05:00Z' }, 400, /2020-02-30/],
    ['POST', 'strict/trigger', { input: 'x'.repeat(65_536) }, 413, /64 KiB|65536/],
  ])('bad request %#, %s %s, is refused with its cause and changes nothing', async (...row) => {
    const [method, path, body, status, message] = row;
    await declare('strict');
    const before = await app.tasks.get('strict');
    expect(await app.send(method, `${API}/${path}`, body)).toMatchObject({
      status,
      body: { message: expect.stringMatching(message) },
    });
    expect(await app.tasks.get('strict')).toEqual(before);
  });

  test('each change is logged on one line, without the input; a refused one is not', async () => {
    await declare('logged\nERROR forged');
    const path = `${API}/logged%0AERROR%20forged`;
    app.logs.length = 0;
    await app.send('POST', `${path}/cancel`);
    await app.send('POST', `${path}/pause`);
    await app.send('POST', `${path}/resume`);
    await app.send('PUT', `${path}/schedule`, { cron: 'never' });
    await app.send('PUT', `${path}/schedule`, { cron: '0 6 29 2 *' });
    await app.send('DELETE', `${path}/schedule`);
    const { body } = await app.send('POST', `${path}/trigger`, { input: 'secret' });
    expect(
      app.logs.filter(({ context }) => context === 'TaskLockDashboard').map(({ message }) => message),
    ).toEqual(
      [
        'cancelled while idle',
        'paused',
        'resumed',
        'rescheduled (cron "0 6 29 2 *")',
        "reset to the code's schedule",
        `triggered (run ${body.id})`,
      ].map((done) => `Task "logged\\nERROR forged" was ${done} by an unnamed user at "127.0.0.1"`),
    );
  });

  test('a store that is down gives 503, and the page still loads', async () => {
    await declare('cut-off');
    const failure = new TaskLockError('STORE_UNAVAILABLE', 'The store is down.');
    const spies = (['read', 'listKeys', 'change'] as const).map((method) =>
      jest.spyOn(MemoryConnection.prototype, method).mockRejectedValue(failure as never),
    );
    try {
      const answers = await Promise.all([
        app.get(API),
        app.get(`${API}/cut-off`),
        app.get('/tasks/view/overview'),
        app.send('POST', `${API}/cut-off/pause`),
      ]);
      for (const answer of answers)
        expect(answer).toMatchObject({ status: 503, body: { code: 'STORE_UNAVAILABLE' } });
      expect((await app.get('/tasks')).status).toBe(200);
    } finally {
      for (const spy of spies) spy.mockRestore();
    }
    expect((await app.get('/tasks/view/overview')).status).toBe(200);
  });
});
