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
    searchFrom: 4_000_983,
    theme: 'shards',
    check: 'stale-holder-fenced',
    edits: [['core/row/fences.ts', '[shardFenceKey(key, shard.index), shard.token],', '']],
  },
  {
    name: 'the whole ends while shards still run',
    theme: 'shards',
    check: 'ticks-never-overlap',
    edits: [
      [
        'core/machine/shards/end-shard.ts',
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
        '    const error = sharded.failed.length === 0',
        '    sharded.fresh = [];\n    const error = sharded.failed.length === 0',
      ],
    ],
  },
  {
    name: 'a lost shard is not retried',
    theme: 'shards',
    check: 'no-shard-lost',
    edits: [
      [
        'core/machine/shards/end-shard.ts',
        'if (retry && isInTime',
        "if (retry && record.status !== 'lost' && isInTime",
      ],
    ],
  },
  {
    name: 'the whole succeeds if most shards did',
    theme: 'shards',
    check: 'whole-agrees-with-shards',
    edits: [
      [
        'core/machine/shards/end-whole.ts',
        'const status = !first ?',
        'const status = sharded.succeeded.length > sharded.failed.length ?',
      ],
    ],
  },
  {
    name: 'a late success does not correct the whole',
    theme: 'shards',
    check: 'whole-agrees-with-shards',
    edits: [
      ['core/machine/shards/end-shard.ts', 'if (!shardedOf(state)) correctWhole(draft, state.sharded);', ''],
    ],
  },
  {
    name: 'a shard does not hear of a cancel',
    searchFrom: 4_000_134,
    theme: 'shards',
    check: 'commands-obeyed',
    edits: [['core/machine/shards/claim-shard.ts', 'whole.cancel ?? renewed.cancel', 'renewed.cancel']],
  },
  {
    name: 'an instance takes every shard at once',
    theme: 'shards',
    check: 'max-per-instance',
    edits: [['engine/scheduling/claimer.ts', 'maxShards - (this.shardsTaken.get(key) ?? 0)', 'maxShards']],
  },
];
