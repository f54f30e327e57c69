import { expect, it } from '@jest/globals';
import type { Holder, TaskRow } from '../../lib/core/row/task-row.js';
import type { Decide } from '../../lib/core/store/task-store.js';
import { blockFor } from '../support/slices.js';
import { waitFor } from '../support/wait.js';
import { changeUntilDone, type Harness, newKey, range, record, write } from './harness.js';

const HOUR = 3_600_000;

/** Adds a millisecond to the lease of the claim `mine`. */
const renew: Decide = ({ controls, state }) => {
  const { holder } = state;
  if (holder?.claimId !== 'mine') return undefined;
  const renewed = { ...holder, leaseUntil: holder.leaseUntil + 1 };
  return write({ controls, state: { ...state, holder: renewed }, holderOnly: true });
};

export function renewalRules(harness: Harness) {
  async function hold() {
    const [key, now] = [newKey(), await harness.now()];
    const holder: Holder = {
      origin: 'call',
      attempt: 1,
      // Text that a store which edits the row in place could mistake for the holder, or for a pattern.
      input: JSON.stringify({ holder: { text: '"holder":%1 $& \\ é' } }),
      claimId: 'mine',
      runId: 'run',
      token: 1,
      instanceId: 'conformance',
      startedAt: now,
      leaseUntil: now + HOUR,
      timeoutAt: now + 2 * HOUR,
    };
    await harness.put(key, { state: { sequence: 1, holder } });
    return { key, holder };
  }

  const renewal = (key: string, decide = renew) =>
    harness.store.change([{ key, create: false }], decide, { renewal: true });

  const renewUntilDone = (key: string, decide = renew) =>
    waitFor(async () => (await renewal(key, decide))[0] !== 'busy', 'a renewal', { intervalMs: 0 });

  it('stores the new holder, and leaves the rest of the row and the history as they are', async () => {
    const { key, holder } = await hold();
    const before = await harness.row(key);
    expect(await renewal(key)).toEqual(['done']);
    expect(await harness.row(key)).toEqual({
      ...before,
      state: { ...before.state, holder: { ...holder, leaseUntil: holder.leaseUntil + 1 } },
    });
    expect(await harness.sequences(key)).toEqual([]);
  });

  it('says that a row is missing, and renews the others of the batch', async () => {
    const { key, holder } = await hold();
    const targets = [newKey(), key].map((each) => ({ key: each, create: false }));
    expect(await harness.store.change(targets, renew, { renewal: true })).toEqual(['missing', 'done']);
    expect((await harness.row(key)).state.holder.leaseUntil).toBe(holder.leaseUntil + 1);
  });

  it('loses neither a renewal nor a change that races with it', async () => {
    const { key, holder } = await hold();
    const count: Decide = ({ state }) => {
      const usedAt = (state.usedAt ?? 0) + 1;
      return write({ state: { ...state, usedAt }, records: [record(key, usedAt)] });
    };
    const times = async (action: () => Promise<unknown>) => {
      for (const _ of range(20)) await action();
    };
    await Promise.all([
      times(() => renewUntilDone(key)),
      times(() => changeUntilDone(harness.other, [key], count)),
    ]);
    const { state } = await harness.row(key);
    expect(state).toEqual({
      sequence: 1,
      usedAt: 20,
      holder: { ...holder, leaseUntil: holder.leaseUntil + 20 },
    });
    expect(await harness.sequences(key)).toEqual(range(20, 1).reverse());
  });

  it.each<[string, (holder: Holder) => Holder | undefined]>([
    ['a release', () => undefined],
    ['a takeover', (holder) => ({ ...holder, claimId: 'theirs', token: 2 })],
    ['a cancel', (holder) => ({ ...holder, cancel: 'asked' })],
  ])('never undoes %s that races with it', async (_, change) => {
    const decide = ({ state }: TaskRow) => write({ state: { ...state, holder: change(state.holder) } });
    for (const round of range(6)) {
      const { key, holder } = await hold();
      const racers = [() => changeUntilDone(harness.other, [key], decide), () => renewUntilDone(key)];
      await Promise.all((round % 2 ? racers : racers.toReversed()).map((racer) => racer()));
      const [stored, expected] = [(await harness.row(key)).state.holder, change(holder)];
      expect(stored).toEqual(expected && { ...expected, leaseUntil: expect.any(Number) });
    }
  });

  it('reads the time for a decision after it last said that it would', async () => {
    let saidAt = performance.now();
    let isEarly: boolean;
    const askedAt = performance.now();
    const offset = (await harness.now()) - askedAt;
    const slackMs = performance.now() - askedAt + 1;
    const decide: Decide = (_, now) => {
      isEarly = now < saidAt + offset - slackMs;
      return write();
    };
    const beforeClockRead = () => {
      // Long enough to tell a time that was read before.
      blockFor(slackMs + 20);
      saidAt = performance.now();
    };
    await harness.store.change([{ key: newKey(), create: true }], decide, { beforeClockRead });
    expect(isEarly).toBe(false);
  });
}
