import { expect } from '@jest/globals';
import { waitFor } from '../support/wait.js';
import { ALL_STORES, testOnStoresAtOnce, withCluster } from './harness/stores.js';

const CONFIG = {
  fixture: 'test/e2e/fixtures/handlers.app.ts',
  handlers: { report: { options: { catchUp: 'all' } } },
  options: { pollMs: 100 },
};

testOnStoresAtOnce(
  'instances whose clocks differ run each tick inside the bounds once, after its delay, and the task then ends',
  ALL_STORES,
  (store) =>
    withCluster(store, CONFIG, async (cluster) => {
      const [{ manager }] = await cluster.startAll([{}, { clockOffsetMs: 420_000 }]);
      const first = Date.now() + 3000;
      const ticks = [0, 1, 2, 3].map((index) => first + 250 * index);
      const [startAt, endAt] = [first, ticks.at(-1)].map((tick) => new Date(tick).toISOString());
      const definition = { handler: 'report', everyMs: 250, startAt, endAt, jitterMs: 3000 };
      await manager.schedule('job', definition);

      await waitFor(
        async () => (await manager.schedule('job', definition)) === 'finished',
        'the task to end',
      );
      expect(cluster.ledger.all({ event: 'start' }).map(({ tick }) => tick)).toEqual(ticks);
      const history = await manager.history('job');
      expect(history.map(({ status }) => status)).toEqual(ticks.map(() => 'succeeded'));
      // The key "job" has 0.369 of the jitter.
      expect(history.filter(({ startedAt, scheduledAt }) => startedAt - scheduledAt < 1107)).toEqual([]);
      expect(await manager.health()).toEqual({ ok: true, problems: [] });
    }),
);
