// Many short jobs that ignore their signal, so that only the fence stands between a stale holder and its write.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable, Optional } from '@nestjs/common';
import {
  currentRun,
  ExclusiveCron,
  TaskHandler,
  TaskLockService,
  TaskManager,
  type TaskOptions,
  type TaskRun,
} from 'nestjs-task-lock';
import { DataSource } from 'typeorm';
import { bootInstance, config, record, recordRun } from '../e2e/harness/app.js';
import { workInSlices } from '../support/slices.js';

const work = () => sleep(randomInt(80));
const note = (event: string, run: TaskRun, fields = {}) =>
  recordRun(event, run, { shard: run.shard.index, ...fields });

async function workAndWrite(run: TaskRun, dataSource: DataSource) {
  const { shard, fencingToken } = run;
  // Shards write side by side, each under a fence of its own.
  const key = shard.count > 1 ? `${run.key}/${shard.index}` : run.key;
  // This run has taken over, so the number of earlier holders' writes must never change again.
  const [{ total }] = await dataSource.query(
    `SELECT COUNT(*) AS total FROM fenced_writes WHERE task = '${key}' AND token < ${fencingToken}`,
  );
  note('count', run, { earlierWrites: Number(total) });
  await work();
  await run.transaction(async (manager) => {
    await manager.query(`INSERT INTO fenced_writes (task, token) VALUES ('${key}', ${fencingToken})`);
    // SQLite has one writer at a time, so there the wait would hold up every key.
    if (config.database.type !== 'better-sqlite3') await work();
  });
}

async function perform(run: TaskRun, body: () => unknown) {
  note('start', run);
  try {
    run.setResult(`result of ${run.id}`);
    await body();
    note('end', run, { wasTold: run.signal.aborted });
  } catch (error) {
    note('end', run, { wasTold: run.signal.aborted, code: error.code });
    throw error;
  }
}

function provider(decorator: MethodDecorator, body: (run: TaskRun, dataSource?: DataSource) => unknown) {
  @Injectable()
  class ChaosJob {
    constructor(@Optional() @Inject(DataSource) private readonly dataSource?: DataSource) {}

    @decorator
    async run() {
      const run = currentRun();
      await perform(run, () => body(run, this.dataSource));
    }
  }
  return ChaosJob;
}

const tick = (run: TaskRun, dataSource?: DataSource) => (dataSource ? workAndWrite(run, dataSource) : work());

/** Each page is a write of its own, under a name that has its tick and its number. */
async function exportPages(run: TaskRun, dataSource?: DataSource) {
  const first = (run.lastCheckpoint as number) ?? 0;
  note('resume', run, { page: first });
  for (let page = first; page < config.pages; page++) {
    run.stopping.throwIfAborted();
    await work();
    if (!dataSource) await run.checkpoint(page + 1);
    else {
      await run.transaction(async (manager) => {
        const name = `${run.key}/${+run.scheduledAt}/${page}`;
        await manager.query(
          `INSERT INTO fenced_writes (task, token) VALUES ('${name}', ${run.fencingToken})`,
        );
        await run.checkpoint(page + 1, manager);
      });
    }
    note('saved', run, { page: page + 1 });
  }
}

function failAtFirst({ attempt }: TaskRun) {
  if (attempt === 1) throw new Error('The first attempt always fails.');
}

const declare = (tasks: Record<string, TaskOptions>, body: (run: TaskRun) => unknown) =>
  Object.entries(tasks).map(([key, options]) => provider(ExclusiveCron(key, options), body));

const providers = [
  ...declare(config.tasks, tick),
  ...declare(config.exports, exportPages),
  ...declare(config.followers, () => {}),
  ...declare(config.triggered, failAtFirst),
  ...Object.entries<object>(config.handlers).map(([name, options]) =>
    provider(TaskHandler(name, options), tick),
  ),
];

/** A refusal is expected now and then: the store may be down, or another's trigger pending. */
async function repeat(step: () => Promise<unknown>) {
  for (;;) {
    await step().catch((error) => error.code ?? record('crash', { message: error.stack }));
    // Seldom enough to leave the ticks their room on SQLite, which has one writer.
    await sleep(1000, undefined, { ref: false });
  }
}

await bootInstance({ providers }, (app) => {
  let asked = 0;
  for (const key of Object.keys(config.triggered)) {
    void repeat(async () => {
      const input = `${config.name} ${++asked}`;
      const { id: runId, status, attempt } = await app.get(TaskManager).triggerAndWait(key, { input });
      record('answer', { key, input, runId, status, attempt });
    });
  }
  for (const [key, options] of Object.entries<object>(config.locks))
    void repeat(() => app.get(TaskLockService).runExclusive(key, (run) => perform(run, work), options));
  return { workInSlices };
});
