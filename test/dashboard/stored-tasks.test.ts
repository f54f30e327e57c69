import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { TaskLockDashboardModule } from 'nestjs-task-lock/dashboard';
import { waitFor } from '../support/wait.js';
import { ADAPTERS, bootApp, LEAP_DAY, type TestApp, withApp } from './app.js';
import { EchoHandler } from './echo.handler.js';

const [PLAIN, EDIT, WATCH] = ['/plain/api/tasks', '/edit/api/tasks', '/watch/api/tasks'];
const input = { token: 'secret' };
const DEFINITION = { handler: 'echo', ...LEAP_DAY, input };

/** Every request that would edit the stored task at `path`, or run it with another input. */
const editsOf = (path: string): [string, string, unknown][] => [
  ['PUT', path, { handler: 'echo', input: 'other' }],
  ['PUT', `${path}/`, { handler: 'echo', input: 'other' }],
  ['DELETE', path, {}],
  ['PUT', `${path}/schedule`, { everyMs: 3_600_000 }],
  ['DELETE', `${path}/schedule`, {}],
  ...['other', null, 0, false, ''].map((other): any => ['POST', `${path}/trigger`, { input: other }]),
];

describe.each(ADAPTERS)('stored tasks on %s', (adapter) => {
  let app: TestApp;
  beforeAll(async () => {
    app = await bootApp(adapter, {
      providers: [EchoHandler],
      imports: [
        { path: 'plain' },
        { path: 'edit', editStoredTasks: true },
        { path: 'watch', editStoredTasks: true, readOnly: true },
      ].map((options) => TaskLockDashboardModule.forRoot({ unprotected: true, ...options })),
    });
  });
  afterAll(() => app.close());

  const textOf = async (path: string) => {
    const { status, body } = await app.get(path);
    expect([path, status]).toEqual([path, 200]);
    return JSON.stringify(body);
  };

  test.each(['9007199254740993', '-1e999'])(
    'an input with the number %s is refused, not rounded',
    async (id) => {
      await app.tasks.schedule('exact', DEFINITION);
      const field = `"input":{"ids":[${id}]}`;
      for (const answer of [
        await app.send('PUT', `${EDIT}/exact`, `{"handler":"echo",${field}}`),
        await app.send('POST', `${EDIT}/exact/trigger`, `{${field}}`),
      ])
        expect(answer).toMatchObject({
          status: 400,
          body: { message: expect.stringContaining('double quotes') },
        });
      await app.tasks.unschedule('exact');
    },
  );

  test('bounds and jitter go in and out as JSON, and the next run includes them', async () => {
    const timing = { startAt: '2999-03-01T08:07:00.000Z', endAt: '2999-04-01T00:00:00.000Z', jitterMs: 1000 };
    const definition = { handler: 'echo', everyMs: 3_600_000, ...timing };
    expect((await app.send('PUT', `${EDIT}/trial`, definition)).status).toBe(201);
    expect(
      await app.send('PUT', `${EDIT}/trial`, { ...definition, endAt: '2999-01-01T00:00Z' }),
    ).toMatchObject({
      status: 400,
      body: { message: expect.stringContaining('before the startAt') },
    });
    const nextRunAt = expect.stringMatching(/^2999-03-01T08:07:00\.(?!000)/);
    expect((await app.get(`${EDIT}/trial`)).body).toMatchObject({ ...timing, options: timing, nextRunAt });
    await app.tasks.unschedule('trial');
  });

  test('without editStoredTasks no route shows an input or a result, also after unschedule', async () => {
    await app.tasks.schedule('hidden', DEFINITION);
    const { id, result } = await app.tasks.triggerAndWait('hidden');
    expect(result).toEqual(input);
    for (const path of [
      PLAIN,
      `${PLAIN}?kind=stored`,
      `${PLAIN}/hidden`,
      `${PLAIN}/-?key=hidden`,
      `${PLAIN}/hidden/runs`,
      `/plain/api/runs/${id}`,
      '/plain/view/overview?search=hidden',
      '/plain/view/stored',
      `/plain/view/task?task=hidden&open=${id}`,
      `/plain/view/run?run=${id}`,
    ]) {
      const text = await textOf(path);
      expect(text).toContain('"hidden"');
      expect(text).not.toContain('secret');
    }
    for (const path of [`${PLAIN}/hidden/changes`, '/plain/view/task?task=hidden&runs=changes'])
      expect(await textOf(path)).not.toContain('secret');
    await app.tasks.unschedule('hidden');
    expect(await textOf(`/plain/view/run?run=${id}`)).not.toContain('secret');
    expect(await textOf(`${PLAIN}/hidden/runs`)).not.toContain('secret');
    await app.locks.runExclusive('hidden', async () => {
      expect(await textOf(`${PLAIN}/hidden/runs`)).not.toContain('secret');
    });
    expect(await textOf(`${EDIT}/hidden/runs`)).toContain('secret');
  });

  test("a declared task's result needs no editStoredTasks", async () => {
    await app.tasks.register('declared', (run) => run.setResult({ rows: 3 }), LEAP_DAY);
    await app.tasks.triggerAndWait('declared');
    expect((await app.get(`${PLAIN}/declared/runs`)).body).toMatchObject([{ result: { rows: 3 } }]);
  });

  test.each([
    [PLAIN, 'STORED_TASKS_PROTECTED'],
    [WATCH, 'READ_ONLY'],
  ])('%s refuses every edit with %s', async (api, code) => {
    await app.tasks.schedule('guarded', DEFINITION);
    await app.tasks.reschedule('guarded', { cron: '0 6 29 2 *' });
    const before = await app.tasks.get('guarded');
    const create = ['PUT', `${api}/new`, DEFINITION] as const;
    for (const [method, path, body] of [...editsOf(`${api}/guarded`), create]) {
      const answer = await app.send(method, path, body);
      expect([method, path, answer.status, answer.body.code]).toEqual([method, path, 403, code]);
    }
    expect(await app.tasks.get('guarded')).toEqual(before);
    expect(await app.tasks.get('new')).toBeUndefined();
  });

  test('without editStoredTasks one can still be paused, resumed, cancelled and run as it is stored', async () => {
    await app.tasks.schedule('steered', DEFINITION);
    const statuses = [];
    for (const action of ['pause', 'resume', 'cancel', 'trigger'])
      statuses.push((await app.send('POST', `${PLAIN}/steered/${action}`)).status);
    expect(statuses).toEqual([204, 204, 200, 202]);
  });

  test('with it, creates, shows, edits, runs and deletes one, and logs no input', async () => {
    const path = `${EDIT}/report%3A42`;
    app.logs.length = 0;
    expect(await app.send('PUT', path, DEFINITION)).toMatchObject({
      status: 201,
      body: { result: 'created' },
    });
    expect(await app.send('PUT', path, DEFINITION)).toMatchObject({
      status: 200,
      body: { result: 'unchanged' },
    });
    for (const api of [EDIT, WATCH])
      expect((await app.get(`${api}/report%3A42`)).body).toMatchObject({ kind: 'stored', input });
    expect((await app.send('PUT', `${path}/schedule`, { cron: '0 6 29 2 *' })).status).toBe(204);
    expect((await app.send('DELETE', `${path}/schedule`)).status).toBe(204);

    const once = { handler: 'echo', at: '2999-01-01T09:00:00+09:00', input };
    expect((await app.send('PUT', path, once)).body).toEqual({ result: 'replaced' });
    expect((await app.get(path)).body.at).toBe('2999-01-01T00:00:00.000Z');
    const { body } = await app.send('POST', `${path}/trigger`, { input: 'another secret' });
    const run = await waitFor(
      async () => (await app.get(`${path}/runs`)).body.find((it) => it.finishedAt),
      'the run',
    );
    expect(run).toMatchObject({ id: body.id, result: 'another secret' });

    expect((await app.send('DELETE', path)).body).toEqual({ unscheduled: true });
    expect((await app.send('DELETE', path)).body).toEqual({ unscheduled: false });
    expect((await app.get(path)).status).toBe(404);
    const log = app.logs.map(({ message }) => message).join('\n');
    expect(log).toMatch(
      /scheduled \(handler "echo", created\)[^]*reset to the stored schedule[^]*was unscheduled by/,
    );
    expect(log).not.toContain('secret');
  });

  test('lists with the filter, a page at a time', async () => {
    for (const key of ['page:1', 'page:2', 'page:3', 'page%'])
      await app.tasks.schedule(key, { handler: 'paged' });
    await app.tasks.register('page:code', () => {});
    const keys = async (query: string) => (await app.get(`${PLAIN}?${query}`)).body.map(({ key }) => key);
    expect(await keys('handler=paged&search=PAGE:&limit=2')).toEqual(['page:1', 'page:2']);
    expect(await keys('handler=paged&limit=2&after=page:2')).toEqual(['page:3']);
    expect(await keys('kind=declared&search=page')).toEqual(['page:code']);
    expect(await keys('search=%25')).toEqual(['page%']);
    expect(await keys('kind=&search=')).toEqual(await keys(''));
  });

  test.each<[string, string, unknown, number, RegExp]>([
    ['GET', '?kind=cron', undefined, 400, /kind is "cron"/],
    ['GET', '?limit=ten', undefined, 400, /limit is "ten"/],
    ['GET', '?limit=1001', undefined, 400, /1000/],
    ['PUT', '/strict', {}, 400, /handler's name/],
    ['PUT', '/strict', [DEFINITION], 400, /JSON object/],
    ['PUT', '/strict', { ...DEFINITION, inputs: 1 }, 400, /"inputs"/],
    ['PUT', '/strict', { ...DEFINITION, everyMs: 1000 }, 400, /one schedule/],
    ['PUT', '/strict', { ...DEFINITION, follows: 'other' }, 400, /cannot have follows/],
    ['PUT', '/strict', { handler: 'echo', at: '2999-01-01T09:00' }, 400, /zone/],
    ['PUT', '/strict', { handler: 'echo', at: null }, 400, /at is null/],
    ['PUT', '/strict', { ...DEFINITION, input: 'x'.repeat(65_536) }, 413, /64 KiB/],
    ['PUT', '/strict/schedule', { everyMs: 1000 }, 400, /runs once/],
    ['DELETE', '/strict', { force: true }, 400, /"force"/],
    ['PUT', '/in-code', DEFINITION, 400, /declared in the code/],
    ['DELETE', '/in-code', {}, 400, /declared in code/],
  ])('bad request %#, %s %s, is refused with its cause and changes nothing', async (...row) => {
    const [method, path, body, status, message] = row;
    await app.tasks.schedule('strict', { handler: 'echo', at: '2999-01-01T00:00Z', input });
    await app.tasks.register('in-code', () => {}, LEAP_DAY);
    const read = () => Promise.all([app.tasks.get('strict'), app.tasks.get('in-code')]);
    const before = await read();
    expect(await app.send(method, EDIT + path, body)).toMatchObject({
      status,
      body: { message: expect.stringMatching(message) },
    });
    expect(await read()).toEqual(before);
  });
});

test('editStoredTasks takes only a boolean, or the text of one', async () => {
  const imports = (editStoredTasks: any) => [
    TaskLockDashboardModule.forRoot({ unprotected: true, editStoredTasks }),
  ];
  await expect(bootApp('express', { imports: imports('sometimes') })).rejects.toThrow(
    /editStoredTasks is "sometimes"/,
  );
  await withApp('express', { imports: imports('false') }, async (app) => {
    expect((await app.send('PUT', '/tasks/api/tasks/new', DEFINITION)).status).toBe(403);
  });
});
