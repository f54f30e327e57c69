// What a long history costs the calls that look for the other attempts at a piece of work.
import { expect, test } from '@jest/globals';
import { recordEntry, type StoredRecord } from '../../lib/core/row/entries.js';
import { Rig } from './rig.js';

const RECORDS = 2500;

/** Run `n` is that of the tick at `n`, and has succeeded, unless `edits` says otherwise. */
async function withHistory(edits: Record<number, Partial<StoredRecord>>) {
  const rig = new Rig();
  const instance = rig.instance({ history: { maxPerTask: RECORDS } });
  await instance.host('report', () => {});
  await instance.engine.unhost('report');
  const entries = Array.from({ length: RECORDS }, (_, n) => {
    const record = { id: `run-${n}`, key: 'report', sequence: n, scheduledAt: n, startedAt: 0, attempt: 1 };
    return recordEntry(
      { ...record, instanceId: 'a', origin: 'tick', status: 'succeeded', ...edits[n] },
      1e12,
    );
  });
  await rig.store.putEntries(entries);
  let found = 0;
  instance.intercept = async (send, method) => {
    const answer = await send();
    if (method === 'readEntries') found += answer.length;
    return answer;
  };
  const joinedWork = async (tick: number) => {
    await instance.control.trigger('report', { scheduledAt: new Date(tick) });
    return (await rig.store.read('report')).rows[0].state.trigger.workId;
  };
  return { control: instance.control, joinedWork, found: () => found };
}

const retryOf = (n: number) => ({ workId: `run-${n}`, scheduledAt: n, attempt: 2 });

test('madeGoodBy reads no further than the run that made the work good, however far off that is', async () => {
  const failed = { status: 'failed' } as const;
  const { control, found } = await withHistory({
    5: failed,
    7: retryOf(5),
    20: failed,
    2400: retryOf(20),
    30: failed,
  });
  expect((await control.getRun('run-5')).madeGoodBy).toBe('run-7');
  expect(found()).toBeLessThanOrEqual(100);
  const page = await control.history('report', { before: 'run-40' });
  expect(
    page.filter(({ status }) => status === 'failed').map(({ id, madeGoodBy }) => [id, madeGoodBy]),
  ).toEqual([
    ['run-30', undefined],
    ['run-20', 'run-2400'],
    ['run-5', 'run-7'],
  ]);
});

test('a trigger for a recent failed tick reads only the recent records', async () => {
  const { joinedWork, found } = await withHistory({ 2490: { status: 'failed' } });
  expect(await joinedWork(2490)).toBe('run-2490');
  expect(found()).toBeLessThanOrEqual(100);
});

test.each([
  ['failed', 'run-3'],
  ['succeeded', undefined],
] as const)(
  'a trigger goes by all attempts at the work, of which a distant first one %s',
  async (status, workId) => {
    const { joinedWork } = await withHistory({ 3: { status }, 2490: { ...retryOf(3), status: 'failed' } });
    expect(await joinedWork(3)).toBe(workId);
  },
);
