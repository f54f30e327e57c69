// A change that also takes the due rows of a queue, by which stored tasks are claimed in batches.
import { expect, it } from '@jest/globals';
import type { ChangeTarget, Decide, StoreConnection } from '../../lib/core/store/task-store.js';
import { type Harness, newKey, range, record, write } from './harness.js';

const HOUR = 3_600_000;

const claim: Decide = ({ key, state }) =>
  state.sequence ? undefined : write({ state: { sequence: 1 }, records: [record(key, 1)] });

/** Gives what was found, and the keys whose write has landed. */
async function take(
  store: StoreConnection,
  queue: string,
  limit: number,
  except: string[] = [],
  targets: ChangeTarget[] = [],
) {
  const finds: { keys: string[]; hasMore: boolean; nextAt?: number }[] = [];
  const written = new Set<string>();
  const decide: Decide = (row, now) => {
    expect(finds).toHaveLength(1);
    const decided = claim(row, now);
    if (decided) written.add(row.key);
    else written.delete(row.key);
    return decided;
  };
  const onFound = (keys: string[], hasMore: boolean, nextAt?: number) =>
    void finds.push({ keys, hasMore, nextAt });
  const statuses = await store.change(targets, decide, { due: [{ queue, limit, except, onFound }] });
  const keys = [...targets.map(({ key }) => key), ...(finds[0]?.keys ?? [])];
  expect(statuses).toHaveLength(keys.length);
  return { ...finds[0], taken: keys.filter((key, at) => statuses[at] === 'done' && written.has(key)) };
}

export function dueRules(harness: Harness) {
  /** A new queue, with a row for each of the times. */
  async function queueOf(times: number[]) {
    const queue = newKey("报告 '");
    const keys = times.map(() => newKey());
    await harness.putMany(keys, (key) => ({ queue, wakeAt: times[keys.indexOf(key)] }));
    return { queue, keys };
  }

  it('takes the earliest rows up to the limit, with their entries, and tells when the next is due', async () => {
    const later = (await harness.now()) + HOUR;
    const { queue, keys } = await queueOf([30, 10, later + 1, 20, later]);
    await queueOf([1]);
    const store = await harness.connect();
    const first = await take(store, queue, 2);
    expect(first).toMatchObject({ hasMore: true, nextAt: later });
    expect(first.taken.sort()).toEqual([keys[1], keys[3]].sort());
    expect(await harness.sequences(keys[1])).toEqual([1]);
    expect(await take(store, queue, 2)).toEqual({
      keys: [keys[0]],
      taken: [keys[0]],
      hasMore: false,
      nextAt: later,
    });
    expect(await take(store, queue, 2)).toMatchObject({ keys: [], hasMore: false });
    await harness.disconnect(store);
  });

  it('leaves out the keys that it is told to, and takes a target only once', async () => {
    const { queue, keys } = await queueOf([1, 2, 3, 4]);
    const { taken, nextAt } = await take(
      harness.store,
      queue,
      5,
      [keys[0]],
      [{ key: keys[1], create: false }],
    );
    expect([taken.sort(), nextAt]).toEqual([keys.slice(1).sort(), undefined]);
  });

  it('serves several queues in one change', async () => {
    const queues = [await queueOf([1, 2]), await queueOf([3])];
    const found: string[][] = [];
    const due = queues.map(({ queue }) => ({
      queue,
      limit: 5,
      except: [],
      onFound: (keys: string[]) => void found.push(keys.toSorted()),
    }));
    expect(await harness.store.change([], claim, { due })).toEqual(['done', 'done', 'done']);
    expect(found).toEqual(queues.map(({ keys }) => keys.toSorted()));
  });

  it('gives each row to exactly one of those who race for a backlog', async () => {
    const { queue, keys } = await queueOf(range(300));
    const taken: string[] = [];
    const drain = async (store: StoreConnection) => {
      while ((await store.listQueue(queue, 1, 0)).rows.length > 0)
        taken.push(...(await take(store, queue, 7)).taken);
    };
    await Promise.all([harness.store, harness.other, harness.store, harness.other].map(drain));
    expect(taken.sort()).toEqual(keys.sort());
  });
}
