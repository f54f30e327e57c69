import { Inject } from '@nestjs/common';
import { Cron, type CronOptions, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { CronJob, CronTime } from 'cron';
import { currentRun, ExclusiveCron, TaskLockModule } from 'nestjs-task-lock';
import { waitFor } from '../support/wait.js';
import { boot, clock, HOUR, jobs, logs, MINUTE, type SetUp, START } from './app.js';

let runs: (number | 'call')[];
beforeEach(() => void (runs = []));

/** The minute of each tick that ran. */
function noteRun() {
  const { scheduledAt } = currentRun();
  runs.push(scheduledAt ? (scheduledAt.getTime() - START) / MINUTE : 'call');
}

async function bootWith(timer: MethodDecorator, { providers = [], ...setUp }: SetUp = {}) {
  const booted = await boot({
    providers: [jobs([timer, ExclusiveCron('job')], noteRun), ...providers],
    ...setUp,
  });
  return { ...booted, registry: booted.app.get(SchedulerRegistry) };
}

const everyMinute = (options?: CronOptions) => Cron('* * * * *', options);

/** Calls the job from the app's own `onApplicationBootstrap`. */
function atBootstrap(steer: (job: CronJob) => unknown) {
  class Steers {
    constructor(@Inject(SchedulerRegistry) readonly registry: SchedulerRegistry) {}
    onApplicationBootstrap() {
      steer(this.registry.getCronJob('job'));
    }
  }
  return { providers: [Steers] };
}

test('stop and start switch this instance', async () => {
  const job = (await bootWith(everyMinute({ name: 'named' }))).registry.getCronJob('named');
  await clock.advance(MINUTE);
  await job.stop();
  expect(job.isActive).toBe(false);
  await clock.advance(2 * MINUTE + 1000);
  expect(runs).toEqual([1]);
  job.start();
  expect(job.isActive).toBe(true);
  await clock.advance(MINUTE);
  expect(runs.at(-1)).toBe(4);
});

test('stop leaves the ticks to the other instances', async () => {
  const stopped = await bootWith(everyMinute(), { options: { instanceId: 'stopped' } });
  await bootWith(everyMinute(), { options: { instanceId: 'other' } });
  await stopped.registry.getCronJob('job').stop();
  await clock.advance(5 * MINUTE);
  expect((await stopped.manager.history('job')).map((run) => run.instanceId)).toEqual(Array(5).fill('other'));
});

test("stop works from the app's onApplicationBootstrap", async () => {
  const { manager } = await bootWith(
    everyMinute(),
    atBootstrap((job) => job.stop()),
  );
  await clock.advance(2 * MINUTE);
  expect([runs, await manager.list()]).toEqual([[], []]);
});

test('a disabled job declares nothing until it is started', async () => {
  const { registry, manager } = await bootWith(everyMinute({ disabled: true }));
  await clock.advance(2 * MINUTE);
  expect(await manager.list()).toEqual([]);
  registry.getCronJob('job').start();
  await clock.advance(MINUTE);
  expect(runs).toEqual([3]);
});

test('start does not beat enabled: false', async () => {
  const job = (await bootWith(everyMinute(), { options: { enabled: false } })).registry.getCronJob('job');
  job.start();
  await clock.advance(2 * MINUTE);
  expect([runs, job.isActive]).toEqual([[], false]);
});

test('initialDelay holds the first ticks back', async () => {
  await bootWith(everyMinute({ initialDelay: 2.5 * MINUTE }));
  await clock.advance(4 * MINUTE);
  expect(runs).toEqual([3, 4]);
});

test('a job that is deleted during its initialDelay never starts', async () => {
  (await bootWith(everyMinute({ initialDelay: MINUTE }))).registry.deleteCronJob('job');
  await clock.advance(3 * MINUTE);
  expect(runs).toEqual([]);
});

test('initialDelay leaves no timer at shutdown', async () => {
  await (await bootWith(everyMinute({ initialDelay: HOUR }))).app.close();
  expect(clock.pending.size).toBe(0);
});

test.each([
  ['cronJobs', everyMinute, []],
  ['intervals', () => Interval(MINUTE), []],
  ['intervals', everyMinute, [1]],
])('%s: false switches off its own kind only', async (option, timer, expected) => {
  await bootWith(timer(), {
    imports: [TaskLockModule.forRoot(), ScheduleModule.forRoot({ [option]: false })],
  });
  await clock.advance(MINUTE);
  expect(runs).toEqual(expected);
});

test.each([
  ['deleteCronJob', everyMinute, (registry) => registry.deleteCronJob('job')],
  ['deleteInterval', () => Interval('named', MINUTE), (registry) => registry.deleteInterval('named')],
  ['clearInterval', () => Interval(MINUTE), (registry) => clearInterval(registry.getInterval('job'))],
])('%s ends the ticks', async (_, timer, remove) => {
  const { registry } = await bootWith(timer());
  await clock.advance(MINUTE);
  remove(registry);
  await clock.advance(2 * MINUTE);
  expect(runs).toEqual([1]);
});

test("a job of the app's own that takes a deleted name is left alone", async () => {
  const { registry } = await bootWith(everyMinute());
  registry.deleteCronJob('job');
  const own = new CronJob('0 0 1 1 *', () => {});
  registry.addCronJob('job', own);
  own.start();
  await clock.advance(MINUTE);
  expect(runs).toEqual([]);
});

test('fireOnTick is a direct call', async () => {
  await (await bootWith(everyMinute())).registry.getCronJob('job').fireOnTick();
  await waitFor(() => runs.length > 0, 'the call');
  expect(runs).toEqual(['call']);
});

test('setTime reschedules the task for every instance', async () => {
  const [first, second] = [await bootWith(everyMinute()), await bootWith(everyMinute())];
  first.registry.getCronJob('job').setTime(new CronTime('*/2 * * * *', 'Asia/Tokyo'));
  await clock.advance(4 * MINUTE);
  expect(runs).toEqual([2, 4]);
  expect((await second.manager.get('job')).schedule).toEqual({ cron: '*/2 * * * *', timeZone: 'Asia/Tokyo' });
});

test('setTime works at bootstrap, before the task was ever declared', async () => {
  await bootWith(
    everyMinute(),
    atBootstrap((job) => job.setTime(new CronTime('*/2 * * * *'))),
  );
  await clock.advance(2 * MINUTE);
  expect([runs, logs]).toEqual([[2], []]);
});

test.each([
  ['before', 0],
  ['long before', 10_000],
  ['after', 0],
])('setTime %s the first start of a disabled job takes effect', async (when, waitMs) => {
  const job = (await bootWith(everyMinute({ disabled: true }))).registry.getCronJob('job');
  if (when === 'after') job.start();
  job.setTime(new CronTime('*/2 * * * *'));
  if (waitMs) await clock.advance(waitMs);
  job.start();
  await clock.advance(2 * MINUTE);
  expect([runs, logs]).toEqual([[2], []]);
});

test('setTime throws for a date, and the schedule goes on', async () => {
  const job = (await bootWith(everyMinute())).registry.getCronJob('job');
  expect(() => job.setTime(new CronTime(new Date(START + HOUR)))).toThrow(/single date/);
  await clock.advance(MINUTE);
  expect(runs).toEqual([1]);
});

test.each([
  ['0 0 5 * * ?', { timeZone: 'Asia/Tokyo' }, '2030-01-02T05:00:00.000+09:00'],
  ['0 0 5 L * *', { utcOffset: -210 }, '2030-01-31T05:00:00.000-03:30'],
])('the registry holds a real CronJob that tells the truth about %j', async (cron, options, next) => {
  const job = (await bootWith(Cron(cron, options))).registry.getCronJob('job');
  expect(job).toBeInstanceOf(CronJob);
  expect([job.cronTime.source, job.nextDate().toISO(), job.lastDate()]).toEqual([cron, next, null]);
  expect(job.nextDates(3)).toHaveLength(3);
  await clock.advance(Date.parse(next) - START);
  expect(job.lastDate()).toEqual(new Date(next));
});
