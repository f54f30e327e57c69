import { setImmediate as nextTurn } from 'node:timers/promises';
import { jest } from '@jest/globals';
import {
  currentRun,
  ExclusiveCron,
  Pooled,
  TaskHandler,
  type TaskRun,
  tryCurrentRun,
  WorkerPool,
} from 'nestjs-task-lock';
import { withoutLock, withRun } from 'nestjs-task-lock/testing';
import { refusal } from '../nest/app.js';

class Base {
  readonly done: unknown[] = [];

  @TaskHandler('remind')
  async remind(run?: Partial<TaskRun>) {
    return { given: run, current: currentRun() };
  }
}

class Handlers extends Base {
  @TaskHandler('fan-out')
  async fanOut() {
    void this.item();
  }

  @Pooled()
  async item() {
    await nextTurn();
    this.done.push(currentRun().key);
  }

  @ExclusiveCron('job')
  async job() {
    return this.remind();
  }
}

describe('a handler under withoutLock', () => {
  test('gets a run of its own, also as currentRun(), and only on that object', async () => {
    const { given, current } = await withoutLock(new Handlers(), { input: 1 }).remind();
    expect(given).toBe(current);
    expect(current).toMatchObject({ key: 'remind', input: 1, attempt: 1 });
    await expect(new Handlers().remind()).rejects.toMatchObject({ code: 'NO_RUN' });
  });

  test("takes its argument's fields over those given to withoutLock, for that call", async () => {
    const handlers = withoutLock(new Handlers(), { input: 1, attempt: 2 });
    expect((await handlers.remind({ input: 5 })).current).toMatchObject({ input: 5, attempt: 2 });
    expect((await handlers.remind()).current).toMatchObject({ input: 1, fencingToken: 2 });
  });

  test('is handed any other argument as it is', async () => {
    const other = { input: 5, tenant: 'a' };
    expect((await withoutLock(new Handlers()).remind(other)).given).toBe(other);
  });

  test('is an ordinary call from inside a run', async () => {
    expect(await withoutLock(new Handlers()).job()).toMatchObject({
      given: undefined,
      current: { key: 'job' },
    });
  });

  test('waits for its pooled work', async () => {
    const handlers = withoutLock(new Handlers());
    await handlers.fanOut();
    expect(handlers.done).toEqual(['fan-out']);
  });

  test('follows the latest withoutLock, and can be spied on', async () => {
    const handlers = withoutLock(withoutLock(new Handlers(), { input: 1 }), { input: 2 });
    const spy = jest.spyOn(handlers, 'remind');
    expect((await handlers.remind()).current.input).toBe(2);
    expect(spy).toHaveBeenCalledTimes(1);
  });
});

describe('withRun', () => {
  test('gives any code a run, waits for its pooled work, and leaves none behind', async () => {
    const done = [];
    const value = await withRun({ attempt: 3 }, (run) => {
      void new WorkerPool().run(() => nextTurn().then(() => done.push(currentRun() === run)));
      return run.attempt;
    });
    expect([value, done, tryCurrentRun()]).toEqual([3, [true], undefined]);
  });

  test("passes on the job's error, and refuses bad arguments", async () => {
    await expect(withRun({}, () => JSON.parse('{'))).rejects.toThrow(/JSON/);
    await expect(withRun({ inptu: 1 } as never, () => {})).rejects.toThrow(/Unknown option "inptu"/);
    await expect(withRun({}, undefined)).rejects.toThrow(/must be a function/);
  });
});

test.each<[string, (input: unknown) => Promise<TaskRun>]>([
  ['withRun', (input) => withRun({ input }, (run) => run)],
  ['withoutLock', async (input) => (await withoutLock(new Handlers(), { input }).job()).current],
  ["a handler's argument", async (input) => (await withoutLock(new Handlers()).remind({ input })).current],
])('the input of %s goes through JSON as a real one does', async (_, runWith) => {
  expect((await runWith({ at: new Date(0) })).input).toEqual({ at: '1970-01-01T00:00:00.000Z' });
  await expect(runWith({ ids: new Set() })).rejects.toMatchObject(
    refusal('INVALID_OPTION', 'input.ids is a Set'),
  );
});
