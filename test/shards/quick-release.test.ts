import { release } from '../../lib/core/machine/leases/lease.js';
import { transition } from '../../lib/core/machine/transition.js';
import { HeldRows } from '../../lib/core/store/quick-release.js';
import { ShardedRow } from './row.js';

// With history off, no record of the shard tells this write from the end of a plain run.
test('the release of the last shard waits for the row lock', () => {
  const row = new ShardedRow({ everyMs: 3_600_000, shards: 1 }).at(3_600_000);
  const shard = row.claimShard();
  const held = new HeldRows(() => 0);
  held.remembering(() => ({ controls: row.row.controls, state: row.state, index: row.index, entries: [] }))(
    row.row,
    row.now,
  );
  const actor = { bootId: 'a', instanceId: 'a', leaseMs: 30_000, keepMs: 1, newId: () => 'id' };
  const step = (draft) => release(draft, shard, { status: 'succeeded', elapsedMs: 0 });
  const decide = (stored, now) => transition(stored, [step], now, actor).write;
  expect(decide(row.row, row.now)).toMatchObject({ state: { holder: undefined }, entries: [] });
  expect(held.decideRelease('job', decide)).toBeUndefined();
});
