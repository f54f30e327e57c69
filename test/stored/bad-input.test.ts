import { ExclusiveCron, TaskHandler } from 'nestjs-task-lock';
import { boot, HOUR, jobs, refusal } from '../nest/app.js';
import { at, worker } from './workers.js';

const circular: any = {};
circular.self = circular;

test.each<[object, string, string]>([
  [{ evryMs: HOUR }, 'INVALID_OPTION', 'Unknown option "evryMs"'],
  [{ cron: '0 8 * * *', everyMs: HOUR }, 'INVALID_SCHEDULE', 'cron and everyMs'],
  [{ cron: '0 8 * * *', at: at(0) }, 'INVALID_SCHEDULE', 'cron and at'],
  [{ at: undefined }, 'INVALID_SCHEDULE', 'at is undefined'],
  [{ at: new Date('soon') }, 'INVALID_OPTION', 'at is Invalid Date'],
  [{ at: '2030-03-01T08:00:00' }, 'INVALID_OPTION', 'a zone'],
  [{ at: '2030-02-30T08:00:00Z' }, 'INVALID_OPTION', 'a day that exists'],
  [{ at: 1_900_000_000 }, 'INVALID_OPTION', 'a Date'],
  [{ at: at(0), catchUp: 'all' }, 'INVALID_OPTION', 'catchUp has no effect'],
  [{ at: at(0), timeZone: 'Asia/Tokyo' }, 'INVALID_SCHEDULE', 'timeZone has no effect'],
  [{ cron: '0 12 * * ? *' }, 'INVALID_SCHEDULE', 'AWS'],
  [{ follows: 'b' }, 'INVALID_OPTION', 'cannot have follows'],
  [{ shards: 4 }, 'INVALID_OPTION', 'cannot have shards'],
  [{ waitMs: 1 }, 'INVALID_OPTION', 'Unknown option "waitMs"'],
  [{ retries: -1 }, 'INVALID_OPTION', 'retries'],
  [{ input: { ids: [1, new Map()] } }, 'INVALID_OPTION', 'input.ids[1] is a Map'],
  [{ input: { 'the sum': NaN } }, 'INVALID_OPTION', 'input["the sum"] is NaN'],
  [{ input: { run() {} } }, 'INVALID_OPTION', 'input.run is a Function'],
  [{ input: { id: 1n } }, 'INVALID_OPTION', 'input.id is a BigInt'],
  [{ input: [undefined] }, 'INVALID_OPTION', 'input[0] is undefined'],
  [{ input: { due: new Date(NaN) } }, 'INVALID_OPTION', 'input.due is an invalid Date'],
  [{ input: circular }, 'INVALID_OPTION', 'circular'],
  [{ input: 'é'.repeat(32 * 1024) }, 'INPUT_TOO_LARGE', '64 KiB'],
  ...[undefined, '', ' report', 'a"b', 'x'.repeat(51), worker].map((handler): [object, string, string] => [
    { handler },
    'INVALID_OPTION',
    "The handler's name",
  ]),
])(
  'schedule refuses bad options with their cause, and the task stays as it was: %#',
  async (options, code, cause) => {
    const { manager } = await worker();
    await manager.schedule('a', { handler: 'report', everyMs: HOUR, input: 1 });
    const before = await manager.get('a');
    await expect(manager.schedule('a', { handler: 'report', ...options })).rejects.toMatchObject(
      refusal(code, '"a"', cause),
    );
    expect(await manager.get('a')).toEqual(before);
  },
);

test.each<[string, () => any[], string]>([
  [
    'two handlers of one name',
    () => [jobs([TaskHandler('x')]), jobs([TaskHandler('x')])],
    'both the handler "x"',
  ],
  ['a bad name', () => [jobs([TaskHandler('')])], "Jobs.run: The handler's name"],
  ['a schedule', () => [jobs([TaskHandler('x', { cron: '@daily' } as never)])], 'Unknown option "cron"'],
  ['no room', () => [jobs([TaskHandler('x', { maxPerInstance: 0 })])], 'maxPerInstance'],
  ['a second lock', () => [jobs([TaskHandler('x'), ExclusiveCron('y')])], 'remove @ExclusiveCron'],
])('the boot fails over %s', async (_, providers, cause) => {
  await expect(boot({ providers: providers() })).rejects.toMatchObject(refusal('INVALID_OPTION', cause));
});

test("a handler's class may be provided twice, and calling its method is an ordinary call", async () => {
  const Jobs = jobs([TaskHandler('x')], (value) => value);
  const { app, manager } = await boot({ providers: [Jobs, { provide: 'twin', useClass: Jobs }] });
  expect([await app.get(Jobs).run(7), await manager.list()]).toEqual([7, []]);
});

test.each([{ kind: 'cron' }, { limit: 0 }, { limit: 1001 }, { search: 7 }, { after: 7 }, { page: 2 }, null])(
  'list refuses the filter %j',
  async (filter) => {
    const { manager } = await boot();
    await expect(manager.list(filter as never)).rejects.toMatchObject({ code: 'INVALID_OPTION' });
  },
);
