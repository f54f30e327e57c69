import { expect, it, jest } from '@jest/globals';
import type { Redis } from 'ioredis';
import { COMPARE_AND_SET } from '../../lib/stores/redis/redis-scripts.js';
import { creating, write } from '../conformance/harness.js';
import { describeOn, redisUrl } from '../support/servers.js';
import { deleteKeys, newPrefix, openClient } from './clients.js';
import { connect, count, countOf, useCleanUp } from './set-up.js';

const cleanUp = useCleanUp();

/** `interfere` runs between each decision of `store` and the write that follows it. */
async function withRival() {
  const prefix = newPrefix();
  const opened = await openClient('ioredis', redisUrl());
  const client = opened.client as Redis;
  cleanUp(opened.close);
  cleanUp(() => deleteKeys(client, prefix));

  const interfere = jest.fn<() => Promise<unknown>>();
  const slowClient = {
    eval: client.eval.bind(client),
    async evalsha(sha: string, keyCount: number, ...rest: string[]) {
      if (sha === COMPARE_AND_SET.sha) await interfere();
      return client.evalsha(sha, keyCount, ...rest);
    },
  };
  return { store: await connect(slowClient, prefix), rival: await connect(client, prefix), interfere };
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
    expect((await rival.read()).rows).toEqual([]);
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
});
