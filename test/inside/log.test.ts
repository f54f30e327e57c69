import { ConsoleLogger, Logger } from '@nestjs/common';
import { currentRun, withRunLog, WorkerPool } from 'nestjs-task-lock';
import { boot, clock, HOUR, MINUTE, refusal, START, store } from '../nest/app.js';
import { biller, lastWhole } from '../shards/billing.js';
import { bootWith } from './mortal.js';

async function logOf(work: (run: any, app: any) => unknown, options = {}) {
  const { app, locks, manager } = await boot({ options });
  let id: string;
  await locks.runExclusive('job', (run) => ((id = run.id), work(run, app)));
  const log = await manager.getRunLog(id);
  return { ...log, id, manager, messages: log.lines.map(({ message }) => message) };
}

test('lines reach another instance within two seconds, and after gives only the new ones', async () => {
  const [{ locks }, { manager }] = [await boot(), await boot()];
  const run = await locks.startTask('job');
  run.log('one');
  await clock.advance(2000);
  expect(await manager.getRunLog(run.id)).toEqual({
    lines: [{ seq: 1, at: new Date(START), level: 'log', message: 'one' }],
    dropped: 0,
  });
  run.log('two');
  await locks.endTask(run);
  run.log('after the end');
  await clock.advance(2000);
  expect((await manager.getRunLog(run.id, { after: 1 })).lines).toEqual([
    { seq: 2, at: new Date(START + 2000), level: 'log', message: 'two' },
  ]);
  expect([await manager.history('job'), await manager.getRunLog('no-such-run')]).toMatchObject([
    [{ id: run.id }],
    { lines: [], dropped: 0 },
  ]);
});

test('a long log keeps its first and last lines within 256 KiB, and counts the rest', async () => {
  const { lines, dropped } = await logOf((run) => {
    for (let line = 1; line <= 50_000; line++) run.log(`line ${line}`);
  });
  expect([lines[0].message, lines.at(-1).message, lines.length + dropped]).toEqual([
    'line 1',
    'line 50000',
    50_000,
  ]);
  expect(lines.filter(({ seq }, at) => seq !== (lines[at - 1]?.seq ?? 0) + 1)).toHaveLength(1);
  const bytes = JSON.stringify(
    lines.map(({ seq, at, level, message }) => [seq, at.getTime(), level, message]),
  ).length;
  expect([bytes > 230 * 1024, bytes <= 256 * 1024]).toEqual([true, true]);
});

