import { expect, test } from '@jest/globals';
import { unsubscribe } from '../../lib/core/machine/chains/feed.js';
import { LEASE, Rig, storeDown } from '../engine/rig.js';

async function setUp(rig = new Rig()) {
  const [exporter, app] = [rig.instance(), rig.instance()];
  const ticks = [];
  await app.host('transform', ({ scheduledAt }) => ticks.push(+scheduledAt), { follows: 'export' });
  await rig.advance(5000);
  const editUpstream = (step) => exporter.engine['batcher'].submit({ key: 'export', step });
  return { rig, app, ticks, editUpstream, succeed: () => exporter.run('export', () => {}) };
}

test.each(['read', 'change'])(
  'a success is followed after an outage of each %s, with no further one',
  async (failing) => {
    const { rig, app, ticks, succeed } = await setUp();
    app.intercept = (send, method) => (method === failing ? storeDown() : send());
    await succeed();
    await rig.advance(2 * LEASE);
    expect(ticks).toEqual([]);
    app.intercept = (send) => send();
    await rig.advance(LEASE);
    expect(ticks).toEqual([5000]);
  },
);

test("a follower that was struck off lists itself again, so that the feed outlasts another's leaving", async () => {
  const { rig, app, editUpstream, succeed } = await setUp();
  await app.host('other', () => {}, { follows: 'export' });
  await editUpstream((draft) => unsubscribe(draft, 'transform'));
  await succeed();
  await rig.advance(2000);
  expect((await app.control.get('export')).followedBy).toEqual(['other', 'transform']);
});

test('a deploy from a schedule to follows misses no success once the old code has gone', async () => {
  const rig = new Rig();
  const before = rig.instance();
  await before.host('transform', () => {}, { everyMs: 3_600_000 });
  const { ticks, succeed } = await setUp(rig);
  await before.engine.close();
  await rig.advance(5000);
  await succeed();
  await rig.advance(2000);
  expect(ticks).toEqual([10_000]);
});

test('a follower subscribes again each time that the feed is gone, even if no poll saw it in between', async () => {
  const { rig, ticks, editUpstream, succeed } = await setUp();
  for (let times = 0; times < 2; times++) {
    await editUpstream((draft) => unsubscribe(draft, 'transform'));
    await rig.advance(1000);
  }
  await succeed();
  await rig.advance(2000);
  expect(ticks).toHaveLength(1);
});

test.each(['its own', 'another'])(
  'a follower misses no success of a restored upstream whose numbers have passed its cursor, on %s instance',
  async (where) => {
    const { rig, app, ticks, editUpstream, succeed } = await setUp();
    const { feed } = (await rig.store.read('export')).rows[0].state;
    async function succeedUnnoticed() {
      rig.time++;
      await succeed();
    }
    for (let count = 0; count < 2; count++) await succeedUnnoticed();
    await rig.advance(2000);
    await editUpstream(({ state }) => (state.feed = feed));
    for (let count = 0; count < 2; count++) await succeedUnnoticed();
    rig.time++;
    await (where === 'its own' ? app.run('export', () => {}) : succeed());
    await rig.advance(2000);
    expect(ticks).toEqual([5001, 5002, 7003, 7004, 7005]);
  },
);
