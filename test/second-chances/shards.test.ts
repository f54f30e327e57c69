// Running some shards again completes the run that they failed in.
import { currentRun, ExclusiveCron, type TaskManager } from 'nestjs-task-lock';
import { boot, clock, HOUR, jobs, MINUTE } from '../nest/app.js';
import { biller, indexes, runs } from '../shards/billing.js';
import { at, fail } from '../stored/workers.js';

let failing: number[];
/** What the follower summed, each time that it ran. */
let totals: number[];

const bill = (run) => (failing.includes(run.shard.index) ? fail() : run.setResult(10));

/** Shards 1 and 3 fail in the first run, which is the first tick's unless there is a `trigger`. */
async function failTwoShards(trigger?: object) {
  [failing, totals] = [[1, 3], []];
  const sum = async () => {
    const shards = await manager.getShards(currentRun().causedBy);
    totals.push(shards.reduce((total, { result }) => total + ((result as number) ?? 0), 0));
  };
  const { manager } = await boot({
    providers: [jobs([ExclusiveCron('total', { follows: 'billing' })], sum)],
  });
  const { app } = await biller('a', {}, bill);
  if (trigger) await manager.trigger('billing', trigger);
  await clock.advance(trigger ? MINUTE : HOUR + MINUTE);
  expect([runs.splice(0).length, totals]).toEqual([4, []]);
  failing = [];
  return { manager, app };
}

async function runShards(manager: TaskManager, shards: number[], scheduledAt?: Date) {
  await manager.trigger('billing', { shards, scheduledAt });
  await clock.advance(MINUTE);
}

test.each([
  ['tick', undefined, at(HOUR)],
  ['trigger with no scheduledAt', {}, undefined],
])(
  'the follower of a %s starts once, with all shards, when the last is made good',
  async (_, trigger, time) => {
    const { manager } = await failTwoShards(trigger);
    await runShards(manager, [1], time);
    expect([totals, (await manager.get('billing')).lastSuccessAt]).toEqual([[], undefined]);
    await runShards(manager, [3], time);
    expect([totals, indexes(), await manager.retry('billing')]).toEqual([[40], [1, 3], false]);
    await runShards(manager, [3], time);
    expect([totals, indexes()]).toEqual([[40], [1, 3, 3]]);
  },
);

test.each([
  ['another', at(0)],
  ['no', undefined],
])('shards with %s scheduledAt complete nothing, and start no follower', async (_, time) => {
  const { manager } = await failTwoShards();
  await runShards(manager, [1, 3], time);
  expect([indexes(), totals]).toEqual([[1, 3], []]);
  expect(await manager.retry('billing')).toBe(true);
  await clock.advance(MINUTE);
  expect([indexes(), totals]).toEqual([[1, 3, 1, 3], [40]]);
});

test('a shard that had succeeded and is run again counts once', async () => {
  const { manager } = await failTwoShards();
  await runShards(manager, [0, 1, 3], at(HOUR));
  expect(totals).toEqual([40]);
});

test('retry runs only the shards that are still failed, with the input', async () => {
  const { manager } = await failTwoShards({ input: 'May' });
  for (failing of [[3], []]) {
    expect(await manager.retry('billing')).toBe(true);
    await clock.advance(MINUTE);
  }
  expect([indexes(), runs.map(({ input }) => input), totals]).toEqual([
    [1, 3, 3],
    Array(3).fill('May'),
    [40],
  ]);
});

test('an earlier tick is completed after later ones have run', async () => {
  const { manager } = await failTwoShards();
  failing = [0];
  await clock.advance(HOUR);
  await runShards(manager, [1, 3], at(HOUR));
  expect(totals).toEqual([40]);
});

test('after a deploy with another count, retry keeps the original one, and a trigger completes nothing', async () => {
  const { manager, app } = await failTwoShards();
  await app.close();
  await biller('b', { shards: 8 }, bill);
  await runShards(manager, [1, 3], at(HOUR));
  expect([runs.splice(0).length, totals]).toEqual([2, []]);
  expect(await manager.retry('billing')).toBe(true);
  await clock.advance(MINUTE);
  expect([runs.map(({ shard }) => shard), totals]).toEqual([
    [1, 3].map((index) => ({ index, count: 4 })),
    [40],
  ]);
});
