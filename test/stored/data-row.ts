// One row under the state machine, as a stored task, an upstream or a follower.
import { subscribe } from '../../lib/core/machine/chains/feed.js';
import { takeSuccesses } from '../../lib/core/machine/chains/following.js';
import { release } from '../../lib/core/machine/leases/lease.js';
import { schedule } from '../../lib/core/machine/stored/stored-commands.js';
import { storedClaim } from '../../lib/core/machine/stored/stored-task.js';
import {
  copyStoredFields,
  readStoredDefinition,
  resolveHandler,
} from '../../lib/core/options/stored-options.js';
import { Row } from '../core/row.js';

export class DataRow extends Row {
  /** Makes ids that `Row` does not. */
  protected turns = 0;

  schedule(options: object, request: object = {}) {
    const definition = readStoredDefinition(
      copyStoredFields({ handler: 'report', input: 'stored', ...options }),
      30_000,
    );
    return this.apply((draft) => schedule(draft, { definition, ...request }));
  }

  claimStored(options = {}, handler = 'report') {
    const claim = storedClaim(resolveHandler(handler, options, 30_000));
    return this.apply((draft) => claim(draft, `claim-${++this.turns}`, this.terms));
  }

  /** Runs the stored task's pending work, and gives its ticks. */
  runStored() {
    const ticks = [];
    for (let grant; (grant = this.claimStored({ catchUp: 'all' })); this.release(grant.holder))
      ticks.push(grant.holder.scheduledAt ?? grant.holder.origin);
    return ticks;
  }

  succeed(holder, result: string) {
    this.apply((draft) => release(draft, holder, { status: 'succeeded', elapsedMs: 0, result }));
  }

  subscribe() {
    return this.apply((draft) => subscribe(draft, 'follower'));
  }

  take(upstream: DataRow) {
    const feed = upstream.subscribe();
    this.apply((draft) => takeSuccesses(draft, 'export', feed, upstream.page));
  }

  /** Every success that this row has stored for its followers. */
  get page() {
    const successes = this.entries.filter(({ kind }) => kind === 'success').map(({ value }) => value);
    return { first: 0, last: this.state.feed.last, successes };
  }
}

/** `follower` follows the key `export`, whose row is `upstream`. */
export function chain<Kind extends DataRow>(kind: new () => Kind, options = {}) {
  const [upstream, follower] = [new kind(), new kind()];
  follower.declare({ follows: 'export', ...options });
  follower.take(upstream);
  return { upstream, follower };
}
