// Claims go to the store in batches, so a store that is far away costs round trips for each batch and not for each run.
import { SlowRig } from './slow-rig.js';

const TICK = 10_000;

test('256 shards of 1 s, on three instances with room for all and 20 ms from the store, end within 4 s', async () => {
  const rig = new SlowRig();
  const ended: number[] = [];
  const job = ({ shard }) => rig.sleep(1000).then(() => ended.push(shard.index));
  const billing = { everyMs: TICK, shards: 256, maxPerInstance: Infinity };
  for (let count = 0; count < 3; count++) await rig.worker(20, { billing }, job);
  await rig.advanceTo(TICK + 4000);
  expect([ended.length, new Set(ended).size]).toEqual([256, 256]);
});
