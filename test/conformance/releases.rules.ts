// A store may decide a release on the row that it remembers. The decision that stands must be one on the true row.
import { expect, it } from '@jest/globals';
import type { Controls, Holder, TaskRow, TaskState } from '../../lib/core/row/task-row.js';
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

const HOUR = 3_600_000;

export interface Claim {
  holder?: Partial<Holder>;
  state?: TaskState;
  controls?: Controls;
  history?: false;
}

export const statusesOf = async (store: StoreConnection, key: string) =>
  (await historyOf(store, key)).map(({ status }) => status);

/** Holds a new key. `release` gives its status, and the row and the time of its last decision. */
export async function claim(store: StoreConnection, partsAt: (now: number) => Claim = () => ({})) {
  const key = newKey();
  const running = record(key, 1, { status: 'running' });
  let claimedAt: number;
  let parts: Claim;
  const recorded = (changes = {}) => (parts.history === false ? [] : [{ ...running, ...changes }]);
  await store.change(creating([key]), (row, now) => {
    [claimedAt, parts] = [now, partsAt(now)];
    const holder: Holder = {
      origin: 'call',
      attempt: 1,
      claimId: 'mine',
      runId: running.id,
      token: 1,
      instanceId: 'conformance',
      startedAt: now,
      leaseUntil: now + HOUR,
      timeoutAt: now + HOUR,
      ...parts.holder,
    };
    const { controls = row.controls } = parts;
    return write({ controls, state: { sequence: 1, holder, ...parts.state }, records: recorded() });
  });

  async function release() {
    let last: { row: TaskRow; now: number };
    const decide: Decide = (row, now) => {
      last = { row, now };
      const { holder, ...state } = row.state;
      if (holder?.claimId !== 'mine') return undefined;
      const records = recorded({ status: 'succeeded', finishedAt: running.startedAt + 1 });
      return write({ controls: row.controls, state, records, wakeAt: 1, tidyAt: 2 });
    };
    const [status] = await store.change([{ key, create: false }], decide, { release: true });
    return { status, ...last };
  }
  return { key, claimedAt, release };
}

export function releaseRules(harness: Harness) {
  const meddle = (key: string, decide: Decide) => changeUntilDone(harness.other, [key], decide);

  it("frees the key and ends its record, at a time between the claim and the store's clock", async () => {
    const { key, claimedAt, release } = await claim(harness.store);
    const { status, now } = await release();
    expect(status).toBe('done');
    expect(now).toBeGreaterThanOrEqual(claimedAt);
    expect(now).toBeLessThanOrEqual(await harness.now());
    expect((await harness.row(key)).state).toEqual({ sequence: 1 });
    expect(await statusesOf(harness.other, key)).toEqual(['succeeded']);
    expect(await harness.polled()).toContainEqual({ key, wakeAt: 1, tidyAt: 2 });
  });

  it("writes neither a stale holder's row nor its record", async () => {
    for (const _ of range(5)) {
      const { key, release } = await claim(harness.store);
      await meddle(key, ({ state }) =>
        write({ state: { ...state, holder: { ...state.holder, claimId: 'theirs' } } }),
      );
      await release();
      expect((await harness.row(key)).state.holder.claimId).toBe('theirs');
      expect(await statusesOf(harness.other, key)).toEqual(['running']);
    }
  });

  it('keeps a pause that was written during the run', async () => {
    for (const _ of range(5)) {
      const { key, release } = await claim(harness.store);
      await meddle(key, ({ state }) => write({ controls: { paused: true }, state }));
      await release();
      const paused = { paused: true };
      expect(await harness.row(key)).toEqual({
        key,
        controls: paused,
        applied: paused,
        state: { sequence: 1 },
      });
    }
  });

  it('does not bring back a row that was deleted', async () => {
    const { key, release } = await claim(harness.store);
    await meddle(key, () => 'delete');
    expect((await release()).status).toBe('missing');
    expect(await statusesOf(harness.other, key)).toEqual(['running']);
  });

  it('writes the record again if it was trimmed during the run', async () => {
    for (const _ of range(5)) {
      const { key, release } = await claim(harness.store);
      expect(await harness.other.deleteEntries({ kind: 'run', key }, 10)).toBe(1);
      await release();
      expect(await statusesOf(harness.other, key)).toEqual(['succeeded']);
    }
  });

  it('loses neither the release nor a change that races with it', async () => {
    for (const _ of range(20)) {
      const { key, release } = await claim(harness.store);
      const releaseUntilDone = async () => {
        while ((await release()).status === 'busy');
      };
      await Promise.all([
        meddle(key, ({ state }) => write({ state: { ...state, sequence: 2 } })),
        releaseUntilDone(),
      ]);
      expect((await harness.row(key)).state).toEqual({ sequence: 2 });
    }
  });
}
