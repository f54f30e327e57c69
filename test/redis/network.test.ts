import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { COMMIT } from '../../lib/stores/redis/redis-scripts.js';
import { creating, historyOf, instance, record, write } from '../conformance/harness.js';
import { readAll } from '../support/read-all.js';
import { describeOn, redisUrl } from '../support/servers.js';
import { blockFor } from '../support/slices.js';
import { TcpProxy } from '../support/tcp-proxy.js';
import { waitFor } from '../support/wait.js';
import { CLIENT_NAMES, type ClientName, deleteKeys, newPrefix, openClient } from './clients.js';
import { connect, count, countOf, eventually, UNAVAILABLE, useCleanUp } from './set-up.js';

const SHORT_DEADLINE_MS = 250;
const cleanUp = useCleanUp();

/** `store` goes through the proxy, and `witness` straight to the server. */
async function behindProxy(name: ClientName, deadlineMs: number, clientOptions?: object) {
  const prefix = newPrefix();
  const proxy = await TcpProxy.start(redisUrl());
  const direct = await openClient(name, redisUrl());
  const { client, close } = await openClient(name, proxy.reroute(redisUrl()), clientOptions);
  cleanUp(() => proxy.close());
  cleanUp(direct.close);
  cleanUp(close);
  cleanUp(() => deleteKeys(direct.client, prefix));

  const witness = await connect(direct.client, prefix);
  // So that the server has these scripts, and a late request is not stopped by a mere NOSCRIPT.
  await count(witness, 'warm-up');
  const store = await eventually(() => connect(client, prefix, deadlineMs));
  /** Replies come in order, so after this one the server has seen everything sent before. */
  const drain = () => (client as { ping(): Promise<unknown> }).ping();
  return { proxy, client, prefix, store, witness, drain };
}

describeOn(['redis'], () => {
  describe.each(CLIENT_NAMES)('%s', (name) => {
    it('fails every call while Redis is unreachable, and lets none of them act when it is back', async () => {
      const { proxy, client, store, witness, drain } = await behindProxy(name, SHORT_DEADLINE_MS);
      await count(witness);
      await witness.heartbeat(instance('staying'), 600_000);
      const reconnecting = new Promise((resolve) => client.once('reconnecting', resolve));
      proxy.cut();
      await reconnecting;

      const calls = [
        count(store),
        store.heartbeat(instance('arriving'), 600_000),
        store.leave('staying'),
        store.deleteEntries({ kind: 'run', key: 'job' }, 10),
        store.pruneEntries(10),
        store.poll({ withinMs: 0 }),
        readAll(store),
        historyOf(store, 'job', 1),
        store.findEntry(['run'], 'id'),
        store.liveInstances(),
      ];
      await Promise.all(calls.map((call) => expect(call).rejects.toMatchObject(UNAVAILABLE)));
      proxy.restore();
      await eventually(() => store.poll({ withinMs: 0 }));
      await drain();

      expect(await countOf(witness)).toBe(1);
      expect(await historyOf(witness, 'job', 10)).toHaveLength(1);
      expect((await witness.liveInstances()).rows).toEqual([instance('staying')]);
    });

    it('writes nothing for a claim that is delivered after its deadline', async () => {
      const { proxy, store, witness, drain } = await behindProxy(name, SHORT_DEADLINE_MS);
      let sent = false;
      proxy.onRequest = (chunk) => (sent ||= chunk.includes(COMMIT.sha));
      const claimLate = async () => {
        const claim = store.change(creating(['job']), () => {
          proxy.holdRequests();
          return write({ state: { sequence: 1 }, records: [record('job', 1)] });
        });
        await expect(claim).rejects.toMatchObject(UNAVAILABLE);
        proxy.restore();
        await drain();
        return sent;
      };
      await waitFor(claimLate, 'a claim to get as far as its write');

      expect((await witness.read('job')).rows).toEqual([]);
      expect(await historyOf(witness, 'job', 10)).toEqual([]);
    });

    it('nor for one that was sent again with more time, because a block had made it late', async () => {
      const { proxy, store, witness, drain } = await behindProxy(name, SHORT_DEADLINE_MS);
      const claimTwice = async () => {
        let sendings = 0;
        proxy.onRequest = (chunk) => {
          if (!chunk.includes(COMMIT.sha) || ++sendings > 1) return;
          blockFor(4 * SHORT_DEADLINE_MS);
          proxy.holdRequests();
        };
        await expect(count(store)).rejects.toMatchObject(UNAVAILABLE);
        proxy.restore();
        await drain();
        return sendings > 1;
      };
      await waitFor(claimTwice, 'a claim to be sent again');

      expect(await countOf(witness)).toBe(0);
    });

    it('does not decide on a row that arrives after the call has failed', async () => {
      const { proxy, store, drain } = await behindProxy(name, SHORT_DEADLINE_MS);
      const decided = [];
      proxy.delayReplies(4 * SHORT_DEADLINE_MS);
      const change = store.change(creating(['job']), (row) => void decided.push(row));
      await expect(change).rejects.toMatchObject(UNAVAILABLE);
      proxy.restore();
      await drain();
      await sleep(0);
      expect(decided).toEqual([]);
    });

    it('fails the boot when Redis is silent', async () => {
      const { proxy, client, prefix } = await behindProxy(name, 20_000);
      proxy.blackHole();
      await expect(connect(client, prefix, SHORT_DEADLINE_MS)).rejects.toMatchObject({
        ...UNAVAILABLE,
        message: expect.stringContaining('did not answer within 250 ms'),
      });
    });
  });

  it('resumes after a silent connection if ioredis has a socketTimeout', async () => {
    const { proxy, store } = await behindProxy('ioredis', SHORT_DEADLINE_MS, { socketTimeout: 700 });
    proxy.blackHole();
    proxy.restore();
    await expect(count(store)).rejects.toMatchObject(UNAVAILABLE);
    expect(await eventually(() => count(store))).toEqual(['done']);
  });

  it('applies a write once when ioredis sends it again after a lost reply', async () => {
    const { proxy, store, witness } = await behindProxy('ioredis', 20_000);
    let writes = 0;
    proxy.onRequest = (chunk) => {
      if (chunk.includes(COMMIT.sha) && ++writes === 1) proxy.blackHole();
    };
    const change = count(store);
    await waitFor(() => countOf(witness), 'the write to land');
    proxy.restore();
    proxy.dropConnections();

    expect(await change).toEqual(['done']);
    expect([writes, await countOf(witness)]).toEqual([2, 1]);
  });
});
