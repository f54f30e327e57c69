// Bugs in shards.
export const SHARD_FAULTS = [
  {
    name: 'a claimed shard stays waiting',
    theme: 'shards',
    check: 'one-at-a-time',
    edits: [
      [
        'core/machine/shards/claim-shard.ts',
        'retry ? sharded.fresh : sharded.fresh.slice(1)',
        'retry || sharded.running.length === 0 ? sharded.fresh : sharded.fresh.slice(1)',
      ],
    ],
  },
  {
    name: "a shard's transaction checks only the key's fence",
    theme: 'shards',
    check: 'stale-holder-fenced',
    edits: [['core/row/fences.ts', '[shardFenceKey(key, shard.index), shard.token],', '']],
  },
  {
    name: 'a sharded run ends while shards still run',
    theme: 'shards',
    check: 'ticks-never-overlap',
    edits: [
      [
        'core/machine/shards/end-sharded-run.ts',
        'sharded.retries.length + sharded.running.length > 0',
        'sharded.retries.length > 0',
      ],
    ],
  },
  {
    name: 'a shard that succeeded late is retried',
    theme: 'shards',
    check: 'shard-runs-once',
    edits: [
      [
        'core/machine/shards/end-shard.ts',
        'retries: sharded.retries.filter((retry) => retry.index !== index),',
        '',
      ],
    ],
  },
  {
    name: 'a shard that fails for good stops the waiting ones',
    theme: 'shards',
    check: 'no-shard-lost',
    edits: [
      [
        'core/machine/shards/end-shard.ts',
        'failed: [...sharded.failed, failure]',
        'fresh: [], failed: [...sharded.failed, failure]',
      ],
    ],
  },
  {
    name: 'a lost shard is not retried',
    theme: 'shards',
    check: 'no-shard-lost',
    edits: [
      [
        'core/machine/work/next-attempt.ts',
        "holder.shard && status === 'timed-out'",
        "holder.shard && status !== 'failed'",
      ],
    ],
  },
  {
    name: 'a sharded run succeeds if most shards did',
    theme: 'shards',
    check: 'whole-agrees-with-shards',
    edits: [
      [
        'core/machine/shards/end-sharded-run.ts',
        'const status = !first ?',
        'const status = sharded.succeeded.length > sharded.failed.length ?',
      ],
    ],
  },
  {
    name: 'a late success does not correct its sharded run',
    theme: 'shards',
    check: 'whole-agrees-with-shards',
    edits: [
      [
        'core/machine/shards/end-shard.ts',
        'if (!shardedOf(state)) correctShardedRun(draft, state.sharded);',
        '',
      ],
    ],
  },
  {
    name: 'a shard does not hear of a cancel',
    theme: 'shards',
    check: 'commands-obeyed',
    edits: [
      [
        'core/machine/commands/commands.ts',
        'if (holder) updateLeases(state, askedToStop);',
        'if (holder) state.holder = askedToStop(holder);',
      ],
    ],
  },
  {
    name: 'an instance takes every shard at once',
    theme: 'shards',
    check: 'max-per-instance',
    edits: [
      ['engine/scheduling/claimer.ts', 'maxShards - (this.shardsTaken.get(key)?.count ?? 0)', 'maxShards'],
    ],
  },
];
