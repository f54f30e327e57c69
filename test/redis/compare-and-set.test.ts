import { describe, expect, it, jest } from '@jest/globals';
import type { Redis } from 'ioredis';
import { QUICK_RELEASE_LAG_MS } from '../../lib/core/store/quick-release.js';
import type { Decide, StoreConnection } from '../../lib/core/store/task-store.js';
import { entryId, rowId } from '../../lib/stores/compare-and-set/layout.js';
import { RedisBackend } from '../../lib/stores/redis/redis.backend.js';
import { COMMIT, redisKeys } from '../../lib/stores/redis/redis-scripts.js';
import { creating, entry, write } from '../conformance/harness.js';
import { gate } from '../support/gate.js';
import { readAll } from '../support/read-all.js';
import { describeOn, redisUrl } from '../support/servers.js';
import { waitFor } from '../support/wait.js';
import { deleteKeys, newPrefix, openClient } from './clients.js';
import { connect, count, countOf, useCleanUp } from './set-up.js';

const HOUR = 3_600_000;
const cleanUp = useCleanUp();

/** `interfere` runs between each decision of `store` and the write that follows it. */
async function withRival() {
  const prefix = newPrefix();
  const opened = await openClient('ioredis', redisUrl());
  const client = opened.client as Redis;
  cleanUp(opened.close);
  cleanUp(() => deleteKeys(client, prefix));

  const interfere = jest.fn<() => Promise<unknown>>();
  const commands: string[] = [];
  const sent: string[] = [];
  const slowClient = {
    eval: client.eval.bind(client),
    async evalsha(sha: string, keyCount: number, ...rest: string[]) {
      commands.push(sha);
      sent.push(rest.at(-1));
      if (sha === COMMIT.sha) await interfere();
      return client.evalsha(sha, keyCount, ...rest);
    },
  };
  return {
    store: await connect(slowClient, prefix),
    rival: await connect(client, prefix),
    interfere,
    commands,
    sent,
    client,
    items: redisKeys(prefix, ['items'])[0],
  };
}

/** Takes the key if it is free. Like `release`, it counts in `sequence` and notes its time in `declaredAt`. */
const take = (store: StoreConnection, leaseMs = HOUR) =>
  store.change(creating(['job']), ({ state }, now) => {
    if (state.holder) return undefined;
    const lease = { startedAt: now, leaseUntil: now + leaseMs, timeoutAt: now + 9 * HOUR };
    const ids = { claimId: 'mine', runId: 'run', token: 1, instanceId: 'test' };
    const holder = { origin: 'call' as const, attempt: 1, input: '"%1 $& é"', ...ids, ...lease };
    return write({ state: { ...state, sequence: (state.sequence ?? 0) + 1, declaredAt: now, holder } });
  });

const release = (store: StoreConnection) =>
  store.change(
    creating(['job']),
    ({ state }, now) =>
      write({ state: { ...state, sequence: state.sequence + 1, declaredAt: now, holder: undefined } }),
    { release: true },
  );

/** Leaves the store remembering the row as it stands, with the key free. */
function releaseQuickly(store: StoreConnection, commands: string[]) {
  const takesOneCommand = async () => {
    await take(store);
    commands.length = 0;
    await release(store);
    return commands.length === 1;
  };
  return waitFor(takesOneCommand, 'a quick release', { intervalMs: 0 });
}

