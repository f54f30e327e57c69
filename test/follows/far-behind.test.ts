// Successes wait beside the upstream's row, however many and however large, until every follower has them.
import { expect, test } from '@jest/globals';
import type { TaskLockService } from 'nestjs-task-lock';
import { range } from '../conformance/harness.js';
import { boot, clock, HOUR, MINUTE, store } from '../nest/app.js';
import { mortal } from '../second-chances/instances.js';
import { DAY } from '../stored/workers.js';

const PADDING = 'x'.repeat(16_000);

/** An app with a follower of `export`, which notes the number in each input. */
async function follower(key: string, files: number[] = [], workMs = 0) {
  const app = await mortal(boot);
  const job = ({ input }: any) => (files.push(input.file), workMs && clock.sleep(workMs));
  await app.manager.register(key, job, { follows: 'export' });
  return { ...app, files };
}

async function succeed(locks: TaskLockService, files: number[], padding = PADDING) {
  for (const file of files) await locks.runExclusive('export', (run) => run.setResult({ file, padding }));
}

async function gaps({ manager }: Awaited<ReturnType<typeof follower>>) {
  const history = await manager.history('transform', { limit: 1000 });
  return history.flatMap(({ reason, count }) => (reason ? [[reason, count]] : []));
}

test.each([
  ['large', 300, PADDING],
  ['small', 1200, ''],
])(
  'a follower far behind %s results gets each once, in order, and both rows stay small',
  async (_, count, padding) => {
    await (await follower('transform')).app.close();
    const { locks } = await boot();
    await succeed(locks, range(count), padding);
    expect(store.entries('success')).toHaveLength(count);
    expect(store.sizeOf('export')).toBeLessThan(2000);

    let largest = 0;
    store.afterCall = () => void (largest = Math.max(largest, store.sizeOf('transform')));
    const back = await follower('transform');
    await clock.advance(MINUTE);
    expect([back.files, await gaps(back)]).toEqual([range(count), []]);
    expect(largest).toBeLessThan(4 * PADDING.length);
    expect(store.entries('success')).toEqual([]);
  },
);

test('a follower that keeps up costs the store a few times the size of each result', async () => {
  const [{ files }, { locks }] = [await follower('transform'), await boot()];
  const before = store.written;
  for (const file of range(100)) {
    await succeed(locks, [file]);
    await clock.advance(100);
  }
  await clock.advance(MINUTE);
  expect([files, store.entries('success')]).toEqual([range(100), []]);
  expect((store.written - before) / (100 * PADDING.length)).toBeLessThan(6);
});

test('a success is deleted only once the slowest follower has it', async () => {
  await (await follower('archive')).app.close();
  const [quick, { locks }] = [await follower('transform'), await boot()];
  await succeed(locks, range(40));
  await clock.advance(HOUR);
  expect([quick.files, store.entries('success').length]).toEqual([range(40), 40]);

  const slow = await follower('archive', [], MINUTE);
  await clock.advance(20.5 * MINUTE);
  expect(store.entries('success').length).toBeGreaterThan(15);
  expect(store.entries('success').length).toBeLessThanOrEqual(20);
  await clock.advance(HOUR);
  expect([slow.files, store.entries('success')]).toEqual([range(40), []]);
});

test('nothing is lost if the follower dies just before it would fetch the next successes', async () => {
  await (await follower('transform')).app.close();
  await succeed((await boot()).locks, range(30));
  const first = await follower('transform', [], 1000);
  await clock.advance(5500);
  store.afterCall = (name) => void (first.link.isCut ||= name === 'readEntries');
  await clock.advance(10_000);
  expect([first.link.isCut, first.files.length < 10]).toEqual([true, true]);
  store.afterCall = undefined;

  const second = await follower('transform', first.files);
  await clock.advance(5 * MINUTE);
  // A run whose release was cut off is run again.
  expect([[...new Set(second.files)], await gaps(second)]).toEqual([range(30), []]);
});

test('successes that a follower has not fetched within keepDays are a counted gap', async () => {
  await (await follower('transform')).app.close();
  const { locks } = await boot();
  await succeed(locks, range(7));
  await clock.advance(15 * DAY);
  await succeed(locks, [7, 8]);
  const back = await follower('transform');
  await clock.advance(MINUTE);
  expect([back.files, await gaps(back)]).toEqual([[7, 8], [['missed', 7]]]);
});
