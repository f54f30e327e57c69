// Boots three apps on one memory store, lets three minutes pass, shuts one down during a run, and prints what happened.
import { Global, Inject, Module } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { Cron, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { ExclusiveCron, TaskLockModule, TaskManager, tryCurrentRun } from 'nestjs-task-lock';
import { ManualClock, MemoryTaskStore, TASK_LOCK_CLOCK } from 'nestjs-task-lock/testing';

const MINUTE = 60_000;
const START = Date.UTC(2030, 0, 1);
const clock = new ManualClock(START, { patienceMs: 200 });
const store = new MemoryTaskStore();
const report = { runs: [], early: [], shutdown: [], logs: [], liveTimers: [], error: undefined };
const note = () =>
  report.runs.push(`${tryCurrentRun().key} ${(+tryCurrentRun().scheduledAt - START) / MINUTE}`);
let finishLongRun: () => void;

class Jobs {
  @Cron('* * * * *', { name: 'named' }) @ExclusiveCron('cron') async cron() {
    note();
  }
  @ExclusiveCron('interval') @Interval(MINUTE) async interval() {
    note();
  }
  @Cron('* * * * *') @ExclusiveCron('paused') async paused() {
    note();
  }
  @ExclusiveCron('long') async long() {
    await new Promise<void>((resolve) => (finishLongRun = resolve));
    report.shutdown.push('run ended');
  }
}

/** It injects nothing of ours, so nothing makes Nest start our module before its own. */
class Hooks {
  constructor(@Inject(ModuleRef) private readonly moduleRef: ModuleRef) {}
  private get tasks() {
    return this.moduleRef.get(TaskManager, { strict: false });
  }
  onModuleInit() {
    return this.tasks.pause('paused');
  }
  async onApplicationBootstrap() {
    await new Promise((resolve) => setImmediate(resolve));
    if (apps.length === 1 && (await this.tasks.list()).length > 1) report.early.push('declared');
  }
  onModuleDestroy() {
    report.shutdown.push('destroyed');
  }
}

@Global()
@Module({ providers: [Hooks] })
class Early {}

const apps = [];
const log = (message) => report.logs.push(message);

async function boot() {
  const imports = [Early, ScheduleModule.forRoot(), TaskLockModule.forRoot({ store })];
  const builder = Test.createTestingModule({ imports, providers: [Jobs, Hooks] });
  builder
    .setLogger({ log() {}, warn: log, error: log })
    .overrideProvider(TASK_LOCK_CLOCK)
    .useValue(clock);
  apps.push(await builder.compile());
  await apps.at(-1).init();
}

try {
  for (let count = 0; count < 3; count++) await boot();
  await clock.advance(3 * MINUTE);
  const long = apps[0].get(Jobs).long();
  while (!finishLongRun) await new Promise((resolve) => setImmediate(resolve));
  const closed = apps[0].close();
  await new Promise((resolve) => setImmediate(resolve));
  finishLongRun();
  await Promise.all([closed, long]);
} catch ({ code, message }) {
  report.error = { code, message };
}
// Only one that Nest made for the method itself has an interval this short, or a cron job with a timer.
for (const registry of apps.map((app) => app.get(SchedulerRegistry))) {
  for (const [name, job] of registry?.getCronJobs() ?? []) if (job._timeout) report.liveTimers.push(name);
  for (const name of registry?.getIntervals() ?? [])
    if (registry.getInterval(name)._repeat === MINUTE) report.liveTimers.push(name);
}
process.stdout.write(JSON.stringify(report), () => process.exit());
