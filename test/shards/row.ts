// One sharded row under the state machine, with a clock that the test sets.
import { abandon, release, renew } from '../../lib/core/machine/leases/lease.js';
import { claimShard } from '../../lib/core/machine/shards/claim-shard.js';
import { Row } from '../core/row.js';

export class ShardedRow extends Row {
  private claims = 0;

  /** The lease, if a shard started. */
  claimShard(claimId = `shard-${++this.claims}`) {
    return this.apply((draft) => claimShard(draft, claimId, this.terms))?.holder;
  }

  renewShard({ claimId }, fence = false) {
    return this.apply((draft) => renew(draft, claimId, this.terms.leaseMs, fence));
  }

  releaseShard(shard, status: any = 'succeeded') {
    const outcome = { status, elapsedMs: this.now - shard.startedAt };
    return this.apply((draft) => release(draft, shard, outcome));
  }

  abandonShard(shard) {
    this.apply((draft) => abandon(draft, shard));
  }

  /** Runs the shards that can start, one by one, and gives each as `index/attempt`. */
  runShards() {
    const ran = [];
    for (let shard; (shard = this.claimShard()); this.releaseShard(shard))
      ran.push(`${shard.shard.index}/${shard.attempt}`);
    return ran;
  }
}