test('a line of any shape or size is stored as text', async () => {
  const cycle: any = { id: 1 };
  cycle.self = cycle;
  const unreadable = { [Symbol.for('nodejs.util.inspect.custom')]: () => JSON.parse('{') };
  const odd = [
    cycle,
    'a\0b',
    'half \ud83d',
    '\u0001'.repeat(5_000_000),
    undefined,
    7n,
    new Error('Out of paper'),
    unreadable,
  ];
  const { messages } = await logOf((run) => odd.forEach((value) => run.log(value)));
  expect(messages).toEqual([
    expect.stringMatching(/id: 1, self: \[Circular/),
    'a�b',
    'half �',
    `${'\u0001'.repeat(1999)}…`,
    'undefined',
    '7n',
    expect.stringMatching(/^Error: Out of paper\n +at /),
    '[a value that cannot be shown]',
  ]);
});

test('lines that the store could not take are written later, and the job never knows', async () => {
  const { locks, manager } = await boot();
  const run = await locks.startTask('job');
  store.down = true;
  run.log('during the outage');
  await clock.advance(3000);
  store.down = false;
  await clock.advance(1000);
  expect([(await manager.getRunLog(run.id)).lines.length, run.signal.aborted]).toEqual([1, false]);
  await locks.endTask(run);
});

test('a slow write costs a job that has ended neither its lease nor its last lines', async () => {
  const { locks, manager } = await bootWith((name) => name === 'putRecords' && clock.sleep(4000));
  const work = (run) => (run.log('first'), clock.sleep(1500).then(() => run.log('last')));
  void locks.runExclusive('job', work, { leaseMs: 2000 });
  const seen = new Set<string>();
  for (let step = 0; step < 12; step++) {
    await clock.advance(500);
    seen.add((await manager.history('job'))[0].status);
  }
  expect([...seen]).toEqual(['running', 'succeeded']);
  const [{ id }] = await manager.history('job');
  expect((await manager.getRunLog(id)).lines).toMatchObject([{ message: 'first' }, { message: 'last' }]);
});

test("a stale holder's late lines go to its own log, and not to its successor's", async () => {
  const { locks, manager } = await boot();
  const stale = await locks.startTask('job', 1000);
  await clock.advance(2000);
  const next = await locks.startTask('job');
  stale.log('stale');
  next.log('next');
  await Promise.all([stale, next].map((run) => locks.endTask(run)));
  const logs = await Promise.all([stale, next].map(({ id }) => manager.getRunLog(id)));
  expect(logs).toMatchObject([{ lines: [{ message: 'stale' }] }, { lines: [{ message: 'next' }] }]);
});

test('each shard has its own log', async () => {
  const { manager } = await biller(
    'a',
    { maxPerInstance: 4 },
    (run) => (run.log(`shard ${run.shard.index}`), clock.sleep(MINUTE)),
  );
  await clock.advance(HOUR + 2 * MINUTE);
  const { whole, shards } = await lastWhole(manager);
  const logs = await Promise.all([...shards, whole].map(({ id }) => manager.getRunLog(id)));
  expect(logs.map(({ lines }) => lines.map(({ message }) => message))).toEqual([
    ['shard 0'],
    ['shard 1'],
    ['shard 2'],
    ['shard 3'],
    [],
  ]);
});

test('logs count toward no limit, and go with their records', async () => {
  const { locks, manager } = await boot({ options: { history: { maxPerTask: 2 } } });
  for (let run = 0; run < 5; run++) await locks.runExclusive('job', ({ log }) => log('x'));
  await clock.advance(0);
  expect([(await manager.history('job')).length, store.entries('log').length]).toEqual([2, 2]);
  await manager.remove('job');
  expect(store.entries('log').length).toBe(0);
});

test('with history off there is none', async () => {
  expect((await logOf((run) => run.log('x'), { history: false })).lines).toEqual([]);
  expect(store.entries('log').length).toBe(0);
});

describe('withRunLog', () => {
  class Recording extends ConsoleLogger {
    readonly printed: unknown[] = [];
    protected override printStackTrace() {}
    protected override printMessages(messages: unknown[]) {
      this.printed.push(...messages);
    }
  }

  test("copies what Nest's Logger gets inside a run and its pooled items, from the level log up", async () => {
    const inner = new Recording();
    const logger = new Logger('Billing');
    const { lines } = await logOf(async (_, app) => {
      app.useLogger(withRunLog(inner));
      logger.debug('debug');
      logger.error('failed', 'a stack');
      await app
        .get(WorkerPool)
        .forEach([1], async (item) => logger.warn(`item ${item} of ${currentRun().key}`));
    });
    logger.log('outside');
    expect(lines).toMatchObject([
      { level: 'error', message: 'failed' },
      { level: 'warn', message: 'item 1 of job' },
    ]);
    expect(inner.printed).toEqual(expect.arrayContaining(['debug', 'failed', 'item 1 of job', 'outside']));
  });

  test('takes a level, and refuses a logger that would call itself', async () => {
    const logger = withRunLog(new Recording(), { level: 'debug' });
    expect((await logOf(() => [logger.verbose('verbose'), logger.debug('debug')])).messages).toEqual([
      'debug',
    ]);
    expect(() => withRunLog(new Logger())).toThrow(
      expect.objectContaining(refusal('INVALID_OPTION', 'new ConsoleLogger')),
    );
    expect(() => withRunLog(undefined, { level: 'info' as never })).toThrow(/level is "info"/);
  });
});
