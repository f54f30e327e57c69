import { beforeEach } from '@jest/globals';
import { currentRun, ExclusiveCron, type TaskManager, type TaskRun } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, MINUTE, START, type SetUp } from '../nest/app.js';

/** Every run of the job in this test, with its instance and how many minutes after the test's start it began. */
export let runs: (TaskRun & { on: string; minute: number })[];
beforeEach(() => void (runs = []));

/** An app with the hourly task `billing` in four shards, each of which takes a minute by default. */
export async function biller(
  instanceId: string,
  options: object = {},
  body: (run: TaskRun) => unknown = work,
  setUp: SetUp = {},
) {
  const Jobs = jobs([ExclusiveCron('billing', { everyMs: HOUR, shards: 4, ...options })], () => {
    const run = currentRun();
    runs.push(
      Object.create(run, {
        on: { value: instanceId },
        minute: { value: Math.floor((clock.now() - START) / MINUTE) },
      }),
    );
    return body(run);
  });
  const booted = await boot({ ...setUp, providers: [Jobs], options: { instanceId, ...setUp.options } });
  return { ...booted, call: () => booted.app.get(Jobs).run() };
}

export const work = () => clock.sleep(MINUTE);
export const indexes = () => runs.map(({ shard }) => shard.index);
export const untilStopped = ({ signal }: TaskRun) =>
  new Promise((resolve) => signal.addEventListener('abort', resolve));

export async function lastWhole(manager: TaskManager) {
  const whole = (await manager.history('billing')).find(({ status }) => status !== 'skipped');
  const shards = await manager.getShards(whole.id);
  return { whole, shards, statuses: shards.map(({ shard, status }) => `${shard.index} ${status}`) };
}
