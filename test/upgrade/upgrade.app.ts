// The app of both releases. Its config has `handlers` by name and `jobs` by key.
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TaskLockModule, TaskLockService, TaskManager } from 'nestjs-task-lock';
import { DataSource } from 'typeorm';
import { handlersFor } from '../e2e/fixtures/handlers.js';
import { finish, type Job, perform, providersFor } from '../e2e/fixtures/jobs.js';
import { bootInstance, config, createApp } from '../e2e/harness/app.js';

const handlers = handlersFor(config.handlers);

/** It shares the DataSource, which a boot that fails would leave open. */
function createAppOn(dataSource: DataSource) {
  @Module({ imports: [TaskLockModule.forRoot({ ...config.options, dataSource })] })
  class SecondModule {}
  return NestFactory.createApplicationContext(SecondModule, { logger: false, abortOnError: false });
}

await bootInstance({ providers: [...handlers, ...providersFor(config.jobs)] }, (app) => ({
  finish,
  runExclusive: (key: string, job: Job = {}) =>
    app.get(TaskLockService).runExclusive(key, (run) => perform(run, job), job.options),
  register: (key: string, job: Job = {}) =>
    app.get(TaskManager).register(key, (run) => perform(run, job), job.options),
  /** Boots a second app in this process and closes it, which is much quicker than a new process. */
  async bootAgain() {
    const second = await (config.redis ? createApp({}) : createAppOn(app.get(DataSource)));
    await second.close();
  },
}));
