// A stored task's input and result can reach the runs of declared tasks, whose own data the dashboard shows.
import { expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { TaskHandler } from 'nestjs-task-lock';
import { TaskLockDashboardModule } from 'nestjs-task-lock/dashboard';
import { waitFor } from '../support/wait.js';
import { LEAP_DAY, type TestApp, withApp } from './app.js';
import { EchoHandler } from './echo.handler.js';

@Injectable()
class FailingHandler {
  @TaskHandler('failing')
  async fail() {
    throw new Error('down');
  }
}

const SETUP = {
  imports: [
    TaskLockDashboardModule.forRoot({ path: 'plain', unprotected: true }),
    TaskLockDashboardModule.forRoot({ path: 'edit', editStoredTasks: true, unprotected: true }),
  ],
  providers: [EchoHandler, FailingHandler],
  options: { history: { inputs: true } },
};
const STORED = { handler: 'echo', ...LEAP_DAY, input: 'secret' };
const echo = (run) => run.setResult(run.input);

const lastRunOf = ({ tasks }: TestApp, key: string) =>
  waitFor(async () => (await tasks.get(key)).lastRun, `a run of ${key}`);

async function expectHidden({ get }: TestApp, { key, id }) {
  for (const path of [
    `api/tasks/${key}/runs`,
    `api/runs/${id}`,
    `view/task?task=${key}&open=${id}`,
    `view/run?run=${id}`,
  ]) {
    const shows = async (dashboard: string) =>
      JSON.stringify((await get(`/${dashboard}/${path}`)).body).includes('secret');
    expect([path, await shows('edit'), await shows('plain')]).toEqual([path, true, false]);
  }
}

test('it stays hidden all the way down a chain', () =>
  withApp('express', SETUP, async (app) => {
    await app.tasks.schedule('stored', STORED);
    await app.tasks.register('second', echo, { follows: 'stored' });
    await app.tasks.register('third', echo, { follows: 'second' });
    await app.tasks.triggerAndWait('stored');
    for (const key of ['second', 'third']) await expectHidden(app, await lastRunOf(app, key));
  }));

test("and in a trigger that takes over a follower's failed work", () =>
  withApp('express', SETUP, async (app) => {
    await app.tasks.schedule('stored', STORED);
    await app.tasks.register('follower', () => Promise.reject(new Error('down')), { follows: 'stored' });
    await app.tasks.triggerAndWait('stored');
    const { scheduledAt } = await lastRunOf(app, 'follower');
    await expectHidden(app, await app.tasks.triggerAndWait('follower', { scheduledAt }));
  }));

test("and in a follower's shards", () =>
  withApp('express', SETUP, async (app) => {
    await app.tasks.schedule('stored', STORED);
    await app.tasks.register('follower', () => {}, { follows: 'stored', shards: 2 });
    await app.tasks.triggerAndWait('stored');
    const whole = await lastRunOf(app, 'follower');
    await expectHidden(app, whole);
    const { body } = await app.get(`/plain/api/runs/${whole.id}/shards`);
    expect([body.length, JSON.stringify(body).includes('secret')]).toEqual([2, false]);
  }));

test('and once the code declares the key, whose own runs then show', () =>
  withApp('express', SETUP, async (app) => {
    await app.tasks.schedule('moved', STORED);
    await app.tasks.register('follower', echo, { follows: 'moved' });
    const stored = await app.tasks.triggerAndWait('moved', { input: 'secret' });
    const followed = await lastRunOf(app, 'follower');
    await app.tasks.register('moved', echo, LEAP_DAY);
    await expectHidden(app, stored);
    await expectHidden(app, followed);

    await app.tasks.triggerAndWait('moved', { input: 'public' });
    await waitFor(async () => (await lastRunOf(app, 'follower')).id !== followed.id, 'the next run');
    for (const key of ['moved', 'follower']) {
      const { body } = await app.get(`/plain/api/tasks/${key}/runs`);
      expect(body[0]).toMatchObject({ input: 'public', result: 'public' });
    }
  }));

test("and when the code that declares the key retries the stored task's trigger", () =>
  withApp('express', SETUP, async (app) => {
    await app.tasks.schedule('moved', { ...STORED, handler: 'failing' });
    const { id } = await app.tasks.triggerAndWait('moved', { input: 'secret' });
    await app.tasks.register('moved', echo, LEAP_DAY);
    await app.tasks.retry('moved', { runId: id });
    await waitFor(async () => (await lastRunOf(app, 'moved')).id !== id, 'the retry');
    await expectHidden(app, await lastRunOf(app, 'moved'));
  }));
