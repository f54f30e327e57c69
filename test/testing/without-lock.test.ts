import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { CronTask, currentRun, ExclusiveCron, Pooled, type TaskRun, WorkerPool } from 'nestjs-task-lock';
import { withoutLock } from 'nestjs-task-lock/testing';

class Jobs {
  readonly done: string[] = [];

  @ExclusiveCron('job')
  async job<T>(work: (run: TaskRun) => T) {
    return work(currentRun());
  }

  @Pooled('a pool that only the app has')
  async item(name: string) {
    await nextTurn();
    this.done.push(`${name} in ${currentRun().key}`);
  }

  @Pooled()
  async double(value: number) {
    return 2 * value;
  }
}

class Invoices extends CronTask<number> {
  readonly charged: [number, unknown][] = [];

  constructor(options = {}) {
    super('invoices', { cron: '0 0 * * *', ...options });
  }

  protected findTaskList() {
    return [1, 2, 3];
  }

  protected doOneTask(item: number) {
    if (item === currentRun().input) throw new Error(`Card ${item} was declined`);
    this.charged.push([item, currentRun().attempt]);
  }
}

describe('withoutLock', () => {
  it('makes one object work, and no other of its class', async () => {
    const jobs = new Jobs();
    expect(withoutLock(jobs)).toBe(jobs);
    expect(await jobs.job(() => 'result')).toBe('result');
    await expect(new Jobs().job(() => {})).rejects.toMatchObject({ code: 'NOT_WIRED' });
  });

  it('gives each call a run of its own, and a nested call the same run', async () => {
    const jobs = withoutLock(new Jobs());
    const [first, second] = await Promise.all([jobs.job((run) => run), jobs.job((run) => run)]);
    expect([first, second]).toMatchObject([
      { key: 'job', attempt: 1, fencingToken: 1, signal: { aborted: false } },
      { key: 'job', attempt: 1, fencingToken: 2 },
    ]);
    expect(first.id).not.toBe(second.id);
    expect(await jobs.job((outer) => jobs.job((inner) => inner === outer))).toBe(true);
  });

  it('shows the overrides as the current run', async () => {
    const dates = { scheduledAt: new Date(1), lastSuccessAt: new Date(2) };
    const overrides = { key: 'other', id: 'run-1', attempt: 3, fencingToken: 0, input: [1], ...dates };
    expect(await withoutLock(new Jobs(), overrides).job((run) => run)).toMatchObject(overrides);
  });

  it("passes on the job's error", async () => {
    const error = new Error('declined');
    await expect(withoutLock(new Jobs()).job(() => Promise.reject(error))).rejects.toBe(error);
  });

  it('uses the transaction and the fenced that it is given', async () => {
    const manager = {} as never;
    const jobs = withoutLock(new Jobs(), {
      transaction: (work) => work(manager),
      fenced: async (work) => work(async (send) => void send('the fence')),
    });
    expect(await jobs.job((run) => run.transaction(async (given) => given))).toBe(manager);
    await jobs.job((run) => run.fenced((fence) => fence((sql) => jobs.done.push(sql))));
    expect(jobs.done).toEqual(['the fence']);
  });

  it("stops the run and its pool when the test's signal aborts, and later runs from their start", async () => {
    const controller = new AbortController();
    const jobs = withoutLock(new Jobs(), { signal: controller.signal });
    const started = [];
    const work = (item: number) => (started.push(item), controller.abort('enough'));
    await expect(
      jobs.job(() => new WorkerPool({ concurrency: 1 }).forEach([1, 2, 3], work)),
    ).rejects.toMatchObject({ code: 'CANCELLED', cause: 'enough' });
    expect(started).toEqual([1]);
    expect(await jobs.job((run) => run.signal.aborted)).toBe(true);
  });

  it('runs @Pooled methods, and waits for those that a job did not await', async () => {
    const jobs = withoutLock(new Jobs());
    expect(await jobs.double(21)).toBe(42);
    await jobs.job(() => void jobs.item('mail'));
    expect(jobs.done).toEqual(['mail in job']);
  });

  it.each([{}, { pool: 'payments' }, { pool: false }, { exclusive: false }])(
    'runs a CronTask with %j, and reports a failed item after trying the rest',
    async (options) => {
      const task = withoutLock(new Invoices(options), { attempt: 2, input: 2 });
      await expect(task.run()).rejects.toMatchObject({ code: 'ITEMS_FAILED' });
      expect(task.charged).toEqual([
        [1, 2],
        [3, 2],
      ]);
    },
  );

  it('refuses a class in place of an instance, and a field that no run has', () => {
    expect(() => withoutLock(Jobs)).toThrow(/must be an instance/);
    expect(() => withoutLock(new Jobs(), { scheduleAt: 1 } as never)).toThrow(/Unknown option "scheduleAt"/);
  });
});
