import { afterEach, beforeEach, expect, it, jest } from '@jest/globals';
import { Test, type TestingModule } from '@nestjs/testing';
import { TaskManager } from 'nestjs-task-lock';
import { ManualClock, MemoryTaskStore, TASK_LOCK_CLOCK, TASK_LOCK_STORE } from 'nestjs-task-lock/testing';
import { AppModule, Mailer } from './app.module.js';

const HOUR = 3_600_000;
const send = jest.fn<Mailer['send']>();
let clock: ManualClock;
let apps: TestingModule[];

async function boot(store: MemoryTaskStore) {
  const app = await Test.createTestingModule({ imports: [AppModule] })
    .overrideProvider(TASK_LOCK_STORE)
    .useValue(store)
    .overrideProvider(TASK_LOCK_CLOCK)
    .useValue(clock)
    .overrideProvider(Mailer)
    .useValue({ send })
    .compile();
  app.useLogger(false);
  return app.init();
}

beforeEach(async () => {
  send.mockReset();
  clock = new ManualClock('2030-01-01T00:00:00Z');
  const store = new MemoryTaskStore();
  apps = [await boot(store), await boot(store)];
});

afterEach(() => Promise.all(apps.map((app) => app.close())));

it('sends one digest a day from two instances', async () => {
  await clock.advance(7 * 24 * HOUR);
  expect(send).toHaveBeenCalledTimes(7);
});

it('tries again when the mail server is down', async () => {
  send.mockRejectedValueOnce(new Error('Connection refused'));
  await clock.advance(6 * HOUR);
  const history = await apps[0].get(TaskManager).history('digest');
  expect(history.map((run) => run.status)).toEqual(['succeeded', 'failed']);
});

it('is still running at 05:15 when the mail takes half an hour', async () => {
  send.mockImplementation(() => clock.sleep(HOUR / 2));
  await clock.advance(5.25 * HOUR);
  expect((await apps[0].get(TaskManager).get('digest'))?.running).toBeDefined();
  await clock.advance(HOUR);
});
