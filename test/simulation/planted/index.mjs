// Bugs by which a row's index hides work that is due, or a problem.
export const INDEX_FAULTS = [
  {
    name: 'the index leaves out a task that is overdue',
    theme: 'health',
    check: 'index-hides-nothing',
    edits: [['core/views/problems.ts', 'overdue || overrideProblem', 'overrideProblem']],
  },
  {
    name: 'the index leaves out how far the schedule has passed',
    theme: 'health',
    check: 'index-hides-nothing',
    edits: [['core/machine/index-row.ts', 'passedAt: schedule &&', 'passedAt: undefined &&']],
  },
  {
    name: 'nobody wakes for a retry or a trigger',
    check: 'index-hides-nothing',
    edits: [['core/machine/settle.ts', 'nextTickAt, readySince(draft), ', 'nextTickAt, ']],
  },
  {
    name: 'nobody wakes for a shard that waits',
    theme: 'shards',
    check: 'index-hides-nothing',
    edits: [['core/machine/settle.ts', 'shardReadyAt(draft.state), ', '']],
  },
  {
    name: 'nobody wakes for successes that wait in the feed',
    theme: 'follows',
    check: 'index-hides-nothing',
    edits: [['core/machine/settle.ts', ', owedSince(draft.state)', '']],
  },
];