describeOn(['redis'], () => {
  it('decides again for the row that changed, and for no other', async () => {
    const { store, rival, interfere } = await withRival();
    interfere.mockImplementationOnce(() => count(rival, 'contested'));
    const seen = [];
    const statuses = await store.change(creating(['quiet', 'contested']), ({ key, state }) => {
      seen.push([key, state.sequence]);
      return write({ state: { sequence: (state.sequence ?? 0) + 10 } });
    });
    expect(statuses).toEqual(['done', 'done']);
    expect(seen).toEqual([
      ['quiet', undefined],
      ['contested', undefined],
      ['contested', 1],
    ]);
    expect([await countOf(rival, 'quiet'), await countOf(rival, 'contested')]).toEqual([10, 11]);
  });

  it('answers busy for a row that keeps changing, and done for the rest of the batch', async () => {
    const { store, rival, interfere } = await withRival();
    interfere.mockImplementation(() => count(rival, 'contested'));
    const statuses = await store.change(creating(['contested', 'quiet']), () =>
      write({ state: { sequence: 100 } }),
    );
    expect(statuses).toEqual(['busy', 'done']);
    expect(await countOf(rival, 'contested')).toBe(interfere.mock.calls.length);
  });

  it('answers missing for a row that was deleted after it was loaded', async () => {
    const { store, rival, interfere } = await withRival();
    await count(rival);
    interfere.mockImplementationOnce(() => rival.change(creating(['job']), () => 'delete'));
    expect(await store.change([{ key: 'job', create: false }], () => write())).toEqual(['missing']);
    expect((await readAll(rival)).rows).toEqual([]);
  });

  it('does not take a row that came and went for one that is still missing', async () => {
    const { store, rival, interfere } = await withRival();
    interfere.mockImplementationOnce(async () => {
      await count(rival);
      await rival.change(creating(['job']), () => 'delete');
    });
    const decide = jest.fn(() => write());
    expect(await store.change(creating(['job']), decide)).toEqual(['done']);
    expect(decide).toHaveBeenCalledTimes(2);
  });

  it('releases, and takes the same key again, in one round trip each', async () => {
    const { store, rival, commands } = await withRival();
    let rounds = 0;
    const takesTwoCommands = async () => {
      commands.length = 0;
      await take(store);
      await release(store);
      rounds++;
      return commands.length === 2;
    };
    await waitFor(takesTwoCommands, 'both to be in time', { intervalMs: 0 });
    expect(await countOf(rival)).toBe(2 * rounds);
  });

  it('never writes a claim or a release that was decided on a time long past', async () => {
    const { store, rival, interfere, commands } = await withRival();
    for (const [step, lagMs] of [
      [take, 10],
      [release, QUICK_RELEASE_LAG_MS],
    ] as const) {
      await releaseQuickly(store, commands);
      if (step === release) await take(store);
      const until = (await rival.read('job')).now + 2 * lagMs;
      interfere.mockImplementationOnce(() =>
        waitFor(async () => (await rival.read('job')).now > until, 'time to pass'),
      );
      await step(store);
      expect((await rival.read('job')).rows[0].state.declaredAt).toBeGreaterThan(until);
    }
  });

  it('never writes a claim at a time that Redis has yet to reach', async () => {
    const { store, rival, commands } = await withRival();
    await releaseQuickly(store, commands);
    const ahead = jest.spyOn(RedisBackend.prototype, 'arrivalTime').mockReturnValue(Date.now() + HOUR);
    cleanUp(() => ahead.mockRestore());
    await take(store);
    const { now, rows } = await rival.read('job');
    expect(ahead).toHaveBeenCalled();
    expect(rows[0].state.declaredAt).toBeLessThanOrEqual(now);
  });

  it('answers from the row in Redis, never from the one that it remembers', async () => {
    const { store, rival, commands } = await withRival();
    await releaseQuickly(store, commands);
    await take(rival);
    const taken = await countOf(rival);
    await take(store);
    expect(await countOf(rival)).toBe(taken);

    await release(rival);
    await releaseQuickly(store, commands);
    await count(rival);
    let seen: number;
    await store.change(creating(['job']), ({ state }) => void (seen = state.sequence));
    expect(seen).toBe(await countOf(rival));
  });

  describe('a renewal on a row that keeps changing', () => {
    const renew = (store: StoreConnection) =>
      store.change(
        creating(['job']),
        ({ state }, now) => {
          if (state.holder.leaseUntil <= now) return undefined;
          const holder = { ...state.holder, leaseUntil: state.holder.leaseUntil + HOUR };
          return write({ state: { ...state, holder }, holderOnly: true });
        },
        { renewal: true },
      );
    const stateOf = async (store: StoreConnection) => (await store.read('job')).rows[0].state;

    it('lands at its first try, and neither it nor the release after it undoes the change', async () => {
      const { store, rival, interfere } = await withRival();
      await take(store);
      const { holder } = await stateOf(rival);
      interfere.mockClear();
      interfere.mockImplementationOnce(() =>
        rival.change(creating(['job']), ({ state }) => write({ state: { ...state, overdue: true } })),
      );
      expect([await renew(store), interfere.mock.calls.length]).toEqual([['done'], 1]);
      expect((await stateOf(rival)).holder).toEqual({ ...holder, leaseUntil: holder.leaseUntil + HOUR });
      await release(store);
      expect(await stateOf(rival)).toEqual({ sequence: 2, declaredAt: expect.any(Number), overdue: true });
    });

    it('is not undone by a change that read the row just before it landed', async () => {
      const { store, rival, interfere } = await withRival();
      await take(store);
      const { holder } = await stateOf(rival);
      const [hasRead, hasRenewed] = [gate(), gate()];
      const rewrite: Decide = ({ state }) => write({ state });
      let slowChange: Promise<unknown>;
      interfere.mockImplementationOnce(async () => {
        await rival.change(creating(['job']), rewrite);
        slowChange = store.change(creating(['job']), rewrite);
        await hasRead.opened;
      });
      interfere.mockImplementationOnce(() => {
        hasRead.open();
        return hasRenewed.opened;
      });
      await renew(store);
      hasRenewed.open();
      await slowChange;
      expect((await stateOf(rival)).holder.leaseUntil).toBe(holder.leaseUntil + HOUR);
    });

    it('does not land once the lease is over', async () => {
      const { store, rival, interfere } = await withRival();
      await take(store, 500);
      const { holder } = await stateOf(rival);
      interfere.mockImplementationOnce(async () => {
        await rival.change(creating(['job']), ({ state }) => write({ state }));
        await waitFor(async () => (await rival.read('job')).now >= holder.leaseUntil, 'the lease to end');
      });
      await renew(store);
      expect((await stateOf(rival)).holder).toEqual(holder);
    });
  });

  it('sends no input again for a claim or a release', async () => {
    const { store, rival, sent } = await withRival();
    const input = JSON.stringify('a large input');
    const stored = { handler: 'report', options: {}, changedAt: 0, input };
    await rival.change(creating(['job']), () => write({ state: { stored } }));
    for (const step of [take, release, take, release]) await step(store);
    expect(sent.join()).toContain('claimId');
    expect(sent.join()).not.toContain('a large input');
    expect((await rival.read('job')).rows[0].state).toMatchObject({ sequence: 4, stored });
  });

  it('does not prune an entry that is written again after it was found expired', async () => {
    const { store, rival, interfere } = await withRival();
    const kept = entry('log', 'job', 1);
    await rival.putEntries([{ ...kept, expiresAt: 1 }]);
    interfere.mockImplementationOnce(() => rival.putEntries([kept]));
    await store.pruneEntries(10);
    expect([interfere.mock.calls.length, await rival.findEntry(['log'], kept.id)]).toEqual([1, kept]);
  });

  it('reads a row that was cut short as damaged, keeps its pause, and can write over it', async () => {
    const { store, client, items } = await withRival();
    await store.change(creating(['job']), () =>
      write({ controls: { paused: true }, state: { sequence: 1 } }),
    );
    const whole = await client.hget(items, rowId('job'));
    for (const [text, paused] of [
      [whole.slice(0, -3), true],
      ['nonsense', false],
    ] as const) {
      await client.hset(items, rowId('job'), text);
      expect((await store.read('job')).rows).toMatchObject([
        { controls: { paused }, damage: { intact: 'nothing' } },
      ]);
      expect([await count(store), await countOf(store)]).toEqual([['done'], 1]);
    }
  });

  it('leaves out an entry that cannot be read, and prunes it when its time has come', async () => {
    const { store, client, items } = await withRival();
    const [sound, damaged] = [entry('log', 'job', 1), entry('log', 'job', 2, { expiresAt: 1 })];
    await store.putEntries([sound, damaged]);
    await client.hset(items, entryId('log', damaged.id), 'nonsense');
    expect(await store.readEntries({ kind: 'log', key: 'job', limit: 10 })).toEqual([sound]);
    expect([await store.pruneEntries(1), await store.pruneEntries(1)]).toEqual([true, false]);
  });
});
