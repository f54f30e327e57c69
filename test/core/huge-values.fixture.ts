// Hands small values with a huge text to all that takes a user's value. The test gives it too small a heap for that text.
import 'reflect-metadata';
import { type LoggerService, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TaskLockModule, TaskLockService, TaskManager, withRunLog } from 'nestjs-task-lock';
import { MemoryTaskStore } from 'nestjs-task-lock/testing';

const text = 'é€'.repeat(512 * 1024);
const many = <T>(value: T): T[] => Array.from({ length: 400 }, () => value);
const fields = (value: unknown) => Object.fromEntries(many(value).map((each, index) => [`f${index}`, each]));

const VALUES = {
  values: many(text),
  fields: fields(text),
  keys: many({ [text]: 1 }),
  keysInFields: fields({ [text]: 1 }),
  wide: fields(fields(fields(fields(1)))),
  errors: fields(new Error(text)),
  errorWithFields: Object.assign(new Error('small'), fields({ [text]: 1 })),
  map: new Map([[1, fields({ [text]: 1 })]]),
  buffer: Buffer.alloc(100 * 1024 * 1024),
};

class App {}
Module({ imports: [TaskLockModule.forRoot({ store: new MemoryTaskStore() })] })(App);
const app = await NestFactory.createApplicationContext(App, { logger: false });
const [tasks, locks] = [app.get(TaskManager), app.get(TaskLockService)];
const logger = withRunLog<LoggerService>({ log() {}, warn() {}, error() {} });
const codeOf = (call: Promise<unknown>) => call.catch((error) => error.code);
await tasks.register('job', () => {});

const report = {};
const before = process.cpuUsage();
for (const [name, value] of Object.entries(VALUES)) {
  const codes = new Set([
    await codeOf(tasks.trigger('job', { input: value })),
    await codeOf(tasks.triggerAndWait('job', { input: value })),
    await codeOf(tasks.schedule('stored', { handler: 'h', input: value })),
    await codeOf(locks.runExclusive('result', (run) => run.setResult(value))),
  ]);
  await codeOf(tasks.trigger(value as never));
  await codeOf(
    locks.runExclusive(name, (run) => {
      run.log(value);
      run.progress(value as never);
      logger.log(value);
      logger.log('%s', value, 'context');
      logger.log('%j'.repeat(400), ...many(text), 'context');
      throw Object.assign(new Error('', { cause: value }), { message: value });
    }),
  );
  await codeOf(locks.runExclusive('thrown', () => Promise.reject(value)));
  const [{ id, status }] = await tasks.history(name);
  report[name] = [...codes, status, (await tasks.getRunLog(id)).lines.length].map(String).join();
}
console.log(JSON.stringify({ report, cpuMs: process.cpuUsage(before).user / 1000 }));
await app.close();
