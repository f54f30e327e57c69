import { beforeAll, expect, it } from '@jest/globals';
import type { Decide, StoreConnection } from '../../lib/core/store/task-store.js';
import {
  changeUntilDone,
  creating,
  type Harness,
  historyOf,
  newKey,
  range,
  record,
  write,
} from './harness.js';

export function raceRules(harness: Harness) {
  let racers: StoreConnection[];

  beforeAll(async () => {
    racers = [harness.store, harness.other, ...(await Promise.all(range(6).map(() => harness.connect())))];
  });

  /** Counts in `usedAt`, and leaves one record for each count. */
  const increment: Decide = ({ key, state }) => {
    const usedAt = (state.usedAt ?? 0) + 1;
    return write({ state: { usedAt }, records: [record(key, usedAt)] });
  };

  it('gives each of 20 new keys one winner among 16 racers', async () => {
    const keys = range(20).map(() => newKey('race'));
    const wins = await Promise.all(
      [...racers, ...racers].map(async (racer, index) => {
        const won = new Map<string, boolean>();
        // Opposite orders are what would deadlock a store that waits for rows.
        await changeUntilDone(racer, index % 2 ? keys : keys.toReversed(), ({ key, state }) => {
          won.set(key, state.usedAt === undefined);
          return won.get(key) ? write({ state: { usedAt: index } }) : undefined;
        });
        return won;
      }),
    );
    for (const key of keys) {
      const winners = range(wins.length).filter((index) => wins[index].get(key));
      expect(winners).toEqual([(await harness.row(key)).state.usedAt]);
    }
  });

  it('loses no update, and keeps no record of a decision that it dropped', async () => {
    const keys = range(3).map(() => newKey('count'));
    await Promise.all(
      racers.map(async (racer) => {
        for (const _ of range(5)) await changeUntilDone(racer, keys, increment);
      }),
    );
    for (const key of keys) {
      expect((await harness.row(key)).state.usedAt).toBe(40);
      expect(await harness.sequences(key)).toEqual(range(40, 1).reverse());
    }
  });

  it('has written what decide last returned if it says done, and nothing if it says busy', async () => {
    const key = newKey();
    const attempts = await Promise.all(
      range(32).map(async (index) => {
        const ids: string[] = [];
        const [status] = await racers[index % racers.length].change(creating([key]), (row, now) => {
          const decision = increment(row, now) as ReturnType<typeof write>;
          ids.push(decision.entries[0].id);
          return decision;
        });
        return { status, ids, callsWhenSettled: ids.length };
      }),
    );
    const done = attempts.filter(({ status }) => status === 'done');
    const stored = await historyOf(harness.other, key, 1000);

    expect(done.length).toBeGreaterThan(0);
    expect(attempts.filter(({ status }) => status === 'busy')).toHaveLength(32 - done.length);
    expect(stored.map(({ id }) => id).sort()).toEqual(done.map(({ ids }) => ids.at(-1)).sort());
    expect(attempts.filter(({ ids, callsWhenSettled }) => ids.length !== callsWhenSettled)).toEqual([]);
  });

  it("never gives decide a time before the row's last write", async () => {
    const key = newKey();
    const stepsBack: number[] = [];
    await Promise.all(
      racers.map(async (racer) => {
        for (const _ of range(5)) {
          await changeUntilDone(racer, [key], ({ state }, now) => {
            if (now < state.usedAt) stepsBack.push(state.usedAt - now);
            return write({ state: { usedAt: now } });
          });
        }
      }),
    );
    expect(stepsBack).toEqual([]);
  });

  it('lets one racer delete a row, and none write over the deletion', async () => {
    const key = newKey();
    let created = 0;
    let deleted = 0;
    await Promise.all(
      racers.map(async (racer) => {
        for (const _ of range(4)) {
          let existed: boolean;
          await changeUntilDone(racer, [key], ({ state }) => {
            existed = state.overdue === true;
            return existed ? 'delete' : write({ state: { overdue: true } });
          });
          if (existed) deleted++;
          else created++;
        }
      }),
    );
    expect([created, deleted]).toEqual([16, 16]);
    expect(await harness.row(key)).toBeUndefined();
  });

  it('never shows a row without the records that were written with it', async () => {
    const key = newKey();
    await changeUntilDone(harness.store, [key], increment);
    let writing = true;
    const writer = (async () => {
      for (const _ of range(20)) await changeUntilDone(harness.store, [key], increment);
    })().finally(() => (writing = false));
    do {
      const { usedAt } = (await harness.row(key)).state;
      expect((await harness.sequences(key, 1))[0]).toBeGreaterThanOrEqual(usedAt);
      await new Promise(setImmediate);
    } while (writing);
    await writer;
  });
}
